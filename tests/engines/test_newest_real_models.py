"""Real exports, and what Graftwork's own commands make of them, build on TensorRT-RTX.

ALL_EXPORTS=1 takes every model from every exporter, and not a sample.
"""

import itertools
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.engines.exported_models import EXPORTERS, MODELS, export
from tests.support import real_models
from tests.support.models import run_model
from tests.support.plugins import EXAMPLES
from tests.support.programs import BUILD, NEWEST_LIBRARY, WITH_TENSORRT, graftwork

SAMPLE = [("minilm", "dynamo-23"), ("whisper_decoder", "dynamo"), ("dinov2", "torchscript")]
EXPORTS = list(itertools.product(MODELS, EXPORTERS)) if os.environ.get("ALL_EXPORTS") else SAMPLE
SENTENCE = {
    "input_ids": np.array([[101, 7592, 2088, 102], [101, 7592, 102, 0]]),
    "attention_mask": np.array([[1, 1, 1, 1], [1, 1, 1, 0]]),
    "token_type_ids": np.zeros((2, 4), np.int64),
}


def assert_builds(path, feed, *flags):
    """For batches from 1 up to that of `feed`."""
    smallest = [f"{name}:{[1, *array.shape[1:]]}".replace(" ", "") for name, array in feed.items()]
    largest = [f"{name}:{list(array.shape)}".replace(" ", "") for name, array in feed.items()]
    ranges = ["--trt-min-shapes", *smallest, "--trt-max-shapes", *largest]
    graftwork("engine", "build", path, "-o", "out.engine", *WITH_TENSORRT, *ranges, *flags)
    assert Path("out.engine").stat().st_size > Path(path).stat().st_size / 3


def optimized(path, feed):
    command = ["optimize", path, "-o", "ready.onnx", "--target", "tensorrt"]
    report = graftwork(*command, "--onnxruntime-lib", NEWEST_LIBRARY)
    assert report["refused"] == []
    for actual, expected in zip(
        run_model("ready.onnx", **feed), run_model(path, **feed), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=2e-4 * np.abs(expected).max())
    return report


@pytest.mark.parametrize(("name", "exporter"), EXPORTS)
def test_an_export_builds_in_both_precisions(name, exporter):
    path, feed = export(name, exporter)
    optimized(path, feed)
    has_attention = any(node.op_type == "Attention" for node in onnx.load(path).graph.node)
    for precision in ([], ["--fp16"]):
        assert_builds("ready.onnx", feed, *precision)
        if not has_attention:  # TensorRT has no kernel for that in float32.
            assert_builds(path, feed, *precision)


def test_what_onnx_runtimes_optimizers_made_builds_again():
    from onnxruntime.transformers.optimizer import optimize_model

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "by_session.onnx"
    onnxruntime.InferenceSession(real_models.minilm("model"), options)
    optimize_model(str(real_models.minilm("model")), opt_level=0).save_model_to_file("by_tool.onnx")
    for path, rule in [("by_session.onnx", "unfuse-gelu"), ("by_tool.onnx", "unfuse-attention")]:
        assert optimized(path, SENTENCE)["rewritten"][rule] == 6
        assert_builds("ready.onnx", SENTENCE)


def test_the_results_of_pruning_reconstructing_and_replacing_build():
    graftwork("fold", real_models.minilm("model"), "-o", "model.onnx")
    graftwork("prune", "model.onnx", "-o", "pruned.onnx")
    assert_builds("pruned.onnx", SENTENCE, "--fp16", "--sparse-weights")
    graftwork("strip", "pruned.onnx", "-o", "stripped.onnx")
    graftwork("reconstruct", "stripped.onnx", "-o", "proxy.onnx")
    assert_builds("proxy.onnx", SENTENCE)
    for step in ("match", "replace"):
        graftwork("plugin", step, "model.onnx", "--plugin-dir", EXAMPLES)
    assert onnx.load("replaced.onnx").functions
    assert_builds("replaced.onnx", SENTENCE)


@pytest.mark.parametrize("precision", [[], ["--fp16"]])
def test_a_network_from_the_builder_builds_with_its_own_profile(precision):
    folder = real_models.download_folder(
        "distilbert/distilgpt2", "config.json", "model.safetensors"
    )
    subprocess.run([BUILD / "examples" / "gpt2", folder, "gpt2.onnx"], check=True)
    report = graftwork("engine", "build", "gpt2.onnx", "-o", "o.engine", *WITH_TENSORRT, *precision)
    assert report["profiles"] >= 1 and Path("o.engine").stat().st_size > 100e6
