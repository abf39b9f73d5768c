"""run --prompt, compare --text, and calibration on a text."""

import json
import pydoc_data.topics
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch

from tests.language.models import WITH_TOKENIZERS, convert, decoder, distance, load, logits_of, save
from tests.quantize.models import names_that_differ, tensors_in
from tests.support.models import is_two_four
from tests.support.programs import ROOT, graftwork, refusal

TEXT = " ".join(pydoc_data.topics.topics["types"].split())[:6400]
WIDE = {"hidden_size": 128, "intermediate_size": 256}


@pytest.fixture(autouse=True)
def _text(in_temporary_folder):
    Path("text.txt").write_text(TEXT)


def sequences(folder="checkpoint", length=64):
    ids = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").encode(TEXT).ids
    return np.reshape(ids[: len(ids) // length * length], (-1, length))


def compare(first, second, file="text.txt", *flags):
    return graftwork("compare", first, second, "--text", file, *WITH_TOKENIZERS, *flags)


@pytest.mark.parametrize("other", ["pruned", "out/model.onnx"])
def test_compare_gives_the_figures_of_transformers_logits(other):
    graftwork("prune", save(decoder()), "-o", "pruned")
    convert("pruned", "--target", "tensorrt")
    ids = sequences()
    first, second = (
        torch.tensor(logits_of(load(name), ids))[:, :-1].log_softmax(-1)
        for name in ("checkpoint", "pruned")
    )
    wanted = torch.tensor(ids[:, 1:, None])
    expected = {
        "tokens": wanted.numel(),
        "perplexity": (-first.gather(2, wanted).mean()).exp(),
        "other_perplexity": (-second.gather(2, wanted).mean()).exp(),
        "kl_divergence": (first.exp() * (first - second)).sum(-1).mean(),
        "top1_agreement": (first.argmax(-1) == second.argmax(-1)).float().mean(),
    }
    report = compare("checkpoint", other)
    assert {key: report[key] for key in expected} == pytest.approx(
        {key: float(value) for key, value in expected.items()}, 1e-3
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["lines.txt", "lines.jsonl"])
def test_a_file_from_windows_gives_the_same_figures(name, encoding):
    save(decoder())
    lines = ["Grüße aus Köln, 東京 and elsewhere", TEXT[:90], TEXT[200:260]]
    records = [json.dumps({"text": line}, ensure_ascii=False) for line in lines]
    content = "\n".join(records if name.endswith("l") else lines) + "\n"
    Path(name).write_text(content)
    clean = compare("checkpoint", "checkpoint", name)
    Path(name).write_text(content, encoding, newline="\r\n")
    assert compare("checkpoint", "checkpoint", name) == clean


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", "", "no text"),
        ("a.jsonl", '{"text": "fine"}\n{"txt": 1}', "line 2"),
        ("a.jsonl", "{", "JSON"),
    ],
)
def test_a_bad_text_is_named(name, content, words):
    Path(name).write_text(content)
    message = refusal("compare", save(decoder()), "checkpoint", "--text", name, *WITH_TOKENIZERS)
    assert name in message and words in message


def test_another_encoding_is_named():
    Path("old.txt").write_text("café naïve", "latin1")
    message = refusal(
        "compare", save(decoder()), "checkpoint", "--text", "old.txt", *WITH_TOKENIZERS
    )
    assert "old.txt" in message and "UTF-8" in message


@pytest.mark.parametrize("case", ["gemma2", "phi3"])
@pytest.mark.parametrize("path", ["checkpoint", "out/model.onnx"])
def test_run_generates_greedily(path, case):
    """Phi-3 passes its original context on the way."""
    model = decoder(case)
    convert(save(model))
    report = graftwork(
        "run", path, "--prompt", "Once upon", "--max-new-tokens", 16, *WITH_TOKENIZERS
    )
    expected = model.generate(
        torch.tensor([report["prompt_tokens"]]), max_new_tokens=16, do_sample=False
    )
    assert report["prompt_tokens"] + report["tokens"] == expected[0].tolist()


