"""`compare` catches each damaged weight that a real input catches.

A seeded sample of the weights is damaged. With ALL_MUTATIONS=1, every one is.
"""

import functools
import json
import os
import random
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

from tests.support import real_models
from tests.support.models import save
from tests.support.programs import run

pytestmark = pytest.mark.slow

SENTENCE = "The quick brown fox jumps over the lazy dog."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001
SAMPLE_SIZE = 3
SECONDS_ALLOWED = 20  # A damaged duration predictor can ask for hours of speech.


def outputs_of(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(path), options)
    running = onnxruntime.RunOptions()
    timer = threading.Timer(SECONDS_ALLOWED, setattr, (running, "terminate", True))
    timer.start()
    try:
        return session.run(None, inputs, running)
    finally:
        timer.cancel()


def tokens_of(tokenizer_file):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_padding()
    return np.array([tokenizer.encode(SENTENCE).ids])


def minilm():
    ids = tokens_of(real_models.download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return real_models.minilm("model"), inputs


@functools.cache
def piper():
    table = json.loads(real_models.piper("onnx.json").read_text())["phoneme_id_map"]
    ids = [table[sign][0] for sign in "_".join(f"^{PHONEMES}$")]
    scales = np.float32([0.667, 1, 0.8])
    inputs = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
    return real_models.piper(), inputs


def whisper_decoder():
    """It hears what Piper says."""
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    folder = real_models.whisper_folder()
    speech = outputs_of(*piper())[0].ravel()
    speech = np.interp(np.arange(0, len(speech), 22050 / 16000), np.arange(len(speech)), speech)
    extract = WhisperFeatureExtractor.from_pretrained(folder)
    features = extract(speech, sampling_rate=16000, return_tensors="pt").input_features
    with torch.no_grad():
        states = WhisperModel.from_pretrained(folder).encoder(features).last_hidden_state
    ids = tokens_of(folder / "tokenizer.json")
    return real_models.whisper_decoder(), {
        "input_ids": ids,
        "encoder_hidden_states": states.numpy(),
    }


def seeded_copy(path):
    """Its weights go into a data file, which the damaged models share."""
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type.startswith("Random"):
            node.attribute.append(onnx.helper.make_attribute("seed", 1.0))
    return save(model, "whole.onnx", external=True)


def damaged(path, name, factor):
    model = onnx.load(path, load_external_data=False)
    (tensor,) = (each for each in model.graph.initializer if each.name == name)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * factor, name))
    return save(model, "damaged.onnx")


def differs(path, inputs, expected):
    """By ten times what `compare` allows, so that no verdict hangs on rounding."""
    try:
        outputs = outputs_of(path, inputs)
    except (Fail, RuntimeException):
        return True
    return any(
        one.shape != other.shape or not np.allclose(one, other, rtol=1e-4, atol=1e-4)
        for one, other in zip(outputs, expected, strict=True)
    )


@pytest.mark.parametrize("case", [minilm, piper, whisper_decoder])
def test_compare_catches_what_a_real_input_catches(case):
    path, inputs = case()
    whole = seeded_copy(path)
    expected = outputs_of(whole, inputs)
    assert run("compare", whole, whole).returncode == 0

    tensors = onnx.load(whole, load_external_data=False).graph.initializer
    names = [each.name for each in tensors if each.data_type == onnx.TensorProto.FLOAT]
    if not os.environ.get("ALL_MUTATIONS"):
        attention = [name for name in names if "attn" in name or "attention" in name]
        choose = random.Random(1).sample
        names = choose(names, SAMPLE_SIZE) + choose(attention, 2)
    verdicts = {}
    for index, name in enumerate(names):
        other = damaged(whole, name, np.float32(1.1 if index % 2 else 0))
        if differs(other, inputs, expected):
            verdicts[name] = "mismatch in" in run("compare", whole, other).stderr
            print(name, "caught" if verdicts[name] else "missed", flush=True)
    print(f"a real input catches {len(verdicts)} of {len(names)}")
    assert len(verdicts) > len(names) / 2
    assert [name for name, is_caught in verdicts.items() if not is_caught] == []
