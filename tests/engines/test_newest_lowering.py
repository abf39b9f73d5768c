"""The rules of `optimize`: ONNX Runtime runs each result, and TensorRT-RTX builds it."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support.models import build, int64, normal, run_model, save
from tests.support.programs import NEWEST_LIBRARY, graftwork

TYPES = {"float32": "float", "float64": "double"}


def port(name, array, free):
    """Sizes that are in `free` get its names."""
    sizes = ", ".join(free.get(size, str(size)) for size in array.shape)
    return f"{TYPES.get(array.dtype.name, array.dtype.name)}{f'[{sizes}]' * bool(sizes)} {name}"


@pytest.fixture
def assert_lowers(tensorrt):
    def check(rule, nodes, outputs, inputs, *, opset=23, free=None, flags=(), also=(), **arrays):
        """`also` has more inputs to try, by those in which they differ."""
        inputs = {name: np.asarray(array) for name, array in inputs.items()}
        ports = ", ".join(port(name, array, free or {}) for name, array in inputs.items())
        text = f"g ({ports}) => ({outputs}) {{ {nodes} }}"
        save(build(text, f'"": {opset}, "com.microsoft": 1', **arrays))
        command = ["optimize", "model.onnx", "-o", "out.onnx", "--target", "tensorrt", *flags]
        report = graftwork(*command, "--onnxruntime-lib", NEWEST_LIBRARY)
        assert rule in report["rewritten"] and report["refused"] == []
        result = onnx.load("out.onnx")
        types = {each.name: each.type.tensor_type.elem_type for each in result.graph.input}
        for changes in ({}, *also):
            feed = inputs | changes
            given = {
                name: array.astype(onnx.helper.tensor_dtype_to_np_dtype(types[name]))
                for name, array in feed.items()
            }
            pairs = zip(
                run_model("out.onnx", **given), run_model("model.onnx", **feed), strict=True
            )
            for actual, expected in pairs:
                assert actual.shape == expected.shape and (flags or actual.dtype == expected.dtype)
                error = {"float32": 2e-5, "float16": 2e-2}.get(expected.dtype.name, 0)
                np.testing.assert_allclose(actual, expected, error, error)
        assert tensorrt.call("builds", Path("out.onnx").read_bytes(), inputs)
        return result

    return check


def heads(count, length, size=16, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=(2, count, length, size)).astype(dtype)


FREE = {2: "batch", 5: "length", 3: "past"}
PADDING = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])


@pytest.mark.parametrize(
    ("dtype", "node", "outputs"),
    [
        ("float32", "y = Attention(q, k, v)", "y"),
        ("float32", "y = Attention <is_causal = 1> (q, k, v, mask)", "y"),
        ("float16", "y = Attention <softcap = 2.0> (q, k, v)", "y"),
        ("float16", "y = Attention(q, q, q)", "y"),
        ("float16", "y, a, b = Attention(q, k, v, , old, old)", "y a b"),
    ],
)
def test_attention(assert_lowers, dtype, node, outputs):
    inputs = {name: heads(4 if name == "q" else 1, 5, 16, dtype, ord(name)) for name in "qkv"}
    inputs |= {"old": heads(1, 3, 16, dtype), "mask": normal(5, 5).astype(dtype)}
    ports = ", ".join(f"{TYPES.get(dtype, dtype)}[] {name}" for name in outputs.split())
    assert_lowers("expand-definition", node, ports, inputs, free=FREE)


def test_attention_that_tensorrt_takes_stays():
    save(build("""g (float16[n, 4, s, 64] q, float16[n, 4, s, 64] k) => (float16[] y) {
        y = Attention <is_causal = 1> (q, k, k) }""", '"": 23'))  # fmt: skip
    report = graftwork("optimize", "model.onnx", "-o", "out.onnx", "--target", "tensorrt")
    assert (report["rewritten"], report["nodes_after"]) == ({}, 1)


@pytest.mark.parametrize(
    ("rule", "outputs"),
    [
        ("drop-unused-outputs", "float[] y"),
        ("split-norm-statistics", "float[] y, float[] m, float[] s"),
    ],
)
def test_further_outputs_of_a_norm(assert_lowers, rule, outputs):
    node, inputs = "y, m, s = LayerNormalization(x, w, w)", {"x": normal(2, 5, 8)}
    offset = {"x": 1024 + np.round(normal(2, 5, 8) * 4)}  # A difference of squares would cancel.
    assert_lowers(rule, node, outputs, inputs, opset=17, free=FREE, also=[offset], w=normal(8))


@pytest.mark.parametrize("op", ["ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare"])
def test_a_reduction_over_no_axes(assert_lowers, op):
    x = np.abs(normal(3, 4)) if "Log" in op else normal(3, 4)
    assert_lowers(
        "reduce-without-axes", f"y = {op} <noop_with_empty_axes = 1> (x)", "float[] y", {"x": x}
    )


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_pool_whose_last_window_may_start_behind_the_input(assert_lowers, op):
    window = "kernel_shape = [2, 3], strides = [3, 2], pads = [1, 0, 1, 1], ceil_mode = 1"
    node = f"y = {op} <{window}> (x)"
    sizes = [{"x": normal(1, 1, *size)} for size in itertools.product(range(3, 9), repeat=2)]
    options = {"free": {7: "height", 8: "width"}, "also": sizes}
    assert_lowers("pool-without-ceil-mode", node, "float[] y", {"x": normal(1, 1, 7, 8)}, **options)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_with_the_batch_first(tensorrt, op, gates):
    """ONNX Runtime has no such layout, so onnx's evaluator gives the expected results."""
    text = f"""g (float[2, 5, 3] x) => (float[] y, float[] h) {{
        y, h = {op} <hidden_size = 4, layout = 1> (x, w, r) }}"""
    save(build(text, w=normal(1, 4 * gates, 3), r=normal(1, 4 * gates, 4)))
    graftwork("optimize", "model.onnx", "-o", "out.onnx", "--target", "tensorrt")
    feed = {"x": normal(2, 5, 3)}
    expected = ReferenceEvaluator("model.onnx").run(None, feed)
    for actual, wanted in zip(run_model("out.onnx", **feed), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5, strict=True)
    result = Path("out.onnx").read_bytes()
    assert tensorrt.call("output_shapes", result) == [each.shape for each in expected]
    assert tensorrt.call("builds", result)


