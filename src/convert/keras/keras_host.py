"""Runs a Keras file for Graftwork, which embeds this script: see keras_host.cpp.

The arguments are the file, the major version of the Keras that wrote it, and its usual suffix.
A message on descriptor 3 is a 64-bit length and that many bytes. A list of tensors is a message
with their number, and then two for each: its type and sizes as words, and its elements.
Each reply starts with a message that is empty, or says what went wrong.
"""

from __future__ import annotations

import importlib
import os
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any

CHANNEL = 3
LENGTH = struct.Struct("<Q")

reader = os.fdopen(CHANNEL, "rb")
writer = os.fdopen(CHANNEL, "wb", closefd=False)


def receive() -> bytes:
    head = reader.read(LENGTH.size)
    if not head:
        sys.exit()
    return reader.read(LENGTH.unpack(head)[0])


def send(*messages: bytes) -> None:
    for message in messages:
        writer.write(LENGTH.pack(len(message)) + message)
    writer.flush()


def import_keras(version: str) -> Any:
    # Up to TensorFlow 2.15, Keras 2 is the package `keras`.
    for package in ("tf_keras", "keras") if version == "2" else ("keras",):
        try:
            keras = importlib.import_module(package)
        except ImportError:
            continue
        if keras.__version__.startswith(version):
            return keras
    package = "tf_keras" if version == "2" else "keras"
    raise ImportError(f"this Python has no Keras {version}; run `pip install tensorflow {package}`")


def load(keras: Any, file: str, suffix: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder) / f"model{suffix}"  # Keras goes by the name.
        link.symlink_to(Path(file).resolve())
        return keras.models.load_model(str(link), compile=False, safe_mode=True)


def run(keras: Any, model: Any) -> list[Any]:
    import numpy as np

    inputs = []
    for _ in range(int(receive())):
        dtype, *sizes = receive().decode().split()
        inputs.append(np.frombuffer(receive(), dtype).reshape([int(size) for size in sizes]))
    if keras.__version__.startswith("2"):
        tree, to_array = importlib.import_module("tensorflow").nest, np.asarray
    else:
        tree, to_array = keras.tree, keras.ops.convert_to_numpy
    is_sequential = isinstance(model, keras.Sequential)
    arguments = inputs[0] if is_sequential else tree.pack_sequence_as(model.input, inputs)
    return [to_array(output) for output in tree.flatten(model(arguments, training=False))]


def main() -> None:
    sys.path[:] = [folder for folder in sys.path if folder]  # Not the current folder.
    file, version, suffix = sys.argv[1:]
    for stream in (1, 2):  # TensorFlow logs whatever it is told. Faults go by the channel.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        keras = import_keras(version)
        model = load(keras, file, suffix)
        send(b"")
        while True:
            outputs = run(keras, model)
            send(b"", str(len(outputs)).encode())
            for output in outputs:
                send(" ".join(map(str, [output.dtype, *output.shape])).encode(), output.tobytes())
    except Exception as error:
        send(f"{type(error).__name__}: {error}".encode(errors="replace"))


if __name__ == "__main__":
    main()
