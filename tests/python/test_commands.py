"""The commands as functions, on paths and on models in memory."""

import ast
import graphlib
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import graftwork as gw
import numpy as np
import onnx
import pytest
from graftwork import _protos, options

from tests.support.large_models import write_decoder
from tests.support.models import build, files_in, linear, load_arrays, normal, pruned, save
from tests.support.programs import BUILD, ROOT, graftwork, measure, run

pytestmark = pytest.mark.filterwarnings("error::graftwork.GraftworkWarning")


def small():
    return build(
        """g (float[n, 16] x) => (float[n, 8] y) {
             t = Transpose(w)  h = MatMul(x, t)  s = Sigmoid(h)  y = Mul(h, s) }""",
        w=normal(8, 16),
    )


def test_each_flag_is_a_typed_keyword():
    listed = re.findall(r"^  (\w+) +(.*)$", run("--help").stdout.split("SUBCOMMANDS:")[1], re.M)
    for name, summary in listed:
        for member in summary.split(": ")[1].split(", ") if "group of" in summary else [""]:
            words = [name, *member.split()]
            flags = re.findall(r"^  (?:-\w,| {3}) +--([\w-]+)", run(*words, "--help").stdout, re.M)
            hints = dict(getattr(gw, "_".join(words)).__annotations__)
            typed = getattr(options, hints.pop("options").removeprefix("Unpack[takes.")[:-1])
            offered = {*hints, *typed.__annotations__}
            offered -= {"model", "engine", "other", "paths", "feed", "steps", "shell"}
            offered -= {"return", "progress"}
            assert offered == {flag.replace("-", "_") for flag in flags} - {"help", "json", "quiet"}
    assert "keep_fp32: Also keep" in gw.cast.__doc__
    assert "keep_fp32: Also keep" in gw.Model.cast.__doc__


@pytest.mark.slow
def test_a_type_checker_sees_the_options():
    Path("user.py").write_text("""import graftwork as gw
layout: gw.options.Layout = {"inline": True}
model: gw.Model = gw.load("a").fold(verify=True).cast("fp16").pipeline([gw.steps.prune()])
model.save("b", **layout)
gw.fold("a", verfy=True)
gw.steps.prune(method="best")
model.prune(batch_size="4")
""")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    environment = {**os.environ, "MYPYPATH": str(BUILD / "python")}
    printed = subprocess.run([*command, "user.py"], env=environment, capture_output=True, text=True)
    assert re.findall(r"user.py:(\d): error", printed.stdout) == ["5", "6", "7"], printed.stdout


def test_the_modules_import_each_other_at_the_top_and_in_one_direction():
    needs = {}
    for path in Path(gw.__file__).parent.glob("*.py"):
        tree = ast.parse(path.read_text())
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            assert not re.search(r"^ +(from|import) graftwork", ast.unparse(function), re.M), path
        needs[path.stem] = {
            name
            for node in tree.body
            if isinstance(node, ast.ImportFrom) and node.module.startswith("graftwork")
            for name in node.module.split(".")[1:] or [alias.name for alias in node.names]
        }
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("_dispatch") < order.index("model") < order.index("commands")


def test_the_notation_of_the_command_line_is_taken_too():
    model = gw.Model.from_onnx(small())
    for shapes in ({"x": np.array([2, 16])}, {"x": "[2,16]"}, "x:[2,16]", ["x:[2, 16]"]):
        assert gw.inspect(model.fold(override_input_shapes=shapes)).inputs[0]["shape"] == [2, 16]
    for bounds in ((2, 3), "[2,3]", "x:[2,3]", {"x": [np.float32(2), 3]}):
        assert gw.run(model, val_range=bounds, seed=2**64 - 1).inputs[0]["min"] >= 2
    assert model.extract(inputs=["h:[4,8]:float32"]).report.inputs[0]["shape"] == [4, 8]


def test_names_and_texts_are_not_parsed():
    name, text = "a:b, 'c'", "[1, 'two\"]"
    proto = small()
    proto.graph.input[0].name = proto.graph.node[1].input[0] = name
    model = gw.Model.from_onnx(proto).fold(override_input_shapes={name: ["7", 16]})
    with pytest.warns(gw.GraftworkWarning):
        model = model.insert(op="P", domain="d", inputs="h", outputs="h", attrs={"a=b": text})
    graph = model.to_onnx().graph
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "7"
    (attribute,) = next(node for node in graph.node if node.op_type == "P").attribute
    assert (attribute.name, attribute.s.decode()) == ("a=b", text)