def test_an_operator_that_onnx_defines_as_a_function_inside_a_branch(assert_lowers):
    nodes = """y = If(flag) <then_branch = t () => (float[] p) { p = CenterCropPad(x, sizes) },
                             else_branch = e () => (float[] q) { q = Slice(x, zeros, sizes) }>"""
    inputs, also = {"x": normal(6, 8), "flag": True}, [{"flag": np.array(False)}]
    arrays = {"sizes": int64(4, 4), "zeros": int64(0, 0)}
    assert_lowers("expand-definition", nodes, "float[] y", inputs, also=also, **arrays)


def test_functions_that_share_a_name(tensorrt):
    """Those of another opset cannot be inlined."""
    text = """g (float[4, 4] x) => (float[4, 4] y) {
            a = local.F(x)  b = trt.F(a)  c = local.Relu(b)  d = trt.G(c)  y = local.G(d) }
        <domain: "local", opset_import: ["": 21]> F (p) => (q) { q = Tanh(p) }
        <domain: "trt", opset_import: ["": 21]> F (p) => (q) { q = Sigmoid(p) }
        <domain: "local", opset_import: ["": 21]> Relu (p) => (q) { q = Tanh(p) }
        <domain: "trt", opset_import: ["": 13]> G (p) => (q) { q = Add(p, p) }
        <domain: "local", opset_import: ["": 13]> G (p) => (q) { q = Mul(p, p) }"""
    save(build(text))
    graftwork("optimize", "model.onnx", "-o", "out.onnx", "--target", "tensorrt")
    feed = {"x": normal(4, 4)}
    expected = run_model("model.onnx", **feed)
    before, after = (
        tensorrt.call("evaluate", Path(path).read_bytes(), feed)
        for path in ("model.onnx", "out.onnx")
    )
    assert not np.allclose(before, expected, atol=1e-3)
    np.testing.assert_allclose(after, expected, atol=1e-6)
    np.testing.assert_allclose(run_model("out.onnx", **feed), expected, atol=1e-6)


