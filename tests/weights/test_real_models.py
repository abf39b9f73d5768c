"""The main job on trained models, with ONNX Runtime running each result."""

import json

import numpy as np
import onnx
import pytest

from tests.support import models, real_models
from tests.support.programs import graftwork, run

pytestmark = pytest.mark.slow

TOKENS = np.array([[101, 7592, 2088, 2003, 1037, 3231, 102]])
SENTENCE = {
    "input_ids": TOKENS,
    "attention_mask": np.ones_like(TOKENS),
    "token_type_ids": np.zeros_like(TOKENS),
}


def image(dtype):
    return {"image": models.normal(1, 3, 224, 224, dtype=dtype)}


# How to get the model, its inputs, and how many matrices it has to prune.
CASES = {
    "minilm": (lambda: real_models.minilm("model"), SENTENCE, 36),
    "minilm quantized": (lambda: real_models.minilm("model_quantized"), SENTENCE, 36),
    "resnet50": (lambda: real_models.resnet50("float32"), image(np.float32), 53),
    "resnet50 float16": (lambda: real_models.resnet50("float16"), image(np.float16), 53),
    "resnet50 with batch norm": (
        lambda: real_models.resnet50("float32", fold_batch_norm=False),
        image(np.float32),
        53,
    ),
    "bert": (lambda: real_models.bert("float32"), {"input_ids": TOKENS}, 73),
    "bert float16": (lambda: real_models.bert("float16"), {"input_ids": TOKENS}, 73),
}


@pytest.mark.parametrize("case", CASES)
def test_prune_strip_reconstruct(case):
    get_model, inputs, matrices = CASES[case]
    path = get_model()
    axes = {
        entry["name"]: entry["axis"] for entry in graftwork("prune", path, "-o", "p.onnx")["pruned"]
    }
    assert len(axes) == matrices
    original = models.load_arrays(path)
    for name, array in models.load_arrays("p.onnx").items():
        models.assert_same_bits(
            array, models.pruned(original[name], axes[name]) if name in axes else original[name]
        )

    report = graftwork("strip", "p.onnx", "-o", "s.onnx")
    assert {entry["name"] for entry in report["stripped"] if entry["is_2_4"]} == set(axes)
    for entry in report["remaining"]:
        is_small_or_whole = entry["bytes"] <= 8 or entry["dtype"] == "int64"
        assert is_small_or_whole or entry["role"] in ("quantization scale", "zero point")

    graftwork("reconstruct", "s.onnx", "-o", "r.onnx")
    proxies = models.load_arrays("r.onnx")
    assert all(models.is_two_four(proxies[name], axis) for name, axis in axes.items())

    expected = models.run_model(path, **inputs)
    for result in ("p.onnx", "r.onnx"):
        onnx.checker.check_model(result, full_check=True)
        assert graftwork("check", result)["valid"]
        for output, like in zip(models.run_model(result, **inputs), expected, strict=True):
            assert output.shape == like.shape
            assert np.isfinite(output).all()
            assert output.astype(np.float64).std() > 1e-3


GRAPHS = {
    "minilm": lambda: real_models.minilm("model"),
    "resnet50": lambda: real_models.resnet50("float32", fold_batch_norm=False),
    "gpt2 with a cache": real_models.gpt2_with_cache,
}


@pytest.mark.parametrize("case", GRAPHS)
def test_fold_and_cast_verify(case):
    path = GRAPHS[case]()
    report = graftwork("fold", path, "-o", "folded.onnx", "--verify")
    assert report["nodes_after"] < 0.75 * report["nodes_before"]
    assert report["output"]["bytes"] <= path.stat().st_size
    for dtype in ("bf16", "fp16"):
        report = graftwork("cast", "folded.onnx", "-o", f"{dtype}.onnx", "--to", dtype, "--verify")
        assert report["output"]["bytes"] < 0.51 * path.stat().st_size
        onnx.checker.check_model(f"{dtype}.onnx", full_check=True)

    graftwork("run", path, "--save-inputs", "inputs.npz", "--validate")
    inputs = dict(np.load("inputs.npz"))
    expected = models.run_model(path, **inputs)[0]
    for result, share in [("folded.onnx", 1e-4), ("fp16.onnx", 0.05)]:
        actual = models.run_model(result, **inputs)[0]
        np.testing.assert_allclose(actual, expected, atol=share * np.abs(expected).max())


def test_layerwise_finds_a_planted_fault():
    path = real_models.minilm("model")
    model = onnx.load(path)
    (bias,) = (each for each in model.graph.initializer if "layer.3.intermediate" in each.name)
    values = onnx.numpy_helper.to_array(bias).copy()
    values[100] += 0.01
    bias.raw_data = values.tobytes()
    (user,) = (node for node in model.graph.node if bias.name in node.input)
    graftwork("fold", models.save(model), "-o", "faulty.onnx")

    result = run("compare", path, "faulty.onnx", "--layerwise", "--json")
    assert result.returncode == 1
    assert [each["name"] for each in json.loads(result.stdout)["first_divergences"]] == user.output
