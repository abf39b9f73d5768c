"""Trained models from today's exporters lose their spelled-out layers, and keep their results."""

import numpy as np
import onnx
import pytest

from tests.engines.exported_models import export
from tests.support.models import run_model
from tests.support.programs import NEWEST_LIBRARY, graftwork
from tests.support.surgery import operators

RUNTIME = ("--onnxruntime-lib", NEWEST_LIBRARY)


def assert_runs_alike(path, feed):
    for actual, expected in zip(
        run_model("out.onnx", **feed), run_model(path, **feed), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def with_padding(feed):
    if "mask" in feed:
        return feed | {"mask": np.tril(feed["mask"], 4)}
    return feed


@pytest.mark.parametrize(
    ("name", "exporter", "fused"),
    [
        ("whisper_decoder", "dynamo", {"Attention": 8, "Gelu": 4}),
        ("dinov2", "torchscript", {"Attention": 12, "Gelu": 12}),
        ("llama", "dynamo", {"Attention": 2, "RotaryEmbedding": 4, "RMSNormalization": 5}),
        ("llama", "torchscript", {"Attention": 2, "RotaryEmbedding": 4, "RMSNormalization": 5}),
    ],
)
def test_each_layer_is_fused(name, exporter, fused):
    path, feed = export(name, exporter)
    graftwork("optimize", path, "-o", "out.onnx", *RUNTIME)
    left = operators(onnx.load("out.onnx"))
    assert {op: left[op] for op in fused} == fused
    assert_runs_alike(path, with_padding(feed))
    assert_runs_alike(path, {port: array[:1] for port, array in feed.items()})


@pytest.mark.parametrize(("name", "exporter"), [("minilm", "dynamo-23"), ("llama", "dynamo")])
def test_an_export_converts_to_an_old_opset(name, exporter):
    path, feed = export(name, exporter)
    graftwork("convert", path, "-o", "out.onnx", "--opset", 13, *RUNTIME)
    assert_runs_alike(path, with_padding(feed))
