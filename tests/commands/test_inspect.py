"""inspect, check, and the command line's conventions."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support import models
from tests.support.models import build, int64, linear, normal, save
from tests.support.programs import GRAFTWORK, graftwork, refusal, run

TEXT = """net (float[batch, 8] x, bool flag) => (float[batch, ?] y) {
    [first] h = Gemm <alpha = 0.5> (x, w)
    [choice] y = If <
        then_branch = a () => (float[batch, 4] r) { r = Relu(h) },
        else_branch = b () => (float[batch, 4] r) { r = Relu(h) }> (flag)
}"""


def test_the_summary():
    save(build(TEXT, '"": 17', w=normal(8, 4), spare=int64(1, 2, 3)))
    report = graftwork("inspect", "model", "model.onnx")
    assert report["opsets"] == {"ai.onnx": 17}
    assert report["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": ["batch", 8]},
        {"name": "flag", "dtype": "bool", "shape": []},
    ]
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["batch", None]}]
    assert report["operators"] == {"Gemm": 1, "If": 1, "Relu": 2}
    assert report["constants"] == {
        "float32": {"tensors": 1, "bytes": 128},
        "int64": {"tensors": 1, "bytes": 24},
    }
    assert "layers" not in report

    text = run("inspect", "model.onnx", "--show", "layers", "attrs", "weights").stdout
    for part in [
        "float32 [batch, 8]",
        "h = Gemm(x, w)  # first",
        "alpha = 0.5",
        "[choice/then_branch] r = Relu(h)",
        "1, 2, 3",
    ]:
        assert part in text


def test_names_stay_text():
    model = linear(normal(4, 4))
    model.graph.node[0].input[1] = model.graph.initializer[0].name = "w\x1b[2J\nZZ"
    Path("model.onnx").write_bytes(model.SerializeToString().replace(b"ZZ", b"\xff\xfe"))
    for command in (
        ["inspect", "model.onnx", "--show", "layers", "weights"],
        ["sparsity", "model.onnx"],
    ):
        assert "w\\x1b[2J\\x0a\\xff\\xfe" in run(*command).stdout
        assert graftwork(*command)["weights"][0]["name"] == "w\x1b[2J\n\ufffd\ufffd"


CHECK_CASES = {
    "valid": ("y = MatMul(x, w)", None),
    "shapes do not fit": ("y = MatMul(w, x)", "Incompatible dimensions"),
    "declared shape is wrong": ("y = Relu(x)", "differ in dimension 1"),
    "shape from a constant": ("h = MatMul(x, w)\n y = Reshape(h, s)", "differ in dimension 0"),
    "types do not fit": ("y = Cast <to = 7> (x)", "elem type"),
    "unknown operator": ("y = Mystery(x)", "No Op registered for Mystery"),
    "dangling input": ("y = MatMul(x, nothing)", "'nothing' is not an input"),
}


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("case", CHECK_CASES)
def test_check_agrees_with_onnx(case, external):
    nodes, fault = CHECK_CASES[case]
    model = build(
        f"g (float[1, 64] x) => (float[1, 32] y) {{ {nodes} }}", w=normal(64, 32), s=int64(32, 1)
    )
    save(model, external=external)
    if fault is None:
        onnx.checker.check_model(model, full_check=True)
        assert graftwork("check", "model.onnx")["valid"]
        return
    with pytest.raises((onnx.checker.ValidationError, onnx.shape_inference.InferenceError)):
        onnx.checker.check_model(model, full_check=True)
    assert fault in refusal("check", "model.onnx")
    graftwork("inspect", "model.onnx", "--show", "layers")


def test_check_reads_sparse_indices():
    model = linear(normal(4, 4))
    values = onnx.numpy_helper.from_array(normal(1000), "sparse")
    indices = onnx.numpy_helper.from_array(np.arange(1000), "indices")
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [1000]))
    assert graftwork("check", save(model))["valid"]
    model.graph.sparse_initializer[0].dims[0] = 999
    assert "out of range" in refusal("check", save(model))


def test_a_stripped_model_is_described_and_fails_the_check():
    graftwork("strip", save(linear(models.pruned(normal(8, 8), 0))), "-o", "s.onnx")
    assert graftwork("inspect", "s.onnx")["stripped"] == 1
    assert graftwork("sparsity", "s.onnx")["weights"][0]["is_2_4"]
    assert "graftwork reconstruct" in refusal("check", "s.onnx")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("", "subcommand"),
        ("frobnicate", "'frobnicate'"),
        ("surgeon frobnicate", "'surgeon frobnicate'"),
        ("prune model.onnx", "--output"),
        ("prune model.onnx -o o.onnx --nonsense", "--nonsense"),
        ("sparsity model.onnx --fp-to-fp16", "--fp-to-fp16 is a Polygraphy flag"),
        ("prune model.onnx -o o.onnx --log-file=x", "--log-file is a Polygraphy flag"),
        ("prune model.onnx -o o.onnx --include re:(", "re:("),
        ("prune model.onnx -o o.onnx --inline --save-external-data", "--inline"),
        ("prune model.onnx -o o.onnx --external-data-size-threshold big", "'big'"),
        ("prune model.onnx -o o.onnx --save-external-data ../w.bin", "../w.bin"),
        ("reconstruct model.onnx -o o.onnx --seed -1", "--seed"),
        ("inspect model.onnx --show everything", "everything"),
    ],
)
def test_wrong_usage_is_status_2_and_names_the_word(words, named):
    save(linear(normal(8, 8)))
    assert named in refusal(*words.split(), status=2)
    assert not Path("o.onnx").exists()


def test_an_error_is_json_too():
    error = json.loads(run("check", "missing.onnx", "--json").stdout)["error"]
    assert (error["code"], error["file"]) == ("not_found", "missing.onnx")


def test_long_work_draws_progress_on_a_terminal():
    model = linear(normal(4, 4))
    model.graph.initializer[0].dims[:] = [1 << 17, 1 << 16]
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "zeros")
    model.graph.initializer[0].ClearField("raw_data")
    with Path("zeros").open("wb") as data:
        data.truncate(1 << 35)
    terminal, program_side = pty.openpty()
    with subprocess.Popen([GRAFTWORK, "sparsity", save(model)], stderr=program_side) as process:
        os.close(program_side)
        drawn = os.read(terminal, 200)
        process.kill()
    os.close(terminal)
    assert drawn.startswith(b"\rscanning [")
    assert b"of 32.0 GiB" in drawn
