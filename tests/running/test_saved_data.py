"""Polygraphy's folders, data loader scripts, error statistics and `inspect data`."""

import json
import sys
from pathlib import Path

import graftwork as gw
import numpy as np
import onnx
import pytest
from polygraphy.comparator import IterationResult, RunResults, SimpleCompareFunc
from polygraphy.json import load_json
from polygraphy.logger import G_LOGGER

from tests.support.models import build, files_in, linear, normal, run_model, save
from tests.support.programs import ROOT, graftwork, polygraphy, refusal, run

PYTHON = ("--python", sys.executable)
LOADER = """
import numpy as np
from beside import ROWS

def load_data():
    print("loading")
    for n in range(3):
        yield {"x": np.full((ROWS, 4), n, np.float32)}

def endless():
    while True:
        yield {"x": np.arange(4.0)[None]}

if __name__ == "__main__":
    raise SystemExit("not to be run")
"""


@pytest.fixture(autouse=True)
def model(in_temporary_folder):
    save(linear(normal(4, 4)))
    Path("scripts").mkdir()
    Path("scripts/loader.py").write_text(LOADER)
    Path("scripts/beside.py").write_text("ROWS = 1\n")


@pytest.mark.slow
def test_each_tool_loads_the_others_folders():
    graftwork("run", "model.onnx", "--iterations", 3, "--save-inputs", "i", "--save-outputs", "o")
    loading = ["--onnxrt", "--load-inputs", "i", "--load-outputs", "o"]
    printed = polygraphy("run", "model.onnx", *loading, "--save-inputs", "a", "--save-outputs", "b")
    assert "3/3 iterations" in printed
    assert files_in("a").keys() == {f"a/{path.name}" for path in Path("i").iterdir()}
    report = graftwork("run", "model.onnx", "--load-inputs", "a", "--load-outputs", "b")
    assert (report["matches"], report["iterations"]) == (True, 3)
    for run_of_outputs, status in (("b/0000000001.json", 0), ("b/0000000002.json", 1)):
        loading = ["--load-inputs", "a/0000000001.json", "--load-outputs", run_of_outputs]
        assert run("run", "model.onnx", *loading).returncode == status


def test_a_folder_takes_the_place_of_an_earlier_run_and_of_nothing_else():
    graftwork("run", "model.onnx", "--iterations", 3, "--save-inputs", "i")
    Path("i/notes.txt").write_text("mine")
    graftwork("run", "model.onnx", "--save-inputs", "i/")
    assert sorted(files_in("i")) == ["i/0000000000.json", "i/notes.txt"]
    assert "destroy" in refusal(
        "run", "model.onnx", "--load-inputs", "i", "--save-outputs", "i", status=2
    )
    Path("i/config.json").write_text("{}")
    assert "config.json" in refusal("run", "model.onnx", "--save-inputs", "i", status=2)
    assert "without a .json" in refusal("run", "model.onnx", "--load-inputs", "scripts")


def test_files_of_polygraphy_0_49():
    folder = ROOT / "tests" / "running" / "polygraphy-0.49"
    save(build("g (float[1, 2] x) => (float[1, 2] y) { y = Relu(x) }"))
    loading = ["--load-inputs", folder / "inputs.json", "--load-outputs", folder / "outputs.json"]
    report = graftwork("run", "model.onnx", *loading)
    assert (report["matches"], report["iterations"]) == (True, 2)


@pytest.mark.slow
def test_a_script_gives_what_it_gives_polygraphy():
    script = ["--data-loader-script", "scripts/loader.py"]
    polygraphy("run", "model.onnx", "--onnxrt", *script, "--save-outputs", "o.json")
    report = graftwork("run", "model.onnx", *script, *PYTHON, "--load-outputs", "o.json")
    assert (report["matches"], report["iterations"]) == (True, 3)


