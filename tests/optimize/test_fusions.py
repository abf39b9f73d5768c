"""Each spelling of a layer becomes its operator, and each look-alike stays."""

import numpy as np
import onnx
import pytest

from tests.optimize.judging import optimized
from tests.support.models import build, int64, normal, run_model
from tests.support.surgery import edit, operators

LOWEST = np.finfo(np.float32).min
NUMBERS = {"one": 1, "two": 2, "three": 3, "half": 0.5, "eps": 1e-5, "mhalf": -0.5, "zero": 0}
NUMBERS |= {"root": 2**0.5, "rroot": 0.5**0.5, "slope": (2 / np.pi) ** 0.5, "cubic": 0.044715}
NUMBERS |= {"lowest": LOWEST, "ninf": -np.inf, "mild": -4}
ARRAYS = {name: np.float32(number) for name, number in NUMBERS.items()}
ARRAYS |= {"w": normal(8), "b": normal(8) + 1, "wide": normal(1, 1, 8), "column": normal(5, 1)}
ARRAYS |= {f"i{number}": int64(number) for number in range(9)}
ARRAYS |= {"last": int64(-1), "end": int64(2**62)}

CENTERED = """m = ReduceMean(x, last)  d = Sub(x, m)  q = Pow(d, two)  v = ReduceMean(q, last)
    e = Add(v, eps)"""
AFTER_CENTERING = "ReduceMean Sub LayerNormalization"
SQUARES = "q = Mul(x, x)  v = ReduceMean(q, i2)  e = Add(eps, v)"


def on_rows(nodes, *flags, **how):
    text = f"g (float[n, 5, 8] x) => (float[n, 5, 8] y) {{ {nodes} }}"
    return optimized(text, *flags, **how, **ARRAYS)


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        (
            f"{CENTERED}  r = Sqrt(e)  u = Div(d, r)  s = Mul(u, w)  y = Add(b, s)",
            "LayerNormalization",
        ),
        (f"{CENTERED}  r = Pow(e, mhalf)  u = Mul(r, d)  y = Mul(wide, u)", AFTER_CENTERING),
        (f"{CENTERED}  r = Sqrt(e)  y = Div(d, r)", AFTER_CENTERING),
        (f"{CENTERED}  r = Sqrt(e)  u = Div(d, r)  y = Mul(u, column)", f"{AFTER_CENTERING} Mul"),
        (
            f"""{CENTERED}  r = Sqrt(e)  i = Reciprocal(r)  f = Mul(i, w)  p = Mul(x, f)
                c = Mul(m, f)  s = Sub(b, c)  y = Add(p, s)""",
            AFTER_CENTERING,
        ),
        (
            f"{SQUARES}  r = Sqrt(e)  i = Div(one, r)  u = Mul(x, i)  y = Mul(w, u)",
            "RMSNormalization",
        ),
        (
            f"{SQUARES}  r = Sqrt(e)  u = Div(x, r)  s = Mul(u, w)  y = Add(s, b)",
            "RMSNormalization Add",
        ),
        ("d = Div(x, root)  e = Erf(d)  g = Add(e, one)  m = Mul(x, g)  y = Mul(m, half)", "Gelu"),
        ("d = Mul(rroot, x)  e = Erf(d)  g = Add(one, e)  h = Mul(x, half)  y = Mul(h, g)", "Gelu"),
        (
            """a = Mul(x, three)  d = Div(a, root)  e = Erf(d)  g = Add(e, one)  h = Div(g, two)
               y = Mul(a, h)""",
            "Mul Gelu",
        ),
        (
            """p = Pow(x, three)  c = Mul(p, cubic)  s = Add(x, c)  a = Mul(s, slope)  t = Tanh(a)
               g = Add(t, one)  h = Mul(half, x)  y = Mul(h, g)""",
            "Gelu",
        ),
        (
            """c = Mul(x, cubic)  p = Mul(c, x)  s = Add(p, one)  l = Mul(x, slope)  a = Mul(l, s)
               t = Tanh(a)  g = Add(t, one)  h = Mul(half, x)  y = Mul(h, g)""",
            "Gelu",
        ),
    ],
)
def test_norms_and_activations(nodes, left):
    assert on_rows(nodes) == dict.fromkeys(left.split(), 1)


