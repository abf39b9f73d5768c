"""cast to float16, bfloat16 and float32."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from tests.support import models
from tests.support.models import build, int64, normal, save
from tests.support.programs import graftwork, refusal
from tests.support.surgery import assert_same_results, edit, names, operators

HALF = ["--to", "fp16"]
SINGLE = ["--to", "fp32"]


def dtypes(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    ports = [*graph.input, *graph.value_info, *graph.output]
    return {port.name: port.type.tensor_type.elem_type for port in ports}


def dense():
    text = (
        "g (float[n, 8] x) => (float[n, 8] y) { [fc] a = MatMul(x, w)  b = Relu(a)  y = Add(b, c) }"
    )
    return build(text, w=normal(8, 8), c=normal(8))


@pytest.mark.parametrize(("flag", "dtype"), [("fp16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_the_inside_changes_and_the_interface_stays(flag, dtype):
    _, result = edit("cast", dense(), "--to", flag, "--verify")
    assert (result.graph.input, result.graph.output) == (dense().graph.input, dense().graph.output)
    assert operators(result)["Cast"] == 2
    models.assert_same_bits(models.load_arrays("out.onnx")["w"], normal(8, 8).astype(dtype))
    (actual,) = ReferenceEvaluator(result).run(None, {"x": normal(3, 8)})
    np.testing.assert_allclose(
        actual, models.run_model("model.onnx", x=normal(3, 8))[0], 0.03, 0.03
    )


def test_the_interface_can_change_too():
    _, result = edit("cast", dense(), *HALF, "--convert-io", "--verify")
    assert "Cast" not in operators(result)
    assert set(dtypes(result).values()) == {TensorProto.FLOAT16}


@pytest.mark.parametrize("pattern", ["MatMul", "fc", "a", "re:Mat"])
def test_nodes_can_be_kept_by_operator_or_name(pattern):
    report, result = edit("cast", dense(), *HALF, "--keep-fp32", pattern, "typo")
    assert (dtypes(result)["a"], dtypes(result)["b"]) == (TensorProto.FLOAT, TensorProto.FLOAT16)
    assert report["warnings"] == ["'typo' matches no operator, node or tensor"]


@pytest.mark.parametrize("square", ["Pow(x, two)", "Mul(x, x)"])
def test_a_norm_survives_large_values_and_verify_sees_when_it_does_not(square):
    model = build(
        f"""g (float[2, 8] x) => (float[2, 8] y) {{
              p = {square}  m = ReduceMean(p)  e = Add(m, eps)  s = Sqrt(e)  y = Div(x, s) }}""",
        two=np.float32(2),
        eps=np.float32(1e-12),
    )
    flags = [*HALF, "--verify", "--val-range", "[500,900]"]
    edit("cast", model, *flags)
    earlier = Path("out.onnx").read_bytes()
    assert "output 'y'" in refusal(
        "cast", "model.onnx", "-o", "out.onnx", *flags, "--no-default-fp32"
    )
    assert Path("out.onnx").read_bytes() == earlier


def test_constants_that_are_forced_out_of_range_are_clamped_and_reported():
    weight = np.array([1e6, -7e4, np.inf, 1, 1e-12], np.float32)
    text = "g (float[5] x) => (float[5] y) { a = Add(x, w)  y = Max(a, eps) }"
    model = build(text, w=weight, eps=np.float32(1e-12))
    report, _ = edit("cast", model, *HALF, "--no-default-fp32")
    assert {entry["name"]: entry["values"] for entry in report["clamped"]} == {"w": 2, "eps": 1}
    arrays = models.load_arrays("out.onnx")
    assert arrays["w"].tolist() == [65504, -65504, np.inf, 1, 0]
    assert arrays["eps"] > 0


def test_positions_and_scales_stay_exact():
    model = build(
        """g (int64[3] at, float[1, 1, 3, 3] x) => (float[3] wave, float[1, 1, ?, ?] y) {
             f = Cast <to = 1> (at)  angle = Mul(f, rate)  wave = Sin(angle)
             y = Resize(x, , scales) }""",
        rate=np.float32(0.37),
        scales=np.array([1, 1, 1.3334, 2], np.float32),
    )
    edit("cast", model, *HALF)
    assert_same_results(2e-3, at=int64(4097, 30001, 7), x=normal(1, 1, 3, 3))


def test_subgraphs_functions_and_fills_are_converted():
    model = build(
        """g (float[2, 8] x, int64 n) => (float[2, 8] y) {
             s = Shape(x)  zeros = ConstantOfShape(s)  start = Add(x, zeros)
             y = Loop(n, , start) <body = b (int64 i, bool go, float[2, 8] v)
                                          => (bool on, float[2, 8] u)
               { on = Identity(go)  m = MatMul(v, w)  u = local.Leak <slope = 0.5> (m) }> }
           <domain: "local", opset_import: ["": 21]>
           Leak <slope> (a) => (b) {
             k = Constant <value_float: float = @slope> ()  b = PRelu(a, k) }""",
        w=normal(8, 8) / 3,
    )
    report, _ = edit("cast", model, *HALF, "--verify")
    assert report["inlined_calls"] == 1
    assert {array.dtype for array in models.load_arrays("out.onnx").values()} == {
        np.dtype(np.float16)
    }
    assert_same_results(0.01, x=normal(2, 8), n=np.array(3))


def test_plugins_and_sequences_keep_float32():
    model = build(
        """g (float[8, 8] x) => (float[8, 8] y) {
             a = Neg(x)  b = trt.Mystery(a)  c = MatMul(b, w)  list = SequenceConstruct(c, x)
             d = SequenceAt(list, zero)  y = MatMul(d, w) }""",
        zero=np.int64(0),
        w=normal(8, 8),
    )
    report, _ = edit("cast", model, *HALF)
    assert report["converted_nodes"] == 3
    kept = {entry["op"] for entry in report["kept_fp32"]}
    assert kept == {"trt::Mystery", "SequenceConstruct", "SequenceAt"}


@pytest.mark.parametrize(
    "nodes", ["y = Attention(x, x, v)", "y = Attention(x, x, v, w)", "y = RMSNormalization(v, b)"]
)
def test_all_groups_of_an_operator_take_one_type(nodes):
    text = f"g (float[1, 2, 8, 8] x) => (float[1, 2, 8, 8] y) {{ v = MatMul(x, w)  {nodes} }}"
    model = build(text, opsets='"": 23', w=normal(8, 8) / 3, b=normal(8))
    report, _ = edit("cast", model, *HALF, "--no-default-fp32")
    assert report["converted_nodes"] == 2
    assert_same_results(0.02, x=normal(1, 2, 8, 8))


def test_the_runtimes_fused_operators_are_converted():
    model = build(
        """g (float[1, 2, 8] x) => (float[1, 2, 8] y) {
             a = com.microsoft.BiasGelu(x, b)  c = MatMul(a, w)
             y = com.microsoft.SkipLayerNormalization(c, a, b, b) }""",
        w=normal(8, 8),
        b=normal(8),
    )
    report, result = edit("cast", model, *HALF, "--verify")
    assert (report["converted_nodes"], operators(result)["Cast"]) == (3, 2)
    assert_same_results(0.02, x=normal(1, 2, 8))


@pytest.mark.parametrize("opset", [10, 13, 21])
def test_quantized_layers_are_converted_and_round_as_before(opset):
    model = build(
        """g (float[4, 8] x) => (float[4, 8] y) {
             q = QuantizeLinear(x, scale, zero)  d = DequantizeLinear(q, scale, zero)
             v = DequantizeLinear(w, scale, zero)  b = DequantizeLinear(bias, fine)
             y = Gemm(d, v, b) }""",
        opsets=f'"": {opset}',
        scale=np.float32(0.125),
        zero=np.int8(0),
        w=models.integers(8, 8),
        bias=np.full(8, 100, np.int32),
        fine=np.float32(0.125**2),
    )
    _, result = edit("cast", model, *HALF)
    assert dtypes(result)["d"] == dtypes(result)["v"] == TensorProto.FLOAT16
    assert result.opset_import[0].version == max(opset, 19)
    assert_same_results(2e-3, x=normal(4, 8))
    if opset >= 13:
        types = dtypes(edit("cast", model, "--to", "bf16")[1])
        assert (types["d"], types["y_bfloat16"]) == (TensorProto.FLOAT, TensorProto.BFLOAT16)


@pytest.mark.parametrize(
    "nodes",
    [
        "d = DequantizeLinear(w, scale, zero)  t = Transpose(d)  y = Add(x, t)",
        """t = Transpose(x)  q = QuantizeLinear(t, scale, zero)
           d = DequantizeLinear(q, scale, zero)  r = Relu(d)  u = Transpose(r)  y = Add(u, d)""",
    ],
)
def test_the_runtime_does_not_requantize_in_float16(nodes):
    model = build(
        f"g (float[8, 8] x) => (float[8, 8] y) {{ {nodes} }}",
        scale=np.float32(0.0713),
        zero=np.int8(0),
        w=models.integers(8, 8, low=-40, high=40),
    )
    edit("cast", model, *HALF)
    assert_same_results(0.005, x=normal(8, 8).astype(np.float16).astype(np.float32))


def test_a_weight_that_both_precisions_use_is_stored_once():
    text = "g (float[64, 64] x) => (float[64, 64] y) { a = Add(x, w)  e = Exp(w)  y = Mul(a, e) }"
    _, result = edit("cast", build(text, w=normal(64, 64)), *HALF, "--verify")
    assert names(result.graph.initializer) == ["w"]


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (6, "y = Relu(c)"),
        (7, 'y = Upsample <scales = [1.0, 1.0, 2.0, 1.5], mode = "nearest"> (c)'),
        (8, "y = BatchNormalization <spatial = 1> (c, two, two, two, two)"),
        (9, 'y = Upsample <mode = "linear"> (c, scales)'),
        (9, "y = Slice <starts = [1], ends = [3], axes = [2]> (c)"),
        (9, "y, i = TopK <k = 2> (c)"),
        (10, "y = Resize(c, scales)"),
        (10, "y = Clip <max = 0.5> (c)"),
        (10, "y = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0> (c)"),
        (11, "y = Resize(c, nothing, nothing, sizes)"),
        (11, "a, b = Split <axis = 1> (c)  y = Sub(a, b)"),
        (11, "u = Unsqueeze <axes = [1]> (c)  y = ReduceSum <axes = [2], keepdims = 0> (u)"),
        (12, "y = Softmax(c)"),
        (12, "y = LogSoftmax <axis = 3> (c)"),
        (13, "y = ReduceMax <axes = [1]> (c)"),
        (16, 'y = GridSample <mode = "bicubic"> (c, grid)'),
        (17, "t = Transpose <perm = [0, 2, 3, 1]> (c)  y = DFT(t)"),
    ],
)
def test_the_opset_is_raised_for_bfloat16(opset, nodes):
    model = build(
        f"g (float[1, 2, 4, 4] x) => (float[?, ?, ?, ?] y) {{ c = Conv(x, w)  {nodes} }}",
        opsets=f'"": {opset}',
        w=normal(2, 2, 1, 1),
        two=np.float32([2, 2]),
        nothing=np.float32([]),
        sizes=int64(1, 2, 8, 8),
        scales=np.float32([1, 1, 2, 2]),
        grid=normal(1, 2, 2, 2) / 2,
    )
    report, result = edit("cast", model, "--to", "bf16")
    assert (result.opset_import[0].version, dtypes(result)["c"]) == (22, TensorProto.BFLOAT16)
    assert "opset is now 22" in report["warnings"][0]
    graftwork("cast", "out.onnx", "-o", "out.onnx", *SINGLE)
    assert_same_results(0.02, x=normal(1, 2, 4, 4))


def test_the_opset_is_raised_no_further_than_needed():
    model = dense()
    del model.opset_import[1:]
    model.opset_import[0].version = 11
    assert edit("cast", model, "--to", "bf16")[1].opset_import[0].version == 13


def test_a_raised_split_still_takes_an_empty_axis():
    model = build(
        """g (float[1, 1, 4] x, int64[k] k) => (float[1, 1, 4] a, int64[?] y, int64[?] z) {
             a = Conv(x, w)  y, z = Split(k) }""",
        opsets='"": 13',
        w=normal(1, 1, 1),
    )
    edit("cast", model, "--to", "bf16")
    graftwork("cast", "out.onnx", "-o", "out.onnx", *SINGLE)
    for size in (0, 4):
        assert_same_results(0.02, x=normal(1, 1, 4), k=np.arange(size))


def test_an_opset_older_than_cast_is_raised_or_its_obstacle_named():
    text = "g (float[2, 8] x) => (float[2, 8] y) {{ a = MatMul(x, w)  {} }}"
    edit("cast", build(text.format("y = Softmax(a)"), opsets='"": 1', w=normal(8, 8)), *HALF)
    assert_same_results(0.01, x=normal(2, 8))
    model = build(text.format("y = Reshape <shape = [2, 8]> (a)"), opsets='"": 1', w=normal(8, 8))
    assert "Reshape" in refusal("cast", save(model), "-o", "o.onnx", *HALF)


@pytest.mark.parametrize("flags", [[], ["--convert-io"]])
def test_a_model_may_lack_the_default_opset(flags):
    model = build(
        """g (float[1, 2] x) => (float[1, 1] y) {
             y = ai.onnx.ml.LinearRegressor <coefficients = [1.0, 2.0], intercepts = [0.5]> (x)
           }""",
        opsets='"ai.onnx.ml": 1',
    )
    edit("cast", model, *HALF, *flags)
    x = np.array([[1, 2]], np.float16 if flags else np.float32)
    assert models.run_model("out.onnx", x=x)[0].item() == 5.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[2] x) => (float[2] y) { y = trt.Mystery(x) }", "not a known operator"),
        ("g (double[2] x) => (double[2] y) { y = Neg(x) }", "float64"),
    ],
)
def test_a_cast_that_can_do_nothing_fails(text, cause):
    assert cause in refusal("cast", save(build(text)), "-o", "o.onnx", *HALF)
    assert not Path("o.onnx").exists()


@pytest.mark.parametrize("to", ["fp16", "bf16", "fp32"])
def test_a_second_cast_succeeds_and_changes_nothing(to):
    model = dense()
    model.graph.node[1].op_type = "Softmax"
    edit("cast", model, "--to", to)
    report = graftwork("cast", "out.onnx", "-o", "again.onnx", "--to", to)
    assert "already" in report["warnings"][0]
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()


@pytest.mark.parametrize("to", ["fp16", "bf16"])
def test_a_cast_back_to_float32_leaves_no_casts(to):
    model = dense()
    model.graph.node[1].op_type = "Softmax"
    edit("cast", model, "--to", to)
    graftwork("cast", "out.onnx", "-o", "out.onnx", *SINGLE)
    result = onnx.load("out.onnx")
    assert operators(result) == operators(model)
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    assert_same_results(0.03, x=normal(3, 8))


@pytest.mark.parametrize("flags", [[], ["--convert-io"]])
def test_float32_goes_through_control_flow_and_fills(flags):
    model = build(
        """g (float16[8] x, int64 n) => (float16[8] y) {
             s = Shape(x)  step = ConstantOfShape <value = float16[1] {15360}> (s)
             y = Loop(n, , x) <body = b (int64 i, bool go, float16[8] v) => (bool on, float16[8] u)
               { on = Identity(go)  u = Add(v, step) }> }"""
    )
    _, result = edit("cast", model, *SINGLE, *flags)
    assert operators(result).get("Cast", 0) == (0 if flags else 2)
    x = np.full(8, 2048, np.float32 if flags else np.float16)  # Float16 cannot add 1 to this.
    assert models.run_model("out.onnx", x=x, n=np.array(4))[0].tolist() == [2052] * 8


def test_weights_that_are_only_stored_in_half_precision_are_widened():
    text = "g (float[2, 8] x) => (float[2, 8] y) { c = Cast <to = 1> (w)  y = MatMul(x, c) }"
    _, result = edit("cast", build(text, w=normal(8, 8, dtype=np.float16)), *SINGLE)
    assert operators(result) == {"MatMul": 1}
    assert_same_results(x=normal(2, 8))


@pytest.mark.parametrize(
    ("dtype", "flags"), [("float", [*HALF, "--convert-io"]), ("float16", SINGLE)]
)
def test_an_input_may_have_a_default(dtype, flags):
    model = build(
        f"""g ({dtype}[8, 8] x, {dtype}[8, 8] w) => ({dtype}[8, 8] y, {dtype}[8, 8] w) {{
              a = MatMul(x, w)  y = Add(a, w) }}""",
        w=np.eye(8, dtype=np.float32 if dtype == "float" else np.float16),
    )
    _, result = edit("cast", model, *flags)
    assert names(result.graph.input) == ["x", "w"]
    y, _ = models.run_model("out.onnx", x=np.ones((8, 8), np.float16))
    np.testing.assert_array_equal(y, 1 + np.eye(8))


def test_one_half_type_is_cast_to_the_other():
    edit("cast", dense(), "--to", "bf16")
    graftwork("cast", "out.onnx", "-o", "out.onnx", *HALF)
    assert models.load_arrays("out.onnx")["w"].dtype == np.float16
    assert_same_results(0.03, x=normal(3, 8))


def test_a_stripped_model_can_be_cast_and_then_reconstructed():
    graftwork("strip", save(dense()), "-o", "m.onnx")
    graftwork("cast", "m.onnx", "-o", "m.onnx", *HALF)
    graftwork("reconstruct", "m.onnx", "-o", "m.onnx")
    assert models.load_arrays("m.onnx")["w"].dtype == np.float16
    graftwork("run", "m.onnx", "--validate")


def test_an_if_with_a_constant_condition_is_inlined_for_float16():
    text = """g (float[2] x) => (float[2] y) { y = If(yes) <
        then_branch = a () => (float[2] t) { t = Neg(x) },
        else_branch = b () => (float[2] e) { e = Abs(x) }> }"""
    _, half = edit("cast", build(text, yes=True), *HALF)
    assert operators(half) == {"Cast": 2, "Neg": 1}
    assert models.run_model("out.onnx", x=np.float32([1, -2]))[0].tolist() == [-1, 2]
