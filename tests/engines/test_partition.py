"""Splitting a model into segments and host parts."""

import random
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support import real_models
from tests.support.large_models import write_broken_chain
from tests.support.models import build, files_in, normal, run_model, save
from tests.support.programs import ROOT, graftwork, refusal

# The tests' example of an operator that is not supported.
WITHOUT_MISH = "Mish none\n"


def partition(model, *flags, table=WITHOUT_MISH):
    Path("table.txt").write_text(table)
    path = model if isinstance(model, Path) else save(model)
    return graftwork("partition", path, "--operators", "table.txt", *flags)


def run_in_order(report, folder, **tensors):
    for part in report["parts"]:
        path = f"{folder}/{part['name']}.onnx"
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        results = session.run(part["outputs"], {name: tensors[name] for name in part["inputs"]})
        tensors.update(zip(part["outputs"], results, strict=True))
    return tensors


def random_graph(seed):
    """The model, and for each of its tensors those that it is made from."""
    chooser, sources, lines = random.Random(seed), {"x": []}, ["k = Neg(w)"]
    for index in range(chooser.randint(5, 40)):
        recent = list(sources)[-chooser.choice([2, 5, 40]) :]
        one, other, name = chooser.choice(recent), chooser.choice(recent), f"t{index}"
        branches = [
            f"b () => (float[3] o) {{ o = {call} }}" for call in (f"Sin({one})", f"Cos({other})")
        ]
        choice = "If(flag) <then_branch = {}, else_branch = {}>".format(*branches)
        kinds = [
            (f"Mish({one})", [one]),
            (f"Tanh({one})", [one]),
            (f"Mul({one}, k)", [one]),
            (f"Sub({one}, {other})", [one, other]),
            (choice, [one, other]),
        ]
        text, sources[name] = chooser.choices(kinds, [3, 1, 1, 5, 0.5])[0]
        lines.append(f"{name} = {text}")
    used = {name for names in sources.values() for name in names}
    outputs = ", ".join(f"float[3] {name}" for name in [*sources, "k"] if name not in used)
    return build(
        f"g (float[3] x, bool flag) => ({outputs}) {{ {' '.join(lines)} }}", w=normal(3)
    ), sources


def has_detour(edges, start, end):
    pending, seen = [to for source, to in edges if source == start and to != end], set()
    while pending:
        if (vertex := pending.pop()) not in seen:
            seen.add(vertex)
            pending += [to for source, to in edges if source == vertex]
    return end in seen


@pytest.mark.parametrize("seed", range(40))
def test_the_parts_give_the_originals_results_and_no_two_segments_could_be_one(seed):
    (model, sources), smallest = random_graph(seed), 1 + 2 * (seed % 2)
    report = partition(model, "--save-segments", "parts", "--minimum-segment-size", smallest)
    inputs = {"x": normal(3), "flag": np.array(seed % 3 == 0)}
    tensors = run_in_order(report, "parts", **inputs)
    for output, expected in zip(model.graph.output, run_model("model.onnx", **inputs), strict=True):
        np.testing.assert_allclose(tensors[output.name], expected, atol=1e-6)

    homes = {name: name for name in sources}
    for part in (each for each in report["parts"] if each["is_segment"]):
        nodes = onnx.load(f"parts/{part['name']}.onnx").graph.node
        assert part["nodes"] >= smallest
        assert "Mish" not in {node.op_type for node in nodes}
        homes.update((node.output[0], part["name"]) for node in nodes)
    edges = {
        (homes[source], homes[name])
        for name in sources
        for source in sources[name]
        if homes[source] != homes[name]
    }
    for start, end in edges:
        if start.startswith("segment") and end.startswith("segment"):
            assert has_detour(edges, start, end)
    assert smallest > 1 or {entry["op"] for entry in report["left_out"]} <= {"Mish"}


def test_each_node_that_is_left_out_has_its_reason():
    text = """g (float[2, 4] x, int64[1] axes, double[2] wide, bool flag)
        => (float[] y, double[2] z) {
        a = MatMul(x, big)  b = Relu(a)  c = MatMul(b, back)  d = Mish(c)
        e = MatMul(d, small)  f = Identity(e)  g = Neg(f)  h = ReduceSum(g, axes)
        i = If(flag) <then_branch = t () => (float[] p) { p = Mish(h) },
                      else_branch = e () => (float[] q) { q = Neg(h) }>
        y = Resize <mode = "cubic"> (i, , scales)  z = Neg(wide)  dead = Neg(x) }"""
    report = partition(
        build(
            text,
            big=normal(4, 18),
            back=normal(18, 4),
            small=normal(4, 4),
            scales=np.float32([2, 2]),
        )
    )
    assert (report["segments"], report["compute_share"]) == (1, pytest.approx(0.9))
    reasons = {entry["node"].split("'")[-2]: entry["reason"] for entry in report["left_out"]}
    assert reasons.pop("i").startswith("it holds")
    assert reasons == {
        "d": "the operator is not supported",
        **dict.fromkeys("efg", "its segment would have only 2 nodes"),
        "h": "its input 1 must be a constant",
        "y": "mode=cubic is not supported",
        "z": "the operator is not supported for float64",
        "dead": "no output needs it",
    }