@pytest.mark.parametrize(
    "nodes",
    [
        f"{SQUARES.replace('i2', 'i1')}  r = Sqrt(e)  y = Div(x, r)",
        f"{SQUARES}  r = Sqrt(e)  a = Abs(x)  y = Div(a, r)",
        f"{SQUARES}  r = Sqrt(e)  i = Div(two, r)  y = Mul(x, i)",
        "q = Mul(x, x)  v = ReduceMean(q, i2)  r = Sqrt(v)  e = Add(r, half)  y = Div(x, e)",
        "d = Div(x, two)  e = Erf(d)  g = Add(e, one)  m = Mul(x, g)  y = Mul(m, half)",
        "d = Div(x, root)  e = Erf(d)  g = Add(e, two)  m = Mul(x, g)  y = Mul(m, half)",
        "a = Mul(x, slope)  t = Tanh(a)  g = Add(t, one)  h = Mul(half, x)  y = Mul(h, g)",
    ],
)
def test_look_alikes_stay(nodes):
    assert not {"Gelu", "RMSNormalization", "LayerNormalization"} & set(on_rows(nodes))


@pytest.mark.parametrize(
    "nodes",
    [
        f"{CENTERED}  r = Sqrt(e)  u = Div(d, r)  y = Mul(u, w)",
        f"{CENTERED}  r = Pow(e, mhalf)  u = Mul(d, r)  s = Mul(u, w)  y = Add(s, b)",
        f"{CENTERED.replace('Pow(d, two)', 'Mul(d, d)')}  r = Sqrt(e)  u = Div(d, r)"
        "  s = Mul(u, w)  y = Add(s, b)",
        f"{CENTERED}  r = Sqrt(e)  u = Div(d, r)  s = Mul(u, w)  y = Add(s, b)",
    ],
)
def test_a_layer_norm_of_values_far_from_zero_keeps_its_digits(nodes):
    feed = {"x": 1000 + normal(2, 5, 8)}
    assert "LayerNormalization" in on_rows(nodes, feed=feed, tolerance=1e-3)


@pytest.mark.parametrize(
    ("axes", "exponent", "more"),
    [
        ((-2, -1), np.float32(2), ""),
        ((-1,), np.int64(2), ""),
        ((-1,), np.float32(2), ", float[] r"),
    ],
)
def test_so_does_one_that_differs_from_pytorchs_usual_form(axes, exponent, more):
    text = f"""g (float[n, 5, 8] x) => (float[n, 5, 8] y{more.replace("[]", "[n, 5, 1]")}) {{
        {CENTERED}  r = Sqrt(e)  u = Div(d, r)  s = Mul(u, w)  y = Add(s, b) }}"""
    gain = normal(*(5, 8)[-len(axes) :])
    arrays = ARRAYS | {"last": int64(*axes), "two": exponent, "w": gain, "b": gain + 1}
    feed = {"x": 1000 + normal(2, 5, 8)}
    assert "LayerNormalization" in optimized(text, feed=feed, tolerance=1e-3, **arrays)


def test_a_half_precision_norm_takes_its_casts_in():
    text = f"""g (float16[n, 5, 8] h) => (float16[n, 5, 8] y) {{ x = Cast <to = 1> (h)  {SQUARES}
        r = Sqrt(e)  u = Div(x, r)  c = Cast <to = 10> (u)  y = Mul(gain, c) }}"""
    gain = normal(8, dtype=np.float16)
    assert optimized(text, tolerance=2e-3, gain=gain, **ARRAYS) == {"RMSNormalization": 1}


RMS = f"{SQUARES}  r = Sqrt(e)  u = Div(x, r)"


