"""prune and sparsity: which weights, along which axis, and which values."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.support import models
from tests.support.models import (
    assert_same_bits,
    by_name,
    from_nodes,
    int64,
    integers,
    linear,
    load_arrays,
    normal,
    pruned,
    save,
)
from tests.support.programs import graftwork, polygraphy, refusal, run

SCALE = np.float32(0.1)
LOCAL = '<domain: "local", opset_import: ["": 21, "local": 1]>\n'
BRANCH = "g () => (float[] r) {{ r = {} }}"


def prune_and_load(model, *flags):
    report = graftwork("prune", save(model), "-o", "pruned.onnx", *flags)
    return report, load_arrays("pruned.onnx")


def if_node(output, then, otherwise):
    branches = f"then_branch = {BRANCH.format(then)}, else_branch = {BRANCH.format(otherwise)}"
    return f"{output} = If <{branches}> (x)"


# The nodes, the shape of w, the axis that they sum over, and other constants.
AXIS_CASES = {
    "conv": ("y = Conv(x, w)", (8, 12, 3, 3), 1, {}),
    "conv 1d, grouped": ("y = Conv <group = 2> (x, w)", (8, 4, 5), 1, {}),
    "conv transpose": ("y = ConvTranspose(x, w)", (8, 12, 2, 2), 0, {}),
    "gemm B": ("y = Gemm(x, w)", (8, 12), 0, {}),
    "gemm B transposed": ("y = Gemm <transB = 1> (x, w)", (8, 12), 1, {}),
    "gemm A": ("y = Gemm(w, x)", (8, 12), 1, {}),
    "gemm A transposed": ("y = Gemm <transA = 1> (w, x)", (8, 12), 0, {}),
    "fused matmul": ("y = com.microsoft.FusedMatMul <transB = 1> (x, w)", (4, 8, 12), 2, {}),
    "matmul right": ("y = MatMul(x, w)", (8, 12), 0, {}),
    "matmul left": ("y = MatMul(w, x)", (8, 12), 1, {}),
    "batched right": ("y = MatMul(x, w)", (4, 8, 8), 1, {}),
    "batched left": ("y = MatMul(w, x)", (4, 8, 8), 2, {}),
    "vector left": ("y = MatMul(w, x)", (8,), 0, {}),
    "vector right": ("y = MatMul(x, w)", (8,), 0, {}),
    "einsum": ('y = Einsum <equation = "bd, hdk -> bhk"> (x, w)', (4, 8, 12), 1, {}),
    "einsum implicit": ('y = Einsum <equation = "ij,bj"> (w, x)', (8, 12), 1, {}),
    "einsum ellipsis": ('y = Einsum <equation = "...i,...ij->...j"> (x, w)', (4, 4, 8, 12), 2, {}),
    "einsum two sums": ('y = Einsum <equation = "bhk,hkd->bd"> (x, w)', (4, 8, 12), 1, {}),
    "lstm input": ("y = LSTM <hidden_size = 4> (x, w, x)", (1, 16, 8), 2, {}),
    "gru state": ("y = GRU <hidden_size = 4> (x, x, w)", (2, 12, 4), 2, {}),
    "identity and cast": (
        "a = Identity(w)\n b = Cast <to = 10> (a)\n y = MatMul(x, b)",
        (8, 12),
        0,
        {},
    ),
    "HWIO": ("t = Transpose <perm = [3, 2, 0, 1]> (w)\n y = Conv(x, t)", (4, 4, 8, 12), 2, {}),
    "transpose by default": ("t = Transpose(w)\n y = MatMul(x, t)", (8, 12), 1, {}),
    "reshape merges": ("r = Reshape(w, s)\n y = MatMul(x, r)", (8, 4, 3), 0, {"s": int64(0, -1)}),
    "reshape after transpose": (
        "t = Transpose <perm = [2, 3, 1, 0]> (w)\n s = Constant <value_ints = [-1, 12]> ()\n"
        "r = Reshape(t, s)\n y = MatMul(x, r)",
        (12, 8, 3, 3),
        1,
        {},
    ),
    "unsqueeze": ("u = Unsqueeze(w, a)\n y = Conv(x, u)", (12, 8), 1, {"a": int64(2, -1)}),
    "squeeze and flatten": (
        "u = Squeeze(w)\n f = Flatten(u)\n y = MatMul(x, f)",
        (1, 8, 12),
        1,
        {},
    ),
    "Q, DQ, transpose": (
        "q = QuantizeLinear(w, s, z)\n d = DequantizeLinear(q, s, z)\n t = Transpose(d)\n "
        "y = MatMul(x, t)",
        (8, 12),
        1,
        {"s": SCALE, "z": np.uint8(128)},
    ),
    "TensorRT's Q and DQ": (
        "q = trt.TRT_FP8QuantizeLinear(w, s)\n d = trt.TRT_FP8DequantizeLinear(q, s)\n "
        "y = Conv(x, d)",
        (4, 8, 1, 1),
        1,
        {"s": SCALE},
    ),
    "two uses that agree": (
        "t = Transpose(w)\n h = MatMul(x, t)\n y = Gemm <transB = 1> (h, w)",
        (8, 8),
        1,
        {},
    ),
    "its shape is read": ("s = Shape(w)\n h = MatMul(x, w)\n y = Reshape(h, s)", (8, 12), 0, {}),
    "captured by a branch": (if_node("y", "MatMul(x, w)", "Neg(x)"), (8, 12), 0, {}),
    "returned by a branch": (
        if_node("t", "Transpose(w)", "Neg(x)") + "\n y = MatMul(x, t)",
        (8, 12),
        1,
        {},
    ),
    "carried by a loop": (
        "v, y = Loop <body = g (int64 i, bool c, float[] m, float[] h) => (bool c2, float[] m2, "
        "float[] h2)"
        '{ c2 = Identity(c)\n m2 = Identity(m)\n h2 = MatMul(h, m) }> ("", "", w, x)',
        (8, 8),
        0,
        {},
    ),
    "scanned": (
        "y = Scan <num_scan_inputs = 1, body = g (float[] h, float[] m) => (float[] h2)"
        "{ h2 = MatMul(h, m) }> (x, w)",
        (4, 8, 8),
        1,
        {},
    ),
}


@pytest.mark.parametrize("case", AXIS_CASES)
def test_groups_lie_along_the_reduction_axis(case):
    nodes, shape, axis, constants = AXIS_CASES[case]
    weight = normal(*shape)
    report, arrays = prune_and_load(from_nodes(nodes, w=weight, **constants))
    assert [(entry["name"], entry["axis"]) for entry in report["pruned"]] == [("w", axis)]
    assert_same_bits(arrays["w"], pruned(weight, axis))
    assert graftwork("sparsity", "pruned.onnx")["weights"][0]["is_2_4"]
    assert not graftwork("sparsity", "model.onnx")["weights"][0]["is_2_4"]


def test_a_reshape_may_split_the_stored_axis():
    model = from_nodes("r = Reshape(w, s)\n y = MatMul(x, r)", w=normal(96), s=int64(8, 12))
    _, arrays = prune_and_load(model)
    assert_same_bits(arrays["w"], pruned(normal(96).reshape(8, 12), 0).flatten())


def test_weights_in_constant_nodes_and_bodies():
    literal = "float[4, 2] {1, 8, 2, 7, 3, 6, 4, 5}"
    inner = (
        f"g () => (float[] r) <{literal.replace(']', '] in_body =')}> {{ r = MatMul(x, in_body) }}"
    )
    model = from_nodes(
        f"in_graph = Constant <value = {literal}> ()\n a = MatMul(x, in_graph)\n b = local.F(a)\n"
        f"y = If <then_branch = {inner}, else_branch = {BRANCH.format('Neg(b)')}> (x)",
        f"{LOCAL} F (p) => (q) {{ in_function = Constant <value = {literal}> ()\n "
        f"q = MatMul(p, in_function) }}",
    )
    _, arrays = prune_and_load(model)
    expected = [[0, 8], [0, 7], [3, 0], [4, 0]]
    assert {name: array.tolist() for name, array in arrays.items()} == dict.fromkeys(
        ["in_graph", "in_body", "in_function"], expected
    )


def test_each_call_of_a_function_has_its_own_axis():
    functions = (
        f"{LOCAL} T (p) => (q) {{ q = Transpose(p) }}\n"
        f"{LOCAL} Linear <flip: int = 0> (p, m) => (q) {{ q = Gemm <transB: int = @flip> (p, m) "
        f"}}\n"
        f"{LOCAL} Outer <f> (p, m) => (q) {{ q = local.Linear <flip: int = @f> (p, m) }}"
    )
    nodes = (
        "h1 = local.Linear(x, a)\n h2 = local.Outer <f = 1> (h1, b)\n h3 = local.T(h2)\n"
        "t = local.T(c)\n y = local.Linear(h3, t)"
    )
    weight = normal(8, 8)
    report, arrays = prune_and_load(from_nodes(nodes, functions, a=weight, b=weight, c=weight))
    assert {entry["name"]: entry["axis"] for entry in report["pruned"]} == {"a": 0, "b": 1, "c": 1}
    assert_same_bits(arrays["c"], pruned(weight, 1))


W = normal(8, 8)
Q = integers(8, 8)
DEQUANTIZED = "d = DequantizeLinear {} (w, s, z)\n y = MatMul(x, d)"
OBSTACLE_CASES = {
    "two axes": ("h = MatMul(x, w)\n y = MatMul(w, h)", {"w": W}, "conflicting_axes"),
    "branches disagree": (
        if_node("t", "Transpose(w)", "Identity(w)") + "\n y = MatMul(x, t)",
        {"w": W},
        "conflicting_axes",
    ),
    "tied table": (
        "h = Gather(w, x)\n t = Transpose(w)\n y = MatMul(h, t)",
        {"w": W},
        "embedding_table",
    ),
    "odd length": ("y = MatMul(x, w)", {"w": normal(6, 8)}, "axis_length"),
    "groups too short": (
        "y = ConvTranspose <group = 4> (x, w)",
        {"w": normal(8, 4, 2, 2)},
        "axis_length",
    ),
    "plugin": ("y = Mystery(x, w)", {"w": W}, "unknown_axis"),
    "computed": ("e = Exp(w)\n y = MatMul(x, e)", {"w": W}, "unknown_axis"),
    "also added": ("h = MatMul(x, w)\n y = Add(h, w)", {"w": W}, "other_use"),
    "float64": ("y = MatMul(x, w)", {"w": W.astype(np.float64)}, "dtype"),
    "zero point": (DEQUANTIZED.format(""), {"w": Q, "s": SCALE, "z": np.int8(3)}, "zero_point"),
    "integer zero point": (
        'y = MatMulInteger(x, w, "", z)',
        {"w": Q, "z": np.int8(3)},
        "zero_point",
    ),
    "scale along the sum": (
        DEQUANTIZED.format("<axis = 0>"),
        {"w": Q, "s": normal(8), "z": np.zeros(8, np.int8)},
        "varying_scale",
    ),
}


@pytest.mark.parametrize("case", OBSTACLE_CASES)
def test_a_weight_that_cannot_be_pruned_is_left_alone_and_reported(case):
    nodes, constants, obstacle = OBSTACLE_CASES[case]
    report, _ = prune_and_load(from_nodes(nodes, **constants))
    assert [(entry["name"], entry["obstacle"]) for entry in report["skipped"]] == [("w", obstacle)]
    assert Path("pruned.onnx").read_bytes() == Path("model.onnx").read_bytes()
    entry = by_name(graftwork("sparsity", "model.onnx")["weights"])["w"]
    assert (entry["is_2_4"], entry["obstacle"]) == (False, obstacle)
    assert entry["reason"] == report["skipped"][0]["reason"] != ""


@pytest.mark.parametrize("use", ["MatMul", "Add"], ids=["factors of a weight", "learned tokens"])
def test_a_product_of_constants_is_left_alone(use):
    report, _ = prune_and_load(from_nodes(f"p = MatMul(w, v)\n y = {use}(x, p)", w=W, v=W))
    assert [entry["obstacle"] for entry in report["skipped"]] == ["other_use"] * 2
    assert Path("pruned.onnx").read_bytes() == Path("model.onnx").read_bytes()


def test_a_loops_initial_state_is_no_weight():
    nodes = (
        "y = Loop <body = g (int64 i, bool c, float[] h) => (bool c2, float[] h2)"
        '{ c2 = Identity(c)\n h2 = MatMul(h, w) }> ("", "", state)'
    )
    report, _ = prune_and_load(from_nodes(nodes, w=W, state=normal(4, 8)))
    assert list(by_name(report["pruned"])) == ["w"]


FLOATS = [
    np.float32,
    np.float16,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2fnuz,
]


@pytest.mark.parametrize("typed", [False, True], ids=["raw", "typed"])
@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, ml_dtypes.int4])
def test_every_dtype_is_pruned_by_magnitude(dtype, typed):
    """Polygraphy ignores bfloat16's magnitudes, and passes over the narrower types."""
    weight = normal(64, 1333, dtype=dtype)
    if dtype not in FLOATS:
        limits = ml_dtypes.iinfo(dtype)
        weight = integers(64, 1333, dtype=dtype, low=limits.min, high=limits.max + 1)
    model = from_nodes("d = DequantizeLinear(w, s)\n y = MatMul(x, d)", w=weight, s=normal(1333))
    if typed:
        tensor = model.graph.initializer[0]
        tensor.CopyFrom(helper.make_tensor("w", tensor.data_type, weight.shape, weight.flatten()))
    _, arrays = prune_and_load(model)
    assert_same_bits(arrays["w"], pruned(weight, 0))
    for path, array in (("model.onnx", weight), ("pruned.onnx", arrays["w"])):
        entry = graftwork("sparsity", path)["weights"][0]
        assert entry["zero_share"] == pytest.approx((array.astype(np.float32) == 0).mean())
        assert entry["is_2_4"] == (path == "pruned.onnx")


