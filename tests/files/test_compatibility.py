"""Files that each release wrote still open whole. Add a folder for a release; never change one."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file

from tests.support.models import is_two_four, load_arrays, pruned, run_model
from tests.support.programs import graftwork

# Each folder has the kinds of file that came with its release.
RELEASES = sorted((Path(__file__).parents[1] / "compatibility").iterdir())

# The weight of model.onnx and of both checkpoints.
WEIGHT = pruned((np.arange(64, dtype=np.float32).reshape(8, 8) % 7 + 1) / 8, 1)

# That of the quantized files.
STEPS = (np.arange(256, dtype=np.float32).reshape(8, 32) % 15 - 7) / 8


@pytest.fixture(autouse=True)
def stored_files(in_temporary_folder):
    for release in RELEASES:
        shutil.copytree(release, ".", dirs_exist_ok=True)


def test_a_stripped_model():
    graftwork("reconstruct", "stripped.onnx", "-o", "proxy.onnx")
    onnx.checker.check_model("proxy.onnx", full_check=True)
    weight = load_arrays("proxy.onnx")["w"]
    assert is_two_four(weight, 1)
    assert np.count_nonzero(weight) == 32


@pytest.mark.parametrize("folder", ["sparse-24-bitmask", "sparse-bitmask"])
def test_a_compressed_checkpoint(folder):
    graftwork("decompress", folder, "-o", "dense")
    np.testing.assert_array_equal(load_file("dense/model.safetensors")["fc.weight"], WEIGHT)
    assert json.loads(Path("dense/config.json").read_text()) == {"model_type": "test"}


def test_a_pattern_and_a_plugin_config():
    graftwork("plugin", "replace", "model.onnx", "--plugin-dir", "plugins", "--verify")
    node = onnx.load("replaced.onnx").graph.node[-1]
    assert (node.op_type, onnx.helper.get_node_attr_value(node, "alpha")) == ("ScaledLeaky", 0.25)


@pytest.mark.parametrize("suffix", ["npz", "json"])
def test_saved_inputs_and_outputs(suffix):
    loading = ["--load-inputs", f"inputs.{suffix}", "--load-outputs", f"outputs.{suffix}"]
    graftwork("run", "model.onnx", *loading, "--save-outputs", "again.npz")
    (expected,) = run_model("model.onnx", **np.load("inputs.npz"))
    np.testing.assert_allclose(np.load("again.npz")["y"], expected, atol=1e-6)


def test_a_built_networks_profiles_and_record_of_its_checkpoint():
    assert "input_ids:1x1" in json.dumps(graftwork("inspect", "built.onnx")["profiles"])
    graftwork("prune", "built.onnx", "-o", "pruned.onnx", "--save-checkpoint", "saved")
    assert load_file("saved/model.safetensors")["model.embed_tokens.weight"].shape == (8, 4)


def test_a_quantized_checkpoint_and_a_recipe():
    graftwork("pipeline", "w4a16", "-o", "half", "--recipe", "recipe.yaml")
    weight = load_file("half/model.safetensors")["up_proj.weight"]
    assert weight.dtype == np.float16
    np.testing.assert_allclose(weight, STEPS, atol=0.07)


def test_a_quantized_models_notes():
    graftwork("draw", "int8.onnx", "-o", "int8.dot")
    assert r"w8a8\nerror 0.89%" in Path("int8.dot").read_text()
    graftwork("dequantize", "int8.onnx", "-o", "float.onnx")
    (rows,) = run_model("float.onnx", x=np.eye(32, dtype=np.float32))
    np.testing.assert_allclose(rows, STEPS.T, atol=0.02)


def test_a_decoder_stops_at_its_stored_context_length():
    report = graftwork("run", "decoder/model.onnx", "--prompt", "1 2", "--python", sys.executable)
    assert report["tokens"] == [2, 2, 13, 2, 2, 2, 2]
