"""Writes the seeds that only TensorFlow and Keras can make, into the current folder."""

import zipfile
from pathlib import Path

import keras
import tensorflow as tf
from keras import layers

STACKS = [
    ((6, 6, 2), layers.Conv2D(2, 3, padding="same"), layers.BatchNormalization()),
    ((6, 6, 2), layers.Conv2DTranspose(2, 2, strides=2), layers.AveragePooling2D(2)),
    ((6, 6, 2), layers.SeparableConv2D(2, 3, dilation_rate=2), layers.UpSampling2D(2)),
    ((6, 6, 2), layers.ZeroPadding2D(1), layers.Cropping2D(1), layers.Permute((2, 1, 3))),
    ((3, 2), layers.Bidirectional(layers.LSTM(2, return_sequences=True)), layers.GRU(2)),
    ((3,), layers.Embedding(5, 2, mask_zero=True), layers.TimeDistributed(layers.Dense(2))),
    ((4, 2), layers.LayerNormalization(), layers.Reshape((2, -1)), layers.PReLU()),
    ((4, 2), layers.GroupNormalization(2), layers.EinsumDense("abc,cd->abd", (4, 3))),
    ((6, 6, 2), layers.Resizing(4, 3, antialias=True), layers.CenterCrop(2, 2)),
    ((2, 3, 3, 1), layers.ConvLSTM2D(1, 2)),
    ((32,), layers.MelSpectrogram(8, 4, num_mel_bins=2), layers.Discretization([0.0, 1.0])),
    ((3,), layers.IntegerLookup(vocabulary=[4, 7]), layers.CategoryEncoding(3)),
]

models = [keras.Sequential([keras.Input(shape), *stack]) for shape, *stack in STACKS]
x = keras.Input((3, 4))
joined = layers.Concatenate()([x * 2, layers.MultiHeadAttention(2, 2)(x, x)])
models.append(keras.Model(x, keras.ops.mean(joined[:, 1:], axis=1)))
image = keras.ops.image.gaussian_blur(keras.ops.pad(x, [[0, 0], [1, 1], [0, 1]])[..., None])
models.append(keras.Model(x, [keras.ops.roll(image, 1, 2), *keras.ops.stft(x, 3, 1, 4)]))
for index, model in enumerate(models):
    model.save(f"{index}.keras")
    with zipfile.ZipFile(f"{index}.keras") as archive:
        Path(f"{index}.json").write_bytes(archive.read("config.json"))
        Path(str(index)).write_bytes(archive.read("model.weights.h5"))

tensors = [tf.ones((2, 3)), tf.ones((2, 3)), tf.constant(["a", "bc"]), tf.constant(1, tf.int64)]
slices = ["4 3 0,2:-", "4 3 2,2:-", "", ""]
names = ["w", "w", "text", "step"]
tf.raw_ops.SaveV2(prefix="second", tensor_names=names, shape_and_slices=slices, tensors=tensors)
tf.raw_ops.SaveSlices(
    filename="first-version", tensor_names=names, shapes_and_slices=slices, data=tensors
)
