"""merge, judged by running the two models in turn."""

import json
from pathlib import Path

import graftwork as gw
import numpy as np
import onnx
import pytest

from tests.support.models import build, files_in, normal, run_model, save
from tests.support.programs import graftwork, refusal, run
from tests.support.surgery import names, shape_of

X = normal(2, 4)


def layer(activation, scale, opsets='"": 21, "local": 1'):
    """Two of these have the same name for everything."""
    return build(
        f"""g (float[n, 4] x) => (float[n, 4] y) {{
              [product] h = MatMul(x, w)  [call] a = local.Outer(h)  [same] b = local.Same(a)
              yes = Constant <value = bool {{1}}> ()
              y = If(yes) < then_branch = t () => (float[n, 4] p) {{ p = Add(b, h) }},
                            else_branch = e () => (float[n, 4] q) {{ q = Neg(x) }} > }}
            <domain: "local", opset_import: [{opsets}]> Outer (a) => (b) {{ b = local.Inner(a) }}
            <domain: "local", opset_import: [{opsets}]> Inner (a) => (b) {{ b = {activation}(a) }}
            <domain: "local", opset_import: [{opsets}]> Same (a) => (b) {{ b = Abs(a) }}""",
        opsets,
        w=normal(4, 4) * scale,
    )


def unary(given, result=None, nodes="y = Neg(x)", opsets='"": 21'):
    return build(f"g ({given} x) => ({result or given} y) {{ {nodes} }}", opsets)


def merge(first, second, *flags):
    paths = save(first, "a.onnx"), save(second, "b.onnx")
    report = graftwork("merge", *paths, "-o", "out.onnx", "--verify", *flags)
    onnx.checker.check_model("out.onnx", full_check=True)
    return report, onnx.load("out.onnx")


def refused(first, second, *flags):
    return refusal("merge", save(first, "a.onnx"), save(second, "b.onnx"), "-o", "o.onnx", *flags)


def assert_runs_in_turn(x=X):
    expected = run_model("b.onnx", x=run_model("a.onnx", x=x)[0])
    np.testing.assert_allclose(run_model("out.onnx", x=x), expected, 1e-5, 1e-6)


def test_every_name_may_clash():
    report, result = merge(layer("Relu", 1), layer("Tanh", 2), "--connect", "y=x")
    assert (names(result.graph.input), names(result.graph.output)) == (["x"], ["y"])
    assert names(result.functions) == ["Outer", "Inner", "Same", "Outer_1", "Inner_1"]
    assert (shape_of(result.graph.output[0]), report["warnings"]) == (["n", 4], [])
    assert_runs_in_turn()


def test_a_connected_output_stays_on_request():
    flags = ["--connect", "y=x", "--keep-connected"]
    report, result = merge(layer("Relu", 1), layer("Tanh", 2), *flags)
    assert names(result.graph.output) == ["y", "y_1"]
    assert "the second one's is now" in report["warnings"][0]
    np.testing.assert_allclose(run_model("out.onnx", x=X)[:1], run_model("a.onnx", x=X), 1e-5)


def test_names_connect_by_default_and_inputs_are_shared():
    first = build(
        """g (float[n, 4] x, float[n, 4] mask) => (float[n, 4] hidden, float[n, 4] extra) {
             hidden = Mul(x, mask)  extra = Neg(x) }"""
    )
    second = build(
        """g (float[b, 4] mask, float[b, 4] hidden, float[b, n] own) => (float[b, k] y) {
             y = Concat <axis = 1> (mask, hidden, own) }"""
    )
    report, result = merge(first, second)
    assert report["connections"] == [{"output": "hidden", "input": "hidden"}]
    assert names(result.graph.input) == ["x", "mask", "own"]
    assert names(result.graph.output) == ["extra", "y"]
    assert shape_of(result.graph.input[2]) == ["n", "n_1"]
    _, y = run_model("out.onnx", x=X, mask=X + 1, own=normal(2, 5))
    np.testing.assert_array_equal(y, np.hstack([X + 1, X * (X + 1), normal(2, 5)]))


