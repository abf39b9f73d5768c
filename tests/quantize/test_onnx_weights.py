"""Quantizing ONNX models with no samples."""

from pathlib import Path

import graftwork as gw
import numpy as np
import onnx
import pytest

from tests.quantize import papers
from tests.quantize.graphs import (
    NETWORKS,
    distance,
    error_of,
    kernels,
    operators,
    precisions,
    product,
    quantize,
    random,
    reasons,
    transformer_block,
    weight,
)
from tests.support.large_models import write_decoder
from tests.support.models import build, is_two_four, load_arrays, run_model, save
from tests.support.programs import GRAFTWORK, graftwork, measure, refusal

TENSORRT = ("--target", "tensorrt")


def matrix_in_use(width, dtype=np.float32):
    """What the runtime multiplies by. Rounding the rows of an identity changes nothing."""
    return run_model("out.onnx", x=np.eye(width, dtype=dtype))[0]


def by_extreme(matrix, group, half):
    """[inputs, outputs], where each group's largest magnitude gets the least code."""
    padded = np.pad(matrix.T.astype(np.float32), [(0, 0), (0, -len(matrix) % group)])
    groups = padded.reshape(len(padded), -1, group)
    extremes = np.take_along_axis(groups, np.abs(groups).argmax(-1)[..., None], -1)
    steps = (extremes / -half).astype(matrix.dtype).astype(np.float32)
    values = np.clip(np.round(groups / steps), -half, half - 1) * steps
    return values.reshape(len(padded), -1)[:, : len(matrix)].T


@pytest.mark.parametrize(("scheme", "half"), [("w4a16", 8), ("W8A16", 128)])
@pytest.mark.parametrize(
    ("shape", "group", "dtype"),
    [
        ((256, 48), 32, np.float32),
        ((200, 33), 64, np.float32),
        ((5, 3), 16, np.float32),
        ((512, 70), 256, np.float32),
        ((384, 40), 128, np.float16),
    ],
)
def test_blocks_hold_the_nearest_values(scheme, half, shape, group, dtype):
    matrix = random(*shape, dtype=dtype)
    report = quantize(product(matrix), scheme, "--group-size", group)
    assert kernels()["MatMulNBits"] == 1
    expected = by_extreme(matrix, group, half)
    assert distance(matrix_in_use(shape[0], dtype), expected) < (
        1e-3 if dtype == np.float16 else 1e-5
    )
    assert report["quantized"][0]["relative_error"] == pytest.approx(
        distance(expected, matrix), 1e-3
    )


@pytest.mark.parametrize("shape", [(96, 20), (1120, 7)])
def test_zero_points(shape):
    matrix = random(*shape) + 1
    quantize(product(matrix), "w4a16_asym")
    assert distance(matrix_in_use(shape[0]), papers.nearest(matrix.T, 32).T) < 1e-3


@pytest.mark.parametrize("flags", [(), TENSORRT], ids=["onnxruntime", "tensorrt"])
@pytest.mark.parametrize("scheme", ["w4a16", "w8a16"])
@pytest.mark.slow
def test_a_matrix_of_several_strips_is_the_same_in_any_order_and_on_any_threads(scheme, flags):
    matrix = np.resize(random(100_003), (1664, 8300))
    quantize(product(matrix), scheme, *flags, "--threads", 1)
    text = "g (float[n, 1664] x) => (float[n, 8300] y) { v = Transpose(w)  y = MatMul(x, v) }"
    turned = save(build(text, '"": 17', w=matrix.T.copy()), "turned.onnx")
    quantize(turned, scheme, *flags, "--threads", 5, output="other.onnx")
    one, other = load_arrays("out.onnx"), load_arrays("other.onnx")
    assert {name: x.tobytes() for name, x in one.items()} == {
        name: x.tobytes() for name, x in other.items()
    }
    assert error_of(x=random(3, 1664)) < (0.13 if scheme == "w4a16" else 0.015)


