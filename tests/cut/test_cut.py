"""extract and insert."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.models import build, normal, run_model, save
from tests.support.programs import graftwork, polygraphy, refusal
from tests.support.surgery import edit, names, operators, shape_of

FUNCTIONS = """
<domain: "local", opset_import: ["": 21, "local": 1]> Outer (a) => (b) { b = local.Inner(a) }
<domain: "local", opset_import: ["": 21]> Inner (a) => (b) { b = Relu(a) }
<domain: "local", opset_import: ["": 21]> Last (a) => (b) { b = Tanh(a) }
"""


def network():
    return build(
        """g (float[n, 4] x, float[n, 8] skip) => (float[n, 8] y) {
             first = MatMul(x, v)  second = MatMul(first, w)  third = local.Outer(second)
             sum = Add(third, skip)  y = local.Last(sum) }"""
        + FUNCTIONS,
        v=normal(4, 6),
        w=normal(6, 8),
    )


def test_extract_keeps_only_what_the_part_needs():
    _, part = edit(
        "surgeon extract",
        network(),
        "--inputs",
        "first:auto:auto",
        "--outputs",
        "third:auto",
        "--verify",
    )
    assert (names(part.graph.initializer), names(part.functions)) == (["w"], ["Outer", "Inner"])
    assert (shape_of(part.graph.input[0]), shape_of(part.graph.output[0])) == (["n", 6], ["n", 8])
    expected = np.maximum(normal(3, 6) @ normal(6, 8), 0)
    np.testing.assert_allclose(run_model("out.onnx", first=normal(3, 6))[0], expected, 1e-5, 1e-5)


def test_an_omitted_side_is_the_models_own():
    report, part = edit("extract", network(), "--outputs", "first")
    assert names(part.graph.input) == ["x", "skip"]
    assert "'skip'" in report["warnings"][0]
    _, part = edit("extract", network(), "--inputs", "third:[5,8]:float32", "skip:[5,8]:auto")
    assert shape_of(part.graph.output[0]) == [5, 8]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--inputs second", "tensor 'skip': would have no source"),
        ("--outputs secnod", "did you mean 'second'"),
        ("--inputs first:[2,7]:auto --outputs second", "MatMul node"),
        ("--inputs first:auto:int8 --outputs second", "MatMul node"),
        ("--outputs second:float16", "is float32"),
    ],
)
def test_a_bad_cut_writes_nothing(flags, named):
    assert named in refusal("extract", save(network()), "-o", "o.onnx", *flags.split())
    assert not Path("o.onnx").exists()


def test_a_tensor_that_only_a_branch_reads_needs_a_source_too():
    model = build(
        """g (float[2] x, bool c) => (float[2] y) { a = Neg(x)
             y = If(c) <then_branch = t () => (float[2] o) { o = Abs(a) },
                        else_branch = e () => (float[2] o) { o = Abs(x) }> }"""
    )
    assert "'x'" in refusal("extract", save(model), "-o", "o.onnx", "--inputs", "a", "c")


def test_a_cut_may_take_one_of_a_nodes_outputs_or_a_weight():
    text = """g (float[4] x) => (float[2] y) {
                "a:0", b = Split <num_outputs = 2> (x)  s = Sub("a:0", b)  y = Mul(s, w) }"""
    _, part = edit(
        "extract", build(text, w=normal(2)), "--inputs", "x", "a:0:auto:auto", "w", "--verify"
    )
    assert (names(part.graph.input), names(part.graph.initializer)) == (["x", "a:0", "w"], [])


def test_a_type_that_inference_cannot_find_comes_from_a_run():
    model = build("g (float[n, 4] x) => (float[n, 4] y) { a = com.microsoft.Gelu(x)  y = Neg(a) }")
    assert shape_of(edit("extract", model, "--inputs", "a")[1].graph.input[0]) == [None, None]
    flags = ["--force-fallback-shape-inference", "--model-input-shapes", "x:[3,4]"]
    assert shape_of(edit("extract", model, "--inputs", "a", *flags)[1].graph.input[0]) == [3, 4]
    model.graph.node[0].domain = "trt"
    assert "NAME:SHAPE:DTYPE" in refusal("extract", save(model), "-o", "o.onnx", "--inputs", "a")
    assert "has a rank" in refusal(
        "extract", "model.onnx", "-o", "o.onnx", "--inputs", "a:auto:float32"
    )
    edit("extract", model, "--inputs", "a:[n,4]:float32")


def test_extract_does_not_read_the_weights_it_drops():
    model = network()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "missing.bin")
    model.graph.initializer[0].ClearField("raw_data")
    edit("extract", model, "--inputs", "first", "skip", "--ignore-external-data")


CHAIN = "g (float[2, 3] x) => (float[2, 3] y) { a = Neg(x)  b = Tanh(a)  y = Sigmoid(b) }"


@pytest.mark.slow
@pytest.mark.parametrize(("source", "target"), [("a", "a"), ("y", "y"), ("x", "x"), ("x", "b")])
def test_insert_wires_a_node_as_polygraphy_does(source, target):
    flags = ["--op", "LeakyRelu", "--inputs", source, "--outputs", target, "--attrs", "alpha=0.5"]
    _, ours = edit("surgeon insert", build(CHAIN), *flags)
    polygraphy("surgeon", "insert", "model.onnx", "-o", "theirs.onnx", *flags)
    wiring = [
        [(node.op_type, node.input, node.output) for node in model.graph.node]
        for model in (ours, onnx.load("theirs.onnx"))
    ]
    assert wiring[0] == wiring[1]
    assert shape_of(ours.graph.output[0]) == [2, 3]


def test_attributes_take_the_schemas_kind_and_outputs_their_new_type():
    splice = ["--inputs", "y", "--outputs", "y"]
    _, result = edit("insert", build(CHAIN), "--op", "LeakyRelu", *splice, "--attrs", "alpha=1")
    assert result.graph.node[-1].attribute[0].f == 1
    _, result = edit("insert", build(CHAIN), "--op", "Transpose", *splice, "--attrs", "perm=[1,0]")
    assert shape_of(result.graph.output[0]) == [3, 2]


def test_a_plugin_gets_its_domain_and_attributes():
    attributes = ["i=1", "f=1.0", "s='1'", "t=word", "floats=[1,2.5]", "texts=['a,b',c]"]
    flags = ["--op", "Mine", "--domain", "mine", "--name", "n", "--inputs", "x", "--outputs", "b"]
    _, result = edit("insert", build(CHAIN), *flags, "--attrs", *attributes)
    assert operators(result) == {"Mine": 1, "Sigmoid": 1}
    values = [onnx.helper.get_attribute_value(each) for each in result.graph.node[0].attribute]
    assert values == [1, 1.0, b"1", b"word", [1.0, 2.5], [b"a,b", b"c"]]
    assert graftwork("check", "out.onnx")["valid"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--op Relu --inputs b --outputs a", "cycle"),
        ("--op Relu --inputs a --outputs a --attrs alpha=1", "alpha"),
        ("--op Add --inputs a --outputs a", "input size"),
        ("--op Cast --inputs a --outputs a --attrs to=7", "Tanh node"),
        ("--op Relu --inputs a --outputs x", "is an input"),
        ("--op Relu --inputs c --outputs a", "'c'"),
        ("--op relu --inputs a --outputs a", "is spelled Relu"),
        ("--op Swish --inputs a --outputs a", "not in the model's opset"),
    ],
)
def test_a_bad_insertion_writes_nothing(flags, named):
    assert named in refusal("insert", save(build(CHAIN)), "-o", "o.onnx", *flags.split())
    assert not Path("o.onnx").exists()


@pytest.mark.parametrize(
    "user",
    [
        "local.Sum(a, x)",
        """If(c) <then_branch = t () => (float[2] o) { o = Add(x, a) },
                  else_branch = e () => (float[2] o) { o = Abs(x) }>""",
    ],
)
def test_a_type_that_breaks_a_subgraph_or_a_function_is_refused(user):
    model = build(
        f"""g (float[2] x, bool c) => (float[2] y) {{ a = Neg(x)  y = {user} }}
            <domain: "local", opset_import: ["": 21]> Sum (p, q) => (r) {{ r = Add(q, p) }}"""
    )
    for words in (
        "insert --op Cast --inputs a --outputs a --attrs to=10",
        "extract --inputs a:[3]:auto x c",
    ):
        command, *flags = words.split()
        assert "would be invalid" in refusal(command, save(model), "-o", "o.onnx", *flags)
