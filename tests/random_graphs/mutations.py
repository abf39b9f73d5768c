"""Damage to a written model, of the kinds that a faulty command would do.

Each function edits a model in place, and returns whether it found something to damage.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.random_graphs import edits
from tests.random_graphs.hosts import Hosts
from tests.random_graphs.subject import required_inputs

FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def scale_outputs(model, factor):
    made = {name for node in model.graph.node for name in node.output}
    ports = [port for port in model.graph.output if port.name in made]
    ports = [port for port in ports if port.type.tensor_type.elem_type in FLOATS]
    for port in ports:
        name = f"{port.name}_factor"
        tensor = helper.make_tensor(name, port.type.tensor_type.elem_type, [], [factor])
        model.graph.node.insert(0, helper.make_node("Constant", [], [name], value=tensor))
        model.CopyFrom(edits.with_node(model, "Mul", [port.name, name], port.name))
    return bool(ports)


def subtract_in_subgraphs(model):
    bodies = edits.bodies_of(model)[1:]
    additions = [node for body in bodies for node in body.node if node.op_type == "Add"]
    for node in additions:
        node.op_type = "Sub"
    return bool(additions)


def fix_free_sizes(model):
    shapes = [port.type.tensor_type.shape for port in required_inputs(model)]
    free = [size for shape in shapes for size in shape.dim if not size.HasField("dim_value")]
    for size in free:
        size.dim_value = 2
    return bool(free)


def drop_an_output(model):
    if len(model.graph.output) < 2:
        return False
    del model.graph.output[0]
    return True


def reverse_matrices(model):
    tensors = [each for each in edits.tensors_of(model).values() if each.data_type in FLOATS]
    matrices = [tensor for tensor in tensors if len(tensor.dims) > 1 and np.prod(tensor.dims) > 3]
    for tensor in matrices:
        tensor.CopyFrom(
            numpy_helper.from_array(np.flip(numpy_helper.to_array(tensor)), tensor.name)
        )
    return bool(matrices)


class DamagingHosts(Hosts):
    """Damages what one command writes."""

    def __init__(self):
        super().__init__()
        self.victim = self.damage = None
        self.has_damaged = False

    def command(self, name, model, output, **options):
        report = super().command(name, model, output, **options)
        if name == self.victim:
            written = onnx.load(output)
            if self.damage(written):
                self.has_damaged = True
                onnx.save(written, output)
        return report
