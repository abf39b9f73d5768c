"""Calibrating a small model, and holding the result against the papers' algorithms."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import pruning
from tests.support.models import is_two_four, load_arrays, normal, save
from tests.support.programs import graftwork


def correlated(*shape):
    width = shape[-1]
    return (
        normal(*shape)
        @ (normal(width, width) * np.geomspace(0.1, 1, width, dtype=np.float32)[:, None])
        * np.abs(normal(width))
    )


def prune(model, method, *flags, **samples):
    np.savez("samples.npz", **samples)
    path = model if isinstance(model, Path) else save(model)
    report = graftwork(
        "prune", path, "-o", "out.onnx", "--method", method, "--calibration", "samples.npz", *flags
    )
    return report, load_arrays("out.onnx")


def assert_like_the_paper(method, dense, sparse, x, reported=None):
    error = pruning.layer_error(dense, sparse, x)
    assert is_two_four(sparse, 1)
    assert error == pytest.approx(
        pruning.layer_error(dense, getattr(pruning, method)(dense, x), x), rel=0.005
    )
    assert reported is None or reported == pytest.approx(error, rel=1e-3)
