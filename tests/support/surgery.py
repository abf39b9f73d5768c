"""Runs a command that edits a graph, and has the real onnx and ONNX Runtime judge the result."""

from collections import Counter

import numpy as np
import onnx

from tests.support.models import run_model, save
from tests.support.programs import graftwork


def edit(command, model, *flags, check=True):
    """Returns the report and the model written to out.onnx."""
    report = graftwork(*command.split(), save(model), "-o", "out.onnx", *flags)
    if check:
        onnx.checker.check_model("out.onnx", full_check=True)
    return report, onnx.load("out.onnx")


def operators(model):
    """The operators of the main graph and its subgraphs, counted."""
    counts = Counter()
    pending = [model.graph]
    while pending:
        for node in pending.pop().node:
            counts[node.op_type] += 1
            pending += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return dict(counts)


def assert_same_results(tolerance=1e-5, **inputs):
    pairs = zip(run_model("out.onnx", **inputs), run_model("model.onnx", **inputs), strict=True)
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)


def shape_of(port):
    return [
        each.dim_param or (each.dim_value if each.HasField("dim_value") else None)
        for each in port.type.tensor_type.shape.dim
    ]


def names(ports):
    return [port.name for port in ports]
