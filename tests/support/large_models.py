"""Large models, written without holding them in memory."""

from __future__ import annotations

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto, helper
from safetensors.numpy import save_file


def random_pool() -> NDArray[np.float64]:
    """Tensors are windows on one pool, since drawing a billion numbers takes too long."""
    return np.random.default_rng(0).normal(0, 0.02, 1 << 22)


class DecoderWriter:
    """The matrices of a Llama-shaped decoder, wired up without attention."""

    def __init__(
        self, data_path: Path, transposed: bool, by_node: bool, dtype: DTypeLike = np.float16
    ) -> None:
        self.by_node = by_node
        self.data_path = data_path
        self.transposed = transposed
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.pool = random_pool().astype(dtype)
        self.data_type = helper.np_dtype_to_tensor_dtype(self.pool.dtype)
        data_path.write_bytes(b"")

    def weight(self, name: str, shape: list[int]) -> str:
        values = np.resize(self.pool[len(self.weights) :], shape)
        tensor = TensorProto(name=name, dims=shape, data_type=self.data_type)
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
        if self.by_node:
            weight = self.node("Transpose", self.weight(name, [outputs, inputs]))
            return self.node("MatMul", source, weight)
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
    path: Path,
    layers: int,
    vocabulary: int,
    *,
    transposed: bool,
    by_node: bool = False,
    width: int = 2048,
    dtype: DTypeLike = np.float16,
) -> Path:
    """With `transposed`, matrices are stored [out, in] and summed over axis 1; else over axis 0.

    A Gemm then transposes them, or with `by_node` a Transpose, which can be folded.
    """
    writer = DecoderWriter(path.with_name(path.name + ".data"), transposed, by_node, dtype)
    value = writer.node("Gather", writer.weight("embedding", [vocabulary, width]), "tokens")
    for index in range(layers):
        value = writer.layer(f"layers.{index}", value, width)
    value = writer.linear("head", value, width, vocabulary)
    graph = helper.make_graph(
        writer.nodes,
        "decoder",
        [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["length"])],
        [helper.make_tensor_value_info(value, writer.data_type, ["length", vocabulary])],
        writer.weights,
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def write_fused_projections(path: Path, layers: int, *, is_shuffled: bool) -> Path:
    """Each layer transposes one float16 matrix and splits it into query, key and value.

    With `is_shuffled`, a Gather reorders its rows in between, which no single view can say.
    """
    width = 2048
    writer = DecoderWriter(path.with_name(path.name + ".data"), transposed=True, by_node=True)
    order = np.random.default_rng(0).permutation(width)
    writer.weights.append(helper.make_tensor("order", TensorProto.INT64, [width], order))
    value = "x"
    for index in range(layers):
        fused = writer.node("Transpose", writer.weight(f"qkv{index}", [3 * width, width]))
        fused = writer.node("Gather", fused, "order") if is_shuffled else fused
        parts = [f"{name}{index}" for name in "qkv"]
        writer.nodes.append(helper.make_node("Split", [fused], parts, axis=1))
        value = writer.node("Sum", *(writer.node("MatMul", value, part) for part in parts))
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT16, [1, width]) for n in ("x", value))
    graph = helper.make_graph(writer.nodes, "projections", [x], [y], writer.weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def write_foldable_chain(path: Path, nodes: int) -> Path:
    """Two interleaved chains, of data and of constants, with some of all that fold removes."""
    graph = onnx.GraphProto(name="chain")
    for step in range(nodes // 8):
        data, constant, following = f"x{step}", f"c{step}", step + 1
        graph.node.extend(
            helper.make_node(op, inputs, [output])
            for op, inputs, output in [
                ("Cos", [constant], f"k{step}"),
                ("Transpose", [f"k{step}"], f"c{following}"),
                ("Identity", [data], f"i{step}"),
                ("Shape", [data], f"s{step}"),
                ("Reshape", [f"i{step}", f"s{step}"], f"r{step}"),
                ("Neg", [data], f"dead{step}"),
                ("Add", [f"r{step}", constant], f"a{step}"),
                ("Tanh", [f"a{step}"], f"x{following}"),
            ]
        )
    graph.initializer.append(helper.make_tensor("c0", TensorProto.FLOAT, [2, 2], [1, 2, 3, 4]))
    return write_chain(path, graph, f"x{nodes // 8}")


def write_spelled_out_chain(path: Path, nodes: int) -> Path:
    """Blocks with a norm, attention and a GELU as an exporter writes them, and needless views."""
    block = """square = Pow(x, two)  mean = ReduceMean <axes = [-1]> (square)  sum = Add(mean, tiny)
        size = Sqrt(sum)  q = Div(x, size)  again = Div(x, size)
        k = Transpose <perm = [0, 2, 1]> (again)  scores = MatMul(q, k)  shares = Softmax(scores)
        mixed = MatMul(shares, q)  shape = Shape(mixed)  flat = Flatten(mixed)
        back = Reshape(flat, shape)  wide = Cast <to = 11> (back)  h = Cast <to = 1> (wide)
        scaled = Div(h, root)  curve = Erf(scaled)  gate = Add(curve, one)  gated = Mul(h, gate)
        y = Mul(gated, half)"""
    constants = {"two": 2, "tiny": 1e-5, "root": 2**0.5, "one": 1, "half": 0.5}
    steps = onnx.parser.parse_graph(f"g () => () {{ {block} }}").node
    graph = onnx.GraphProto(name="chain")
    for step in range(nodes // len(steps)):
        for node in steps:
            graph.node.append(node)
            for names in (graph.node[-1].input, graph.node[-1].output):
                names[:] = [name if name in constants else f"{name}{step}" for name in names]
        graph.node[-1].output[0] = f"x{step + 1}"
    graph.initializer.extend(
        helper.make_tensor(name, TensorProto.FLOAT, [], [value])
        for name, value in constants.items()
    )
    return write_chain(path, graph, f"x{nodes // len(steps)}")


def write_silu_chain(path: Path, nodes: int) -> Path:
    """A SiLU and two other nodes, over and over."""
    graph = onnx.GraphProto(name="chain")
    for step in range(nodes // 4):
        graph.node.extend(
            helper.make_node(op, inputs, [output], f"{op}_{step}")
            for op, inputs, output in [
                ("Sigmoid", [f"x{step}"], f"s{step}"),
                ("Mul", [f"x{step}", f"s{step}"], f"m{step}"),
                ("Tanh", [f"m{step}"], f"t{step}"),
                ("Add", [f"t{step}", "x0"], f"x{step + 1}"),
            ]
        )
    return write_chain(path, graph, f"x{nodes // 4}")


PAIR_PATTERN = '<opset_import: ["": 17]> Pair (x, z) => (a, b) { a = Relu(x)  b = Sub(a, z) }'


def write_long_pairs(path: Path, nodes: int, layout: str) -> Path:
    """Places for PAIR_PATTERN whose two nodes lie far apart.

    In a "u-net", each would close a cycle. Two "towers" are joined level by level, so none would.
    In "crossed" towers, each in one tower would together with any in the other.
    """
    graph = onnx.GraphProto(name=layout)
    levels = nodes // 4

    def add(op: str, inputs: list[str], output: str) -> str:
        graph.node.append(helper.make_node(op, inputs, [output], output))
        return output

    first, second, result = ["x0"], [], "x0"
    for level in range(levels):
        first.append(add("Relu", [first[-1]], f"a{level}"))
    second.append(first[-1] if layout == "u-net" else "x0")
    for level in range(levels):
        second.append(add("Relu" if layout == "crossed" else "Tanh", [second[-1]], f"z{level}"))
    for level in range(1, levels + 1):
        operands = [first[level if layout == "towers" else -level], second[level]]
        if layout == "crossed":
            own, other = (first, second) if level <= levels // 2 else (second, first)
            operands = [own[level], other[-1]]
        result = add("Add", [result, add("Sub", operands, f"b{level}")], f"y{level}")
    return write_chain(path, graph, result)


def write_broken_chain(path: Path, nodes: int) -> Path:
    """Residual blocks around an operator that TensorRT lacks, which all read one mask."""
    graph, last = onnx.GraphProto(name="chain"), "x0"
    graph.node.add(op_type="Neg", input=["x0"], output=["mask"])
    for block in range(nodes // 5):
        a, b, c, d, e = (f"{letter}{block}" for letter in "abcde")
        steps = [
            ("Relu", [last]),
            ("Mul", [a, "mask"]),
            ("Tanh", [b]),
            ("Unheard", [c]),
            ("Add", [a, d]),
        ]
        for (op, inputs), output in zip(steps, (a, b, c, d, e), strict=True):
            graph.node.add(op_type=op, input=inputs, output=[output])
        last = e
    return write_chain(path, graph, last)


def write_chain(path: Path, graph: onnx.GraphProto, output: str) -> Path:
    for ports, name in [(graph.input, "x0"), (graph.output, output)]:
        ports.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 2, 2]))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def llama_shapes(layers: int, vocabulary: int, width: int) -> dict[str, list[int]]:
    hidden, narrow = width * 11 // 4, width // 8
    layer = {
        "input_layernorm": [width],
        "self_attn.q_proj": [width, width],
        "self_attn.k_proj": [narrow, width],
        "self_attn.v_proj": [narrow, width],
        "self_attn.o_proj": [width, width],
        "post_attention_layernorm": [width],
        "mlp.gate_proj": [hidden, width],
        "mlp.up_proj": [hidden, width],
        "mlp.down_proj": [width, hidden],
    }
    shapes = {"model.embed_tokens.weight": [vocabulary, width]}
    for index in range(layers):
        shapes.update({f"model.layers.{index}.{name}.weight": layer[name] for name in layer})
    return {**shapes, "model.norm.weight": [width], "lm_head.weight": [vocabulary, width]}


def write_checkpoint(
    folder: Path, layers: int, vocabulary: int, shards: int, width: int = 2048
) -> None:
    """A dense Llama-shaped checkpoint in bfloat16. It holds one shard in memory."""
    pool = random_pool().astype(ml_dtypes.bfloat16)
    shapes = llama_shapes(layers, vocabulary, width)
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for number, names in enumerate(np.array_split(list(shapes), shards), 1):
        file = (
            f"model-{number:05}-of-{shards:05}.safetensors" if shards > 1 else "model.safetensors"
        )
        tensors = {str(name): np.resize(pool[n:], shapes[name]) for n, name in enumerate(names)}
        save_file(tensors, folder / file, {"format": "pt"})
        weight_map.update(dict.fromkeys(tensors, file))
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text('{"model_type": "llama"}')


def write_adapter(folder: Path, layers: dict[str, tuple[int, int]], rank: int = 8) -> Path:
    """A LoRA adapter as PEFT saves it, for Linear layers of those [out, in] shapes."""
    pool = random_pool().astype(np.float32)
    tensors = {}
    for name, (outputs, inputs) in layers.items():
        tensors[f"base_model.model.{name}.lora_A.weight"] = np.resize(pool, (rank, inputs))
        tensors[f"base_model.model.{name}.lora_B.weight"] = np.resize(pool, (outputs, rank))
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder
