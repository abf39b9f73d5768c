"""fold on operators whose meaning has grown, or that a runtime computes against the standard."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.files.test_newest_opsets import BOTH_RUNTIMES, newest
from tests.support.models import int64, normal
from tests.support.surgery import edit, operators


def assert_as_the_standard_says(model, **inputs):
    (expected,), (actual,) = (
        ReferenceEvaluator(each).run(None, inputs) for each in (model, onnx.load("out.onnx"))
    )
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("shape", "follower", "is_fused"),
    [
        ((2, 4, 4), "BatchNormalization(c, k, k, k, variance)", False),
        ((4,), "Mul(c, row)", False),
        ((2, 4, 4), "Mul(c, k)", True),
    ],
)
def test_a_gemm_of_any_rank_keeps_its_axes(shape, follower, is_fused):
    model = newest(
        f"g (float{list(shape)} x) => (float[] y) {{ c = Gemm(x, w)  y = {follower} }}",
        w=normal(4, 4),
        k=normal(4),
        row=normal(1, 4),
        variance=np.abs(normal(4)),
    )
    assert (operators(edit("fold", model, check=False)[1]) == {"Gemm": 1}) == is_fused
    assert_as_the_standard_says(model, x=normal(*shape))


@BOTH_RUNTIMES
@pytest.mark.parametrize(
    "node",
    [
        "ReverseSequence <batch_axis = 0, time_axis = 1> (w, lengths)",
        'AveragePool <kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER"> (w)',
        "MeanVarianceNormalization <axes = [2]> (flat)",
        "HammingWindow(size)",
    ],
)
def test_no_runtime_forces_its_own_reading(node, runtime):
    model = newest(
        f"g () => (float[] y) {{ y = {node} }}",
        opset=22,
        w=normal(2, 3, 6),
        flat=np.ones((2, 3, 6), np.float32),
        lengths=int64(0, 2),
        size=np.int64(10),
    )
    edit("fold", model, *runtime, check=False)
    assert_as_the_standard_says(model)
