"""check lint, beside Polygraphy's."""

import json
import re
import subprocess
from pathlib import Path

import graftwork as gw
import numpy as np
import pytest

from tests.support.models import build, normal, save
from tests.support.programs import POLYGRAPHY, refusal, run

HEAD = "g (float[2, 4] x, float[3] u, int64[2] i) => (float[2, 4] y)"
GRAPHS = {
    "sound": "[a] a = MatMul(x, w)  [b] y = Relu(a)",
    "unnamed and unused": "a = Neg(x)  b = Abs(u)  y = Relu(a)",
    "two faults": """[a] a = Add(x, u)  [b] b = Neg(a)  [c] c = Abs(x)  [d] d = MatMul(c, c)
        [e] y = Add(b, d)""",
    "a fault in the values": "[a] a = Add(i, far)  [b] b = Gather(w, a)  [c] y = Add(b, x)",
    "a custom operator": "[a] a = Neg(x)  [b] b = trt.Plugin(a)  [c] y = Abs(b)",
    "an unknown operator": "[a] a = Neg(x)  [b] y = Plugin(a)",
    "namesakes": "[a] a = Neg(x)  [a] y = Abs(a)",
}


def findings(path):
    report = json.loads(Path(path).read_text())
    entries = {
        (entry["level"], entry["source"], *entry.get("nodes", ()))
        for entry in report["lint_entries"]
    }
    return entries, set(report["summary"]["failing"]), set(report["summary"]["passing"])


@pytest.mark.slow
@pytest.mark.parametrize("name", GRAPHS)
def test_the_report_is_polygraphys(name):
    arrays = {"w": normal(4, 4), "far": np.int64(9)}
    used = {key: array for key, array in arrays.items() if re.search(rf"\b{key}\b", GRAPHS[name])}
    save(build(f"{HEAD} {{ {GRAPHS[name]} }}", **used))
    words = ["check", "lint", "model.onnx", "-o"]
    theirs = subprocess.run([*POLYGRAPHY, *words, "theirs.json"], capture_output=True, check=False)
    assert run(*words, "ours.json").returncode == theirs.returncode
    entries, failing, passing = findings("ours.json")
    expected = findings("theirs.json")
    assert (entries, failing) == expected[:2]
    assert passing >= expected[2]  # It lists no unused node of a sound model.


def test_a_file_that_is_no_model_gets_a_report():
    Path("model.onnx").write_bytes(b"\x08\x08\x3a\xff\x01")
    assert run("check", "lint", "model.onnx", "-o", "report.json").returncode == 1
    assert findings("report.json") == ({("exception", "onnx_loader")}, set(), set())
    Path("model.onnx").rename("model")
    assert "is the model" in refusal("check", "lint", "model", "-o", "model", status=2)


def test_a_cycle_and_a_missing_tensor_are_errors():
    for nodes in ("a = Neg(y)  y = Abs(a)", "y = Abs(nowhere)"):
        with pytest.raises(gw.CheckFailedError) as caught:
            gw.check_lint(save(build(f"{HEAD} {{ {nodes} }}")))
        assert [entry["source"] for entry in caught.value.report.lint_entries] == ["onnx_checker"]


def test_the_inputs_decide():
    save(build(f"{HEAD} {{ [pick] y = Gather(w, i) }}", w=normal(4, 4), spare=normal(1)))
    report = gw.check_lint("model.onnx")
    assert report.summary == {"passing": ["pick"], "failing": []}
    assert [entry["message"].split("'")[1] for entry in report.lint_entries] == ["spare", "x", "u"]
    with pytest.raises(gw.CheckFailedError, match="1 error"):
        gw.check_lint("model.onnx", val_range={"i": (7, 9)})


def test_what_only_emulation_would_run_is_an_error():
    path = save(build("g (bfloat16[2] x) => (bfloat16[2] y) { y = Add(x, x) }"))
    result = run("check", "lint", path)
    assert result.returncode == 1 and "Add" in result.stdout


def test_a_model_that_takes_a_sequence_is_said_not_to_have_run():
    path = save(build("g (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }"))
    result = run("check", "lint", path)
    assert result.returncode == 0 and "was not run" in result.stdout


def test_a_model_that_needs_more_than_one_pixel_is_sound():
    text = "g (float[n, 3, h, v] x) => (float[n, 2, ?, ?] y) { y = Conv(x, w) }"
    path = save(build(text, w=normal(2, 3, 3, 3)))
    result = run("check", "lint", path)
    assert result.returncode == 0 and "larger free sizes" in result.stdout
    assert run("check", "lint", path, "--input-shapes", "x:[1,3,2,2]").returncode == 1
