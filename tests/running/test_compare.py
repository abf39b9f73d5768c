"""compare, --verify and diff."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from tests.support import models
from tests.support.models import build, int64, normal, save
from tests.support.programs import graftwork, refusal, run


def branches(path, offset=0.0, output="y", last="Add(c, d)"):
    text = f"""g (float[n, 4] x) => (float[n, 4] {output}) {{
                 a = MatMul(x, w)  [shift] b = Add(a, k)  c = Neg(b)  d = Abs(x)
                 {output} = {last} }}"""
    return save(build(text, w=normal(4, 4), k=np.float32(100 + offset)), path)


def mismatch(*arguments):
    result = run("compare", *arguments, "--json")
    assert result.returncode == 1, result.stderr
    return json.loads(result.stdout)


def test_either_tolerance_lets_a_value_pass():
    pair = branches("a.onnx"), branches("b.onnx", 0.5)
    (entry,) = mismatch(*pair)["tensors"]
    assert (entry["differing"], entry["compared"]) == (20, 20)
    assert entry["max_abs_error"] == pytest.approx(0.5, 1e-3)
    for flags in ("--atol 0.6", "--rtol 0.01", "--atol 0 y:0.6"):
        assert graftwork("compare", *pair, *flags.split())["matches"]
    mismatch(*pair, "--atol", "0.4", "--rtol", "0.001")


def test_layerwise_names_where_the_models_part():
    report = mismatch(branches("a.onnx"), branches("b.onnx", 0.5), "--layerwise")
    assert [entry["name"] for entry in report["tensors"] if entry["matches"]] == ["a", "d"]
    assert [(entry["name"], entry["node"]) for entry in report["first_divergences"]] == [
        ("b", "Add node 'shift'")
    ]


def test_layerwise_names_every_faulty_node_on_one_path():
    nodes = " ".join(f"t{index + 1} = Add(t{index}, c{index})" for index in range(12))
    text = f"g (float[4] t0) => (float[4] t12) {{ {nodes} }}"
    for path, faulty in ("a.onnx", ()), ("b.onnx", (2, 3, 9)):
        save(build(text, **{f"c{each}": np.float32(each in faulty) for each in range(12)}), path)
    report = mismatch("a.onnx", "b.onnx", "--layerwise")
    assert [entry["name"] for entry in report["first_divergences"]] == ["t3", "t4", "t10"]


@pytest.mark.parametrize(
    ("inputs", "right", "wrong"),
    [
        ("", "y = Relu(x)", "y = Identity(x)"),
        ("", "y = Min(x, k)", "y = Identity(x)"),
        (", bool on", "y = Where(on, x, k)", "y = Identity(x)"),
        (", bool on", "y = Where(on, k, x)", "y = Identity(x)"),
        (", int64[n] valid", "{} y = Where(keep, x, k)", "{} y = Where(first, x, k)"),
    ],
)
def test_random_inputs_exercise_the_model(inputs, right, wrong):
    masks = """s = Shape(x)  size = Gather(s, one)  places = Range(zero, size, one)
               column = Unsqueeze(valid, ones)  keep = Less(places, column)
               first = Less(places, one)"""
    constants = {"k": np.float32(1.5), "one": np.int64(1), "zero": np.int64(0), "ones": int64(1)}
    for path, nodes in ("a.onnx", right), ("b.onnx", wrong):
        text = f"g (float[n, t] x{inputs}) => (float[n, t] y) {{ {nodes.format(masks)} }}"
        save(build(text, **constants), path)
    mismatch("a.onnx", "b.onnx")


def test_outputs_with_other_names_pair_up_in_order():
    report = graftwork("compare", branches("a.onnx"), branches("b.onnx", output="z"))
    assert "pair up in order" in report["warnings"][0]
    mismatch("a.onnx", branches("b.onnx", 1, output="z"))


@pytest.mark.parametrize(
    ("last", "fault"),
    [("Concat <axis = 0> (c, d)", "has shape [4, 4], not [2, 4]"), ("Sqrt(c)", None)],
)
def test_other_shapes_and_nan_are_mismatches(last, fault):
    pair = branches("a.onnx"), branches("b.onnx", last=last)
    assert mismatch(*pair, "--atol", "1e30")["tensors"][0]["fault"] == fault


def test_two_models_of_nan_prove_nothing():
    path = branches("a.onnx", last="Sqrt(c)")
    assert "nothing was compared" in refusal("compare", path, path, "--quiet")
    assert "proves nothing" in refusal("fold", path, "-o", "o.onnx", "--verify")


@pytest.mark.parametrize("layout", ["--inline", "--external-data-size-threshold=1"])
def test_a_failed_verification_leaves_every_file_as_it_was(layout):
    path = branches("a.onnx")
    assert graftwork("convert", path, "-o", "o.onnx", layout, "--verify")["verified"]["runs"] == 3
    before = models.files_in()
    flags = ["--to", "fp16", "--verify", "--atol", "0", "--rtol", "0", layout]
    assert "nothing was written" in refusal("cast", path, "-o", "o.onnx", *flags)
    assert models.files_in() == before


def test_verify_asks_for_inputs_when_it_cannot_guess_them():
    text = "g (float[n] x) => (float[3, 5] y) { y = Reshape(x, shape) }"
    path = save(build(text, shape=models.int64(3, 5)))
    assert "--input-shapes" in refusal("fold", path, "-o", "o.onnx", "--verify")
    graftwork("fold", path, "-o", "o.onnx", "--verify", "--input-shapes", "x:[15]")


def changes(*pair):
    return {
        (entry["kind"], entry["part"], entry["name"]): entry
        for entry in graftwork("diff", *pair)["changes"]
    }


def test_diff_ignores_where_the_bytes_are_kept():
    graftwork("convert", branches("a.onnx"), "-o", "b.onnx", "--external-data-size-threshold", 1)
    report = graftwork("diff", "a.onnx", "b.onnx", "--exit-code")
    assert (report["identical"], report["same_nodes"], report["same_tensors"]) == (True, 5, 2)


def test_diff_lists_structure_and_weights():
    model = onnx.load(branches("b.onnx", 0.25, last="Concat <axis = 1> (c, x)"))
    del model.graph.node[3]
    model.opset_import[0].version = 20
    model.model_version = 3
    onnx.helper.set_model_props(model, {"note": "new"})
    found = changes(branches("a.onnx"), save(model, "b.onnx"))
    assert set(found) == {
        ("changed", "opset", "ai.onnx"),
        ("added", "metadata", "note"),
        ("changed", "model", "model version"),
        ("removed", "node", "d"),
        ("changed", "node", "y"),
        ("changed", "tensor", "k"),
    }
    assert found["changed", "tensor", "k"]["max_abs_error"] == 0.25
    assert "Add -> Concat" in found["changed", "node", "y"]["detail"]
    assert "differ" in refusal("diff", "a.onnx", "b.onnx", "--exit-code")


def test_diff_looks_inside_subgraphs_and_functions():
    text = """g (float[2] x, bool c) => (float[2] y) {{
                y = If(c) <then_branch = t () => (float[2] o) {{ o = Elu <alpha = {0}> (x) }},
                           else_branch = e () => (float[2] o) {{ o = local.F(x) }}> }}
              <domain: "local", opset_import: ["": 21]>
              F (a) => (b) {{ b = Constant <value_float = {0}> () }}"""
    found = changes(
        save(build(text.format(1.0)), "a.onnx"), save(build(text.format(2.0)), "b.onnx")
    )
    assert set(found) == {
        ("changed", "node", "y.then_branch/o"),
        ("changed", "tensor", "local::F/b"),
    }


def test_diff_and_verify_see_through_compression():
    Path("dense").mkdir()
    Path("dense/config.json").write_text('{"model_type": "llama"}')
    save_file(
        {"layers.0.up.weight": normal(64, 64), "layers.0.up.bias": normal(64)},
        "dense/model.safetensors",
    )
    graftwork("prune", "dense", "-o", "pruned")
    assert graftwork("compress", "pruned", "-o", "small", "--verify")["verified"]
    assert graftwork("decompress", "small/model.safetensors", "-o", "f.safetensors", "--verify")[
        "verified"
    ]
    assert changes("dense", "small")["changed", "tensor", "layers.0.up.weight"]["differing"] == 2048
    (entry,) = changes("pruned", "small").values()
    assert (entry["differing"], entry["detail"]) == (0, "stored as dense -> sparse-24-bitmask")
    assert "checkpoint" in refusal("diff", "dense", branches("a.onnx"))


def test_free_sizes_are_not_one_and_follow_the_stricter_model():
    text = "g (float[{}] x) => (float[?, ?] y) {{ y = {}(x) }}"
    free = save(build(text.format("b, s", "Softmax")), "a.onnx")
    mismatch(free, save(build(text.format("b, s", "Hardmax")), "b.onnx"))
    fixed = save(build(text.format("5, s", "Softmax")), "b.onnx")
    assert graftwork("compare", free, fixed)["tensors"][0]["shape"] == [5, 7]


def test_empty_outputs_prove_nothing():
    path = save(build("g (float[4] x) => (int64[1, ?] y) { z = Sub(x, x)  y = NonZero(z) }"))
    assert "nothing was compared" in refusal("compare", path, path, "--quiet")
    np.savez("none.npz")
    assert "nothing was compared" in refusal("run", path, "--load-outputs", "none.npz", "--quiet")


def test_diff_sees_the_sign_of_a_zero():
    text = "g (float x) => (float y) { y = Div(x, z) }"
    pair = [save(build(text, z=np.float32(zero)), f"{zero}.onnx") for zero in (0.0, -0.0)]
    assert "signs of zeros" in changes(*pair)["changed", "tensor", "z"]["detail"]


def test_a_mask_whose_ones_are_the_padding_exercises_the_model():
    text = """g (float[2, 12] x, bool[2, 12] mask) => (float[2, 12] y) {
                a = Mul(x, k)  b = Where(mask, hidden, a)  y = Softmax(b) }"""
    for name, gain in (("a.onnx", 1), ("b.onnx", 0)):
        save(build(text, k=np.float32(gain), hidden=np.float32(-np.inf)), name)
    assert mismatch("a.onnx", "b.onnx")["tensors"][0]["differing"]


def test_the_padding_id_is_among_the_tokens():
    text = """g (int64[n, s] ids) => (float[n, s] y) {
                a = Gather(table, ids)  p = Equal(ids, pad)  y = Where(p, fill, a) }"""
    for name, fill in (("a.onnx", 0), ("b.onnx", 1)):
        save(build(text, table=normal(100_000), pad=np.int64(77), fill=np.float32(fill)), name)
    assert mismatch("a.onnx", "b.onnx")["tensors"][0]["max_abs_error"] == 1


def test_tiny_outputs_do_not_match_zeros():
    for name, gain in (("a.onnx", 1e-6), ("b.onnx", 0), ("c.onnx", 1.0001e-6)):
        save(build("g (float[8] x) => (float[8] y) { y = Mul(x, k) }", k=np.float32(gain)), name)
    mismatch("a.onnx", "b.onnx")
    assert graftwork("compare", "a.onnx", "c.onnx")["matches"]


def test_large_channels_do_not_excuse_a_small_one():
    text = """g (float[64, 1] x) => (float[64, 5] y) {
                boxes = Mul(x, pixels)  a = Add(x, far)  score = Sub(a, far)
                y = Concat <axis = 1> (boxes, score) }"""
    model = save(build(text, pixels=np.float32([640] * 4), far=np.float32(4096)))
    flags = ["-o", "half.onnx", "--to", "fp16", "--no-default-fp32", "--verify"]
    assert "at index 4 of axis 1" in refusal("cast", model, *flags)


def test_rounding_does_not_hide_a_damaged_weight():
    text = """g (float[n, 4] x) => (float[n, 4] y) {
                a = MatMul(x, w)  frames = Sigmoid(a)  y = Ceil(frames)
                s = Shape(a)  size = Cast <to = 1> (s)  unused = Floor(size) }"""
    for name, gain in (("a.onnx", 1), ("b.onnx", 1.1)):
        save(build(text, w=np.eye(4, dtype=np.float32) * np.float32(gain)), name)
    differing = {
        each["name"]: each["differing"] for each in mismatch("a.onnx", "b.onnx")["tensors"]
    }
    assert differing.keys() == {"y", "frames"}
    assert differing["y"] == 0 < differing["frames"]
    assert graftwork("compare", "a.onnx", "b.onnx", "--outputs", "y")["matches"]
