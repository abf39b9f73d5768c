"""convert's --input-shapes on a model that was saved with other, fixed sizes."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.models import normal
from tests.support.programs import refusal
from tests.tensorflow.conversion import convert, save_function
from tests.tensorflow.keras_oracle import both_versions, convert_and_run, run_keras, save
from tests.tensorflow.oracle import assert_close

KERNEL = normal(3, 3, 2, 4)


def freeing(function, shape):
    flags, concrete = save_function(function, [normal(1, 8, 8, 2)], dynamic=False)
    return [*flags, "--input-shapes", f"{concrete.inputs[0].name}:{shape}"]


def test_a_reshape_that_holds_the_batch_is_named():
    flags = freeing(lambda x: tf.reshape(x, [1, 128], name="flat"), "[batch,8,8,2]")
    error = refusal("convert", "function.pb", "-o", "out.onnx", *flags)
    assert "flat" in error
    assert "holds axis 0" in error


def test_a_function_with_freed_sizes_takes_others():
    def function(x):
        return tf.nn.relu(tf.nn.conv2d(x, KERNEL, 2, "SAME"))

    x = normal(3, 7, 10, 2)
    _, actual = convert("function.pb", *freeing(function, "[-1,-1,-1,2]"), inputs=[x])
    assert_close(actual, [function(x).numpy()], 1e-4)


@both_versions
@pytest.mark.parametrize("shape", ["[batch,height,width,2]", "[3,7,10,2]"])
def test_keras_pads_for_the_new_sizes(k, shape):
    layer = k.layers.Conv2D(4, 3, strides=2, padding="same")
    fixed, free = k.Input((8, 8, 2), name="image"), k.Input((None, None, 2))
    path = save(k.Model(fixed, layer(fixed)), "model.keras")
    x = normal(3, 7, 10, 2)
    actual = convert_and_run(path, [x], "--input-shapes", f"image:{shape}")
    np.testing.assert_allclose(actual[0], run_keras(k.Model(free, layer(free)), [x])[0], atol=1e-4)


@both_versions
def test_a_dense_layer_holds_the_size_of_an_image(k):
    image = k.Input((8, 8, 2), name="image")
    path = save(
        k.Model(image, k.layers.Dense(3, name="head")(k.layers.Flatten()(image))), "m.keras"
    )
    error = refusal("convert", path, "-o", "out.onnx", "--input-shapes", "image:[batch,h,w,2]")
    assert "head" in error
