"""The table of operators and `check`, against TensorRT-RTX."""

import contextlib
import json
import random

import numpy as np
import onnx
import pytest

from tests.engines import node_campaign
from tests.support.child import CrashError
from tests.support.models import build, int64, save
from tests.support.programs import NEWEST_LIBRARY, WITH_TENSORRT, graftwork, refusal, run

ARRAYS = {"k": int64(5000), "one": int64(1), "h": np.float16(0.1), "z": np.int8(3)}
HEADS = "float16[2, 4, 16, {0}] q, float16[2, 4, 16, {0}] key, float16[2, 4, 16, {1}] v"
MASKED = f"{HEADS.format(64, 64)}, bool[16, 16] m"


def test_a_sample_of_the_node_tests():
    cases = random.Random(18).sample(node_campaign.all_cases(), 400)
    found = node_campaign.findings(node_campaign.run_cases(cases))
    assert len(found["wrongly accepted"]) <= 0.01 * len(cases)
    assert len(found["wrongly refused"]) <= 0.03 * len(cases)
    assert found["stopped building"] == found["changed results"] == []
    assert found["taken, and parsed with other shapes"] == []
    assert len(found["not compared"]) <= 0.01 * len(cases)
    assert len(found["build after"]) > len(found["built before"]) + 0.15 * len(cases)


@pytest.mark.parametrize(
    ("inputs", "nodes", "builds"),
    [
        *((HEADS.format(n, n), "y = Attention(q, key, v)", 8 < n < 264) for n in (8, 12, 256, 264)),
        (HEADS.format(64, 32), "y = Attention(q, key, v)", False),
        (HEADS.format(64, 64), "y = Attention(q, q, v)", False),
        (HEADS.format(64, 64), "y = Attention <softcap = 0.0> (q, key, v)", True),
        (HEADS.format(64, 64), "y = Attention <softcap = 5.0> (q, key, v)", False),
        (MASKED, "y = Attention(q, key, v, m)", True),
        (MASKED, "y = Attention <is_causal = 1> (q, key, v, m)", False),
        ("float16[9000] x", "y, i = TopK(x, k)", False),
        ("float16[4] x, float16[2, 4, 3] w", "y = MatMul(x, w)", False),
        ("float16[1, 1, 1, 1, 1, 1, 1, 2, 2] x", "y = Neg(x)", False),
        ("float16[4] x", "a = Cast <to = 2> (x)  y = Cast <to = 10> (a)", False),
        ("float16[4] x", "a = Cast <to = 3> (x)  y = Cast <to = 10> (a)", True),
        ("int8[4] x", "a = Add(x, z)  y = Cast <to = 10> (a)", False),
        ("float16[4, 3] x", "a = Identity(one)  y = ReduceSum(x, a)", True),
        ("float16[4, 3] x", "a = Mul(one, one)  y = ReduceSum(x, a)", False),
        ("float16[4] x, float[1] n", "a = Cast <to = 7> (n)  y = Tile(x, a)", False),
        ("float16[4] x", "a = QuantizeLinear(x, h, z)  y = DequantizeLinear(a, h, z)", False),
    ],
)  # fmt: skip
def test_each_limit_is_tensorrts(tensorrt, inputs, nodes, builds):
    path = save(build(f"g ({inputs}) => (float16[] y) {{ {nodes} }}", '"": 23', **ARRAYS))
    really_builds = False
    with contextlib.suppress(CrashError):
        really_builds = tensorrt.call("builds", path.read_bytes())
    report = graftwork("partition", path, "--provider", "tensorrt-rtx", "--minimum-segment-size", 0)
    assert really_builds == builds == (not report["left_out"])


