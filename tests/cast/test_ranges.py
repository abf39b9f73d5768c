"""What may leave float16's range stays float32, and the rest does not.

onnx's reference evaluator is the judge, since it rounds after each node as a GPU does.
"""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from tests.cast.test_cast import HALF, dtypes
from tests.support import models
from tests.support.models import build, int64, normal
from tests.support.programs import graftwork
from tests.support.surgery import edit

SIZE = 256

ARRAYS = {
    "eye": np.eye(SIZE, dtype=np.float32),
    "w": normal(SIZE, SIZE) / 16,
    "huge_w": normal(SIZE, SIZE) * 1e5,
    "tiny_w": normal(SIZE, SIZE) * 1e-9,
    "int_w": np.full((SIZE, SIZE), 50, np.int8),
    "masks": np.full((SIZE, SIZE), -65504, np.float32),
    "gain": normal(SIZE),
    "rates": np.linspace(0.1, 1, SIZE, dtype=np.float32),
    "epsilons": np.full(SIZE, 1e-12, np.float32),
    "eps": np.float32(1e-12),
    "lowest": np.finfo(np.float32).min,
    "billion": np.float32(-1e9),
    "thousand": np.float32(1000),
    "milli": np.float32(1e-3),
    "two": np.float32(2),
    "minus_half": np.float32(-0.5),
    "zero": np.float32(0),
    "last": int64(-1),
    "axis": np.int64(1),
    "first": np.int64(0),
    "cube": int64(0, 16, 16),
    "flat": int64(0, -1),
}


