"""The types of the commands' options. `graftwork.options` has them too."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Size: TypeAlias = int | str
#: A name or None is a free dimension.
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]
#: Shapes by name, or the command line's NAME:[SIZE,...]:DTYPE.
Ports: TypeAlias = Names | Shapes
Bounds: TypeAlias = float | Mapping[str, float]
Range: TypeAlias = tuple[float, float]
Ranges: TypeAlias = Range | Mapping[str, Range]
#: Arrays by name for one run or for each, or files of them.
Samples: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | StrPath | Sequence[StrPath]
#: By an input's name: a number, a bool, a text, a list, an array or the path of a .npy file.
Constants: TypeAlias = Mapping[str, Any] | Names
#: The names of tensors, and constants as numbers, lists, arrays or the paths of .npy files.
Operands: TypeAlias = str | Sequence[Any]
#: What a function of `graftwork.steps` gives, or a command line such as "cast --to fp16".
Step: TypeAlias = Mapping[str, Mapping[str, Any] | None] | str
Steps: TypeAlias = Step | Sequence[Step]
