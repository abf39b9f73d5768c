"""A model's metadata as a dict."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping

from graftwork import _core


class Metadata(MutableMapping[str, str]):
    """Reads and edits the model itself."""

    def __init__(self, model: _core.Model) -> None:
        self._model = model

    def __getitem__(self, key: str) -> str:
        return dict(self._model.metadata)[key]

    def __setitem__(self, key: str, value: str) -> None:
        self._model.metadata = list({**dict(self._model.metadata), key: value}.items())

    def __delitem__(self, key: str) -> None:
        entries = dict(self._model.metadata)
        del entries[key]
        self._model.metadata = list(entries.items())

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self._model.metadata))

    def __len__(self) -> int:
        return len(dict(self._model.metadata))

    def __repr__(self) -> str:
        return repr(dict(self._model.metadata))
