"""The exceptions, one class for each cause, and the warning."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graftwork.report import Report


class GraftworkError(Exception):
    """`file` and `subject`, a node or a tensor, are empty where they do not apply."""

    file = ""
    subject = ""


class InvalidArgumentError(GraftworkError, ValueError):
    """The call makes no sense."""


class NotFoundError(GraftworkError, LookupError):
    """A file, a name or a library does not exist."""


class IoError(GraftworkError, OSError):
    """The operating system refused a read or a write."""


class InvalidInputError(GraftworkError, ValueError):
    """A file or a model breaks the rules of its format."""


class LimitExceededError(GraftworkError):
    """The input passes one of the documented limits."""


class UnsupportedError(GraftworkError):
    """The input is valid, but the operation does not apply to it."""


class CheckFailedError(GraftworkError):
    """A result is not what it must be. `report` has the details of a run or a diff."""

    report: Report | None = None


class GraftworkWarning(UserWarning):
    """What the command line prints after "warning:"."""


_CLASSES: dict[str, type[GraftworkError]] = {
    "invalid_argument": InvalidArgumentError,
    "not_found": NotFoundError,
    "io": IoError,
    "invalid_input": InvalidInputError,
    "limit_exceeded": LimitExceededError,
    "unsupported": UnsupportedError,
    "check_failed": CheckFailedError,
}


def from_code(code: str, message: bytes, file: bytes, subject: bytes) -> GraftworkError:
    error = _CLASSES[code](message.decode(errors="replace"))
    error.file, error.subject = os.fsdecode(file), subject.decode(errors="replace")
    return error


def warn(messages: Iterable[str]) -> None:
    """Puts each down to the first caller outside the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(message, GraftworkWarning, stacklevel=level)
