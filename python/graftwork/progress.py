"""Showing how far a long call has come."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TypeAlias

#: True draws a bar on standard error, and None does so on a terminal or in a notebook. A function
#: gets the activity, the amount done and the total, which is 0 if unknown; raising cancels.
Progress: TypeAlias = bool | Callable[[str, int, int], object] | None

Watcher: TypeAlias = Callable[[str, int, int, str | None], object] | None


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def watching(progress: Progress) -> Iterator[Watcher]:
    if callable(progress):
        yield lambda activity, done, total, _: progress(activity, done, total)
        return
    width = 0

    def draw(_activity: str, _done: int, _total: int, line: str | None) -> None:
        nonlocal width
        if line is not None:
            print(f"\r{line:<{width}}", end="", file=sys.stderr, flush=True)
            width = len(line)

    try:
        yield draw if progress or (progress is None and _is_interactive()) else None
    finally:
        if width:
            print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)
