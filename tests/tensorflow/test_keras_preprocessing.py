"""Keras's layers for images, sound, categories and text."""

import json
import os
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tf_keras
from keras import layers

from tests.support.programs import graftwork, refusal
from tests.tensorflow.keras_oracle import (
    assert_converts,
    both_versions,
    convert_and_run,
    run_keras,
    side_by_side,
)
from tests.tensorflow.oracle import normal, randomize

PICTURES = 255 * np.random.default_rng(0).random((2, 9, 14, 3), np.float32)
TEXTS = np.array(
    [["The cat, the DOG... and É é!"], [""], ["a\tcat's\n\n(dog)  end "], ["?!"], ["unheard of"]],
    object,
)
ARCHIVE = {"suffixes": [".keras"], "is_randomized": False}


@pytest.mark.parametrize("shape", [(9, 14, 3), (None, None, 3)])
@both_versions
def test_resizing_and_cropping(k, shape):
    methods = ["bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"]
    chosen = [k.layers.Resizing(*size, method) for method in methods for size in ((5, 20), (18, 7))]
    chosen += [
        k.layers.Resizing(6, 6, crop_to_aspect_ratio=True),
        k.layers.CenterCrop(4, 7),
        k.layers.RandomCrop(4, 7),
    ]
    if k is keras:
        chosen += [layers.Resizing(4, 5, method, antialias=True) for method in methods]
        chosen += [
            layers.Resizing(6, 6, pad_to_aspect_ratio=True, fill_value=9),
            layers.AutoContrast(),
        ]
    else:
        chosen += [
            k.layers.Resizing(4, 5, method) for method in ("area", "gaussian", "mitchellcubic")
        ]
    if k is tf_keras or shape[0]:
        chosen += [k.layers.CenterCrop(12, 7), k.layers.UpSampling2D(2, interpolation="bicubic")]
    assert_converts(side_by_side(k, shape, chosen), PICTURES, tolerance=1e-3, **ARCHIVE)


@pytest.mark.parametrize("shape", [(9, 14, 3), (None, None, 3)])
def test_adaptive_equalization(shape):
    equalization = layers.ContrastLimitedAdaptiveHistogramEqualization
    chosen = [
        equalization(),
        equalization((-10, 300), 0, (3, 2)),
        equalization(clip_limit=30.0, tile_grid_size=(2, 4)),
    ]
    assert_converts(side_by_side(keras, shape, chosen), PICTURES, tolerance=1e-3, **ARCHIVE)


def test_whole_pixels_stay_whole():
    model = side_by_side(keras, (9, 14, 3), [layers.Resizing(18, 28, "nearest")], "uint8")
    assert_converts(model, np.uint8(PICTURES), **ARCHIVE)


def test_augmentation_is_off():
    plain = """AugMix CutMix MixUp Mosaic RandAugment RandomElasticTransform RandomErasing
        RandomFlip RandomGaussianBlur RandomGrayscale RandomInvert RandomPerspective
        RandomShear"""
    graded = """RandomBrightness RandomColorDegeneration RandomContrast RandomHue RandomRotation
        RandomSaturation RandomSharpness RandomZoom Solarization"""
    chosen = [getattr(layers, name)() for name in plain.split()]
    chosen += [getattr(layers, name)(0.3) for name in graded.split()]
    chosen += [
        layers.RandomPosterization(3),
        layers.RandomColorJitter(hue_factor=0.3),
        layers.MaxNumBoundingBoxes(2),
    ]
    chosen += [layers.Pipeline([layers.RandomFlip(), layers.Rescaling(0.5), layers.Dense(2)])]
    assert_converts(side_by_side(keras, (9, 14, 3), chosen), PICTURES, **ARCHIVE)


@pytest.mark.parametrize("length", [600, None])
def test_mel_spectrograms(length):
    chosen = [
        layers.MelSpectrogram(128, 32, num_mel_bins=12, sampling_rate=8000),
        layers.MelSpectrogram(128, 50, 77, "hamming", 8000, 9, 100, 3000, False, mag_exp=1),
    ]
    assert_converts(
        side_by_side(keras, (length,), chosen), normal(2, 600), tolerance=1e-3, **ARCHIVE
    )


def test_stft_spectrograms():
    zeros = {"window": None, "frame_length": 16}
    chosen = [
        layers.STFTSpectrogram(mode, **zeros)
        for mode in ("log", "magnitude", "psd", "real", "imag", "angle", "stft")
    ]
    chosen += [layers.STFTSpectrogram(frame_step=5, padding="same", expand_dims=True, **zeros)]
    assert_converts(
        side_by_side(keras, (70, 2), chosen), normal(2, 70, 2), suffixes=[".keras"], tolerance=1e-3
    )


