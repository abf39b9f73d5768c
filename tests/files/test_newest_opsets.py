"""What the newest onnx writes: IR 14, opsets 28 and 29, and floats of 6 bits."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from tests.support.models import (
    assert_same_bits,
    build,
    by_name,
    load_arrays,
    normal,
    pruned,
    run_model,
    save,
)
from tests.support.node_tests import find_fault
from tests.support.programs import NEWEST_LIBRARY, graftwork, refusal, run
from tests.support.surgery import edit, operators

NEWEST_OPSET = 29
LAST_OPSET_OF_THE_RUNTIME = 28
BOTH_RUNTIMES = pytest.mark.parametrize(
    "runtime", [(), ("--onnxruntime-lib", NEWEST_LIBRARY)], ids=["built-in", "newest"]
)
SIX_BITS = pytest.mark.parametrize("dtype", [TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2])
EACH_OPSET = pytest.mark.parametrize("opset", [17, 26, 27, 28, 29])


def newest(text, opset=NEWEST_OPSET, **arrays):
    model = build(text, f'"": {opset}', **arrays)
    model.ir_version = 14
    return model


def layer(opset):
    text = """g (float[n, 64] x) => (float[n, 64] y) {
        t = Transpose(w)  b = Tanh(a)  m = Gemm(x, t, b)  y = Relu(m) }"""
    return newest(text, opset, w=normal(64, 64) / 8, a=normal(64))


def results_of(path, **inputs):
    """From ONNX Runtime, or from onnx's own evaluator for an opset that no runtime has yet."""
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    if model.opset_import[0].version <= LAST_OPSET_OF_THE_RUNTIME:
        return run_model(path, **inputs)
    return ReferenceEvaluator(model).run(None, inputs)


def assert_same_results(tolerance, **inputs):
    before, after = (results_of(path, **inputs) for path in ("model.onnx", "out.onnx"))
    for actual, expected in zip(after, before, strict=True):
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)


@BOTH_RUNTIMES
@EACH_OPSET
def test_fold(opset, runtime):
    _, result = edit("fold", layer(opset), "--verify", *runtime)
    assert operators(result) == {"Gemm": 1, "Relu": 1}
    assert (result.ir_version, result.opset_import[0].version) == (14, opset)
    assert_same_results(1e-5, x=normal(3, 64))


@BOTH_RUNTIMES
@EACH_OPSET
def test_cast(opset, runtime):
    edit("cast", layer(opset), "--to", "fp16", *runtime)
    assert load_arrays("out.onnx")["w"].dtype == np.float16
    assert_same_results(0.02, x=normal(3, 64))


@EACH_OPSET
def test_the_other_commands(opset):
    path = save(layer(opset))
    assert graftwork("check", path)["valid"]
    graftwork("convert", path, "-o", "out.onnx")
    assert Path("out.onnx").read_bytes() == path.read_bytes()
    graftwork("prune", path, "-o", "out.onnx")
    assert_same_bits(load_arrays("out.onnx")["w"], pruned(normal(64, 64) / 8, 1))
    graftwork("extract", path, "-o", "out.onnx", "--outputs", "m")
    assert results_of("out.onnx", x=normal(3, 64))[0].min() < 0
    assert len(graftwork("partition", path)["parts"]) == 1
    graftwork("run", path)


# Spelled-out functions, types that older tests cover, and operators that no runtime has yet.
ELSEWHERE = "expanded|_cast_|quantize|attention|causal|grouped|log1p|expm1|logcum|pack"


