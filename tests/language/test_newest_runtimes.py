"""onnxruntime-genai generates from the folder, and TensorRT-RTX builds its own form."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxruntime_genai
import pytest
import torch
import transformers

from tests.language.models import CASES, FAMILIES, WITH_TOKENIZERS, convert, decoder, save, tokens
from tests.support import real_models
from tests.support.programs import NEWEST_LIBRARY, ROOT, WITH_TENSORRT, graftwork

PROMPT = "The three most important things about rivers are"


def greedy(model, ids, count):
    whole = model.generate(torch.tensor(ids), max_new_tokens=count, do_sample=False, pad_token_id=0)
    return whole[0].tolist()


def by_genai(folder, ids, count):
    model = onnxruntime_genai.Model(str(folder))
    settings = onnxruntime_genai.GeneratorParams(model)
    settings.set_search_options(max_length=len(ids) + count, do_sample=False)
    generator = onnxruntime_genai.Generator(model, settings)
    generator.append_tokens(ids)
    while not generator.is_done():
        generator.generate_next_token()
    return generator.get_sequence(0).tolist()


@pytest.mark.parametrize("case", [*FAMILIES, "llama tied, with odd heads", "llama yarn"])
def test_genai_generates_each_family_s_tokens(case):
    model = decoder(case)
    convert(save(model))
    expected = greedy(model, tokens(1, 20), 12)
    expected = expected[:-1] if expected[-1] == model.config.eos_token_id else expected
    assert by_genai("out", tokens(1, 20)[0].tolist(), 12) == expected


@pytest.mark.slow
@pytest.mark.parametrize("download", [real_models.smollm2, real_models.distilgpt2])
def test_a_real_model_writes_transformers_text(download):
    folder = download()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer.encode(PROMPT)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = greedy(model, [ids], 24)
    assert not convert(folder)["warnings"]
    assert by_genai("out", ids, 24) == expected
    assert (
        onnxruntime_genai.Tokenizer(onnxruntime_genai.Model("out")).encode(PROMPT).tolist() == ids
    )
    report = graftwork(
        "run", "out/model.onnx", "--prompt", PROMPT, "--max-new-tokens", 24, *WITH_TOKENIZERS
    )
    assert PROMPT + report["text"] == tokenizer.decode(expected)
    assert report["tokens_per_second"] > 0


@pytest.mark.slow
def test_gpt2_in_4_bits_still_predicts_what_transformers_does():
    folder = real_models.distilgpt2()
    text = (ROOT / "LICENSE").read_text().split()
    ids = np.array([transformers.AutoTokenizer.from_pretrained(folder).encode(" ".join(text[:99]))])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = model(torch.from_numpy(ids)).logits.detach().log_softmax(-1)
    convert(folder, "--quantize", "w4a16")
    session = onnxruntime.InferenceSession("out/model.onnx")
    feed = {port.name: np.zeros((1, 12, 0, 64), np.float32) for port in session.get_inputs()}
    feed |= {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    actual = torch.from_numpy(session.run(["logits"], feed)[0]).log_softmax(-1)
    divergence = (expected.exp() * (expected - actual)).sum(-1).mean()
    assert divergence < 0.3


FORMS = [
    *(
        (case, "")
        for case in (CASES if os.environ.get("ALL_EXPORTS") else [*FAMILIES, "llama dynamic"])
    ),
    *(
        ("llama", flags)
        for flags in (
            "--dtype fp16",
            "--dtype bf16",
            "--quantize w8a16",
            "--quantize w4a16 --dtype fp16",
        )
    ),
    ("qwen3_moe", "--quantize w4a16 --dtype bf16"),
]


@pytest.mark.parametrize(("case", "flags"), FORMS)
def test_tensorrt_builds(tensorrt, case, flags):
    convert(
        save(decoder(case)),
        "--target",
        "tensorrt",
        "--onnxruntime-lib",
        NEWEST_LIBRARY,
        *flags.split(),
    )
    assert graftwork("check", "out/model.onnx", "--target", "tensorrt")["refused"] == []
    feed = {"input_ids": tokens(1, 3), "attention_mask": np.ones((1, 7))}
    for port in onnx.load("out/model.onnx").graph.input[2:]:
        sizes = port.type.tensor_type.shape.dim
        feed[port.name] = np.zeros((1, sizes[1].dim_value, 4, sizes[3].dim_value))
    assert tensorrt.call("builds", Path("out/model.onnx").read_bytes(), feed)


def test_an_engine_has_a_profile_for_prompts_and_one_for_decoding():
    flags = ["--max-sequences", 2, "--max-length", 40, *WITH_TENSORRT]
    assert convert(save(decoder()), *flags, output="model.engine")["profiles"] == 2
    assert Path("model.engine").stat().st_size > 100_000


def test_plugins_replace_their_layers():
    model = decoder()
    convert(save(model), "--target", "tensorrt", "--enable-plugins", "RMSNorm", "SiLU")
    operators = [node.op_type for node in onnx.load("out/model.onnx").graph.node]
    assert (operators.count("RMSNorm"), operators.count("SiLU"), operators.count("Sigmoid")) == (
        5,
        2,
        0,
    )
