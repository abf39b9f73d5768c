"""Compressed checkpoints as dictionaries of NumPy arrays or PyTorch tensors."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

from graftwork import _core
from graftwork._arrays import as_tensor, is_torch, read_bytes, view_as_numpy, view_as_torch
from graftwork._types import Names, StrPath
from graftwork.errors import InvalidArgumentError, NotFoundError, warn
from graftwork.progress import Progress, Watcher, watching

Framework: TypeAlias = Literal["torch", "numpy"]
Tensors: TypeAlias = Mapping[str, _core.Tensor]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _uses_torch(framework: Framework | None, device: object) -> bool:
    if framework not in (None, "torch", "numpy"):
        raise InvalidArgumentError(f"the framework is 'torch' or 'numpy', not {framework!r}")
    if framework == "numpy" and device is not None:
        raise InvalidArgumentError("a device is for PyTorch's tensors")
    if framework is None and device is None:
        return importlib.util.find_spec("torch") is not None
    return framework != "numpy"


def _read(
    tensors: Tensors, uses_torch: bool, device: object, threads: int, watcher: Watcher
) -> dict[str, Any]:
    view = view_as_torch if uses_torch else view_as_numpy
    buffers = read_bytes(list(tensors.values()), threads, watcher)
    arrays: dict[str, Any] = {
        name: view(data, tensor)
        for data, (name, tensor) in zip(buffers, tensors.items(), strict=True)
    }
    return arrays if device is None else {name: array.to(device) for name, array in arrays.items()}


def _read_changed(
    state_dict: Mapping[str, Any], before: Tensors, after: Tensors, threads: int, watcher: Watcher
) -> dict[str, Any]:
    kept = {
        name for name, tensor in after.items() if name in before and tensor.is_same(before[name])
    }
    changed = {name: tensor for name, tensor in after.items() if name not in kept}
    arrays = _read(changed, any(map(is_torch, state_dict.values())), None, threads, watcher)
    places = {name: place for place, name in enumerate(state_dict)}
    modules = {name.rpartition(".")[0]: places[name] for name in before if name not in kept}
    order = sorted(
        after, key=lambda name: places.get(name, modules.get(name.rpartition(".")[0], 0))
    )
    return {name: state_dict[name] if name in kept else arrays[name] for name in order}


def compress_state_dict(
    state_dict: Mapping[str, Any],
    *,
    format: str = "auto",
    targets: Names | None = None,
    ignore: Names = (),
    threads: int = 0,
    progress: Progress = None,
) -> dict[str, Any]:
    """As `compress`. The parts are made on the CPU; other tensors are not copied."""
    if targets is not None and not targets:
        raise InvalidArgumentError("targets is empty")
    dense = {name: as_tensor(array) for name, array in state_dict.items()}
    with watching(progress) as watcher:
        stored, warnings = _core.compress(
            dense, format, _listed(targets or ()), _listed(ignore), threads, watcher
        )
        warn(warnings)
        return _read_changed(state_dict, dense, stored, threads, watcher)


def decompress_state_dict(
    state_dict: Mapping[str, Any], *, skip: Names = (), threads: int = 0, progress: Progress = None
) -> dict[str, Any]:
    """As `decompress`. Tensors that were not compressed are not copied."""
    stored = {name: as_tensor(array) for name, array in state_dict.items()}
    dense, warnings = _core.decompress(stored, _listed(skip))
    warn(warnings)
    with watching(progress) as watcher:
        return _read_changed(state_dict, stored, dense, threads, watcher)


def iter_tensors(
    path: StrPath,
    *,
    framework: Framework | None = None,
    device: object = None,
    skip: Names = (),
    threads: int = 0,
) -> Iterator[tuple[str, Any]]:
    """Each dense tensor of a checkpoint, decoded when it is reached: PyTorch's if installed."""
    uses_torch = _uses_torch(framework, device)
    tensors, warnings = _core.open_checkpoint(path, _listed(skip))
    warn(warnings)
    return (
        (name, _read({name: tensor}, uses_torch, device, threads, None)[name])
        for name, tensor in tensors.items()
    )


def load_state_dict(
    path: StrPath,
    *,
    framework: Framework | None = None,
    device: object = None,
    skip: Names = (),
    threads: int = 0,
    progress: Progress = None,
) -> dict[str, Any]:
    """All that `iter_tensors` gives."""
    uses_torch = _uses_torch(framework, device)
    tensors, warnings = _core.open_checkpoint(path, _listed(skip))
    warn(warnings)
    # For a device, one at a time, so that main memory never holds them all.
    lots = [tensors] if device is None else [{name: tensor} for name, tensor in tensors.items()]
    state_dict: dict[str, Any] = {}
    with watching(progress) as watcher:
        for lot in lots:
            state_dict.update(_read(lot, uses_torch, device, threads, watcher))
    return state_dict


def load_config(path: StrPath) -> dict[str, Any]:
    """A folder's config.json as it would be if the checkpoint were dense."""
    text = _core.dense_config(path)
    if text is None:
        raise NotFoundError(f"{path}: has no config.json")
    return dict(json.loads(text))
