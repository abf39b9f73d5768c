"""Optimizes a small model, and has onnx's checker and ONNX Runtime judge the result."""

import numpy as np
from onnx import helper

from tests.support.models import build, normal
from tests.support.surgery import assert_same_results, edit, operators

FREE_SIZES = {"n": 2, "s": 5, "t": 7}


def feed_for(model, sizes=FREE_SIZES):
    feed = {}
    for index, port in enumerate(model.graph.input):
        kind = port.type.tensor_type
        shape = [
            sizes[each.dim_param] if each.dim_param else each.dim_value for each in kind.shape.dim
        ]
        values = np.roll(normal(*shape), index)
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
        feed[port.name] = values > 0 if dtype.kind == "b" else (values * 2).astype(dtype)
    return feed


def optimized(text, *flags, opset=18, tolerance=1e-5, feed=None, **arrays):
    """The operators that are left, counted."""
    model = build(text, opsets=f'"": {opset}, "local": 1', **arrays)
    _, result = edit("optimize", model, *flags)
    assert_same_results(tolerance, **{**feed_for(model), **(feed or {})})
    return operators(result)
