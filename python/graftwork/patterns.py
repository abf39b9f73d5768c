"""Subgraphs to look for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from graftwork import _core
from graftwork._types import StrPath

Predicate: TypeAlias = Callable[[_core.Match], object]
Attributes: TypeAlias = Callable[[_core.Match], Mapping[str, Any]]


@dataclass(frozen=True)
class Pattern:
    """One or more functions in ONNX's text syntax, as in a `pattern.onnxtxt`.

    A match counts only if `where` holds for it, and gains the attributes that `attributes` gives.
    Neither may edit the graph.
    """

    text: str
    where: Predicate | None = None
    attributes: Attributes | None = None

    def __post_init__(self) -> None:
        _core.check_patterns(self.text)

    @classmethod
    def load(
        cls, path: StrPath, where: Predicate | None = None, attributes: Attributes | None = None
    ) -> Pattern:
        return cls(_core.read_text(path), where, attributes)

    def _spec(self) -> tuple[str, Predicate | None, Attributes | None]:
        return self.text, self.where, self.attributes