def adapted(layer, data):
    layer.adapt(data)
    return layer


@both_versions
@pytest.mark.parametrize("width", [1, 4])
def test_categories(k, width):
    numbers = np.random.default_rng(0).integers(0, 7, (6, width))
    modes = ["int", "multi_hot", "count", *(["one_hot"] if k is keras or width == 1 else [])]
    chosen = [k.layers.CategoryEncoding(7, mode) for mode in modes[1:]]
    for mode in modes:
        chosen += [
            k.layers.IntegerLookup(vocabulary=[5, 2, 3], output_mode=mode),
            k.layers.IntegerLookup(
                vocabulary=[5, 2], num_oov_indices=3, mask_token=0, output_mode=mode
            ),
            adapted(
                k.layers.IntegerLookup(
                    max_tokens=9, pad_to_max_tokens=mode != "int", output_mode=mode
                ),
                [4, 4, 1],
            ),
            k.layers.Discretization([1, 2.5, 4], output_mode=mode),
        ]
    chosen += [
        k.layers.IntegerLookup(vocabulary=[50, 20], invert=True),
        k.layers.StringLookup(vocabulary=["a", "b"], mask_token="", invert=True),
        k.layers.IntegerLookup(vocabulary=[5, 2], output_mode="tf_idf", idf_weights=[0.2, 0.7]),
    ]
    assert_converts(side_by_side(k, (width,), chosen, "int64"), numbers, **ARCHIVE)


@both_versions
def test_texts(k):
    corpus = ["the cat and the dog É", "a cats dog end", "The cat, end"]
    settings = [
        {},
        {"output_sequence_length": 4},
        {"standardize": None, "ngrams": 2},
        {"standardize": "lower", "ngrams": (3, 1), "output_mode": "count"},
        {"output_mode": "multi_hot", "max_tokens": 20, "pad_to_max_tokens": True},
        {"output_mode": "tf_idf", "ngrams": 2},
        {"split": None},
    ]
    chosen = [adapted(k.layers.TextVectorization(**each), corpus) for each in settings]
    chosen += [
        k.layers.TextVectorization(vocabulary=["dog", "the"]),
        adapted(k.layers.StringLookup(), ["?!", "b"]),
    ]
    chosen += [k.layers.StringLookup(vocabulary=["?!"], mask_token="", output_mode="one_hot")]
    model = assert_converts(side_by_side(k, (1,), chosen, "string"), TEXTS, **ARCHIVE)
    assert {each.domain: each.version for each in model.opset_import} == {"": 20, "ai.onnx.ml": 2}
    assert "later opset" in refusal("convert", "model.keras", "-o", "old.onnx", "--opset", 18)


@both_versions
def test_convolutional_lstms(k):
    chosen = [
        k.layers.ConvLSTM2D(2, 3, strides=2, return_state=True),
        k.layers.ConvLSTM2D(
            2,
            (2, 3),
            padding="same",
            dilation_rate=2,
            return_sequences=True,
            go_backwards=True,
            use_bias=False,
        ),
        k.layers.Bidirectional(k.layers.ConvLSTM2D(2, 2, return_sequences=True)),
        lambda x: k.layers.ConvLSTM1D(3, 2)(x[:, :, 0]),
        lambda x: k.layers.ConvLSTM3D(2, 2, padding="same")(x[:, :, :, :, None]),
    ]
    assert_converts(
        side_by_side(k, (None, 6, 7, 2), chosen), normal(2, 3, 6, 7, 2), suffixes=[".keras"]
    )


def test_more_layers_of_keras_3():
    table = layers.ReversibleEmbedding(5, 6, logit_soft_cap=0.1)
    attending = [
        layers.GroupQueryAttention(3, 4, 2),
        layers.GroupQueryAttention(3, 2, 1, use_bias=False, use_gate=True, sliding_window=2),
        layers.MultiHeadAttention(2, 3, use_gate=True, sliding_window=3),
    ]
    chosen = [
        *(lambda x, layer=layer: layer(x, 2 * x, use_causal_mask=True) for layer in attending),
        lambda x: layers.MultiHeadAttention(2, 3)(*2 * [keras.ops.reshape(x, (-1, 2, 4, 3))]),
        lambda x: table(table(keras.ops.argmax(x, 1)), reverse=True),
        lambda x: layers.ReversibleEmbedding(5, 6, tie_weights=False)(x, reverse=True),
        layers.TernaryDense(3),
        layers.SpectralNormalization(layers.Conv1D(2, 2)),
        layers.AdaptiveAveragePooling1D(3),
        lambda x: layers.AdaptiveMaxPooling2D((3, 4))(x[..., None]),
        layers.Dense(3, "sparsemax"),
    ]
    assert_converts(side_by_side(keras, (4, 6), chosen), normal(2, 4, 6), suffixes=[".keras"])


