"""A size that a command frees is free, or the command names the node that holds it."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.models import build, int64, normal, run_model, save
from tests.support.programs import refusal
from tests.support.surgery import edit

FLATTEN = '<domain: "local", opset_import: ["": 21]> Flat (a, s) => (b) { b = Reshape(a, s) }'
ARRAYS = {
    "flat": int64(1, 128),
    "rest": int64(1, -1),
    "rows": int64(-1, 128),
    "lead": int64(1, -1, 128),
    "same": int64(1, 8, 4, 4),
    "large": int64(1, 8, 8, 8),
    "steps": int64(8, -1, 16),
    "zero": int64(0),
    "minus": int64(-1),
    "three": int64(3),
    "seven": np.int64(7),
    "token": normal(1, 1, 4, 4),
    "kernel": normal(2, 8, 1, 1),
    "matrix": normal(128, 2),
    "gates": normal(1, 6, 16),
    "loops": normal(1, 6, 2),
    "state": normal(1, 1, 2),
    "trips": np.int64(2),
    "yes": True,
}


def image_model(nodes):
    return build(f"g (float[1, 8, 4, 4] x) => (float[] y) {{ {nodes} }}\n{FLATTEN}", **ARRAYS)


def freeing(command, name, shape):
    if command == "extract":
        return ["--inputs", f"{name}:{shape}:auto"]
    return ["--override-input-shapes", f"{name}:{shape}"]


BATCH = "[batch,8,4,4]"


def assert_computes_each_sample(axis):
    x = normal(5, 8, 4, 4)
    expected = np.concatenate([run_model("model.onnx", x=each[None])[0] for each in x], axis)
    np.testing.assert_allclose(run_model("out.onnx", x=x)[0], expected, 1e-4, 1e-5)


def assert_names_the_holder(command, nodes, shape):
    path = save(image_model(nodes))
    assert run_model(path, x=normal(1, 8, 4, 4))
    error = refusal(command, path, "-o", "out.onnx", *freeing(command, "x", shape))
    assert "that makes 'held'" in error
    axis = "1" if "channels" in shape else "2" if "height" in shape else "0"
    assert f"holds axis {axis} of 'x'" in error
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize(
    ("nodes", "shape", "axis"),
    [
        ("held = Reshape(x, flat)  y = Neg(held)", BATCH, 0),
        ("held = Reshape(x, flat)  y = Neg(held)", "[-1,8,4,4]", 0),
        ("held = Reshape(x, rest)  y = Softmax(held)", BATCH, 0),
        ("held = Reshape(x, rest)  y = Softmax(held)", "[5,8,4,4]", 0),
        ("held = Reshape(x, rest)  y = Gemm(held, matrix)", BATCH, 0),
        ("held = Concat <axis = 1> (token, x)  y = Neg(held)", BATCH, 0),
        ("held = Resize(x, , , large)  y = Neg(held)", BATCH, 0),
        ("held = Resize(x, , , large)  y = Neg(held)", "[5,8,4,4]", 0),
        ("held = local.Flat(x, flat)  y = Neg(held)", BATCH, 0),
        ("u = com.microsoft.Gelu(x)  held = Reshape(u, flat)  y = Neg(held)", BATCH, 0),
        (
            """p = MaxPool <kernel_shape = [1, 1], ceil_mode = 1> (x)
               held = Reshape(p, flat)  y = Neg(held)""",
            BATCH,
            0,
        ),
        (
            """t = Transpose <perm = [1, 0, 2, 3]> (x)  s = Reshape(t, steps)
               held = GRU <hidden_size = 2> (s, gates, loops, , , state)  y = Neg(held)""",
            BATCH,
            2,
        ),
        (
            """y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[1, 8, 4, 4] a)
                                              => (bool on, float[1, 8, 4, 4] held)
                 { on = Identity(go)  held = Reshape(a, same) }>""",
            BATCH,
            0,
        ),
    ],
)
def test_extract_names_the_node_that_holds_a_batch_and_fold_rewrites_it(nodes, shape, axis):
    assert_names_the_holder("extract", nodes, shape)
    edit("fold", image_model(nodes), *freeing("fold", "x", shape), check=False)
    assert_computes_each_sample(axis)


@pytest.mark.parametrize("command", ["fold", "sanitize", "extract"])
@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("held = Squeeze(x, zero)  y = Neg(held)", BATCH),
        ("held = Conv(x, kernel)  y = Neg(held)", "[batch,channels,4,4]"),
        ("f = Flatten(x)  held = Gemm(f, matrix)  y = Neg(held)", "[batch,8,height,width]"),
    ],
)
def test_a_node_that_holds_a_size_is_named(command, nodes, shape):
    assert_names_the_holder(command, nodes, shape)


@pytest.mark.parametrize("command", ["fold", "extract"])
@pytest.mark.parametrize(
    ("nodes", "axis"),
    [
        ("r = Reshape(x, rows)  y = Gemm(r, matrix)", 0),
        ("y = Reshape(x, lead)", 1),
        ("a = Add(x, token)  y = Conv(a, kernel)", 0),
        ("s = Shape <end = 1> (x)  t = Concat <axis = 0> (s, minus)  y = Reshape(x, t)", 0),
    ],
)
def test_a_freed_batch_computes_each_sample(command, nodes, axis):
    edit(command, image_model(nodes), *freeing(command, "x", BATCH), check=False)
    assert_computes_each_sample(axis)


def test_a_size_that_can_only_shrink_is_free():
    model = build(
        """g (float[16] x) => (float[16] y) {
             n = Shape(x)  p = Slice(positions, zero, n)  y = Add(x, p) }""",
        positions=normal(16),
        zero=int64(0),
    )
    edit("fold", model, *freeing("fold", "x", "[n]"))
    np.testing.assert_array_equal(run_model("out.onnx", x=normal(5))[0], normal(5) + normal(16)[:5])


@pytest.mark.parametrize(
    ("mask", "shapes"),
    [("4, 6", ["x:[-1,-1]", "mask:[-1,-1]"]), ("b, 6", ["x:[b,6]"]), ("?, 6", ["x:[-1,6]"])],
)
def test_sizes_that_must_be_equal_are_free_together(mask, shapes):
    model = build(
        f"g (float[4, 6] x, float[{mask}] mask) => (float[4, 6] y) {{ y = Mul(x, mask) }}"
    )
    edit("fold", model, "--override-input-shapes", *shapes)
    assert run_model("out.onnx", x=normal(3, 6), mask=normal(3, 6))[0].shape == (3, 6)


def test_a_size_is_held_by_another_input_that_stays_fixed():
    path = save(build("g (float[4] x, float[4] mask) => (float[4] y) { y = Mul(x, mask) }"))
    assert "Mul node" in refusal("fold", path, "-o", "o.onnx", *freeing("fold", "x", "[n]"))


def test_a_cut_frees_only_what_lies_after_it():
    path = save(image_model("a = Reshape(x, flat)  b = Neg(a)  y = Reshape(b, flat)"))
    flags = freeing("extract", "a", "[n,128]")
    assert "axis 0 of 'a'" in refusal("extract", path, "-o", "out.onnx", *flags)
    edit("extract", onnx.load(path), *flags, "--outputs", "b")
    np.testing.assert_array_equal(run_model("out.onnx", a=normal(3, 128))[0], -normal(3, 128))


@pytest.mark.parametrize("command", ["fold", "extract"])
@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("held = Resize(x, , , large)  y = Neg(held)", "[1,8,h,w]"),
        ("p = GlobalMaxPool(x)  held = Resize(p, , , same)  y = Neg(held)", "[1,8,6,6]"),
        (
            "held = Gather <axis = 1> (x, seven)  y = Neg(held)",
            "[1,c,4,4]",
        ),
        (
            "held = Slice(x, zero, three, minus)  y = Neg(held)",
            "[1,8,4,w]",
        ),
    ],
)
def test_an_old_size_that_would_give_other_results(command, nodes, shape):
    flags = freeing(command, "x", shape)
    message = refusal(command, save(image_model(nodes)), "-o", "out.onnx", *flags)
    assert "'held'" in message and "holds axis" in message


def test_a_resize_that_is_there_to_take_any_size():
    edit("fold", image_model("y = Resize(x, , , same)"), *freeing("fold", "x", "[1,8,h,w]"))
    assert run_model("out.onnx", x=normal(1, 8, 9, 7))[0].shape == (1, 8, 4, 4)
