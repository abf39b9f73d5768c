"""Spectra, tables, strings, boxes and bits."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.programs import refusal
from tests.tensorflow.conversion import assert_converts, convert, refusal_of
from tests.tensorflow.oracle import assert_close, normal


@pytest.mark.parametrize("dynamic", [False, (0,)])
def test_fourier_transforms(dynamic):
    def compute(x):
        spectrum = tf.signal.stft(x, 50, 20)
        yield from (
            tf.abs(spectrum),
            tf.math.real(spectrum[:, 1:]),
            tf.math.imag(tf.transpose(spectrum)),
        )
        yield tf.signal.mfccs_from_log_mel_spectrograms(tf.abs(spectrum))
        yield (
            tf.signal.irfft(
                tf.signal.rfft(x, [99]) * tf.math.conj(tf.signal.rfft(x[::-1], [99])), [99]
            )
            / 99
        )
        yield tf.math.angle(tf.signal.ifft(tf.signal.fft(tf.complex(x, 2 * x[::-1]))))
        yield tf.math.imag(tf.exp(spectrum / (30 - 20j)))
        yield tf.signal.inverse_stft(spectrum, 50, 20)
        yield tf.abs(tf.signal.rfft(x, [4096]))

    assert_converts(compute, normal(2, 210), dynamic=dynamic, tolerance=3e-4)


def test_complex_numbers_that_cannot_be_followed_are_refused():
    assert "complex" in refusal_of(lambda x: tf.abs(tf.sqrt(tf.signal.rfft(x))), normal(8))
    assert "no counterpart" in refusal_of(tf.signal.rfft, normal(8))


@pytest.mark.parametrize("dynamic", [False, (0,)])
def test_spectrograms_and_cepstra(dynamic):
    def compute(x):
        power = tf.raw_ops.AudioSpectrogram(
            input=x, window_size=480, stride=160, magnitude_squared=True
        )
        yield tf.raw_ops.AudioSpectrogram(input=x, window_size=64, stride=100)
        yield tf.raw_ops.Mfcc(spectrogram=power, sample_rate=16000)
        yield tf.raw_ops.Mfcc(
            spectrogram=power,
            sample_rate=8000,
            lower_frequency_limit=300,
            upper_frequency_limit=3000,
            filterbank_channel_count=10,
            dct_coefficient_count=10,
        )

    assert_converts(compute, normal(1500, 2), dynamic=dynamic)


@pytest.mark.parametrize("sets", [1, 3])
@pytest.mark.parametrize("dynamic", [False, (0,)])
def test_suppression_in_each_class(sets, dynamic):
    rng = np.random.default_rng(0)
    corners = rng.random((2, 20, sets, 2), np.float32)

    def compute(boxes, scores):
        yield from tf.image.combined_non_max_suppression(boxes, scores, 4, 7, 0.3)
        yield from tf.image.combined_non_max_suppression(
            boxes, scores, 2, 99, 0.5, 0.9, True, False
        )
        yield from tf.image.combined_non_max_suppression(boxes, scores, 2, 99, 0.5, 2.0)

    boxes = np.concatenate([corners - 0.3, corners + 0.3], -1)
    scores = rng.random((2, 20, 3), np.float32)
    assert_converts(compute, boxes, scores, dynamic=dynamic)
    assert_converts(compute, boxes[:, :0], scores[:, :0], dynamic=(1,))


@pytest.mark.parametrize("dynamic", [False, True])
def test_scaling_and_translating(dynamic):
    def compute(x):
        for kernel in (
            "lanczos1",
            "lanczos3",
            "gaussian",
            "box",
            "triangle",
            "keyscubic",
            "mitchellcubic",
        ):
            for antialias in (False, True):
                yield tf.raw_ops.ScaleAndTranslate(
                    images=x,
                    size=[6, 11],
                    scale=[0.43, 1.7],
                    translation=[1.2, -2.1],
                    kernel_type=kernel,
                    antialias=antialias,
                )

    assert_converts(compute, normal(2, 9, 8, 3), dynamic=dynamic)


@pytest.mark.parametrize(
    ("floats", "integers"), [(np.float16, np.int16), (np.float32, np.int32), (np.float64, np.int64)]
)
def test_the_bits_of_floats(floats, integers):
    limits = np.iinfo(integers)
    codes = np.random.default_rng(0).integers(limits.min, limits.max, 5000, integers)
    edges = np.array(
        [0, -0.0, 1, -2, np.inf, -np.inf, np.finfo(floats).tiny, np.finfo(floats).max], floats
    )
    values = np.concatenate([codes.view(floats), edges, np.nextafter(edges, floats(0))])
    values = values[
        ~np.isnan(values)
        & ((abs(values) >= np.finfo(floats).tiny) | (values == 0) | (floats != np.float64))
    ]

    def compute(x, bits):
        return tf.bitcast(x, integers), tf.bitcast(x, tf.uint8), tf.bitcast(bits, floats)

    assert_converts(compute, values, values.view(integers), tolerance=0)


def test_incomplete_gamma():
    def compute(a, x):
        return tf.math.igamma(a, x), tf.math.igammac(a, x)

    assert_converts(
        compute,
        np.float64([[0.01], [0.5], [3], [900]]),
        np.float64([0, 1e-4, 2, 40, 880, 1e9]),
        tolerance=1e-9,
    )


def assert_module_converts(function, x, **held):
    module = tf.Module()
    module.held = held
    module.serve = tf.function(
        function, input_signature=[tf.TensorSpec([None] * x.ndim, tf.as_dtype(x.dtype))]
    )
    tf.saved_model.save(module, "saved", signatures=module.serve)
    _, actual = convert("saved", inputs=[x])
    expected = [each.numpy() for each in module.serve(x)]
    assert_close(
        actual, [np.vectorize(bytes.decode, "O")(y) if y.dtype == object else y for y in expected]
    )


def test_tables_from_constants_and_from_files():
    Path("words.txt").write_bytes("a\t7\r\nGrüße\t-2\r\n".encode())
    files = [
        (tf.string, 0, tf.int64, 1),
        (tf.string, -2, tf.int64, -1),
        (tf.int64, -1, tf.string, 0),
    ]
    starts = [tf.lookup.TextFileInitializer("words.txt", *each) for each in files]
    starts.append(tf.lookup.KeyValueTensorInitializer(["b", "a"], [0.5, 1.5]))
    tables = [
        tf.lookup.StaticHashTable(*each) for each in zip(starts, (1, 0, "?", -1.0), strict=True)
    ]

    def compute(words):
        numbers = [tables[index].lookup(words) for index in (0, 1, 3)]
        return *numbers, tables[2].lookup(numbers[0]), tables[0].size()

    assert_module_converts(
        compute, np.array([["a", "b"], ["Grüße", "a\t7"]], object), tables=tables
    )


def test_strings():
    def compute(texts):
        clean = tf.strings.regex_replace(tf.strings.lower(texts), "<br />", " ")
        clean = tf.strings.regex_replace(clean, "[¿0-3\\]]", "_")
        pairs = tf.strings.ngrams(tf.strings.split(clean), [2, 1], "+")
        return (
            clean,
            tf.strings.upper(texts),
            pairs.to_tensor("-"),
            tf.strings.split(texts, ",").to_tensor(shape=[5, 2]),
        )

    assert_module_converts(compute, np.array(["¿É One<br />two 1,4]", "", " x\ty, "], object))
    assert "neither plain text" in refusal_of(
        lambda x: tf.strings.regex_replace(x, "a+", ""), [b"a"], opset=20
    )


def test_an_export_with_live_augmentation_names_the_cure():
    keras.Sequential([keras.Input((4, 4, 3)), keras.layers.RandomFlip()]).export(
        "saved", verbose=False
    )
    assert "training=False" in refusal("convert", "saved", "-o", "out.onnx")