def recent_node_tests():
    """The standard's tests of what came after opset 25, with their inputs as constants."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    for case in cases:
        model, ((inputs, outputs),) = case.model, case.data_sets
        ports = [*model.graph.input, *model.graph.output]
        is_recent = any(each.domain == "" and each.version > 25 for each in model.opset_import)
        if not is_recent or re.search(ELSEWHERE, case.name):
            continue
        if all(port.type.HasField("tensor_type") for port in ports):
            for port, value in zip(model.graph.input, inputs, strict=True):
                model.graph.initializer.append(as_tensor(value))
                model.graph.initializer[-1].name = port.name
            del model.graph.input[:]
            yield case.name, model, [as_tensor(value) for value in outputs]


def as_tensor(value):
    return value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))


def test_the_node_tests_fold_to_their_answers():
    faults, whole = [], {"built-in": set(), "newest": set()}
    for name, model, answers in recent_node_tests():
        for runtime, flags in (("built-in", ()), ("newest", ("--onnxruntime-lib", NEWEST_LIBRARY))):
            result = run("fold", save(model), "-o", "out.onnx", *flags)
            if result.returncode != 0:
                faults.append((name, runtime, result.stderr))
                continue
            graph = onnx.load("out.onnx").graph
            folded = {tensor.name: tensor for tensor in graph.initializer}
            for port, answer in zip(graph.output, answers, strict=True):
                if port.name in folded and (fault := find_fault(folded[port.name], answer)):
                    faults.append((name, runtime, fault))
            if not graph.node:
                whole[runtime].add(model.graph.node[0].op_type)
    assert faults == []
    revised = {"Celu", "Einsum", "GatherND", "Gemm", "Mod", "Range", "ScatterND"}
    assert whole["built-in"] >= revised
    assert whole["newest"] >= revised | {"BitCast", "BitShift", "CumProd"}


@pytest.mark.parametrize(
    ("shape", "follower"),
    [
        ((2, 8, 8), "BatchNormalization(h, gain, gain, gain, gain)"),
        ((2, 8, 8), "Mul(h, gain)"),
        ((8,), "Mul(h, row)"),
    ],
)
def test_what_follows_a_gemm_of_another_rank(shape, follower):
    sizes = ", ".join(map(str, shape))
    result = sizes if len(shape) > 1 else "1, 8"
    text = f"g (float[{sizes}] x) => (float[{result}] y) {{ h = Gemm(x, w)  y = {follower} }}"
    edit("fold", newest(text, w=normal(8, 8), gain=1 + abs(normal(8)), row=normal(1, 8)))
    assert_same_results(1e-4, x=normal(*shape))


@SIX_BITS
@pytest.mark.parametrize("is_raw", [True, False], ids=["raw_data", "int32_data"])
def test_floats_of_six_bits(dtype, is_raw):
    codes = np.arange(63, dtype=np.uint8).reshape(7, 9) + 1
    weight = codes.view(helper.tensor_dtype_to_np_dtype(dtype))
    text = """g (float[1, 7] x) => (float[1, 9] y, float[7, 9] wide) {
        wide = Cast <to = 1> (w)  y = MatMul(x, wide) }"""
    model = newest(text, 28, w=weight)
    if not is_raw:
        model.graph.initializer[0].ClearField("raw_data")
        model.graph.initializer[0].int32_data.extend(codes.ravel())
    edit("fold", model)
    assert_same_bits(load_arrays("out.onnx")["wide"], weight.astype(np.float32))
    edit("convert", model, "--external-data-size-threshold", 1)
    assert_same_bits(load_arrays("out.onnx")["w"], weight)


@SIX_BITS
def test_a_cast_to_six_bits_rounds_as_the_standard_does(dtype):
    values = np.append(np.arange(-2048, 2049) / 64, [np.inf, -np.inf]).astype(np.float32)
    text = f"""g () => (float[{values.size}] y) {{
        narrow = Cast <to = {dtype}> (w)  y = Cast <to = 1> (narrow) }}"""
    model = newest(text, 28, w=values)
    edit("fold", model)
    assert_same_bits(load_arrays("out.onnx")["y"], ReferenceEvaluator(model).run(None, {})[0])


@SIX_BITS
def test_a_weight_of_six_bits_is_stripped_and_not_pruned(dtype):
    text = """g (float[1, 8] x) => (float[1, 7] y) {
        wide = DequantizeLinear(w, scale)  y = MatMul(x, wide) }"""
    weight = normal(8, 7).astype(helper.tensor_dtype_to_np_dtype(dtype))
    path = save(newest(text, 28, w=weight, scale=np.float32(0.25)))
    assert list(by_name(graftwork("sparsity", path)["weights"])) == ["w"]
    run("prune", path, "-o", path)
    assert_same_bits(load_arrays(path)["w"], weight)
    graftwork("strip", path, "-o", "out.onnx")
    graftwork("reconstruct", "out.onnx", "-o", "out.onnx")
    assert len(np.unique(load_arrays("out.onnx")["w"].astype(np.float32))) > 8


@pytest.mark.parametrize("transposed", [0, 1])
def test_stacked_experts_are_pruned_along_the_sum(transposed):
    text = f"""g (float[2, 8] x, int64[2, 1] chosen) => (float[2, 1, 8] y) {{
        y = GroupedMatMul <transB = {transposed}> (x, w, chosen) }}"""
    edit("prune", newest(text, w=normal(4, 8, 8)))
    assert_same_bits(load_arrays("out.onnx")["w"], pruned(normal(4, 8, 8), 1 + transposed))


UNPACK = "u = Unpack <bits = 4> (w, count)  c = Cast <to = 1> (u)  wide = Mul(c, scale)"
PACKED = {
    f"gguf:{name}": (
        f'wide = DequantizePacked <format = "gguf:{name}", shape = [4, 256]> (w)',
        np.ones(4 * size, np.uint8),
    )
    for name, size in [("q4_0", 144), ("q6_k", 210), ("q8_k", 292), ("mxfp4", 136)]
} | {
    "bytes": (UNPACK, np.ones((4, 128), np.uint8)),
    "words": (UNPACK, np.ones((4, 32), np.uint32)),
}


@pytest.mark.parametrize("use", ["MatMul(x, wide)", "Gather(wide, row)"])
@pytest.mark.parametrize("packing", PACKED)
def test_packed_weights_are_stripped_and_not_pruned(packing, use):
    nodes, weight = PACKED[packing]
    text = f"g (float[1, 4] x, int64[1] row) => (float[1, 256] y) {{ {nodes}  y = {use} }}"
    path = save(newest(text, w=weight, count=np.int64(256), scale=np.float32(0.1)))
    run("prune", path, "-o", path)
    assert_same_bits(load_arrays(path)["w"], weight)
    assert list(by_name(graftwork("strip", path, "-o", "out.onnx")["stripped"])) == ["w"]
    graftwork("reconstruct", "out.onnx", "-o", "out.onnx")
    (result,) = results_of("out.onnx", x=normal(1, 4), row=np.array([1]))
    assert np.abs(result).max() < 100


@pytest.mark.parametrize(
    ("node", "is_taken"),
    [
        ("SpaceToDepth <blocksize = 2> (x)", True),
        ('SpaceToDepth <blocksize = 2, mode = "CRD"> (x)', False),
        ('ScatterElements <reduction = "add"> (x, i, x)', True),
        ('ScatterElements <reduction = "mean"> (x, i, x)', False),
        ("Mod <fmod = 1> (x, x)", True),
        ("Mod(x, x)", False),
        ("MeanVarianceNormalization <epsilon = 0.1> (x)", False),
        ("Gemm(x, w)", False),
        ("Log1p(x)", False),
    ],
)
def test_tensorrt_gets_only_what_it_knows(node, is_taken):
    text = f"g (float[2, 2, 2, 2] x, int64[2, 2, 2, 2] i) => (float[] y) {{ y = {node} }}"
    path = save(newest(text, w=normal(2, 2)))
    (part,) = graftwork("partition", path, "--minimum-segment-size", 1)["parts"]
    assert part["is_segment"] == is_taken


def with_newer_opset(model):
    model.opset_import[0].version = NEWEST_OPSET + 1


def with_newer_function(model):
    header = f'<domain: "local", opset_import: ["": {NEWEST_OPSET + 1}]>'
    model.functions.append(onnx.parser.parse_function(header + "f (a) => (b) { b = Neg(a) }"))


def with_newer_format(model):
    model.ir_version += 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (with_newer_opset, "opset 30, and Graftwork knows them up to 29"),
        (with_newer_function, "opset 30, and Graftwork knows them up to 29"),
        (with_newer_format, "IR version 15, and Graftwork knows them up to 14"),
    ],
)
def test_what_is_newer_still_is_refused_but_can_be_shown(change, cause):
    model = layer(NEWEST_OPSET)
    change(model)
    path = save(model)
    for command in ("fold", "cast --to fp16", "prune", "strip", "convert", "extract --outputs m"):
        name, *flags = command.split()
        assert cause in refusal(name, path, *flags, "-o", "out.onnx")
    assert cause in refusal("check", path)
    assert not Path("out.onnx").exists()
    graftwork("inspect", path)
    graftwork("draw", path, "-o", "out.dot")
