"""What --verify and the load check promise, and what they say that they did."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support import models
from tests.support.models import build, int64, normal, run_model, save
from tests.support.programs import BUILD, STAND_IN_RUNTIME, graftwork, refusal, run

LAYOUTS = ["--inline", "--external-data-size-threshold=1", "--save-external-data=in/w.data"]


def dense(batch="n"):
    text = f"g (float[{batch}, 64] x) => (float[{batch}, 32] y) {{ a = MatMul(x, w)  y = Tanh(a) }}"
    return save(build(text, w=normal(64, 32) / 8))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_written_files_run_in_a_default_session(layout):
    flags = ["-o", "out/half.onnx", "--to", "fp16", "--verify", layout]
    verified = graftwork("cast", dense(), *flags)["verified"]
    assert (verified["ran_as_written"], verified["emulated"]) == (True, [])
    assert [each["shapes"]["x"] for each in verified["sizes"]] == [[2, 64], [1, 64]]
    assert not list(Path().rglob(".*")), "nothing of the check is left"
    run_model("out/half.onnx", x=normal(3, 64))


def test_bfloat16_is_said_to_be_only_emulated():
    flags = ["-o", "half.onnx", "--to", "bf16", "--verify"]
    verified = graftwork("cast", dense(), *flags)["verified"]
    assert (verified["ran_as_written"], verified["emulated"]) == (False, ["bfloat16"])
    assert "Only emulated" in run("cast", "model.onnx", *flags).stdout
    assert "needs a GPU" in graftwork("cast", "model.onnx", *flags[:-1])["warnings"][-1]
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        run_model("half.onnx", x=normal(3, 64))


def test_the_report_names_the_sizes_that_could_not_run():
    text = "g (float[n, 4] x) => (float[4] y) { [flat] y = Reshape(x, shape) }"
    path = save(build(text, shape=int64(4)))
    sizes = graftwork("fold", path, "-o", "o.onnx", "--verify")["verified"]["sizes"]
    assert [(each["shapes"]["x"], each["ran"]) for each in sizes] == [
        ([2, 4], False),
        ([1, 4], True),
    ]
    assert "flat" in sizes[0]["reason"]
    text = run("fold", path, "-o", "o.onnx", "--verify").stdout
    assert "cannot run at x [2, 4]" in text and "Ran at x [1, 4]" in text


def test_a_freed_dimension_that_only_a_run_shows_to_be_held():
    """The size of the Reshape comes from the data, so no analysis of shapes can see it."""
    text = """g (float[4, 1] x) => (float[?] y) {
                top = ReduceMax <keepdims = 0> (x)  zero = Sub(top, top)
                whole = Cast <to = 7> (zero)  shape = Add(whole, four)
                [baked] y = Reshape(x, shape) }"""
    flags = ["-o", "o.onnx", "--verify", "--override-input-shapes", "x:[4,width]"]
    message = refusal("fold", save(build(text, four=int64(4))), *flags)
    assert "not really free" in message and "baked" in message
    assert not Path("o.onnx").exists()


def test_a_freed_dimension_runs_at_another_size_than_the_supplied_one():
    np.savez("x.npz", x=normal(3, 64))
    flags = ["--verify", "--override-input-shapes", "x:[batch,64]", "--load-inputs", "x.npz"]
    sizes = graftwork("fold", dense(3), "-o", "o.onnx", *flags)["verified"]["sizes"]
    assert [each["shapes"]["x"] for each in sizes] == [[3, 64], [6, 64]]


def test_a_failed_half_precision_check_names_the_first_node_that_overflows():
    text = """g (float[n, 4] x) => (float[n, 4] y) {
                a = Mul(x, x)  b = Add(a, k)  [square] c = Mul(b, b)  d = Mul(c, c)  y = Log(d) }"""
    path = save(build(text, k=np.float32(300)))
    flags = ["-o", "half.onnx", "--to", "fp16", "--no-default-fp32"]
    assert "Mul node 'square' is the first" in refusal("cast", path, *flags, "--verify")
    graftwork("cast", path, *flags)
    assert "Mul node 'square' is the first" in refusal("compare", path, "half.onnx", "--quiet")


def without_a_kernel():
    """The arguments for a valid node that ONNX Runtime cannot run: Tan of float64."""
    path = save(build("g (double[2] x) => (double[2] y) { y = Neg(x) }"))
    return "insert", path, "-o", "o.onnx", "--op", "Tan", "--inputs", "y", "--outputs", "y"


def test_a_result_that_the_runtime_cannot_load_is_not_written():
    message = refusal(*without_a_kernel())
    assert "does not load" in message and "Tan" in message
    assert not Path("o.onnx").exists()
    assert "load_check" not in graftwork(*without_a_kernel(), "--no-load-check")
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        run_model("o.onnx", x=np.ones(2))


@pytest.mark.parametrize(("op", "loads"), [("Tan", False), ("Abs", True)])
def test_one_bad_node_is_found_among_the_repeats_of_a_large_graph(op, loads):
    nodes = " ".join(f"t{index + 1} = Add(t{index}, w)" for index in range(3000))
    text = f"g (double[n, 200] t0) => (double[n, 200] t3000) {{ {nodes} }}"
    path = save(build(text, w=normal(200, dtype=np.float64)))
    flags = ["-o", "o.onnx", "--op", op, "--inputs", "t1700", "--outputs", "t1700"]
    if loads:
        assert graftwork("insert", path, *flags)["load_check"]["loaded"]
    else:
        assert "Tan" in refusal("insert", path, *flags)


def test_a_cut_through_a_norm_is_no_reason_to_refuse_a_large_graph():
    """The runtime fuses what is left of such a norm, and then misses a value."""
    layer = """c{0} = Cast <to = 1> (x{0})  p{0} = Pow(c{0}, two)
        m{0} = ReduceMean <axes = [-1]> (p{0})  e{0} = Add(m{0}, eps)  r{0} = Sqrt(e{0})
        k{0} = Constant <value = float {{1}}> ()  i{0} = Div(k{0}, r{0})  d{0} = Mul(c{0}, i{0})
        g{0} = Mul(gain, d{0})  u{0}_0 = MatMul(g{0}, w)"""
    layer += "".join(f" u{{0}}_{step + 1} = Tanh(u{{0}}_{step})" for step in range(6))
    nodes = " ".join(f"{layer.format(n)} x{n + 1} = Add(c{n}, u{n}_6)" for n in range(100))
    text = f"g (float[n, 8] x0) => (float[n, 8] y) {{ {nodes} y = Neg(x100) }}"
    arrays = {"two": np.float32(2), "eps": np.float32(1e-6), "gain": normal(8), "w": normal(8, 8)}
    flags = ["-o", "o.onnx", "--op", "Relu", "--inputs", "u70_3", "--outputs", "u70_3"]
    assert graftwork("insert", save(build(text, '"": 14', **arrays)), *flags)["load_check"][
        "loaded"
    ]
    assert run_model("o.onnx", x0=normal(2, 8))[0].shape == (2, 8)


def test_a_crash_while_the_runtime_folds_constants_keeps_the_result_from_being_written():
    text = "g (int64[1] x) => (int64[1] y) { a = Min(low, minus)  y = Add(x, a) }"
    path = save(build(text, low=np.int64([-(2**63)]), minus=np.int64([-1])))
    flags = ["-o", "o.onnx", "--inputs", "low", "minus", "--outputs", "a"]
    assert graftwork("insert", path, *flags, "--op", "Max")["load_check"]["loaded"]
    before = Path("o.onnx").read_bytes()
    assert "crashed while loading" in refusal("insert", path, *flags, "--op", "Div")  # It traps.
    assert Path("o.onnx").read_bytes() == before


def test_the_load_check_does_not_blame_a_change_for_its_input():
    graftwork(*without_a_kernel(), "--no-load-check")
    flags = ["--op", "Abs", "--inputs", "y", "--outputs", "y"]
    report = graftwork("insert", "o.onnx", "-o", "p.onnx", *flags)
    assert not report["load_check"]["loaded"]
    assert "the input does not load either" in report["warnings"][0]


def test_an_operator_of_another_runtime_may_be_inserted():
    flags = ["--op", "MyPlugin", "--domain", "trt", "--inputs", "a", "--outputs", "a"]
    report = graftwork("insert", dense(), "-o", "o.onnx", *flags)
    assert "meant for another runtime" in report["warnings"][0]


def test_the_load_check_reads_no_weight_wherever_it_is():
    text = """g (float[600] x, bool c) => (float[600] y, float[600] w) {
                a = Add(x, w)  b = local.F(a)
                y = If(c) <then_branch = t () => (float[600] o) {
                             o = Constant <value = float[1] {0}> () },
                           else_branch = e () => (float[600] o) { o = Mul(b, w) }> }
              <domain: "local", opset_import: ["": 21]>
              F (a) => (b) { k = Constant <value = float[1] {0}> ()  b = Add(a, k) }"""
    model = build(text, w=normal(600))
    for node in model.functions[0].node[0], model.graph.node[2].attribute[0].g.node[0]:
        node.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(normal(600)))
    onnx.save(model, "model.onnx", save_as_external_data=True, convert_attribute=True)
    graftwork("strip", "model.onnx", "-o", "stripped.onnx")
    flags = ["-o", "o.onnx", "--op", "Abs", "--inputs", "a", "--outputs", "a"]
    for path in "model.onnx", "stripped.onnx":
        assert graftwork("insert", path, *flags)["load_check"]["loaded"]


def test_a_missing_runtime_is_a_warning_without_verify_and_an_error_with_it():
    flags = ["-o", "o.onnx", "--to", "fp16", "--onnxruntime-lib", "absent.so"]
    assert "has not checked" in graftwork("cast", dense(), *flags)["warnings"][0]
    assert "cannot load ONNX Runtime" in refusal("cast", "model.onnx", *flags, "--verify")


def test_a_crash_of_the_runtime_is_an_error_that_python_survives():
    script = """if True:
        import graftwork
        for call in graftwork.run, lambda path: graftwork.compare(path, path):
            try:
                call("model.onnx")
            except graftwork.GraftworkError as error:
                print(error)"""
    dense()
    variables = {
        "GRAFTWORK_ONNXRUNTIME_LIB": str(STAND_IN_RUNTIME),
        "STAND_IN_CRASHES": "1",
        "PYTHONPATH": str(BUILD / "python"),
    }
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
    assert printed.decode().count("ONNX Runtime crashed while loading") == 2


@pytest.mark.parametrize("dtype", ["INT2", "UINT2", "FLOAT8E8M0"])
def test_the_types_that_the_runtime_numbers_otherwise(dtype):
    number = getattr(onnx.TensorProto, dtype)
    values = {"INT2": [-2, -1, 0, 1], "UINT2": [3, 2, 0, 1], "FLOAT8E8M0": [0.5, 1, 2, 8]}[dtype]
    model = build(f"g (float[4] x) => (float[4] y) {{ y = Cast <to = {number}> (x) }}", '"": 25')
    model.ir_version = 13
    model.graph.output[0].type.tensor_type.elem_type = number
    np.savez("x.npz", x=np.float32(values))
    result = run("run", save(model), "--load-inputs", "x.npz", "--save-outputs", "y.npz")
    if result.returncode != 0:  # A runtime may lack the kernel, but must never give other numbers.
        assert "ONNX Runtime says" in result.stderr and dtype == "FLOAT8E8M0"
    else:
        assert np.load("y.npz")["y"].tolist() == values
        model.graph.input[0].type.tensor_type.elem_type = number
        model.graph.output[0].type.tensor_type.elem_type = model.graph.node[0].attribute[0].i = 1
        graftwork("run", save(model), "--save-inputs", "x.npz", "--save-outputs", "y.npz")
        assert np.load("y.npz")["y"].tolist() == np.load("x.npz")["x"].tolist()


def test_the_runtime_is_the_one_that_the_environment_names(monkeypatch):
    monkeypatch.setenv("GRAFTWORK_ONNXRUNTIME_LIB", str(Path(onnxruntime.__file__).parent / "capi"))
    report = graftwork("cast", dense(), "-o", "o.onnx", "--to", "fp16")
    assert report["load_check"]["runtime"] == f"ONNX Runtime {onnxruntime.__version__}"
    assert models.run_model("o.onnx", x=normal(1, 64))[0].shape == (1, 32)


def test_a_cast_back_to_float32_is_held_to_the_precision_of_its_input():
    graftwork("cast", dense(), "-o", "half.onnx", "--to", "fp16", "--convert-io")
    flags = ["-o", "out.onnx", "--to", "fp32", "--convert-io", "--verify"]
    assert graftwork("cast", "half.onnx", *flags)["verified"]["ran_as_written"]
