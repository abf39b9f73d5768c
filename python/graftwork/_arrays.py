"""Between the library's tensors and the arrays of NumPy and PyTorch."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graftwork import _core
from graftwork.errors import InvalidArgumentError, UnsupportedError
from graftwork.progress import Watcher


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, str):
        return dtype
    return str(dtype)[6:] if str(dtype).startswith("torch.") else str(np.dtype(dtype).name)


def plain(value: object) -> object:
    """NumPy's scalars and bools as Python's numbers, in lists too."""
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, bool) else value


def text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _from_torch(tensor: Any, pins: bool) -> _core.Tensor:
    torch = sys.modules["torch"]
    if tensor.is_meta or tensor.layout != torch.strided or tensor.is_quantized:
        raise InvalidArgumentError("a tensor must be a plain one that has its values")
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().view(-1)
    # A single element counts as contiguous whatever its stride.
    octets = flat.as_strided([flat.numel()], [1]).view(torch.uint8)
    data: NDArray[Any] = octets.numpy() if pins or not octets.numel() else np.from_dlpack(octets)
    return _core.borrow(dtype_name(tensor.dtype), list(tensor.shape), data)


def _from_numpy(array: NDArray[Any]) -> _core.Tensor:
    if array.dtype.kind in "OSU":
        if not all(isinstance(item, (str, bytes)) for item in array.flat):
            raise InvalidArgumentError("an array must hold numbers or texts")
        items = [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
        return _core.from_strings(array.shape, items)
    native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    data = np.ascontiguousarray(native).reshape(-1).view(np.uint8)
    return _core.borrow(array.dtype.name, array.shape, data)


def as_tensor(value: Any, *, copy: bool = False, pins: bool = False) -> _core.Tensor:
    """Without `copy`, a contiguous array in main memory is used where it lies.

    `pins` stops PyTorch from ever moving it, for a tensor that outlives the call.
    """
    if isinstance(value, _core.Tensor):
        return value
    if is_torch(value):
        return _from_torch(value.detach().clone() if copy else value, pins)
    array = np.array(value) if copy else np.asarray(value)
    is_of_python_floats = array.dtype == np.float64 and not hasattr(value, "dtype")
    return _from_numpy(array.astype(np.float32) if is_of_python_floats else array)


def copy_as_tensor(value: Any) -> _core.Tensor:
    return as_tensor(value, copy=True)


def read_bytes(
    tensors: Sequence[_core.Tensor], threads: int = 0, watcher: Watcher = None
) -> list[NDArray[np.uint8]]:
    # NumPy asks for huge pages, which are filled several times faster.
    buffers = [np.empty(tensor.nbytes, np.uint8) for tensor in tensors]
    _core.read_into(tensors, buffers, threads, watcher)
    return buffers


def view_as_numpy(data: NDArray[np.uint8], tensor: _core.Tensor) -> NDArray[Any]:
    if tensor.dtype == "string":
        return np.array(_core.strings_in(tensor), object).reshape(tensor.shape)
    extra = importlib.import_module("ml_dtypes")
    dtype = np.dtype(getattr(extra, tensor.dtype, tensor.dtype))
    if data.size != dtype.itemsize * np.prod(tensor.shape):
        raise UnsupportedError(f"NumPy has no packed {tensor.dtype}")
    return data.view(dtype).reshape(tensor.shape)


def view_as_torch(data: NDArray[np.uint8], tensor: _core.Tensor) -> Any:
    torch = importlib.import_module("torch")
    dtype = getattr(torch, tensor.dtype, None)
    if dtype is None or data.size != dtype.itemsize * np.prod(tensor.shape):
        raise UnsupportedError(f"PyTorch has no {tensor.dtype} of that layout")
    if data.size == 0:
        return torch.empty(tensor.shape, dtype=dtype)
    return torch.from_numpy(data).view(dtype).reshape(tensor.shape)


def to_numpy(tensor: _core.Tensor) -> NDArray[Any]:
    return view_as_numpy(read_bytes([tensor])[0], tensor)
