"""What fold does to constants, shapes, branches and layers, and what it must leave."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from tests.support import models
from tests.support.models import build, int64, normal, save
from tests.support.programs import graftwork, refusal
from tests.support.surgery import assert_same_results, edit, names, operators, shape_of

X = normal(2, 4)


def simple(nodes, functions="", **arrays):
    return build(f"g (float[2, 4] x) => (float[2, 4] y) {{ {nodes} }}\n{functions}", **arrays)


def reasons(report):
    return " ".join(entry["reason"] for entry in report["left"])


def test_constants_identities_and_dead_nodes_go():
    model = simple(
        """two = Constant <value_float = 2.0> ()  a = Mul(w, two)  b = Sqrt(two)  c = Add(a, b)
           i = Identity(x)  j = Identity(i)  dead = Tanh(j)  k = Add(j, c)  y = Identity(k)""",
        w=normal(4),
    )
    report, folded = edit("fold", model, "--verify")
    assert operators(folded) == {"Add": 1}
    assert (names(folded.graph.output), names(folded.graph.initializer)) == (["y"], ["c"])
    assert (report["nodes_before"], report["nodes_after"]) == (9, 1)
    assert_same_results(x=X)
    graftwork("fold", "out.onnx", "-o", "again.onnx")
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()


def test_an_identity_between_an_input_and_an_output_stays():
    model = build("g (float[2] x) => (float[2] y, float[2] z) { y = Identity(x) z = Identity(y) }")
    _, folded = edit("fold", model)
    assert names(folded.graph.output) == ["y", "z"]
    assert_same_results(x=normal(2))


@pytest.mark.parametrize("opset", [11, 21])
def test_shape_arithmetic_becomes_a_constant_shape(opset):
    model = build(
        """g (float[b, s, 12] x) => (float[b, s, 12] y) {
             s1 = Shape(x)  lead = Slice(s1, zero, two)  t1 = Concat <axis = 0> (lead, heads)
             r = Reshape(x, t1)  n = Neg(r)
             s2 = Shape(n)  lead2 = Slice(s2, zero, two)  h = Gather(s2, two)  d = Gather(s2, three)
             width = Mul(h, d)  t2 = Concat <axis = 0> (lead2, width)  y = Reshape(n, t2) }""",
        opsets=f'"": {opset}',
        zero=int64(0),
        two=int64(2),
        three=int64(3),
        heads=int64(-1, 4),
    )
    assert operators(edit("fold", model, "--verify")[1]) == {"Reshape": 2, "Neg": 1}
    assert_same_results(x=normal(3, 5, 12))
    assert operators(edit("fold", model, "--no-fold-shapes")[1])["Shape"] == 2


def test_neither_stale_declarations_nor_shared_names_of_dimensions_are_believed():
    model = build(
        """g (float[n] x, float[n] other) => (int64[1] size, float[?] y) <float[7] r> {
             r = Relu(x)  size = Shape(r)  s = Shape(other)  y = Expand(one, s) }""",
        one=normal(1),
    )
    assert operators(edit("fold", model)[1])["Shape"] == 2


def test_a_constant_if_gives_way_to_its_branch_at_any_depth():
    model = simple(
        """s = Size(x)  big = Greater(s, four)
           y = If(big) <
             then_branch = a () => (float[2, 4] t) {
               no = Not(big)
               t = If(no) <then_branch = b () => (float[2, 4] u) { u = Tanh(x) },
                           else_branch = c () => (float[2, 4] u) { k = Neg(w)  u = Add(x, k) }> },
             else_branch = d () => (float[2, 4] t) { k = Abs(x)  t = Neg(k) }>""",
        four=np.int64(4),
        w=normal(4),
    )
    report, folded = edit("fold", model, "--verify")
    assert (operators(folded), report["folded"]["branches"]) == ({"Add": 1}, 2)
    assert_same_results(x=X)


def test_a_loop_body_is_folded_but_not_by_its_first_iteration():
    model = build(
        """g (float[2] x, int64 n) => (float[?] y) {
             y = Loop(n, , start) <body = b (int64 i, bool go, float[?] acc)
                                          => (bool on, float[?] next) {
               on = Identity(go)  k = Neg(w)  m = Mul(x, k)  size = Size(acc)
               f = Cast <to = 1> (size)  p = Add(m, f)  next = Concat <axis = 0> (acc, p) }> }""",
        start=normal(1),
        w=normal(2),
    )
    counts = operators(edit("fold", model)[1])
    assert "Neg" not in counts
    assert counts["Size"] == 1
    assert_same_results(x=normal(2), n=np.array(3))


def test_a_list_may_leave_a_loop_with_elements_of_another_shape():
    model = build(
        """g (float[2] x, float[5] long, int64 n) => (int64[?] y) {
             first = SequenceConstruct(x)
             all = Loop(n, , first) <body = b (int64 i, bool go, seq(float[]) list)
                                           => (bool on, seq(float[]) next) {
               on = Identity(go)  next = SequenceInsert(list, long) }>
             last = SequenceAt(all, n)  y = Shape(last) }"""
    )
    assert operators(edit("fold", model)[1])["Shape"] == 1


@pytest.mark.parametrize(
    "random",
    [
        "r = RandomNormal <shape = [4]> ()",
        "r = RandomUniformLike(w)",
        "p = Sigmoid(w)  r = Bernoulli(p)",
        "r = Dropout(w, half, yes)",
        "r = local.Noise(w)",
    ],
)
def test_random_operators_are_never_frozen(random):
    noise = '<domain: "local", opset_import: ["": 21]> Noise (a) => (b) { b = RandomNormalLike(a) }'
    model = simple(f"{random}  y = Add(x, r)", noise, w=normal(4), half=np.float32(0.5), yes=True)
    report, folded = edit("fold", model, "--verify")
    assert "r" in [node.output[0] for node in folded.graph.node]
    assert "is random" in reasons(report)


def test_an_overridable_input_stays_one():
    model = build(
        "g (float[4] x, float[4] w) => (float[4] y) { n = Neg(w) y = Add(x, n) }", w=normal(4)
    )
    _, folded = edit("fold", model)
    assert (names(folded.graph.input), operators(folded)) == (["x", "w"], {"Neg": 1, "Add": 1})
    model.ir_version = 3  # It had to list its initializers, and they cannot be overridden.
    del model.opset_import[1:]
    model.opset_import[0].version = 8
    _, folded = edit("fold", model, "--verify")
    assert (names(folded.graph.input), operators(folded)) == (["x"], {"Add": 1})


def test_quantization_stays_and_what_comes_before_it_folds():
    model = simple(
        "t = Transpose(w) q = QuantizeLinear(t, s, z) d = DequantizeLinear(q, s, z) y "
        "= MatMul(x, d)",
        w=normal(4, 4),
        s=np.float32(0.1),
        z=np.int8(0),
    )
    assert list(operators(edit("fold", model)[1])) == [
        "QuantizeLinear",
        "DequantizeLinear",
        "MatMul",
    ]


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        ("bad = trt.Unknown(w)", "not a standard operator"),
        ("bad = Gather(w, far)", "ONNX Runtime says"),
        ("q = Div(far, zero)  bad = Cast <to = 1> (q)", "differently"),
        ("q = Mod(lowest, minus)  bad = Cast <to = 1> (q)", "differently"),
        ("bad = MaxUnpool <kernel_shape = [0]> (row, places)", "differently"),
        (
            """bad = Loop(, yes, w) <body = b (int64 i, bool go, float[4] v)
                                          => (bool on, float[4] u)
                 { on = Identity(go)  u = Neg(v) }>""",
            "too long",
        ),
    ],
)
def test_one_node_that_cannot_be_evaluated_blocks_no_other(obstacle, reason):
    model = simple(
        f"{obstacle}  good = Exp(w)  a = Add(x, bad)  y = Mul(a, good)",
        w=normal(4),
        far=int64(9),
        zero=int64(0),
        lowest=int64(-(2**63)),
        minus=int64(-1),
        yes=True,
        row=normal(1, 1, 4),
        places=np.zeros((1, 1, 4), np.int64),
    )
    report, folded = edit("fold", model, check=False)
    assert "Exp" not in operators(folded)
    assert reason in reasons(report)


def test_without_a_runtime_the_rest_is_still_folded(monkeypatch):
    monkeypatch.setenv("GRAFTWORK_ONNXRUNTIME_LIB", "/missing/libonnxruntime.so")
    model = simple("t = Transpose(w)  e = Exp(t)  y = Add(x, e)", w=normal(4, 2))
    report, folded = edit("fold", model)
    assert operators(folded) == {"Exp": 1, "Add": 1}
    assert "--onnxruntime-lib" in report["warnings"][0]


def test_the_file_grows_only_when_asked():
    model = build(
        """g (float[1] x) => (float[512, 512] y, float z) {
             big = ConstantOfShape <value = float[1] {2}> (shape)  y = Add(x, big)
             z = ReduceSum <keepdims = 0> (big) }""",
        shape=int64(512, 512),
    )
    report, folded = edit("fold", model)
    assert operators(folded) == {"ConstantOfShape": 1, "Add": 1}
    assert report["output"]["bytes"] <= model.ByteSize()
    assert "larger" in reasons(report)
    assert operators(edit("fold", model, "--fold-size-threshold", "1M")[1]) == {"Add": 1}
    assert "ConstantOfShape" in operators(edit("fold", model, "--fold-size-threshold", "1023K")[1])


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("a = Identity(w)  b = Identity(w)", set()),
        ("a = Transpose(w)  b = Identity(w)", {"Transpose"}),
        ("a = Transpose(w)  b = Neg(w)", {"Transpose", "Neg"}),
        ("a = Cast <to = 11> (w)  b = Identity(x)", {"Cast"}),
        ("d = Cast <to = 11> (w)  n = Neg(d)  a = Cast <to = 1> (n)  b = Identity(x)", set()),
        ("a, b = Split <num_outputs = 2> (w)", set()),
    ],
)
def test_a_weight_is_never_stored_twice_or_wider(nodes, left):
    model = simple(f"{nodes}  y = trt.Use(a, b)", w=normal(64, 64))
    report, folded = edit("fold", model)
    assert set(operators(folded)) == {"Use", *left}
    assert report["output"]["bytes"] <= model.ByteSize()


DTYPES = [
    np.float32,
    np.float16,
    np.int64,
    np.uint8,
    np.bool_,
    np.complex128,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.int4,
    ml_dtypes.float4_e2m1fn,
    ml_dtypes.uint2,
]


@pytest.mark.parametrize("dtype", DTYPES)
def test_rearranging_needs_no_runtime_in_any_type(dtype, monkeypatch):
    monkeypatch.setenv("GRAFTWORK_ONNXRUNTIME_LIB", "/missing")
    weight = np.abs(normal(35, 3, 41) * 2).astype(dtype)
    model = simple(
        """t = Transpose <perm = [2, 0, 1]> (w)  r = Reshape(t, shape)
           s = Slice(r, start, end, axis, step)  y = trt.Use(s)""",
        w=weight,
        shape=int64(123, 35),
        start=int64(-2),
        end=int64(0),
        axis=int64(1),
        step=int64(-3),
    )
    edit("fold", model, check=False)
    expected = weight.transpose(2, 0, 1).reshape(123, 35)[:, -2:0:-3]
    models.assert_same_bits(models.load_arrays("out.onnx")["s"], np.ascontiguousarray(expected))


@pytest.mark.parametrize(
    "dtype",
    [
        np.float16,
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e4m3fnuz,
        ml_dtypes.float8_e5m2,
        ml_dtypes.float8_e5m2fnuz,
        ml_dtypes.float4_e2m1fn,
        np.bool_,
    ],
)
def test_casts_round_as_ml_dtypes_does(dtype):
    weight = np.ldexp(np.round(normal(5000) * 64), models.integers(5000, low=-30, high=12))
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    edit(
        "fold",
        simple(f"c = Cast <to = {code}, saturate = 0> (w)  y = trt.Use(c)", w=weight),
        check=False,
    )
    with np.errstate(over="ignore"):
        expected = weight.astype(dtype).astype(np.float64)
    np.testing.assert_array_equal(models.load_arrays("out.onnx")["c"].astype(np.float64), expected)


def test_equal_constants_are_stored_once():
    late = normal(600, 600)
    late[-1, -1] += 1
    arrays = {
        "a": normal(600, 600),
        "b": normal(600, 600),
        "c": late,
        "d": normal(600, 600).view(np.int32),
    }
    _, folded = edit("fold", simple("y = trt.Use(a, b, c, d)", **arrays))
    assert folded.graph.node[0].input == ["a", "a", "c", "d"]


NORM = {"g": normal(6), "h": normal(6) + 1, "m": normal(6) - 1, "v": np.abs(normal(6)) + 0.1}
LAYERS = {
    "Conv <group = 2> (x, w)": ((2, 4, 5, 5), (6, 2, 3, 3)),
    "Conv(x, w, h)": ((2, 4, 5), (6, 4, 3)),
    "ConvTranspose(x, w, h)": ((2, 4, 5, 5), (4, 6, 2, 2)),
    "ConvTranspose <group = 2> (x, w)": ((2, 4, 5, 5), (4, 3, 2, 2)),
    "Gemm <alpha = 2.0, beta = 3.0> (x, w, h)": ((6, 4), (4, 6)),
    "Gemm <transB = 1> (x, w)": ((6, 4), (6, 4)),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_batch_norm_mul_and_add_fold_into_a_layer(layer):
    x, weight = (normal(*shape) for shape in LAYERS[layer])
    model = build(
        f"""g (float{list(x.shape)} x) => (float[{",".join("?" * x.ndim)}] y) {{
              c = {layer}  n = BatchNormalization <epsilon = 0.1> (c, g, h, m, v)
              p = Mul(k, n)  y = Add(p, half) }}""",
        w=weight,
        k=normal(6).reshape(6, *[1] * (x.ndim - 2)),
        half=np.float32(0.5),
        **NORM,
    )
    assert len(edit("fold", model, "--verify")[1].graph.node) == 1
    assert_same_results(1e-4, x=x)


@pytest.mark.parametrize(
    "nodes",
    [
        "c = Conv(x, w)  y = Mul(c, g)",  # It varies along the width, not the channels.
        "c = Conv(x, w)  n = BatchNormalization(c, g, h, m, v)  y = Add(n, c)",
        "c = Conv(x, w)  n = BatchNormalization(c, g, h, m, v)  y = Conv(n, w)",
        "c = Conv(x, w)  y, r1, r2 = BatchNormalization <training_mode = 1> (c, g, h, m, v)",
    ],
)
def test_what_does_not_act_on_channels_alone_is_not_fused(nodes):
    text = f"g (float[1, 6, 8, 8] x) => (float[1, 6, ?, ?] y) {{ {nodes} }}"
    model = build(text, w=normal(6, 6, 3, 3), **NORM)
    assert operators(edit("fold", model)[1]) == operators(model)


def test_fusion_does_not_overflow_float16():
    text = "g (float16[1, 2] x) => (float16[1, 2] y) { c = Gemm(x, w)  y = Mul(c, k) }"
    model = build(text, w=np.full((2, 2), 300, np.float16), k=np.float16(300))
    assert "Mul" in operators(edit("fold", model)[1])


def test_metadata_and_functions_survive():
    twice = '<domain: "local", opset_import: ["": 21]> Twice (a) => (b) { b = Add(a, a) }'
    model = simple("k = local.Twice(w)  t = local.Twice(x)  y = Add(t, k)", twice, w=normal(4))
    model.doc_string, model.model_version = "text", 7
    onnx.helper.set_model_props(model, {"author": "test"})
    _, folded = edit("fold", model, "--verify")
    assert operators(folded) == {"Twice": 1, "Add": 1}
    for each in (model, folded):
        each.ClearField("graph")
    assert folded == model


def test_an_unused_unknown_node_stays_unless_its_output_is_dropped():
    model = build(
        "g (float[2] x) => (float[2] y, float[2] z) { p = trt.Print(x) y = Neg(x) z = trt.Op(x) }"
    )
    report, folded = edit("fold", model)
    assert "Print" in operators(folded)
    assert "side effects" in reasons(report)
    assert operators(edit("fold", model, "--exclude-outputs", "z")[1]) == {"Neg": 1}


def test_a_stripped_model_keeps_its_markers():
    model = simple(
        "a = MatMul(x, v)  t = Transpose(w)  y = MatMul(a, t)", v=normal(4, 4), w=normal(4, 4)
    )
    graftwork("strip", save(model), "-o", "s.onnx")
    graftwork("fold", "s.onnx", "-o", "s.onnx")
    assert graftwork("inspect", "s.onnx")["stripped"] == 2


def test_external_data_stays_external():
    path = save(simple("t = Transpose(w)  y = trt.Use(t)", w=normal(40, 50)), external=True)
    assert graftwork("fold", path, "-o", path)["output_data"]["bytes"] == 8000
    np.testing.assert_array_equal(models.load_arrays(path)["t"], normal(40, 50).T)


DYNAMIC = """g (float[1, n] x) => (float[1, n] y, int64[2] s) <float[1, n] r> {
               r = Relu(x)  s = Shape(r)  y = Neg(r) }"""


def test_overridden_shapes_reach_every_declaration():
    _, folded = edit("fold", build(DYNAMIC), "--override-input-shapes", "x:[8,3]", "--verify")
    assert "Shape" not in operators(folded)
    assert shape_of(folded.graph.output[0]) == shape_of(folded.graph.value_info[0]) == [8, 3]
    _, folded = edit("fold", build(DYNAMIC), "--override-input-shapes", "x:[batch,3]", "--verify")
    assert shape_of(folded.graph.output[0]) == ["batch", 3]


def test_a_shape_that_the_graph_cannot_take_is_refused():
    path = save(simple("y = Add(x, w)", w=normal(4)))
    assert "Add node" in refusal("fold", path, "-o", "o.onnx", "--override-input-shapes", "x:[2,5]")
    assert "not an input" in refusal(
        "fold", path, "-o", "o.onnx", "--override-input-shapes", "w:[5]"
    )
    path = save(simple("y = Reshape(x, s)", s=int64(2, 4)))
    assert "Reshape" in refusal("fold", path, "-o", "o.onnx", "--override-input-shapes", "x:[2,8]")
    assert not Path("o.onnx").exists()


def test_outputs_can_be_chosen():
    _, folded = edit("fold", build(DYNAMIC), "--outputs", "r", "--verify")
    assert (names(folded.graph.output), operators(folded)) == (["r"], {"Relu": 1})
    _, folded = edit("fold", build(DYNAMIC), "--outputs", "mark", "all", "--exclude-outputs", "s")
    assert names(folded.graph.output) == ["r", "y"]


@pytest.mark.parametrize(
    ("flags", "gone"),
    [
        ("", set()),
        ("--toposort", set()),
        ("--cleanup", {"Tanh"}),
        ("--fold-constants", {"Tanh", "Neg"}),
    ],
)
def test_sanitize_does_only_what_it_is_asked(flags, gone):
    model = simple(
        "k = Neg(w)  d = Tanh(x)  i = Identity(x)  m = Gemm(i, k)  y = Mul(m, s)",
        w=normal(4, 4),
        s=normal(4),
    )
    _, result = edit("surgeon sanitize", model, *flags.split())
    assert set(operators(model)) - set(operators(result)) == gone
    assert "--num-passes is a Polygraphy flag" in refusal(
        "surgeon", "sanitize", "model.onnx", "-o", "o.onnx", "--num-passes", "2", status=2
    )


@pytest.mark.parametrize(
    "node",
    [
        "Resize(x, , scales)",
        "MaxPool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (x)",
        'MaxPool <kernel_shape = [2, 2], dilations = [2, 2], auto_pad = "SAME_UPPER"> (x)',
        'ConvTranspose <strides = [2, 2], output_padding = [1, 1], auto_pad = "SAME_UPPER"> (x, w)',
        'Einsum <equation = "abij,abij->abij"> (x, wide)',
        "Slice(x, last, end, last, last)",
    ],
)
def test_a_size_that_onnx_and_the_runtime_disagree_on_is_not_folded(node):
    model = build(
        f"g (float[1, 1, 5, 10] x) => (int64[4] y) {{ r = {node}  y = Shape(r) }}",
        opsets='"": 17',
        scales=np.array([1, 1, 1, 0.7], np.float32),
        w=normal(1, 1, 3, 3),
        wide=normal(4, 1, 5, 10),
        last=int64(-1),
        end=int64(2**63 - 1),
    )
    edit("fold", model)
    assert_same_results(x=normal(1, 1, 5, 10))


def test_a_transposed_convolution_that_the_runtime_might_read_past_is_left():
    text = "g () => (float[1, 2, 7, 7] y) { y = ConvTranspose <output_shape = [7, 7]> (x, w) }"
    model = build(text, x=normal(1, 1, 3, 3), w=normal(1, 2, 3, 3))
    assert operators(edit("fold", model)[1]) == {"ConvTranspose": 1}
