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
from tests.support.programs import ROOT, graftwork, refusal, run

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
    text = """g (float[2, 4] x, int64[1] axes, int16[2] narrow, bool flag)
        => (float[] y, int16[2] z) {
        a = MatMul(x, big)  b = Relu(a)  c = MatMul(b, back)  d = Mish(c)
        e = MatMul(d, small)  f = Identity(e)  g = Neg(f)  h = ReduceSum(g, axes)
        i = If(flag) <then_branch = t () => (float[] p) { p = Mish(h) },
                      else_branch = e () => (float[] q) { q = Neg(h) }>
        y = Resize <antialias = 1> (i, , scales)  z = Neg(narrow)  dead = Neg(x) }"""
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
        "y": "antialias=1 is not supported",
        "z": "the operator is not supported for int16",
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


def test_each_provider_has_its_table():
    model = build("g (float[4] x) => (int64[1, ?] y) { a = Neg(x)  b = Abs(a)  y = NonZero(b) }")
    plain, rtx = (partition(model, "--provider", name) for name in ("tensorrt", "tensorrt-rtx"))
    assert (plain["table"], plain["left_out"]) == ("TensorRT 10.15", [])
    assert (rtx["table"], rtx["left_out"][-1]["op"]) == ("TensorRT-RTX 1.7", "NonZero")


@pytest.mark.parametrize(
    ("node", "share"),
    [
        ("com.microsoft.MatMulNBits <K = 32, N = 12, bits = 4, block_size = 32> (c, q, s)", 0.25),
        ("com.microsoft.FusedGemm(c, c)", None),
        ("If(flag) <then_branch = t () => (float[] p) { o = Mish(x)  p = MatMul(o, w) },"
         "          else_branch = e () => (float[] q) { q = Neg(c) }>", None),
    ],
)  # fmt: skip
def test_a_share_that_is_not_known_is_said_to_be_unknown(node, share):
    text = f"""g (float[1, 4] x, bool flag) => (float[] y) {{
        a = MatMul(x, w)  b = Relu(a)  c = Tanh(b)  y = {node} }}"""
    arrays = {"w": normal(4, 32), "q": np.ones((12, 1, 16), np.uint8), "s": normal(12)}
    assert partition(build(text, **arrays))["compute_share"] == share
    printed = run("partition", "model.onnx", "--operators", "table.txt").stdout
    assert ("is unknown" in printed) == (share is None)


def test_a_part_keeps_the_default_of_an_input():
    text = """g (float[n, 2] x, float[2, 2] w) => (float[n, 2] y) {
        a = MatMul(x, w)  b = Relu(a)  y = Neg(b) }"""
    partition(build(text, w=normal(2, 2)), "--save-segments", "parts")
    for feed in ({"x": normal(3, 2)}, {"x": normal(3, 2), "w": normal(2, 2) + 1}):
        actual, expected = (
            run_model(path, **feed) for path in ("parts/segment-0.onnx", "model.onnx")
        )
        np.testing.assert_array_equal(actual, expected)


def test_a_tensor_whose_rank_inference_lacks_gets_one_at_a_cut():
    text = """g (float[n, 4] x) => (float[n, 4] y) {
        l = Loop(trips, , x) <body = b (int64 i, bool c, float[n, 4] a) => (bool d, float[n, 4] e) {
            d = Identity(c)  e = Mish(a) }>
        y = Relu(l) }"""
    flags = ["--save-segments", "parts", "--minimum-segment-size", 1]
    report, x = partition(build(text, trips=np.int64(3)), *flags), normal(2, 4)
    np.testing.assert_array_equal(
        run_in_order(report, "parts", x=x)["y"], *run_model("model.onnx", x=x)
    )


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
