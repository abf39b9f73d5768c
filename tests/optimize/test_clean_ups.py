"""Each clean-up of `optimize`, beside the look-alikes that it must leave."""

import numpy as np
import onnx
import pytest

from tests.optimize.judging import feed_for, optimized
from tests.support.models import build, int64, normal, run_model, save
from tests.support.programs import refusal, run
from tests.support.surgery import assert_same_results, edit, operators, shape_of

LISTS = {
    **{name: int64(value) for name, value in {"i0": 0, "i1": 1, "i2": 2, "i3": 3}.items()},
    "minus": int64(-1),
    "end": int64(2**63 - 1),
    "first": np.int64(0),
    "split": int64(0, 2, 3, 4),
    "flat": int64(0, 24),
    "keep": int64(0, 0, -1),
    "zero": np.float32(0),
    "one": np.float32(1),
    "ones": np.ones((3, 1, 1, 1), np.float32),
}


@pytest.mark.parametrize(
    ("nodes", "rank", "left"),
    [
        ("a = Exp(x)  b = Exp(x)  c = Add(a, x)  d = Add(x, b)  y = Mul(c, d)", 3, "Exp Add Mul"),
        ("a = Sub(x, one)  b = Sub(one, x)  y = Mul(a, b)", 3, "Sub Sub Mul"),
        ("a = Elu <alpha = 1.0> (x)  b = Elu <alpha = 2.0> (x)  y = Mul(a, b)", 3, "Elu Elu Mul"),
        ("a = Reshape(x, split)  y = Reshape(a, flat)", 2, "Reshape"),
        ("a = Reshape(x, split)  y = Reshape(a, keep)", 3, "Reshape"),
        ("a = Unsqueeze(x, i0)  b = Unsqueeze(a, i3)  y = Abs(b)", 5, "Unsqueeze Abs"),
        ("a = Unsqueeze(x, i1)  b = Squeeze(a, i1)  y = Abs(b)", 3, "Abs"),
        (
            "a = Transpose <perm = [1, 2, 0]> (x)  y = Transpose <perm = [1, 2, 0]> (a)",
            3,
            "Transpose",
        ),
        (
            """a = Transpose <perm = [1, 0, 2]> (x)  b = Transpose <perm = [1, 0, 2]> (a)
               y = Abs(b)""",
            3,
            "Abs",
        ),
        ("a = Slice(x, i0, end, i0)  y = Abs(a)", 3, "Abs"),
        ("a = Slice(x, minus, i0, i1, minus)  y = Slice(a, i1, end, i1)", 3, "Slice Slice"),
        (
            "a = Slice(x, i1, end, i1)  b = Slice(a, i1, i3, i1)  y = Slice(b, i2, minus, minus)",
            3,
            "Slice",
        ),
        ("a = Concat <axis = 1> (x, x)  y = Concat <axis = 1> (a, x)", 3, "Concat"),
        ("a = Concat <axis = 1> (x, x)  y = Concat <axis = 2> (a, a)", 3, "Concat Concat"),
        ("a = Cast <to = 11> (x)  b = Cast <to = 1> (a)  y = Abs(b)", 3, "Abs"),
        ("a = Cast <to = 6> (x)  y = Cast <to = 1> (a)", 3, "Cast Cast"),
        ("a = Cast <to = 3> (x)  b = Cast <to = 7> (a)  y = Cast <to = 1> (b)", 3, "Cast Cast"),
        ("a = Add(zero, x)  b = Div(a, one)  c = Dropout(b)  y = Abs(c)", 3, "Abs"),
        ("a = Sub(zero, x)  y = Div(one, a)", 3, "Sub Div"),
        ("a = Mul(x, ones)  y = Abs(a)", 4, "Mul Abs"),
        ("s = Shape(x)  z = ConstantOfShape(s)  a = Add(x, z)  y = Abs(a)", 3, "Abs"),
    ],
)
def test_chains_and_repeats(nodes, rank, left):
    text = f"g (float[n, 4, 6] x) => (float[{','.join('?' * rank)}] y) {{ {nodes} }}"
    found = optimized(text, **LISTS)
    assert found == {op: left.split().count(op) for op in left.split()}