@pytest.mark.parametrize("keeps", [0, 1])
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMax", "ReduceL2", "ReduceLogSumExp"])
def test_a_reduction_on_computed_axes(assert_lowers, op, keeps):
    pairs = [{"axes": int64(*pair)} for pair in [*itertools.permutations(range(4), 2), (-1, -3)]]
    inputs = {"x": normal(2, 3, 4, 5), "axes": int64(0, 2)}
    node = f"y = {op} <keepdims = {keeps}> (x, axes)"
    assert_lowers("reduce-on-computed-axes", node, "float[] y", inputs, free={3: "n"}, also=pairs)


@pytest.mark.parametrize(
    ("op", "shape", "others"),
    [
        ("Squeeze", (1, 3, 1, 1), [(-1, 0), (3, 2)]),
        ("Unsqueeze", (3, 4), [(3, 1), (-1, -2), (1, 0)]),
    ],
)
def test_squeezing_on_computed_axes(assert_lowers, op, shape, others):
    inputs, also = {"x": normal(*shape), "axes": int64(0, 2)}, [{"axes": int64(*n)} for n in others]
    node = f"y = {op}(x, axes)"
    assert_lowers("squeeze-on-computed-axes", node, "float[] y", inputs, free={3: "n"}, also=also)


def extremes(dtype, seed):
    """Never 0, so they divide."""
    limits = np.iinfo(dtype)
    some = np.random.default_rng(seed).integers(limits.min, limits.max, 60, endpoint=True)
    return np.where((values := np.r_[some, limits.min, limits.max, 1, 2]) == 0, 3, values).astype(
        dtype
    )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "uint32"])
def test_narrow_integers_wrap_around_as_before(assert_lowers, dtype):
    product = "c = Identity(b)" if dtype == "uint32" else "c = Mul(b, z)"
    nodes = f"""a = Add(x, z)  b = Sub(a, w)  {product}  d = Div(c, z)  e = Mod(b, w)
                y = Concat <axis = 0> (c, d, e)  less = Less(a, c)"""
    inputs = {"x": extremes(dtype, 0), "z": extremes(dtype, 1)}
    flags = [] if dtype == "uint8" else ["--convert-io"]
    outputs = f"{dtype}[] y, bool[] less"
    assert_lowers("widen-integers", nodes, outputs, inputs, flags=flags, w=extremes(dtype, 2))


@pytest.mark.parametrize("to", [2, 4, 5, 12])
def test_a_narrow_type_between_two_casts(assert_lowers, to):
    nodes = f"""a = Cast <to = {to}> (x)  y = Cast <to = 1> (a)
                b = Cast <to = {to}> (f)  c = Transpose(b)  z = Cast <to = 7> (c)"""
    inputs = {"x": extremes("int64", 0), "f": np.abs(normal(4, 4)) * 50}
    assert_lowers("skip-narrow-cast", nodes, "float[] y, int64[] z", inputs)