def test_blocked_int4_is_pruned_when_its_blocks_lie_along_the_sum():
    nodes = "d = DequantizeLinear <axis = 0, block_size = 16> (w, s)\n y = MatMul(x, d)"
    weight = integers(32, 5, dtype=ml_dtypes.int4)
    _, arrays = prune_and_load(from_nodes(nodes, w=weight, s=normal(2, 5)))
    assert_same_bits(arrays["w"], pruned(weight, 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_ties_infinities_and_nan(dtype):
    inf, nan = np.inf, np.nan
    groups = [
        [9, 8, 1, 2],
        [1, 1, 1, 1],
        [-5, 5, 5, -1],
        [1, 9, 8, 2],
        [1, inf, inf, inf],
        [nan, 1, 2, 3],
    ]
    kept = [
        [9, 8, 0, 0],
        [0, 0, 1, 1],
        [0, 5, 5, 0],
        [0, 9, 8, 0],
        [0, 0, inf, inf],
        [nan, 0, 0, 3],
    ]
    _, arrays = prune_and_load(linear(np.array(groups, dtype).T))
    assert_same_bits(arrays["w"], np.array(kept, dtype).T)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_values_equal_polygraphys(dtype):
    nodes = "a = Conv(x, c)\n b = Gemm <transB = 1> (a, g)\n d = MatMul(l, b)\n y = MatMul(d, r)"
    shapes = {"c": (6, 8, 3, 3), "g": (5, 16), "l": (7, 8), "r": (12, 9)}
    # Rounding makes ties and negative zeros.
    weights = {name: np.round(normal(*shape) * 2).astype(dtype) for name, shape in shapes.items()}
    _, ours = prune_and_load(from_nodes(nodes, **weights))
    polygraphy("surgeon", "prune", "model.onnx", "-o", "theirs.onnx")
    for name, theirs in load_arrays("theirs.onnx").items():
        assert_same_bits(ours[name], theirs)


def test_a_pruned_model_with_functions_and_two_opsets_still_runs():
    """Polygraphy drops both, and ONNX Runtime then rejects the model."""
    text = (
        "g (float[1, 8] x) => (float[1, 8] y) { h = MatMul(x, w)\n y = local.Minus(h) }\n"
        f"{LOCAL} Minus (p) => (q) {{ q = Neg(p) }}"
    )
    prune_and_load(models.build(text, w=W))
    onnx.checker.check_model("pruned.onnx", full_check=True)
    x = normal(1, 8)
    np.testing.assert_allclose(
        models.run_model("pruned.onnx", x=x)[0], -x @ pruned(W, 0), atol=1e-5
    )


def test_dense_bfloat16_in_int32_data_is_not_called_sparse():
    model = linear(np.zeros((4, 4), ml_dtypes.bfloat16))
    model.graph.initializer[0].CopyFrom(
        helper.make_tensor("w", TensorProto.BFLOAT16, [4, 4], [2.0] * 16)
    )
    entry = graftwork("inspect", "sparsity", save(model))["weights"][0]
    assert (entry["is_2_4"], entry["zero_share"]) == (False, 0)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--include", "fc*"], ["fc1", "fc2"]),
        (["--exclude", "head", "fc1"], ["fc2"]),
        (["--include", "re:.*[0-9]$", "--include", "head", "--exclude", "*2"], ["fc1", "head"]),
    ],
)
def test_patterns_choose_the_weights(flags, expected):
    nodes = "a = MatMul(x, fc1)\n b = MatMul(a, fc2)\n y = MatMul(b, head)"
    report, arrays = prune_and_load(from_nodes(nodes, fc1=W, fc2=W, head=W), *flags)
    assert [name for name, array in arrays.items() if models.is_two_four(array, 0)] == expected
    assert {entry["obstacle"] for entry in report["skipped"]} == {"excluded"}
    assert report["warnings"] == []


