"""Small models in the manner of Keras's own examples. Each gives a model and its inputs."""

import keras
import numpy as np
from keras import layers, ops

from tests.tensorflow.oracle import normal

EXAMPLES = {}
WITH_PYTHON_CODE = {"vision_transformer", "variational_encoder", "point_net", "gated_residuals"}
CORPUS = ["A fine film, truly fine!", "The plot was dull<br />and long", "fine acting; dull end"]
TEXTS = np.array([["a FINE plot."], ["Dull, dull and unheard of"]], object)


def example(function):
    EXAMPLES[function.__name__] = function
    return function


def pictures(size, channels=3):
    return 255 * np.random.default_rng(0).random((2, size, size, channels), np.float32)


def tokens(count):
    return np.int32([np.arange(1, count + 1) % 20, [3, 4, 5] + [0] * (count - 3)])


def chain(x, *steps):
    for step in steps:
        x = step(x)
    return x


def in_sequence(given, *steps):
    dtype = "string" if given.dtype == object else given.dtype.name
    return keras.Sequential([keras.Input(given.shape[1:], dtype=dtype), *steps]), [given]


def adapted(layer, data):
    layer.adapt(data)
    return layer


def transformer_block(x, **masks):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x, **masks))
    return layers.LayerNormalization()(
        x + chain(x, layers.Dense(16, "gelu"), layers.Dense(x.shape[-1]))
    )


