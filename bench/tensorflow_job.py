"""The benchmark's steps that need TensorFlow. It runs in tests/environments/tensorflow.yml."""

from __future__ import annotations

import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def export(saved: str) -> None:
    import keras

    from tests.tensorflow.oracle import randomize

    randomize(keras.applications.ResNet50(weights=None)).export(saved)


def export_lstm(folder: str) -> None:
    import keras

    lstm = keras.layers.LSTM(64, return_sequences=True)
    model = keras.Sequential([keras.Input((None, 16)), lstm, keras.layers.Dense(1)])
    model.export(f"{folder}/lstm")
    model.save(f"{folder}/lstm.keras")


def freeze(saved: str, output: str) -> None:
    loaded = tf.saved_model.load(saved)
    frozen = convert_variables_to_constants_v2(loaded.signatures["serving_default"])
    Path(output).write_bytes(frozen.graph.as_graph_def().SerializeToString())


if __name__ == "__main__":
    {"export": export, "export_lstm": export_lstm, "freeze": freeze}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
