"""Hands keyword arguments to a command as its settings, and makes a report of its outcome."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from graftwork import _core
from graftwork._arrays import as_tensor
from graftwork.errors import CheckFailedError, InvalidArgumentError, warn
from graftwork.progress import watching
from graftwork.report import Report

TaskRunner = Callable[[list[bytes]], list[bytes]]


@functools.cache
def _option_types() -> dict[str, dict[str, str]]:
    return {
        name: {option["keyword"]: option["type"] for option in command["options"]}
        for name, command in json.loads(_core.describe_commands()).items()
    }


def _setting(value: object, entry: Callable[[Any, Any], object] | None = None) -> object:
    """In the few types that the library takes. `entry` converts each value of a mapping."""
    value = getattr(value, "_handle", value)  # Of a `Model`, which this module lies below.
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if value is None or isinstance(value, (bool, _core.Model)):
        return value
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsencode(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, (list, tuple, set)):
        return [_setting(item, entry) for item in value]
    if isinstance(value, Mapping):
        return {
            os.fsencode(str(key)): entry(key, item) if entry else _setting(item)
            for key, item in value.items()
        }
    raise InvalidArgumentError(f"expected a path, a text or a number, not {type(value).__name__}")


def _constant(value: object) -> object:
    """An array keeps its type, and is copied because the model holds on to it."""
    is_array = hasattr(value, "dtype") and not isinstance(value, (str, bytes))
    return as_tensor(value, copy=True) if is_array else _setting(value)


def _typed_setting(value: object, option_type: str) -> object:
    if option_type == "Operands" and isinstance(value, (list, tuple)):
        return [_constant(item) for item in value]
    entries = {
        "Constants": lambda _, item: _constant(item),
        "Samples": lambda _, array: as_tensor(array),
        "Steps": _settings,
    }
    return _setting(value, entries.get(option_type))


def _settings(command: str, options: object) -> object:
    if not isinstance(options, Mapping):
        return _setting(options)
    types = _option_types().get(command.replace(" ", "_"), {})
    return {
        os.fsencode(keyword): _typed_setting(value, types.get(keyword, ""))
        for keyword, value in options.items()
        if value is not None
    }


def dispatch(
    command: str, options: Mapping[str, Any], run_tasks: TaskRunner | None = None
) -> tuple[Report, _core.Model | None]:
    """Raises if the report is of a failed check, unless checking is all that the command does."""
    given = dict(options)
    with watching(given.pop("progress", None)) as watcher:
        python = os.fsencode(sys.executable or "python3")
        outcome = _core.run_command(command, _settings(command, given), python, watcher, run_tasks)
    text, failure = outcome.text.decode(errors="replace"), outcome.failure.decode(errors="replace")
    report = Report(json.loads(outcome.document), text, failure)
    report.arrays = {name: tensor.numpy() for name, tensor in outcome.arrays}
    warn(report["warnings"])
    if failure and command != "compare":
        error = CheckFailedError(failure)
        error.report = report
        raise error
    return report, outcome.model