def checked(*flags, model="model.onnx"):
    """The report, with the refused nodes by name."""
    result = run("check", model, *flags, "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["refused"] else 0), result.stderr
    return report, {each["node"].split("'")[1]: each for each in report["refused"]}


def troubled():
    """The parser refuses some of these at once, some only in turn, and the builder the rest."""
    text = """g (float[n, 4, 16, 64] x, int64[1] axes, float[1, 6, 4] boxes, float[1, 1, 6] scores,
                 bool flag, float[4, 4] w) => (float[] y, int64[] picked, float[] z, float16[] h) {
        [fine] a = Tanh(x)  [single] b = Attention(a, x, x)  [again] c = Attention(b, x, x)
        [computed] d = ReduceSum(c, axes)  [fine_too] y = Neg(d)
        [boxes] picked = NonMaxSuppression(boxes, scores)
        [branch] z = If(flag) <then_branch = t () => (float[] p) { q = Relu(w)  p = Det(q) },
                               else_branch = e () => (float[] r) { r = ReduceMax(w) }>
        half = Cast <to = 10> (a)  [crash] h = Attention(half, half, half) }"""
    return save(build(text, '"": 23'))


def test_check_lists_every_node_and_says_who_was_asked():
    troubled()
    real, found = checked("--target", "tensorrt", *WITH_TENSORRT)
    assert real["judge"].startswith("TensorRT-RTX 1.") and not real["supported"]
    assert list(found) == ["single", "again", "computed", "boxes", "branch", "crash"]
    mended = [name for name, each in found.items() if "graftwork optimize" in each["remedy"]]
    assert mended == ["single", "again", "computed", "crash"]
    assert "plain TensorRT has it" in found["boxes"]["remedy"]

    table, by_table = checked("--target", "tensorrt", "--provider", "tensorrt")
    assert (table["method"], table["judge"]) == ("table", "TensorRT 10.15")
    assert "pip install" in table["warnings"][0]
    assert list(by_table) == [name for name in found if name != "boxes"]

    graftwork("optimize", "model.onnx", "-o", "model.onnx", "--target", "tensorrt")
    assert list(checked("--target", "tensorrt", *WITH_TENSORRT)[1]) == ["boxes", "branch"]


def test_the_table_speaks_for_a_builder_that_cannot_be_asked():
    text = """g (float[n, 4] x, float[1, 6, 4] boxes, float[1, 1, 6] scores,
                 int64[2] shape) => (float[] y, int64[] picked) {
        y = Reshape(x, shape)  [boxes] picked = NonMaxSuppression(boxes, scores) }"""
    save(build(text))
    report, found = checked("--target", "tensorrt", *WITH_TENSORRT)
    assert (report["method"], list(found)) == ("parser", ["boxes"])


def test_a_sound_node_is_not_blamed_for_one_like_it():
    text = """g (float x, float[n] v) => (int64[] y, int64[] z) {
        count = Size(v)  [sound] y = Range(one, count, one)
        limit = Cast <to = 7> (x)  [faulty] z = Range(one, limit, one) }"""
    save(build(text, one=np.int64(1)))
    assert list(checked("--target", "tensorrt", *WITH_TENSORRT)[1]) == ["faulty"]


def test_the_builder_finds_what_the_table_does_not_know():
    text = """g (float[n, 4] x, bool flag) => (float[] y) { a = Neg(x)  b = Abs(a)
        [ranks] c = If(flag) <then_branch = t () => (float[] p) { p = Neg(b) },
                              else_branch = e () => (float[] q) { q = Unsqueeze(b, one) }>
        y = Neg(c) }"""
    save(build(text, one=int64(1)))
    assert checked("--target", "tensorrt", "--provider", "tensorrt")[0]["supported"]
    report, found = checked("--target", "tensorrt", *WITH_TENSORRT)
    assert list(found) == ["ranks"] and "equal ranks" in found["ranks"]["reason"]
    assert report["method"] == "builder"


def test_a_shape_tensor_without_a_range_is_only_parsed():
    save(build("g (float[12] x, int64[2] s) => (float[?, ?] y) { y = Reshape(x, s) }"))
    report, _ = checked("--target", "tensorrt", *WITH_TENSORRT)
    assert report["method"] == "parser" and "input 's'" in report["warnings"][0]
    ranges = ["--trt-min-shapes", "s:[3,4]", "--trt-max-shapes", "s:[3,4]"]
    assert checked("--target", "tensorrt", *WITH_TENSORRT, *ranges)[0]["method"] == "builder"


def test_functions_that_tensorrt_would_confuse_are_listed_though_it_takes_them(tensorrt):
    text = """g (float[4] x) => (float[4] y) {
            [first] a = local.F(x)  [second] b = trt.F(a)  [own] y = local.Relu(b) }
        <domain: "local", opset_import: ["": 21]> F (p) => (q) { q = Tanh(p) }
        <domain: "trt", opset_import: ["": 21]> F (p) => (q) { q = Sigmoid(p) }
        <domain: "local", opset_import: ["": 21]> Relu (p) => (q) { q = Tanh(p) }"""
    path = save(build(text))
    assert tensorrt.call("builds", path.read_bytes())
    assert list(checked("--target", "tensorrt", *WITH_TENSORRT)[1]) == ["second", "own"]


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("[it] y = Squeeze(x, none)", "squeeze none"),
        ("[it] q = QuantizeLinear <saturate = 0, output_dtype = 17> (x, h)"
         "  y = DequantizeLinear(q, h)", "saturate=0"),
    ],
)  # fmt: skip
def test_what_tensorrt_would_misread_is_listed_and_never_built(nodes, reason):
    text = f"g (float16[1, 4] x) => (float16[] y) {{ {nodes} }}"
    path = save(build(text, '"": 24', none=int64(), h=ARRAYS["h"]))
    assert reason in checked("--target", "tensorrt", *WITH_TENSORRT)[1]["it"]["reason"]
    assert reason in refusal("engine", "build", path, "-o", "out.engine", *WITH_TENSORRT)


def test_polygraphys_spelling():
    save(build("g (float[2, 2] x) => (float y) { y = Det(x) }"))
    result = run("inspect", "capability", "model.onnx", *WITH_TENSORRT)
    assert result.returncode == 1 and "'y': the operator is not supported" in result.stdout
    assert "Way out" in result.stdout
    assert "'nowhere'" in refusal("inspect", "capability", "model.onnx", "--python", "nowhere")


@pytest.mark.parametrize("runtime", [[], ["--onnxruntime-lib", NEWEST_LIBRARY]])
def test_check_for_onnx_runtime(runtime):
    text = """g (double[4] x, bfloat16[4] h) => (double[4] y, bfloat16[4] z) {
        a = Neg(x)  [tangent] b = Tan(a)  [custom] c = trt.Mine(b)  [again] y = Tan(c)
        [half] z = Sin(h) }"""
    model = build(text, '"": 22, "trt": 1')
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("c", 11, [4]))
    save(model)
    report, found = checked("--target", "onnxruntime", *runtime)
    assert (report["method"], list(found)) == ("loader", ["tangent", "custom", "again", "half"])
    assert "float32 with `graftwork cast`" in found["half"]["remedy"]
    save(build("g (float[4] x) => (float[4] y) { y = Tan(x) }"))
    assert checked("--target", "onnxruntime", *runtime)[0]["supported"]


def test_check_for_onnx_runtime_goes_by_a_table_without_it(monkeypatch):
    save(build("g (double[4] x) => (double[4] y) { a = Neg(x)  [tangent] y = Tan(a) }"))
    monkeypatch.setenv("GRAFTWORK_ONNXRUNTIME_LIB", "absent.so")
    report, found = checked("--target", "onnxruntime")
    assert (report["method"], list(found)) == ("table", ["tangent"])
