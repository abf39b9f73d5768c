"""TensorRT-RTX builds what is quantized for it, and the newest ONNX Runtime runs every result."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from tests.engines.exported_models import export
from tests.quantize import peer
from tests.quantize.graphs import (
    NETWORKS,
    all_nodes,
    error_of,
    kernels,
    operators,
    precisions,
    product,
    quantize,
    random,
)
from tests.support.models import load_arrays, save
from tests.support.programs import NEWEST_LIBRARY, graftwork, run

TENSORRT = ("--target", "tensorrt")


@pytest.fixture
def assert_builds(tensorrt):
    def check(path, **inputs):
        assert graftwork("check", path, *TENSORRT)["refused"] == []
        assert tensorrt.call("builds", Path(path).read_bytes(), inputs)

    return check


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("scheme", "limit"), [("w8a8", 0.06), ("fp8", 0.15), ("w8a16", 0.1), ("w4a16", 0.3)]
)
@pytest.mark.parametrize("casting", ["never", "before", "after"])
def test_each_scheme_builds(assert_builds, network, scheme, limit, casting):
    make, shape = NETWORKS[network]
    np.savez("samples.npz", x=random(80, *shape))
    steps = [f"quantize --scheme {scheme} --target tensorrt --calibration samples.npz"]
    if casting != "never":
        steps.insert(casting == "after", "cast --to fp16")
    flags = [word for step in steps for word in ("--step", step)]
    graftwork("pipeline", save(make()), "-o", "out.onnx", *flags)
    x = random(2, *shape, seed=1)
    assert_builds("out.onnx", x=x)
    assert error_of(x=x) < limit


def test_the_placement_is_tensorrt_s():
    make, shape = NETWORKS["residual"]
    quantize(make(), "w8a8", *TENSORRT, x=random(20, *shape))
    nodes, arrays = list(all_nodes(onnx.load("out.onnx").graph)), load_arrays("out.onnx")
    makers = {node.output[0]: node.op_type for node in nodes}
    for node in nodes:
        sources = [makers.get(name) for name in node.input]
        if node.op_type.startswith("Conv"):
            assert sources in (2 * ["DequantizeLinear"], [*2 * ["DequantizeLinear"], None])
        elif node.op_type == "Add":
            assert sources == ["Conv", "DequantizeLinear"]
        elif node.op_type.endswith("Linear"):
            scale, zero = (arrays[name] for name in node.input[1:])
            assert (scale > 0).all() and zero.dtype == np.int8 and not zero.any()
    assert operators()["QuantizeLinear"] == 5


@pytest.mark.parametrize(
    ("shape", "precision"),
    [((256, 8), "w4a16/128"), ((192, 8), "w4a16/64"), ((100, 8), "w8a16"), ((128, 7), "w8a16")],
)
def test_a_matrix_that_fits_no_block_gets_8_bits(assert_builds, shape, precision):
    assert precisions(quantize(product(random(*shape)), "w4a16", *TENSORRT)) == {"w": precision}
    assert_builds("out.onnx", x=random(2, shape[0]))


def test_4_bits_are_those_of_the_runtime_s_quantizer():
    quantize(product(random(256, 64)), "w4a16")
    theirs = MatMulNBitsQuantizer(
        onnx.load("model.onnx"), block_size=32, is_symmetric=True, accuracy_level=4
    )
    theirs.process()
    theirs.model.save_model_to_file("theirs.onnx")
    assert error_of("out.onnx", "theirs.onnx", x=random(8, 256)) < 1e-5


def optimized(path):
    return graftwork(
        "optimize", path, "-o", "ready.onnx", *TENSORRT, "--onnxruntime-lib", NEWEST_LIBRARY
    )


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("kind", ["QDQ", "QOperator"])
@pytest.mark.parametrize("codes", [QuantType.QInt8, QuantType.QUInt8])
def test_symmetric_quantization_becomes_tensorrt_s(assert_builds, network, kind, codes):
    """The runtime centres uint8 on 128 only for values of both signs."""
    make, shape = NETWORKS[network]
    x = random(8, *shape)
    layers = ["MatMul", "Gemm"] if network == "block" else ["Conv"]
    options = {"activation_type": codes, "weight_type": codes, "op_types_to_quantize": layers}
    extra = {"ActivationSymmetric": True, "WeightSymmetric": True}
    peer.quantize(save(make()), "theirs.onnx", kind, [{"x": x}], extra_options=extra, **options)
    assert optimized("theirs.onnx")["refused"] == []
    assert_builds("ready.onnx", x=x)
    assert error_of("ready.onnx", "theirs.onnx", x=x) < 0.03


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("scheme", ["w4a16", "w4a16-asym", "fp8"])
def test_the_runtime_s_weights_become_tensorrt_s(assert_builds, network, scheme):
    make, shape = NETWORKS[network]
    quantize(make(), scheme)
    assert optimized("out.onnx")["refused"] == []
    assert_builds("ready.onnx", x=random(2, *shape))
    for name in ("out", "ready"):
        graftwork("dequantize", f"{name}.onnx", "-o", f"{name}-float.onnx")
    assert error_of("out-float.onnx", "ready-float.onnx", x=random(2, *shape)) < 1e-5


@pytest.mark.parametrize("scheme", ["w4a16", "w4a16-asym"])
def test_a_short_last_block_is_cut_or_refused(assert_builds, scheme):
    quantize(product(random(80, 48)), scheme)
    assert optimized("out.onnx")["refused"] == []
    assert_builds("ready.onnx", x=random(2, 80))
    assert error_of("ready.onnx", "out.onnx", x=random(2, 80)) < 0.02
    quantize(product(random(70, 48)), scheme)
    assert optimized("out.onnx")["refused"]


def test_an_int8_convolution_stays_small_for_tensorrt():
    quantize(NETWORKS["residual"][0](), "w8a16")
    optimized("out.onnx")
    assert operators("ready.onnx")["DequantizeLinear"] == 3  # The two tiny ones are folded.


def test_check_says_why_zero_points_cannot_be_converted():
    make, shape = NETWORKS["residual"]
    peer.quantize(save(make()), "theirs.onnx", "QDQ", [{"x": random(8, *shape)}])
    result = run("check", "theirs.onnx", *TENSORRT)
    assert result.returncode == 1 and "`graftwork dequantize`" in result.stdout
    assert optimized("theirs.onnx")["refused"]


MODELS = [
    ("minilm", "dynamo-23"),
    ("resnet", "torchscript"),
    ("dinov2", "torchscript"),
    ("whisper_encoder", "dynamo"),
]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt"])
@pytest.mark.parametrize(
    ("name", "exporter"), MODELS if os.environ.get("ALL_EXPORTS") else MODELS[:1]
)
def test_a_real_model(assert_builds, name, exporter, target):
    path, inputs = export(name, exporter)
    samples = {port: np.concatenate([x, x[::-1], x]) for port, x in inputs.items()}
    flags = ["--target", target, "--batch-size", 2, "--onnxruntime-lib", NEWEST_LIBRARY]
    report = quantize(path, "w8a8", *flags, **samples)
    assert error_of("out.onnx", path, **inputs) == pytest.approx(report["output_error"], 0.3)
    assert report["quantized_share"] > 0.6
    if target == "tensorrt":
        assert optimized("out.onnx")["refused"] == []
        assert_builds("ready.onnx", **inputs)
    else:
        ran = kernels()
        layers = [each for each in report["quantized"] if each["precision"] == "w8a8"]
        assert ran["QLinearConv"] + ran["MatMulIntegerToFloat"] == len(layers)
