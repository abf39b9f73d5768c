"""Whole models, from their .keras files and from model.export.

GRAFTWORK_APPLICATIONS=all takes every model of keras.applications, and not a seeded sample.
"""

import inspect
import os
import random

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf

from tests.support.programs import refusal
from tests.tensorflow.conversion import convert, count_operators
from tests.tensorflow.example_models import EXAMPLES, WITH_PYTHON_CODE
from tests.tensorflow.oracle import assert_close, normal, randomize

APPLICATIONS = [name for name, _ in inspect.getmembers(keras.applications, inspect.isfunction)]
SMALL = [
    name
    for name in APPLICATIONS
    if name.endswith(("B0", "121", "Small", "Tiny", "Net", "50V2")) and name != "ConvNeXtSmall"
]
CHOSEN = sorted({"ResNet50", "ConvNeXtTiny", *random.Random(0).sample(SMALL, 2)})


def export_for_inference(model, specs):
    """model.export itself leaves augmentation on."""
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x, training=False), specs)
    archive.write_out("saved", verbose=False)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example(name):
    keras.utils.set_random_seed(0)
    model, inputs = EXAMPLES[name]()
    adapted = (keras.layers.Normalization, keras.layers.TextVectorization)
    statistics = [each.weights for each in model.layers if isinstance(each, adapted)]
    kept = [(each, each.numpy()) for each in tf.nest.flatten(statistics)]
    randomize(model)
    for weight, values in kept:
        weight.assign(values)
    tensors = [tf.constant(each) for each in inputs]
    expected = tf.nest.flatten(model(tensors if len(tensors) > 1 else tensors[0], training=False))
    tolerance = 2e-3 if "mixed" in name else 1e-4
    if "augmentation" in name:
        export_for_inference(model, [tf.TensorSpec([None, *inputs[0].shape[1:]])])
    else:
        model.export("saved", verbose=False)
    assert_close(convert("saved", inputs=inputs)[1], expected, tolerance)
    model.save("model.keras")
    if name in WITH_PYTHON_CODE:
        assert "model.export" in refusal("convert", "model.keras", "-o", "out.onnx")
    else:
        assert_close(convert("model.keras", inputs=inputs)[1], expected, tolerance)


def keep_the_signal_alive(model, images):
    """Gives random weights the statistics that training would."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            if layer.name.endswith(("_3_bn", "project_bn")):
                # With large residual branches, the last bit of the input moves TensorFlow's own
                # result by nearly the tolerance.
                layer.gamma.assign(layer.gamma / 4)
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # It keeps a copy of its statistics.
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    model(images, training=True)


@pytest.mark.parametrize(
    "name", APPLICATIONS if os.environ.get("GRAFTWORK_APPLICATIONS") == "all" else CHOSEN
)
def test_an_application(name):
    keras.utils.clear_session()
    keras.utils.set_random_seed(0)
    model = randomize(
        getattr(keras.applications, name)(
            weights=None, input_shape=(128, 128, 3), classifier_activation=None
        )
    )
    scales_itself = name.startswith(("EfficientNet", "ConvNeXt", "MobileNetV3"))
    images = normal(4, 128, 128, 3) * (100 if scales_itself else 1)
    keep_the_signal_alive(model, images)
    expected = model(images).numpy()
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    # In the deepest of them, the inputs' last bits move Keras's own logits by nearly 1e-4.
    noise = np.abs(model(np.nextafter(images, np.float32(9e9))).numpy() - expected).max()
    model.export("saved", verbose=False)
    model.save("model.keras")
    for source in ("saved", "model.keras"):
        converted, actual = convert(source, inputs=[images])
        assert_close(actual, [expected], max(1e-4, 5 * noise))
        assert_close([tf.nn.softmax(actual[0])], [tf.nn.softmax(expected)], 1e-5)
        assert not any(
            map(onnx.external_data_helper.uses_external_data, converted.graph.initializer)
        )
        if name == "ResNet50":
            operators = count_operators(converted)
            assert (operators["Transpose"], operators["BatchNormalization"]) == (1, 0)
