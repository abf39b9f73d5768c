"""What `quantize` takes, reports and refuses, and how it chains."""

import json
from pathlib import Path

import graftwork as gw
import pytest
import torch
import transformers

from tests.quantize.models import (
    EXPERTS,
    SCHEMES,
    TOKENS,
    language_model,
    names_that_differ,
    relative_error,
    saved,
    tensors_in,
)
from tests.support.checkpoints import config_of, random, save, save_folder
from tests.support.large_models import write_checkpoint
from tests.support.models import files_in
from tests.support.programs import GRAFTWORK, graftwork, measure, refusal, run

UP = "model.layers.0.mlp.up_proj.weight"


def quantize(source, scheme, *flags, output="out"):
    return graftwork("quantize", source, "-o", output, "--scheme", scheme, *flags)


def names_in(entries):
    return {entry["name"] for entry in entries}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_report_and_diff_give_each_weights_error(scheme):
    source = saved(language_model(dtype=torch.float32))
    errors = {
        each["name"]: each["relative_error"] for each in quantize(source, scheme)["quantized"]
    }
    assert list(errors.values()) == sorted(errors.values(), reverse=True)
    graftwork("dequantize", "out", "-o", "back")
    before, after = tensors_in(source), tensors_in("back")
    expected = {name: relative_error(after[name], before[name]) for name in errors}
    assert errors == pytest.approx(expected, abs=2e-6)
    changes = graftwork("diff", source, "out")["changes"]
    found = {each["name"]: each["relative_error"] for each in changes if each["part"] == "tensor"}
    assert found == pytest.approx(expected, rel=1e-4)


def test_embeddings_the_head_routers_and_norms_are_spared():
    report = quantize(saved(language_model("qwen3_moe", **EXPERTS)), "W4A16_ASYM")
    routers = {f"model.layers.{n}.mlp.gate.weight" for n in range(2)}
    spared = {"lm_head.weight", "model.embed_tokens.weight", *routers}
    assert names_in(report["left_dense"]) == spared
    summary = graftwork("inspect", "out")["quantization"]
    formats = {"int4 with zero points in groups of 128": 24, "int4 with zero points by channel": 8}
    assert summary == {"method": "compressed-tensors", "weights": formats}


def test_targets_and_ignore():
    source = saved(language_model())
    report = quantize(source, "w8a8", "--targets", "*.mlp.*", "lm_head", "--ignore", "re:.*\\.1\\.")
    layers = {f"model.layers.0.mlp.{name}_proj.weight" for name in ("gate", "up", "down")}
    assert names_in(report["quantized"]) == {"lm_head.weight", *layers}
    with torch.no_grad():
        actual = transformers.AutoModelForCausalLM.from_pretrained("out", dtype="auto")(TOKENS)
        assert relative_error(actual.logits, language_model()(TOKENS).logits) < 0.05
    assert len(quantize(source, "w8a8", "--targets", "*")["quantized"]) == 14
    assert "vLLM" in quantize(source, "w8a8", "--ignore", "*k_proj")["warnings"][0]
    flags = ("--scheme", "w8a8", "--targets", "nothing")
    assert "'nothing' matches no" in refusal("quantize", source, "-o", "other", *flags)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("value", "word"), [(torch.nan, "NaN"), (-torch.inf, "infinity")])
def test_a_weight_that_is_not_finite_is_named(scheme, value, word):
    weight = random(256, 128, dtype=torch.bfloat16)
    weight[200, 77] = value
    message = refusal("quantize", save_folder({UP: weight}), "-o", "out", "--scheme", scheme)
    assert UP in message and word in message
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["w4a16"], 1, f"'{UP}': has 576 columns, which do not make whole groups of 128"),
        (["w4a16"], 1, "--group-size at 16, 32, 48, 64, 96, 144, 192"),
        (["fp8-block"], 1, "use fp8-dynamic, w8a8, nvfp4a16, mxfp4"),
        (["w4a16", "--group-size", "24"], 2, "a multiple of 16"),
        (["mxfp4", "--group-size", "64"], 2, "does not apply"),
        (["w3a16"], 2, "none of the schemes fp8-dynamic"),
    ],
)
def test_what_does_not_fit_is_refused(flags, status, words):
    source = save_folder({UP: random(8, 576)})
    assert words in refusal("quantize", source, "-o", "out", "--scheme", *flags, status=status)


def test_what_is_quantized_or_no_linear_is_refused():
    quantize(saved(language_model()), "w4a16")
    message = refusal("quantize", "out", "-o", "again", "--scheme", "w8a8")
    assert "weight_packed': is quantized already" in message
    source = saved(language_model("gpt2"), "gpt2")
    assert "not the weight of a Linear" in refusal(
        "quantize", source, "-o", "o", "--scheme", "w8a8"
    )


