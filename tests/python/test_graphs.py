"""Editing graphs and matching patterns."""

import gc

import graftwork as gw
import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.models import build, normal, run_model

SCALED = """<domain: "trt.plugins", opset_import: ["" : 21]>
Scaled <alpha> (x, k) => (y) { r = LeakyRelu <alpha: float = @alpha> (x)  y = Mul(r, k) }"""


def leaky():
    text = """g (float[2, 4] x) => (float[2, 4] y) {
        a = LeakyRelu <alpha = 0.25> (x)  b = Mul(a, w)
        c = LeakyRelu <alpha = 0.5> (b)  y = Mul(c, w) }"""
    return gw.Model.from_onnx(build(text, w=normal(4)))


def results(model, **inputs):
    model.save("model.onnx")
    return run_model("model.onnx", **inputs)[0]


def test_a_graph_is_read_and_edited():
    model = leaky()
    graph, x = model.graph, normal(2, 4)
    weight = graph.find_value("w")
    assert (weight.dtype, weight.shape, weight.producer) == ("float32", [4], None)
    assert {node.outputs[0].name for node in weight.users} == {"b", "y"}
    for node in graph.nodes:
        if node.op == "LeakyRelu" and node.attributes["alpha"] == 0.5:
            source = node.inputs[0]
            graph.erase(node)
            graph.add_node("Elu", [source], ["c"], {"alpha": 2})
    a = graph.find_value("a")
    shift = graph.add_node("Add", [a, graph.add_initializer("one", np.float32(1))], ["shifted"])
    a.replace_uses_with(shift.outputs[0], but=[shift])
    a.producer.set_attribute("alpha", 0)
    weight.set_tensor(-weight.tensor.numpy())
    graph.add_node("Neg", [a], ["unused"])
    assert graph.remove_unused() == 1
    b = (np.maximum(x, 0) + 1) * -normal(4)
    expected = np.where(b > 0, b, 2 * np.expm1(b)) * -normal(4)
    np.testing.assert_allclose(results(model, x=x), expected, atol=1e-5)


def chain(text="[neg] a = Neg(x)  [relu] y = Relu(a)", outputs="float[n] y"):
    return gw.Model.from_onnx(build(f"g (float[n] x) => ({outputs}) {{ {text} }}"))


def session_of(model):
    model.save("model.onnx")
    return onnxruntime.InferenceSession("model.onnx")


@pytest.mark.parametrize(
    ("other", "expected"),
    [("a", [-1, 2]), ("x", [1, -2]), ("z", [1, 2]), (np.float32([3, 4]), [3, 4])],
    ids=["result", "input", "output", "array"],
)
def test_a_replaced_output_keeps_its_name(other, expected):
    model = chain("a = Neg(x)  y = Relu(a)  z = Abs(a)", "float[n] y, float[n] z")
    model.graph.find_value("y").replace_uses_with(other)
    model.graph.remove_unused()
    y, z = session_of(model).run(["y", "z"], {"x": np.float32([1, -2])})
    assert (y.tolist(), z.tolist()) == (expected, [1, 2])


def test_a_node_is_put_after_an_output():
    model = chain()
    y = model.graph.outputs[0]
    scale = model.graph.add_node("Mul", ["y", 3.0], ["scaled"], name="scale")
    y.replace_uses_with(scale.outputs[0], but=["scale"])
    assert session_of(model).run(["y"], {"x": np.float32([1, -2])})[0].tolist() == [0, 6]


def test_a_snapshot_refuses_an_edit():
    graph = chain("[flip] a = Transpose <perm = [0]> (x)  y = Relu(a)").graph
    node, x = graph.find_node("flip"), graph.inputs[0]
    lists = (graph.nodes, graph.inputs, graph.outputs, graph.initializers, node.inputs)
    for snapshot in (*lists, node.outputs, x.users, x.shape, node.attributes["perm"]):
        with pytest.raises(TypeError):
            snapshot[:] = []
    assert x.shape == ("n",) == x.shape == ["n"]
    assert x.shape != [1]


def test_an_input_is_swapped_for_one_of_another_type():
    model = chain()
    graph = model.graph
    graph.add_node("Cast", [graph.add_input("bytes", "uint8", ["n"])], ["wide"], {"to": 1})
    with pytest.raises(gw.InvalidArgumentError, match="still used by Neg node 'neg'"):
        graph.remove_input("x")
    graph.find_value("x").replace_uses_with("wide")
    graph.remove_input("x")
    graph.add_input("idle", "float32", [])
    graph.add_output("a")
    graph.remove_output("y")
    assert graph.remove_unused(inputs=True) == 1
    (a,) = session_of(model).run(None, {"bytes": np.uint8([1, 2])})
    assert a.tolist() == [-1, -2]


def test_types_are_inferred_and_follow_each_edit():
    model = chain("s = Shape(x)  [twice] p = Concat <axis = 0> (s, s)  y = Expand(x, p)", "float y")
    model.graph.remove_output("y")
    graph, y = model.graph, model.graph.find_value("y")
    assert (y.dtype, y.shape) == ("float32", ("n", "n"))
    graph.find_node("twice").set_input(0, [3])
    assert y.shape == (3, "n")
    graph.find_node("twice").inputs[0].set_tensor([2, 5])
    assert y.shape == (2, 5, "n")
    graph.erase("twice")
    assert y.shape is None
    graph.add_node("Concat", [[7], "s"], ["p"], {"axis": 0})
    cast = graph.add_node("Cast", ["y"], ["z"], {"to": 7})
    assert (cast.outputs[0].dtype, cast.outputs[0].shape) == ("int64", (7, "n"))
    cast.set_attribute("to", 6)
    graph.add_output("z")
    (output,) = session_of(model).get_outputs()
    assert (output.type, output.shape) == ("tensor(int32)", [7, "n"])