@pytest.mark.parametrize(
    ("more", "flags", "opset"),
    [
        ("y = Abs(u)", [], 23),
        ("y = Abs(u)", ["--opset", "18"], 18),
        ("y = Abs(u)", ["--skip", "fuse-rms-norm"], 18),
        ("y = Abs(u)", ["--target", "tensorrt"], 18),
        ("y = Abs(u)", ["--target", "tensorrt", "--opset", "23"], 23),
        ("z = RandomUniformLike <low = 1.0, high = 1.0> (u)  y = Mul(z, u)", [], 18),
    ],
)
def test_the_opset_is_raised_only_for_a_fusion_and_where_the_target_follows(more, flags, opset):
    assert ("RMSNormalization" in on_rows(f"{RMS}  {more}", *flags)) == (opset == 23)
    assert onnx.load("out.onnx").opset_import[0].version == opset


def test_float64_is_not_handed_to_an_operator_that_computes_in_float32():
    text = (
        f"g (double[2, 5, 8] x) => (double[2, 5, 8] y) {{ {SQUARES}  r = Sqrt(e)  y = Div(x, r) }}"
    )
    model = build(text, opsets='"": 23', i2=int64(2), eps=np.float64(1e-5))
    assert "RMSNormalization" not in operators(edit("optimize", model)[1])


HEADS = """a = Reshape(q, split)  qh = Transpose <perm = [0, 2, 1, 3]> (a)
    c = Reshape(k, split)  kt = Transpose <perm = [0, 2, 3, 1]> (c)
    d = Reshape(v, split)  vh = Transpose <perm = [0, 2, 1, 3]> (d)
    p = MatMul(qh, kt)  scores = Div(p, two)"""
MERGED = "o = MatMul(shares, vh)  m = Transpose <perm = [0, 2, 1, 3]> (o)  y = Reshape(m, merge)"
PORTS = "float[n, s, 8] q, float[n, t, 8] k, float[n, t, 8] v, bool[n, 1, 1, t] seen"


def attention(middle, ports=PORTS, outputs="float[n, s, 8] y"):
    """The second sample sees no key at all, as a row of padding does."""
    seen = np.arange(7) < np.array([4, 0]).reshape(2, 1, 1, 1)
    return optimized(
        f"g ({ports}) => ({outputs}) {{ {HEADS}  {middle}  {MERGED} }}",
        feed={"seen": seen},
        split=int64(0, 0, 2, 4),
        merge=int64(0, 0, 8),
        **ARRAYS,
    )


@pytest.mark.parametrize(
    "middle",
    [
        "shares = Softmax(scores)",
        "bias = Where(seen, zero, lowest)  u = Add(scores, bias)  shares = Softmax(u)",
        "bias = Where(seen, zero, mild)  u = Add(bias, scores)  shares = Softmax <axis = 3> (u)",
        """bias = Where(seen, zero, ninf)  u = Add(scores, bias)  raw = Softmax(u)
           bad = IsNaN(raw)  shares = Where(bad, zero, raw)""",
    ],
)
def test_attention_with_its_heads_and_masks(middle):
    left = attention(middle)
    assert left["Attention"] == 1
    assert not {"Softmax", "MatMul", "Transpose", "Reshape"} & set(left)


@pytest.mark.parametrize(
    ("middle", "changes"),
    [
        ("u = Where(seen, scores, mild)  shares = Softmax(u)", {}),
        ("shares = Softmax <axis = 2> (scores)", {}),
        ("u = Tanh(scores)  shares = Softmax(u)", {}),
        ("u = Softmax(scores)  shares = Mul(u, half)", {}),
        ("shares = Softmax(scores)", {"outputs": "float[n, s, 8] y, float[n, 2, s, t] shares"}),
        ("shares = Softmax(scores)", {"ports": PORTS.replace("n, t", "1, t")}),
    ],
)
def test_what_the_operator_cannot_do_stays(middle, changes):
    assert "Attention" not in attention(middle, **changes)


FILLED = "u = Where(seen, scores, lowest)  shares = Softmax(u)"


