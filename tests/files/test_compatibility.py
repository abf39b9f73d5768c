"""Files that each release wrote still open whole. Add a folder for a release; never change one."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file

from tests.support.models import is_two_four, load_arrays, pruned, run_model
from tests.support.programs import graftwork

RELEASES = sorted((Path(__file__).parents[1] / "compatibility").iterdir())

# The weight of model.onnx and of both checkpoints.
WEIGHT = pruned((np.arange(64, dtype=np.float32).reshape(8, 8) % 7 + 1) / 8, 1)


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda folder: folder.name)
def stored_files(request, in_temporary_folder):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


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
