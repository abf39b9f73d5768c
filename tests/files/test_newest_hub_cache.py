"""Caches as huggingface_hub lays them out, with one store of blobs for all repositories."""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

from tests.support.models import files_in, linear, normal, pruned, run_model, save
from tests.support.programs import graftwork, refusal

WEIGHT = normal(16, 16)


def cached(folder):
    """Moves the folder's files into a cache, as a download would leave them."""
    cache = Path("hub").resolve()
    repository = cache / "models--owner--name"
    snapshot = repository / "snapshots" / ("0" * 40)
    (repository / "blobs").mkdir(parents=True)
    for name, content in files_in(folder).items():
        digest = hashlib.sha256(content).hexdigest()
        blob = repository / "blobs" / digest
        blob.write_bytes(content)
        assert publish_blob_to_shared_store(
            blob_path=str(blob), xet_hash=digest[::-1], cache_dir=cache, expected_size=len(content)
        )
        link = snapshot / Path(name).relative_to(folder)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    shutil.rmtree(folder)
    return snapshot


@pytest.fixture
def snapshot():
    Path("files/onnx").mkdir(parents=True)
    save(linear(WEIGHT), "files/onnx/model.onnx", external=True)
    safetensors.numpy.save_file({"proj.weight": pruned(WEIGHT, 1)}, "files/model.safetensors")
    Path("files/config.json").write_text("{}")
    Path("files/tokenizer.json").write_text('{"version": "1.0"}')
    return cached("files")


def test_external_data(snapshot):
    graftwork("prune", snapshot / "onnx/model.onnx", "-o", "out.onnx")
    (result,) = run_model("out.onnx", x=normal(1, 16))
    np.testing.assert_allclose(result, normal(1, 16) @ pruned(WEIGHT, 0), atol=1e-5)
    graftwork("fold", snapshot / "onnx/model.onnx", "-o", "out.onnx", "--verify")


def test_a_checkpoint(snapshot):
    graftwork("compress", snapshot, "-o", "small")
    graftwork("decompress", "small", "-o", "out")
    written = safetensors.numpy.load_file("out/model.safetensors")
    np.testing.assert_array_equal(written["proj.weight"], pruned(WEIGHT, 1))
    assert not Path("out/tokenizer.json").is_symlink()
    assert Path("out/tokenizer.json").read_text() == '{"version": "1.0"}'


def test_saving_in_place_leaves_the_blobs_of_other_repositories_alone(snapshot):
    blobs = files_in("hub/blobs")
    graftwork("prune", snapshot / "onnx/model.onnx", "-o", snapshot / "onnx/model.onnx")
    assert files_in("hub/blobs") == blobs


def move_and_link(path, place):
    Path(place).parent.mkdir(exist_ok=True)
    path.rename(place)
    path.symlink_to(Path(place).resolve())


@pytest.mark.parametrize("way", ["the blob", "its folder", "the store", "another name"])
@pytest.mark.parametrize(
    ("model", "file"), [("onnx/model.onnx", "onnx/model.onnx.data"), (".", "model.safetensors")]
)
def test_no_link_leads_out_through_the_store(snapshot, model, file, way):
    blob = (snapshot / file).resolve()
    if way == "another name":
        move_and_link(blob, blob.with_name(blob.name[:2] + "-token"))
    else:
        moved = {"the blob": blob, "its folder": blob.parent, "the store": blob.parents[1]}[way]
        move_and_link(moved, Path("private", moved.name))
    assert "leaves the model's folder" in refusal("inspect", snapshot / model)