def test_an_old_slice_does_not_keep_the_name_of_its_axis():
    text = """g (float[t] x) => (int64[1] y) {
        s = Slice(x, last, zero, zero, back)  y = Shape(s) }"""
    optimized(text, opset=10, last=int64(-1), zero=int64(0), back=int64(-2))


def test_a_pool_whose_results_depend_on_the_opset_keeps_its_own():
    text = """g (float[1, 1, 7] x) => (float[1, 1, 4] y) {
        s = Div(x, root)  e = Erf(s)  a = Add(e, one)  m = Mul(x, a)  g = Mul(m, half)
        y = AveragePool <kernel_shape = [2], strides = [2], ceil_mode = 1, count_include_pad = 1>
            (g) }"""
    numbers = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    assert "Gelu" not in optimized(text, opset=17, **numbers)


def test_random_nodes_are_never_merged():
    text = """g (float[9] x) => (float[9] y) {
        a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b) }"""
    edit("optimize", build(text, opsets='"": 18'))
    assert run_model("out.onnx", x=normal(9))[0].any()


def test_inputs_that_only_share_a_name_keep_their_own_sizes():
    text = """g (float[n] a, float[n] b) => (int64[2] y) {
        s = Shape(a)  t = Shape(b)  y = Concat <axis = 0> (s, t) }"""
    edit("optimize", build(text))
    assert run_model("out.onnx", a=normal(2), b=normal(3))[0].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("pad", "conv", "fuses"),
    [
        ("Pad(x, spatial)", "<pads = [1, 0, 0, 2], strides = [2, 1]>", True),
        ("Pad(x, short, , axes)", '<auto_pad = "VALID">', True),
        ("Pad(x, spatial, one)", "", False),
        ('Pad <mode = "edge"> (x, spatial)', "", False),
        ("Pad(x, cropping)", "", False),
        ("Pad(x, spatial)", '<auto_pad = "SAME_UPPER", strides = [2, 2]>', False),
    ],
)
def test_a_pad_of_zeros_goes_into_a_convolution(pad, conv, fuses):
    found = optimized(
        f"g (float[n, 2, s, t] x) => (float[n, 3, ?, ?] y) {{ p = {pad}  y = Conv {conv} (p, w) }}",
        w=normal(3, 2, 3, 3),
        spatial=int64(0, 0, 1, 2, 0, 0, 3, 0),
        cropping=int64(0, 0, -1, 2, 0, 0, 3, 0),
        short=int64(1, 2),
        axes=int64(-1),
        one=np.float32(1),
    )
    assert ("Pad" not in found) == fuses


@pytest.mark.parametrize(
    ("shape", "bias", "fuses"),
    [
        ("n, 4", (3,), True),
        ("2, 4", (2, 1), True),
        ("1, 4", (5, 3), False),
        ("n, s, 4", (3,), False),
    ],
)
def test_a_matrix_product_and_its_bias_become_a_gemm(shape, bias, fuses):
    free = ",".join("?" * len(shape.split()))
    text = f"g (float[{shape}] x) => (float[{free}] y) {{ p = MatMul(x, w)  y = Add(b, p) }}"
    assert (optimized(text, w=normal(4, 3), b=normal(*bias)) == {"Gemm": 1}) == fuses