def test_the_summary_warns():
    result = run("surgeon", "prune", save(linear(W)), "-o", "o.onnx", "--exclude", "typo")
    assert "costs accuracy" in result.stdout
    assert "'typo' matches no tensor" in result.stderr


def test_a_stripped_model_is_refused():
    graftwork("strip", save(linear(W)), "-o", "s.onnx")
    assert "is stripped" in refusal("prune", "s.onnx", "-o", "o.onnx")


def test_the_bytes_do_not_depend_on_threads_or_repetition():
    save(linear(normal(1024, 1001)))
    graftwork("prune", "model.onnx", "-o", "one.onnx", "--threads", 1)
    graftwork("prune", "model.onnx", "-o", "many.onnx", "--threads", 7)
    graftwork("prune", "many.onnx", "-o", "twice.onnx")
    assert len({Path(name).read_bytes() for name in ("one.onnx", "many.onnx", "twice.onnx")}) == 1
    assert_same_bits(load_arrays("one.onnx")["w"], pruned(normal(1024, 1001), 0))


@pytest.mark.parametrize("seed", range(40))
def test_random_chains_of_views(seed):
    """Whatever rearranges a weight, its operator sees it 2:4, or it is left whole."""
    random = np.random.default_rng(seed)
    weight = normal(*random.choice([2, 3, 4, 8], size=random.integers(2, 5)).tolist())
    nodes, constants, edits, seen = ["v0 = Identity(w)"], {}, [], weight
    for index in range(1, 4):
        if random.random() < 0.5:
            order = random.permutation(seen.ndim).tolist()
            nodes.append(f"v{index} = Transpose <perm = {order}> (v{index - 1})")
            edits.append(lambda array, order=order: array.transpose(order))
        else:
            rows = random.choice([n for n in range(1, seen.size + 1) if seen.size % n == 0])
            constants[f"s{index}"] = int64(rows, -1)
            nodes.append(f"v{index} = Reshape(v{index - 1}, s{index})")
            edits.append(lambda array, rows=rows: array.reshape(rows, -1))
        seen = edits[-1](seen)

    model = from_nodes("\n".join([*nodes, "y = MatMul(v3, x)"]), w=weight, **constants)
    report, arrays = prune_and_load(model)
    result = arrays["w"]
    for edit in edits:
        result = edit(result)
    assert_same_bits(result, pruned(seen, -1) if report["pruned"] else seen)
    assert len(report["pruned"]) + len(report["skipped"]) == 1


def test_the_fixed_convolution_of_a_box_head_is_neither_pruned_nor_stripped():
    ramp = np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1)
    save(from_nodes("a = Conv(x, w)  y = Conv(a, ramp)", w=normal(16, 4, 1, 1), ramp=ramp))
    assert list(by_name(graftwork("prune", "model.onnx", "-o", "out.onnx")["pruned"])) == ["w"]
    graftwork("strip", "out.onnx", "-o", "out.onnx")
    graftwork("reconstruct", "out.onnx", "-o", "out.onnx")
    assert (load_arrays("out.onnx")["ramp"] == ramp).all()