@pytest.mark.parametrize(
    ("keys", "fuses"),
    [
        ("k = MatMul(x, square)", True),
        ("l = MatMul(x, square)  z = Cos(x)  k = Mul(l, z)", True),
        ("l = ReduceL2(x, last)  k = Div(x, l)", False),
        ("k = Identity(other)", False),
        ("l = MatMul(x, square)  z = Cos(other)  k = Mul(l, z)", False),
    ],
)
def test_a_filling_mask_goes_on_hiding_keys_that_are_nan(keys, fuses):
    """The padding is zeros, which have no direction."""
    seen = np.arange(7) < np.array([4, 1]).reshape(2, 1, 1, 1)
    is_token = seen.reshape(2, 7, 1)
    x = normal(2, 7, 8)
    ports = PORTS.replace(" k,", " x,").replace(" v,", " other,")
    left = optimized(
        f"""g ({ports}) => (float[n, s, 8] y) {{
            {keys}  v = MatMul(x, square)  {HEADS}  {FILLED}  {MERGED} }}""",
        feed={"seen": seen, "x": x * is_token, "other": np.where(is_token, x, np.float32("nan"))},
        split=int64(0, 0, 2, 4),
        merge=int64(0, 0, 8),
        square=normal(8, 8),
        **ARRAYS,
    )
    assert ("Attention" in left) == fuses


COUNT = "ones = Cast <to = 7> (found)  count = ReduceSum(ones)"


@pytest.mark.parametrize(
    "selection",
    [
        "q = Compress <axis = 0> (x, found)",
        "q = local.Select(x, found)",
        f"{COUNT}  q = Slice(x, i0, count)",
        f"{COUNT}  q, places = TopK <axis = 0> (x, count)",
    ],
)
def test_attention_over_what_the_data_selects_still_takes_an_empty_selection(selection):
    text = f"""g (float[n, 5, 8] x, bool[n] found) => (float[?, 5, 8] y, float[n, 5, 8] z) {{
        {selection}  t = Transpose <perm = [0, 2, 1]> (q)  p = MatMul(q, t)  s = Softmax(p)
        y = MatMul(s, q)  a = Transpose <perm = [0, 2, 1]> (x)  c = MatMul(x, a)  d = Softmax(c)
        z = MatMul(d, x) }}
        <domain: "local", opset_import: ["": 18]>
        Select (all, flags) => (some) {{ some = Compress <axis = 0> (all, flags) }}"""
    left = optimized(text, feed={"found": np.zeros(2, bool)}, **ARRAYS)
    assert left["Attention"] == left["Softmax"] == 1


@pytest.mark.parametrize(("bias", "count"), [((1, 1, 3, 7), 1), ((1, 6, 3, 7), 0)])
def test_grouped_queries_lose_their_repeats(bias, count):
    repeat = (
        """{0}u = Unsqueeze({0}, i2)  {0}e = Expand({0}u, groups)  {0}r = Reshape({0}e, heads)"""
    )
    text = f"""g (float[2, 6, 3, 4] q, float[2, 2, 7, 4] k, float[2, 2, 7, 4] v)
        => (float[2, 6, 3, 4] y)
        {{ {repeat.format("k")}  {repeat.format("v")}  t = Transpose <perm = [0, 1, 3, 2]> (kr)
           p = MatMul(q, t)  u = Add(p, bias)  s = Softmax(u)  y = MatMul(s, vr) }}"""
    shapes = {"groups": int64(2, 2, 3, 7, 4), "heads": int64(2, 6, 7, 4)}
    left = optimized(text, **shapes, **ARRAYS, bias=normal(*bias))
    assert left == {"Attention": 1} if count else "Attention" not in left


def test_heads_that_are_split_by_the_batch_of_a_cache():
    text = """g (float[n, s, 8] x, float[n, 2, t, 4] past) => (float[n, 2, s, 4] y) {
        batch = Shape <end = 1> (past)  length = Shape <start = 1, end = 2> (x)
        split = Concat <axis = 0> (batch, length, last, i4)  r = Reshape <allowzero = 1> (x, split)
        q = Transpose <perm = [0, 2, 1, 3]> (r)  k = Concat <axis = 2> (past, q)
        kt = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul(q, kt)  shares = Softmax(p)
        y = MatMul(shares, k) }"""
    assert optimized(text, **ARRAYS)["Attention"] == 1


