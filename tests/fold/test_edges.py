"""fold on empty tensors, at the ends of a type's range, and around loops and functions."""

import numpy as np
import pytest

from tests.support.models import build, from_nodes, int64, normal, run_model
from tests.support.surgery import assert_same_results, edit, operators

EMPTY = np.zeros(0, np.float32)


def function(text):
    return f'<domain: "local", opset_import: ["": 21]> {text}'


@pytest.mark.parametrize("reshape", ["Reshape", "local.Call"])
@pytest.mark.parametrize("use", ["y = Sub(rows, d)", "e = Equal(rows, d)  y = Cast <to = 7> (e)"])
def test_a_computed_zero_in_a_shape_means_copy(reshape, use):
    model = build(
        f"""g (float[n, 4] x, float[m] z) => (int64[1] y) {{
              d = Shape(z)  target = Concat <axis = 0> (d, four)  r = {reshape}(x, target)
              rows = Shape <end = 1> (r)  {use} }}
            {function("Call (a, s) => (b) { b = Reshape(a, s) }")}""",
        four=int64(4),
    )
    edit("fold", model)
    for z in (EMPTY, normal(2)):
        assert_same_results(x=normal(2, 4), z=z)


def test_a_cut_declares_no_size_that_an_empty_input_changes():
    model = build(
        """g (float[n, 8] x) => (float[?, ?] y) {
             n = Shape <end = 1> (x)  target = Concat <axis = 0> (rest, n)
             r = Reshape(x, target)  y = Neg(r) }""",
        rest=int64(-1),
    )
    edit("extract", model, "--inputs", "r")
    for x in (normal(0, 8), normal(3, 8)):
        (expected,) = run_model("model.onnx", x=x)
        np.testing.assert_array_equal(run_model("out.onnx", r=-expected)[0], expected)


def test_a_loop_that_never_runs_stacks_no_sizes():
    model = build(
        """g (float[n] x, int64 trips, bool go) => (bool[1] y) {
             all = Loop(trips, go) <body = b (int64 i, bool c) => (bool on, float[?] row) {
               on = Identity(c)  row = Neg(x) }>
             width = Shape <start = 1> (all)  length = Shape(x)  y = Equal(width, length) }"""
    )
    edit("fold", model)
    for trips in (0, 2):
        assert_same_results(x=normal(3), trips=np.array(trips), go=np.array(True))


def test_a_disputed_size_is_not_believed_inside_a_function():
    model = build(
        f"""g (float[1, 10] x) => (int64[2] y) {{ r = local.Call(x, scales)  y = Shape(r) }}
            {function("Call (a, s) => (b) { b = Resize(a, , s) }")}""",
        scales=np.array([1, 0.7], np.float32),
    )
    edit("fold", model)
    assert_same_results(x=normal(1, 10))


@pytest.mark.parametrize(
    "node", ["Squeeze(x, none)", "Squeeze(w, none)", "NonZero(start)", "Range(start, limit, step)"]
)
def test_other_shapes_that_onnx_and_the_runtime_disagree_on(node):
    model = build(
        f"g (float[1, 3] x) => (int64[?] y) {{ r = {node}  y = Shape(r) }}",
        w=normal(1, 3),
        none=int64(),
        start=np.float32(0.1),
        limit=np.float32(0.4),
        step=np.float32(0.1),
    )
    edit("fold", model, check=False)
    assert_same_results(x=normal(1, 3))


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("fold", ["--override-input-shapes", "x:[2,4]"]),
        ("extract", ["--inputs", "x:[2,4]:auto", "trips", "go"]),
        ("insert", ["--op", "Identity", "--inputs", "x", "--outputs", "x"]),
    ],
)
def test_the_ports_of_a_body_keep_the_shapes_that_runtimes_need(command, flags):
    model = build(
        """g (float[n, 4] x, int64 trips, bool go) => (float[n, 4] y, float[?, 4] sums) {
             y, sums = Loop(trips, go, x) <body = b (int64 i, bool c, float[n, 4] a)
                                                  => (bool on, float[n, 4] next, float[4] sum) {
               on = Identity(c)
               next = Scan <num_scan_inputs = 1, body = s (float[4] row) => (float[4] twice)
                              { twice = Add(row, row) }> (a)
               sum = ReduceSum <keepdims = 0> (a, zero) }> }""",
        zero=int64(0),
    )
    edit(command, model, *flags)
    for trips in (0, 3):
        assert_same_results(x=normal(2, 4), trips=np.array(trips), go=np.array(True))


