"""Polygraphy's pattern.py files, run on the real GraphSurgeon."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.plugins.test_match import BRANCHES, graph
from tests.support import models, real_models
from tests.support.models import normal, save
from tests.support.plugins import (
    FOLDER,
    SILU_SCRIPT,
    add_plugin,
    attributes_of,
    load_config,
    match,
    replace,
)
from tests.support.programs import graftwork, polygraphy, refusal
from tests.support.surgery import names, operators

pytestmark = pytest.mark.slow

LINEAR_SCRIPT = """
from polygraphy import mod

gs = mod.lazy_import("onnx_graphsurgeon>=0.5.0")
OPERANDS = ["weight", "bias"]

def get_matching_subgraphs(graph):
    pattern = gs.GraphPattern()
    x, weight, bias = pattern.variable(), pattern.constant("weight"), pattern.constant("bias")
    product = pattern.add("product", "MatMul", inputs=[x, weight])
    pattern.set_output_tensors([pattern.add("sum", "Add", inputs=[bias, product])])
    print("a pattern may print")
    return [
        {
            "inputs": [match.inputs[0].name, *(match.constants[n].name for n in OPERANDS)],
            "outputs": [match.outputs[0].name],
            "attributes": {
                "corner": float(match.constants["weight"].values[-1, -1]),
                "shape": list(match.constants["weight"].shape),
            },
        }
        for match in pattern.match_all(graph)
    ]

def get_plugin_metadata():
    return {"name": "linear", "op": "Linear"}
"""
SILU = "s = Sigmoid(x)  m = Mul(x, s)"


def test_a_script_finds_what_it_finds_in_polygraphy():
    add_plugin("linear", LINEAR_SCRIPT)
    path = real_models.minilm("model")
    graftwork("plugin", "match", path, *FOLDER, "-o", "ours.yaml")
    assert not list(Path().rglob("__pycache__"))
    polygraphy("plugin", "match", path, "--plugin-dir", "plugins", "-o", "theirs.yaml")
    assert load_config("ours.yaml") == load_config("theirs.yaml")
    report = graftwork(
        "plugin", "replace", path, *FOLDER, "--config", "theirs.yaml", "-o", "o.onnx"
    )
    assert report["replaced"] == {"linear": 36}
    onnx.checker.check_model("o.onnx", full_check=True)


def test_the_default_replacement_needs_no_python_and_cuts_no_neighbour():
    add_plugin("silu", SILU_SCRIPT)
    match(graph(f"{SILU}  t = Tanh(x)  y = Add(m, t)"))
    report = graftwork(
        "plugin", "replace", "model.onnx", "--plugin-dir", "plugins", "--python", "/missing"
    )
    assert ["meant for another runtime" in warning for warning in report["warnings"]] == [True]
    plugin, tanh, _ = onnx.load("replaced.onnx").graph.node
    assert attributes_of(plugin) == {"beta": 1, "plugin_version": b"1", "plugin_namespace": b""}
    assert tanh.input == ["x"]


def test_a_user_inside_an_if_is_a_miss_and_not_a_crash():
    add_plugin("silu", SILU_SCRIPT)
    assert match(graph(f"{SILU}  {BRANCHES}  y = Add(m, b)")) == []


def test_sets_and_numpy_values_come_out_the_same_each_time(monkeypatch):
    found = """[{"inputs": list(set("abcdefgh")), "outputs": ["y"],
                 "attributes": {"f": np.float32(1.5), "l": np.arange(2), "n": float("inf")}}]"""
    add_plugin(
        "silu",
        f"{SILU_SCRIPT}\nimport numpy as np\ndef get_matching_subgraphs(graph): return {found}",
    )
    results = []
    for seed in ("1", "2"):
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        results.append(match(graph("y = Neg(x)")))
    assert results[0] == results[1]
    assert results[0][0]["attributes"] == {"f": 1.5, "l": [0, 1], "n": np.inf}


def test_plugins_do_not_see_each_others_helpers_or_edits():
    for name in ("first", "second"):
        add_plugin(name, f"NAME = '{name}'", "helper.py")
        add_plugin(
            name,
            """import helper
def get_matching_subgraphs(graph):
    return [{"inputs": [], "outputs": [graph.nodes.pop().outputs[0].dtype.name]}]
def get_plugin_metadata():
    return {"name": helper.NAME, "op": "P"}""",
        )
    assert (
        match(graph("y = Neg(x)  unused = Not(c)"), "--shape-inference")
        == [{"inputs": [], "outputs": ["bool"]}] * 2
    )
    assert [entry["name"] for entry in load_config()] == ["first", "second"]


REPLACER = """
def replace_with_plugin(graph, input_tensors, output_tensors, attrs, op):
    x, weight, bias = input_tensors
    output_tensors[0].inputs.clear()
    bias.values = bias.values * 2
    packed = gs.Constant(weight.name + "_packed", weight.values.T.copy())
    graph.layer(op=op, inputs=[x, packed, bias], outputs=output_tensors, attrs=attrs)
    graph.cleanup().toposort()
    return True
"""


def test_a_scripts_own_replacer_makes_its_edits_and_no_others():
    add_plugin("linear", LINEAR_SCRIPT + REPLACER)
    add_plugin("silu", SILU_SCRIPT)
    arrays = {"w": normal(4, 300), "b": normal(300), "v": normal(300, 4)}
    model = graph(f"{SILU}  p = MatMul(m, w)  q = Add(b, p)  y = MatMul(q, v)", **arrays)
    onnx.helper.set_model_props(model, {"author": "test"})
    model.graph.node[-1].metadata_props.add(key="kept", value="yes")
    match(model)
    report, result = replace()
    assert report["replaced"] == {"linear": 1, "silu": 1}
    assert operators(result) == {"SiLU": 1, "Linear": 1, "MatMul": 1}
    assert (result.graph.node[-1], result.metadata_props) == (
        model.graph.node[-1],
        model.metadata_props,
    )
    assert attributes_of(result.graph.node[1])["plugin_version"] == b"1"
    assert names(result.graph.initializer) == ["b", "v", "w_packed"]
    stored = models.load_arrays("replaced.onnx")
    np.testing.assert_array_equal(stored["w_packed"], arrays["w"].T)
    np.testing.assert_array_equal(stored["b"], 2 * arrays["b"])


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("raise KeyError('mine')", "pattern.py: line 22: KeyError: 'mine'"),
        ("graph.nodes[-1].op = 'Not'; return True", "leaves the model broken"),
        ("import not_installed", "pip install not_installed"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os.abort()", "killed by signal"),
        ("output_tensors[0].inputs.clear(); return True", "leaves the model broken"),
        ("(", "line 22: SyntaxError"),
    ],
)
def test_a_replacer_that_fails_is_never_passed_over(body, named):
    add_plugin(
        "silu", f"{SILU_SCRIPT}\ndef replace_with_plugin(graph, output_tensors, **_):\n    {body}\n"
    )
    Path("config.yaml").write_text("name: silu\nop: SiLU\ninstances: [{inputs: [x], outputs: [m]}]")
    assert named in refusal("plugin", "replace", save(graph(f"{SILU}  y = Neg(m)")), *FOLDER)
    assert not Path("replaced.onnx").exists()


def test_a_missing_python_or_package_is_named():
    add_plugin("silu", SILU_SCRIPT)
    words = ["plugin", "list", save(graph("y = Neg(x)")), "--plugin-dir", "plugins", "--python"]
    assert "--python" in refusal(*words, "/missing/python")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    assert "pip install onnx-graphsurgeon" in refusal(*words, "bare/bin/python")