def test_a_type_that_cannot_be_followed_through_an_operator_is_refused():
    text = "g (float[2] x) => (float[2] y) <float[2] a> { a = com.microsoft.Gelu(x)  y = Neg(a) }"
    model = gw.Model.from_onnx(build(text))
    model.graph.find_value("x").replace_uses_with(model.graph.add_input("h", "float16", [2]))
    with pytest.raises(gw.InvalidInputError, match="would get float16"):
        model.save("model.onnx")


def test_a_spared_node_keeps_the_uses_in_its_subgraphs():
    branch = "b () => (float[n] r) { r = Identity(x) }"
    model = chain(f"""a = Neg(x)  c = Constant <value = bool {{1}}> ()
                      [pick] y = If(c) <then_branch = {branch}, else_branch = {branch}>""")
    graph = model.graph
    graph.find_value("x").replace_uses_with("a", but=["pick", graph.find_value("a").producer])
    assert session_of(model).run(None, {"x": np.float32([1])})[0].tolist() == [1]


def test_a_wrong_name_changes_nothing():
    graph = chain().graph
    with pytest.raises(gw.GraftworkError, match="'xx'"):
        graph.add_node("Sum", [1.0, "xx"], ["b"])
    with pytest.raises(gw.NotFoundError, match="no node 'gone'"):
        graph.erase("gone")
    assert (len(graph.nodes), graph.initializers) == (2, ())


def test_the_opset_and_the_metadata():
    model = chain()
    assert model.opset == model.to_onnx().opset_import[0].version
    model.metadata.update(owner="größe", gone="")
    del model.metadata["gone"]
    assert session_of(model.fold()).get_modelmeta().custom_metadata_map == {"owner": "größe"}
    assert gw.load("model.onnx").metadata == {"owner": "größe"}


def test_misuse_of_a_graph_is_an_error_and_never_a_crash():
    graph, other = leaky().graph, leaky()
    gc.collect()
    node = graph.nodes[0]
    with pytest.raises(gw.InvalidArgumentError, match="another model"):
        node.set_input(0, other.graph.inputs[0])
    with pytest.raises(gw.InvalidArgumentError, match="taken"):
        graph.add_node("Neg", graph.inputs, ["b"])
    with pytest.raises(gw.InvalidArgumentError, match="attribute 'alpha'"):
        node.set_attribute("alpha", {})
    with pytest.raises(TypeError):
        node.attributes["alpha"] = 1
    graph.erase(node)
    with pytest.raises(gw.InvalidArgumentError, match="erased"):
        _ = node.inputs
    other.graph.erase(other.graph.nodes[0])
    with pytest.raises(gw.InvalidInputError, match="'a'"):
        other.save("broken.onnx")


def test_an_edit_that_changes_a_type_is_followed_or_refused():
    model = gw.Model.from_onnx(onnx.shape_inference.infer_shapes(leaky().to_onnx()))
    graph = model.graph
    first = graph.nodes[0]
    graph.add_node("Cast", [graph.find_value("a")], ["narrow"], {"to": 1})
    graph.nodes[1].set_input(0, graph.find_value("narrow"))
    graph.erase(first)
    graph.add_node("Cast", graph.inputs, ["a"], {"to": 11})
    graph.nodes[0].set_input(1, graph.add_initializer("half", 0.5))
    onnx.checker.check_model(model.to_onnx(), full_check=True)
    graph.find_value("w").set_tensor(np.ones(4))
    with pytest.raises(gw.InvalidInputError, match="would be invalid"):
        model.save("broken.onnx")
    model = leaky()
    with pytest.raises(gw.InvalidArgumentError, match="may not edit"):
        model.find(gw.Pattern(SCALED, where=lambda match: model.graph.erase(match.nodes[0])))
    with pytest.raises(TypeError, match="callback"):
        model.find(gw.Pattern(SCALED, attributes=lambda _: None))
    with pytest.raises(gw.InvalidArgumentError, match="outlived its network"):
        gw.Network(model).inputs[0] + normal(4)


def test_patterns_take_predicates_and_compute_attributes():
    model, x = leaky(), normal(2, 4)
    assert [match.attributes for match in model.find(gw.Pattern(SCALED))] == [
        {"alpha": 0.25},
        {"alpha": 0.5},
    ]
    pattern = gw.Pattern(
        SCALED,
        where=lambda match: match.attributes["alpha"] > 0.3 and match.shape("r") == [2, 4],
        attributes=lambda match: {"top": match.values["k"].tensor.numpy().max()},
    )
    replaced = model.replace(pattern)
    assert replaced.report.instances == 1
    (plugin,) = (node for node in replaced.graph.nodes if node.op == "Scaled")
    assert plugin.attributes["top"] == normal(4).max()
    np.testing.assert_allclose(results(replaced, x=x), results(model, x=x))

    plain = '<domain: "any", opset_import: ["" : 21]> Plain (x, k) => (y) { y = Add(x, k) }'
    np.testing.assert_allclose(
        results(model.replace(gw.Pattern(SCALED), by=plain), x=x), x + normal(4) + normal(4)
    )
    with pytest.raises(ZeroDivisionError):
        model.replace(gw.Pattern(SCALED, where=lambda _: 1 / 0))
    with pytest.raises(gw.InvalidInputError):
        gw.Pattern("Scaled (")