def error_in(folder, model):
    return distance(logits_of(load(folder), sequences()[::9]), logits_of(model, sequences()[::9]))


def calibrated(*words):
    return graftwork(*words, "-o", "solved", "--calibration", "text.txt", *WITH_TOKENIZERS)


@pytest.mark.parametrize("case", ["llama", "gemma2", "qwen3_moe", "gpt2"])
def test_sparsegpt_writes_a_whole_folder_that_beats_magnitude(case):
    model = decoder(case)
    plain = graftwork("prune", save(model), "-o", "plain")
    report = calibrated("prune", "checkpoint", "--method", "sparsegpt")
    assert {each["name"] for each in report["pruned"]} >= {each["name"] for each in plain["pruned"]}
    assert {path.name for path in Path("solved").iterdir()} == {
        path.name for path in Path("plain").iterdir()
    }
    tensors = tensors_in("solved")
    assert all(
        is_two_four(tensors[each["name"]].numpy(), each["axis"]) for each in report["pruned"]
    )
    assert names_that_differ(tensors, tensors_in("checkpoint")) == sorted(
        each["name"] for each in report["pruned"]
    )
    assert error_in("solved", model) < 0.9 * error_in("plain", model)


@pytest.mark.parametrize(
    ("case", "scheme", "method"),
    [
        *(("llama", scheme, "gptq") for scheme in ("w4a16", "w4a16-asym", "w8a16")),
        *((case, "w4a16", "gptq") for case in ("olmo2", "qwen3_moe")),
        *((case, "w4a16", "awq") for case in ("llama", "gemma2", "phi3 partial")),
        ("llama", "w4a16-asym", "awq"),
    ],
)
def test_transformers_loads_a_calibrated_folder_that_beats_the_nearest(case, scheme, method):
    extra = {
        "qwen3_moe": {"moe_intermediate_size": 128, "num_experts_per_tok": 4},
        "gemma2": {},
        "phi3 partial": {"num_attention_heads": 4},
    }
    model = decoder(case, **WIDE, **extra.get(case, {"num_key_value_heads": 4}))
    graftwork("quantize", save(model), "-o", "plain", "--scheme", scheme)
    calibrated("quantize", "checkpoint", "--scheme", scheme, "--method", method)
    assert error_in("solved", model) < 0.97 * error_in("plain", model)
    layouts = [
        {name: (x.dtype, x.shape) for name, x in tensors_in(each).items()}
        for each in ("solved", "plain")
    ]
    assert layouts[0] == layouts[1]


def test_pruning_survives_gptq_in_one_pipeline():
    steps = ["prune --method sparsegpt", "quantize --scheme w4a16 --method gptq"]
    flags = [word for step in steps for word in ("--step", f"{step} --calibration text.txt")]
    graftwork(
        "pipeline",
        save(decoder(**WIDE)),
        "-o",
        "solved",
        *flags,
        "--step",
        "dequantize",
        *WITH_TOKENIZERS,
    )
    assert is_two_four(tensors_in("solved")["model.layers.1.mlp.up_proj.weight"].numpy(), 1)


@pytest.mark.parametrize("environment", ["newest", "tokenizers"])
def test_each_version_of_tokenizers_gives_a_start_token_and_neither_cuts_nor_pads(environment):
    stored = ROOT / "tests" / "compatibility" / "0.2" / "decoder"
    shutil.copytree(stored, "decoder")
    words = tokenizers.Tokenizer.from_file("decoder/tokenizer.json")
    ends = [("start", 0), ("end", 9)]
    words.post_processor = tokenizers.processors.TemplateProcessing(
        "start $A end", special_tokens=ends
    )
    words.enable_truncation(3)
    words.enable_padding(length=7)
    words.save("decoder/tokenizer.json")
    python = ROOT / ".deps" / environment / "bin" / "python"
    report = graftwork("run", "decoder/model.onnx", "--prompt", "1 2 3 4", "--python", python)
    assert report["prompt_tokens"] == [0, 1, 2, 3, 4]
    assert report["text"].split() == [str(token) for token in report["tokens"]]