@both_versions
def test_stacked_cells(k):
    stack = k.layers.RNN(
        [k.layers.LSTMCell(3), k.layers.GRUCell(2)], return_sequences=True, go_backwards=True
    )
    assert_converts(side_by_side(k, (4, 6), [stack]), normal(2, 4, 6))


@both_versions
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_becomes_float32(k, policy, with_tensorflow):
    stack = [
        k.layers.Conv1D(4, 2, dtype=policy),
        k.layers.LayerNormalization(dtype=policy),
        k.layers.Dense(2, dtype=policy),
    ]
    model = randomize(k.Sequential([k.Input((4, 6)), *stack]))
    model.save("model.keras")
    (actual,) = convert_and_run("model.keras", [normal(2, 4, 6)], "--verify")
    assert actual.dtype == np.float32
    expected = np.float32(run_keras(model, [normal(2, 4, 6)])[0])
    np.testing.assert_allclose(actual, expected, atol=0.01 if policy == "mixed_float16" else 0.06)


def test_an_unzipped_folder_and_flags_that_are_numbers(with_tensorflow):
    lookup = adapted(layers.IntegerLookup(output_mode="multi_hot"), [3, 4])
    model = randomize(keras.Sequential([keras.Input((2,), dtype="int64"), lookup, layers.Dense(2)]))
    model.save("model.keras")
    model.save(Path.cwd() / "folder", zipped=False)  # At a relative path Keras loses the assets.
    graftwork("convert", "folder", "-o", "unzipped.onnx", "--verify")
    with zipfile.ZipFile("model.keras") as archive:
        text = archive.read("config.json").decode()
    Path("folder/config.json").write_text(
        text.replace('"use_bias": true', '"use_bias": 1')
        .replace("false", "0")
        .replace('"units": 2', '"units": 2.0')
    )
    assert json.loads(Path("folder/config.json").read_text())
    graftwork("convert", "model.keras", "-o", "zipped.onnx")
    graftwork("convert", "folder", "-o", "unzipped.onnx")
    assert Path("zipped.onnx").read_bytes() == Path("unzipped.onnx").read_bytes()


def test_a_user_s_class_with_a_known_name_is_refused_with_the_way_out():
    class LayerScale(layers.Layer):
        def __init__(self, projection_dim, **others):
            super().__init__(**others)

        def call(self, x):
            return -x

    keras.Sequential([keras.Input((2,)), LayerScale(2)]).save("model.keras")
    message = refusal("convert", "model.keras", "-o", "out.onnx")
    assert "custom layer" in message and "model.export" in message


@both_versions
def test_tokens_that_are_bytes_or_look_like_line_ends(k):
    adapted = k.layers.StringLookup()
    adapted.adapt(["a", "a", "a", "b\r", "b\r", ""])
    model = side_by_side(
        k, (1,), [k.layers.StringLookup(vocabulary=[b"a", b"b"]), adapted], "string"
    )
    assert_converts(model, np.array([["a"], ["b"], ["b\r"], [""]], object), **ARCHIVE)


def test_no_texts():
    layer = layers.TextVectorization(vocabulary=["a"], output_sequence_length=2)
    assert_converts(side_by_side(keras, (1,), [layer], "string"), TEXTS[:0], **ARCHIVE)


@both_versions
def test_a_picture_smaller_than_its_crop(k):
    assert_converts(
        side_by_side(k, (None, None, 3), [k.layers.CenterCrop(10, 5)]), PICTURES, **ARCHIVE
    )


def test_keras_2_discretizes_float64_unrounded():
    model = side_by_side(tf_keras, (1,), [tf_keras.layers.Discretization([0.1, 0.7])], "float64")
    assert_converts(model, np.array([[0.1], [0.7]]), **ARCHIVE)


def test_a_vocabulary_past_the_limit_is_refused_and_not_cut():
    layer = layers.StringLookup()
    layer.adapt(["a", "b"])
    side_by_side(keras, (1,), [layer], "string").save("model.keras")
    with zipfile.ZipFile("model.keras") as archive:
        archive.extractall("folder")
    (vocabulary,) = Path("folder").rglob("vocabulary.txt")
    os.truncate(vocabulary, 101 << 20)
    assert "vocabulary.txt of over 100 MiB" in refusal("convert", "folder", "-o", "out.onnx")
