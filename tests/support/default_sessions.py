"""Runs pairs of models in default ONNX Runtime sessions, each in a process of its own.

As a program, it takes folders that hold model.onnx, input_N.pb and results named out*.onnx. It
prints the fault of each result, or null, as JSON. It skips a folder whose model.onnx does not run.
"""

from __future__ import annotations

import json
import multiprocessing
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

TOLERANCE = 0.02  # Of the largest value.


def results_of(path: Path) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    inputs = {}
    for index, port in enumerate(session.get_inputs()):
        array = numpy_helper.to_array(onnx.load_tensor(path.parent / f"input_{index}.pb"))
        inputs[port.name] = array.astype(np.float16) if port.type == "tensor(float16)" else array
    return list(session.run(None, inputs))


def difference(path: Path) -> str | None:
    pairs = zip(results_of(path), results_of(path.parent / "model.onnx"), strict=True)
    for actual, expected in pairs:
        if np.shape(actual) != np.shape(expected):
            return "gives another shape"
        if isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            if not np.allclose(actual, expected, 0, TOLERANCE * scale, equal_nan=True):
                return "gives other values"
    return None


def failure(path: Path) -> None:
    results_of(path)


def in_child(check: Callable[[Path], str | None], path: Path) -> str | None:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def work() -> None:
        try:
            writer.send(check(path))
        except Exception as error:  # The runtime has an exception class for each status.
            writer.send(str(error)[:300])

    child = context.Process(target=work)
    child.start()
    child.join()
    return reader.recv() if child.exitcode == 0 else f"crashed with {child.exitcode}"


def judge(python: object, folders: Iterable[Path]) -> dict[str, str | None]:
    """The outcomes with the runtime that this Python has."""
    command = [str(python), __file__, *map(str, folders)]
    return dict(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def main() -> None:
    outcomes = {}
    for folder in map(Path, sys.argv[1:]):
        if in_child(failure, folder / "model.onnx") is None:
            for path in sorted(folder.glob("out*.onnx")):
                check = failure if "inexact" in path.name else difference
                outcomes[f"{folder.name}/{path.name}"] = in_child(check, path)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
