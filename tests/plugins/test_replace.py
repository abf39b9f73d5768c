"""The replacer, its fallback functions and the config."""

import random
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml

from tests.plugins.test_match import LEAKY, graph
from tests.support.large_models import PAIR_PATTERN, write_long_pairs
from tests.support.models import build, normal, run_model, save
from tests.support.plugins import (
    FOLDER,
    add_pattern,
    add_plugin,
    attributes_of,
    load_config,
    match,
    replace,
)
from tests.support.programs import polygraphy, refusal
from tests.support.surgery import names, operators

SILU = "SiLU (x) => (y) { s = Sigmoid(x)  y = Mul(x, s) }"


def assert_same_results(**inputs):
    pairs = zip(
        run_model("replaced.onnx", **inputs), run_model("model.onnx", **inputs), strict=True
    )
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-3)


def two_leaky(dtype="float", opset=21):
    return build(
        f"""g ({dtype}[4] x) => ({dtype}[4] y) {{
              a = LeakyRelu <alpha = 0.25> (x)  b = Mul(a, u)
              c = LeakyRelu(b)  y = Mul(v, c) }}""",
        opsets=f'"": {opset}',
        u=np.array(2, "float32" if dtype == "float" else dtype),
        v=np.array(-3, "float32" if dtype == "float" else dtype),
    )


@pytest.mark.parametrize(
    ("dtype", "opset", "extra"), [("float", 21, 0), ("float16", 13, 0), ("float", 11, 1)]
)
def test_a_plugin_node_carries_its_pattern_as_a_function(dtype, opset, extra):
    add_pattern("leaky", LEAKY)
    match(two_leaky(dtype, opset))
    report, model = replace("--verify")
    assert report["replaced"] == {"leaky": 2}
    attributes = attributes_of(model.graph.node[0])
    if extra:  # Such an old Constant takes only a tensor.
        assert onnx.numpy_helper.to_array(attributes.pop("fallback_value_0")) == 2
    assert attributes == {
        "alpha": 0.25,
        "scale": 2,
        "plugin_version": b"1",
        "plugin_namespace": b"",
    }
    assert {node.domain for node in model.graph.node} == {each.domain for each in model.functions}
    assert model.graph.node[0].domain == "trt.plugins"
    assert (len(model.functions), names(model.graph.initializer)) == (1, [])
    assert_same_results(x=normal(4, dtype="float32" if dtype == "float" else dtype))


def test_no_fallback_leaves_the_function_out_and_declares_the_types():
    add_pattern("leaky", LEAKY.replace("scale>", 'scale, plugin_version: string = "2">', 1))
    match(two_leaky())
    _, model = replace("--no-fallback")
    assert (len(model.functions), names(model.graph.value_info)) == (0, ["b"])
    assert attributes_of(model.graph.node[0])["plugin_version"] == b"2"
    refusal("plugin", "replace", "model.onnx", *FOLDER, "--no-fallback", "--verify", status=2)


def test_nothing_unrelated_changes():
    add_pattern("silu", SILU)
    model = graph(
        "s = Sigmoid(x)  m = Mul(x, s)  t = Tanh(x)  dead = Neg(w)  y = Add(m, t)",
        w=normal(2),
        unused=normal(3),
    )
    onnx.helper.set_model_props(model, {"author": "test"})
    model.graph.node[2].doc_string = "kept"
    match(model)
    _, result = replace("--verify")
    assert result.graph.node[1:] == model.graph.node[2:]
    assert (result.graph.initializer, result.metadata_props) == (
        model.graph.initializer,
        model.metadata_props,
    )


def test_of_overlapping_instances_the_larger_and_then_the_earlier_wins():
    add_pattern("a_short", "Short (x) => (y) { a = Tanh(x)  y = Tanh(a) }")
    add_pattern("b_long", "Long (x) => (y) { a = Tanh(x)  b = Tanh(a)  y = Neg(b) }")
    assert (
        len(match(graph("a = Tanh(x) b = Tanh(a) d = Tanh(b) e = Tanh(d) f = Tanh(e) y = Neg(f)")))
        == 5
    )
    report, model = replace("--verify")
    assert [node.op_type for node in model.graph.node] == ["Short", "Tanh", "Long"]
    assert all("overlaps" in entry["reason"] for entry in report["skipped"])


def test_two_instances_that_would_close_a_cycle_together_are_not_both_replaced():
    add_pattern("pair", "Pair (x, z) => (a, b) { a = Relu(x)  b = Sub(a, z) }")
    assert (
        len(match(graph("p = Relu(x)  q = Relu(x)  r = Sub(p, q)  s = Sub(q, p)  y = Mul(r, s)")))
        == 2
    )
    report, _ = replace("--verify")
    assert "cycle" in report["skipped"][0]["reason"]


