"""Where the programs are, and how to run them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
GRAFTWORK = Path(os.environ.get("GRAFTWORK_PROGRAM", BUILD / "bin" / "graftwork")).resolve()
TENSORFLOW_PYTHON = ROOT / ".deps" / "tf" / "bin" / "python"
NEWEST_PYTHON = ROOT / ".deps" / "newest" / "bin" / "python"
COMPRESSOR_PYTHON = ROOT / ".deps" / "compressor" / "bin" / "python"
NEWEST_LIBRARY = ROOT / ".deps/newest/lib/python3.11/site-packages/onnxruntime/capi"
WITH_TENSORRT = ("--python", str(NEWEST_PYTHON))
#: Variables that give that Python a stand-in for plain TensorRT, and for a GPU.
WITH_STAND_IN = {"PYTHONPATH": str(ROOT / "tests" / "engines" / "stand_in"), "STAND_IN_GPU": "1"}
OPENVINO_LIBRARY = ROOT / ".deps/openvino/lib/python3.11/site-packages/onnxruntime/capi"
OPENVINO_RUNTIME = ("--onnxruntime-lib", str(OPENVINO_LIBRARY))
STAND_IN_RUNTIME = BUILD / "lib" / "libstand_in_runtime.so"
POLYGRAPHY = [sys.executable, str(Path(sys.executable).parent / "polygraphy")]


def run(*arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
    command = [str(GRAFTWORK), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )


def graftwork(*arguments: object, **options: Any) -> Any:
    """Runs a command that must succeed, and returns its JSON report."""
    result = run(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments: object, status: int = 1, **options: Any) -> str:
    """Runs a command that must fail with one line of error, and returns that line."""
    result = run(*arguments, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert result.stderr.startswith("error: "), result.stderr
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def with_faults(**settings: object) -> dict[str, str]:
    """An environment in which the program meets the faults of tests/tools/faults.cpp."""
    faults = {f"FAULT_{name.upper()}": str(value) for name, value in settings.items()}
    preload = str(BUILD / "lib" / "libfaults.so")
    return {
        **os.environ,
        **faults,
        "LD_PRELOAD": preload,
    }


def polygraphy(*arguments: object) -> str:
    command = [*POLYGRAPHY, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mib: float
    status: int = 0
    errors: str = ""


def measure(command: Sequence[object], seconds_allowed: int = 300) -> Measurement:
    with tempfile.NamedTemporaryFile("r") as figures:
        wrapper = [str(BUILD / "bin" / "measure"), figures.name, str(seconds_allowed)]
        result = subprocess.run(
            [*wrapper, *map(str, command)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            check=True,
        )
        seconds, peak_kib, status = figures.read().split()
    return Measurement(float(seconds), int(peak_kib) / 1024, int(status), result.stderr)


def bytes_read_by(command: Sequence[object]) -> tuple[int, int]:
    """The bytes and the calls. A process's counts include those of the children it waited for."""
    script = '"$@" >/dev/null && cat /proc/$$/io'
    printed = subprocess.check_output(["sh", "-c", script, "sh", *map(str, command)], text=True)
    counts = dict(line.split(": ") for line in printed.splitlines())
    return int(counts["rchar"]), int(counts["syscr"])
