"""Inputs that become constants, in ONNX models."""

from pathlib import Path

import graftwork as gw
import numpy as np
import onnx
import pytest

from tests.support.models import build, normal, run_model, save
from tests.support.programs import graftwork, refusal
from tests.support.surgery import edit, names, operators


def trainable():
    return build(
        """g (float[n, 2] x, bool is_training, float rate) => (float[n, 2] y) {
             y = If(is_training) <
               then_branch = a () => (float[n, 2] p) { p = Mul(x, rate) },
               else_branch = b () => (float[n, 2] q) { q = Relu(x) } > }"""
    )


def passed_on(port):
    """Its second output is the input `k`."""
    return build(
        f"g (float[2] x, {port} k) => (float[2] y, {port} z) {{ y = Neg(x) z = Identity(k) }}"
    )


@pytest.mark.parametrize("command", ["fold", "sanitize --fold-constants", "convert"])
@pytest.mark.parametrize("flag", [False, True])
def test_a_flag_decides_a_branch(command, flag):
    command, *flags = command.split()
    values = ["--constant-inputs", f"is_training={flag}", "rate=0.25"]
    report, result = edit(command, trainable(), *flags, *values, "--verify")
    assert (names(result.graph.input), report["warnings"]) == (["x"], [])
    assert operators(result) == {"Mul" if flag else "Relu": 1}
    x = normal(3, 2)
    expected = run_model("model.onnx", x=x, is_training=np.array(flag), rate=np.array(0.25, "f"))
    np.testing.assert_array_equal(run_model("out.onnx", x=x), expected)


def test_an_input_that_only_the_dead_branch_read_is_pointed_out():
    report, result = edit("fold", trainable(), "--constant-inputs", "is_training=0")
    assert names(result.graph.input) == ["x", "rate"]
    assert "'rate'" in report["warnings"][0]


@pytest.mark.parametrize(
    ("port", "text", "expected"),
    [
        ("float16[2, 2]", "0.5", np.full((2, 2), 0.5, np.float16)),
        ("double", "0.1", np.array(0.1)),
        ("float[2]", "[-inf, 1e3]", np.array([-np.inf, 1e3], np.float32)),
        ("int64[1]", "9007199254740993", np.array([9007199254740993])),
        ("uint64", "18446744073709551615", np.array(2**64 - 1, np.uint64)),
        ("int32[m, 2]", "[[1,2],[3,4]]", np.array([[1, 2], [3, 4]], np.int32)),
        ("uint8[1, 2]", "[1,2]", np.array([[1, 2]], np.uint8)),
        ("int64[m]", "[]", np.zeros(0, np.int64)),
        ("bool[2]", "[true,False]", np.array([True, False])),
        ("string[2]", "a=b", np.array(["a=b", "a=b"], object)),
        ("string", "'[007]'", np.array("[007]", object)),
        ("float[m]", "k.npy", np.array([1, 2, 3], np.float32)),
    ],
)
def test_the_value_takes_the_type_of_the_input(port, text, expected):
    np.save("k.npy", np.array([1.0, 2, 3]))
    edit("sanitize", passed_on(port), "--constant-inputs", f"k={text}", "--verify")
    np.testing.assert_array_equal(run_model("out.onnx", x=normal(2))[1], expected, strict=True)


@pytest.mark.parametrize(
    ("port", "word", "cause"),
    [
        ("int32", "k=2.5", "input 'k': is int32, which cannot hold '2.5'"),
        ("uint8[2]", "k=[1,-1]", "cannot hold '-1'"),
        ("bool", "k=2", "cannot hold '2'"),
        ("bool", "k=flase", "cannot hold 'flase'"),
        ("float16", "k=1e9", "cannot hold '1e9'"),
        ("float16", "k=1e-12", "cannot hold '1e-12'"),
        ("float[2]", "k=[1,2,3]", "a value of shape [3] does not fit"),
        ("float[m]", "k=1", "give it in full"),
        ("seq(float[2])", "k=1", "only a tensor can be constant"),
        ("float", "kk=1", "is not an input of the model; did you mean 'k'"),
        ("float", "y=1", "is not an input"),
        ("float", "k=missing.npy", "missing.npy"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(port, word, cause):
    model = save(passed_on(port))
    assert cause in refusal("fold", model, "-o", "out.onnx", "--constant-inputs", word)


@pytest.mark.parametrize("words", [["k"], ["k=1", "k=2"], ["k=[[1],[2,3]]"]])
def test_wrong_usage(words):
    model = save(passed_on("float"))
    error = refusal("fold", model, "-o", "out.onnx", "--constant-inputs", *words, status=2)
    assert "--constant-inputs" in error


@pytest.mark.parametrize("ir_version", [3, 10])
def test_an_input_with_a_default_can_be_set(ir_version):
    text = "g (float[2] x, float[2] k) => (float[2] y) { y = Add(x, k) }"
    model = build(text, '"": 8', k=normal(2))
    model.ir_version = ir_version
    _, result = edit("fold", model, "--constant-inputs", "k=3", "--verify")
    assert names(result.graph.input) == ["x"]
    np.testing.assert_array_equal(run_model("out.onnx", x=normal(2))[0], normal(2) + 3)


def test_the_other_inputs_are_verified_at_the_size_of_the_constant():
    model = build("g (float[n] x, float[n] k) => (float[n] y) { y = Add(x, k) }")
    flags = ["--override-input-shapes", "k:[5]", "x:[5]", "--constant-inputs", "k=2", "--verify"]
    for each in (flags, ["--constant-inputs", "k=[2,2,2,2,2]", "--verify"]):
        report, _ = edit("fold", model, *each)
        assert report["verified"]["sizes"][0]["shapes"]["x"] == [5]


def test_a_recipe_finds_the_file_beside_it():
    Path("recipes").mkdir()
    np.save("recipes/k.npy", np.array([4, 5]))
    Path("recipes/r.yaml").write_text("- fold: {constant_inputs: {k: k.npy}}")
    graftwork(
        "pipeline", save(passed_on("int32[2]")), "-o", "out.onnx", "--recipe", "recipes/r.yaml"
    )
    assert run_model("out.onnx", x=normal(2))[1].tolist() == [4, 5]


@pytest.mark.parametrize("value", [0.1, [0.1, 0.1], np.full(2, 0.1), np.float64(0.1)])
def test_python_takes_numbers_lists_and_arrays(value):
    model = gw.load(save(passed_on("double[2]"))).fold(constant_inputs={"k": value})
    onnx.save(model.to_onnx(), "out.onnx")
    assert run_model("out.onnx", x=normal(2))[1].tolist() == [0.1, 0.1]
