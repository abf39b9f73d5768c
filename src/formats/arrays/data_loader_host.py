"""Runs a data loader script for Graftwork, which embeds this one: see data_loader.cpp.

The first message names the script and its function. The replies are, for each sample, the list of
its names and then a .npy file for each. None follows the last sample.
"""

from __future__ import annotations

import importlib.machinery
import io
import sys
import traceback
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import graftwork_channel as channel

LONGEST_CAUSE = 500


class LoaderError(Exception):
    """The script ran, and gave something else than it should."""


def call(script: Path, name: str) -> Any:
    sys.path.insert(0, str(script.parent))
    sys.argv = [str(script)]
    module = types.ModuleType("graftwork_data_loader")
    module.__file__ = str(script)
    sys.modules[module.__name__] = module
    importlib.machinery.SourceFileLoader(module.__name__, str(script)).exec_module(module)
    if not callable(function := getattr(module, name, None)):
        raise LoaderError(f"has no function '{name}'; name another as SCRIPT:FUNCTION")
    samples = function()
    if isinstance(samples, Mapping) or not (
        isinstance(samples, Iterable) or hasattr(samples, "__getitem__")
    ):
        kind = type(samples).__name__
        raise LoaderError(f"'{name}' returns a {kind}; it must yield a dict for each run")
    return samples


def to_npy(name: str, value: Any) -> bytes:
    import numpy as np

    if hasattr(value, "detach"):  # PyTorch's, of which NumPy lacks the narrow floats.
        is_narrow = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if is_narrow else value).detach().cpu().numpy()
    array = np.asarray(value)
    if array.dtype.type.__module__.startswith("ml_dtypes"):
        array = array.astype(np.float32)
    elif array.dtype.hasobject:
        if not all(isinstance(item, str) for item in array.flat):
            raise LoaderError(f"gives a {type(value).__name__} for '{name}', not numbers or texts")
        array = array.astype(str)
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def send(sample: Any) -> None:
    if not hasattr(sample, "items"):
        raise LoaderError(f"yields a {type(sample).__name__}, not a dict of arrays by name")
    files = {str(name): to_npy(name, value) for name, value in sample.items()}
    channel.send(list(files))
    for file in files.values():
        channel.send_bytes(file)


def main() -> None:
    request = channel.receive()
    script = Path(request["script"]).absolute()
    try:
        for sample in call(script, request["function"]):
            send(sample)
        channel.send(None)
    except LoaderError as error:
        channel.send_failure("InvalidInput", str(error))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}" for frame in frames if frame.filename == str(script)]
        cause = f"{type(error).__name__}: {error}"[:LONGEST_CAUSE]
        if isinstance(error, ImportError):
            cause += "; name a Python that has it with the option `python`"
        channel.send_failure("InvalidInput", cause, subject=lines[-1] if lines else "")


if __name__ == "__main__":
    main()
