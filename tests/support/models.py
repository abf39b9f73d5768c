"""Small models from ONNX's text syntax, and NumPy oracles for them."""

import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(3)

OPSETS = '"": 21, "local": 1, "trt": 1, "com.microsoft": 1'


def normal(*shape, dtype=np.float32):
    seed = zlib.crc32(repr(shape).encode())
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def integers(*shape, dtype=np.int8, low=-7, high=8):
    return np.random.default_rng(0).integers(low, high, size=shape).astype(dtype)


def int64(*values):
    return np.array(values, np.int64)


def build(text, opsets=OPSETS, **arrays):
    """A model from a graph, and perhaps functions, in text. The arrays become initializers."""
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]>\n{text}")
    for name, array in arrays.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def from_nodes(nodes, functions="", **arrays):
    """A model with a float input x and an output y, for tests that never run it."""
    return build(f"g (float[] x) => (float[] y) {{ {nodes} }}\n{functions}", **arrays)


def linear(weight):
    """y = x @ w, in the weight's own type."""
    model = from_nodes("y = MatMul(x, w)", w=weight)
    for port, size in zip((*model.graph.input, *model.graph.output), weight.shape, strict=True):
        dtype = model.graph.initializer[0].data_type
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, dtype, [1, size]))
    return model


def save(model, path="model.onnx", *, external=False):
    path = Path(path)
    if external:
        model = onnx.ModelProto.FromString(model.SerializeToString())
        location = path.name + ".data"
        onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=64)
    else:
        path.write_bytes(model.SerializeToString())
    return path


def tensors_of(model):
    """Every initializer and Constant's value, at any depth, by name."""
    found = {}
    pending = [model.graph, *model.functions]
    while pending:
        graph = pending.pop()
        found.update((tensor.name, tensor) for tensor in getattr(graph, "initializer", []))
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    pending.append(attribute.g)
                if attribute.HasField("t"):
                    found[node.output[0]] = attribute.t
    return found


def load_tensors(path):
    return tensors_of(onnx.load(path))


def load_arrays(path):
    return {name: numpy_helper.to_array(tensor) for name, tensor in load_tensors(path).items()}


def pruned(array, axis):
    """The two smallest magnitudes of each four along `axis` zeroed, the earlier one on a tie."""
    moved = np.moveaxis(array, axis, -1)
    groups = moved.reshape(-1, 4).copy()
    order = np.argsort(np.abs(groups.astype(np.float64)), axis=1, kind="stable")
    np.put_along_axis(groups, order[:, :2], 0, axis=1)
    return np.moveaxis(groups.reshape(moved.shape), -1, axis)


def is_two_four(array, axis):
    groups = np.moveaxis(array.astype(np.float64), axis, -1).reshape(-1, 4)
    return bool(((groups == 0).sum(axis=1) >= 2).all())


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert numpy_helper.from_array(actual).raw_data == numpy_helper.from_array(expected).raw_data


def run_model(path, **inputs):
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return session.run(None, inputs)


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def files_in(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