@example
def flowers_with_augmentation():
    stem = [
        layers.Resizing(16, 16),
        layers.RandomFlip(),
        layers.RandomRotation(0.1),
        layers.Rescaling(1 / 255),
    ]
    body = [
        layers.Conv2D(4, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Dropout(0.2),
        layers.Flatten(),
    ]
    return in_sequence(pictures(21), *stem, *body, layers.Dense(5))


@example
def mixed_precision_convnet():
    half = {"dtype": "mixed_float16"}
    body = [
        layers.Conv2D(4, 3, activation="relu", **half),
        layers.BatchNormalization(**half),
        layers.GlobalAveragePooling2D(**half),
    ]
    return in_sequence(
        normal(2, 9, 9, 1), *body, layers.Dense(3, **half), layers.Activation("softmax")
    )


@example
def u_net():
    image = keras.Input((None, None, 3))
    skip = chain(
        image,
        layers.Rescaling(1 / 255),
        layers.SeparableConv2D(4, 3, padding="same"),
        layers.ReLU(),
    )
    deep = chain(
        skip,
        layers.MaxPooling2D(3, 2, "same"),
        layers.Conv2DTranspose(4, 3, padding="same"),
        layers.UpSampling2D(),
    )
    scores = layers.Conv2D(3, 1)(layers.concatenate([skip, deep]))
    return keras.Model(image, [ops.softmax(scores), ops.argmax(scores, -1)]), [pictures(8)]


@example
def deep_lab():
    image = keras.Input((16, 16, 3))
    x = layers.Conv2D(4, 3, 2, "same")(image / 127.5 - 1)
    pooled = chain(
        x,
        layers.AveragePooling2D(8),
        layers.Conv2D(4, 1),
        layers.UpSampling2D(8, interpolation="bilinear"),
    )
    pyramid = [layers.Conv2D(4, 3, padding="same", dilation_rate=rate)(x) for rate in (1, 3)]
    return keras.Model(
        image, ops.image.resize(ops.concatenate([pooled, *pyramid], -1), (16, 16))
    ), [pictures(16)]


@example
def super_resolution():
    image = keras.Input((6, 6, 1))
    return keras.Model(
        image, ops.clip(ops.depth_to_space(layers.Conv2D(9, 3, padding="same")(image), 3), 0, 1)
    ), [normal(2, 6, 6, 1)]


@example
def siamese_network():
    tower, _ = in_sequence(
        normal(2, 8, 8, 1),
        layers.Conv2D(3, 3, activation="tanh"),
        layers.Flatten(),
        layers.Dense(4),
        layers.UnitNormalization(),
    )
    pair = [keras.Input((8, 8, 1), name=name) for name in ("first", "second")]
    distance = ops.sqrt(
        ops.maximum(ops.sum(ops.square(tower(pair[0]) - tower(pair[1])), 1, True), 1e-7)
    )
    return keras.Model(pair, layers.Dense(1, "sigmoid")(distance)), [
        normal(2, 8, 8, 1),
        normal(2, 8, 8, 1, seed=1),
    ]


@example
def vision_transformer():
    class Patches(layers.Layer):
        def build(self, _):
            self.places = self.add_weight((9, 48))

        def call(self, images):
            return (
                ops.reshape(ops.image.extract_patches(images, 4), (ops.shape(images)[0], 9, 48))
                + self.places
            )

    image = keras.Input((12, 12, 3))
    x = chain(
        image,
        layers.Normalization(mean=127.0, variance=4000.0),
        Patches(),
        layers.Dense(8),
        transformer_block,
    )
    return keras.Model(image, layers.Dense(3)(x[:, 0])), [pictures(12)]


@example
def mlp_mixer():
    image = keras.Input((12, 12, 3))
    x = chain(image / 255, layers.CenterCrop(8, 8), layers.Conv2D(6, 4, 4), layers.Reshape((4, 6)))
    x = x + ops.transpose(
        layers.Dense(4, "gelu")(ops.transpose(layers.LayerNormalization()(x), (0, 2, 1))), (0, 2, 1)
    )
    return keras.Model(image, ops.top_k(layers.Dense(5)(ops.mean(x, 1)), 2)), [pictures(12)]


@example
def next_frame():
    cell = layers.ConvLSTM2D(3, 3, padding="same", return_sequences=True, activation="relu")
    return in_sequence(
        normal(2, 4, 6, 6, 1),
        cell,
        layers.BatchNormalization(),
        layers.Conv3D(1, 3, padding="same", activation="sigmoid"),
    )


@example
def captcha_reader():
    reader = layers.Bidirectional(layers.LSTM(5, return_sequences=True, dropout=0.25))
    return in_sequence(
        normal(2, 12, 4, 1),
        layers.Conv2D(3, 3, padding="same"),
        layers.MaxPooling2D(),
        layers.Reshape((6, 6)),
        reader,
        layers.Dense(7, "softmax"),
    )


@example
def variational_encoder():
    mean = layers.Lambda(lambda both: both[0] + ops.exp(0.5 * both[1]) * 0.1)
    image = keras.Input((8, 8, 1))
    x = chain(image, layers.Conv2D(3, 3, 2, "same"), layers.Flatten())
    code = chain(
        [layers.Dense(2)(x), layers.Dense(2)(x)], mean, layers.Dense(16), layers.Reshape((4, 4, 1))
    )
    return keras.Model(
        image, layers.Conv2DTranspose(1, 3, 2, "same", activation="sigmoid")(code)
    ), [normal(2, 8, 8, 1)]


@example
def point_net():
    class Align(layers.Layer):
        def call(self, points, matrix):
            return ops.einsum("bpi,bij->bpj", points, matrix + ops.eye(3))

    points = keras.Input((10, 3))
    matrix = chain(
        points,
        layers.Conv1D(8, 1),
        layers.GlobalMaxPooling1D(),
        layers.Dense(9),
        layers.Reshape((3, 3)),
    )
    return keras.Model(
        points, chain(Align()(points, matrix), layers.GlobalMaxPooling1D(), layers.Dense(4))
    ), [normal(2, 10, 3)]


@example
def reviews_from_raw_text():
    words = adapted(layers.TextVectorization(20, output_sequence_length=8), CORPUS)
    body = [
        layers.Embedding(20, 4),
        layers.Conv1D(4, 3, strides=2, activation="relu"),
        layers.GlobalMaxPooling1D(),
    ]
    return in_sequence(TEXTS, words, *body, layers.Dense(1, "sigmoid"))


@example
def bag_of_bigrams():
    return in_sequence(
        TEXTS,
        adapted(layers.TextVectorization(ngrams=2, output_mode="tf_idf"), CORPUS),
        layers.Dense(3, "sigmoid"),
    )


@example
def masked_bidirectional_lstm():
    stack = [layers.Bidirectional(layers.LSTM(4, return_sequences=flag)) for flag in (True, False)]
    return in_sequence(tokens(7), layers.Embedding(20, 4, mask_zero=True), *stack, layers.Dense(1))


@example
def sequence_to_sequence():
    source, target = keras.Input((None, 5), name="source"), keras.Input((None, 6), name="target")
    _, *state = layers.LSTM(4, return_state=True)(source)
    decoded = layers.LSTM(4, return_sequences=True)(target, initial_state=state)
    return keras.Model([source, target], layers.Dense(6, "softmax")(decoded)), [
        normal(2, 3, 5),
        normal(2, 4, 6),
    ]


@example
def miniature_gpt():
    ids = keras.Input((6,), dtype="int32")
    x = layers.Embedding(20, 8)(ids) + layers.Embedding(6, 8)(ops.cumsum(ops.ones_like(ids), 1) - 1)
    normed = layers.RMSNormalization()(x)
    x = x + layers.GroupQueryAttention(4, 4, 2)(normed, normed, use_causal_mask=True)
    return keras.Model(ids, layers.Dense(20)(transformer_block(x, use_causal_mask=True))), [
        tokens(6)
    ]


@example
def keywords_from_samples():
    mel = layers.MelSpectrogram(128, 64, num_mel_bins=10, sampling_rate=8000)
    return in_sequence(
        normal(2, 640),
        mel,
        layers.Rescaling(1 / 40),
        layers.Permute((2, 1)),
        layers.GRU(4),
        layers.Dense(3),
    )


@example
def sounds_from_a_learned_spectrogram():
    spectrogram = layers.STFTSpectrogram("magnitude", 32, 16, window=None, expand_dims=True)
    return in_sequence(
        normal(2, 200, 1),
        spectrogram,
        layers.Conv2D(2, 3),
        layers.GlobalAveragePooling2D(),
        layers.Dense(3),
    )


@example
def heart_disease():
    age, grade, kind = (
        keras.Input((1,), dtype=dtype, name=name)
        for name, dtype in (("age", "float32"), ("grade", "int64"), ("kind", "string"))
    )
    features = [
        adapted(layers.Normalization(), np.float32([[30], [50], [70]]))(age),
        layers.Discretization([40, 60], output_mode="multi_hot")(age),
        adapted(layers.IntegerLookup(output_mode="multi_hot"), [1, 2, 4])(grade),
        adapted(layers.StringLookup(output_mode="multi_hot"), ["fixed", "normal"])(kind),
    ]
    score = layers.Dense(1, "sigmoid")(
        layers.concatenate([ops.cast(each, "float32") for each in features])
    )
    return keras.Model([age, grade, kind], score), [
        np.float32([[45], [66]]),
        np.int64([[4], [3]]),
        np.array([["normal"], ["other"]], object),
    ]


@example
def wide_deep_and_cross():
    category, numbers = (
        keras.Input((1,), dtype="int32", name="category"),
        keras.Input((3,), name="numbers"),
    )
    start = layers.concatenate([layers.Flatten()(layers.Embedding(6, 2)(category)), numbers])
    crossed = start * layers.Dense(5)(start) + start
    wide = layers.CategoryEncoding(6)(category)
    return keras.Model([category, numbers], layers.Dense(2)(layers.concatenate([wide, crossed]))), [
        np.int32([[5], [0]]),
        normal(2, 3),
    ]


@example
def gated_residuals():
    class Network(keras.Model):
        def __init__(self):
            super().__init__()
            self.value, self.gate, self.norm = (
                layers.Dense(4, "elu"),
                layers.Dense(4, "sigmoid"),
                layers.LayerNormalization(),
            )

        def call(self, x):
            return self.norm(x + self.value(x) * self.gate(x))

    model = Network()
    model(normal(2, 4))
    return model, [normal(2, 4)]


@example
def recommender():
    pair = keras.Input((2,), dtype="int32")
    user, film = (layers.Embedding(9, 4)(pair[:, index]) for index in range(2))
    return keras.Model(
        pair, ops.sigmoid(layers.Dot(1)([user, film]) + layers.Embedding(9, 1)(pair[:, 1]))
    ), [np.int32([[1, 8], [4, 0]])]


@example
def weather_forecast():
    scale = adapted(layers.Normalization(), 3 * normal(9, 12, 5) + 1)
    convolutions = [
        layers.Conv1D(4, 2, padding="causal", dilation_rate=rate, activation="relu")
        for rate in (1, 2)
    ]
    return in_sequence(normal(2, 12, 5), scale, *convolutions, layers.LSTM(6), layers.Dense(1))


@example
def anomaly_autoencoder():
    series = keras.Input((8, 2))
    copy = chain(
        series,
        layers.GRU(3),
        layers.RepeatVector(8),
        layers.GRU(3, return_sequences=True),
        layers.TimeDistributed(layers.Dense(2)),
    )
    error = ops.mean(ops.abs(copy - series), (1, 2))
    return keras.Model(series, [error, error > 0.8]), [normal(2, 8, 2)]
