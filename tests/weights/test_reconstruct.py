"""reconstruct: proxy weights that a runtime can use."""

import hashlib
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.support import models
from tests.support.models import (
    from_nodes,
    integers,
    linear,
    load_arrays,
    load_tensors,
    normal,
    save,
)
from tests.support.programs import graftwork, polygraphy, refusal

DTYPES = sorted(set(TensorProto.DataType.values()) - {0})
CAN_BE_SPARSE = set(DTYPES) - {
    TensorProto.STRING,
    TensorProto.COMPLEX64,
    TensorProto.COMPLEX128,
    TensorProto.FLOAT8E8M0,
}
NETWORK = """g (float[1, 8, 4, 4] x) => (float[1, 12] y) {
    a = Conv(x, conv, bias)
    b = Flatten(a)
    y = MatMul(b, fc)
}"""


def network():
    return models.build(
        NETWORK,
        '"": 17',
        conv=models.pruned(normal(4, 8, 3, 3), 1),
        bias=normal(4),
        fc=normal(16, 12),
    )


def stripped_by_hand(dtype, shape, marker):
    model = from_nodes("y = MatMul(x, w)")
    model.graph.initializer.add(
        name="w", data_type=dtype, dims=shape, raw_data=b"", doc_string=marker
    )
    return save(model)


def rebuild(model, *flags):
    graftwork("strip", save(model), "-o", "s.onnx")
    graftwork("reconstruct", "s.onnx", "-o", "r.onnx", *flags)
    return load_arrays("r.onnx")


@pytest.mark.parametrize("shape", [(), (3,), (64, 33), (0, 4)], ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=TensorProto.DataType.Name)
@pytest.mark.slow
def test_every_dtype_and_rank(dtype, shape):
    """Polygraphy crashes on scalars and the newer types, and wraps unsigned values round."""
    graftwork("reconstruct", stripped_by_hand(dtype, shape, "TRT_WEIGHTLESS/"), "-o", "r.onnx")
    tensor = load_tensors("r.onnx")["w"]
    onnx.checker.check_tensor(tensor)
    array = onnx.numpy_helper.to_array(tensor)
    assert (array.shape, tensor.data_type, tensor.doc_string) == (shape, dtype, "")
    if array.size > 1000 and dtype != TensorProto.STRING:
        numbers = array.real.astype(np.float64)
        assert np.abs(numbers).max() < 256
        assert len(np.unique(numbers)) > 1


@pytest.mark.parametrize("dtype", DTYPES, ids=TensorProto.DataType.Name)
def test_marked_weights_come_back_two_four(dtype):
    path = stripped_by_hand(dtype, (64, 33), "TRT_WEIGHTLESS/SPARSE_2_4")
    report = graftwork("reconstruct", path, "-o", "r.onnx")
    if dtype in CAN_BE_SPARSE:
        array = load_arrays("r.onnx")["w"]
        assert models.is_two_four(array, 0)
        assert not models.is_two_four(array[:, :32], 1)
    else:
        assert "stays dense" in report["warnings"][0]


def test_an_unknown_dtype_is_an_error():
    error = refusal("reconstruct", stripped_by_hand(99, (4, 4), "TRT_WEIGHTLESS/"), "-o", "r.onnx")
    assert "tensor 'w'" in error


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.float64])
def test_values_suit_their_role(dtype):
    nodes = """a = Conv(x, conv)
        b = BatchNormalization(a, gain, bias, mean, variance)
        y = MatMul(b, fc)"""
    vectors = {name: normal(64, dtype=dtype) for name in ("gain", "bias", "mean", "variance")}
    model = from_nodes(
        nodes, conv=normal(64, 32, 3, 3, dtype=dtype), fc=normal(2048, 10, dtype=dtype), **vectors
    )
    arrays = {name: array.astype(np.float64) for name, array in rebuild(model).items()}
    assert arrays["conv"].var() == pytest.approx(1 / (32 * 3 * 3), rel=0.05)
    assert arrays["fc"].var() == pytest.approx(1 / 2048, rel=0.05)
    for name, middle in {"gain": 1, "variance": 1, "bias": 0, "mean": 0}.items():
        assert np.abs(arrays[name] - middle).max() < 0.11
    assert not np.array_equal(arrays["bias"], arrays["mean"])


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"),
    [
        (np.int8, 0.002, 0),
        (np.uint8, 0.002, 100),
        (ml_dtypes.int4, 0.02, 0),
        (ml_dtypes.float8_e4m3fn, 0.001, 0),
    ],
)
def test_quantized_weights_are_scaled_by_fan_in_once_dequantized(dtype, scale, zero):
    model = from_nodes(
        "d = DequantizeLinear(w, s, z)\n y = MatMul(x, d)",
        w=integers(256, 64, dtype=dtype, low=1),
        s=np.float32(scale),
        z=np.array(zero, dtype),
    )
    real = (rebuild(model)["w"].astype(np.float64) - zero) * scale
    assert real.var() == pytest.approx(1 / 256, rel=0.15)
    assert abs(real.mean()) < 0.003


