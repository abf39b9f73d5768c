"""Gives each attribute of each operator absurd values, and lists those that crash the process.

PYTHONPATH=build/python .deps/test/bin/python -m tests.files.attribute_campaign [OPERATOR...]
"""

import contextlib
import os
import resource
import signal
import sys

import graftwork
import onnx
from onnx import AttributeProto, helper

from tests.support import node_tests

INTEGERS = (0, -1, -7, 7, 2**31, 2**62)


def absurd_values(kind, usual):
    if kind == AttributeProto.INT:
        return INTEGERS
    if kind == AttributeProto.INTS:
        usual = usual or [1, 1]
        return [[], usual[:1], usual * 3, *([each] * len(usual) for each in INTEGERS)]
    return {
        AttributeProto.FLOATS: [[]],
        AttributeProto.STRINGS: [[], ["x"]],
        AttributeProto.STRING: ["x"],
    }.get(kind, [])


def cases(operators):
    """Each operator's first node test, with constants for its inputs so that `fold` runs it."""
    seen = set()
    for folder in sorted(node_tests.FOLDER.iterdir()):
        model = onnx.load(folder / "model.onnx")
        node = model.graph.node[0]
        if len(model.graph.node) > 1 or node.op_type in seen or model.ByteSize() > 5000:
            continue
        if not all(port.type.HasField("tensor_type") for port in model.graph.input):
            continue
        seen.add(node.op_type)
        if operators and node.op_type not in operators:
            continue
        for slot, port in enumerate(model.graph.input):
            node_tests.as_constant(
                port, folder / "test_data_set_0" / f"input_{slot}.pb", model.graph
            )
        del model.graph.input[:]
        given = {each.name: each for each in node.attribute}
        version = next(each.version for each in model.opset_import if each.domain == node.domain)
        for name, declared in onnx.defs.get_schema(
            node.op_type, version, node.domain
        ).attributes.items():
            usual = list(given[name].ints) if name in given else []
            for value in absurd_values(declared.type.value, usual):
                changed = onnx.ModelProto.FromString(model.SerializeToString())
                attributes = changed.graph.node[0].attribute
                del attributes[:]
                attributes.extend(each for each in given.values() if each.name != name)
                attributes.append(helper.make_attribute(name, value, attr_type=declared.type.value))
                yield f"{node.op_type} {name}={value}", changed


def ending_signal(model):
    """That of a Python host which checks and folds the model, or 0."""
    child = os.fork()
    if child == 0:
        signal.alarm(5)
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        with contextlib.suppress(graftwork.GraftworkError, MemoryError):
            loaded = graftwork.Model.from_onnx(model)
            with contextlib.suppress(graftwork.GraftworkError):
                graftwork.check(loaded)
            loaded.fold(no_load_check=True, threads=1)
        os._exit(0)
    return os.WTERMSIG(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    for index, (name, model) in enumerate(cases(sys.argv[1:])):
        if index == 0:  # So that no child has to build libonnx's table of operators.
            graftwork.check(node_tests.FOLDER / "test_relu" / "model.onnx")
        if number := ending_signal(model):
            print(f"{name}: {signal.Signals(number).name}", flush=True)
