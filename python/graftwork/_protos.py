"""To and from onnx's ModelProto. Weights travel beside the message, which may not pass 2 GiB."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from graftwork import _core
from graftwork._arrays import as_tensor, read_bytes
from graftwork.errors import InvalidArgumentError

if TYPE_CHECKING:
    import onnx

_LARGE_BYTES = 1 << 30


def _tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None and field.message_type.name != "ValueInfoProto":
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(part)


def to_proto(model: _core.Model) -> onnx.ModelProto:
    import onnx

    message, data_files = model.to_skeleton()
    proto: onnx.ModelProto = onnx.ModelProto.FromString(message)
    for tensor in _tensors_in(proto):
        if tensor.data_location == tensor.EXTERNAL:
            location = next(each.value for each in tensor.external_data if each.key == "location")
            tensor.raw_data = read_bytes([data_files[location]])[0].tobytes()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return proto


def from_proto(proto: onnx.ModelProto) -> _core.Model:
    tensors = list(_tensors_in(proto))
    if any(tensor.data_location == tensor.EXTERNAL for tensor in tensors):
        raise InvalidArgumentError(
            "the model's external data has not been loaded; use `load` on its file"
        )
    if sum(len(tensor.raw_data) for tensor in tensors) < _LARGE_BYTES:
        return _core.from_skeleton(proto.SerializeToString(), {})

    skeleton, data_files = type(proto)(), {}
    skeleton.CopyFrom(proto)
    for index, tensor in enumerate(_tensors_in(skeleton)):
        if len(data := tensor.raw_data) > 1 << 16:
            data_files[f"tensor-{index}"] = as_tensor(np.frombuffer(data, np.uint8))
            tensor.ClearField("raw_data")
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value=f"tensor-{index}")
    return _core.from_skeleton(skeleton.SerializeToString(), data_files)