@pytest.mark.parametrize(
    ("rule", "node", "x", "output"),
    [
        (
            "widen-integers",
            "y = MaxPool <kernel_shape = [2]> (x)",
            np.uint8([[[9, 250, 0]]]),
            "uint8",
        ),
        ("widen-integers", "y = Resize(x, , scales)", np.uint8([[[9, 250, 0]]]), "uint8"),
        ("widen-integers", "y = Add(x, small)", np.int8([127, -128]), "int8"),
        ("widen-integers", "y = ReduceMax(x)", np.array([False, True]), "bool"),
        ("integer-relu-as-max", "y = Relu(x)", np.int32([-4, 2**30 + 1]), "int32"),
        ("vector-matmul-as-matrix", "y = MatMul(x, batch)", normal(4), "float"),
    ],
)
def test_small_forms(assert_lowers, rule, node, x, output):
    arrays = {"scales": np.float32([1, 1, 2]), "small": np.int8(100), "batch": normal(2, 4, 3)}
    assert_lowers(rule, node, f"{output}[] y", {"x": x}, **arrays)


def test_a_node_that_is_refused_for_its_inputs_is_not_expanded():
    text = "g (float x) => (int64[] y) { n = Cast <to = 7> (x)  y = Range(one, n, one) }"
    path = save(build(text, one=np.int64(1)))
    report = graftwork("optimize", path, "-o", "out.onnx", "--target", "tensorrt")
    assert (report["rewritten"], [each["op"] for each in report["refused"]]) == ({}, ["Range"])


def test_what_has_no_exact_equivalent_is_listed_and_left():
    text = """g (uint64[4] x, float[2, 2] m) => (uint64[4] y, float d, uint8[2, 2] q) {
        y = Add(x, x)  d = Det(m)  q, s, z = DynamicQuantizeLinear(m) }"""
    report = graftwork("optimize", save(build(text)), "-o", "out.onnx", "--target", "tensorrt")
    assert [each["op"] for each in report["refused"]] == ["Add", "Det", "DynamicQuantizeLinear"]
    assert "still refuses 3 nodes" in report["warnings"][0] and report["nodes_after"] == 3


@pytest.mark.parametrize(
    "node",
    [
        "y = M.GroupQueryAttention <num_heads=1, kv_num_heads=1, causal=0> (x, x, x, , , n, n)",
        "y = M.RotaryEmbedding <num_heads = 1, rotary_embedding_dim = 8> (x, places, cos, sin)",
        "y = M.MultiHeadAttention <num_heads = 1> (x, x, x, , , , past, past)",
        "y = Attention <softcap = -1.0> (past, past, past)",
    ],
)
def test_a_fused_form_that_no_rule_is_exact_for_is_left(node):
    inputs = "float[1, 5, 16] x, int32[1] n, int64[1, 5] places, float[1, 1, 3, 16] past"
    text = f"g ({inputs}) => (float[] y) {{ {node.replace('M.', 'com.microsoft.')} }}"
    path = save(build(text, '"": 23, "com.microsoft": 1', **ANGLES))
    report = graftwork("optimize", path, "-o", "out.onnx", "--target=tensorrt", "--no-load-check")
    assert (report["rewritten"], len(report["refused"])) == ({}, 1)


def test_a_sum_before_a_norm_may_pass_the_range_of_float16(assert_lowers):
    node, x = "y = com.microsoft.SkipLayerNormalization(x, x, w)", np.float16([[[6e4, -5e4, 9, 0]]])
    assert_lowers("unfuse-skip-norm", node, "float16[] y", {"x": x}, w=np.ones(4, np.float16))


