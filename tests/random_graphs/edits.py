"""Edits made in Python, on copies. They give the models that a command's result must equal."""

import zlib

import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.random_graphs.growth import declared
from tests.random_graphs.values import FLOAT, onnx_type


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def subgraphs_of(node):
    return [each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH]


def bodies_of(model):
    """The main graph, the functions, and the subgraphs of both."""
    bodies = [model.graph, *model.functions]
    for body in bodies:
        bodies += [graph for node in body.node for graph in subgraphs_of(node)]
    return bodies


def nodes_of(model):
    return [node for body in bodies_of(model) for node in body.node]


def tensors_of(model):
    """The initializers and the tensors of Constant nodes, by the name of their value."""
    found = {}
    for body in bodies_of(model):
        found |= {tensor.name: tensor for tensor in getattr(body, "initializer", [])}
        for node in body.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                found[node.output[0]] = node.attribute[0].t
    return found


def _names_read_by(node):
    inner = (each for graph in subgraphs_of(node) for each in graph.node)
    return set(node.input).union(*map(_names_read_by, inner))


def _replace(field, items):
    items = list(items)
    del field[:]
    field.extend(items)


def with_outputs(model, values):
    result = copy_of(model)
    _replace(result.graph.output, [declared(value, sizes=False) for value in values])
    return result


def with_input_shapes(model, shapes):
    """A size is a number, a name, or -1 for a free one."""
    result = copy_of(model)
    for port in result.graph.input:
        if port.name in shapes:
            sizes = [None if size == -1 else size for size in shapes[port.name]]
            port.type.CopyFrom(
                helper.make_tensor_type_proto(port.type.tensor_type.elem_type, sizes)
            )
    return result


def with_constant_inputs(model, arrays):
    result = copy_of(model)
    graph = result.graph
    for field in (graph.input, graph.initializer):
        _replace(field, [each for each in field if each.name not in arrays])
    constants = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
        for name, array in arrays.items()
    ]
    _replace(graph.node, [*constants, *graph.node])
    return result


def cut(model, inputs, outputs):
    """The part that computes `outputs`, from `inputs` and whichever old ones it still needs."""
    result = with_outputs(model, outputs)
    graph, given = result.graph, {value.name for value in inputs}
    needed, kept = {value.name for value in outputs}, []
    for node in reversed(graph.node):
        if (needed - given) & set(node.output):
            needed |= _names_read_by(node)
            kept.insert(0, node)
            _replace(node.output, [f"{n}_cut" if n in given else n for n in node.output])
    _replace(graph.node, kept)
    _replace(graph.initializer, [each for each in graph.initializer if each.name in needed])
    ports = [*graph.input, *(declared(value, sizes=False) for value in inputs)]
    _replace(graph.input, [port for port in ports if port.name in needed])
    del graph.value_info[:]
    return result


def with_node(model, op, inputs, output, **attributes):
    """A new node takes `output` over. If it reads that too, it reads the old value."""
    result = copy_of(model)
    nodes, old = result.graph.node, f"{output}_old"
    index = next(index for index, node in enumerate(nodes) if output in node.output)
    _replace(nodes[index].output, [old if name == output else name for name in nodes[index].output])
    inputs = [old if name == output else name for name in inputs]
    nodes.insert(index + 1, helper.make_node(op, inputs, [output], **attributes))
    return result


def _drop_idle_casts(graph, floats):
    """The runtime mishandles some Casts from float32 to float32, even with its optimizer off."""
    ports = [*graph.input, *graph.value_info, *graph.output]
    types = {port.name: port.type.tensor_type.elem_type for port in ports}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    floats = floats - set(types) | {name for name in types if types[name] == TensorProto.FLOAT}
    for node in graph.node:
        if node.op_type == "Cast" and {*node.input, *node.output} <= floats:
            node.op_type = "Identity"
            del node.attribute[:]
        for body in subgraphs_of(node):
            _drop_idle_casts(body, floats)


def widened(model):
    """With float32 for bfloat16, for which the runtime's CPU provider has few kernels."""
    result = copy_of(model)
    tensors = list(tensors_of(result).values())
    for body in bodies_of(result):
        ports = [*body.input, *body.output] if isinstance(body, onnx.GraphProto) else []
        for port in [*ports, *body.value_info]:
            kind = (
                port.type.sequence_type.elem_type
                if port.type.HasField("sequence_type")
                else port.type
            )
            if kind.tensor_type.elem_type == TensorProto.BFLOAT16:
                kind.tensor_type.elem_type = TensorProto.FLOAT
        for attribute in (attribute for node in body.node for attribute in node.attribute):
            tensors.append(attribute.t)
            if attribute.name in ("to", "dtype") and attribute.i == TensorProto.BFLOAT16:
                attribute.i = TensorProto.FLOAT
    for tensor in tensors:
        if tensor.data_type == TensorProto.BFLOAT16:
            wide = numpy_helper.to_array(tensor).astype(FLOAT)
            tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
    result = onnx.shape_inference.infer_shapes(result)
    _drop_idle_casts(result.graph, set())
    return result


def _disturbed(source, target, dtype, amplitude, opset):
    """Nodes for source * (1 + amplitude * noise), where the noise lies between -1 and 1."""
    if opset < 22:
        noise = f"factor = RandomUniformLike <low = {1 - amplitude}, high = {1 + amplitude}> (wide)"
        noise += " result = Mul (wide, factor)"
    else:  # ONNX Runtime 1.24 lacks that operator there. Dropout gives 0 or twice its input.
        noise = f"""half = Constant <value_float = 0.5> ()  yes = Constant <value = bool {{1}}> ()
            amplitude = Constant <value_float = {amplitude:.12f}> ()
            either = Dropout (wide, half, yes)  signed = Sub (either, wide)
            change = Mul (signed, amplitude)  result = Add (wide, change)"""
    narrow = f"target = Cast <to = {onnx_type(dtype)}> (result)"
    graph = onnx.parser.parse_graph(
        f"g () => () {{ wide = Cast <to = 1> (source) {noise} {narrow} }}"
    )
    ends = {"source": source, "target": target}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [ends.get(name, f"{target}_{name}") for name in names]
        if node.op_type in ("RandomUniformLike", "Dropout"):
            seed = zlib.crc32(target.encode()) % 2**23
            node.attribute.append(
                helper.make_attribute("seed", float(seed) if opset < 22 else seed)
            )
    return graph.node


def with_noise(model, rounding, amplitude_of):
    """Each operand and result of a node in `rounding` is off by a random share."""
    result, opset = copy_of(model), model.opset_import[0].version
    for body in reversed(bodies_of(result)):
        nodes = []
        for node in body.node:
            if node.name not in rounding:
                nodes.append(node)
                continue
            dtype, slots = rounding[node.name]
            for slot in slots:
                operand = f"{node.name}_operand_{slot}"
                nodes += _disturbed(node.input[slot], operand, dtype, amplitude_of(dtype), opset)
                node.input[slot] = operand
            output, node.output[0] = node.output[0], f"{node.name}_result"
            nodes += [node, *_disturbed(node.output[0], output, dtype, amplitude_of(dtype), opset)]
        _replace(body.node, nodes)
    return result
