"""The main job on trained models, with ONNX Runtime running each result."""

import numpy as np
import onnx
import pytest

from tests.support import models, real_models
from tests.support.programs import graftwork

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