def cast(nodes, ending=""):
    """`x` is what a layer gives."""
    text = f"""g (float[n, {SIZE}] input) => (float[n, {SIZE}] output) {{
                 x = MatMul(input, eye)  {nodes}  {ending or "output = Identity(y)"} }}"""
    used = set(text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    model = build(text, **{name: array for name, array in ARRAYS.items() if name in used})
    return edit("cast", model, *HALF)


# Nodes, and the value that fills x.
OUT_OF_RANGE = [
    ("n = ReduceL2(x)  c = Clip(n, eps)  s = Shape(x)  e = Expand(c, s)  y = Div(x, e)", 0),
    ("a = Add(x, epsilons)  y = Div(x, a)", 0),
    ("a = Add(x, eps)  r = Reshape(a, cube)  l = Log(r)  y = Reshape(l, flat)", 0),
    ("s = Shape(x)  e = Expand(eps, s)  t = Transpose(e)  m = Max(x, t)  y = Log(m)", 0),
    (
        """p = Pow(x, two)  m = ReduceMean(p)  e = Add(m, eps)  r = Pow(e, minus_half)
           y = Mul(x, r)""",
        0,
    ),
    ("p = Mul(x, x)  s = Mul(p, milli)  m = ReduceMean(s)  r = Sqrt(m)  y = Div(x, r)", 16384),
    ("t = Transpose(x)  n = Neg(t)  u = Transpose(n)  p = Mul(x, u)  a = Abs(p)  y = Sqrt(a)", 512),
    ("t = Transpose(x)  g = MatMul(x, t)  y = Sqrt(g)", 512),
    ("p = Mul(x, x)  m = MatMul(p, eye)  r = Reshape(m, flat)  y = Log(r)", 512),
    ("n = Size(x)  f = Cast <to = 1> (n)  t = ReduceSum(x)  m = Div(t, f)  y = Add(x, m)", 2),
    ("n = Size(x)  f = Cast <to = 1> (n)  r = Sqrt(f)  y = Mul(x, r)", 0.25),
    ("c = CumSum(x, axis)  r = Relu(c)  y = Mul(r, milli)", 512),
    ("e = Exp(x)  r = Reshape(e, flat)  s = ReduceSum(r, last)  y = Div(r, s)", 20),
    ("a = Mul(x, thousand)  r = Relu(a)  y = Mul(r, milli)", 128),
    ("a = Mul(x, eps)  r = Neg(a)  y = Div(r, eps)", 1),
    ("m = Add(x, lowest)  y = Softmax(m)", -30),
    ("m = Add(x, masks)  r = Reshape(m, flat)  y = Softmax(r)", -30),
    (
        """k = Greater(x, zero)  b = Where(k, zero, billion)  m = Add(x, b)  h = Div(m, two)
           r = Reshape(h, flat)  y = Softmax(r)""",
        -30,
    ),
    ("m = MatMul(x, huge_w)  y = Mul(m, milli)", 1),
    ("m = MatMul(x, tiny_w)  y = Div(m, eps)", 1),
    ("i = Cast <to = 7> (x)  p = Mul(i, i)  f = Cast <to = 1> (p)  y = Sqrt(f)", 512),
    (
        """q, s, z = DynamicQuantizeLinear(x)  a = MatMulInteger(q, int_w, z)  f = Cast <to = 1> (a)
           k = Mul(s, milli)  y = Mul(f, k)""",
        2**-6,
    ),
    (
        """n = Size(x)  r = Range(first, n, axis)  f = Cast <to = 1> (r)  s = Shape(x)
           p = Reshape(f, s)  a = Mul(p, rates)  v = Sin(a)  y = Mul(x, v)""",
        1,
    ),
    ("c = CumSum(x, axis)  a = Mul(c, rates)  y = Cos(a)", 64),
    (
        """count = Constant <value_int = 8> ()  always = Constant <value = bool {1}> ()
           y = Loop(count, always, x) <body = b (int64 i, bool go, float[n, 256] v)
             => (bool on, float[n, 256] u) { on = Identity(go)  u = Add(v, x) }>""",
        16384,
    ),
]


@pytest.mark.parametrize(("nodes", "fill"), OUT_OF_RANGE, ids=range(len(OUT_OF_RANGE)))
@pytest.mark.slow
def test_values_out_of_range_survive_real_float16(nodes, fill):
    report, result = cast(nodes)
    assert report["converted_nodes"] > 0
    assert report["clamped"] == []
    x = np.full((SIZE, SIZE), fill, np.float32)
    (expected,) = models.run_model("model.onnx", input=x)
    assert np.isfinite(expected).all()
    (actual,) = ReferenceEvaluator(result).run(None, {"input": x})
    np.testing.assert_allclose(actual, expected, 0.01, 0.001 * np.abs(expected).max())


def test_a_mask_may_be_an_input():
    model = build(
        """g (float[2, 256] x, float[512] mask) => (float[2, 256] y) {
             scores = MatMul(x, w)  rows = Reshape(mask, shape)  sum = Add(scores, rows)
             view = Reshape(sum, shape)  y = Softmax(view) }""",
        w=ARRAYS["w"],
        shape=int64(2, SIZE),
    )
    _, result = edit("cast", model, *HALF)
    assert dtypes(result)["scores"] == TensorProto.FLOAT16
    inputs = {"x": normal(2, SIZE), "mask": np.full(2 * SIZE, ARRAYS["lowest"])}
    np.testing.assert_allclose(ReferenceEvaluator(result).run(None, inputs)[0], 1 / SIZE)


IN_RANGE = [
    "a, b = Split <axis = 1, num_outputs = 2> (x)  g = Mul(a, b)  y = Concat <axis = 1> (g, g)",
    "s = Sigmoid(x)  y = Mul(x, s)",
    "c = Clip(x, zero, two)  y = Mul(x, c)",
    """p = Mul(x, x)  m = ReduceMean(p)  e = Add(m, eps)  s = Sqrt(e)  d = Div(x, s)
       y = Mul(d, gain)""",
    """p = Mul(x, x)  m = ReduceMean(p)  e = Add(m, eps)  s = Sqrt(e)  r = Reciprocal(s)
       g = Mul(r, gain)  y = Mul(x, g)""",
    "e = Exp(x)  s = ReduceSum(e, last)  y = Div(e, s)",
    "m = Add(x, lowest)  y = Softmax(m)",
    "e = Exp(x)  y = MatMul(e, eye)",
    "s = Size(x)  f = Cast <to = 1> (s)  r = Sqrt(f)  y = Div(x, r)",
    "v0 = Neg(x) "
    + " ".join(f"m{n} = MatMul(v{n}, eye)  v{n + 1} = Add(v{n}, m{n})" for n in range(300))
    + " y = Neg(v300)",
]


@pytest.mark.parametrize("nodes", IN_RANGE, ids=range(len(IN_RANGE)))
def test_the_next_layer_is_converted(nodes):
    _, result = cast(nodes, "z = MatMul(y, w)  output = Relu(z)")
    assert dtypes(result)["z"] == TensorProto.FLOAT16


def test_a_reconstructed_layer_before_an_exp_does_not_overflow():
    text = "g (float[n, 256] x) => (float[n, 256] y) { m = MatMul(x, w)  n = Neg(m)  y = Exp(n) }"
    graftwork("strip", models.save(build(text, w=ARRAYS["w"])), "-o", "m.onnx")
    graftwork("reconstruct", "m.onnx", "-o", "m.onnx")
    assert np.isfinite(models.run_model("m.onnx", x=100 * normal(4, 256))[0]).all()


def rounded_results(nodes, x, *flags, **arrays):
    """Of the original, and of the cast model with each node rounded."""
    text = f"g (float[n, {SIZE}] x) => (float[n, {SIZE}] y) {{ {nodes} }}"
    model = build(text, eye=ARRAYS["eye"], **{k: np.float32(v) for k, v in arrays.items()})
    report, half = edit("cast", model, *HALF, *flags)
    assert report["converted_nodes"]
    is_half = half.graph.input[0].type.tensor_type.elem_type == TensorProto.FLOAT16
    (actual,) = ReferenceEvaluator(half).run(None, {"x": x.astype("f2" if is_half else "f4")})
    return actual, models.run_model("model.onnx", x=x)[0]


LOGIT = """a = MatMul(x, eye)  p = Sigmoid(a)  over = Greater(p, top)  q = Where(over, top, p)
           r = Sub(one, q)  d = Div(q, r)  y = Log(d)"""
ANGLE = "a = MatMul(x, eye)  c = Cos(a)  l = Clip(c, , top)  y = Acos(l)"
STANDARDIZE = "d = Sub(x, mean)  s = Div(d, spread)  y = MatMul(s, eye)"
RESTORE = "a = MatMul(x, eye)  s = Mul(a, spread)  y = Add(s, mean)"
AREA = "a = MatMul(x, eye)  s = Sigmoid(a)  p = Mul(s, pixels)  y = Mul(p, p)"
MASKED = "e = MatMul(scores, eye)  m = Add(e, x)  p = Softmax(m)  y = MatMul(p, eye)"


@pytest.mark.parametrize(
    ("nodes", "scale", "offset", "flags", "arrays", "tolerance"),
    [
        (LOGIT, 4, 8, [], {"top": 1 - 1e-5, "one": 1}, 0.05),
        (ANGLE, 0.02, 0, [], {"top": 1 - 1e-7}, 5e-4),
        (STANDARDIZE, 0.02, -122.42, [], {"mean": -122.42, "spread": 0.02}, 0.01),
        (STANDARDIZE, 0.01, 0.9, ["--convert-io"], {"mean": 0.9, "spread": 0.01}, 0.01),
        (RESTORE, 1, 0, [], {"mean": -122.42, "spread": 0.02}, 5e-4),
        (AREA, 1, 0, ["--convert-io"], {"pixels": 640}, 2000),
        (MASKED, 0, -1e9, ["--convert-io"], {"scores": normal(1, SIZE)}, 1e-3),
    ],
    ids=["logit", "angle", "standardize", "standardize input", "restore", "area", "mask input"],
)
def test_what_needs_its_last_bits_keeps_them(nodes, scale, offset, flags, arrays, tolerance):
    x = normal(4, SIZE) * np.float32(scale) + np.float32(offset)
    actual, expected = rounded_results(nodes, x, *flags, **arrays)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def feed_forward_blocks(weight_size, activation="h{n} = Relu(u{n})"):
    """Two blocks as T5's, of which one channel is thousands of times the others."""
    block = """s{n} = Mul(x{n}, x{n})  m{n} = ReduceMean(s{n}, last)  e{n} = Add(m{n}, eps)
        r{n} = Sqrt(e{n})  d{n} = Div(x{n}, r{n})  g{n} = Mul(d{n}, gain)
        u{n} = MatMul(g{n}, up)  ACTIVATION
        o{n} = MatMul(h{n}, down)  x{after} = Add(x{n}, o{n})""".replace("ACTIVATION", activation)
    nodes = " ".join(block.format(n=n, after=n + 1) for n in (0, 1))
    up, down = (normal(SIZE, SIZE) * np.float32(weight_size) for _ in range(2))
    up[:, -1], down[-1, 0] = 20 * weight_size, 40 * weight_size
    text = f"""g (float[n, {SIZE}] x0) => (float[n, {SIZE}] y) {{ {nodes} y = Tanh(x2) }}"""
    gain = np.ones(SIZE, np.float32)
    return build(text, up=up, down=down, gain=gain, eps=ARRAYS["eps"], last=ARRAYS["last"])


def test_blocks_that_amplify_much_end_in_float32():
    _, half = edit("cast", feed_forward_blocks(1), *HALF)
    assert [dtypes(half)[name] for name in ("u0", "o0")] == [TensorProto.FLOAT16, TensorProto.FLOAT]
    x = np.abs(normal(4, SIZE))
    (actual,) = ReferenceEvaluator(half).run(None, {"x0": x})
    assert np.mean(np.abs(actual - models.run_model("model.onnx", x0=x)[0]) < 0.01) > 0.99


def test_the_gate_of_a_block_that_amplifies_is_float32_too():
    gated = """k{n} = Sigmoid(u{n})  a{n} = Mul(u{n}, k{n})  l{n} = MatMul(g{n}, up)
        h{n} = Mul(a{n}, l{n})"""
    _, half = edit("cast", feed_forward_blocks(1, gated), *HALF)
    assert [dtypes(half)[name] for name in ("a0", "h0")] == [TensorProto.FLOAT16, TensorProto.FLOAT]
    x = np.abs(normal(4, SIZE))
    (actual,) = ReferenceEvaluator(half).run(None, {"x0": x})
    assert np.mean(np.abs(actual - models.run_model("model.onnx", x0=x)[0]) < 0.01) > 0.99


def test_bfloat16_has_room_for_blocks_that_amplify():
    _, half = edit("cast", feed_forward_blocks(1), "--to", "bf16")
    assert dtypes(half)["o0"] == TensorProto.BFLOAT16


def test_ordinary_blocks_are_converted_whole():
    _, half = edit("cast", feed_forward_blocks(0.1), *HALF)
    assert dtypes(half)["o0"] == TensorProto.FLOAT16