def test_a_variance_that_is_folded_into_a_matrix_is_positive():
    nodes = "s = Sqrt(variance)\n d = Div(w, s)\n y = MatMul(x, d)"
    assert rebuild(from_nodes(nodes, variance=normal(64), w=normal(8, 64)))["variance"].min() > 0


def test_the_variance_of_a_normalized_constant_is_positive():
    nodes = "n = BatchNormalization(w, gain, gain, gain, v)\n y = MatMul(x, n)"
    model = from_nodes(nodes, w=normal(8, 64), gain=normal(64), v=normal(64))
    assert rebuild(model)["v"].min() > 0


def test_a_variance_under_a_square_root_is_positive():
    nodes = "e = Add(variance, eps)\n s = Sqrt(e)\n n = Neg(s)\n y = Add(x, n)"
    assert rebuild(from_nodes(nodes, variance=normal(64), eps=np.float32(0)))["variance"].min() > 0


def test_the_seed_alone_decides_the_bytes():
    model = linear(normal(512, 600))
    first = rebuild(model, "--threads", 1)["w"]
    models.assert_same_bits(rebuild(model, "--threads", 5, "--seed", 0)["w"], first)
    assert (
        abs(np.corrcoef(rebuild(model, "--seed", 1)["w"].flatten(), first.flatten())[0, 1]) < 0.01
    )
    # Pinned, so that a change to the generator cannot go unnoticed.
    assert hashlib.sha256(first.tobytes()).hexdigest()[:16] == "5adf2b203d2cb0ad"


def test_markers_go_and_doc_strings_return():
    model = network()
    model.doc_string = "The model."
    model.graph.initializer[0].doc_string = "A kernel / with a slash."
    graftwork("strip", save(model), "-o", "s.onnx")
    assert load_tensors("s.onnx")["conv"].doc_string == "TRT_WEIGHTLESS/SPARSE_2_4"
    graftwork("surgeon", "weight-reconstruct", "s.onnx", "-o", "r.onnx")
    result = onnx.load("r.onnx")
    for tensor, original in zip(result.graph.initializer, model.graph.initializer, strict=True):
        tensor.raw_data = original.raw_data
    assert result == model

    report = graftwork("reconstruct", "r.onnx", "-o", "again.onnx")
    assert report["warnings"] == ["the model has no stripped weights"]
    assert Path("again.onnx").read_bytes() == Path("r.onnx").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("stripper", ["graftwork", "polygraphy"])
def test_each_tool_reads_the_others_stripped_file(stripper):
    first, second = (graftwork, polygraphy) if stripper == "graftwork" else (polygraphy, graftwork)
    first("surgeon", "weight-strip", save(network()), "-o", "s.onnx")
    second("surgeon", "weight-reconstruct", "s.onnx", "-o", "r.onnx")
    arrays = load_arrays("r.onnx")
    assert models.is_two_four(arrays["conv"], 1)
    assert not models.is_two_four(arrays["fc"], 0)
    assert np.isfinite(models.run_model("r.onnx", x=normal(1, 8, 4, 4))[0]).all()


def test_indices_that_polygraphy_stripped_come_back_in_range():
    text = "g (float[2] x) => (float[2048] y) { y = Gather(x, indices) }"
    save(models.build(text, indices=np.arange(2048) % 2))
    polygraphy("surgeon", "weight-strip", "model.onnx", "-o", "s.onnx")
    assert graftwork("reconstruct", "s.onnx", "-o", "r.onnx")["reconstructed"][0]["role"] == "index"
    assert models.run_model("r.onnx", x=normal(2))[0].shape == (2048,)


def test_values_that_polygraphy_marked_but_left_are_kept():
    weight = normal(8, 8)
    model = linear(weight)
    model.graph.initializer[0].CopyFrom(
        helper.make_tensor("w", TensorProto.FLOAT, [8, 8], weight.flatten())
    )
    polygraphy("surgeon", "weight-strip", save(model), "-o", "s.onnx")
    assert "still had values" in graftwork("reconstruct", "s.onnx", "-o", "r.onnx")["warnings"][0]
    assert onnx.load("r.onnx") == model