@pytest.mark.parametrize(
    "flags",
    [["scripts/loader.py:endless"], ["scripts/loader.py", "--data-loader-func-name", "endless"]],
)
def test_another_function_and_a_limit(flags):
    saving = ["--iterations", 2, "--save-outputs", "o.npz"]
    graftwork("run", "model.onnx", *PYTHON, "--data-loader-script", *flags, *saving)
    np.testing.assert_allclose(np.load("o.npz")["1/y"], [np.arange(4) @ normal(4, 4)], atol=1e-5)


def test_other_commands_take_a_script():
    script = {"data_loader_script": "scripts/loader.py"}
    assert gw.compare("model.onnx", "model.onnx", **script).runs == 3
    assert gw.fold("model.onnx", verify=True, **script).verified["runs"] == 3
    assert gw.prune("model.onnx", method="wanda", **script).samples == 3
    with pytest.raises(gw.InvalidArgumentError, match="need verify="):
        gw.fold("model.onnx", **script)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("\n\n    yield 1 / 0", "bad.py: line 3: ZeroDivisionError"),
        ("return []", "gives no inputs"),
        ("return {'x': 1}", "must yield a dict"),
        ("yield [1]", "yields a list"),
        ("yield {'x': object()}", "for 'x'"),
        ("yield {'other': 1}", "has no input 'other'"),
        ("import no_such_module", "--python"),
        ("import os; os._exit(3)", "exited with status 3"),
        ("(", "SyntaxError"),
        ("pass\ndel load_data", "no function 'load_data'"),
    ],
)
def test_a_faulty_script_is_one_line_of_error(body, message):
    Path("bad.py").write_text(f"def load_data(): {body}\n")
    assert message in refusal("run", "model.onnx", *PYTHON, "--data-loader-script", "bad.py")


def pairs_of_outputs():
    random = np.random.default_rng(0)
    for case in range(12):
        expected = random.normal(size=9 + case) * 10.0 ** random.integers(-2, 3)
        actual = expected + random.normal(size=expected.shape) ** 3 * 10.0 ** random.integers(-3, 0)
        if case % 4 == 1:
            expected[:2] = 0
        if case in (2, 3, 6):
            actual[0] = expected[0] = {2: np.nan, 3: np.inf, 6: -np.inf}[case]
        yield expected.astype(np.float32), actual.astype(np.float32)
    yield np.int64([1000, 2000, 0, 5]), np.int64([1001, 2000, 0, 5])
    yield np.int64([1000, 2000, 7, 5]), np.int64([1001, 2001, 7, 5])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("infinities", [False, True])
def test_each_statistic_gives_polygraphys_verdict(infinities):
    pairs = {f"y{n}": pair for n, pair in enumerate(pairs_of_outputs())}
    expected, actual = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    graph = onnx.helper.make_graph(
        [],
        "g",
        [],
        [onnx.ValueInfoProto(name=name) for name in pairs],
        [onnx.numpy_helper.from_array(array, name) for name, array in actual.items()],
    )
    save(
        onnx.helper.make_model(
            graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]
        )
    )
    np.savez("expected.npz", **expected)
    seen = set()
    for statistic in ("elemwise", "max", "mean", "median", "quantile"):
        for atol, rtol in ((0.01, 0), (0, 0.01), (0.03, 0.003)):
            judge = SimpleCompareFunc(
                atol=atol,
                rtol=rtol,
                check_error_stat={"": statistic, "y4": "mean"},
                error_quantile={"": 0.7, "y5": 0.3},
                infinities_compare_equal=infinities,
            )
            with G_LOGGER.verbosity(G_LOGGER.CRITICAL):
                theirs = judge(IterationResult(actual), IterationResult(expected))
            flags = ["--atol", atol, "--rtol", rtol, "--check-error-stat", statistic, "y4:mean"]
            flags += ["--error-quantile", 0.7, "y5:0.3"] * (statistic == "quantile")
            flags += ["--infinities-compare-equal"] * infinities
            result = run("run", "model.onnx", "--load-outputs", "expected.npz", *flags, "--json")
            ours = {each["name"]: each["matches"] for each in json.loads(result.stdout)["tensors"]}
            assert ours == {name: bool(verdict) for name, verdict in theirs.items()}, flags
            seen.add(tuple(ours.values()))
    assert len(seen) > 8


