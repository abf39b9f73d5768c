"""Print src/formats/tensorflow/operators.txt from the registry of the installed TensorFlow.

A line is an operator's name, "stateful" if it is, its inputs, "->", its outputs with their names,
";" and the defaults of the attributes that those mention. A port is a type or an attribute that
holds one, "N*" before it for a list of N, "*T" for the list of types in T, and "&" for a reference.
Types go by their numbers.
"""

from __future__ import annotations

from typing import Any

from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session


def describe_port(port: Any) -> str:
    kind = f"*{port.type_list_attr}" if port.type_list_attr else port.type_attr or str(port.type)
    count = f"{port.number_attr}*" if port.number_attr else ""
    return ("&" if port.is_ref else "") + count + kind


def describe_default(attribute: Any) -> str:
    value = attribute.default_value
    numbers = {"type": [value.type], "int": [value.i], "list(type)": value.list.type}
    return f"{attribute.name}={','.join(map(str, numbers[attribute.type]))}"


def describe_operator(op: Any) -> str:
    ports = [*op.input_arg, *op.output_arg]
    mentioned = {name for p in ports for name in (p.type_attr, p.number_attr, p.type_list_attr)}
    defaults = [a for a in op.attr if a.name in mentioned and a.HasField("default_value")]
    words = [op.name, *(["stateful"] if op.is_stateful else [])]
    words += [*map(describe_port, op.input_arg), "->"]
    words += [f"{port.name}:{describe_port(port)}" for port in op.output_arg]
    return " ".join([*words, ";", *map(describe_default, defaults)] if defaults else words)


def main() -> None:
    registry = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    for op in sorted(op_def_pb2.OpList.FromString(registry).op, key=lambda op: op.name):
        if not op.name.startswith("_Mkl"):  # They exist only while a graph runs.
            print(describe_operator(op))


if __name__ == "__main__":
    main()