@pytest.mark.parametrize(
    ("layout", "found", "skipped"), [("u-net", 0, 0), ("towers", 2000, 0), ("crossed", 2000, 1000)]
)
@pytest.mark.slow
def test_instances_whose_nodes_lie_far_apart(layout, found, skipped):
    add_plugin("pair", PAIR_PATTERN, "pattern.onnxtxt")
    model = onnx.load(write_long_pairs(Path("long.onnx"), 8000, layout))
    instances = match(model)
    assert len(instances) == found
    report, replaced = replace()
    assert len(report["skipped"]) == skipped
    assert len(replaced.graph.node) == 8000 - (found - skipped)
    if found:
        kept = [list(node.output) for node in replaced.graph.node if node.op_type == "Pair"]
        assert instances[0]["outputs"] in kept


@pytest.mark.parametrize("seed", range(10))
def test_an_instance_is_refused_exactly_when_it_would_close_a_cycle(seed):
    add_plugin("pair", PAIR_PATTERN, "pattern.onnxtxt")
    chooser, nodes, expected = random.Random(seed), [], set()
    sources, relus = {"x": set()}, set()
    for index in range(300):
        op = chooser.choice(["Relu", "Relu", "Sub"])
        operands = chooser.choices(list(sources)[-40:], k=2 if op == "Sub" else 1)
        name = f"v{index}"
        nodes.append(f"{name} = {op}({', '.join(operands)})")
        sources[name] = set(operands).union(*(sources[each] for each in operands))
        if op == "Relu":
            relus.add(name)
        elif operands[0] in relus and operands[0] not in {operands[1], *sources[operands[1]]}:
            expected.add((operands[0], name))
    found = match(graph(f"{' '.join(nodes)}  y = Sum({', '.join(sources)})"))
    pairs = {tuple(instance["outputs"]) for instance in found}
    assert pairs <= expected
    assert dict(pairs).keys() == dict(expected).keys()  # One instance for each Relu that has any.
    replace("--verify")


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_keep_their_results(seed):
    add_pattern("pair", "Pair (x, z) => (a, b) { a = Tanh(x)  b = Sub(a, z) }")
    add_pattern("fork", "Fork (x, z) => (a, b) { a = Sin(x)  b = Add(x, z) }")
    add_pattern("chain", "Chain (x, z) => (y) { a = Add(x, z)  y = Tanh(a) }")
    chooser, values, nodes = random.Random(seed), ["x"], []
    for index in range(60):
        op = chooser.choice(["Tanh", "Sin", "Sub", "Add"])
        operands = chooser.choices(values[-7:], k=2 if op in ("Sub", "Add") else 1)
        nodes.append(f"v{index} = {op}({', '.join(operands)})")
        values.append(f"v{index}")
    assert match(graph(f"{' '.join(nodes)}  y = Sum({', '.join(values[::4])})"))
    replace()
    assert_same_results(x=normal(2, 4), c=np.array(True))


def test_subgraphs_are_searched_and_told_apart():
    add_pattern("silu", SILU)
    branch = "() => (float[2, 4] o) { s = Sigmoid(x)  o = Mul(x, s) }"
    instances = match(graph(f"y = If(c) <then_branch = t {branch}, else_branch = e {branch}>"))
    assert [instance["graph"] for instance in instances] == ["y.then_branch", "y.else_branch"]
    assert operators(replace("--verify")[1]) == {"If": 1, "SiLU": 2}
    Path("config.yaml").write_text("name: silu\nop: SiLU\ninstances: [{inputs: [x], outputs: [o]}]")
    assert "several subgraphs" in refusal("plugin", "replace", "model.onnx", *FOLDER)


def test_a_captured_tensor_goes_into_the_node_though_not_into_the_config():
    add_pattern(
        "fc", "FC <w> (x) => (y) { k = Constant <value: tensor = @w> ()  y = MatMul(x, k) }"
    )
    assert match(graph("y = MatMul(x, w)", w=normal(4, 4)))[0]["attributes"] == {}
    _, model = replace("--verify")
    assert attributes_of(model.graph.node[0])["w"].raw_data == normal(4, 4).tobytes()


def test_an_edited_attribute_is_used_and_verify_sees_it():
    add_pattern("leaky", LEAKY)
    match(two_leaky())
    Path("config.yaml").write_text(
        Path("config.yaml").read_text().replace("scale: 2.0", "scale: 5")
    )
    assert attributes_of(replace()[1].graph.node[0])["scale"] == 5.0
    assert "output 'y'" in refusal("plugin", "replace", "model.onnx", *FOLDER, "--verify")


