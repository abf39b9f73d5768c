"""Large models, written without holding them in memory."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper


class DecoderWriter:
    """The matrices of a Llama-shaped decoder in float16, wired up without attention."""

    def __init__(self, data_path: Path, transposed: bool) -> None:
        self.data_path = data_path
        self.transposed = transposed
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        # Tensors are windows on one pool, since drawing a billion numbers takes too long.
        self.pool = np.random.default_rng(0).normal(0, 0.02, 1 << 22).astype(np.float16)
        data_path.write_bytes(b"")

    def weight(self, name: str, shape: list[int]) -> str:
        values = np.resize(self.pool[len(self.weights) :], shape)
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT16)
        tensor.data_location = TensorProto.EXTERNAL
        offset = self.data_path.stat().st_size
        place = {"location": self.data_path.name, "offset": offset, "length": values.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        with self.data_path.open("ab") as data:
            values.tofile(data)
        self.weights.append(tensor)
        return name

    def node(self, op: str, *inputs: str) -> str:
        output = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output]))
        return output

    def linear(self, name: str, source: str, inputs: int, outputs: int) -> str:
        if not self.transposed:
            return self.node("MatMul", source, self.weight(name, [inputs, outputs]))
        output = self.node("Gemm", source, self.weight(name, [outputs, inputs]))
        self.nodes[-1].attribute.append(helper.make_attribute("transB", 1))
        return output

    def layer(self, name: str, source: str, width: int) -> str:
        hidden, narrow = width * 11 // 4, width // 8
        normed = self.node("LayerNormalization", source, self.weight(f"{name}.norm", [width]))
        query = self.linear(f"{name}.q", normed, width, width)
        value = self.linear(
            f"{name}.v", self.linear(f"{name}.k", normed, width, narrow), narrow, width
        )
        mixed = self.linear(f"{name}.o", self.node("Add", query, value), width, width)
        gate = self.node("Sigmoid", self.linear(f"{name}.gate", mixed, width, hidden))
        gated = self.node("Mul", gate, self.linear(f"{name}.up", mixed, width, hidden))
        return self.node("Add", source, self.linear(f"{name}.down", gated, hidden, width))


def write_decoder(
    path: Path, layers: int, vocabulary: int, *, transposed: bool, width: int = 2048
) -> Path:
    """With `transposed`, matrices are stored [out, in] and summed over axis 1; else over axis 0."""
    writer = DecoderWriter(path.with_name(path.name + ".data"), transposed)
    value = writer.node("Gather", writer.weight("embedding", [vocabulary, width]), "tokens")
    for index in range(layers):
        value = writer.layer(f"layers.{index}", value, width)
    value = writer.linear("head", value, width, vocabulary)
    graph = helper.make_graph(
        writer.nodes,
        "decoder",
        [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["length"])],
        [helper.make_tensor_value_info(value, TensorProto.FLOAT16, ["length", vocabulary])],
        writer.weights,
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path