@pytest.mark.parametrize("scheme", ["w8a16", "w8a8", "w4a16"])
@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ("Gemm <alpha = 0.5, beta = 2.0> (x, w, c)", [(6, 64), (64, 8), (6, 1)]),
        ("Gemm <transA = 1, transB = 1> (x, w, c)", [(64, 6), (8, 64), (8,)]),
        ("Gemm <transA = 1> (w, x, c)", [(64, 6), (64, 8), (6,)]),
        ("MatMul(w, x)", [(2, 64, 6), (8, 64), ()]),
        ("MatMul(x, w)", [(64,), (64, 8), ()]),
        ("Conv <group = 2> (x, w, c)", [(2, 8, 9), (6, 4, 3), (6,)]),
        ("ConvTranspose <group = 2> (x, w, c)", [(2, 8, 4, 4), (8, 3, 2, 2), (6,)]),
    ],
)
@pytest.mark.parametrize("samples", [False, True])
def test_each_form_of_a_layer(scheme, node, shapes, samples):
    x, w, c = (random(*shape) for shape in shapes)
    sizes = ", ".join(map(str, x.shape))
    model = build(f"g (float[{sizes}] x) => (float[] y) {{ y = {node} }}", '"": 11', w=w, c=c)
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("y", 1, run_model(save(model), x=x)[0].shape)
    )
    report = quantize(model, scheme, **({"x": random(40, *x.shape)} if samples else {}))
    assert list(precisions(report)) == ["w"]
    assert 0 < error_of(x=x) < (0.15 if scheme == "w4a16" else 0.025)


@pytest.mark.parametrize("sizes", ["n, 5", "4, 5"])
def test_dynamic_inputs_get_integer_kernels_at_fixed_sizes_too(sizes):
    report = quantize(transformer_block(sizes), "w8a8")
    assert set(precisions(report).values()) == {"w8a8-dynamic"}
    ran = kernels()
    assert ran["MatMulIntegerToFloat"] + ran["DynamicQuantizeMatMul"] == 4
    assert operators()["DynamicQuantizeLinear"] == 3
    assert error_of(x=random(4, 5, 128)) < 0.1


@pytest.mark.parametrize("scheme", ["w4a16", "w8a8", "fp8"])
def test_a_convolution_without_a_kernel_is_only_stored_small(scheme):
    make, shape = NETWORKS["residual"]
    report = quantize(make(), scheme)
    assert set(precisions(report).values()) == {"fp8a16" if scheme == "fp8" else "w8a16"}
    assert kernels() == kernels("model.onnx")
    assert error_of(x=random(2, *shape)) < (0.08 if scheme == "fp8" else 0.02)


TIED = """g (int64[n] tokens, int64[n] position_ids) => (float[n, 300] y) {
    rows = Gather(table, tokens)  angles = Gather(cosines, position_ids)  h = Mul(rows, angles)
    head = Transpose(table)  y = MatMul(h, head) }"""


@pytest.mark.parametrize(("scheme", "limit"), [("w4a16", 0.15), ("w8a16", 0.015)])
def test_a_tied_table_is_stored_once_and_one_of_positions_stays(scheme, limit):
    model = build(TIED, '"": 17', table=random(300, 64), cosines=random(400, 64))
    quantize(model, scheme)
    assert {name for name, x in load_arrays("out.onnx").items() if x.size > 2} == {
        "cosines",
        "table_quantized",
        "table_scale",
    }
    assert operators()["GatherBlockQuantized"] == 1
    assert error_of(tokens=np.array([0, 299, -5]), position_ids=np.arange(3)) < limit


def test_a_weight_that_is_listed_as_an_input_is_quantized():
    model = product(random(64, 8))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [64, 8])
    )
    assert "inputs too" in quantize(model, "w8a16")["warnings"][0]
    assert 0 < error_of(x=random(2, 64)) < 0.02


def test_a_weight_of_two_branches_and_a_function_is_stored_once():
    text = """g (float[n, 64] x, bool c) => (float[n, 64] y) {
        h = If(c) <then_branch = a () => (float[n, 64] t) { t = MatMul(x, w) },
                   else_branch = b () => (float[n, 64] e) { m = Neg(x)  e = MatMul(m, w) }>
        y = local.Dense(h, w) }
        <domain: "local", opset_import: ["": 21]> Dense (x, v) => (y) { y = MatMul(x, v) }"""
    quantize(build(text, w=weight(64, 64)), "w8a16")
    assert set(load_arrays("out.onnx")) == {"w_quantized", "w_scale"}
    assert operators()["MatMulNBits"] == 3
    assert max(error_of(x=random(3, 64), c=np.array(c)) for c in (True, False)) < 0.02


