"""Native patterns: what matches, what does not, and why."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.support.models import build, normal, save
from tests.support.plugins import FOLDER, HEADER, add_pattern, add_plugin, load_config, match
from tests.support.programs import graftwork, refusal, run

LEAKY = """ScaledLeaky <alpha, scale> (x) => (y) {
  r = LeakyRelu <alpha: float = @alpha> (x)
  k = Constant <value_float: float = @scale> ()
  y = Mul (r, k) }"""
HALVED = "Halved (x) => (y) { s = Softmax(x)  k = Constant <value_float = 0.3> ()  y = Div(s, k) }"


def graph(nodes, **arrays):
    return build(f"g (float[2, 4] x, bool c) => (float[2, 4] y) {{ {nodes} }}", **arrays)


def misses(model):
    return graftwork("plugin", "list", save(model), *FOLDER, "--explain")["misses"]


@pytest.mark.parametrize(
    ("nodes", "alpha"),
    [
        ("r = LeakyRelu <alpha = 0.2> (x)  y = Mul(r, w)", 0.2),
        ("y = Mul(w, r)  r = LeakyRelu(x)", 0.01),
        ("k = Constant <value = float[1] {1e-5}> ()  r = LeakyRelu(x)  y = Mul(k, r)", 0.01),
        ("k = Identity(w)  r = LeakyRelu(x)  y = Mul(r, k)", 0.01),
    ],
)
def test_order_defaults_and_the_form_of_a_constant_do_not_matter(nodes, alpha):
    add_pattern("leaky", LEAKY)
    match(graph(nodes, w=np.float32(1e-5)))
    instance = {"inputs": ["x"], "outputs": ["y"], "attributes": {"alpha": alpha, "scale": 1e-5}}
    assert load_config() == [{"name": "leaky", "op": "ScaledLeaky", "instances": [instance]}]


@pytest.mark.parametrize("axis", ["", "<axis = -1>", "<axis = 1>"])
@pytest.mark.parametrize("value", [np.float32(0.3001), ml_dtypes.bfloat16(0.3), np.array([0.3])])
def test_literals_fit_within_the_tolerance_or_their_types_rounding(axis, value):
    add_pattern("halved", HALVED)
    assert len(match(graph(f"s = Softmax {axis} (x)  y = Div(s, w)", w=value))) == 1


BRANCHES = """b = If(c) <then_branch = t () => (float[2, 4] o) { o = Neg(s) },
                         else_branch = e () => (float[2, 4] o) { o = Neg(x) }>"""


@pytest.mark.parametrize(
    ("nodes", "where", "why"),
    [
        (
            "s = Softmax <axis = 0> (x)  y = Div(s, w)",
            "Softmax",
            "its axis is 0, and the pattern's -1",
        ),
        ("s = Softmax(x)  y = Div(s, far)", "Div", "'far' is 0.31, not 0.3"),
        ("s = Softmax(x)  y = Div(s, x)", "Div", "'x' is not a constant"),
        ("s = Softmax(x)  y = Div(w, s)", "Div", "which is 's' elsewhere"),
        ("s = Softmax(x)  y = Mul(s, w)", "Mul", "the pattern has Div here"),
        ("s = trt.Softmax(x)  y = Div(s, w)", "trt::Softmax", "the pattern has Softmax here"),
        ("s = Softmax(x)  d = Div(s, w)  y = Add(d, s)", "Div", "'s' is also used by the Add"),
        ("y = Softmax(x)  d = Div(y, w)", "Div", "'y' is an output of the graph"),
        (f"s = Softmax(x)  y = Div(s, w)  {BRANCHES}", "Div", "is also used inside the If"),
    ],
)
def test_a_miss_is_explained(nodes, where, why):
    add_pattern("halved", HALVED)
    model = graph(nodes, w=np.float32(0.3), far=np.float32(0.31))
    assert match(model) == []
    assert Path("config.yaml").read_text() == ""
    assert any(where in miss["node"] and why in miss["reason"] for miss in misses(model)), misses(
        model
    )


def test_the_tolerance_can_be_set_and_an_overridable_input_is_no_constant():
    add_pattern("halved", HALVED)
    model = graph("s = Softmax(x)  y = Div(s, w)", w=np.float32(0.31))
    assert len(match(model, "--tolerance", "0.05")) == 1
    model.graph.input.add(name="w")
    assert match(model, "--tolerance", "0.05") == []


def test_a_name_that_is_used_twice_must_mean_one_thing():
    add_pattern(
        "twice",
        "T <a> (x) => (y) { p = Elu <alpha: float = @a> (x)  q = Celu <alpha: float = "
        "@a> (x)  y = Add(p, q) }",
    )
    text = "n = Neg(x)  p = Elu <alpha = 2.0> (x)  q = Celu <alpha = {}> ({})  y = Add(q, p)"
    assert [
        len(match(graph(text.format(*each)))) for each in [(2.0, "x"), (3.0, "x"), (2.0, "n")]
    ] == [1, 0, 0]


def test_declared_types_restrict_a_match():
    add_pattern("half", "H (float16[] x) => (y) { y = Neg(x) }")
    assert match(graph("y = Neg(x)")) == []
    assert len(match(graph("h = Cast <to = 10> (x)  n = Neg(h)  y = Cast <to = 1> (n)"))) == 1


def test_the_users_of_an_output_are_followed():
    add_pattern("pair", "Pair (x) => (a, b) { a = Relu(x)  b = Tanh(a) }")
    assert match(graph("a = Relu(x)  y = Neg(a)")) == []
    assert match(graph("a = Relu(x)  n = Neg(a)  b = Tanh(a)  y = Add(n, b)"))[0]["outputs"] == [
        "a",
        "b",
    ]


def test_interchangeable_branches_match_once_and_in_order():
    add_pattern(
        "qkv",
        "QKV (x, a, b, c) => (q, k, v) { q = MatMul(x, a)  k = MatMul(x, b)  v = MatMul(x, c) }",
    )
    weights = dict.fromkeys(["u", "v", "w"], normal(4, 4))
    (instance,) = match(
        graph("p = MatMul(x, u)  q = MatMul(x, v)  r = MatMul(x, w)  y = Sum(p, q, r)", **weights)
    )
    assert (instance["inputs"], instance["outputs"]) == (["x", "u", "v", "w"], ["p", "q", "r"])


def test_a_match_that_would_close_a_cycle_is_none():
    add_pattern("pair", "Pair (x, z) => (a, b) { a = Relu(x)  b = Add(a, z) }")
    model = graph("a = Relu(x)  n = Neg(a)  y = Add(a, n)")
    assert match(model) == []
    assert "cycle" in misses(model)[0]["reason"]


def test_list_prints_a_dict_and_plugins_can_be_chosen():
    add_pattern("halved", HALVED)
    add_pattern("negated", "N (x) => (y) { y = Neg(x) }")
    add_plugin("negated", HEADER + "N (x) => (y) { y = Abs(x) }", "pattern_other.onnxtxt")
    words = ["plugin", "list", save(graph("a = Abs(x)  y = Neg(a)")), *FOLDER]
    assert run(*words).stdout == "{'halved': 0, 'negated': 2}\n"
    assert graftwork(*words, "--include", "halved")["plugins"] == {"halved": 0}
    assert graftwork(*words, "--exclude", "halved")["plugins"] == {"negated": 2}
    assert "did you mean 'halved'" in refusal(*words, "--include", "halvd")
    refusal(*words, "--include", "halved", "--exclude", "negated", status=2)
    assert "No such file" in refusal(*words[:3], "--plugin-dir", "missing")
    assert "folder that holds it" in refusal(*words[:3], "--plugin-dir", "plugins/halved")
    assert "destroy" in refusal("plugin", "match", *words[2:], "-o", "model.onnx", status=2)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("P (x) => (y) {\n y = Neg(x }", "line: 3"),
        ("P (x) => (y) { y = Neg(z) }", "'z'"),
        ("P <a> (x) => (y) { y = Elu <alpha = @a> (x) }", "needs its type"),
        ("P (x, z) => (y) { y = Neg(x) }", "input 'z'"),
        ("P <a> (x) => (y) { y = Neg(x) }", "nothing captures 'a'"),
        ("P (x) => (y) { y = Elu <alpha: float = @a> (x) }", "@a is not among"),
        ("P (x) => (y) { y = Elu <alfa = 1.0> (x) }", "no attribute 'alfa'"),
        ("P (x, z) => (y, w) { y = Neg(x)  w = Neg(z) }", "share no tensor"),
        ("P (x) => (y) { d = Abs(x)  y = Neg(x) }", "leads to no output"),
        ("P (x) => (y) { y = Elu <alpha = 1e999> (x) }", "pattern.onnxtxt"),
        ("P (" + "seq(" * 100000, "nested"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_pattern_is_named(text, named):
    add_pattern("bad", text)
    assert named in refusal("plugin", "list", save(graph("y = Neg(x)")), *FOLDER)


@pytest.mark.parametrize(
    ("pattern", "nodes", "why"),
    [
        (
            """<p> (x) => (y) { t = Transpose <perm: ints = @p> (x)
                                y = Transpose <perm: ints = @p> (t) }""",
            "t = Transpose <perm = [0, 1]> (x)  y = Transpose(t)",
            "its perm is not set",
        ),
        ("(x, w) => (y) { y = Conv <kernel_shape = [3]> (x, w) }", "y = Conv(x, cube)", "kernel"),
        (
            "(x) => (a, b) { a, b = Split <axis = 1> (x) }",
            "y, b, c2, d = Split <axis = 1> (x)",
            "another number of parts",
        ),
        (
            "(x) => (y) { k = Constant <value_float = 1.0> ()  y = Mul(x, k) }",
            "y = Mul(x, cube)",
            "adds axes",
        ),
        (
            "<v> (x) => (y) { k = Constant <value_float: float = @v> ()  y = Pow(x, k) }",
            "y = Pow(x, odd)",
            "cannot hold",
        ),
    ],
)
def test_what_only_looks_alike_does_not_match(pattern, nodes, why):
    add_pattern("p", "P " + pattern)
    model = graph(
        f"{nodes.replace('y', 'u')}  y = Neg(u)",
        cube=np.ones((1, 1, 1), np.float32),
        odd=np.int64(2**24 + 1),
    )
    assert match(model) == []
    assert all(why in miss["reason"] for miss in misses(model)[:1])
