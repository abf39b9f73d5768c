"""dequantize on ONNX models: Graftwork's own, and those of ONNX Runtime's quantizer."""

import numpy as np
import onnx
import pytest

from tests.quantize import peer
from tests.quantize.graphs import NETWORKS, distance, error_of, operators, quantize, random
from tests.support.models import build, integers, load_arrays, run_model, save
from tests.support.programs import graftwork, refusal


def dequantize(path):
    report = graftwork("dequantize", path, "-o", "float.onnx")
    onnx.checker.check_model("float.onnx", full_check=True)
    assert not report["warnings"]
    assert not [
        op for op in operators("float.onnx") if "uantize" in op or "Integer" in op or op[0] == "Q"
    ]
    return report


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt"])
@pytest.mark.parametrize(
    ("scheme", "limit"), [("w8a8", 0.02), ("w8a16", 0.02), ("fp8", 0.08), ("w4a16", 0.3)]
)
def test_it_undoes_quantize(network, target, scheme, limit):
    make, shape = NETWORKS[network]
    quantized = quantize(make(), scheme, "--target", target, x=random(80, *shape))["quantized"]
    weights = {entry["name"] for entry in dequantize("out.onnx")["dequantized"]}
    assert weights >= {entry["name"] for entry in quantized}
    x = 3 * random(2, *shape, seed=1)  # Beyond the ranges.
    assert error_of("float.onnx", x=x) < limit
    if "a16" in scheme:
        assert error_of("float.onnx", "out.onnx", x=x) < 0.08  # The runtime rounds the inputs too.
    result = onnx.load("float.onnx")
    assert [opset.domain for opset in result.opset_import] == [""]
    assert not any(node.metadata_props for node in result.graph.node)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("kind", "extra"),
    [("QDQ", {}), ("QDQ", {"UseQDQContribOps": True}), ("QOperator", {}), ("dynamic", {})],
)
def test_it_undoes_the_runtime_s_quantizer(network, kind, extra):
    """That leaves out each Relu and Clip whose work a range does."""
    make, shape = NETWORKS[network]
    x = random(16, *shape)
    peer.quantize(
        save(make()),
        "theirs.onnx",
        kind,
        [{"x": x}],
        per_channel=kind == "QDQ",
        extra_options=extra,
    )
    dequantize("theirs.onnx")
    assert error_of("float.onnx", x=x) < min(error_of("theirs.onnx", x=x) + 0.01, 0.15)


@pytest.mark.parametrize(
    ("shape", "scales", "attributes"),
    [
        ((4, 6, 5), (), ""),
        ((4, 6, 5), (6,), "<axis = 1>"),
        ((4, 6, 5), (5,), "<axis = -1>"),
        ((4, 7, 5), (4, 3, 5), "<axis = 1, block_size = 3>"),
        ((700, 500), (700, 32), "<axis = 1, block_size = 16>"),
        ((700, 500), (22, 500), "<axis = 0, block_size = 32>"),
        ((700, 500), (700,), "<axis = 0>"),
    ],
)
def test_a_weight_gets_the_values_that_the_runtime_gives_it(shape, scales, attributes):
    sizes = ", ".join(map(str, shape))
    text = (
        f"g () => (float[{sizes}] y) {{ w = DequantizeLinear {attributes} (q, s, z)  y = Neg(w) }}"
    )
    parts = {"q": integers(*shape), "s": random(*scales), "z": integers(*scales, high=3)}
    dequantize(save(build(text, '"": 21', **parts)))
    (values,) = load_arrays("float.onnx").values()
    assert distance(-values, run_model("model.onnx")[0]) == 0


@pytest.mark.parametrize("scales", [(), (1,), (6,)])
@pytest.mark.parametrize("codes", [np.int8, np.uint8])
@pytest.mark.parametrize(("rounded", "limit"), [("w", 1e-6), ("x", 0.01)])
def test_a_pair_keeps_its_range_and_rounds_a_weight(scales, codes, rounded, limit):
    text = f"""g (float[4, 6, 5] x) => (float[4, 6, 5] y) {{
        q = QuantizeLinear({rounded}, s, z)  c = Cast <to = {2 if codes is np.uint8 else 3}> (q)
        d = DequantizeLinear(c, s, z)  y = Mul(d, {"w" if rounded == "x" else "x"}) }}"""
    steps = np.float32(0.002 + abs(random(*scales)) / 500)
    zeros = np.full(scales, 3, codes)
    dequantize(save(build(text, '"": 13', w=random(4, 6, 5), s=steps, z=zeros)))
    assert error_of("float.onnx", x=random(4, 6, 5, seed=1)) < limit


def test_a_float_model_passes_and_an_integer_one_is_refused():
    report = graftwork("dequantize", save(NETWORKS["block"][0]()), "-o", "out.onnx")
    assert report["warnings"] == ["the model is not quantized"]
    text = "g (uint8[2, 4] x) => (int32[2, 4] y) { y = MatMulInteger(x, w) }"
    path = save(build(text, w=integers(4, 4, dtype=np.int8)))
    assert "MatMulInteger that cannot be" in refusal("dequantize", path, "-o", "out.onnx")


@pytest.mark.slow
def test_a_very_large_matrix_keeps_its_layout():
    outputs = 1_100_000
    text = f"g (float[1, 64] x) => (float[1, {outputs}] y) {{ y = MatMul(x, w) }}"
    quantize(build(text, w=np.resize(random(1009), (64, outputs))), "w8a16")
    dequantize("out.onnx")
    assert set(operators("float.onnx")) == {"Transpose", "MatMul"}
    assert error_of("float.onnx", x=random(1, 64)) < 0.02
