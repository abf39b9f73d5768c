"""reduce: the part that it finds, the tensors at the cut, and the checks that misbehave."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import graftwork as gw
import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from polygraphy.json import load_json

from tests.support.models import build, files_in, int64, normal, run_model, save
from tests.support.programs import GRAFTWORK, graftwork, measure, refusal

BRANCHES = """g (float[n, 8] x) => (float[n, 8] y, float[n, 8] z) {
    a = MatMul(x, w)  left = Tanh(a)  right = Sigmoid(a)  z = Erf(a)
    [log] l = Log(left)  r = Softplus(right)  sum = Add(l, r)  y = Neg(sum) }"""
X = normal(3, 8)
REDUCE = ("reduce", "model.onnx", "-o", "part.onnx")


@pytest.fixture(autouse=True)
def branches(in_temporary_folder):
    save(build(BRANCHES, w=normal(8, 8)))
    np.savez("x.npz", x=X)


def operators(path="part.onnx"):
    onnx.checker.check_model(path, full_check=True)
    return [node.op_type for node in onnx.load(path).graph.node]


def run_part():
    (feed,) = load_json("part.inputs.json")
    return feed, run_model("part.onnx", **feed)


def having(*names, then="exit 1"):
    """A check that fails if the part has all of these operators."""
    tests = " && ".join(f"grep -q {name} polygraphy_debug.onnx" for name in names)
    return ["sh", "-c", f"if {tests}; then {then}; fi"]


def reduce_with(check, *flags):
    return graftwork(*REDUCE, *flags, "--json", "--check", *check)


def test_the_source_of_nan_with_its_real_inputs():
    report = graftwork(*REDUCE, "--nan", "--load-inputs", "x.npz", "--min-good", "good.onnx")
    assert (operators(), report["nodes"]) == (["Log"], [{"name": "log", "op": "Log"}])
    feed, (result,) = run_part()
    np.testing.assert_allclose(feed["left"], np.tanh(X @ normal(8, 8)), atol=1e-5)
    assert np.isnan(result).any()
    assert "Log" not in operators("good.onnx")


def test_nan_that_is_masked_is_not_the_fault():
    text = """g (float[3, 8] x) => (float[3, 8] y) { s = Sqrt(x)  bad = IsNaN(s)
        clean = Where(bad, x, s)  y = Acosh(clean) }"""
    save(build(text))
    graftwork(*REDUCE, "--nan", "--load-inputs", "x.npz")
    assert operators() == ["Acosh"]


def test_of_two_branches_with_nan_the_chosen_one_is_the_fault():
    text = """g (float[3, 8] x) => (float[3, 8] y) { s = Sqrt(x)  l = Log(x)
        is_positive = Greater(x, zero)  y = Where(is_positive, s, l) }"""
    save(build(text, zero=np.float32(0)))
    graftwork(*REDUCE, "--nan", "--load-inputs", "x.npz")
    assert operators() == ["Log"]


def test_an_overflow_in_half_precision():
    text = "g (float[4] x) => (float[4] y) { a = Neg(x)  b = Mul(a, a)  c = Sub(b, b)  y = Abs(c) }"
    save(build(text.replace("float", "float16")))
    graftwork(*REDUCE, "--validate", "--val-range", "[300,400]")
    assert operators() == ["Mul"]
    assert np.isinf(run_part()[1][0]).all()


def test_the_first_sample_that_fails_is_used():
    save(build("g (float[1] x) => (float[1] y) { a = Neg(x)  y = Sqrt(a) }"))
    report = gw.reduce(
        "model.onnx", nan=True, load_inputs=[{"x": np.float32([n])} for n in (-1, 4)]
    )
    assert report.arrays == {"a": [-4]}
    assert [node.op for node in report.model.graph.nodes] == ["Sqrt"]


def test_a_node_that_differs_from_the_reference():
    save(build(BRANCHES.replace("Softplus", "Softsign"), w=normal(8, 8)), "other.onnx")
    graftwork(*REDUCE, "--reference", "other.onnx", "--load-inputs", "x.npz")
    assert operators() == ["Softplus"]
    feed, (result,) = run_part()
    assert not np.allclose(result, feed["right"] / (1 + feed["right"]), atol=1e-3)
    assert "does not fail" in refusal(*REDUCE, "--reference", "model.onnx")


def test_a_reference_that_has_other_inner_names():
    text = """g (float[2, 8] x) => (float[2, 8] y) {{
        a = Neg(x)  {0} = Mul(a, w)  c = Abs({0})  y = Exp(c) }}"""
    save(build(text.format("b"), w=normal(8)))
    save(build(text.format("other"), w=normal(8) + 1), "other.onnx")
    graftwork(*REDUCE, "--reference", "other.onnx")
    assert operators() == ["Mul", "Abs"]


def test_a_node_that_onnx_runtime_refuses():
    save(build(BRANCHES.replace("Softplus", "trt.Unknown"), w=normal(8, 8)))
    graftwork(*REDUCE, "--target", "onnxruntime")
    assert [node.op_type for node in onnx.load("part.onnx").graph.node] == ["Unknown"]
    with pytest.raises(Fail, match="Unknown"):
        run_part()


@pytest.mark.parametrize("mode", ["bisect", "linear"])
def test_a_failure_that_needs_nodes_of_two_branches(mode):
    reduce_with(having("Tanh", "Softplus"), "--mode", mode, "--load-inputs", "x.npz")
    assert sorted(operators()) == ["Softplus", "Tanh"]
    feed, results = run_part()
    np.testing.assert_allclose(feed["a"], X @ normal(8, 8), atol=1e-5)
    assert len(results) == 2
    assert not list(Path().glob("polygraphy*"))


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--no-reduce-inputs", ["MatMul", "Sigmoid"]),
        ("--no-reduce-outputs", ["Sigmoid", "Softplus", "Add", "Neg"]),
    ],
)
def test_one_end_can_stay(flag, expected):
    reduce_with(having("Sigmoid"), flag)
    assert operators() == expected
    assert run_part()[1][-1].shape == (1, 8)


def test_sizes_become_constants_so_that_a_part_runs_on_any_values():
    text = """g (float[n, 8] x) => (float[8, n] y) { s = Shape(x)  turned = Gather(s, order)
        a = Neg(x)  b = Reshape(a, turned)  y = Abs(b) }"""
    save(build(text, order=int64(1, 0)))
    reduce_with(having("Reshape"), "--model-input-shapes", "x:[3,8]")
    assert operators() == ["Reshape"]
    assert run_model("part.onnx", a=X)[0].shape == (8, 3)


def test_a_failure_that_needs_a_free_size():
    save(build("g (float[batch, 8] x) => (float[batch, 8] y) { a = Neg(x)  y = Abs(a) }"))
    script = f"""{GRAFTWORK} inspect polygraphy_debug.onnx > summary
        ! (grep -A1 Inputs summary | grep -q batch && grep -q Abs summary)"""
    reduce_with(["sh", "-c", script])
    assert operators() == ["Abs"]
    assert run_model("part.onnx", a=X)[0].shape == (3, 8)


def test_it_goes_into_branches_and_functions():
    text = """g (float[3, 8] x) => (float[3, 8] y) { a = Tanh(x)  top = ReduceMax <keepdims = 0> (a)
        up = Greater(top, zero)
        b = If(up) <then_branch = t () => (float[3, 8] p) { q = Neg(a)  p = local.F(q) },
                    else_branch = e () => (float[3, 8] r) { r = Abs(a) }>
        y = Exp(b) }
        <domain: "local", opset_import: ["": 21]>
        F (i) => (o) { j = Sin(i)  k = Sqrt(j)  o = Cos(k) }"""
    save(build(text, zero=np.float32(0)))
    graftwork(*REDUCE, "--nan", "--load-inputs", "x.npz")
    assert operators() == ["Sqrt"]
    assert not onnx.load("part.onnx").functions
    (given,) = run_part()[0].values()
    np.testing.assert_allclose(given, np.sin(-np.tanh(X)), atol=1e-5)


def test_a_loop_keeps_what_it_captures_and_a_sequence_is_not_cut():
    text = """g (float[3, 8] x) => (float[3, 8] y) { a = Neg(x)  b = Abs(x)
        list = SequenceConstruct(a, b)
        c = Loop(two, "", b) <
          body = l (int64 i, bool go, float[3, 8] s) => (bool on, float[3, 8] t) {
            on = Identity(go)  item = SequenceAt(list, i)  root = Sqrt(item)  t = Add(s, root) }>
        y = Exp(c) }"""
    save(build(text, two=np.int64(2)))
    graftwork(*REDUCE, "--nan", "--load-inputs", "x.npz")
    assert operators() == ["SequenceConstruct", "Loop"]
    assert np.isnan(run_part()[1][0]).any()


def test_the_check_gets_the_tensors_at_each_cut():
    check = [GRAFTWORK, "run", "polygraphy_debug.onnx", "--validate"]
    check += ["--load-inputs", "polygraphy_debug.inputs.json"]
    report = gw.reduce("model.onnx", "part.onnx", check=check, load_inputs={"x": X})
    assert (operators(), report.verdict) == (["Log"], "the check exits with status 1")


def test_nodes_behind_one_that_cannot_run_get_made_up_inputs():
    text = (
        "g (float[2] x) => (float[2] y) <float[2] a> { a = trt.Plugin(x)  b = Neg(a)  y = Erf(b) }"
    )
    save(build(text))
    assert "made up" in reduce_with(having("Erf"))["warnings"][0]
    assert operators() == ["Erf"]
    assert run_part()[1][0].shape == (2,)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--fail-code", 4], "Erf"),
        (["--ignore-fail-code", 3], "Erf"),
        (["--fail-regex", "o+ps"], "Tanh"),
        (["--fail-regex", "other", "--fail-code", 3, 4], "Erf"),
    ],
)
def test_codes_and_patterns_choose_the_failure(flags, expected):
    script = """code=0; grep -q Tanh polygraphy_debug.onnx && echo ooops >&2 && code=3
        grep -q Erf polygraphy_debug.onnx && echo other && code=4; exit $code"""
    reduce_with(["sh", "-c", script], *flags)
    assert operators() == [expected]


def test_artifacts_are_sorted():
    flags = ["--artifacts", "polygraphy_debug.onnx", "n.json", "--iter-info", "n.json"]
    report = reduce_with(having("Erf"), *flags, "--art-dir", "kept")
    for folder, has_it in (("good", False), ("bad", True)):
        assert {"Erf" in operators(path) for path in Path("kept", folder).glob("*.onnx")} == {
            has_it
        }
    numbers = [json.loads(path.read_text())["iteration"] for path in Path("kept").glob("*/*.json")]
    assert sorted(numbers) == list(range(1, report["trials"] + 1))


def test_a_crash_can_be_the_failure_and_is_no_other():
    assert "signal 11" in reduce_with(having("Erf", then="kill -SEGV $$"))["verdict"]
    assert operators() == ["Erf"]
    script = "grep -q Erf polygraphy_debug.onnx && exit 1; kill -SEGV $$"
    assert "signal 11" in reduce_with(["sh", "-c", script])["warnings"][0]
    assert operators() == ["Erf"]


def has_ended(process):
    state = Path(f"/proc/{process}/stat")
    try:
        return state.read_text().split()[2] == "Z"
    except OSError:
        return True


def wait_until(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
def test_a_hang_can_be_the_failure_and_leaves_no_process():
    hang = having("Neg", then="sleep 100 & echo $! >> ids; wait")
    assert "does not end" in reduce_with(hang, "--check-timeout", 0.7)["verdict"]
    assert operators() == ["Neg"]
    wait_until(lambda: all(map(has_ended, Path("ids").read_text().split())))


def test_a_model_that_never_ends_on_the_runtime():
    text = """g (float[2] x) => (float[2] y) { a = Neg(x)
        y = Loop(, yes, a) <body = b (int64 i, bool go, float[2] p) => (bool on, float[2] q)
            { on = Identity(go)  q = Abs(p) }> }"""
    save(build(text, yes=True))
    reduce_with(having("Loop"), "--check-timeout", 1)
    assert operators() == ["Loop"]


def test_the_check_ends_with_the_command():
    command = [GRAFTWORK, *REDUCE, "--check", "sh", "-c", "echo $$ > new; mv new id; sleep 100"]
    with subprocess.Popen(command) as process:
        wait_until(Path("id").exists)
        process.send_signal(signal.SIGINT)
    wait_until(lambda: has_ended(Path("id").read_text().strip()))
    assert not Path("part.onnx").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--check", "true"], 1, "does not fail"),
        (["--nan", "--val-range", "[0,0]"], 1, "no output holds NaN"),
        (["--check", "no-such-program"], 1, "no-such-program: cannot start"),
        (["--check", "sh -c no-such-program"], 1, "status 127"),
        (["--check", sys.executable, "missing.py"], 1, "does not seem to read"),
        (["--check"], 2, "--check is empty"),
        ([], 2, "needs one check"),
        (["--nan", "--target", "tensorrt"], 2, "needs one check"),
        (["--nan", "--fail-code", 1], 2, "needs --check"),
        (["--nan", "--atol", 1], 2, "needs --reference"),
        (["--fail-regex", "(", "--check", "true"], 2, "--fail-regex"),
        (["--iter-artifact", "model.onnx", "--check", "false"], 1, "exists"),
        (["--iter-artifact", "part.onnx", "--check", "false"], 2, "both write"),
        (["--nan", "--min-good", "model.onnx"], 2, "model.onnx"),
        (["--nan", "--load-inputs", "part.inputs.json"], 2, "destroy"),
        (["--artifacts", "model.onnx", "--check", "false"], 2, "model.onnx"),
    ],
)
def test_it_is_refused_and_no_file_changes(words, status, message):
    Path("part.inputs.json").write_text("mine")
    before = files_in()
    assert message in refusal(*REDUCE, *words, status=status)
    assert files_in() == before


def test_a_check_that_changes_its_mind_gives_no_result():
    script = "test -e failed && exit 0; touch failed; exit 1"
    assert "tried again" in refusal(*REDUCE, "--check", "sh", "-c", script)
    assert not Path("part.onnx").exists()


@pytest.mark.parametrize("suffix", ["onnx", "onnx.data", "inputs.json"])
def test_a_users_file_of_the_trials_name_stays(suffix):
    mine = Path(f"polygraphy_debug.{suffix}")
    mine.write_text("mine")
    assert "--iter-artifact" in refusal(*REDUCE, "--check", "false")
    reduce_with(["sh", "-c", "! grep -q Erf trial.onnx"], "--iter-artifact", "trial.onnx")
    assert (mine.read_text(), operators()) == ("mine", ["Erf"])


@pytest.mark.slow
def test_trials_write_and_hold_only_their_own_weights():
    layers = "".join(
        f"t{n} = Transpose(w{n})  m{n} = MatMul(x{n}, t{n}) "
        f"x{n + 1} = {'Erf' if n == 5 else 'Tanh'}(m{n}) "
        for n in range(24)
    )
    weights = {f"w{n}": normal(1024, 1024) for n in range(24)}
    text = f"g (float[1, 1024] x0) => (float[1, 1024] x24) {{ {layers} }}"
    save(build(text, **weights), external=True)
    script = """echo $(stat -c %s polygraphy_debug.onnx) $(grep VmHWM /proc/$PPID/status) >> figures
        ! head -c 4000 polygraphy_debug.onnx | grep -q Erf"""
    assert measure([GRAFTWORK, *REDUCE, "--check", "sh", "-c", script]).status == 0
    rows = [line.split() for line in Path("figures").read_text().splitlines()]
    sizes = [int(row[0]) >> 20 for row in rows]
    assert (sizes[0], sizes[-1], operators()) == (96, 0, ["Erf"])
    assert sum(sizes) < 3 * 96
    assert int(rows[-1][2]) >> 10 < 80