@pytest.mark.parametrize(
    "node",
    [
        "InstanceNormalization(empty, pair, pair)",
        'Einsum <equation = "abc->cba"> (empty)',
        "GRU <hidden_size = 1> (empty, gates, loops)",
        "Unique <axis = 1> (empty)",
    ],
)
def test_an_empty_constant_is_kept_from_kernels_that_crash_on_it(node):
    model = from_nodes(
        f"r = {node}  y = trt.Use(x, r)",
        empty=normal(0, 2, 2),
        pair=normal(2),
        gates=normal(1, 3, 2),
        loops=normal(1, 3, 1),
    )
    assert "empty operand" in edit("fold", model, check=False)[0]["left"][0]["reason"]


def test_a_scan_inside_a_function_keeps_its_ranks():
    scan = """Call (a) => (b) {
                b = Scan <num_scan_inputs = 1, body = s (float[4] row) => (float[4] twice)
                            { twice = com.microsoft.Gelu(row) }> (a) }"""
    model = build(
        f"""g (float[n, 4] x) => (float[n, 4] y) {{ y = local.Call(x) }}
            <domain: "local", opset_import: ["": 21, "com.microsoft": 1]> {scan}"""
    )
    edit("fold", model, "--override-input-shapes", "x:[2,4]", check=False)
    assert_same_results(x=normal(2, 4))


def assert_relatively_close(**inputs):
    actual, expected = (run_model(path, **inputs)[0] for path in ("out.onnx", "model.onnx"))
    assert np.isfinite(expected).all()
    assert expected.all()
    np.testing.assert_allclose(actual, expected, rtol=0.01)


@pytest.mark.parametrize(
    ("dtype", "x", "weight", "factor", "is_fused"),
    [
        (np.float16, 255, 2e-4, 1e-4, False),
        (np.float16, 255, 0.02, 0.1, True),
        (np.float32, 1e30, 1e-25, 1e-25, False),
        (np.float32, 1e-30, 1e25, 1e25, False),
        (np.float32, 1, 1, 1e-25, True),
    ],
)
@pytest.mark.parametrize("layer", ["Gemm(x, w)", "Gemm <transB = 1> (x, w)"])
def test_a_weight_is_scaled_only_within_its_range(dtype, x, weight, factor, is_fused, layer):
    name = "float16" if dtype == np.float16 else "float"
    factors = np.ones(64, dtype)
    factors[17] = factor
    model = build(
        f"g ({name}[1, 64] x) => ({name}[1, 64] y) {{ c = {layer}  y = Mul(c, k) }}",
        w=np.full((64, 64), weight, dtype),
        k=factors,
    )
    assert ("Mul" not in operators(edit("fold", model)[1])) == is_fused
    assert_relatively_close(x=np.full((1, 64), x, dtype))


@pytest.mark.parametrize(("size", "x", "left"), [(1e-4, 6e4, 2), (1e3, 1e-3, 2), (0.3, 1, 1)])
def test_a_constant_that_float16_cannot_hold_is_not_stored(size, x, left):
    model = build(
        "g (float16[4] x) => (float16[4] y) { square = Mul(w, w)  y = Mul(x, square) }",
        w=np.full(4, size, np.float16),
    )
    assert operators(edit("fold", model)[1]) == {"Mul": left}
    assert_relatively_close(x=np.full(4, x, np.float16))
