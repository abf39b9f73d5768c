"""Building a model layer by layer."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from graftwork import _core
from graftwork._arrays import as_tensor
from graftwork._types import StrPath
from graftwork.errors import InvalidArgumentError, warn
from graftwork.model import Model
from graftwork.report import Report

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

    from graftwork.options import Layout


class Network(_core.Network):
    """Builds an ONNX model, or edits a copy of `model`. An error gives the line that caused it."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        name: str = "network",
        opset: int = 22,
        dtype: object = "float32",
    ) -> None:
        if model is None:
            super().__init__(name, opset, dtype)
        elif (name, opset, dtype) != ("network", 22, "float32"):
            raise InvalidArgumentError(
                "a model has its own name and opset; `with_dtype` sets a type"
            )
        else:
            super().__init__(model._handle)

    @contextlib.contextmanager
    def module(self, name: str) -> Iterator[None]:
        """Layers made meanwhile are named "outer/name/MatMul_0"."""
        with contextlib.closing(self.open_module(name)):
            yield

    @contextlib.contextmanager
    def with_dtype(self, dtype: object) -> Iterator[None]:
        """The type of the parameters and constants made meanwhile."""
        with contextlib.closing(self.open_dtype(dtype)):
            yield

    def op(
        self, op: str, /, *inputs: _core.Variable | ArrayLike | None, **attributes: Any
    ) -> _core.Variable:
        """A standard operator with one output. An array becomes a constant of its own type."""
        return self.add_layer(op, inputs, attributes).outputs[0]

    def bind(self, state_dict: Mapping[str, Any]) -> None:
        """Fill the parameters from these arrays, which are not copied and must not change."""
        self.bind_tensors({name: as_tensor(array, pins=True) for name, array in state_dict.items()})

    def to_model(self, *, strip_unfilled: bool = False) -> Model:
        held, warnings = self.finish(strip_unfilled)
        warn(warnings)
        return Model(held)

    def save(
        self, path: StrPath, *, strip_unfilled: bool = False, **options: Unpack[Layout]
    ) -> Report:
        return self.to_model(strip_unfilled=strip_unfilled).save(path, **options)
