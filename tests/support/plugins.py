"""Plugin folders for tests, and the commands on them."""

import sys
from pathlib import Path

import onnx
import yaml

from tests.support.models import save
from tests.support.programs import ROOT, graftwork

EXAMPLES = ROOT / "examples" / "plugins"
FOLDER = ["--plugin-dir", "plugins", "--python", sys.executable]
HEADER = '<domain: "trt.plugins", opset_import: ["": 21, "trt": 1]>\n'

SILU_SCRIPT = """
import onnx_graphsurgeon as gs

def get_matching_subgraphs(graph):
    pattern = gs.GraphPattern()
    x = pattern.variable()
    gate = pattern.add("gate", "Sigmoid", inputs=[x])
    pattern.set_output_tensors([pattern.add("product", "Mul", inputs=[x, gate])])
    return [
        {
            "inputs": [tensor.name for tensor in match.inputs],
            "outputs": [tensor.name for tensor in match.outputs],
            "attributes": {"beta": 1.0},
        }
        for match in pattern.match_all(graph)
    ]

def get_plugin_metadata():
    return {"name": "silu", "op": "SiLU"}
"""


def add_plugin(name, text, file="pattern.py"):
    Path("plugins", name).mkdir(parents=True, exist_ok=True)
    Path("plugins", name, file).write_text(text)


def add_pattern(name, *variants):
    add_plugin(name, "\n".join(HEADER + variant for variant in variants), "pattern.onnxtxt")


def load_config(path="config.yaml"):
    return list(yaml.safe_load_all(Path(path).read_text()))


def match(model, *flags):
    """Returns the instances of all plugins."""
    graftwork("plugin", "match", save(model), *FOLDER, *flags)
    return [instance for entry in load_config() for instance in entry["instances"]]


def replace(*flags):
    report = graftwork("plugin", "replace", "model.onnx", *FOLDER, *flags)
    onnx.checker.check_model("replaced.onnx", full_check=True)
    return report, onnx.load("replaced.onnx")


def attributes_of(node):
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
