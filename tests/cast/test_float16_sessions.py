"""What cast writes must load and run in a default session of the oldest and newest runtime.

CAST_SWEEP_SIZE=2000 takes all of the standard's node tests instead of a sample.
"""

import itertools
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support import node_tests
from tests.support.default_sessions import judge
from tests.support.models import build, integers, normal, save
from tests.support.programs import NEWEST_PYTHON, ROOT, run

pytestmark = pytest.mark.slow

HALF = ["--to", "fp16", "--no-load-check"]  # The sessions here are the judge.

# Converting everything is not expected to keep the values.
VARIANTS = {"out": [], "out_inexact": ["--no-default-fp32", "--convert-io"]}


def cast_all_ways(folder):
    for name, flags in VARIANTS.items():
        result = run("cast", folder / "model.onnx", "-o", folder / f"{name}.onnx", *HALF, *flags)
        assert result.returncode == 0 or "has no node that can be cast" in result.stderr, folder


def assert_all_run(folders, at_least):
    for folder in folders:
        cast_all_ways(folder)
    for python in (sys.executable, NEWEST_PYTHON):
        outcomes = judge(python, folders)
        assert {name: fault for name, fault in outcomes.items() if fault} == {}
        assert len(outcomes) >= at_least


def write_case(name, model, *inputs):
    folder = Path(name)
    folder.mkdir()
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    save(model, folder / "model.onnx")
    for index, array in enumerate(inputs):
        onnx.save_tensor(numpy_helper.from_array(array), folder / f"input_{index}.pb")
    return folder


def test_a_sample_of_the_node_tests():
    def takes_floats(case):
        ports = onnx.load(case / "model.onnx").graph.input
        types = {port.type.tensor_type.elem_type for port in ports}
        return onnx.TensorProto.FLOAT in types and onnx.TensorProto.UNDEFINED not in types

    cases = [case for case in sorted(node_tests.FOLDER.iterdir()) if takes_floats(case)]
    size = min(int(os.environ.get("CAST_SWEEP_SIZE", "60")), len(cases))
    folders = []
    known_faults = ("test_attention_3d_gqa", "test_mvn", "test_scatternd_add")
    always = {case for case in cases if case.name in known_faults}
    for case in sorted({*random.Random(0).sample(cases, size), *always}):
        folders.append(shutil.copytree(case / "test_data_set_0", Path(case.name)))
        shutil.copy(case / "model.onnx", folders[-1])
    assert_all_run(folders, at_least=size)


def test_transposes_before_products():
    ways = [
        "t = Transpose <perm = {p}> (x)  y = MatMul(t, w)",
        "t = Transpose <perm = {p}> (x)  y = MatMul(w, t)",
        "t = Transpose <perm = {p}> (x)  s = Mul(t, k)  y = MatMul(s, w)",
        "t = Transpose <perm = {p}> (x)  e = Exp(x)  y = MatMul(t, e)",
        "r = Relu(x)  t = Transpose <perm = {p}> (r)  m = MatMul(t, w)  y = Add(m, r)",
        "u = Transpose(x)  t = Transpose <perm = {p}> (u)  y = MatMul(t, w)",
        "u = Transpose(x)  r = Relu(u)  t = Transpose <perm = {p}> (r)  y = MatMul(t, w)",
        "t = Transpose <perm = {p}> (x)  y = com.microsoft.FusedMatMul(t, w)",
    ]
    orders = [(1, 0, 2), (1, 2, 0), (0, 2, 1), (2, 0, 1), (1, 2, 0, 3)]
    folders = []
    for index, (nodes, order) in enumerate(itertools.product(ways, orders)):
        sizes = ", ".join("abcd"[: len(order)])
        text = f"g (float[{sizes}] x) => (float[] y) {{ {nodes.format(p=list(order))} }}"
        model = build(text, w=normal(4, 4), k=np.float32(2))
        folders.append(write_case(f"case_{index}", model, normal(*[4] * len(order))))
    assert_all_run(folders, at_least=len(folders))


FUSED = [
    "y = com.microsoft.BiasGelu(x, b)",
    "y = com.microsoft.FastGelu(x, b)",
    "y = com.microsoft.Gelu(x)",
    "y = com.microsoft.QuickGelu(x)",
    "y = com.microsoft.FusedMatMul <alpha = 0.5> (x, w)",
    "y = com.microsoft.Attention <num_heads = 2> (x, qkv, qkv_bias)",
    "y = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x)",
    "y = com.microsoft.SkipLayerNormalization(x, x, b, b)",
    "n, , , s = com.microsoft.SkipSimplifiedLayerNormalization(x, x, b)  y = Add(n, s)",
    "n, mean, spread = com.microsoft.SkipLayerNormalization(x, x, b, b)  y = Neg(n)",
    "y = SimplifiedLayerNormalization(x, b)",
    "y = com.microsoft.RotaryEmbedding(x, positions, angles, angles)",
    "e, m = com.microsoft.EmbedLayerNormalization(ids, , w, w, , b, b)  y = Add(e, x)",
    """y, k, v = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2>
                 (x, x, x, , , last, length)""",
    "y = com.microsoft.MatMulNBits <K = 32, N = 32, bits = 4, block_size = 32> (x, packed, scales)",
    "y = com.microsoft.DynamicQuantizeMatMul(x, q, scale)",
    'y = com.microsoft.FusedConv <activation = "Relu"> (x, filters)',
    """a = com.microsoft.QuantizeLinear(x, scale, zero)
       y = com.microsoft.DequantizeLinear(a, scale, zero)""",
    "a = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(a, scale, zero)",
    "d = DequantizeLinear(q, scale)  y = MatMul(x, d)",
    "a, s, z = DynamicQuantizeLinear(x)  m = com.microsoft.MatMulIntegerToFloat(a, q, s, scale, z)"
    "  y = Neg(m)",
    'y = ScatterElements <reduction = "add"> (x, indices, x)',
    'y = ScatterND <reduction = "max"> (x, first, x)',
]


def test_the_runtimes_own_operators_and_quantization():
    arrays = {
        "w": normal(32, 32) / 6,
        "b": normal(32),
        "qkv": normal(32, 96) / 6,
        "qkv_bias": normal(96),
        "positions": np.int64([[0, 1, 2, 3]]),
        "angles": normal(4, 16),
        "ids": np.int32([[3, 1, 4, 1]]),
        "last": np.int32([3]),
        "length": np.int32(4),
        "packed": integers(32, 1, 16, dtype=np.uint8, low=0, high=256),
        "scales": np.full(32, 0.03, np.float32),
        "q": integers(32, 32),
        "scale": np.float32(0.03),
        "zero": np.uint8(128),
        "filters": normal(4, 4, 1),
        "indices": np.zeros((1, 4, 32), np.int64),
        "first": np.int64([[0]]),
    }
    folders = []
    for index, nodes in enumerate(FUSED):
        text = f"""g (float[1, 4, 32] input) => (float[] output) {{
                     x = MatMul(input, w)  {nodes}  output = MatMul(y, w) }}"""
        folders.append(write_case(f"case_{index}", build(text, **arrays), normal(1, 4, 32)))
    assert_all_run(folders, at_least=2 * len(folders))


def test_the_table_of_the_runtimes_operators_is_current():
    script = ROOT / "scripts" / "onnxruntime_signatures.py"
    printed = subprocess.run([NEWEST_PYTHON, script], capture_output=True, text=True, check=True)
    assert printed.stdout == (ROOT / "src/surgery/casting/signatures.txt").read_text()
