"""rename."""

import json
from pathlib import Path

import graftwork as gw
import numpy as np
import onnx
import pytest

from tests.support.models import build, normal, run_model, save
from tests.support.programs import graftwork, refusal
from tests.support.surgery import edit, names, shape_of

A, B = normal(2, 3), normal(2, 3) * 2 + 1


def branching():
    return build(
        """g (float[n, 3] a, float[n, 3] b) => (float[n, 3] y, float[n, 3] a) <float[n, 3] d> {
             d = Sub(a, b)  yes = Constant <value = bool {1}> ()
             y = If(yes) <
               then_branch = t () => (float[n, 3] p) { inner = Neg(d) p = Mul(inner, a) },
               else_branch = e () => (float[n, 3] q) { q = Abs(b) } > }"""
    )


def rename(model, *words):
    return edit("rename", model, "--verify", "--names", *words)


@pytest.mark.parametrize(
    "new",
    [
        {"a": "b", "b": "a"},
        {"a": "y", "y": "b", "b": "a"},
        {"a": "d", "b": "d_1"},
        {"a": "inner", "y": "p"},
        {"a": "in put:0", "b": "x=y", "y": "'größe'"},
        {"a": "a", "d": "difference"},
    ],
    ids=str,
)
def test_tensors_compute_the_same_under_their_new_names(new):
    _, result = rename(branching(), *(f"{old}={name}" for old, name in new.items()))
    a, b, y = (new.get(name, name) for name in "aby")
    assert (names(result.graph.input), names(result.graph.output)) == ([a, b], [y, a])
    np.testing.assert_array_equal(run_model("out.onnx", **{a: A, b: B}), [(B - A) * A, A])


def test_an_old_name_may_hold_the_sign_of_equality():
    _, odd = rename(branching(), "a=k=1", "b=k")
    _, result = rename(odd, "k=1=first", "k=second")
    assert names(result.graph.input) == ["first", "second"]


def test_a_dimension_changes_in_every_declaration():
    model = build(
        """g (float[past] a, float[length] b) => (float[total] y, seq(float[length]) s) {
             y = Concat <axis = 0> (a, b)  s = SequenceConstruct(b) }"""
    )
    total = "past + length + floor(past_length/2)"
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = total
    _, result = edit("rename", model, "--names", "past=length", "length=new")
    assert shape_of(result.graph.output[0]) == ["length + new + floor(past_length/2)"]
    (element,) = result.graph.output[1].type.sequence_type.elem_type.tensor_type.shape.dim
    assert element.dim_param == "new"
    _, result = edit("rename", model, "--names", f"{total}=total")
    assert shape_of(result.graph.output[0]) == ["total"]

    _, result = rename(branching(), "n=batch")
    assert 'dim_param: "n"' not in str(result)
    assert str(result).count('dim_param: "batch"') == str(branching()).count("dim_param")


def test_dimensions_get_one_name_only_where_the_user_sees_them():
    model = build(
        """g (float[n] a, float[m] b) => (float[m] y) <float[inner] c> {
             c = Concat <axis = 0> (a, a)  sum = ReduceSum(c)  y = Add(b, sum) }"""
    )
    report, result = rename(model, "n=inner")
    assert (shape_of(result.graph.value_info[0]), report["warnings"]) == (["inner_1"], [])
    report, _ = rename(model, "n=m")
    assert "must be equal" in report["warnings"][0]


@pytest.mark.parametrize(
    ("flags", "tensor", "dimension"),
    [([], "k", "k"), (["--only", "tensors"], "k", "n"), (["--only", "dimensions"], "n", "k")],
)
def test_a_name_of_both_a_tensor_and_a_dimension(flags, tensor, dimension):
    report, result = rename(build("g (float[n] n) => (float[n] y) { y = Neg(n) }"), "n=k", *flags)
    (port,) = result.graph.input
    assert (port.name, shape_of(port)) == (tensor, [dimension])
    assert bool(report["warnings"]) == (not flags)


def test_profiles_and_annotations_follow():
    model = branching()
    sizes = {"shape_tensor": False, "min": [1, 3], "opt": [2, 3], "max": [4, 3]}
    profiles = {"version": 1, "profiles": [[{"input": name, **sizes} for name in "ab"]]}
    model.metadata_props.add(key="graftwork.profiles", value=json.dumps(profiles))
    model.graph.quantization_annotation.add(tensor_name="d")
    _, result = rename(model, "a=d")
    (profile,) = json.loads(result.metadata_props[0].value)["profiles"]
    assert [entry["input"] for entry in profile] == ["d", "b"]
    assert result.graph.quantization_annotation[0].tensor_name == result.graph.node[0].output[0]


def test_a_stale_declaration_does_not_come_to_describe_an_output():
    model = branching()
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("z", 7, [9]))
    _, result = rename(model, "y=z")
    assert names(result.graph.value_info) == ["d"]


@pytest.mark.parametrize(
    ("words", "cause", "status"),
    [
        (["aa=c"], "has no tensor or dimension 'aa'; did you mean 'a'?", 1),
        (["input=c"], "there are 'a', 'b', 'y', 'n'", 1),
        (["a=b"], "'a' and 'b' would both be called 'b'", 1),
        (["a=c", "y=c"], "would both be called 'c'", 1),
        (["n=4"], "cannot have a number as its name", 1),
        (["a=c", "a=e"], "is given 'a' twice", 2),
        (["a="], "is empty", 2),
        (["a"], "takes OLD=NEW", 2),
    ],
)
def test_refusals(words, cause, status):
    model = save(branching())
    assert cause in refusal("rename", model, "-o", "out.onnx", "--names", *words, status=status)
    assert not Path("out.onnx").exists()


def test_the_ports_of_a_compiled_engine_keep_their_names():
    model = save(build("g (float[2] x) => (float[2] y) { y = com.microsoft.EPContext(x) }"))
    assert "compiled engine" in refusal("rename", model, "-o", "out.onnx", "--names", "x=z")


def test_it_is_a_step_and_a_method():
    np.savez("inputs.npz", a=A, b=B)
    steps = ["--step", "rename --names a=x", "--verify", "--load-inputs", "inputs.npz"]
    report = graftwork("pipeline", save(branching()), "-o", "out.onnx", *steps)
    assert report["steps"][0]["verified"]["sizes"][0]["shapes"] == {"x": [2, 3], "b": [2, 3]}
    gw.load("model.onnx").rename(names={"a": "x"}).save("method.onnx")
    assert onnx.load("method.onnx") == onnx.load("out.onnx")
