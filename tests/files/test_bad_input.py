"""Bad input gets one clear line, and no output."""

import gzip
import os
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tests.support import models
from tests.support.models import from_nodes, linear, normal, save
from tests.support.programs import BUILD, ROOT, graftwork, refusal, run, with_faults

GOOD = linear(normal(16, 16)).SerializeToString()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
LOCAL = '<domain: "local", opset_import: ["": 21, "local": 1]>\n'


def refusal_to_write(path="model.onnx", command="convert"):
    error = refusal(command, path, "-o", "out/o.onnx")
    assert str(path) in error
    assert not Path("out").exists()
    return error


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "git lfs pull"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b'{"error": "Invalid credentials"}', "JSON"),
        (b"Entry not found", "text file"),
        (pickle.dumps({"w": 1}, protocol=2), "PyTorch"),
        (gzip.compress(GOOD), "gzip"),
        (bytes(1000), "download"),
        (GOOD[: len(GOOD) // 2], "cut off"),
        (b"\x08\x08", "no graph"),
        (b"\x08\x08\x3a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_usual_accidents_are_recognised(content, named):
    Path("model.onnx").write_bytes(content)
    assert named in refusal_to_write()
    assert named in refusal("inspect", "model.onnx")


def test_other_things_that_are_not_models():
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    os.mkfifo("pipe")
    assert "PyTorch" in refusal_to_write("model.pt")
    assert "No such file" in refusal_to_write("missing.onnx")
    assert "pipe" in refusal_to_write("pipe")


def test_the_name_of_a_file_does_not_matter():
    Path("mödel with spaces.TXT").write_bytes(GOOD)
    graftwork("prune", "mödel with spaces.TXT", "-o", "é ü/out.PB", "--save-external-data")
    assert graftwork("check", "é ü/out.PB")["valid"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"dims": [4], "raw_data": bytes(15)}, "holds 15 bytes"),
        ({"dims": [4]}, "has no data"),
        ({"dims": [4], "float_data": [1, 2, 3]}, "does not fit its shape"),
        ({"dims": [2], "data_type": 7, "int64_data": [1, 2, 3]}, "does not fit its shape"),
        ({"dims": [2], "data_type": 7, "int64_data": [1000]}, "does not fit its shape"),
        ({"dims": [2], "data_type": 8, "string_data": [b"a"]}, "does not fit its shape"),
        ({"dims": [1], "int32_data": [1]}, "not for float32"),
        ({"dims": [1], "float_data": [1], "raw_data": bytes(4)}, "two places"),
        ({"dims": [-1], "raw_data": bytes(4)}, "negative"),
        ({"dims": [1 << 40, 1 << 40], "raw_data": bytes(4)}, "limit"),
        ({"dims": [1] * 65, "raw_data": bytes(4)}, "rank 65"),
        ({"dims": [1], "data_type": 0, "raw_data": bytes(4)}, "no data type"),
    ],
)
def test_a_bad_tensor_is_named(fields, named):
    model = from_nodes("y = Add(x, bad)")
    model.graph.initializer.append(TensorProto(**{"name": "bad", "data_type": 1, **fields}))
    error = refusal_to_write(save(model))
    assert "tensor 'bad'" in error
    assert named in error


@pytest.mark.parametrize("command", ["convert", "prune", "strip", "reconstruct"])
@pytest.mark.parametrize(
    ("nodes", "functions", "named"),
    [
        ("[n] y = Relu(nothing)", "", "node 'n': its input 'nothing'"),
        ("h = Relu(x)", "", "output 'y'"),
        ("a = Relu(y)\n y = Identity(a)", "", "cycle"),
        ("y = Relu(x)\n y = Neg(x)", "", "tensor 'y': is defined more than once"),
        ("[n] y = Relu(x, x)", "", "node 'n'"),
        ("y = LeakyRelu <alpha = 1> (x)", "", "alpha"),
        ("y = local.F(x)", LOCAL + "F (a) => (b) { b = local.F(a) }", "calls itself"),
    ],
)
def test_a_broken_graph_is_never_written(command, nodes, functions, named):
    assert named in refusal_to_write(save(from_nodes(nodes, functions)), command)


def test_a_plugin_node_is_written_with_a_warning():
    report = graftwork("convert", save(from_nodes("y = Mystery(x)")), "-o", "o.onnx")
    assert "do not define Mystery" in report["warnings"][0]


def with_external_entries(path, **entries):
    model = linear(normal(16, 16))
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return save(model, path)


