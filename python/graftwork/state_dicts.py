"""Checkpoints as dictionaries of NumPy arrays or PyTorch tensors."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

from graftwork import _core
from graftwork._arrays import as_tensor, is_torch, read_bytes, view_as_numpy, view_as_torch
from graftwork._types import Names, StrPath
from graftwork.errors import InvalidArgumentError, NotFoundError, warn
from graftwork.progress import Progress, Watcher, watching

Framework: TypeAlias = Literal["torch", "numpy"]
Tensors: TypeAlias = Mapping[str, _core.Tensor]
Config: TypeAlias = dict[str, Any] | None
FloatType: TypeAlias = Literal["float16", "bfloat16", "float32"]
Changed: TypeAlias = tuple[Tensors, list[str], str | None]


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


def _change(
    state_dict: Mapping[str, Any],
    config: Config,
    threads: int,
    progress: Progress,
    plan: Callable[[Tensors, str | None, Watcher], Changed],
) -> dict[str, Any]:
    before = {name: as_tensor(array) for name, array in state_dict.items()}
    with watching(progress) as watcher:
        after, warnings, text = plan(
            before, None if config is None else json.dumps(config), watcher
        )
        warn(warnings)
        result = _read_changed(state_dict, before, after, threads, watcher)
    if config is not None and text is not None:
        config.clear()
        config.update(json.loads(text))
    return result


def _targets(targets: Names | None) -> list[str]:
    if targets is not None and not targets:
        raise InvalidArgumentError("targets is empty")
    return _listed(targets or ())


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
    patterns = _targets(targets), _listed(ignore)

    def plan(dense: Tensors, _text: str | None, watcher: Watcher) -> Changed:
        stored, warnings = _core.compress(dense, format, *patterns, threads, watcher)
        return stored, warnings, None

    return _change(state_dict, None, threads, progress, plan)


def decompress_state_dict(
    state_dict: Mapping[str, Any], *, skip: Names = (), threads: int = 0, progress: Progress = None
) -> dict[str, Any]:
    """As `decompress`. Tensors that were not compressed are not copied."""
    stored = {name: as_tensor(array) for name, array in state_dict.items()}
    dense, warnings = _core.decompress(stored, _listed(skip))
    warn(warnings)
    with watching(progress) as watcher:
        return _read_changed(state_dict, stored, dense, threads, watcher)


def quantize_state_dict(
    state_dict: Mapping[str, Any],
    scheme: str,
    *,
    config: Config = None,
    group_size: int | None = None,
    targets: Names | None = None,
    ignore: Names = (),
    threads: int = 0,
    progress: Progress = None,
) -> dict[str, Any]:
    """As `quantize`. `config` is the model's config.json, and is updated in place."""
    patterns = _targets(targets), _listed(ignore)

    def plan(dense: Tensors, text: str | None, watcher: Watcher) -> Changed:
        return _core.quantize(dense, text, scheme, group_size, *patterns, threads, watcher)

    return _change(state_dict, config, threads, progress, plan)


def dequantize_state_dict(
    state_dict: Mapping[str, Any],
    *,
    config: Config = None,
    dtype: FloatType | None = None,
    threads: int = 0,
    progress: Progress = None,
) -> dict[str, Any]:
    """As `dequantize`. GPTQ and AWQ need the `config`, which is updated in place."""

    def plan(stored: Tensors, text: str | None, _watcher: Watcher) -> Changed:
        return _core.dequantize(stored, text, dtype)

    return _change(state_dict, config, threads, progress, plan)


def cast_state_dict(
    state_dict: Mapping[str, Any],
    to: FloatType,
    *,
    config: Config = None,
    keep_fp32: Names = (),
    threads: int = 0,
    progress: Progress = None,
) -> dict[str, Any]:
    """As `cast` on a checkpoint. `config` is updated in place."""

    def plan(tensors: Tensors, text: str | None, _watcher: Watcher) -> Changed:
        return _core.cast(tensors, text, to, _listed(keep_fp32))

    return _change(state_dict, config, threads, progress, plan)


def merge_state_dict(
    state_dict: Mapping[str, Any],
    adapter: Mapping[str, Any],
    adapter_config: Mapping[str, Any],
    *,
    threads: int = 0,
    progress: Progress = None,
) -> dict[str, Any]:
    """As `merge` with a LoRA adapter, given its tensors and its adapter_config.json."""
    factors = {name: as_tensor(array) for name, array in adapter.items()}
    settings = json.dumps(dict(adapter_config), default=sorted)  # PEFT keeps some lists as sets.

    def plan(base: Tensors, _text: str | None, _watcher: Watcher) -> Changed:
        return _core.merge_adapter(base, factors, settings), [], None

    return _change(state_dict, None, threads, progress, plan)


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
