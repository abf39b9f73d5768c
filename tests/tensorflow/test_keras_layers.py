"""Each family of layers, against Keras 2 and 3 and in both formats."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.tensorflow.keras_oracle import assert_converts, both_versions, side_by_side
from tests.tensorflow.oracle import normal

OPSETS = (13, 18, 23)
ACTIVATIONS = """
    elu exponential gelu hard_sigmoid leaky_relu linear log_softmax mish relu selu sigmoid softmax
    softplus softsign swish tanh
"""
KERAS3_ACTIVATIONS = """
    celu glu hard_shrink hard_silu hard_tanh log_sigmoid relu6 soft_shrink sparse_sigmoid squareplus
    tanh_shrink
"""


@both_versions
def test_core(k):
    ly = k.layers
    layers = [
        ly.Dense(5, "tanh"),
        ly.Dense(2, use_bias=False),
        ly.EinsumDense("abc,cde->abde", (None, 2, 3), "relu", bias_axes="d"),
        ly.EinsumDense("...x,xy->...y", 3),
        ly.Dropout(0.5),
        ly.SpatialDropout1D(0.5),
        ly.GaussianNoise(1.0),
        ly.GaussianDropout(0.5),
        ly.ActivityRegularization(0.1),
        ly.Identity(),
        ly.Rescaling(0.5, 2),
        ly.Rescaling([1.0, 2.0, 3.0, 4.0]),
        ly.TimeDistributed(ly.Dense(3)),
        ly.TimeDistributed(k.Sequential([ly.Reshape((2, 2)), ly.Conv1D(3, 2), ly.Flatten()])),
    ]
    assert_converts(side_by_side(k, (None, 4), layers), normal(2, 3, 4), opsets=OPSETS)


@both_versions
def test_activations(k):
    ly = k.layers
    names = ACTIVATIONS + (KERAS3_ACTIVATIONS if k is keras else "")
    layers = [ly.Activation(name) for name in names.split()]
    layers += [
        ly.ReLU(top, slope, threshold)
        for top, slope, threshold in itertools.product([None, 2.0], [0.0, 0.1], [0.0, 0.5])
    ]
    layers += [ly.ELU(0.5), ly.LeakyReLU(0.1), ly.PReLU(), ly.PReLU(shared_axes=[1])]
    layers += [ly.Softmax(1), ly.Softmax([1, 2]), ly.Dense(3, ly.LeakyReLU(0.4))]
    layers += [ly.ThresholdedReLU(0.7)] if k is tf_keras else []
    assert_converts(side_by_side(k, (3, 4), layers), 3 * normal(5, 3, 4), opsets=OPSETS)


@both_versions
@pytest.mark.parametrize("height", [4, None])
def test_reshaping(k, height):
    ly = k.layers
    as_sequence, as_volume = ly.Reshape((-1, 3)), ly.Reshape((-1, 2, 3, 3))
    layers = [
        ly.Flatten(),
        ly.Flatten("channels_first"),
        ly.Permute((3, 1, 2)),
        ly.ZeroPadding2D(((1, 2), (0, 3))),
        ly.ZeroPadding2D(1, "channels_first"),
        ly.Cropping2D(((1, 0), (2, 1))),
        ly.Cropping2D((1, 1), "channels_first"),
        ly.UpSampling2D((2, 3)),
        ly.UpSampling2D((3, 2), interpolation="bilinear"),
        ly.UpSampling2D(2, "channels_first"),
        lambda x: ly.RepeatVector(2)(ly.GlobalMaxPooling2D()(x)),
        lambda x: [
            layer(as_sequence(x))
            for layer in (ly.ZeroPadding1D((1, 2)), ly.Cropping1D((2, 1)), ly.UpSampling1D(3))
        ],
        lambda x: [
            layer(as_volume(x))
            for layer in (ly.ZeroPadding3D(1), ly.Cropping3D((1, 0, 1)), ly.UpSampling3D((1, 2, 3)))
        ],
    ]
    assert_converts(side_by_side(k, (height, 6, 3), layers), normal(2, 4, 6, 3), opsets=(13, 23))


@both_versions
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("is_fixed", [True, False])
def test_convolutions_and_pooling(k, rank, is_fixed):
    def layer(name, *arguments, **options):
        return getattr(k.layers, name.format(f"{rank}D"))(*arguments, **options)

    layers = [
        layer("Conv{}", 3, 2, activation="relu"),
        layer("Conv{}", 3, 3, strides=2, padding="same", use_bias=False),
        layer("Conv{}", 3, 1, strides=2, padding="same"),
        layer("Conv{}", 3, 2, dilation_rate=3, padding="same"),
        layer("Conv{}", 6, 2, groups=2),
        layer("Conv{}Transpose", 3, 3, strides=2),
        layer("Conv{}Transpose", 3, 2, strides=3),
        layer("Conv{}Transpose", 3, 3, strides=2, padding="same"),
        layer("Conv{}Transpose", 3, 1, strides=2, padding="same"),
        layer("Conv{}Transpose", 3, 4, strides=2, padding="same", activation="tanh"),
        layer("MaxPooling{}", 2),
        layer("MaxPooling{}", 3, 2, "same"),
        layer("AveragePooling{}", 3, 2, "same"),
        layer("AveragePooling{}", 2, 1, "same"),
        layer("GlobalAveragePooling{}"),
        layer("GlobalMaxPooling{}", keepdims=True),
    ]
    if rank == 1:
        layers += [layer("Conv{}", 3, 3, padding="causal", dilation_rate=2)]
    if rank == 2:
        layers += [
            layer("Conv{}Transpose", 2, 3, strides=3, padding=padding, output_padding=(1, 2))
            for padding in ("same", "valid")
        ]
    if rank < 3:
        layers += [
            layer("DepthwiseConv{}", 3, strides=2, padding="same", depth_multiplier=2),
            layer("DepthwiseConv{}", 2, dilation_rate=2, use_bias=False),
            layer("SeparableConv{}", 5, 3, padding="same", depth_multiplier=2, activation="elu"),
        ]
    sizes = (8, 7, 6)[:rank]
    shape = (*(sizes if is_fixed else [None] * rank), 4)
    assert_converts(side_by_side(k, shape, layers), normal(2, *sizes, 4))


def test_channels_first():
    """Only Keras 3 runs these without a GPU."""
    ly, first = keras.layers, {"data_format": "channels_first"}
    layers = [
        ly.Conv2D(3, 3, strides=2, padding="same", activation="softmax", **first),
        ly.DepthwiseConv2D(2, depth_multiplier=2, **first),
        ly.MaxPooling2D(3, 2, "same", **first),
        ly.AveragePooling2D(2, **first),
        ly.GlobalAveragePooling2D(**first),
        ly.GlobalMaxPooling2D(keepdims=True, **first),
    ]
    assert_converts(side_by_side(keras, (4, 6, 7), layers), normal(2, 4, 6, 7))


@both_versions
def test_normalization(k):
    ly = k.layers
    adapted = ly.Normalization(axis=(2, 3))
    adapted.adapt(3 * normal(9, 3, 4, 6) + 1)
    layers = [
        ly.BatchNormalization(),
        ly.BatchNormalization(axis=2, scale=False),
        ly.BatchNormalization(center=False, epsilon=0.1),
        lambda x: ly.BatchNormalization()(ly.GlobalMaxPooling2D()(x)),
        ly.LayerNormalization(),
        ly.LayerNormalization([2, 3], center=False),
        ly.LayerNormalization(2, scale=False),
        ly.LayerNormalization(scale=False, center=False),
        ly.GroupNormalization(2),
        ly.GroupNormalization(-1, center=False),
        ly.GroupNormalization(2, axis=2),
        ly.UnitNormalization(),
        ly.UnitNormalization([1, 2]),
        ly.Normalization(mean=[1, 2, 3, 4, 5, 6], variance=[6, 5, 4, 3, 2, 1], invert=True),
        ly.Normalization(axis=None, mean=2.0, variance=3.0),
        *([ly.RMSNormalization()] if k is keras else []),
    ]
    assert_converts(side_by_side(k, (None, 4, 6), layers), normal(2, 3, 4, 6), opsets=OPSETS)

    # Keras would not notice new values in these weights: it reads them when it adapts or loads.
    model = side_by_side(k, (3, 4, 6), [adapted])
    assert_converts(model, normal(2, 3, 4, 6), is_randomized=False)


@both_versions
def test_merging(k):
    ly = k.layers
    a, b, c = k.Input((3, 4)), k.Input((3, 4)), k.Input((4,))
    kinds = (ly.Add, ly.Average, ly.Maximum, ly.Minimum, ly.Multiply)
    outputs = [kind()([a, b, c]) for kind in kinds]
    outputs += [ly.Subtract()([a, b]), ly.Concatenate()([a, b]), ly.Concatenate(1)([a, b, a])]
    outputs += [ly.Dot(1)([a, b]), ly.Dot(-1, normalize=True)([a, b]), ly.Dot(1)([c, c])]
    outputs += [ly.Dot((2, 1))([a, c]), ly.Dot((1, 2))([c, a])]
    inputs = [normal(2, 3, 4), normal(2, 3, 4, seed=1), normal(2, 4, seed=2)]
    assert_converts(k.Model([a, b, c], outputs), *inputs)


def python_operators(x):
    return [
        *(x * 2.0, 3 - x, x / 2, 1 / (x * x + 1), -x, x**2, abs(x), x + np.arange(4, dtype="f")),
        *(x[:, 0], x[:, -1, 1:], x[..., ::-1], x[:, None, :2, ..., None, 3], x[:, ::2, -3:-1]),
    ]


def test_keras3_operations():
    ops = keras.ops
    x = keras.Input((None, 4))
    functions = "exp square relu relu6 sigmoid silu tanh gelu softmax hard_sigmoid hard_silu mean"
    outputs = [*python_operators(x), *(getattr(ops, name)(x) for name in functions.split())]
    outputs += [ops.log(ops.sqrt(ops.maximum(x, 0.5))), ops.minimum(x, -x), ops.cast(x, "int32")]
    outputs += [ops.sum(x, 1), ops.max(x, (1, 2), keepdims=True), ops.min(x, -1)]
    outputs += [ops.concatenate([x, x], 1), ops.reshape(x, (-1, 2)), ops.transpose(x)]
    outputs += [ops.squeeze(ops.expand_dims(x, 1), 1), x @ ops.transpose(x, (0, 2, 1))]
    outputs += [
        keras.activations.relu(x, 0.1, 1.0, 0.2),
        ops.ones_like(x),
        ops.zeros_like(x, "bool"),
    ]
    assert_converts(keras.Model(x, outputs), 2 * normal(2, 3, 4), opsets=(13, 23))


def test_keras2_operations():
    x = tf_keras.Input((None, 4))
    functions = [tf.exp, tf.square, tf.nn.relu, tf.nn.relu6, tf.sigmoid, tf.nn.silu, tf.tanh]
    functions += [tf.nn.gelu, tf.nn.softmax, tf.reduce_mean, tf.transpose]
    outputs = [*python_operators(x), *(function(x) for function in functions)]
    outputs += [tf.math.log(tf.sqrt(tf.maximum(x, 0.5))), tf.minimum(x, -x), tf.cast(x, "int32")]
    outputs += [tf.reduce_sum(x, 1), tf.reduce_max(x, (1, 2), True), tf.reduce_min(x, -1)]
    outputs += [
        tf.concat([x, x], 1),
        tf.reshape(x, (-1, 2)),
        tf.ones_like(x),
        tf.zeros_like(x, tf.bool),
    ]
    outputs += [tf.squeeze(tf.expand_dims(x, 1), 1), x @ tf.transpose(x, (0, 2, 1))]
    # Keras 2 cannot write an ellipsis into an archive.
    model = tf_keras.Model(x, outputs)
    assert_converts(model, 2 * normal(2, 3, 4), opsets=(13, 23), suffixes=[".h5"])