def test_any_tensor_may_feed_several_inputs_and_pass_through():
    second = build(
        "g (float[m, 4] a, float[m, 4] b, float[m, 4] c) => (float[m, 4] a, float[m, 4] z) {"
        " z = Sum(a, b, c) }"
    )
    first = unary("float[n, 4]", nodes="h = Abs(x)  y = Neg(h)")
    _, result = merge(first, second, "--connect", "h=a", "h=b", "x=c")
    assert names(result.graph.output) == ["y", "a", "z"]
    expected = [-abs(X), abs(X), 2 * abs(X) + X]
    np.testing.assert_allclose(run_model("out.onnx", x=X), expected, 1e-6)


def test_models_that_share_nothing_run_side_by_side():
    second = build("g (float[n] u) => (float[n] v) { v = Abs(u) }")
    report, result = merge(unary("float[n]"), second)
    assert "side by side" in report["warnings"][0]
    assert [shape_of(port) for port in result.graph.output] == [["n"], ["n_1"]]
    assert [y.shape for y in run_model("out.onnx", x=normal(2), u=normal(3))] == [(2,), (3,)]


@pytest.mark.parametrize(("given", "wanted"), [("2, 4", "n, ?"), ("n, 4", "2, m")])
def test_a_fixed_size_holds_on_both_sides(given, wanted):
    report, result = merge(unary(f"float[{given}]"), unary(f"float[{wanted}]"), "--connect", "y=x")
    assert [shape_of(port) for port in (*result.graph.input, *result.graph.output)] == [[2, 4]] * 2
    assert bool(report["warnings"]) == ("n" in given)
    assert_runs_in_turn()


COUNT = "s = Shape({}) y = Cast <to = 1> (s)"


def test_a_stale_size_of_an_output_is_not_believed():
    second = unary("float[b, 4]", "float[2]", COUNT.format("x"))
    merge(unary("float[n, 4]", "float[1, 4]"), second, "--connect", "y=x")
    assert run_model("out.onnx", x=normal(3, 4))[0].tolist() == [3, 4]


def test_a_size_is_not_given_to_an_axis_that_only_has_its_name():
    second = build(
        f"""g (float[n] x) => (float[1] y, float[n] kept) {{
            c = Cast <to = 9> (x)  kept = Compress(x, c)  {COUNT.format("kept")} }}"""
    )
    merge(unary("float[4]", nodes="y = Relu(x)"), second, "--connect", "y=x")
    assert run_model("out.onnx", x=np.float32([2, -1, 4, -1]))[0].tolist() == [2]


def test_a_question_mark_is_any_size():
    merge(
        unary('float["?", "?"]'),
        unary('float["?", 4]'),
        "--connect",
        "y=x",
        "--input-shapes",
        "x:[3,4]",
    )
    assert_runs_in_turn()


def test_an_output_that_is_only_named_like_the_input_is_not_believed():
    pool = "y = MaxPool <kernel_shape = [2], strides = [2]> (x)"
    first = unary("float[n, 1, time]", nodes=pool)
    _, result = merge(first, unary("float[b, 1, time]"), "--connect", "y=x")
    assert shape_of(result.graph.output[0]) == ["n", 1, "time//2"]
    assert_runs_in_turn(normal(2, 1, 6))


@pytest.mark.parametrize("is_first", [True, False])
def test_the_older_opset_is_raised(is_first):
    old = unary(
        "float[n, 2, 2]",
        nodes="u = Unsqueeze <axes = [0]> (x)  s = Squeeze <axes = [0]> (u)  y = Softmax(s)",
        opsets='"": 8',
    )
    old.ir_version = 3
    new = unary("float[n, 2, 2]", nodes="y = Gelu(x)")
    report, result = merge(*((old, new) if is_first else (new, old)), "--connect", "y=x")
    assert (report["opset"], result.ir_version) == (21, 10)
    assert_runs_in_turn(normal(3, 2, 2))


