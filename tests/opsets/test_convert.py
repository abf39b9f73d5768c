"""`convert --opset`, up and down."""

import random
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.opsets import node_campaign
from tests.optimize.judging import feed_for
from tests.support.large_models import write_decoder
from tests.support.models import build, int64, normal, save
from tests.support.programs import GRAFTWORK, measure, refusal
from tests.support.surgery import assert_same_results, edit, operators


def converted(model, opset, *flags, **feed):
    report, result = edit("convert", model, "--opset", opset, "--verify", *flags)
    for holder in (result, *result.functions):
        assert {each.version for each in holder.opset_import if not each.domain} == {opset}
    assert_same_results(**{**feed_for(model), **feed})
    return report, result


@pytest.mark.slow
def test_a_sample_of_the_node_tests_in_each_opset(tmp_path):
    chooser = random.Random(1)
    verdicts = node_campaign.campaign(
        tmp_path, lambda name: "expanded" not in name and chooser.random() < 0.2
    )
    assert node_campaign.faults_in(verdicts) == {}
    assert Counter(verdicts.values())["right"] > 500


@pytest.mark.parametrize(("source", "opset"), [(11, 21), (12, 13), (11, 9), (12, 7)])
def test_subgraphs_follow(source, opset):
    text = """g (float[n, 4, 3] x, bool c) => (float[n, ?, ?] y) {
        y = If(c) <
          then_branch = t () => (float[n, ?, ?] p) {
            s = Softmax(x)  m = ReduceMean <axes = [-1]> (s)  p = Sub(s, m) },
          else_branch = e () => (float[n, ?, ?] q) {
            u = Unsqueeze <axes = [-1]> (x)  v = Clip(u, , top)
            q = Squeeze <axes = [3]> (v) }> }"""
    converted(build(text, opsets=f'"": {source}', top=np.float32(0.5)), opset, c=np.array(True))
    assert_same_results(x=normal(3, 4, 3), c=np.array(False))


FUNCTION = """g (float[n, 4] x) => (float[n, 1] y) {{ y = local.Mean <along = [1]> (x) }}
    <domain: "local", opset_import: ["": 17]> Mean <along> (x) => (y) {{
      a = Constant <value_ints = [1]> ()  s = ReduceSum(x, a)  t = Add(x, s)
      y = ReduceMean <axes{}> (t) }}"""


def test_a_function_with_integer_constants_is_inlined_for_opset_8():
    _, result = converted(build(FUNCTION.format(" = [1]"), opsets='"": 17, "local": 1'), 8)
    assert not result.functions


@pytest.mark.parametrize("opset", [11, 18])
def test_a_function_stays_one(opset):
    _, result = converted(build(FUNCTION.format(" = [1]"), opsets='"": 17, "local": 1'), opset)
    assert operators(result) == {"Mean": 1}


def test_a_function_whose_caller_sets_the_axes_is_inlined():
    model = build(FUNCTION.format(": ints = @along"), opsets='"": 17, "local": 1')
    report, result = converted(model, 18)
    assert (report["opset"]["inlined_calls"], len(result.functions)) == (1, 0)


@pytest.mark.parametrize(
    "node",
    [
        "LayerNormalization(x, w, w)",
        "RMSNormalization <axis = 2> (x, w)",
        'Gelu <approximate = "tanh"> (x)',
        "Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1> (x, x, x)",
        "Trilu <upper = 0> (x)",
        "Softmax <axis = 1> (x)",
    ],
)
def test_a_newer_operator_is_spelled_out_for_free_sizes(node):
    text = f"g (float[n, s, 8] x) => (float[n, s, 8] y) {{ y = {node} }}"
    _, result = converted(build(text, opsets='"": 23', w=normal(8)), 12)
    assert result.ir_version == 7


@pytest.mark.parametrize("aligns", [0, 1])
def test_an_affine_grid_of_a_computed_size(aligns):
    text = f"""g (float[n, 2, 3] theta, float[n, 1, s, t] x) => (float[n, s, t, 2] y) {{
        size = Shape(x)  y = AffineGrid <align_corners = {aligns}> (theta, size) }}"""
    converted(build(text, opsets='"": 20'), 16)
    assert_same_results(theta=normal(2, 2, 3), x=normal(2, 1, 1, 4))


