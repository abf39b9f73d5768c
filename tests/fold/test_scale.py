"""fold's work and memory follow the size of the model, whatever the shape of its graph."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support import models
from tests.support.models import build, int64, normal, save
from tests.support.programs import GRAFTWORK, graftwork, measure
from tests.support.surgery import assert_same_results, operators

pytestmark = pytest.mark.slow

MIB = 1 << 20


def reads_so_far():
    """The bytes and the calls, of this process and of the children that it has waited for."""
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return np.array([int(counters["rchar"]), int(counters["syscr"])])


def fold_counted(model, *flags):
    save(model)
    before = reads_so_far()
    result = measure([GRAFTWORK, "fold", "model.onnx", "-o", "out.onnx", *flags])
    assert result.status == 0, result.errors
    return result.peak_mib, *(reads_so_far() - before)


ORDER = np.random.default_rng(0).permutation(1024)
AFTER_A_TRANSPOSE = {
    "a, b, c = Split <axis = 1, num_outputs = 3> (t)": lambda t: np.split(t, 3, 1),
    "a = Transpose(t)": lambda t: [t.T],
    "h = Cast <to = 10> (t)  a, b = Split <axis = 1, num_outputs = 2> (h)": lambda t: np.split(
        t.astype(np.float16), 2, 1
    ),
    "r = Reshape(t, heads)  a = Transpose <perm = [1, 0, 2]> (r)": lambda t: [
        t.reshape(1024, 48, 64).transpose(1, 0, 2)
    ],
    "r = Reshape(t, across)  a = Transpose(r)": lambda t: [t.reshape(1536, 2048).T],
    "a = Gather(t, order)": lambda t: [t[ORDER]],
    "g = Gather(t, order)  a, b, c = Split <axis = 1, num_outputs = 3> (g)": lambda t: np.split(
        t[ORDER], 3, 1
    ),
    "a = Gather <axis = -1> (t, order)": lambda t: [t[:, ORDER]],
    "j = Concat <axis = 1> (t, t)  a = Transpose(j)": lambda t: [np.hstack([t, t]).T],
    "e = Expand(t, twice)  a = Transpose <perm = [2, 0, 1]> (e)": lambda t: [
        np.stack([t.T] * 2, 1)
    ],
    "a = Tile(t, repeats)": lambda t: [np.tile(t, (1, 2))],
}


@pytest.mark.parametrize("nodes", AFTER_A_TRANSPOSE)
def test_a_view_of_a_view_reads_the_weight_a_few_times_at_most(nodes, monkeypatch):
    monkeypatch.setenv("GRAFTWORK_ONNXRUNTIME_LIB", "/missing")
    weight = normal(3072, 1024)
    expected = dict(zip("abc", AFTER_A_TRANSPOSE[nodes](weight.T), strict=False))
    model = models.from_nodes(
        f"t = Transpose(w)  {nodes}  y = trt.Use(x, {', '.join(expected)})",
        w=weight,
        heads=int64(1024, 48, 64),
        across=int64(1536, 2048),
        twice=int64(2, 1, 1),
        repeats=int64(1, 2),
    )
    # In a typed field, which is decoded as it is read.
    model.graph.initializer.append(
        helper.make_tensor("order", onnx.TensorProto.INT64, [1024], ORDER)
    )
    peak, read, calls = fold_counted(model, "--fold-size-threshold", "1G")
    assert (peak < 120, read < 8 * weight.nbytes, calls < 60_000) == (True,) * 3, (
        peak,
        read,
        calls,
    )
    folded = models.load_arrays("out.onnx")
    for name, array in expected.items():
        models.assert_same_bits(folded[name], np.ascontiguousarray(array))


def summed(nodes, terms, **arrays):
    """y is x plus all the terms."""
    model = build("g (float[?, ?] x) => (float[?, ?] y) { y = Sum(x) }")
    last = model.graph.node.pop()
    last.input.extend(terms)
    model.graph.node.extend([*nodes, last])
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in arrays.items())
    return model


def rows_of_a_table(op, count, rank):
    indices = {f"i{row}": np.full((1,) * rank, row) for row in range(count)}
    nodes = [helper.make_node(op, ["w", name], [f"r{name}"]) for name in indices]
    return summed(nodes, [f"r{name}" for name in indices], w=normal(count, 256), **indices)


def test_each_row_of_a_table_costs_only_that_row():
    peak, read, _ = fold_counted(rows_of_a_table("Gather", 4000, 0))
    assert (peak < 100, read < 32 * MIB) == (True, True), (peak, read)
    assert operators(onnx.load("out.onnx")) == {"Sum": 1}
    np.testing.assert_array_equal(models.load_arrays("out.onnx")["ri3210"], normal(4000, 256)[3210])


def test_nodes_that_each_need_a_whole_table_are_folded_only_so_far():
    peak, read, _ = fold_counted(rows_of_a_table("GatherND", 4000, 1))
    assert (peak < 150, read < 1500 * MIB) == (True, True), (peak, read)
    assert 0 < operators(onnx.load("out.onnx"))["GatherND"] < 4000
    assert_same_results(1e-3, x=normal(1, 256))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("at_once", [True, False])
def test_many_constants_are_joined_in_one_pass(axis, at_once, monkeypatch):
    monkeypatch.setenv("GRAFTWORK_ONNXRUNTIME_LIB", "/missing")
    whole = normal(4000, 256) if axis == 0 else normal(256, 4000)
    parts = {f"w{index}": part for index, part in enumerate(np.split(whole, 4000, axis))}
    nodes = [helper.make_node("Concat", parts, ["c3999"], axis=axis)]
    if not at_once:
        nodes = [
            helper.make_node(
                "Concat", [f"c{n - 1}" if n > 1 else "w0", f"w{n}"], [f"c{n}"], axis=axis
            )
            for n in range(1, 4000)
        ]
    peak, read, _ = fold_counted(summed(nodes, ["c3999"], **parts), "--fold-size-threshold", "1G")
    assert (peak < 100, read < 32 * MIB) == (True, True), (peak, read)
    np.testing.assert_array_equal(models.load_arrays("out.onnx")["c3999"], whole)


def test_a_chain_of_scalings_reads_the_weight_a_bounded_number_of_times():
    chain = " ".join(f"v{n + 1} = Mul(v{n}, k)" for n in range(500))
    model = build(
        f"g (float16[1, 512] x) => (float16[1, 512] v500) {{ v0 = Gemm(x, w) {chain} }}",
        w=normal(512, 512, dtype=np.float16),
        k=np.float16(1.001),
    )
    assert fold_counted(model)[1] < 16 * MIB


def test_layers_that_share_a_weight_get_no_bias_each():
    layers = " ".join(f"g{n} = Gemm(x, w)  a{n} = Add(g{n}, k)" for n in range(200))
    terms = ", ".join(f"a{n}" for n in range(200))
    model = models.from_nodes(f"{layers}  y = Sum({terms})", w=normal(4, 4096), k=np.float32(2))
    assert graftwork("fold", save(model), "-o", "out.onnx")["folded"]["affine"] == 0


def test_a_constant_loop_that_would_fill_the_memory_is_left():
    model = build(
        """g (float[1] x) => (float[?, 65536] y) {
             all = Loop(trips, ) <body = b (int64 i, bool go) => (bool on, float[65536] row) {
               on = Identity(go)  row = Neg(w) }>
             y = Add(x, all) }""",
        trips=np.int64(100_000),
        w=normal(65536),
    )
    model.graph.node[0].input[:] = ["trips", ""]
    assert "needs over" in graftwork("fold", save(model), "-o", "out.onnx")["left"][0]["reason"]