def test_a_statistic_judges_verify_and_is_checked():
    cast = ["cast", "model.onnx", "-o", "half.onnx", "--to", "fp16", "--check-error-stat"]
    assert "the mean of its errors" in refusal(*cast, "mean", "--verify")
    assert graftwork(*cast, "mean", "--verify", "--atol", 0.01)["verified"]["runs"] > 0
    assert "need --verify" in refusal(*cast, "mean", status=2)
    assert "one of elemwise" in refusal(*cast, "mode", "--verify", status=2)
    assert "0 to 1" in refusal(*cast, "quantile", "--verify", "--error-quantile", 99, status=2)


def test_inspect_data_gives_numpys_figures():
    x = normal(5, 40)
    results = RunResults()
    results.add([{"y": x}, {"y": 2 * x}], runner_name="first")
    results.add([{"y": np.float32([1, np.nan, np.inf])}], runner_name="second")
    results.save("o.json")
    first, second = graftwork("inspect", "data", "o.json", "--all", "--histogram")["runners"]
    assert (first["name"], first["iterations"], second["name"]) == ("first", 2, "second")
    (shown,) = first["runs"][1]
    for figure in ("min", "max", "mean", "std", "median"):
        assert shown[figure] == pytest.approx(getattr(np, figure)(2 * x), abs=1e-6)
    assert [each["count"] for each in shown["histogram"]] == list(np.histogram(x)[0])
    assert [second["runs"][0][0][key] for key in ("mean", "nans", "infinities")] == [1, 1, 1]
    assert len(gw.inspect_data("o.json").runners[0]["runs"]) == 1


def test_inspect_data_shows_values():
    np.savez("a.npz", x=np.arange(40).reshape(5, 8), s=np.array("a\nb"), none=np.zeros((0, 2)))
    x, text, none = gw.inspect_data("a.npz", show_values=True, num_items=1).runners[0]["runs"][0]
    assert x["values"] == ["[[0 ... 7]", " ...", " [32 ... 39]]"]
    assert (text["values"], none["values"]) == (["'a\nb'"], ["[]"])
    printed = run("inspect", "data", "a.npz", "-s", "-n", -1).stdout
    assert "[16 17 18 19 20 21 22 23]" in printed
    assert "a\nb" not in printed


def test_a_model_may_be_called_data():
    Path("model.onnx").rename("data")
    assert graftwork("inspect", "data")["nodes"] == 1


def test_data_merge():
    graftwork(
        "run", "model.onnx", "--iterations", 2, "--save-inputs", "i", "--save-outputs", "o.npz"
    )
    graftwork("data", "merge", "i", "o.npz", "-o", "both.json")
    for arrays in load_json("both.json"):
        np.testing.assert_allclose(arrays["y"], arrays["x"] @ normal(4, 4), atol=1e-5)
    assert "2 runs" in refusal("data", "merge", "i/0000000000.json", "o.npz", "-o", "both.json")


def test_fp_to_fp16_is_a_cast():
    graftwork("cast", "model.onnx", "-o", "cast.onnx", "--to", "fp16")
    report = graftwork("convert", "--fp-to-fp16", "model.onnx", "-o", "half.onnx", "--verify")
    assert Path("half.onnx").read_bytes() == Path("cast.onnx").read_bytes()
    assert report["verified"]["tensors"][0]["max_abs_error"] > 0
    graftwork("surgeon", "prune", "model.onnx", "-o", "pruned.onnx", "--fp-to-fp16")
    assert onnx.load("pruned.onnx").graph.initializer[0].data_type == onnx.TensorProto.FLOAT16
    x = normal(1, 4)
    (y,) = gw.run("model.onnx", {"x": x}, fp_to_fp16=True).arrays.values()
    np.testing.assert_allclose(y, run_model("half.onnx", x=x)[0], atol=1e-6)
    assert not np.allclose(y, x @ normal(4, 4), atol=1e-6, rtol=0)
