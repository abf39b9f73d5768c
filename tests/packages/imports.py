"""The package in one process with libraries that bring their own protobuf, Abseil or onnx."""

import os
import subprocess

import pytest

IMPORT_ORDERS = [pytest.param(True, id="graftwork first"), pytest.param(False, id="graftwork last")]

MODEL = '<ir_version: 10, opset_import: ["": 18]> g (float[1] x) => (float[1] y) {y = Neg(x)}'
USES = {
    "graftwork": "model = graftwork.Model.parse(MODEL).fold(verify=True); "
    "assert graftwork.run(model, {'x': [2.0]}).arrays['y'] == -2",
    "onnx": "onnx.checker.check_model(onnx.parser.parse_model(MODEL), full_check=True)",
    "onnxruntime": "onnxruntime.disable_telemetry_events(); import onnx; "
    "onnxruntime.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString())",
    "torch": "assert torch.jit.trace(lambda x: -x, torch.ones(1))(torch.ones(1)) == -1",
    "tensorflow": "assert tensorflow.function(lambda x: -x)(tensorflow.ones(1)) == -1",
}


def assert_works_beside(python, others, is_first, path):
    names = ["graftwork", *others] if is_first else [*others, "graftwork"]
    lines = [f"MODEL = {MODEL!r}", *(f"import {name}; {USES[name]}" for name in names)]
    code = "\n".join([*lines, *(USES[name] for name in names)])
    environment = {**os.environ, "PYTHONPATH": str(path), "NO_GCE_CHECK": "true"}
    result = subprocess.run(
        [python, "-c", code], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
