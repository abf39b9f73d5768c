"""The `graftwork` command. It is outside the package, which would take as long again to import."""

from __future__ import annotations

import importlib.util
import os
import signal
import sys
from pathlib import Path


def _folder_of(package: str) -> Path | None:
    try:
        found = importlib.util.find_spec(package)
    except ValueError:  # A stand-in that something has put into sys.modules.
        return None
    return Path(found.origin).parent if found is not None and found.origin else None


def point_at_runtimes() -> None:
    """Lets the library use this Python's ONNX Runtime and TensorFlow, without importing them."""
    # Current builds report to their maker as they load, also if the caller imports them later.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if folder := _folder_of("onnxruntime"):
        os.environ.setdefault("GRAFTWORK_ONNXRUNTIME_LIB", str(folder / "capi"))
    if folder := _folder_of("tensorflow"):
        os.environ.setdefault("GRAFTWORK_TENSORFLOW_LIB", str(folder))


def main() -> None:
    point_at_runtimes()
    # So that "python3" is this one, which has the packages for pattern.py and Keras.
    own = str(Path(sys.executable).parent)
    os.environ["PATH"] = os.pathsep.join([own, os.environ.get("PATH", os.defpath)])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = Path(__file__).parents[1] / "graftwork" / "bin" / "graftwork"
    os.execv(program, ["graftwork", *sys.argv[1:]])
