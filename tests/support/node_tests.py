"""The onnx package's node tests as models with no inputs, whose answers are stored."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from tests.support.programs import run

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"


@dataclass(frozen=True)
class Outcome:
    name: str
    is_whole: bool
    fault: str | None


def as_constant(port: onnx.ValueInfoProto, path: Path, graph: onnx.GraphProto) -> None:
    """A sequence or an optional is built from initializers by a node."""
    kind = port.type.WhichOneof("value")
    if kind == "tensor_type":
        graph.initializer.append(onnx.load_tensor(path))
        graph.initializer[-1].name = port.name
        return
    message = onnx.SequenceProto() if kind == "sequence_type" else onnx.OptionalProto()
    message.ParseFromString(path.read_bytes())
    steps = ["SequenceConstruct"] if kind == "sequence_type" else ["Optional"]
    if kind == "optional_type" and message.HasField("sequence_value"):
        message, steps = message.sequence_value, ["SequenceConstruct", "Optional"]
    tensors = message.tensor_values if "SequenceConstruct" in steps else [message.tensor_value]
    names = [f"{port.name}_{index}" for index in range(len(tensors))]
    for name, tensor in zip(names, tensors, strict=True):
        graph.initializer.append(tensor)
        graph.initializer[-1].name = name
    for index, step in enumerate(steps):
        output = port.name if step == steps[-1] else f"{port.name}_sequence"
        graph.node.insert(index, onnx.helper.make_node(step, names, [output]))
        names = [output]


def runnable_cases(
    is_chosen: Callable[[str], bool] = bool,
) -> Iterator[tuple[Path, onnx.ModelProto]]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for case in sorted(FOLDER.iterdir()):
        if not is_chosen(case.name):
            continue
        model = onnx.load(case / "model.onnx")
        for index, port in enumerate(model.graph.input):
            as_constant(port, case / "test_data_set_0" / f"input_{index}.pb", model.graph)
        del model.graph.input[:]
        model.ir_version = max(model.ir_version, 4)
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            session.run_with_ort_values(None, {})
        except Exception:  # The runtime has an exception class for each status.
            continue
        yield case, model


def find_fault(
    actual: onnx.TensorProto, expected: onnx.TensorProto, atol: float = 1e-7
) -> str | None:
    """With the tolerances of onnx's own test runner."""
    if (actual.data_type, actual.dims) != (expected.data_type, expected.dims):
        return "has another type or shape"
    got, wanted = numpy_helper.to_array(actual), numpy_helper.to_array(expected)
    if got.dtype.kind in "OUbiu":
        return None if np.array_equal(got, wanted) else "has other values"
    rtol = 2**-6 if actual.data_type == onnx.TensorProto.BFLOAT16 else 1e-3
    wide = np.complex128 if got.dtype.kind == "c" else np.float64
    close = np.allclose(got.astype(wide), wanted.astype(wide), rtol, atol, equal_nan=True)
    return None if close else f"is off by {np.abs(got.astype(wide) - wanted.astype(wide)).max()}"


def fold_case(case: Path, model: onnx.ModelProto, folder: Path) -> Outcome:
    path = folder / f"{case.name}.onnx"
    path.write_bytes(model.SerializeToString())
    result = run("fold", path, "-o", path)
    if result.returncode != 0:
        return Outcome(case.name, False, f"status {result.returncode}: {result.stderr}")
    graph = onnx.load(path).graph
    folded = {tensor.name: tensor for tensor in graph.initializer}
    for index, port in enumerate(graph.output):
        if port.name in folded:
            expected = onnx.load_tensor(case / "test_data_set_0" / f"output_{index}.pb")
            if fault := find_fault(folded[port.name], expected):
                return Outcome(case.name, not graph.node, f"'{port.name}' {fault}")
    return Outcome(case.name, not graph.node, None)


def is_in_sample(name: str) -> bool:
    """A fixed quarter of the names, or with ALL_NODE_TESTS=1 each."""
    return bool(os.environ.get("ALL_NODE_TESTS")) or zlib.crc32(name.encode()) % 4 == 0
