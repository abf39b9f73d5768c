"""Small ONNX models to quantize, and what ONNX Runtime makes of them."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tests.support.models import build, run_model, save
from tests.support.programs import graftwork


def random(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def weight(*shape, seed=0, fan_in=64):
    return random(*shape, seed=seed) / np.float32(fan_in**0.5)


def product(matrix, opsets='"": 17'):
    kind = "float16" if matrix.dtype == np.float16 else "float"
    text = (
        f"g ({kind}[n, {len(matrix)}] x) => ({kind}[n, {matrix.shape[1]}] y) {{ y = MatMul(x, w) }}"
    )
    return build(text, opsets, w=matrix)


def transformer_block(sizes="n, 5"):
    """A norm, two products of one input, a sum with a bias, and a Gemm."""
    text = f"""g (float[{sizes}, 128] x) => (float[n, 16] y) {{
        normed = LayerNormalization(x, gain, shift)  q = MatMul(normed, wq)  k = MatMul(normed, wk)
        gate = Sigmoid(q)  mixed = Mul(gate, k)  o = MatMul(mixed, wo)  biased = Add(o, bias)
        mean = ReduceMean <axes = [1], keepdims = 0> (biased)
        y = Gemm <transB = 1> (mean, head, last) }}"""
    matrices = {name: weight(128, 128, seed=seed) for seed, name in enumerate(("wq", "wk", "wo"))}
    gain = np.where(np.arange(128) % 40 == 3, 30, 1).astype(np.float32)
    for name in ("wq", "wk"):
        matrices[name] /= gain[:, None]
    vectors = {"gain": gain, "shift": random(128), "bias": random(128, seed=1), "last": random(16)}
    return build(text, '"": 17', head=weight(16, 128), **matrices, **vectors)


def residual_network():
    """A stem with a pool, a block with a shortcut, a depthwise layer, and an upsampling one."""
    text = """g (float[n, 3, 16, 16] x) => (float[n, 8, 16, 16] y) {
        c0 = Conv <pads = [1, 1, 1, 1]> (x, w0, b0)  r0 = Relu(c0)
        pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r0)
        c1 = Conv <pads = [1, 1, 1, 1]> (pooled, w1)  n1 = BatchNormalization(c1, one, b0, b0, one)
        r1 = Clip(n1, low, high)  c2 = Conv(r1, w2, b0)  sum = Add(c2, pooled)  r2 = Relu(sum)
        c3 = Conv <group = 16, pads = [1, 1, 1, 1]> (r2, w3)
        y = ConvTranspose <strides = [2, 2]> (c3, w4) }"""
    shapes = [(16, 3, 3, 3), (16, 16, 3, 3), (16, 16, 1, 1), (16, 1, 3, 3), (16, 8, 2, 2)]
    kernels = {f"w{index}": weight(*shape, fan_in=32) for index, shape in enumerate(shapes)}
    bounds = {"low": np.float32(0), "high": np.float32(6), "one": np.ones(16, np.float32)}
    return build(text, '"": 13', b0=random(16) / 4, **kernels, **bounds)


NETWORKS = {
    "block": (transformer_block, (5, 128)),
    "residual": (residual_network, (3, 16, 16)),
}


def quantize(model, scheme, *flags, output="out.onnx", **samples):
    path = model if isinstance(model, str | Path) else save(model)
    if samples:
        np.savez("samples.npz", **samples)
        flags = (*flags, "--calibration", "samples.npz")
    report = graftwork("quantize", path, "-o", output, "--scheme", scheme, *flags)
    onnx.checker.check_model(output, full_check=True)
    return report


def distance(actual, expected):
    actual, expected = np.float64(actual), np.float64(expected)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def error_of(path="out.onnx", original="model.onnx", **inputs):
    pairs = zip(run_model(path, **inputs), run_model(original, **inputs), strict=True)
    return max(distance(*pair) for pair in pairs)


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def operators(path="out.onnx"):
    return Counter(node.op_type for node in all_nodes(onnx.load(path).graph))


def kernels(path="out.onnx"):
    """The operators that a default session really runs."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "optimized.onnx"
    onnxruntime.InferenceSession(str(path), options)
    return operators("optimized.onnx")


def precisions(report):
    return {entry["name"]: entry["precision"] for entry in report["quantized"]}


def reasons(report):
    return {entry["name"]: entry["reason"] for entry in report["left_dense"]}
