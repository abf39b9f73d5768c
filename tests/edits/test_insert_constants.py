"""Constants among the operands of an inserted node."""

import graftwork as gw
import numpy as np
import onnx
import pytest

from tests.support.models import build, normal, run_model, save
from tests.support.programs import refusal
from tests.support.surgery import edit


def passing(dtype="float"):
    return build(f"g ({dtype}[2, 3] x) => ({dtype}[2, 3] y) {{ y = Identity(x) }}")


@pytest.mark.parametrize("dtype", ["float", "float16", "double"])
@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        ("Div", ["x", "255"], lambda x: x / 255),
        ("Sub", ["-1.5", "x"], lambda x: -1.5 - x),
        ("Mul", ["x", "[1,2,3]"], lambda x: x * [1, 2, 3]),
        ("Add", ["x", "[[1],[2]]"], lambda x: x + np.array([[1], [2]])),
        ("Mul", ["scale.npy", "x"], lambda x: x * [0.5, 1, 2]),
        ("Pow", ["x", "2"], np.square),
        ("Clip", ["x", "", "0.5"], lambda x: np.minimum(x, 0.5)),
        ("Reshape", ["x", "[3,-1]"], lambda x: x.reshape(3, 2)),
        ("Gather", ["x", "1"], lambda x: x[1]),
        ("Slice", ["x", "[1]", "[9223372036854775807]"], lambda x: x[1:]),
    ],
)
def test_a_constant_has_the_type_that_the_operator_wants(dtype, op, operands, expected):
    np.save("scale.npy", np.array([0.5, 1, 2]))
    edit("insert", passing(dtype), "--op", op, "--inputs", *operands, "--outputs", "x")
    x = normal(2, 3, dtype={"float": np.float32}.get(dtype, dtype))
    (y,) = run_model("out.onnx", x=x)
    assert y.dtype == x.dtype
    np.testing.assert_allclose(y, expected(x), 2e-3, 1e-6)


def test_constants_alone_take_the_type_of_the_tensor_that_they_replace():
    model = build("g (bool[2] m) => (float16[2] y) { y = Cast <to = 10> (m) }")
    edit("insert", model, "--op", "Where", "--inputs", "m", "0", "-100", "--outputs", "y")
    (y,) = run_model("out.onnx", m=np.array([True, False]))
    np.testing.assert_array_equal(y, np.array([0, -100], np.float16), strict=True)


def test_a_tensor_may_be_named_like_a_number():
    model = passing()
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(3), "12"))
    for word, factor in (("12", 3), ("12.0", 12)):
        report, _ = edit("insert", model, "--op", "Mul", "--inputs", "x", word, "--outputs", "x")
        assert any("write 12.0" in each for each in report["warnings"]) == (factor == 3)
        np.testing.assert_allclose(run_model("out.onnx", x=normal(2, 3))[0], normal(2, 3) * factor)


@pytest.mark.parametrize(
    ("dtype", "word", "cause"),
    [
        ("int32", "0.5", "operand 2 of Mul: is int32, which cannot hold '0.5'"),
        ("float", "[1,2]", "would be invalid"),
        ("float", "xx", "did you mean 'x'"),
    ],
)
def test_a_constant_that_does_not_fit_is_refused(dtype, word, cause):
    flags = ["--op", "Mul", "--inputs", "x", word, "--outputs", "x"]
    assert cause in refusal("insert", save(passing(dtype)), "-o", "out.onnx", *flags)


@pytest.mark.parametrize("value", [2, 2.0, [2, 2, 2], np.full(3, 2.0), np.int64(2)])
def test_python_takes_numbers_lists_and_arrays(value):
    model = gw.load(save(passing())).insert(op="Mul", inputs=["x", value], outputs="x")
    onnx.save(model.to_onnx(), "out.onnx")
    np.testing.assert_array_equal(run_model("out.onnx", x=normal(2, 3))[0], normal(2, 3) * 2)
