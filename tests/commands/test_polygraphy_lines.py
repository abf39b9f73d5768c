"""Each command line of Polygraphy's documentation works, or is refused with what to use instead."""

import argparse
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from polygraphy.comparator import RunResults
from polygraphy.json import save_json
from polygraphy.tools.registry import TOOL_REGISTRY

from tests.support import writers
from tests.support.models import build, normal, save
from tests.support.plugins import EXAMPLES
from tests.support.programs import WITH_STAND_IN, WITH_TENSORRT, refusal, run

pytestmark = pytest.mark.slow

IMAGE = "float[1, 3, 224, 224]"
MODEL = f"""g ({IMAGE} x0, {IMAGE} x1) => ({IMAGE} y) {{
    mul_out = Mul(x1, a)  add_out = Add(mul_out, b)  y = Add(x0, add_out) }}"""
LOADER = """import numpy as np
def load_data(): return [{{"{}": np.ones({}, np.float32)}}]
calib_data = load_data"""


def write_files():
    small = "g (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) {{ {} }}"
    for name, nodes in {
        "identity": "y = Abs(x)",
        "add_infinity": "y = Add(x, infinity)",
        "bad_graph": "y = MatMul(x, three)",
        "silu": "s = Sigmoid(x)  y = Mul(x, s)",
    }.items():
        arrays = {"infinity": np.float32(np.inf), "three": normal(3, 3)}
        used = {key: array for key, array in arrays.items() if key in nodes}
        save(build(small.format(nodes), '"": 17', **used), f"{name}.onnx")
    dynamic = "g (float[n, 2, h, w] X) => (float[n, 2, h, w] Y) { Y = Abs(X) }"
    save(build(dynamic, '"": 17'), "dynamic_identity.onnx")
    for name, factor in (("model", 2), ("wrong", 3)):
        save(build(MODEL, '"": 17', a=np.float32(factor), b=np.float32(1)), f"{name}.onnx")
    writers.graph(Path(), 0).rename("identity.pbtxt")
    shutil.copytree(EXAMPLES / "silu", "plugins/silu")
    Path("data_loader.py").write_text(LOADER.format("x", (1, 1, 2, 2)))
    Path("dynamic_loader.py").write_text(LOADER.format("X", (1, 2, 28, 28)))
    save_json([{"X": normal(1, 2, 28, 28)}], "dynamic_inputs.json")
    save_json([{"x": normal(1, 1, 2, 2)}], "custom_inputs.json")
    results = RunResults()
    results.add([{"y": abs(normal(1, 1, 2, 2))}])
    results.save("custom_outputs.json")


def test_the_documented_lines():
    """The tests' stand-in for TensorRT builds and runs the engines."""
    write_files()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | WITH_STAND_IN | {"PATH": path}
    faults = []
    for line in Path(__file__).with_name("polygraphy_lines.txt").read_text().splitlines():
        command, _, outcome = line.partition(" => ")
        status, _, message = (outcome or "0").partition(" ")
        if not (words := shlex.split(command, comments=True)):
            continue
        if "--check" not in words and re.search(r"--trt\b|-o \w+\.engine|capability", command):
            words += WITH_TENSORRT
        result = run(*words, env=environment)
        if result.returncode != int(status) or message not in result.stderr:
            faults.append((command, result.stderr))
    assert faults == []
    assert [node.op_type for node in onnx.load("initial_reduced.onnx").graph.node] == ["Mul"]


def tools_of(parser, words=()):
    groups = [each for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    if not groups:
        yield words, {flag for each in parser._actions for flag in each.option_strings}
    for group in groups:
        for name, member in group.choices.items():
            yield from tools_of(member, (*words, name))


def test_each_tool_and_flag_in_the_help_is_taken_or_has_a_way_out():
    parser = argparse.ArgumentParser()
    tools = parser.add_subparsers()
    for tool in TOOL_REGISTRY:
        tool.setup_parser(tools)
    unknown = {}
    for words, flags in tools_of(parser):
        shown = run(*words, "--help")
        if shown.returncode != 0:
            assert re.search("a Polygraphy tool that Graftwork does not have; .", shown.stderr)
            continue
        declared = re.findall(r"^ {2,10}(-.*?)(?:  \w|$)", shown.stdout, re.MULTILINE)
        taken = set(re.findall(r"-[\w-]+", " ".join(declared)))
        taken |= {flag.replace("--onnx-", "--trt-") for flag in taken}
        for flag in sorted(flags - taken):
            said = refusal(*words, flag, status=2)
            if not re.search("a Polygraphy flag that this command does not have; .", said):
                unknown.setdefault(words, []).append(flag)
    assert unknown == {}
