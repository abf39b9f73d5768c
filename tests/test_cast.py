"""cast to float16 and bfloat16."""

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


def test_constants_out_of_range_are_clamped_and_reported():
    weight = np.array([1e6, -7e4, np.inf, 1, 1e-12], np.float32)
    text = "g (float[5] x) => (float[5] y) { a = Add(x, w)  y = Max(a, eps) }"
    report, _ = edit("cast", build(text, w=weight, eps=np.float32(1e-12)), *HALF)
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


def test_unknown_operators_sequences_and_quantization_keep_float32():
    model = build(
        """g (float[8, 8] x) => (float[8, 8] y) <float[8, 8] b> {
             a = Neg(x)  b = com.microsoft.Gelu(a)  list = SequenceConstruct(b, x)
             c = SequenceAt(list, zero)  d = DequantizeLinear(q, scale)
             e = MatMul(c, d)  y = Neg(e) }""",
        zero=np.int64(0),
        q=models.integers(8, 8),
        scale=np.float32(0.1),
    )
    report, _ = edit("cast", model, *HALF, "--verify")
    assert report["converted_nodes"] == 2
    assert len(report["kept_fp32"]) == 5


def test_a_weight_that_both_precisions_use_is_stored_once():
    text = "g (float[64, 64] x) => (float[64, 64] y) { a = Add(x, w)  e = Exp(w)  y = Mul(a, e) }"
    _, result = edit("cast", build(text, w=normal(64, 64)), *HALF, "--verify")
    assert names(result.graph.initializer) == ["w"]


@pytest.mark.parametrize("opset", [11, 12])
def test_the_opset_is_raised_for_bfloat16(opset):
    model = build(
        """g (float[1, 2, 4, 4] x) => (float[1, 1, 4] y) {
             c = Conv(x, w)  a, b = Split <axis = 1> (c)  d = Sub(a, b)
             s = Squeeze <axes = [1]> (d)
             p = Softmax <axis = 2> (s)  y = ReduceMax <axes = [1]> (p) }""",
        opsets=f'"": {opset}',
        w=normal(2, 2, 1, 1),
    )
    report, result = edit("cast", model, "--to", "bf16", "--verify")
    assert (result.opset_import[0].version, dtypes(result)["c"]) == (22, TensorProto.BFLOAT16)
    assert "opset is now 22" in report["warnings"][0]
    assert "ran in float32" in graftwork("run", "out.onnx")["warnings"][0]
    model.graph.node[4].attribute[0].i = 1
    assert "needs opset 13" in refusal("cast", save(model), "-o", "o.onnx", "--to", "bf16")


def test_a_stripped_model_can_be_cast_and_then_reconstructed():
    graftwork("strip", save(dense()), "-o", "m.onnx")
    graftwork("cast", "m.onnx", "-o", "m.onnx", *HALF)
    graftwork("reconstruct", "m.onnx", "-o", "m.onnx")
    assert models.load_arrays("m.onnx")["w"].dtype == np.float16
    graftwork("run", "m.onnx", "--validate")


@pytest.mark.parametrize(
    ("nodes", "fill"),
    [
        ("n = ReduceL2(x)  c = Clip(n, eps)  s = Shape(x)  e = Expand(c, s)  y = Div(x, e)", 0),
        ("a = Add(x, epsilons)  y = Div(x, a)", 0),
        (
            "n = Size(x)  f = Cast <to = 1> (n)  t = ReduceSum(x)  m = Div(t, f)  y = Add(x, m)",
            0.25,
        ),
        ("n = Size(x)  f = Cast <to = 1> (n)  r = Sqrt(f)  y = Mul(x, r)", 0.25),
        ("m = Add(x, lowest)  y = Softmax(m)", -30),
    ],
)
def test_epsilons_areas_and_masks_survive_real_float16(nodes, fill):
    model = build(
        f"g (float[n, 256] x) => (float[n, 256] y) {{ {nodes} }}",
        eps=np.float32(1e-12),
        epsilons=np.full(256, 1e-12, np.float32),
        lowest=np.finfo(np.float32).min,
    )
    _, result = edit("cast", model, *HALF)
    x = np.full((256, 256), fill, np.float32)
    (actual,) = ReferenceEvaluator(result).run(None, {"x": x})
    np.testing.assert_allclose(actual, models.run_model("model.onnx", x=x)[0], 0.01)
