"""Copies of a graph's facts, which refuse an edit that would change only the copy."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any


class Items(tuple[Any, ...]):
    """A tuple that also equals a list, since shapes and attributes are written as either."""

    def __eq__(self, other: object) -> bool:
        return super().__eq__(tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def frozen(value: object) -> object:
    if isinstance(value, dict):
        return MappingProxyType({key: frozen(item) for key, item in value.items()})
    return Items(value) if isinstance(value, list) else value