def test_grouped_keys_that_are_transposed_as_a_stack_of_matrices():
    text = """g (float[n, 6, 3, 4] q, float[n, 2, 7, 4] k) => (float[n, 6, 3, 4] y) {
        u = Unsqueeze(k, i2)  e = Expand(u, groups)  v = Reshape(e, heads)  m = Reshape(e, stack)
        mt = Transpose <perm = [0, 2, 1]> (m)  kt = Reshape(mt, turned)  p = MatMul(q, kt)
        shares = Softmax(p)  y = MatMul(shares, v) }"""
    shapes = {"groups": int64(1, 2, 3, 7, 4), "heads": int64(-1, 6, 7, 4)}
    shapes |= {"stack": int64(-1, 7, 4), "turned": int64(-1, 6, 4, 7)}
    assert optimized(text, **shapes, **ARRAYS) == {"Attention": 1}


def test_heads_that_are_merged_into_the_batch():
    text = """g (float[n, s, 4] q, float[n, t, 4] k, float[n, t, 6] v, float[n, s, t] m)
        => (float[n, s, 6] y)
        { t = Transpose <perm = [0, 2, 1]> (k)  p = MatMul(q, t)  u = Add(p, m)  s = Softmax(u)
          y = MatMul(s, v) }"""
    assert optimized(text)["Attention"] == 1


@pytest.mark.parametrize(
    ("port", "values", "count"),
    [("n, s, t", "v = Abs(x)", 0), ("n, s, 8", "v = Reshape(x, rest)", 1)],
)
def test_values_whose_width_libonnx_does_not_know(port, values, count):
    text = f"""g (float[{port}] x) => (float[n, s, ?] y) {{
        {values}  t = Transpose <perm = [0, 2, 1]> (x)  p = MatMul(x, t)  shares = Softmax(p)
        o = MatMul(shares, v)  y = Tanh(o) }}"""
    flags = ("--skip", "merge-reshapes", "remove-no-op")
    assert optimized(text, *flags, rest=int64(0, 0, -1)).get("Attention", 0) == count


def test_the_width_of_an_attention_is_not_folded_to_zero():
    text = """g (float[n, s, t] x) => (int64[3] y) {
        o = Attention <q_num_heads = 1, kv_num_heads = 1> (x, x, x)  y = Shape(o) }"""
    edit("fold", build(text, opsets='"": 23'), check=False)
    assert run_model("out.onnx", x=normal(2, 3, 4))[0].tolist() == [2, 3, 4]


HALVES = "lo = Slice(x, i0, i4, last)  hi = Slice(x, i4, end, last)"
ROTATE = f"""{HALVES}  neg = Neg(hi)  swap = Concat <axis = -1> (neg, lo)
    cos = Cos(angles)  sin = Sin(angles)  p = Mul(x, cos)  r = Mul(swap, sin)  y = Add(p, r)"""
PAIRS = f"""{HALVES}  cos = Cos(f)  sin = Sin(f)  a = Mul(lo, cos)  c = Mul(hi, sin)
    d = Mul(hi, cos)  e = Mul(lo, sin)  g = Sub(a, c)  h = Add(d, e)
    y = Concat <axis = 3> (g, h)"""


@pytest.mark.parametrize(
    ("x", "f", "nodes", "fuses"),
    [
        ("n, 3, s, 8", "n, 1, s, 4", f"angles = Concat <axis = -1> (f, f)  {ROTATE}", True),
        ("n, 3, s, 8", "s, 4", f"angles = Concat <axis = 1> (f, f)  {ROTATE}", True),
        ("n, s, 3, 8", "s, 1, 4", PAIRS, True),
        ("n, 3, s, 8", "s, 4", f"o = Abs(f)  angles = Concat <axis = 1> (f, o)  {ROTATE}", False),
        ("n, 3, s, 8", "3, s, 4", PAIRS, False),
        ("n, 3, s, 8", "s, 4", PAIRS.replace("Sub", "Add"), False),
    ],
)
def test_rotary_embedding(x, f, nodes, fuses):
    left = optimized(f"g (float[{x}] x, float[{f}] f) => (float[{x}] y) {{ {nodes} }}", **ARRAYS)
    assert ("RotaryEmbedding" in left) == fuses
