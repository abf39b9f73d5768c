"""Input past each limit of docs/safety.md is refused at once, in little memory."""

import json
import os
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import from_nodes, linear, save
from tests.support.plugins import add_pattern
from tests.support.programs import refusal

pytestmark = pytest.mark.slow

LOCAL = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
CASES = []


def refused_with(message):
    def register(make):
        CASES.append(pytest.param(make, message, id=make.__name__))

    return register


def padded(name, head, size):
    Path(name).write_bytes(head)
    os.truncate(name, len(head) + size)
    return name


def with_dims(dims):
    model = linear(np.zeros((4, 4), np.float32))
    model.graph.initializer[0].dims[:] = dims
    return ["check", save(model)]


@refused_with("has over 4194304 columns")
def width_to_quantize():
    size = 2 * (2**22 + 1)
    entry = f'"dtype":"F16","shape":[1,{size // 2}],"data_offsets":[0,{size}]'
    header = f'{{"up_proj.weight":{{{entry}}}}}'.encode()
    path = padded("m.safetensors", struct.pack("<Q", len(header)) + header, size)
    return ["quantize", path, "-o", "out.safetensors", "--scheme", "w8a8"]


def keras_file(config):
    with zipfile.ZipFile("m.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.10.0"}')
        archive.writestr("config.json", config)
    return ["inspect", "m.keras"]


def listing(nodes, model):
    add_pattern("p", f"P (x) => (y) {{ {nodes} }}")
    return ["plugin", "list", save(model), "--plugin-dir", "plugins"]


@refused_with("over the limit of 512")
def structure():
    doc_string_of_1_gib = b"\x08\x0a\x32\x80\x80\x80\x80\x04"
    return ["inspect", padded("m.onnx", doc_string_of_1_gib, 1 << 30)]


@refused_with("over the format's limit")
def safetensors_header():
    return ["inspect", padded("m.safetensors", struct.pack("<Q", 100_000_008) + b"{", 100_000_007)]


@refused_with("nested more than 100")
def json_nesting():
    header = b'{"a":' + b"[" * 1_000_000 + b"]" * 1_000_000 + b"}"
    return ["inspect", padded("m.safetensors", struct.pack("<Q", len(header)) + header, 0)]


@refused_with("rank 65")
def rank():
    return with_dims([16] + [1] * 64)


@refused_with("for one tensor")
def tensor_size():
    return with_dims([1 << 25, 1 << 24])


@refused_with("nested more than 30")
def graph_nesting():
    nodes, other = "y = Relu(x)", "else_branch = e () => (float[] z) { z = Neg(x) }"
    for _ in range(30):
        nodes = f"y = If <then_branch = t () => (float[] y) {{ {nodes} }}, {other}> (x)"
    return ["convert", save(from_nodes(nodes)), "-o", "o.onnx"]


def calls(levels, body):
    functions = LOCAL + "F0 (a) => (b) { b = Neg(a) }\n"
    for level in range(levels):
        nodes = body.format(inner=f"local.F{level}")
        functions += f"{LOCAL} F{level + 1} (a) => (b) {{ {nodes} }}\n"
    return ["prune", save(from_nodes(f"y = local.F{levels}(x)", functions)), "-o", "o.onnx"]


@refused_with("over 100 deep")
def call_depth():
    return calls(101, "b = {inner}(a)")


@refused_with("expand to over")
def call_expansion():
    return calls(59, "h = {inner}(a)  b = {inner}(h)")


@refused_with("for a text file")
def text_file():
    names = padded("keep.txt", b"w\n", 100 << 20)
    return ["strip", save(from_nodes("y = Relu(x)")), "-o", "o.onnx", "--exclude-list", names]


@refused_with("for a recipe")
def recipe():
    Path("r.yaml").write_text("- fold\n" * 150_000)
    return ["pipeline", save(from_nodes("y = Relu(x)")), "-o", "o.onnx", "--recipe", "r.yaml"]


@refused_with("aliases repeat too much")
def recipe_aliases():
    levels = "".join(f"- &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
    Path("r.yaml").write_text(f"- &a0 {'x' * 100}\n{levels}")
    return ["pipeline", save(from_nodes("y = Relu(x)")), "-o", "o.onnx", "--recipe", "r.yaml"]


@refused_with("over 4,000,000 entries")
def tensorflow_list():
    named_node = b"\x0a\x09\x0a\x01a\x12\x04NoOp"
    return ["inspect", padded("g.pb", named_node + b"\x0a\x00" * 4_000_000, 0)]


@refused_with("ports, where the limit")
def tensorflow_ports():
    node = 'node { name: "a" op: "Split" attr { key: "num_split" value { i: 100001 } } }'
    return ["check", padded("g.pbtxt", node.encode(), 0)]


@refused_with("nested more than 100")
def text_nesting():
    level = b'attr { key: "k" value { func { '
    return ["inspect", padded("g.pbtxt", b"node { " + level * 1000 + b"} } } " * 1000 + b"}", 0)]


@refused_with("config.json is larger than")
def keras_config():
    return keras_file(" " * (101 << 20))


@refused_with("calls of layers")
def keras_calls():
    nodes = [{"args": [], "kwargs": {}}] * 100_001
    layer = {"class_name": "ReLU", "name": "a", "inbound_nodes": nodes, "config": {"name": "a"}}
    ports = {"input_layers": ["a", 0, 0], "output_layers": ["a", 0, 0]}
    return keras_file(
        json.dumps({"class_name": "Functional", "config": {"layers": [layer], **ports}})
    )


@refused_with("1000")
def pattern_size():
    chain = " ".join(f"v{step + 1} = Relu(v{step})" for step in range(1000))
    return listing(f"v0 = Relu(x) {chain} y = Relu(v1000)", from_nodes("y = Relu(x)"))


@refused_with("too many interchangeable parts")
def pattern_search():
    """Each Add doubles the orders to try, and every one fails only at its end."""
    leaves = " ".join(f"v{place} = Relu(x)" for place in range(64, 128))
    sums = " ".join(f"v{n} = Add(v{2 * n}, v{2 * n + 1})" for n in range(63, 0, -1))
    tree = f"{leaves} {sums}"
    return listing(f"{tree} y = Neg(v1)", from_nodes(f"{tree} z = Neg(v1)  y = Mul(z, v64)"))


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))  # Against a hang; each takes under a second.


@pytest.mark.parametrize(("make", "message"), CASES)
def test_input_past_a_limit(make, message):
    assert message in refusal(*make(), preexec_fn=cap)
