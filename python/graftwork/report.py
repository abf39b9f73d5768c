"""What a command returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from graftwork.errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from graftwork.model import Model


class Report(Mapping[str, Any]):
    """The command's JSON document, whose keys are attributes too. `str` gives its summary.

    It is false if it tells of a mismatch.
    """

    def __init__(self, document: dict[str, Any], text: str, failure: str = "") -> None:
        self._document = document
        self._text = text
        self._model: Model | None = None
        #: Why it is false.
        self.failure = failure
        #: Of `run`: the last run's outputs. Of `reduce`: the tensors at the cut.
        self.arrays: dict[str, NDArray[Any]] = {}

    @property
    def model(self) -> Model:
        """The lazy result of a command that was given no output."""
        if self._model is None:
            raise InvalidArgumentError("only a pass that is given no output keeps its model")
        return self._model

    def __getitem__(self, key: str) -> Any:
        return self._document[key]

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self._document:
            raise AttributeError(key)
        return self._document[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    def __bool__(self) -> bool:
        return not self.failure

    def __repr__(self) -> str:
        return self._text.rstrip()