@pytest.mark.parametrize("scheme", SCHEMES)
def test_zeros_stay_zeros_on_any_number_of_threads(scheme):
    """The matrix is large enough to be read in many chunks, which cut its rows."""
    graftwork("prune", save_folder({UP: random(1003, 1664, dtype=torch.bfloat16)}), "-o", "pruned")
    reports = [quantize("pruned", scheme, "--threads", n, output=str(n)) for n in (1, 5)]
    assert names_that_differ(tensors_in("1"), tensors_in("5")) == []
    graftwork("dequantize", "5", "-o", "back")
    pruned, back = tensors_in("pruned")[UP], tensors_in("back")[UP]
    assert not back[pruned == 0].any()
    error = pytest.approx(relative_error(back, pruned), rel=0.05)
    assert [report["quantized"][0]["relative_error"] for report in reports] == [error, error]


def contents(folder):
    return {Path(name).name: data for name, data in files_in(folder).items()}


@pytest.mark.parametrize(
    "steps",
    [
        ["prune", "quantize --scheme w8a8", "compress"],
        ["prune", "quantize --scheme fp8-dynamic", "compress", "dequantize"],
        ["quantize --scheme fp8-block", "dequantize", "quantize --scheme w4a16-asym"],
        ["cast --to fp16", "quantize --scheme nvfp4a16"],
    ],
)
def test_a_pipeline_gives_the_bytes_and_errors_of_its_commands(steps):
    source = last = saved(language_model(), max_shard_size="1MB")
    flags = [word for step in steps for word in ("--step", step)]
    reports = graftwork("pipeline", source, "-o", "out", *flags)["steps"]
    for index, (command, *own) in enumerate(map(str.split, steps)):
        report = graftwork(command, last, "-o", last := str(index), *own)
        assert report.get("quantized") == reports[index].get("quantized")
    assert contents("out") == contents(last)


@pytest.mark.parametrize("scheme", ["w8a8", "fp8-dynamic"])
def test_compress_stacks_on_eight_bits(scheme):
    graftwork("prune", saved(language_model()), "-o", "pruned")
    quantize("pruned", scheme)
    assert graftwork("compress", "out", "-o", "small")["format"] == "sparse-24-bitmask"
    with torch.no_grad():
        small, plain = (
            gw.from_pretrained(transformers.AutoModelForCausalLM, folder, dtype="auto")(TOKENS)
            for folder in ("small", "out")
        )
    assert torch.equal(small.logits, plain.logits)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_state_dicts_get_the_bytes_and_config_of_a_folder(scheme):
    source = saved(language_model())
    quantize(source, scheme)
    graftwork("dequantize", "out", "-o", "back")
    config = config_of(source)
    stored = gw.quantize_state_dict(tensors_in(source), scheme, config=config)
    assert (names_that_differ(stored, tensors_in("out")), config) == ([], config_of("out"))
    assert names_that_differ(gw.dequantize_state_dict(stored), tensors_in("back")) == []
    gw.dequantize_state_dict(stored, config=config)
    assert config == config_of(source)


FP8 = random(8, 16).to(torch.float8_e4m3fn)
WORDS = torch.zeros(2, 8, dtype=torch.int32)


@pytest.mark.parametrize(
    ("tensors", "settings", "words"),
    [
        ({"a.weight": FP8}, {"quant_method": "fp8"}, "'a.weight': cannot be dequantized"),
        ({"a.weight": FP8, "a.weight_scale": random(3, 1)}, {}, "do not divide it evenly"),
        ({"a.weight_packed": WORDS}, {}, "lacks its 'a.weight_shape'"),
        ({"a.qweight": WORDS}, {}, "only a config can tell"),
        ({"a.qweight": WORDS}, {"quant_method": "awq", "version": "gemv"}, "version 'gemv'"),
        ({"a.weight": random(2, 2)}, {"quant_method": "bitsandbytes"}, "'bitsandbytes'"),
        ({"a.weight": random(2, 2)}, {"transform_config": {"config_groups": 1}}, "rotations"),
    ],
)
def test_what_dequantize_cannot_read_is_refused(tensors, settings, words):
    source = save_folder(tensors, config={"quantization_config": settings})
    assert words in refusal("dequantize", source, "-o", "out")
    assert run("inspect", source).returncode == 0


def test_one_scale_for_a_tensor_and_those_of_its_inputs():
    parts = {"weight": FP8, "weight_scale": torch.tensor(0.5), "input_scale": torch.tensor(2.0)}
    source = save({f"a.{name}": part for name, part in parts.items()})
    graftwork("dequantize", source, "-o", "out.safetensors")
    dense = gw.load_state_dict("out.safetensors")
    assert names_that_differ(dense, {"a.weight": FP8.float() / 2}) == []


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["fp8-block", "w4a16-asym", "nvfp4a16"])
def test_memory_does_not_grow_with_the_weights(scheme):
    write_checkpoint(Path("dense"), layers=3, vocabulary=8000, shards=1)
    for words in (["quantize", "dense", "--scheme", scheme], ["dequantize", "quantize"]):
        result = measure([GRAFTWORK, *words, "-o", words[0]])
        assert (result.status, result.peak_mib < 64) == (0, True)
    assert "quantization_config" not in json.loads(Path("dequantize/config.json").read_text())