def test_a_pipeline_takes_typed_steps():
    model, samples = gw.load(save(small())), {"x": normal(8, 16)}
    pruning = {"method": "wanda", "calibration": samples}
    steps = [gw.steps.fold(), gw.steps.prune(**pruning), gw.steps.cast("fp16", keep_fp32=["Mul"])]
    expected = model.fold().prune(**pruning).cast("fp16", keep_fp32="Mul").to_onnx()
    assert model.pipeline(steps).to_onnx() == expected
    steps = ["fold", {"prune": pruning}, "cast --to fp16 --keep-fp32 Mul"]
    report = gw.pipeline("model.onnx", "out.onnx", steps, verify=True)
    assert [step["step"] for step in report.steps] == ["fold", "prune", "cast"]
    assert onnx.load("out.onnx") == expected


def test_a_function_gives_what_the_command_gives():
    save(small())
    for command, flags, keywords in [
        (
            "fold",
            ["--override-input-shapes", "x:[2,16]", "--verify"],
            {"override_input_shapes": {"x": [2, 16]}, "verify": True},
        ),
        ("cast", ["--to", "fp16", "--keep-fp32", "Mul"], {"to": "fp16", "keep_fp32": "Mul"}),
        (
            "extract",
            ["--inputs", "h:[?,8]", "--outputs", "s"],
            {"inputs": {"h": [None, 8]}, "outputs": ["s"]},
        ),
        (
            "insert",
            ["--op", "Elu", "--inputs", "h", "--outputs", "h", "--attrs", "alpha=2.0"],
            {"op": "Elu", "inputs": "h", "outputs": "h", "attrs": {"alpha": 2.0}},
        ),
        ("prune", ["--save-external-data"], {"save_external_data": True}),
        ("strip", [], {}),
    ]:
        expected, written = graftwork(command, "model.onnx", "-o", "out.onnx", *flags), files_in()
        Path("out.onnx").unlink()
        assert dict(getattr(gw, command)(Path("model.onnx"), "out.onnx", **keywords)) == expected
        assert files_in() == written
    assert dict(gw.inspect("model.onnx", show="layers")) == graftwork(
        "inspect", "model.onnx", "--show", "layers"
    )


def test_passes_chain_and_leave_their_input_alone():
    model = gw.load(save(small()))
    result = model.fold(verify=True).prune().cast("fp16", verify=True)
    assert list(files_in()) == ["model.onnx"]
    assert (len(model.graph.nodes), result.report.dtype) == (4, "float16")
    result.save("out.onnx")
    (weight,) = load_arrays("out.onnx").values()
    np.testing.assert_array_equal(weight, pruned(normal(8, 16).T, 0).astype(np.float16))
    assert gw.sparsity(result.strip().reconstruct(seed=3)).weights[0]["is_2_4"]
    assert gw.check(result).valid
    assert gw.diff(model, "model.onnx").identical
    replaced = model.plugin_replace(ROOT / "examples" / "plugins", verify=True)
    assert replaced.report.replaced == {"silu": 1}


def test_a_chain_on_a_large_model_takes_little_memory():
    path = write_decoder(Path("large.onnx"), layers=3, vocabulary=1000, transposed=True)
    assert Path("large.onnx.data").stat().st_size > 250e6
    start = f"import sys; sys.path.insert(0, {str(BUILD / 'python')!r}); import graftwork as gw"
    chain = f"{start}; gw.load({str(path)!r}).fold().prune().save('out.onnx')"
    idle, busy = (measure([sys.executable, "-c", code]) for code in (start, chain))
    assert busy.status == 0, busy.errors
    assert busy.peak_mib - idle.peak_mib < 60


def test_run_takes_and_gives_arrays():
    model, x = gw.Model.from_onnx(small()), normal(3, 16)
    hidden = x @ normal(8, 16).T
    report = gw.run(model, {"x": x}, outputs=["h", "y"])
    np.testing.assert_allclose(report.arrays["h"], hidden, atol=1e-5)
    assert gw.run(model, [{"x": x}, {"x": -x}]).iterations == 2
    assert gw.run(model, val_range=(2, 3)).inputs[0]["min"] >= 2
    with pytest.raises(gw.CheckFailedError) as failure:
        gw.run(model, {"x": x}, load_outputs={"y": hidden})
    assert not failure.value.report.matches
    assert gw.compare(model, model.fold())
    assert not gw.compare(model, model.prune(), atol={"y": 1e-3})


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: gw.load("absent.onnx"), gw.NotFoundError, "absent.onnx"),
        (lambda: gw.fold(__file__), gw.InvalidInputError, "test_commands.py"),
        (
            lambda: gw.fold("model.onnx", verfy=True),
            gw.InvalidArgumentError,
            "did you mean 'verify'",
        ),
        (lambda: gw.fold("model.onnx", verify="no"), gw.InvalidArgumentError, "True or False"),
        (lambda: gw.fold("model.onnx", threads=-1), gw.InvalidArgumentError, "whole number"),
        (lambda: gw.fold(small()), gw.InvalidArgumentError, "not ModelProto"),
        (lambda: gw.fold("model.onnx", inline=True), gw.InvalidArgumentError, "needs an output"),
        (lambda: gw.prune("model.onnx", include=[]), gw.InvalidArgumentError, "include= is empty"),
        (lambda: gw.load("model.onnx").fold(output="x"), gw.InvalidArgumentError, "not an option"),
        (lambda: gw.cast("model.onnx", to="int8"), gw.InvalidArgumentError, "one of fp16"),
        (lambda: gw.load("model.onnx").save(""), gw.InvalidArgumentError, "output"),
        (lambda: gw.load("model.onnx").save("model.onnx/x"), gw.IoError, "model.onnx"),
        (lambda: gw.compress(gw.load("model.onnx"), "x"), gw.InvalidArgumentError, "checkpoint"),
    ],
)
def test_errors_have_types(call, kind, words):
    save(small())
    with pytest.raises(kind, match=words) as caught:
        call()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.file) == (kind, str(caught.value), caught.value.file)


