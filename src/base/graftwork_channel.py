"""A Python helper's end of the channel to Graftwork: src/internal/base/channel.h describes it.

The library embeds this module and runs it with `python -c`. It then runs the script in the first
frame, which imports it by name. It needs only the standard library, and NumPy for arrays.
"""

from __future__ import annotations

import io
import os
import struct
import sys
from typing import Any

DESCRIPTOR = 3
_LENGTH = struct.Struct("<Q")

# MessagePack's tags. A number follows some, and with others it is the size of what follows.
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_NUMBERS = dict(zip(range(0xCA, 0xD4), "fdBHIQbhiq"))
_SIZED = {
    0xD9: ("text", "B"),
    0xDA: ("text", "H"),
    0xDB: ("text", "I"),
    0xDC: ("list", "H"),
    0xDD: ("list", "I"),
    0xDE: ("map", "H"),
    0xDF: ("map", "I"),
}

_reader = os.fdopen(DESCRIPTOR, "rb", closefd=False)
_writer = os.fdopen(DESCRIPTOR, "wb", closefd=False)


def _encode(value: Any) -> bytes:
    """Always in the widest form."""
    if value is None:
        return b"\xc0"
    if isinstance(value, bool):
        return b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        return struct.pack(">Bq", 0xD3, value)
    if isinstance(value, float):
        return struct.pack(">Bd", 0xCB, value)
    if isinstance(value, str):
        text = value.encode(errors="surrogateescape")
        return struct.pack(">BI", 0xDB, len(text)) + text
    if isinstance(value, dict):
        members = (_encode(key) + _encode(item) for key, item in value.items())
        return struct.pack(">BI", 0xDF, len(value)) + b"".join(members)
    return struct.pack(">BI", 0xDD, len(value)) + b"".join(map(_encode, value))


def _number(stream: io.BytesIO, code: str) -> Any:
    return struct.unpack(f">{code}", stream.read(struct.calcsize(f">{code}")))[0]


def _decode(stream: io.BytesIO) -> Any:
    tag = _number(stream, "B")
    if tag < 0x80 or tag >= 0xE0:
        return tag if tag < 0x80 else tag - 0x100
    if tag in _CONSTANTS:
        return _CONSTANTS[tag]
    if tag in _NUMBERS:
        return _number(stream, _NUMBERS[tag])
    if tag in _SIZED:
        kind, size = _SIZED[tag][0], _number(stream, _SIZED[tag][1])
    elif tag >= 0xA0:
        kind, size = "text", tag - 0xA0
    else:
        kind, size = "list" if tag >= 0x90 else "map", tag % 0x10
    if kind == "text":
        return stream.read(size).decode(errors="surrogateescape")
    if kind == "list":
        return [_decode(stream) for _ in range(size)]
    return {_decode(stream): _decode(stream) for _ in range(size)}


def send_bytes(data: bytes) -> None:
    sys.stdout.flush()  # The library may end the process as soon as it has this.
    _writer.write(_LENGTH.pack(len(data)))
    _writer.write(data)
    _writer.flush()


def receive_bytes() -> bytes:
    """Ends the process if the library has gone."""
    head = _reader.read(_LENGTH.size)
    if not head:
        os._exit(0)
    return _reader.read(_LENGTH.unpack(head)[0])


def send(message: Any) -> None:
    send_bytes(_encode(message))


def receive() -> Any:
    return _decode(io.BytesIO(receive_bytes()))


def send_failure(code: str, cause: str, file: str = "", subject: str = "") -> None:
    """`code` is the name of an `ErrorCode`."""
    cause = cause.encode(errors="replace").decode()
    send({"error": {"code": code, "cause": cause, "file": file, "subject": subject}})


def send_array(array: Any) -> None:
    send({"dtype": str(array.dtype), "shape": array.shape})
    send_bytes(array.tobytes())


def receive_array() -> Any:
    import numpy as np

    header = receive()
    return np.frombuffer(receive_bytes(), header["dtype"]).reshape(header["shape"])


if __name__ == "__main__":
    sys.path[:] = [folder for folder in sys.path if folder]  # Not the current folder.
    sys.modules["graftwork_channel"] = sys.modules[__name__]
    exec(receive_bytes(), {"__name__": "__main__"})