LEAKY = 'activation = "LeakyRelu", activation_alpha = 0.3'
CLIP = 'activation = "Clip", activation_params = [0.0, 1.5]'
HARD_SIGMOID = 'activation = "HardSigmoid", activation_params = [0.3, 0.4]'


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("rule", "node", "outputs"),
    [
        ("gelu", "y = M.FastGelu(x, b)", "y"),
        ("gelu", "y = M.BiasGelu(x, b)", "y"),
        ("gelu", "y = M.QuickGelu <alpha = 1.5> (x)", "y"),
        ("matmul", "y = M.FusedMatMul <alpha = 0.5, transB = 1> (x, x)", "y"),
        ("matmul", "y = M.FusedMatMul <transA = 1, transBatchA = 1, transBatchB = 1> (x, x)", "y"),
        ("gemm", f"y = M.FusedGemm <{LEAKY}, transB = 1> (flat, flat)", "y"),
        ("conv", f"y = M.FusedConv <{CLIP}> (image, k, b)", "y"),
        ("conv", f"y = M.FusedConv <{HARD_SIGMOID}> (image, k, , image)", "y"),
        ("skip-norm", "y, , , s = M.SkipLayerNormalization <epsilon = 0.1> (x, x, w, b, b)", "y s"),
        ("skip-norm", "y = M.SkipLayerNormalization(x, x, w)", "y"),
        ("skip-norm", "y, , , s = M.SkipSimplifiedLayerNormalization(x, x, w, b)", "y s"),
        ("rms-norm", "y = SimplifiedLayerNormalization <axis = -1, epsilon = 0.01> (x, w)", "y"),
    ],
)  # fmt: skip
def test_onnx_runtimes_fused_layers(assert_lowers, opset, rule, node, outputs):
    inputs = {"x": normal(2, 5, 8), "flat": normal(5, 8), "image": normal(2, 8, 4, 4)}
    arrays = {"w": normal(8) + 1, "b": normal(8)[::-1], "k": normal(8, 8, 1, 1)}
    ports = ", ".join(f"float[] {name}" for name in outputs.split())
    node = node.replace("M.", "com.microsoft.")
    assert_lowers(f"unfuse-{rule}", node, ports, inputs, opset=opset, free=FREE, **arrays)


def test_fused_layers_in_a_row_are_all_unfused(assert_lowers):
    layer = """t{0} = com.microsoft.Attention <num_heads = 4> (h{0}, w, bias, ends)
               h{1} = com.microsoft.SkipLayerNormalization(t{0}, h{0}, g, g)"""
    operands = "ids, kinds, words, places, two, g, g, mask"
    nodes = f"h0, ends = com.microsoft.EmbedLayerNormalization({operands})"
    nodes += " ".join(layer.format(n, n + 1) for n in range(12))
    inputs = {"ids": PADDING.cumsum(1, np.int32), "kinds": PADDING, "mask": PADDING}
    arrays = {"words": normal(9, 32), "places": normal(7, 32), "two": normal(2, 32)}
    arrays |= {"w": normal(32, 96) / 9, "bias": normal(96), "g": normal(32) / 2}
    assert_lowers("unfuse-embedding", nodes, "float[] h12", inputs, opset=17, free=FREE, **arrays)


@pytest.mark.parametrize(
    ("attributes", "more", "mask"),
    [
        ("scale = 0.2", "mask", PADDING),
        ("unidirectional = 1", "mask", PADDING[:, ::-1]),
        ("mask_filter_value = -3.0", "mask", np.int32([5, 3])),
        ("qkv_hidden_sizes = [16, 16, 64]", "mask", np.int32([5, 4, 0, 2])),
        ("unidirectional = 0", "mask, , offsets", np.tril(np.ones((2, 5, 5), np.int32))),
        ("unidirectional = 1", ", past", PADDING),
    ],
)
def test_onnx_runtimes_attention(assert_lowers, attributes, more, mask):
    results = ["y", "present"][: 1 + ("past" in more)]
    node = f"com.microsoft.Attention <num_heads = 4, {attributes}> (x, w, b, {more})"
    inputs = {"x": normal(2, 5, 24), "mask": mask, "offsets": heads(4, 5, 5)}
    inputs["past"] = np.stack([heads(4, 3, 8), heads(4, 3, 8, seed=1)])
    ports = ", ".join(f"float[] {name}" for name in results)
    arrays = {"w": normal(24, 96) / 5, "b": normal(96)}
    free = {5: "length", 3: "past"}
    nodes = f"{', '.join(results)} = {node}"
    assert_lowers("unfuse-attention", nodes, ports, inputs, opset=17, free=free, **arrays)