@pytest.mark.parametrize(
    ("entries", "named"),
    [
        ({"location": "missing.bin"}, "missing.bin' is missing"),
        ({"location": "w.bin", "offset": 1}, "cut off"),
        ({"location": "w.bin", "offset": 2**64 - 1}, "cut off"),
        ({"location": "w.bin", "offset": -1}, "not a byte count"),
        ({"location": "w.bin", "length": 1000}, "holds 1000 bytes"),
        ({"location": "pointer.bin"}, "git lfs pull"),
        ({"location": "../outside.bin"}, "stay in the model's folder"),
        ({"location": "sub/../../outside.bin"}, "stay in the model's folder"),
        ({"location": "ABSOLUTE"}, "must be relative"),
        ({"location": "link.bin"}, "leaves the model's folder"),
        ({}, "must be relative"),
    ],
)
def test_bad_external_data(entries, named):
    if entries.get("location") == "ABSOLUTE":
        entries = {"location": Path("outside.bin").absolute()}
    path = with_external_entries("in/model.onnx", **entries)
    Path("in/w.bin").write_bytes(bytes(1024))
    Path("in/pointer.bin").write_bytes(LFS_POINTER)
    Path("outside.bin").write_bytes(bytes(1024))
    Path("in/link.bin").symlink_to("../outside.bin")
    error = refusal("convert", path, "-o", "o.onnx")
    assert named in error
    assert "tensor 'w'" in error


def test_links_as_the_hugging_face_cache_makes_them():
    with_external_entries("repo/blobs/aaa", location="model.onnx_data")
    Path("repo/blobs/bbb").write_bytes(normal(16, 16).tobytes())
    snapshot = Path("repo/snapshots/123/onnx")
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/aaa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bbb")
    blobs = models.files_in("repo/blobs")

    graftwork("prune", snapshot / "model.onnx", "-o", snapshot / "model.onnx")
    models.assert_same_bits(
        models.load_arrays(snapshot / "model.onnx")["w"], models.pruned(normal(16, 16), 0)
    )
    assert models.files_in("repo/blobs") == blobs


def test_a_link_to_a_model_finds_the_data_beside_the_real_file():
    Path("real").mkdir()
    Path("link.onnx").symlink_to(save(linear(normal(16, 16)), "real/m.onnx", external=True))
    assert graftwork("check", "link.onnx")["valid"]


@pytest.mark.parametrize("command", ["fold model.onnx -o out.onnx", "check model.onnx"])
def test_a_crash_inside_libonnx_is_an_error(command):
    text = "g (float[2, 3] x) => (float[2, 3] y) { [spread] y = MatMul(x, x) }"
    save(models.build(text))
    error = refusal(*command.split(), env=with_faults(crash_in="onnx"))
    assert "libonnx crashed on this model" in error
    assert "spread" in error or command.startswith("check")
    assert not Path("out.onnx").exists()


@pytest.mark.slow
def test_a_python_host_survives_impossible_attributes():
    known = (
        "Attention Col2Im Conv ConvTranspose DepthToSpace GatherND GroupNormalization LpPool RNN"
    )
    campaign = [
        sys.executable,
        "-m",
        "tests.files.attribute_campaign",
        *known.split(),
        "TreeEnsemble",
    ]
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert subprocess.check_output(campaign, cwd=ROOT, env=environment, text=True) == ""


@pytest.mark.slow
def test_damaged_files_never_crash():
    text = (
        """g (float[1, 4] x, bool c) => (float[1, 4] y)
        <float[4, 4] w = {1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7}> {
        s = Constant <value = int64[2] {4, 4}> ()
        t = Transpose <perm = [1, 0]> (w)
        r = Reshape(t, s)
        y = If <then_branch = a () => (float[1, 4] o) {
                    o = Einsum <equation = "ij,jk->ik"> (x, r) },
                else_branch = b () => (float[1, 4] o) { o = local.F(x, v) }> (c)
    }"""
        + LOCAL
        + "F (p, m) => (q) { q = Gemm <transB = 1> (p, m) }"
    )
    good = models.build(text, v=np.ones((4, 4), np.float32)).SerializeToString()
    chance = random.Random(0)
    statuses = set()
    for round_number in range(240):
        damaged = bytearray(good)
        damaged[chance.randrange(len(good))] = chance.choice(
            [0, 1, 2, 0x7F, 0xFF, chance.randrange(256)]
        )
        Path("model.onnx").write_bytes(damaged)
        command = ["prune", "strip", "check"][round_number % 3]
        result = run(
            command,
            "model.onnx",
            *([] if command == "check" else ["-o", "o.onnx"]),
            errors="replace",
        )
        statuses.add(result.returncode)
        if result.returncode == 0 and command != "check":
            onnx.ModelProto.FromString(Path("o.onnx").read_bytes())
    assert statuses == {0, 1}
