"""Operators on images, and fake quantization, against TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.conversion import assert_converts, count_operators, refusal_of
from tests.tensorflow.oracle import normal

raw = tf.raw_ops
fixed_and_dynamic = pytest.mark.parametrize("dynamic", [False, True])
PIXEL_MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


@fixed_and_dynamic
def test_resizing(dynamic):
    def cases(x, computed):
        sizes = [(12, 42), (1, 3), (9, 5), (6, 14), (246, 4), computed]
        for size, mode in itertools.product(sizes, PIXEL_MODES):
            for resize in (raw.ResizeBilinear, raw.ResizeNearestNeighbor, raw.ResizeBicubic):
                yield resize(images=x, size=size, **mode)
            if "half_pixel_centers" not in mode:
                yield raw.ResizeArea(images=x, size=size, **mode)
        for resize in (raw.ResizeBilinear, raw.ResizeNearestNeighbor, raw.ResizeArea):
            yield resize(images=tf.cast(abs(x) * 40, tf.uint8), size=(12, 28))

    assert_converts(cases, normal(2, 6, 14, 3), np.int32([11, 21]), dynamic=dynamic)


def test_upsampling_is_one_resize():
    model = assert_converts(
        lambda x: tf.image.resize(x, (8, 15), "nearest"), normal(2, 4, 5, 3), dynamic=[0], opset=13
    )
    assert count_operators(model) == {"Resize": 1, "Transpose": 2}


@fixed_and_dynamic
def test_crops(dynamic):
    def cases(x, boxes, owners):
        for size, method in itertools.product([(5, 9), (1, 2), (3, 1)], ["bilinear", "nearest"]):
            yield tf.image.crop_and_resize(x, boxes, owners, size, method, -3)
        yield tf.image.crop_and_resize(tf.cast(x * 9, tf.int32), boxes, owners, tf.shape(x)[:2])
        yield tf.image.crop_and_resize(x, boxes[:0], owners[:0], (2, 2))

    boxes = np.float32([[0, 0, 1, 1], [0.8, 0.1, 0.2, 0.7], [-0.3, 0.5, 0.6, 1.4]])
    assert_converts(cases, normal(2, 7, 5, 3), boxes, np.int32([1, 0, 1]), dynamic=dynamic)


@fixed_and_dynamic
def test_patches(dynamic):
    def cases(x):
        windows = [(2, 3), (1, 1), (4, 2)]
        for *lists, padding in itertools.product(
            windows, windows, [(1, 1), (2, 3)], ["SAME", "VALID"]
        ):
            yield tf.image.extract_patches(x, *([1, *each, 1] for each in lists), padding)

    assert_converts(cases, normal(2, 8, 7, 3), dynamic=dynamic)


@fixed_and_dynamic
def test_suppression(dynamic):
    def cases(boxes, scores, most):
        given = {"boxes": boxes, "scores": scores, "max_output_size": most}
        yield raw.NonMaxSuppression(**given)
        for overlap in (0.0, 0.25, 0.5, 1.0):
            yield raw.NonMaxSuppressionV2(**given, iou_threshold=overlap)
        given |= {"iou_threshold": 0.3, "score_threshold": 0.0}
        yield raw.NonMaxSuppressionV3(**given)
        for is_padded in (False, True):
            given["pad_to_max_output_size"] = is_padded
            yield from raw.NonMaxSuppressionV4(**given)
            yield from raw.NonMaxSuppressionV5(**given, soft_nms_sigma=0.0)
        yield tf.image.non_max_suppression(boxes, scores, 0)
        yield tf.image.non_max_suppression(boxes, scores, 3)
        yield tf.image.non_max_suppression(boxes[:0], scores[:0], 3)

    # Whole numbers give ties, overlaps at the threshold, and boxes that are flipped or flat.
    boxes, scores = np.round(normal(80, 4) * 1.5), np.round(normal(80, seed=1) * 2)
    assert_converts(cases, boxes, scores, np.int32(70), dynamic=dynamic)


def test_soft_suppression_is_refused():
    def suppress(boxes, scores):
        return tf.image.non_max_suppression_with_scores(boxes, scores, 2, soft_nms_sigma=0.5)

    assert "soft_nms_sigma" in refusal_of(suppress, normal(3, 4), normal(3))


@fixed_and_dynamic
def test_colors(dynamic):
    def cases(x):
        for pixels in (x, tf.round(x), tf.sigmoid(x)):
            yield tf.image.rgb_to_hsv(pixels)
            yield tf.image.hsv_to_rgb(pixels)
            for amount in (-0.7, 0.2, 1.0):
                yield raw.AdjustHue(images=pixels, delta=amount)
                yield raw.AdjustSaturation(images=pixels, scale=amount * 2)
            yield raw.AdjustContrastv2(images=pixels, contrast_factor=1.7)
        yield tf.image.rgb_to_hsv(tf.cast(x[0, 0, 0], tf.float64))

    assert_converts(cases, normal(2, 5, 4, 3), dynamic=dynamic)


def test_fake_quantization():
    def cases(x, lows, highs):
        quantization = tf.quantization
        yield quantization.fake_quant_with_min_max_args(x)
        for options in itertools.product([2, 8, 13], [False, True]):
            yield quantization.fake_quant_with_min_max_args(x, -0.7, 2.3, *options)
            yield quantization.fake_quant_with_min_max_vars(x, lows[0], highs[0], *options)
            yield quantization.fake_quant_with_min_max_vars_per_channel(x, lows, highs, *options)
        yield quantization.fake_quant_with_min_max_vars(x, 0.0, 0.0)

    # Many of these are half way between two levels.
    x = np.arange(-200, 200, dtype=np.float32).repeat(5).reshape(2, -1, 5) / 40
    lows, highs = np.float32([[-1.5, 0, 0.5, -4, -6.375], [1.5, 0, 3, -1, 6.375]])
    assert_converts(cases, x, lows, highs, dynamic=True, tolerance=1e-6)
