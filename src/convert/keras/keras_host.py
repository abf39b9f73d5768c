"""Runs a Keras file for Graftwork, which embeds this script: see keras_host.cpp.

The first message has the file, the major version of the Keras that wrote it, and its usual suffix.
After the reply come the inputs of each run, to which the reply is the outputs: both as their
number and then the arrays.
"""

from __future__ import annotations

import importlib
import os
import tempfile
from pathlib import Path
from typing import Any

import graftwork_channel as channel

LONGEST_CAUSE = 500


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
        # Keras goes by the name.
        link = Path(folder) / ("model" if Path(file).is_dir() else f"model{suffix}")
        link.symlink_to(Path(file).resolve())
        model = keras.models.load_model(str(link), compile=False, safe_mode=True)
    for layer in model._flatten_layers():  # The conversion has no mixed precision either.
        if layer.dtype_policy.name.startswith("mixed_") and keras.__version__.startswith("2"):
            layer._set_dtype_policy("float32")
        elif layer.dtype_policy.name.startswith("mixed_"):
            layer.dtype_policy = "float32"
    return model


def run(keras: Any, model: Any) -> list[Any]:
    import numpy as np

    inputs = [channel.receive_array() for _ in range(channel.receive())]
    if keras.__version__.startswith("2"):
        tree, to_array = importlib.import_module("tensorflow").nest, np.asarray
    else:
        tree, to_array = keras.tree, keras.ops.convert_to_numpy
    is_sequential = isinstance(model, keras.Sequential)
    arguments = inputs[0] if is_sequential else tree.pack_sequence_as(model.input, inputs)
    return [to_array(output) for output in tree.flatten(model(arguments, training=False))]


def main() -> None:
    request = channel.receive()
    for stream in (1, 2):  # TensorFlow logs whatever it is told. Faults go by the channel.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        keras = import_keras(str(request["version"]))
        model = load(keras, request["file"], request["suffix"])
        channel.send(None)
        while True:
            outputs = run(keras, model)
            channel.send(len(outputs))
            for output in outputs:
                channel.send_array(output)
    except Exception as error:
        code = "NotFound" if isinstance(error, ImportError) else "Unsupported"
        cause = f"{type(error).__name__}: {error}"[:LONGEST_CAUSE]
        channel.send_failure(code, f"cannot run the model on Keras: {cause}")


if __name__ == "__main__":
    main()
