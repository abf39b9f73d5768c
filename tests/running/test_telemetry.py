"""ONNX Runtime is told not to report to its maker before it loads. Only a stand-in is loaded."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import build, save
from tests.support.programs import BUILD, GRAFTWORK, STAND_IN_RUNTIME

# `fold` loads the runtime in its own process, and the others in the worker.
COMMANDS = {
    "fold": [GRAFTWORK, "fold", "model.onnx", "-o", "out.onnx"],
    "run": [GRAFTWORK, "run", "model.onnx"],
    "load check": [GRAFTWORK, "cast", "model.onnx", "-o", "out.onnx", "--to", "fp16"],
    "Python's fold": [sys.executable, "-c", "import graftwork; graftwork.fold('model.onnx')"],
    "Python's own import": [
        sys.executable,
        "-c",
        f"import ctypes, graftwork; ctypes.CDLL('{STAND_IN_RUNTIME}')",
    ],
    "the library": [BUILD / "bin" / "unit_tests", "--gtest_filter=Runtime.Loads*"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("given", "seen"), [(None, "1"), ("0", "0")])
def test_the_variable_is_set_before_the_load_unless_the_user_has_set_it(command, given, seen):
    text = "g (float[2] x) => (float[2] y) { e = Erf(c)  y = Add(x, e) }"
    save(build(text, c=np.float32([1, 2])))
    environment = {
        **os.environ,
        "GRAFTWORK_ONNXRUNTIME_LIB": str(STAND_IN_RUNTIME),
        "PYTHONPATH": str(BUILD / "python"),
        "ORT_DISABLE_TELEMETRY": given,
    }
    environment = {name: value for name, value in environment.items() if value is not None}
    subprocess.run(COMMANDS[command], env=environment, capture_output=True, check=False)
    assert set(Path("telemetry.log").read_text().split()) == {seen}
