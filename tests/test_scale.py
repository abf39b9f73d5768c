"""Memory does not grow with the weights, and graph work does not recurse."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support import models
from tests.support.programs import GRAFTWORK, graftwork, measure, refusal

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
