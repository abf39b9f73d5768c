"""Turns keyword arguments into a command's settings, and its outcome into a report."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence, Sized
from numbers import Real
from typing import Any

import numpy as np

from graftwork import _core
from graftwork._arrays import as_tensor, plain
from graftwork.errors import CheckFailedError, InvalidArgumentError, warn
from graftwork.progress import watching
from graftwork.report import Report

TaskRunner = Callable[[list[bytes]], list[bytes]]

# To a command, an empty value is one that was not given: all weights, or random inputs.
_NEVER_EMPTY = {"output", "include", "targets", "outputs", "load_inputs", "held_out"}
_SAMPLES = {"load_inputs", "load_outputs", "calibration", "held_out"}


@functools.cache
def keywords() -> dict[str, dict[str, str]]:
    """By command, the help for each keyword."""
    return {name: dict(entries) for name, entries in _core.describe_commands().items()}


def _word(value: object, *, quotes: bool = False) -> str:
    value = plain(value.tolist() if isinstance(value, np.ndarray) else value)
    if isinstance(value, list):
        return f"[{','.join('?' if item is None else _word(item, quotes=True) for item in value)}]"
    if isinstance(value, str) and quotes:
        return f'"{value}"' if "'" in value else f"'{value}'"
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, Real):
        return repr(value)
    raise InvalidArgumentError(f"expected a path, a text or a number, not {type(value).__name__}")


def _words(keyword: str, value: object) -> list[str]:
    if isinstance(value, Mapping) and keyword == "attrs":
        return [f"{name}={_word(item, quotes=True)}" for name, item in value.items()]
    if isinstance(value, Mapping) and keyword == "provider_options":
        return [f"{name}={_word(item)}" for name, item in value.items()]
    if isinstance(value, Mapping):
        return [f"{name}:{_word(item)}" for name, item in value.items()]
    if isinstance(value, (list, tuple, set)) and keyword != "val_range":
        return [_word(item) for item in value]
    return [_word(value)]


def _samples_in(value: object) -> Sequence[Mapping[str, Any]] | None:
    """None if it names files."""
    samples = [value] if isinstance(value, Mapping) else value
    is_list = isinstance(samples, (list, tuple)) and len(samples) > 0
    return samples if is_list and all(isinstance(each, Mapping) for each in samples) else None  # type: ignore[attr-defined, return-value]


def dispatch(
    command: str, options: Mapping[str, Any], run_tasks: TaskRunner | None = None, **more: Any
) -> Report:
    """Raises if the report is of a failed check, unless checking is all that the command does."""
    from graftwork.model import Model  # Its methods are commands.

    if misplaced := options.keys() & {"model", "output", *more}:
        raise InvalidArgumentError(f"{min(misplaced)} is not an option here")
    given = {key: value for key, value in {**options, **more}.items() if value is not None}
    for keyword in given.keys() & _NEVER_EMPTY:
        if isinstance(given[keyword], Sized) and not len(given[keyword]):
            raise InvalidArgumentError(f"{keyword} is empty")
    progress = given.pop("progress", None)
    if "python" in keywords()[command]:
        given.setdefault("python", sys.executable)
    settings: dict[str, bool | list[bytes]] = {}
    models, samples = {}, {}
    for keyword, value in given.items():
        word = f"<{keyword}>"
        if isinstance(value, Model) and keyword in ("model", "other"):
            models[word], value = value._handle, word
        elif keyword in _SAMPLES and (arrays := _samples_in(value)):
            samples[word] = [
                [(name, as_tensor(array)) for name, array in each.items()] for each in arrays
            ]
            value = word
        is_flag = isinstance(value, (bool, np.bool_))
        settings[keyword] = (
            bool(value) if is_flag else [os.fsencode(each) for each in _words(keyword, value)]
        )

    with watching(progress) as watcher:
        outcome = _core.run_command(command, settings, models, samples, watcher, run_tasks)
    text, failure = outcome.text.decode(errors="replace"), outcome.failure.decode(errors="replace")
    report = Report(json.loads(outcome.document), text, failure)
    report.arrays = {name: tensor.numpy() for name, tensor in outcome.arrays}
    if outcome.model is not None:
        report._model = Model(outcome.model, Report(dict(report), text))
    warn(report["warnings"])
    if failure and command != "compare":
        error = CheckFailedError(failure)
        error.report = report
        raise error
    return report