def test_choosing_layers():
    path = save(transformer_block())
    assert set(precisions(quantize(path, "w4a16", "--targets", "w?", "--ignore", "wk"))) == {
        "wq",
        "wo",
    }
    report = quantize(path, "w4a16", "--ignore", "Gemm", "typo")
    assert reasons(report) == {"head": "it was not selected"}
    assert "'typo' matches no" in report["warnings"][0]
    assert "'typo' matches no" in refusal(
        "quantize", path, "-o", "x.onnx", "--scheme", "w4a16", "--targets", "typo"
    )


@pytest.mark.parametrize("flags", [(), TENSORRT], ids=["onnxruntime", "tensorrt"])
def test_two_of_four_survives(flags):
    steps = ["--step", "prune", "--step", " ".join(["quantize --scheme w4a16", *flags])]
    graftwork("pipeline", save(product(random(128, 16))), "-o", "out.onnx", *steps)
    assert is_two_four(matrix_in_use(128).round(4), 0)


@pytest.mark.parametrize("scheme", ["w4a16", "w8a8"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_weight_that_is_not_finite_is_named(scheme, value):
    matrix = random(256, 64)
    matrix[200, 3] = value
    line = refusal("quantize", save(product(matrix)), "-o", "out.onnx", "--scheme", scheme)
    assert "'w'" in line and ("NaN" if np.isnan(value) else "infinity") in line
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("scheme", ["w4a16", "w4a16-asym", "w8a8"])
def test_zeros_and_tiny_values_stay_finite(scheme, dtype):
    matrix = random(64, 4) * np.float32([0, 1e-7, 1e-30, 1e4])
    quantize(product(matrix.astype(dtype)), scheme)
    result = matrix_in_use(64, dtype)
    assert not result[:, 0].any() and distance(result[:, 3], matrix[:, 3]) < 0.1
    assert np.abs(result[:, 1:3]).max() < 1e-6


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--scheme nvfp4a16", "none of the schemes for ONNX models"),
        ("--scheme w4a16 --group-size 48", "takes 16, 32"),
        ("--scheme w8a8 --group-size 32", "does not apply"),
        ("--scheme w4a16-asym --target tensorrt", "no zero points"),
        ("--scheme w8a8 --target tensorrt", "--calibration"),
        ("--scheme w4a16 --method gptq", "--calibration"),
        ("--scheme w4a16 --max-error 0.1", "--calibration"),
        ("--scheme w8a8 --method gptq awq", "'awq' does not fit"),
    ],
)
def test_wrong_usage(flags, words):
    path = save(product(random(64, 4)))
    assert words in refusal("quantize", path, "-o", "out.onnx", *flags.split(), status=2)


def test_nothing_to_quantize_is_an_error():
    def line(path):
        return refusal("quantize", path, "-o", "again.onnx", "--scheme", "w4a16")

    quantize(product(random(64, 4)), "w4a16")
    assert "quantized already" in line("out.onnx")
    graftwork("strip", "model.onnx", "-o", "stripped.onnx")
    assert "is stripped" in line("stripped.onnx")
    text = "g (float[n, 8] x) => (float[n, 8] y) { v = Abs(w)  y = MatMul(x, v) }"
    assert "graftwork fold" in line(save(build(text, w=random(8, 8))))


def test_python_gives_the_same_model():
    quantize(transformer_block(), "w4a16")
    gw.load("model.onnx").quantize(scheme="w4a16").save("python.onnx")
    assert Path("python.onnx").read_bytes() == Path("out.onnx").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), TENSORRT], ids=["onnxruntime", "tensorrt"])
def test_memory_does_not_follow_the_weights(flags):
    path = write_decoder(Path("large.onnx"), 4, 32000, transposed=False)
    result = measure([GRAFTWORK, "quantize", path, "-o", "out.onnx", "--scheme", "w4a16", *flags])
    assert result.status == 0 and result.peak_mib < 128
