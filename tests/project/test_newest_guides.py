"""Each guide, followed from top to bottom in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support import real_models
from tests.support.programs import BUILD, GRAFTWORK, ROOT


def follow(guide):
    """Returns what it printed."""
    real_models.minilm("model")  # It skips the test if nothing can be downloaded.
    text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
    path = f"{GRAFTWORK.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(BUILD / "python")}
    printed = ""
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        program = [sys.executable] if language == "python" else ["bash", "-e"]
        result = subprocess.run(
            [*program, "-c", code], env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, code + result.stdout + result.stderr
        printed += result.stdout
    return printed


def test_an_int8_engine():
    follow("int8-engine")
    assert Path("model.engine").stat().st_size < Path("model.onnx.data").stat().st_size
    samples = dict(np.load("samples.npz"))
    exact, rounded = (
        onnxruntime.InferenceSession(name).run(None, samples)[0][:, 0]
        for name in ("model.onnx", "int8.onnx")
    )
    assert np.linalg.norm(rounded - exact) < 0.2 * np.linalg.norm(exact)


def test_a_language_model():
    assert "four, five, six" in follow("language-model")


def test_a_broken_layer():
    printed = follow("broken-layer")
    (culprit,) = onnx.load("part.onnx").graph.node
    assert culprit.op_type == "Reciprocal"
    assert culprit.name in printed.split("They differ")[0]


def test_a_model_without_its_weights():
    follow("without-weights")
    assert Path("stripped.onnx").stat().st_size < 200_000
    assert Path("proxy.onnx").stat().st_size == pytest.approx(
        Path("model.onnx").stat().st_size, 0.01
    )
