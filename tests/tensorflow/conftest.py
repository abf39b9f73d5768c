import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def without_tensorflow(monkeypatch):
    """Only a test that asks for it lets the program find TensorFlow, or any Python."""
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.delenv("GRAFTWORK_TENSORFLOW_LIB", raising=False)
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)


@pytest.fixture
def with_tensorflow(without_tensorflow, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
