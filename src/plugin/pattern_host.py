"""Runs pattern.py files for Graftwork, which embeds this script: see scripts.cpp.

In come a request and the bytes of a model whose large tensors are left out. Out go {"read": name}
for each of those that a script reads, and then {"result": ...}. An instance's attributes are
pairs of a name and a value, which keeps their order.
"""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import graftwork_channel as channel

PACKAGES = {"onnx_graphsurgeon": "onnx-graphsurgeon", "yaml": "pyyaml"}


class PatternError(Exception):
    """A script broke its contract."""


def report(error: BaseException, script: str | None) -> None:
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, PatternError):
        text = str(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        module = error.name.split(".")[0]
        text += f"; run `{sys.executable} -m pip install {PACKAGES.get(module, module)}`"
        text += "; or name another Python with the option `python`"
    if script is None:
        channel.send_failure("InvalidInput", text)
        return
    folder = Path(script).absolute().parent
    places = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or script, error.lineno))
    own = [place for place in places if folder in Path(place[0]).parents]
    file, line = own[-1] if own else (script, 0)
    channel.send_failure("InvalidInput", text, file, f"line {line}" if line else "")


@contextlib.contextmanager
def reporting(script: str | None) -> Iterator[None]:
    """Ends the process on any exception, a script's own sys.exit included."""
    try:
        yield
    except BaseException as error:
        report(error, script)
        os._exit(1)


@contextlib.contextmanager
def loaded(script: str) -> Iterator[Any]:
    """The script as a module. Helpers beside it do not mix with another plugin's of one name."""
    path = Path(script).absolute()
    sys.path.insert(0, str(path.parent))
    with reporting(script):
        spec = importlib.util.spec_from_file_location("pattern", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules["pattern"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        yield module
    sys.path.remove(str(path.parent))
    for name, each in list(sys.modules.items()):
        file = getattr(each, "__dict__", {}).get("__file__")
        if isinstance(file, str) and path.parent in Path(file).parents:
            del sys.modules[name]


def prepare_graphsurgeon() -> Any:
    import onnx_graphsurgeon as gs
    from onnx_graphsurgeon.ir.tensor import LazyValues
    from onnx_graphsurgeon.logger import G_LOGGER

    G_LOGGER.severity = G_LOGGER.WARNING  # It logs lines for each node that it tries.
    load_in_place = LazyValues.load

    def load(values: Any) -> Any:
        stand_in = values.tensor
        if not stand_in.external_data:
            return load_in_place(values)
        channel.send({"read": stand_in.external_data[0].value})
        whole = type(stand_in)(name=stand_in.name, dims=stand_in.dims, data_type=stand_in.data_type)
        whole.raw_data = channel.receive_bytes()
        return load_in_place(LazyValues(whole))

    LazyValues.load = load
    return gs


def import_graph(gs: Any, skeleton: bytes) -> Any:
    import onnx

    graph = gs.import_onnx(onnx.ModelProto.FromString(skeleton))
    # Matching numbers only the outer nodes, and would crash on a user inside an If.
    inner = (node for body in graph.subgraphs(recursive=True) for node in body.nodes)
    for number, node in enumerate(inner, 1):
        node.id = -number
    return graph


def plain_value(name: str, value: Any, in_list: bool = False) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, (float, str)) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    if isinstance(value, (list, tuple)) and not in_list:
        return [plain_value(name, item, in_list=True) for item in value]
    raise PatternError(f"the attribute '{name}' must be a number, text or a flat list of those")


def to_instance(found: Any) -> dict[str, Any]:
    if not isinstance(found, dict) or not {"inputs", "outputs"} <= found.keys():
        raise PatternError("get_matching_subgraphs must return dicts with inputs and outputs")
    instance: dict[str, Any] = {"attributes": None}
    for side in ("inputs", "outputs"):
        instance[side] = [str(getattr(each, "name", each)) for each in found[side]]
    if (attributes := found.get("attributes")) is not None:
        instance["attributes"] = [
            (str(key), plain_value(key, attributes[key])) for key in attributes
        ]
    return instance


def match(gs: Any, skeleton: bytes, script: str) -> dict[str, Any]:
    graph = import_graph(gs, skeleton)  # A new one each time, as a script may change it.
    with loaded(script) as module:
        instances = [to_instance(found) for found in module.get_matching_subgraphs(graph) or []]
        metadata = module.get_plugin_metadata() if instances else {"name": "", "op": ""}
        return {"name": str(metadata["name"]), "op": str(metadata["op"]), "instances": instances}


def export(gs: Any, graph: Any) -> Any:
    """A tensor that a script has read comes out with its data, yet still marked as elsewhere."""
    model = gs.export_onnx(graph, do_type_check=False)
    pending = [model.graph]
    while pending:
        body = pending.pop()
        attributes = [attribute for node in body.node for attribute in node.attribute]
        pending += [attribute.g for attribute in attributes if attribute.HasField("g")]
        for tensor in [*body.initializer, *(each.t for each in attributes if each.HasField("t"))]:
            if not tensor.external_data:
                tensor.ClearField("data_location")
    return model


def compare(before: Any, after: Any) -> dict[str, Any]:
    positions = defaultdict(list)
    for position, node in reversed(list(enumerate(before.node))):
        positions[node.SerializeToString()].append(position)
    origins = [(positions[node.SerializeToString()] or [-1]).pop() for node in after.node]
    earlier = {tensor.name: tensor for tensor in before.initializer}
    changed = [tensor.name for tensor in after.initializer if earlier.get(tensor.name) != tensor]
    return {"origins": origins, "changed_constants": changed}


def replace(gs: Any, skeleton: bytes, calls: list[dict[str, Any]]) -> None:
    graph = import_graph(gs, skeleton)
    before = export(gs, graph)
    tensors = graph.tensors()
    outcomes: list[bool | None] = [None] * len(calls)
    for script in dict.fromkeys(call["script"] for call in calls):
        with loaded(script) as module:
            for index, call in enumerate(calls):
                if call["script"] != script or not hasattr(module, "replace_with_plugin"):
                    continue
                attributes = call["attributes"]
                result = tensors[call["outputs"][0]]
                producers = [(id(node), node.op) for node in result.inputs]
                done = module.replace_with_plugin(
                    graph=graph,
                    input_tensors=[tensors[name] for name in call["inputs"]],
                    output_tensors=[tensors[name] for name in call["outputs"]],
                    attrs=None if attributes is None else dict(attributes),
                    op=call["op"],
                )
                has_changed = producers != [(id(node), node.op) for node in result.inputs]
                outcomes[index] = bool(done) or has_changed
    after = export(gs, graph)
    channel.send({"result": {"outcomes": outcomes, **compare(before.graph, after.graph)}})
    channel.send_bytes(after.SerializeToString())


def main() -> None:
    gc.set_threshold(1_000_000)  # A graph is many objects, all of which stay alive.
    request, skeleton = channel.receive(), channel.receive_bytes()
    with reporting(None):
        gs = prepare_graphsurgeon()
        if "match" in request:
            channel.send({"result": [match(gs, skeleton, script) for script in request["match"]]})
        else:
            replace(gs, skeleton, request["replace"])


if __name__ == "__main__":
    main()