def test_an_exponent_is_not_rounded_to_half_precision():
    text = "g (float16[2] x) => (float16[2] y) { y = Pow(x, odd) }"
    converted(build(text, opsets='"": 13', odd=int64(2049)), 11, x=np.float16([-1, 1]))


def test_a_pool_keeps_dropping_its_last_window():
    text = """g (float[1, 1, 5] x) => (float[1, 1, 3] y) {
        y = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x) }"""
    converted(build(text, opsets='"": 22'), 17)


@pytest.mark.parametrize("opset", [18, 10])
@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 1, 1, 1], [2, 0, 0, 1], [2, 2, 2, 2]])
def test_an_average_keeps_the_divisor_of_a_last_window_that_passes_the_padding(pads, opset):
    text = f"""g (float[1, 2, s, t] x) => (float[1, 2, ?, ?] y) {{
        y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = {pads}, ceil_mode = 1,
                         count_include_pad = 1> (x) }}"""
    report, _ = converted(build(text, opsets='"": 19'), opset, x=normal(1, 2, 6, 7))
    assert_same_results(x=normal(1, 2, 7, 8))
    assert report["warnings"] == []


def test_an_uneven_split_of_a_free_size():
    text = """g (float[t] x) => (float[?] a, float[?] b, float[?] c) {
        a, b, c = Split <num_outputs = 3> (x) }"""
    for opset in (13, 11):
        converted(build(text, opsets='"": 18'), opset, "--input-shapes", "x:[8]")


@pytest.mark.parametrize(
    ("node", "opset", "cause"),
    [
        ("Erf(x)", 8, "an operator that this opset lacks"),
        ("ReduceMax(x, axes)", 17, "computes its axes"),
        ('Pad <mode = "wrap"> (x, pads)', 18, "mode=wrap"),
        ("AveragePool <kernel_shape = [2], dilations = [2]> (x)", 18, "dilations=[2]"),
    ],
)
def test_what_cannot_be_expressed_names_its_node(node, opset, cause):
    text = f"g (float[1, 2, 8] x, int64[1] axes) => (float[?, ?, ?] y) {{ y = {node} }}"
    path = save(build(text, opsets='"": 21', pads=int64(0, 0, 1, 0, 0, 1)))
    message = refusal("convert", path, "-o", "out.onnx", "--opset", opset)
    assert "node that makes 'y'" in message and cause in message
    assert not Path("out.onnx").exists()


def test_a_number_that_an_attribute_cannot_hold_names_its_node():
    text = "g (double[2] x) => (double[3] y) { y = Pad(x, pads, huge) }"
    path = save(build(text, opsets='"": 13', pads=int64(0, 1), huge=np.float64(1e300)))
    assert "Pad node" in refusal("convert", path, "-o", "out.onnx", "--opset", 10)


def test_a_type_that_the_opset_lacks_names_its_node():
    path = save(build("g (uint8[2] x) => (uint8[2] y) { y = Add(x, x) }", opsets='"": 14'))
    assert "Add node" in refusal("convert", path, "-o", "out.onnx", "--opset", 13)


@pytest.mark.parametrize("opset", [0, 6, 99])
def test_an_opset_out_of_range_is_refused_before_loading(opset):
    Path("bad.onnx").write_bytes(save(build("g (float x) => (float x) {}")).read_bytes())
    assert "from 7 to" in refusal("convert", "bad.onnx", "-o", "o.onnx", "--opset", opset, status=2)


@pytest.mark.slow
def test_the_weights_stream_through():
    path = write_decoder(Path("in.onnx"), 3, 8000, transposed=False)
    assert measure([GRAFTWORK, "convert", path, "-o", "out.onnx", "--opset", "13"]).peak_mib < 100
    onnx.checker.check_model("out.onnx", full_check=True)
