"""A stripped conversion does not say where its model came from."""

import subprocess
import sys
from pathlib import Path

import keras
import pytest

from tests.support.programs import GRAFTWORK, graftwork

CONVERTERS = {
    "tf2onnx": lambda folder: [sys.executable, "-m", "tf2onnx.convert", "--saved-model", folder],
    "graftwork": lambda folder: [GRAFTWORK, "convert", folder],
}


@pytest.mark.parametrize("converter", CONVERTERS)
def test_a_saved_model(converter):
    folder = Path("secret_project").resolve()
    keras.Sequential([keras.Input([4]), keras.layers.Dense(4)]).export(str(folder), verbose=False)
    command = [*CONVERTERS[converter](folder), "--output", "model.onnx"]
    subprocess.run(command, check=True, capture_output=True)
    assert (b"secret_project" in Path("model.onnx").read_bytes()) == (converter == "tf2onnx")
    assert graftwork("strip", "model.onnx", "-o", "stripped.onnx")["stripped"]
    for trace in (b"secret_project", b".py", b"site-packages"):
        assert trace not in Path("stripped.onnx").read_bytes()
