"""Each plugin node computes the right thing on TensorRT's own parser, and on ONNX Runtime."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.models import build, normal, run_model, save
from tests.support.plugins import EXAMPLES, FOLDER, add_pattern, match, replace
from tests.support.programs import BUILD, ROOT, graftwork

X = normal(4, 4)
LEAKY = """Leaky <alpha, scale> (x) => (y) {
    r = LeakyRelu <alpha: float = @alpha> (x)
    k = Constant <value_float: float = @scale> ()  y = Mul(r, k) }"""
GATES = [f"Gate (x) => (y) {{ s = {op}(x)  y = Mul(x, s) }}" for op in ("Sigmoid", "Tanh")]


def model_of(nodes, outputs, opset=17, functions="", **arrays):
    ports = ", ".join(f"float[4, 4] {name}" for name in outputs)
    text = f"g (float[4, 4] x) => ({ports}) {{ {nodes} }} {functions}"
    return build(text, f'"": {opset}, "local": 1', **arrays)


def gates(*operators):
    nodes = [f"s{n} = {op}(x)  y{n} = Mul(x, s{n})" for n, op in enumerate(operators)]
    return model_of(" ".join(nodes), [f"y{n}" for n in range(len(nodes))])


def plugin_names(model):
    return [node.op_type for node in model.graph.node if node.domain.startswith("trt.plugins")]


def assert_right_on_both(tensorrt, path="replaced.onnx", expected=None):
    expected = run_model("model.onnx", x=X) if expected is None else expected
    onnx.checker.check_model(path, full_check=True)
    for actual in (
        run_model(path, x=X),
        tensorrt.call("evaluate", Path(path).read_bytes(), {"x": X}),
    ):
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-3)


def test_the_rarer_variant_gets_a_name_of_its_own(tensorrt):
    add_pattern("gate", *GATES)
    match(gates("Sigmoid", "Tanh", "Tanh"))
    report, model = replace()
    assert plugin_names(model) == ["Gate_2", "Gate", "Gate"]
    assert {node.domain for node in model.graph.node} == {"trt.plugins"}
    assert "1 node got the operator 'Gate_2'" in report["warnings"][0]
    assert_right_on_both(tensorrt)
    assert tensorrt.call("builds", model.SerializeToString())
    assert plugin_names(replace("--no-fallback")[1]) == ["Gate"] * 3


def test_attention_that_divides_that_multiplies_and_that_has_no_mask(tensorrt):
    def attention(name, scaling, masking):
        return f"""s{name} = MatMul(x, x)  d{name} = {scaling}(s{name}, eight)
            {f"m{name} = Add(d{name}, x)" * masking}
            p{name} = Softmax <axis = -1> ({"dm"[masking]}{name})  {name} = MatMul(p{name}, x) """

    nodes = attention("a", "Div", True) + attention("b", "Mul", True) + attention("c", "Div", False)
    save(model_of(nodes, "abc", eight=np.float32(0.8)))
    graftwork("plugin", "match", "model.onnx", "--plugin-dir", EXAMPLES)
    report = graftwork("plugin", "replace", "model.onnx", "--plugin-dir", EXAMPLES)
    assert report["replaced"] == {"attention": 3}
    assert_right_on_both(tensorrt)


@pytest.mark.parametrize("opset", [11, 17])
def test_instances_that_differ_in_values_or_types_all_reach_the_plugin(tensorrt, opset):
    add_pattern("leaky", LEAKY)
    nodes = """p = LeakyRelu <alpha = 0.25> (x)  a = Mul(p, u)  q = LeakyRelu(x)  b = Mul(q, v)
        h = Cast <to = 10> (x)  r = LeakyRelu <alpha = 0.5> (h)  s = Mul(r, w)
        c = Cast <to = 1> (s)"""
    match(model_of(nodes, "abc", opset, u=np.float32(2), v=np.float32(-3), w=np.float16(4)))
    report, model = replace()
    assert (plugin_names(model), len(model.functions), report["warnings"]) == (["Leaky"] * 3, 1, [])
    assert_right_on_both(tensorrt)
    for output, alpha, scale in (("a", 0.25, 2), ("b", 0.01, -3), ("c", 0.5, 4)):
        graftwork("extract", "replaced.onnx", "-o", "one.onnx", "--outputs", output)
        one = Path("one.onnx").read_bytes()
        given = tensorrt.call("fields_for_plugin", one, "Leaky", ["alpha", "scale"])
        assert given == pytest.approx({"alpha": alpha, "scale": scale})


def test_a_second_replacement_joins_the_first(tensorrt):
    add_pattern("leaky", LEAKY)
    nodes = " ".join(f"r{name} = LeakyRelu(x)  {name} = Mul(r{name}, k{name})" for name in "abc")
    match(model_of(nodes, "abc", 11, ka=np.float32(2), kb=np.float32(3), kc=np.float32(4)))
    config = Path("config.yaml").read_text()
    Path("config.yaml").write_text(config[: config.rindex("- inputs")])
    assert len(plugin_names(replace()[1])) == 2
    graftwork("plugin", "match", "replaced.onnx", *FOLDER)
    graftwork("plugin", "replace", "replaced.onnx", "-o", "again.onnx", *FOLDER)
    assert plugin_names(onnx.load("again.onnx")) == ["Leaky"] * 3
    assert_right_on_both(tensorrt, "again.onnx")


def test_a_plugin_named_like_an_operator_of_onnx(tensorrt):
    add_pattern("gate", GATES[0].replace("Gate", "Relu"))
    match(gates("Sigmoid"))
    assert "name of an ONNX operator" in replace()[0]["warnings"][0]
    assert_right_on_both(tensorrt)


def test_a_function_of_the_model_gives_way_to_a_plugin_of_its_name(tensorrt):
    add_pattern("gate", GATES[0])
    own = '<domain: "local", opset_import: ["": 17]> Gate (x) => (y) { y = Relu(x) }'
    match(model_of("a = local.Gate(x)  s = Sigmoid(x)  b = Mul(x, s)", "ab", functions=own))
    assert plugin_names(replace()[1]) == ["Gate"]
    assert_right_on_both(tensorrt)


def test_a_node_without_a_fallback_never_runs_that_of_another(tensorrt):
    add_pattern("gate", *GATES)
    match(gates("Sigmoid", "Tanh"))
    config = Path("config.yaml").read_text()
    Path("config.yaml").write_text(config[: config.rindex("- inputs")])
    match(replace("--no-fallback")[1])
    _, model = replace()
    assert (plugin_names(model), [each.name for each in model.functions]) == (
        ["Gate", "Gate_2"],
        ["Gate_2"],
    )
    assert not tensorrt.call("builds", model.SerializeToString())


def test_a_captured_attribute_of_a_call(tensorrt):
    own = """<domain: "local", opset_import: ["": 17]>
        Own <slope> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"""
    Path("plugins/own").mkdir(parents=True)
    Path("plugins/own/pattern.onnxtxt").write_text(
        """<domain: "trt.plugins", opset_import: ["": 17, "local": 1]>
        Outer <level> (x) => (y) { r = local.Own <slope: float = @level> (x)  y = Tanh(r) }"""
    )
    match(model_of("r = local.Own <slope = 0.5> (x)  a = Tanh(r)", "a", functions=own))
    assert plugin_names(replace()[1]) == ["Outer"]
    assert_right_on_both(tensorrt)


def test_replace_mends_a_model_whose_variants_differ_by_domain(tensorrt):
    old = ROOT / "tests/compatibility/0.1/variants.onnx"
    expected = run_model(old, x=X)
    assert not np.allclose(
        tensorrt.call("evaluate", old.read_bytes(), {"x": X}), expected, atol=0.1
    )
    add_pattern("gate", *GATES)
    assert not match(onnx.load(old))
    assert plugin_names(replace()[1]) == ["Gate", "Gate_2", "Leaky", "Leaky"]
    assert_right_on_both(tensorrt, expected=expected)


BUILDER = """
import graftwork, numpy as np
network = graftwork.Network()
x = network.input("x", "float32", [4, 4])
for name in ("Scale", "Outer"):
    network.enable_plugin(name)

def scaled(factor, op="Mul"):
    plain = lambda: [network.op(op, x, network.constant(np.float32(factor)))]
    return network.plugin_or(graftwork.Plugin("Scale"), [x], plain)[0]

def nested(factor):
    plain = lambda: [network.op("Tanh", scaled(factor))]
    return network.plugin_or(graftwork.Plugin("Outer"), [x], plain)[0]

for n, y in enumerate([scaled(2), scaled(3), scaled(4, "Div"), nested(0.5), nested(0.25)]):
    network.mark_output(y, f"y{n}")
network.save("built.onnx")
"""


def test_the_network_builder(tensorrt):
    environment = {"PYTHONPATH": str(BUILD / "python"), **os.environ}
    done = subprocess.run(
        [sys.executable, "-c", BUILDER], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "'Scale_2'" in done.stderr
    assert plugin_names(onnx.load("built.onnx")) == [
        "Scale",
        "Scale",
        "Scale_2",
        "Outer",
        "Outer_2",
    ]
    expected = [2 * X, 3 * X, X / 4, np.tanh(X / 2), np.tanh(X / 4)]
    assert_right_on_both(tensorrt, "built.onnx", expected)