@pytest.mark.parametrize(
    "node",
    [
        "y = MHA <num_heads = 4> (q, k, v, b, mask)",
        "y = MHA <num_heads = 4, scale = 0.3> (q, old, other, b, , offsets)",
        "y = MHA <num_heads = 4, unidirectional = 1> (q, old, other)",
        "y = MHA <num_heads = 4, unidirectional = 1> (short, k, v)",
        "y, key, value = MHA <num_heads = 4, unidirectional = 1> (short, k, v, , , , old, other)",
        "y, key, value = MHA <num_heads = 4, unidirectional = 1> (q, k, v, , , , old, other)",
    ],
)
def test_onnx_runtimes_multi_head_attention(assert_lowers, node):
    inputs = {name: heads(1, 5, 32, seed=ord(name))[:, 0] for name in "qkv"}
    inputs |= {"mask": PADDING, "old": heads(4, 3, 8), "other": heads(4, 3, 8, seed=1)}
    inputs |= {"offsets": heads(4, 5, 3), "short": normal(2, 3, 32)}
    ports = ", ".join(f"float[] {name}" for name in node.split(" =")[0].split(", "))
    node = node.replace("MHA", "com.microsoft.MultiHeadAttention")
    assert_lowers("unfuse-attention", node, ports, inputs, opset=17, free=FREE, b=normal(96))


ANGLES = {"cos": np.cos(normal(20, 8)), "sin": np.sin(normal(20, 8))}


@pytest.mark.parametrize(
    ("attributes", "x", "places"),
    [
        ("interleaved = 0", normal(2, 5, 64), int64([0, 1, 2, 3, 4], [9, 3, 3, 0, 1])),
        ("interleaved = 1", heads(4, 5), int64(7)),
        ("num_heads = 2, rotary_embedding_dim = 16", normal(2, 5, 64), int64(0)),
    ],
)
def test_onnx_runtimes_rotary_embedding(assert_lowers, attributes, x, places):
    node = f"y = com.microsoft.RotaryEmbedding <{attributes}> (x, places, cos, sin)"
    inputs = {"x": x, "places": places}
    assert_lowers("unfuse-rotary", node, "float[] y", inputs, opset=17, free=FREE, **ANGLES)


@pytest.mark.parametrize(
    ("attributes", "operands"),
    [
        ("softcap = 1.5", "q, k, v, old, other, last, total"),
        ("local_window_size = 2, do_rotary = 1", "q, k, v, old, other, last, total, cos, sin"),
        ("do_rotary = 1, rotary_interleaved = 1", "all, , , old, other, last, total, cos, sin"),
    ],
)
def test_onnx_runtimes_group_query_attention(assert_lowers, attributes, operands):
    def step(length, past, last):
        sizes = {"q": 64, "k": 32, "v": 32, "all": 128}
        inputs = {n: heads(1, length, size, seed=ord(n[0]))[:, 0] for n, size in sizes.items()}
        inputs |= {"old": heads(2, past), "other": heads(2, past, seed=1)}
        return inputs | {"last": np.int32(last), "total": np.array(max(last) + 1, np.int32)}

    node = f"com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2, {attributes}>"
    nodes, ports = f"y, key, value = {node} ({operands})", "float[] y, float[] key, float[] value"
    prompt, padded, decoding = step(5, 0, [4, 4]), step(5, 0, [4, 2]), step(1, 3, [3, 1])
    options = {"opset": 17, "free": {5: "length", 9: "past"}, "also": [prompt, padded, decoding]}
    assert_lowers("unfuse-attention", nodes, ports, step(5, 9, [4, 4]), **options, **ANGLES)