@pytest.mark.parametrize(
    ("instance", "named"),
    [
        ("{inputs: [x], outputs: [bb]}", "did you mean 'b'"),
        ("{inputs: [], outputs: [b]}", "depend on 'x'"),
        ("{inputs: [x, y], outputs: [b]}", "cycle"),
        ("{inputs: [x], outputs: [x]}", "not made by a node"),
        ("{inputs: [x], outputs: [a]}", "does not fit the pattern"),
        ("{inputs: [x], outputs: [b], attributes: {alpha: big}}", "'alpha' is of another kind"),
        ("{inputs: [x], outputs: [b], attributes: {k: [1, a]}}", "mixes text and numbers"),
        ("{inputs: [x], outputs: [b], attributes: {k: {a: 1}}}", "line 4: an attribute must be"),
        ("{inputs: [x], outputs: [b], atributes: {}}", "did you mean 'attributes'"),
        ("{inputs: [x], outputs: [b], attributes: {scael: 1.0}}", "did you mean 'scale'"),
        ("{inputs: [x], outputs: [b], attributes: {plugin_version: 1.0}}", "must be text"),
        ("{inputs: x, outputs: [b]}", "line 4: expected 'inputs' with a list"),
        ("{inputs: [x, outputs: [b]}", "line 4"),
    ],
)
def test_an_edited_config_is_checked(instance, named):
    add_pattern("leaky", LEAKY)
    Path("config.yaml").write_text(f"name: leaky\nop: L\ninstances:\n- {instance}\n")
    error = refusal("plugin", "replace", save(two_leaky()), *FOLDER)
    assert named in error
    assert "config.yaml" in error
    assert not Path("replaced.onnx").exists()


@pytest.mark.parametrize("text", [",", ",#\t\0#\tm", "name: p\nop: P\ninstances: []\n---\n,\n"])
def test_a_stray_comma_does_not_hang_the_reader(text):
    Path("plugins").mkdir()
    Path("config.yaml").write_text(text)
    assert "config.yaml" in refusal("plugin", "replace", save(two_leaky()), *FOLDER)


def test_an_instance_whose_inner_tensor_escapes_is_refused():
    Path("plugins").mkdir()
    Path("config.yaml").write_text("name: p\nop: P\ninstances: [{inputs: [x], outputs: [m]}]")
    model = graph("s = Sigmoid(x)  m = Mul(x, s)  y = Add(m, s)")
    assert "'s' is also used" in refusal("plugin", "replace", save(model), *FOLDER)


def test_awkward_names_survive_and_polygraphy_reads_our_config():
    add_pattern("leaky", LEAKY)
    model = two_leaky()
    renamed = {"x": "123", "b": "no", "y": "a: b #é\x7f \u2028 "}
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    model.graph.input[0].name, model.graph.output[0].name = renamed["x"], renamed["y"]
    assert [each["outputs"] for each in match(model)] == [["no"], [renamed["y"]]]
    replace("--verify")
    polygraphy("plugin", "replace", "model.onnx", "--plugin-dir", "plugins", "-o", "theirs.onnx")
    assert operators(onnx.load("theirs.onnx")) == {"ScaledLeaky": 2}


def test_numpy_numbers_that_polygraphy_dumps_are_read():
    Path("plugins").mkdir()
    attributes = {"f": np.float32(0.5), "i": np.int32(-3), "t": (1, 2), "b": True, "s": "1"}
    entry = {
        "name": "p",
        "op": "P",
        "instances": [{"inputs": ["x"], "outputs": ["y"], "attributes": attributes}],
    }
    Path("config.yaml").write_text(yaml.dump(entry))
    with pytest.raises(yaml.YAMLError):
        load_config()
    save(graph("y = Neg(x)"))
    values = attributes_of(replace()[1].graph.node[0])
    assert [values[name] for name in attributes] == [0.5, -3, [1, 2], 1, b"1"]


def test_an_edited_attribute_that_breaks_the_fallback_is_refused():
    add_pattern("soft", "Soft <s> (x) => (y) { y = Softmax <axis: int = @s> (x) }")
    match(graph("y = Softmax(x)"))
    Path("config.yaml").write_text(Path("config.yaml").read_text().replace("s: -1", "s: 7"))
    assert "would be invalid" in refusal("plugin", "replace", "model.onnx", *FOLDER)


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_patterns_and_configs_as_other_editors_save_them(encoding, ending):
    add_pattern("leaky", "# a comment\n" + LEAKY)
    match(two_leaky())
    for path in map(Path, ["config.yaml", "plugins/leaky/pattern.onnxtxt"]):
        path.write_bytes(path.read_text().replace("\n", ending).encode(encoding))
    assert replace("--verify")[0]["replaced"] == {"leaky": 2}
