"""Converts Keras models, and compares the results with those of Keras itself."""

import warnings

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import tf_keras

from tests.support.programs import graftwork
from tests.tensorflow.oracle import assert_close, randomize

both_versions = pytest.mark.parametrize("k", [tf_keras, keras], ids=["keras2", "keras3"])
SUFFIXES = (".h5", ".keras")


def save(model, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That .h5 is an old format.
        model.save(path)
    return path


def convert_and_run(path, inputs, *flags):
    graftwork("convert", path, "-o", "out.onnx", *flags)
    onnx.checker.check_model("out.onnx", full_check=True)
    session = onnxruntime.InferenceSession("out.onnx")
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def run_keras(model, inputs):
    is_sequential = type(model).__name__ == "Sequential"
    tensors = [tf.constant(each) for each in inputs]
    arguments = tensors[0] if is_sequential else tf.nest.pack_sequence_as(model.input, tensors)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a layer drops a mask.
        results = [np.asarray(each) for each in tf.nest.flatten(model(arguments, training=False))]
    return [np.vectorize(bytes.decode, "O")(x) if x.dtype == object else x for x in results]


def assert_converts(
    model, *inputs, opsets=(None,), suffixes=SUFFIXES, is_randomized=True, tolerance=1e-4
):
    """In each format, with weights that are not trivial. Returns the last ONNX model."""
    expected = run_keras(randomize(model) if is_randomized else model, inputs)
    for suffix in suffixes:
        path = save(model, "model" + suffix)
        for opset in opsets:
            actual = convert_and_run(path, inputs, *(["--opset", opset] if opset else []))
            assert len(actual) == len(expected)
            wrong = []
            for index, output in enumerate(tf.nest.flatten(model.outputs)):
                try:
                    assert_close([actual[index]], [expected[index]], tolerance)
                except AssertionError as error:
                    cause = " ".join(str(error).split())[:200]
                    wrong.append(f"output {index}, of {output._keras_history[0].name}: {cause}")
            assert not wrong, f"from {path} in opset {opset}:\n" + "\n".join(wrong)
    return onnx.load("out.onnx")


def side_by_side(k, shape, layers, dtype="float32"):
    """A model that gives what each layer or function makes of one input."""
    x = k.Input(shape, dtype=dtype)
    return k.Model(x, tf.nest.flatten([layer(x) for layer in layers]))