def test_subgraphs_and_function_bodies_are_optimized():
    model = build(
        """g (float[n, 4] x, bool c) => (float[n, 4] y) {
             a = local.Outer <slope = 0.5> (x)  b = local.Outer <slope = 0.25> (a)
             y = If(c) <then_branch = t () => (float[n, 4] p)
                            { u = Exp(b)  v = Exp(b)  p = Add(u, v) },
                        else_branch = e () => (float[n, 4] q) { q = Neg(b) }> }
           <domain: "local", opset_import: ["": 18, "local": 1]> Outer <slope> (x) => (y) {
             i = local.Gelu(x)  a = Transpose <perm = [1, 0]> (i)  b = Transpose <perm = [1, 0]> (a)
             y = LeakyRelu <alpha: float = @slope> (b) }
           <domain: "local", opset_import: ["": 18]> Gelu (x) => (y) {
             r = Constant <value_float = 1.4142135> ()  o = Constant <value_float = 1.0> ()
             h = Constant <value_float = 0.5> ()
             d = Div(x, r)  e = Erf(d)  g = Add(e, o)  m = Mul(x, g)  y = Mul(m, h) }""",
        opsets='"": 18, "local": 1',
    )
    _, result = edit("optimize", model)
    bodies = {each.name: [node.op_type for node in each.node] for each in result.functions}
    assert bodies == {"Outer": ["Gelu", "LeakyRelu"], "Gelu": ["Gelu"]}
    assert operators(result)["Exp"] == 1
    for flag in (True, False):
        assert_same_results(x=normal(3, 4), c=np.array(flag))


def test_a_function_is_not_bent_to_the_shapes_of_one_call():
    text = """g (float[1, 3] a, float[2, 3] b) => (float[1, 3] y, float[1, 3] z) {
          y = local.Head(a)  z = local.Head(b) }
        <domain: "local", opset_import: ["": 18]> Head (x) => (y) {
          s = Constant <value_ints = [0]> ()  e = Constant <value_ints = [1]> ()
          h = Slice(x, s, e, s)  y = Abs(h) }"""
    assert optimized(text) == {"Head": 2}


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("y = Concat <axis = 2> (x, past)", ["n", 2, "s + t", 4]),
        ("y = Reshape(x, rows)", ["2*n*s", 4]),
        ("y = Flatten(x)", ["n", "8*s"]),
        ("y = Pad(x, pads)", ["n", 2, "s + 3", 4]),
        ("y = Slice(x, i1, end, i2)", ["n", 2, "max(s - 1, 0)", 4]),
        ("y = Resize(x, , scales)", ["n", 2, "2*s", 8]),
        (
            """a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)
               y = MaxPool <kernel_shape = [3, 1], strides = [2, 1], pads = [1, 0, 1, 0]> (a)""",
            ["n", 2, "(s + 3)//4", 2],
        ),
    ],
)
def test_outputs_get_their_true_shapes(nodes, shape):
    model = build(
        f"""g (float[n, 2, s, 4] x, float[n, 2, t, 4] past)
            => (float[{",".join("?" * len(shape))}] y)
            {{ {nodes} }}""",
        rows=int64(-1, 4),
        pads=int64(0, 0, 1, 0, 0, 0, 2, 0),
        scales=np.float32([1, 1, 2, 2]),
        w=normal(2, 2, 3, 3),
        **LISTS,
    )
    assert shape_of(edit("optimize", model)[1].graph.output[0]) == shape
    for sizes in ({"n": 1, "s": length, "t": 3} for length in range(1, 10)):
        (y,) = run_model("out.onnx", **feed_for(model, sizes))
        assert list(y.shape) == [eval(str(size), dict(sizes)) for size in shape]


def test_explain_lists_the_rules_and_skip_leaves_one_out():
    text = "g (float[n, 4] x) => (float[n, 3] y) { p = MatMul(x, w)  y = Add(p, b) }"
    path = save(build(text, w=normal(4, 3), b=normal(3)))
    assert "fuse-gemm" not in run("optimize", path, "-o", "out.onnx").stdout
    listed = run("optimize", path, "-o", "out.onnx", "--explain").stdout
    assert "fuse-gemm  1  first at the Add node that makes 'y'" in listed
    report, result = edit("optimize", onnx.load(path), "--skip", "fuse-gemm", "fold-constants")
    assert (report["rewritten"], operators(result)) == ({}, {"MatMul": 1, "Add": 1})
    assert "did you mean 'fuse-gemm'" in refusal(
        "optimize", path, "-o", "out.onnx", "--skip", "fuse_gemm", status=2
    )
