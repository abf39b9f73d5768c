"""A model in memory."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graftwork import _core, _protos, patterns
from graftwork._dispatch import TaskRunner, dispatch
from graftwork._metadata import Metadata
from graftwork._passes import Passes
from graftwork._types import StrPath
from graftwork.errors import GraftworkError, InvalidArgumentError, warn
from graftwork.report import Report

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

    from graftwork import options as takes


class Model(Passes["Model"]):
    """A graph whose weights stay where they are until `save`. Get one from `load`.

    Each pass is the function of that name. It returns a new model, and leaves this one as it is.
    """

    def __init__(self, handle: _core.Model, report: Report | None = None) -> None:
        self._handle = handle
        #: Of the pass that made it.
        self.report = report

    @classmethod
    def from_onnx(cls, proto: onnx.ModelProto) -> Model:
        """A copy. Its external data must have been loaded."""
        return cls(_protos.from_proto(proto))

    @classmethod
    def parse(cls, text: str) -> Model:
        """From ONNX's text syntax."""
        return cls(_core.parse_model(text))

    def to_onnx(self) -> onnx.ModelProto:
        """With every weight in memory."""
        return _protos.to_proto(self._handle)

    @property
    def graph(self) -> _core.Graph:
        """To read, or to edit in place."""
        return self._handle.graph

    @property
    def opset(self) -> int | None:
        """The version of ONNX's own operators; None for a TensorFlow model."""
        return self._handle.opset

    @property
    def metadata(self) -> MutableMapping[str, str]:
        """To read, or to edit in place."""
        return Metadata(self._handle)

    def copy(self) -> Model:
        return Model(self._handle.copy(), self.report)

    def __deepcopy__(self, _memo: object) -> Model:
        return self.copy()

    def save(self, path: StrPath, **options: Unpack[takes.Layout]) -> Report:
        """Write it whole or not at all. TensorFlow's graphs stay so under .pb and .pbtxt."""
        return call("convert", options, model=self, output=os.fspath(path))

    def _apply(self, command: str, options: Mapping[str, Any], **named: Any) -> Model:
        return call(command, options, model=self, **named).model

    def find(self, *sought: patterns.Pattern, tolerance: float = 1e-3) -> list[_core.Match]:
        """The places where the patterns fit. They may overlap."""
        return _core.find(self._handle, [pattern._spec() for pattern in sought], tolerance)

    def replace(
        self,
        *sought: patterns.Pattern,
        by: str | None = None,
        fallback: bool = True,
        tolerance: float = 1e-3,
    ) -> Model:
        """Replace each match by a plugin node, or `by` a function's body in ONNX's text syntax."""
        handle, specs = self._handle.copy(), [pattern._spec() for pattern in sought]
        count, skipped, warnings = _core.replace(handle, specs, tolerance, by, fallback)
        warn(warnings)
        document = {"instances": count, "skipped": skipped, "warnings": warnings}
        return Model(handle, Report(document, f"Replaced {count}, and skipped {len(skipped)}"))

    def __repr__(self) -> str:
        dialect = "ONNX" if self._handle.is_onnx else "TensorFlow"
        return f"<Model of {self._handle.node_count} {dialect} nodes>"

    def _repr_svg_(self) -> str | None:
        """Its picture, for a notebook. Without Graphviz the text is shown."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.svg"
            try:
                call("draw", {}, model=self, output=path)
            except GraftworkError as error:
                warn([str(error)])
                return None
            return path.read_text(encoding="utf-8")


def call(
    command: str, options: Mapping[str, Any], run_tasks: TaskRunner | None = None, /, **named: Any
) -> Report:
    """Runs a command. `named` are the options that its function has parameters for."""
    given = {key: value for key, value in options.items() if value is not None}
    named = {key: value for key, value in named.items() if value is not None}
    if misplaced := given.keys() & {"model", "output", *named}:
        raise InvalidArgumentError(f"{min(misplaced)} is not an option here")
    report, result = dispatch(command, given | named, run_tasks)
    if result is not None:
        report._model = Model(result, copy.copy(report))
    return report