def test_other_domains_get_one_version():
    def scaler(version):
        nodes = f"y = ai.onnx.ml.Scaler <offset = [1.0], scale = [{version}.0]> (x)"
        return unary("float[n, 4]", nodes=nodes, opsets=f'"": 21, "ai.onnx.ml": {version}')

    _, result = merge(scaler(1), scaler(3), "--connect", "y=x")
    assert {each.domain: each.version for each in result.opset_import}["ai.onnx.ml"] == 3
    assert_runs_in_turn()
    own = [unary("float[2]", nodes="y = mine.Op(x)", opsets=f'"": 21, "mine": {n}') for n in (1, 2)]
    assert "may mean something else" in refused(*own, "--connect", "y=x")


@pytest.mark.parametrize(
    ("second", "words", "cause"),
    [
        (unary("double[n, 4]"), ["y=x"], "b.onnx: input 'x': is float64 [n, 4], but the first"),
        (unary("float[n, 5]"), ["y=x"], "'y' is float32 [2, 4]"),
        (unary("float[n]"), ["y=x"], "'y' is float32 [2, 4]"),
        (unary("float[n, n]"), ["y=x"], "'y' is float32 [2, 4]"),
        (unary("float[n, m]", nodes="y = MatMul(x, x)"), ["y=x"], "MatMul node"),
        (unary("int32[n, 4]"), [], "can keep the two inputs apart"),
        (unary("float[n, 4]"), ["yy=x"], "a.onnx: tensor 'yy': is not in the model; did you mean"),
        (unary("float[n, 4]"), ["y=xx"], "b.onnx: tensor 'xx': is not an input of the model; did"),
    ],
    ids=range(8),
)
def test_what_does_not_fit_is_refused(second, words, cause):
    assert cause in refused(unary("float[2, 4]"), second, *(["--connect", *words] if words else []))
    assert not Path("o.onnx").exists()


def test_the_files_of_both_models_are_safe():
    paths = [save(layer("Relu", n), f"{n}.onnx", external=True) for n in (1, 2)]
    before = files_in()
    for name in before:
        words = ["merge", *paths, "--connect", "y=x", "-o"]
        for target in ([name], ["out.onnx", "--save-external-data", name]):
            result = run(*words, *target, "--external-data-size-threshold", 1)
            assert result.returncode != 0
            assert "destroy" in result.stderr
    assert files_in() == before


def test_weights_stay_external_and_metadata_is_joined():
    models = [layer("Relu", 1), unary("float[n, 4]", nodes="y = Add(x, z)")]
    models[1].graph.input.append(onnx.helper.make_tensor_value_info("z", 1, ["n", 4]))
    sizes = {"shape_tensor": False, "min": [1, 4], "opt": [2, 4], "max": [4, 4]}
    for number, model in enumerate(models):
        ranges = [{"input": port.name, **sizes} for port in model.graph.input]
        profiles = json.dumps({"version": 1, "profiles": [ranges]})
        notes = {"graftwork.profiles": profiles, "author": str(number), f"own {number}": "yes"}
        onnx.helper.set_model_props(model, notes)
    models[0].graph.initializer.append(onnx.numpy_helper.from_array(normal(9, 9), "large"))
    paths = save(models[1], "b.onnx"), save(models[0], "a.onnx", external=True)
    report = graftwork("merge", *paths, "-o", "out.onnx", "--connect", "y=x")
    assert report["output_data"]["bytes"] >= 9 * 9 * 4
    notes = {entry.key: entry.value for entry in onnx.load("out.onnx").metadata_props}
    assert (notes["author"], notes["own 0"], notes["own 1"]) == ("1", "yes", "yes")
    assert {"x", "z"} <= {
        each["input"] for each in json.loads(notes["graftwork.profiles"])["profiles"][0]
    }


def test_it_is_a_step_and_a_method():
    _, expected = merge(layer("Relu", 1), layer("Tanh", 2), "--connect", "y=x")
    graftwork("pipeline", "a.onnx", "-o", "piped.onnx", "--step", "merge b.onnx --connect y=x")
    first, second = gw.load("a.onnx"), gw.load("b.onnx")
    first.merge(second, connect={"y": "x"}).save("method.onnx")
    first.pipeline([gw.steps.merge(second, connect="y=x")]).save("step.onnx")
    gw.merge("a.onnx", "b.onnx", "called.onnx", connect={"y": "x"})
    for name in ("piped", "method", "step", "called"):
        assert onnx.load(f"{name}.onnx") == expected