def test_a_warning_names_the_callers_line():
    with pytest.warns(gw.GraftworkWarning, match="nothing") as caught:
        gw.Model.from_onnx(small()).prune(exclude="nothing")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("large_bytes", [0, 1 << 30])
def test_a_proto_comes_back_whole(large_bytes, monkeypatch):
    monkeypatch.setattr(_protos, "_LARGE_BYTES", large_bytes)
    proto = linear(normal(256, 128))
    proto.metadata_props.add(key="author", value="test")
    model = gw.Model.from_onnx(proto)
    assert model.to_onnx() == proto
    assert model.strip().to_onnx().graph.initializer[0].raw_data == b""
    with pytest.raises(gw.InvalidArgumentError, match="external data"):
        gw.Model.from_onnx(onnx.load(save(proto, external=True), load_external_data=False))


def test_a_notebook_gets_a_picture(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))  # Graphviz is there.
    picture = ElementTree.fromstring(gw.Model.from_onnx(small())._repr_svg_())
    assert "Sigmoid" in "".join(picture.itertext())


def test_progress_is_reported_and_raising_from_it_writes_nothing():
    model, seen = gw.Model.from_onnx(linear(normal(1024, 1024))), []
    model.save("out.onnx", progress=lambda *report: seen.append(report))
    assert seen[-1][1] == seen[-1][2] > 4e6

    def stop(*_):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        gw.run(model, iterations=1_000_000, save_outputs="outputs.npz", progress=stop)
    with pytest.raises(TimeoutError):
        model.save("quick.onnx", progress=stop)
    assert list(files_in()) == ["out.onnx"]


@pytest.mark.slow
@pytest.mark.parametrize("call", ["model.fold()", "model.graph.initializers[0].tensor.numpy()"])
def test_python_may_exit_while_a_daemon_thread_is_in_a_call(call):
    code = f"""import threading, time, graftwork
model = graftwork.load({str(save(small()))!r})
threading.Thread(target=lambda: [{call} for _ in range(10**9)], daemon=True).start()
time.sleep(0.1)"""
    for _ in range(3):
        subprocess.run(
            [sys.executable, "-c", code],
            env={"PYTHONPATH": BUILD / "python"},
            check=True,
            timeout=60,
        )


def test_other_threads_run_during_a_call_and_ctrl_c_stops_it(capsys):
    model, ticks = gw.Model.from_onnx(linear(normal(1024, 1024))), []

    def tick_then_interrupt():
        while len(ticks) < 60:
            time.sleep(0.01)
            ticks.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=tick_then_interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        gw.run(model, warm_up=10**9, progress=True)
    assert time.monotonic() - ticks[-1] < 10
    assert "running" in capsys.readouterr().err
    assert gw.check(model).valid


def test_the_package_runs_as_the_command():
    environment = {**os.environ, "PYTHONPATH": str(Path(gw.__file__).parents[1])}
    command = [sys.executable, "-m", "graftwork", "run", save(small()), "--json"]
    printed = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    assert json.loads(printed)["onnxruntime"] == sys.modules["onnxruntime"].__version__


@pytest.mark.parametrize("target", ["-", "pipe.onnx"])
def test_a_stream_is_not_replaced(target):
    os.mkfifo("pipe.onnx")
    model = gw.load(save(small()))
    for write in (model.save, lambda path: gw.fold("model.onnx", output=path)):
        with pytest.raises(gw.IoError, match="is a pipe, a device or a stream"):
            write(target)
    assert Path("pipe.onnx").is_fifo()
    assert not Path("-").exists()


@pytest.mark.slow
def test_calibration_leaves_the_threads_of_the_hosts_blas_as_they_were():
    script = """if True:
        import graftwork, numpy, torch
        samples = [{"x": row} for row in numpy.eye(64, dtype="f4")[:4, None]]
        graftwork.prune("model.onnx", method="sparsegpt", calibration=samples, threads=2)
        rows = torch.ones(6, 1500, 64)
        print(int((rows @ rows.mT).max()))"""
    save(linear(normal(64, 64)))
    variables = {**os.environ, "PYTHONPATH": str(BUILD / "python"), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, env=variables, timeout=120) == b"64\n"