def test_plugins_count_and_users_add_to_the_table():
    text = """g (float[2] x) => (float[2] y) { a = Neg(x)
        b = trt.Mine <plugin_version = "1", plugin_namespace = ""> (a)
        c = trt.Other(b)  y = Neg(c) }"""
    assert [
        entry["op"] for entry in partition(build(text), "--minimum-segment-size", 1)["left_out"]
    ] == ["trt::Other"]
    assert not partition(build(text), table="\ufeff# Ours\r\n\r\n  Other\tfloat32  \r\n")[
        "left_out"
    ]
    Path("table.txt").write_text("Neg float32\nOther flaot32\n")
    assert "table.txt: line 2" in refusal("partition", "model.onnx", "--operators", "table.txt")


def test_each_call_is_judged_and_counted_by_its_body():
    text = """g (float[8, 8] x, int32[8, 8] whole) => (float[8, 8] y, int32[8, 8] z) {
        a = local.F(x, w)  b = local.F(a, w)  c = local.F(b, w)  y = Mish(c)
        z = local.F(whole, whole) }
        <domain: "local", opset_import: ["" : 21]> F (p, k) => (q) { q = MatMul(p, k) }"""
    report = partition(build(text, w=normal(8, 8)))
    assert [part["compute_share"] for part in report["parts"] if "segment" in part["name"]] == [
        0.75
    ]
    assert any("int32" in entry["reason"] for entry in report["left_out"])


@pytest.mark.slow
def test_a_large_graph():
    report = graftwork("partition", write_broken_chain(Path("chain.onnx"), 100_000))
    assert (report["segments"], len(report["left_out"])) == (20_000, 20_001)


def test_a_second_run_leaves_no_part_of_the_first():
    model = build("g (float[2] x) => (float[2] y) { a = Neg(x)  b = Mish(a)  y = Neg(b) }")
    partition(model, "--save-segments", "parts", "--minimum-segment-size", 1)
    Path("parts/notes.txt").write_text("mine")
    partition(model, "--save-segments", "parts")
    assert sorted(files_in("parts")) == ["parts/host-0.onnx", "parts/notes.txt"]
    refusal("partition", "parts/host-0.onnx", "--save-segments", "parts", status=2)


def test_draw_colours_the_segments():
    partition(build("g (float[2] x) => (float[2] y) { a = Neg(x)  b = Mish(a)  y = Abs(b) }"))
    graftwork(
        "draw",
        "model.onnx",
        "-o",
        "m.dot",
        "--segments",
        "--operators",
        "table.txt",
        "--minimum-segment-size",
        1,
    )
    boxes = [
        line
        for line in Path("m.dot").read_text().splitlines()
        if "segment-" in line or "host" in line
    ]
    assert len({line.split("fillcolor=")[1][:9] for line in boxes}) == 3


@pytest.mark.slow
def test_a_real_transformer_with_its_plugins():
    graftwork("fold", real_models.minilm("model"), "-o", "m.onnx")
    whole = partition(Path("m.onnx"))
    assert (whole["segments"], whole["left_out"]) == (1, [])
    report = partition(Path("m.onnx"), "--save-segments", "parts", table="Erf none")
    assert (report["segments"], report["compute_share"]) == (7, pytest.approx(1))
    inputs = {
        "input_ids": np.array([[101, 7592, 102]]),
        "attention_mask": np.ones((1, 3), np.int64),
        "token_type_ids": np.zeros((1, 3), np.int64),
    }
    np.testing.assert_allclose(
        run_in_order(report, "parts", **inputs)["last_hidden_state"],
        run_model("m.onnx", **inputs)[0],
        atol=1e-4,
    )
    for step in ("match", "replace"):
        graftwork("plugin", step, "m.onnx", "--plugin-dir", ROOT / "examples" / "plugins")
    assert partition(Path("replaced.onnx"), table="Erf none")["segments"] == 1
