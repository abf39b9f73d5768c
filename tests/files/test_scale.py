"""Memory does not grow with the weights, and graph work does not recurse."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support import models
from tests.support.large_models import write_foldable_chain, write_silu_chain
from tests.support.plugins import EXAMPLES
from tests.support.programs import GRAFTWORK, graftwork, measure, refusal

pytestmark = pytest.mark.slow

MEMORY_BOUND_MIB = 100


def stripped_linear(path, rows, columns):
    model = models.linear(np.zeros((4, 4), np.float16))
    tensor = model.graph.initializer[0]
    tensor.dims[:], tensor.raw_data, tensor.doc_string = [rows, columns], b"", "TRT_WEIGHTLESS/"
    for port, size in ((model.graph.input[0], rows), (model.graph.output[0], columns)):
        port.type.tensor_type.shape.dim[1].dim_value = size
    return models.save(model, path)


def peaks_of_the_main_job(name, rows, columns):
    dense, sparse = f"{name}-dense.onnx", f"{name}-sparse.onnx"
    commands = [
        ["reconstruct", stripped_linear(f"{name}.onnx", rows, columns), "-o", dense],
        ["prune", dense, "-o", sparse],
        ["strip", sparse, "-o", f"{name}-stripped.onnx"],
        ["sparsity", sparse],
        ["check", sparse],
    ]
    results = [measure([GRAFTWORK, *command]) for command in commands]
    assert [result.status for result in results] == [0] * len(commands)
    return np.array([result.peak_mib for result in results])


def test_a_tensor_over_2_gib_goes_external_in_the_same_memory():
    rows, columns = 32768, 34000
    small = peaks_of_the_main_job("small", rows // 64, columns)
    large = peaks_of_the_main_job("large", rows, columns)
    assert large.max() < MEMORY_BOUND_MIB
    assert (large - small).max() < 8

    assert not Path("small-sparse.onnx.data").exists()
    onnx.checker.check_model("large-sparse.onnx", full_check=True)
    dense, sparse = (
        np.memmap(f"large-{kind}.onnx.data", np.float16, "r", shape=(rows, columns))
        for kind in ("dense", "sparse")
    )
    models.assert_same_bits(np.array(sparse[-8:]), models.pruned(np.array(dense[-8:]), 0))
    assert models.load_tensors("large-stripped.onnx")["w"].doc_string.endswith("SPARSE_2_4")
    assert "2 GiB" in refusal("convert", "large-sparse.onnx", "-o", "inline.onnx", "--inline")


def test_rows_longer_than_the_memory_bound():
    assert peaks_of_the_main_job("wide", 4, 60_000_000).max() < MEMORY_BOUND_MIB


@pytest.mark.parametrize("op", ["Identity", "Transpose"])
def test_a_chain_of_100000_nodes(op):
    model = models.from_nodes("y = MatMul(x, v100000)", v0=models.normal(8, 8))
    model.graph.node.extend(helper.make_node(op, [f"v{n}"], [f"v{n + 1}"]) for n in range(100000))
    report = graftwork("prune", models.save(model), "-o", "o.onnx")
    assert report["pruned"][0]["axis"] == 0


def test_a_large_weight_is_folded_cast_and_compared_in_little_memory():
    rows, columns = 12000, 10000
    graftwork(
        "reconstruct",
        stripped_linear("s.onnx", rows, columns),
        "-o",
        "w.onnx",
        "--save-external-data",
    )
    model = models.build(
        f"""g (float[1, {columns}] x) => (float[1, {rows}] y) {{
              t = Transpose(w)  c = Cast <to = 1> (t)  g = Gemm(x, c)  y = Mul(g, two) }}""",
        two=np.float32(2),
    )
    model.graph.initializer.extend(onnx.load("w.onnx", load_external_data=False).graph.initializer)
    commands = [
        ["fold", models.save(model), "-o", "f.onnx", "--fold-size-threshold", "1G"],
        ["cast", "f.onnx", "-o", "c.onnx", "--to", "fp16"],
        ["diff", "f.onnx", "c.onnx"],
    ]
    for command in commands:
        result = measure([GRAFTWORK, *command])
        assert (result.status, result.peak_mib < 1.5 * MEMORY_BOUND_MIB) == (0, True), result
    stored = np.memmap("w.onnx.data", np.float16, "r", shape=(rows, columns))
    folded = np.memmap("c.onnx.data", np.float16, "r", shape=(columns, rows))
    np.testing.assert_array_equal(folded[::97], 2 * stored[:, ::97].T)


def test_folding_100000_nodes():
    report = graftwork("fold", write_foldable_chain(Path("m.onnx"), 100000), "-o", "o.onnx")
    assert report["nodes_after"] == 25000


def test_replacing_in_100000_nodes():
    words = [write_silu_chain(Path("m.onnx"), 100000), "--plugin-dir", EXAMPLES]
    graftwork("plugin", "match", *words)
    assert graftwork("plugin", "replace", *words)["replaced"] == {"silu": 25000}


def test_a_long_chain_of_lazy_steps_overflows_no_stack():
    model = models.from_nodes("y = MatMul(x, v30001)", v0=models.normal(20, 20))
    model.graph.node.extend(
        helper.make_node("Transpose", [f"v{n}"], [f"v{n + 1}"]) for n in range(30001)
    )
    graftwork("fold", models.save(model), "-o", "o.onnx")
    np.testing.assert_array_equal(models.load_arrays("o.onnx")["v30001"], models.normal(20, 20).T)
