"""Keras 2's tf.* calls between layers, and its own layers."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.support.programs import refusal
from tests.tensorflow.keras_oracle import assert_converts, side_by_side
from tests.tensorflow.operation_cases import ROW, X, after, each, with_itself_turned
from tests.tensorflow.oracle import normal


def images(x):
    return tf.reshape(x, (-1, 4, 2, 3))


def squares(x):
    return x[..., :4]


def boxes(x):
    corners = tf.sigmoid(tf.reshape(x, (3, 6, 4)))
    return tf.concat([corners[..., :2] * 0.4, corners[..., 2:] + 0.3], -1)


def with_factors(use):
    return lambda x: use(*tf.linalg.lu(squares(x)), x)


def labels(x):
    return tf.argmax(x[..., :3], 1, tf.int32)


KERAS_2 = {
    "special functions": [
        *after(
            lambda x: tf.exp(x * 1.5),
            [
                lambda x: tf.math.betainc(x, x[::-1], tf.sigmoid(2 - x[:, ::-1])),
                lambda x: tf.math.log(tf.math.zeta(tf.minimum(x, 9) + 1, x[::-1])),
                lambda x: tf.asinh(tf.math.polygamma(tf.floor(tf.minimum(x, 5)), x[::-1])),
            ],
        ),
        lambda x: tf.asinh(tf.math.zeta(tf.ones_like(x) * 2, tf.round(x) + 2.3)),
        lambda x: tf.bitcast(tf.math.nextafter(x, x[::-1]), tf.int32),
    ],
    "solving": [
        with_factors(lambda both, order, x: [both, order]),
        with_factors(lambda both, order, x: tf.linalg.lu_solve(both, order, x)),
        with_factors(lambda both, order, x: tf.linalg.lu_reconstruct(both, order)),
        with_factors(lambda both, order, x: tf.linalg.lu_matrix_inverse(both, order)),
        lambda x: [
            tf.linalg.expm(squares(x)),
            tf.linalg.lstsq(x, x[..., :2] + 1, 0.1),
            tf.linalg.lstsq(x[..., :2], x),
            tf.linalg.tridiagonal_matmul(x[:, :3, :4], x),
            tf.linalg.tridiagonal_matmul(squares(x), x, "matrix"),
            tf.linalg.tridiagonal_solve(x[:, :3], x[:, 3]),
            tf.linalg.tridiagonal_solve(x[:, :3], x, transpose_rhs=True),
            tf.linalg.tridiagonal_solve([x[:, 0, :3], x[:, 1, :4], x[:, 2, :3]], x, "sequence"),
        ],
    ],
    "windows and frames": [
        *(
            lambda x, name=name, more=more: getattr(tf.signal, name)(tf.shape(x)[0] + more)
            for name in ("hamming_window", "hann_window", "kaiser_window", "vorbis_window")
            for more in (-2, 2, 3)
        ),
        *(
            lambda x, keywords=keywords: [
                tf.signal.mdct(tf.tile(x, [1, 1, 3]), 8, pad_end=True, **keywords),
                tf.signal.inverse_mdct(x, **keywords),
            ]
            for keywords in (
                {},
                {"norm": "ortho", "window_fn": None},
                {"window_fn": tf.signal.kaiser_bessel_derived_window},
            )
        ),
        lambda x: [
            tf.signal.hann_window(tf.shape(x)[1], periodic=False),
            tf.signal.kaiser_bessel_derived_window(tf.shape(x)[2], 4.0),
            tf.signal.frame(x, 4, 3, pad_end=True),
            tf.signal.frame(x, 3, 1, axis=1),
            tf.signal.inverse_stft(tf.signal.stft(x, 3, 1), 3, 2),
            tf.signal.inverse_stft(tf.complex(x, x * x), 12, 5, 10, tf.signal.hamming_window),
            tf.abs(tf.signal.fft(tf.cast(x, tf.complex64))),
        ],
    ],
    "boxes": [
        lambda x: [
            *tf.image.non_max_suppression_padded(boxes(x), x[:, 0], 5, 0.4, -0.5, True),
            *tf.image.non_max_suppression_padded(boxes(x)[1], x[1, 1], 8, 0.3),
            *tf.image.non_max_suppression_padded(boxes(x)[1], x[1, 1], 3, sorted_input=True),
            tf.image.non_max_suppression_overlaps(squares(x)[0], x[1, 0, :4], 3, 0.2),
            tf.image.non_max_suppression_overlaps(squares(x)[2], x[2, 0, :4], 9, 0.9, 0.0),
        ],
        *(
            lambda x, flags=(centered, normalized): tf.image.extract_glimpse(
                x[..., None], [3, 2], x[:, 0, :2], *flags, noise="zero"
            )
            for centered in (False, True)
            for normalized in (False, True)
        ),
    ],
    "labels": [
        lambda x: [
            *tf.nn.collapse_repeated(tf.argmax(x, 1, tf.int32), [6, 3, 0]),
            tf.nn.ctc_loss(labels(x) + 1, x, [2, 1, 3], [4, 3, 4], False),
            tf.nn.ctc_loss(
                labels(x), tf.transpose(x, [1, 0, 2]), [2, 0, 1], [4, 3, 1], True, None, -1
            ),
        ],
    ],
    "lists and sums": [
        lambda x: [
            tf.clip_by_global_norm([x, x[0]], 2.0),
            tf.clip_by_global_norm([x], 99.0),
            tf.identity_n([x, x > 0]),
            tf.tuple([x, x * 2]),
            *tf.math.approx_max_k(x, 2),
            *tf.approx_top_k(x, 1),
            tf.shape_n([x, x[0]]),
            tf.dynamic_stitch([tf.argsort(x[0, 0, :3]), tf.range(3, tf.shape(x)[1])], [x, x[:1]]),
            tf.unravel_index(tf.argmax(x[0], 1, tf.int32), [2, 3]),
            tf.histogram_fixed_width_bins(x, [-1.0, 1.0], 5),
            tf.strided_slice(x, [0, 3, 1], [2, 0, 2], [1, -2, 1], end_mask=2, shrink_axis_mask=4),
            tf.strided_slice(x, [1], [2]),
            tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, [0, 2], x[0, 0, 0])),
        ],
    ],
    "volumes and pools": after(
        images,
        [
            lambda x: [
                *tf.nn.max_pool_with_argmax(x, 2, [1, 2, 1, 1], "SAME"),
                tf.extract_volume_patches(x[..., None], [1, 2, 2, 2, 1], [1, 2, 1, 1, 1], "SAME"),
                tf.conv(x, normal(2, 2, 3, 2), [1, 1, 1, 1], "SAME"),
                tf.nn.batch_norm_with_global_normalization(
                    x, ROW[:3], abs(ROW[3:]), ROW[3:], ROW[:3], 0.1, True
                ),
                tf.nn.depthwise_conv2d_backprop_input(
                    tf.shape(x) * [1, 2, 2, 1], normal(3, 3, 3, 1), x, [1, 2, 2, 1], "SAME"
                ),
            ],
            lambda x: tf.image.ssim_multiscale(
                *[tf.image.resize(y, (13, 18)) for y in (tf.sigmoid(x), tf.sigmoid(x * x + 2 * x))],
                1.0,
                (0.2, 0.3, 0.5),
                3,
            ),
        ],
    ),
    "formulas": [
        *each(tf.math, "bessel_i0 bessel_i1 count_nonzero is_non_decreasing zero_fraction"),
        *after(lambda x: x * 90, each(tf.math, "bessel_i0e bessel_i1e")),
        *after(lambda x: tf.sigmoid(x * 5), each(tf.math, "erfcinv erfinv lbeta ndtri")),
        *each(tf.math, "unsorted_segment_mean unsorted_segment_sqrt_n", [2, 0, 2], 4),
        lambda x: [
            tf.math.is_strictly_increasing(tf.sort(x[0, 0])),
            tf.math.cumulative_logsumexp(x, 1),
            tf.math.cumulative_logsumexp(x, -1, reverse=True),
            tf.math.polyval([2.0, x, -1.0], x),
            tf.math.scalar_mul(3.0, x),
            tf.math.accumulate_n([x, x]),
            tf.math.in_top_k(tf.argmin(x[:, 0], 1), x[:, 1], 3),
            tf.math.confusion_matrix(tf.argmax(x[0]), tf.argmax(x[1]), 4),
        ],
        lambda x: [
            tf.nn.sigmoid_cross_entropy_with_logits(tf.sigmoid(x[::-1]), x),
            tf.nn.weighted_cross_entropy_with_logits(tf.sigmoid(x[::-1]), x, 3.0),
            tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(-x), x),
            tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmin(x, -1), x),
            tf.nn.log_poisson_loss(x * x, x),
        ],
        lambda x: [
            tf.clip_by_norm(x, 2.0, [2]),
            *tf.linalg.normalize(x, axis=1),
            tf.linalg.global_norm([x, x[0]]),
            tf.linalg.cholesky_solve(x[..., :4] + 4, x),
            tf.eye(tf.shape(x)[0], 2),
        ],
        lambda x: [
            tf.bitcast(x, tf.int32),
            tf.rank(x),
            tf.math.bincount(tf.argmax(x, 1, tf.int32)),
            tf.linalg.set_diag(x, x[..., 0] * 2),
            *tf.nn.weighted_moments(x, [1], x * x),
            tf.histogram_fixed_width(x, [-1.0, 1.0], 5),
            tf.broadcast_dynamic_shape(tf.shape(x), [2, 1, 1, 1]),
            tf.scatter_nd(tf.argmax(x[0], 1)[:, None], x[0], [7, 6]),
            *tf.dynamic_partition(x, [1, 0, 1], 2),
            *tf.unique(tf.round(x[0, 0])),
            *tf.unique_with_counts(tf.round(x[0, 0])),
        ],
        lambda x: [
            tf.image.non_max_suppression(x[0, :, :4], x[0, :, 5], 3),
            *tf.image.non_max_suppression_with_scores(x[0, :, :4], x[0, :, 5], 3),
            tf.nn.conv1d_transpose(x, normal(3, 2, 6), [3, 7, 2], 2),
            tf.nn.pool(x, [2], "AVG", padding="SAME"),
        ],
        *after(
            lambda x: tf.sigmoid(tf.concat([tf.reshape(x, (-1, 4, 2, 3))] * 2, 2)),
            [
                *each(
                    tf.image,
                    "image_gradients rgb_to_yiq rgb_to_yuv total_variation yiq_to_rgb yuv_to_rgb",
                ),
                lambda x: [
                    tf.nn.dilation2d(x, normal(3, 2, 3), [1, 1, 2, 1], "SAME", "NHWC", [1] * 4),
                    tf.nn.erosion2d(x, normal(3, 2, 3), [1] * 4, "VALID", "NHWC", [1] * 4),
                    tf.image.adjust_gamma(x, 0.5, 2),
                    tf.image.psnr(x, x * x, 1.0),
                    tf.image.ssim(x, x * x, 1.0, 3),
                    tf.image.resize_with_pad(x[:, :3], 7, 6),
                    tf.nn.atrous_conv2d(x, normal(2, 2, 3, 2), 2, "SAME"),
                    tf.nn.conv2d_transpose(x, normal(3, 3, 2, 3), [3, 7, 8, 2], 2),
                ],
            ],
        ),
    ],
    "arguments that decide a default or a type": [
        *each(tf.nn, "avg_pool1d max_pool1d", 2, None, "VALID"),
        lambda x: [tf.range(1, tf.reduce_max(x) + 2), tf.where(x > 0), x[x > 0]],
        lambda x: [
            tf.one_hot(tf.argmax(x, 1), 4, True, False),
            tf.one_hot(tf.argmax(x, 1), 4, off_value=-1),
        ],
        lambda x: tf.abs(tf.signal.stft(x, 4, 2, window_fn=None)),
        lambda x: tf.abs(tf.signal.stft(x, 3, 2, pad_end=True)),
        lambda x: tf.abs(tf.signal.stft(x, 3, 4, window_fn=tf.signal.hamming_window, pad_end=True)),
    ],
    "signals": [
        *each(tf.signal, "dct fftshift idct ifftshift mfccs_from_log_mel_spectrograms"),
        *each(tf.signal, "dct idct", norm="ortho"),
        lambda x: [tf.signal.overlap_and_add(x, 4), tf.abs(tf.signal.stft(x, 3, 2))],
        *after(
            lambda x: tf.complex(x, x * x),
            [
                *each(tf.math, "abs angle imag real"),
                *[
                    lambda z, transform=transform: tf.math.imag(transform(z))
                    for transform in each(tf.signal, "fft fft2d ifft ifft2d")
                ],
            ],
        ),
    ],
    "elements": [
        *each(
            tf.math,
            """abs asinh atan ceil cos cosh erf erfc exp expm1 floor is_finite is_inf is_nan
            log_sigmoid negative reciprocal rint round sigmoid sign sin sinh softplus square tan
            tanh""",
        ),
        *each(tf.nn, "elu gelu leaky_relu log_softmax relu relu6 selu silu softmax softsign"),
        *after(tf.tanh, each(tf.math, "acos asin atanh")),
        *after(lambda x: tf.abs(x) + 1, each(tf.math, "acosh lgamma log log1p rsqrt sqrt")),
        *with_itself_turned(
            tf.math,
            """add atan2 divide divide_no_nan equal floordiv floormod greater greater_equal less
            less_equal maximum minimum multiply multiply_no_nan not_equal squared_difference
            subtract truediv xdivy""",
        ),
        *after(tf.abs, with_itself_turned(tf.math, "igamma pow xlogy")),
        lambda x: [
            x // 0.3,
            x % 0.3,
            2 - x,
            (x > 0) ^ (x < 1),
            ~(x > 0),
            tf.identity(x),
            tf.stop_gradient(x),
        ],
        lambda x: [
            tf.where(x > 0, x, 0.0),
            tf.clip_by_value(x, -0.5, 1),
            tf.add_n([x, x, x]),
            tf.nn.bias_add(x, ROW),
            tf.nn.leaky_relu(x, 0.4),
        ],
    ],
    "reductions": [
        *(
            function
            for keywords in ({}, {"axis": [0, -1], "keepdims": True})
            for function in each(
                tf.math,
                """reduce_euclidean_norm reduce_logsumexp reduce_max reduce_mean reduce_min
                reduce_prod reduce_std reduce_sum reduce_variance""",
                **keywords,
            )
        ),
        *each(tf, "argmax argmin argsort cumsum norm sort"),
        *each(tf.math, "argmax cumprod l2_normalize", axis=1),
        lambda x: [
            *tf.math.top_k(x, 2),
            *tf.nn.moments(x, [1]),
            tf.sort(x, 1, "DESCENDING"),
            tf.cumsum(x, 1, True, True),
            tf.norm(x, 1, -1),
        ],
        lambda x: [
            tf.reduce_all(x > -2, 1),
            tf.argmax(x, -1, tf.int32),
            tf.math.unsorted_segment_sum(x, [1, 0, 1], 2),
        ],
    ],
    "shapes": [
        lambda x: [
            tf.reshape(x, (tf.shape(x)[0], -1, 2)),
            x[:, : tf.shape(x)[0]],
            tf.size(x),
            tf.ensure_shape(x, [None, 4, 6]),
        ],
        lambda x: [
            tf.range(tf.shape(x)[0]),
            tf.range(1, tf.shape(x)[2], 2),
            tf.fill(tf.shape(x), 2.0),
            tf.zeros([tf.shape(x)[0], 2]),
            tf.ones(tf.shape(x)),
        ],
        lambda x: [
            *tf.split(x, 3, -1),
            *tf.split(x, [1, -1], 1),
            *tf.unstack(x, axis=1),
            tf.stack([x, x], 1),
            tf.concat([x, x], -1),
        ],
        lambda x: [
            tf.tile(x, [1, 2, 1]),
            tf.repeat(x, 2, 1),
            tf.roll(x, 1, 2),
            tf.reverse(x, [1]),
            tf.broadcast_to(x[:1], [2, 4, 6]),
        ],
        lambda x: [
            tf.pad(x, [[0, 0], [1, 2], [0, 1]]),
            tf.pad(x, [[0, 0], [1, 2], [0, 1]], "REFLECT"),
            tf.slice(x, [0, 1, 2], [-1, 2, 3]),
        ],
        lambda x: [
            tf.gather(x, [2, 0], axis=1),
            tf.gather(x, tf.argmax(x[..., 0], 1), batch_dims=1),
            tf.gather_nd(x, [[1, 2]]),
            tf.one_hot(tf.argmax(x, 1), 4),
        ],
        lambda x: [
            tf.nn.depth_to_space(tf.reshape(x, (-1, 2, 3, 4)), 2),
            tf.nn.space_to_depth(x[..., None], 2),
        ],
    ],
    "wrappers": [
        *each(tf.math, "segment_max segment_mean segment_min segment_prod segment_sum", [0, 0, 1]),
        *each(
            tf,
            """tensor_scatter_nd_add tensor_scatter_nd_max tensor_scatter_nd_min
            tensor_scatter_nd_sub""",
            [[1, 2]],
            ROW[None],
        ),
        *after(
            tf.abs,
            [
                *each(tf.math, "digamma reciprocal_no_nan"),
                *with_itself_turned(tf.math, "igammac xlog1py"),
            ],
        ),
        *after(lambda x: tf.cast(x * 9, tf.int32), each(tf, "truncatediv truncatemod", 4)),
        *each(tf.nn, "avg_pool1d max_pool1d", 2, 1, "SAME"),
        lambda x: [
            tf.nn.l2_loss(x),
            tf.nn.crelu(x),
            tf.nn.batch_normalization(x, ROW, abs(ROW), None, -ROW, 0.1),
            tf.linalg.matvec(x, x[:, 0]),
            tf.linalg.adjoint(x),
        ],
        lambda x: [
            tf.reverse_sequence(x, [1, 4, 2], 1),
            tf.sequence_mask(tf.argmax(x, 1), 3),
            tf.sequence_mask(tf.argmax(x, 1)),
            tf.boolean_mask(x, x[..., 0] > 0),
        ],
        lambda x: [
            tf.nn.embedding_lookup(x, [2, 0]),
            tf.linspace(x, -x, 3),
            tf.linalg.tensor_diag_part(tf.linalg.tensor_diag(x[0])),
            tf.math.invert_permutation(tf.argsort(x[0, 0])),
        ],
        lambda x: tf.batch_to_space(tf.space_to_batch_nd(x, [3], [[1, 1]]), [3], [[0, 1]]),
        *after(
            lambda x: tf.sigmoid(tf.reshape(x, (-1, 4, 6, 3))),
            [
                *each(
                    tf.image,
                    "adjust_brightness adjust_contrast adjust_hue adjust_saturation central_crop",
                    0.4,
                ),
                *each(tf.image, "per_image_standardization rot90 sobel_edges transpose"),
                lambda x: [
                    tf.image.crop_to_bounding_box(x, 1, 2, 2, 3),
                    tf.image.pad_to_bounding_box(x, 1, 2, 7, 8),
                    tf.image.resize_with_crop_or_pad(x, 7, 3),
                    tf.image.grayscale_to_rgb(x[..., :1]),
                ],
                lambda x: [
                    tf.image.convert_image_dtype(
                        tf.image.convert_image_dtype(x, tf.uint8), tf.float32
                    ),
                    tf.image.crop_and_resize(x, [[0.1, 0.2, 0.9, 0.7]], [0], [2, 2]),
                ],
                lambda x: [
                    tf.nn.local_response_normalization(x, 1, 2, 0.5, 0.75),
                    tf.nn.separable_conv2d(
                        x, normal(2, 2, 3, 2), normal(1, 1, 6, 2), [1, 1, 1, 1], "SAME"
                    ),
                ],
            ],
        ),
        lambda x: list(tf.image.combined_non_max_suppression(x[:, :, None, :4], x[..., 4:], 2, 3)),
    ],
    "matrices and layers": [
        *after(
            lambda x: tf.matmul(x, x, transpose_b=True) + np.eye(4, dtype=np.float32),
            each(tf.linalg, "cholesky det diag_part inv logdet matrix_transpose trace"),
        ),
        lambda x: [
            tf.tensordot(x, x, [[2], [2]]),
            tf.linalg.solve(x[..., :4] + 3 * np.eye(4, dtype=np.float32), x, adjoint=True),
            tf.linalg.triangular_solve(x[..., :4] + 4, x, adjoint=True),
            tf.linalg.band_part(x, 1, 0),
            tf.linalg.diag(x),
            tf.signal.frame(x, 3, 2),
            tf.nn.conv1d(x, normal(2, 6, 3), 2, "SAME"),
        ],
        *after(
            lambda x: tf.reshape(x, (-1, 4, 2, 3)),
            [
                *after(
                    tf.sigmoid,
                    each(
                        tf.image,
                        "flip_left_right flip_up_down hsv_to_rgb rgb_to_grayscale rgb_to_hsv",
                    ),
                ),
                *each(tf.nn, "avg_pool avg_pool2d max_pool max_pool2d", 2, [1, 2, 1, 1], "SAME"),
                *each(tf.nn, "conv2d depthwise_conv2d", normal(2, 2, 3, 2), [1, 1, 1, 1], "VALID"),
                lambda x: [
                    tf.image.resize(x, (5, 3)),
                    tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest"),
                    tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID"),
                ],
            ],
        ),
    ],
}


@pytest.mark.parametrize("group", KERAS_2)
def test_keras_2(group):
    assert_converts(side_by_side(tf_keras, (4, 6), KERAS_2[group]), X, suffixes=[".h5"])


@pytest.mark.parametrize("use", [lambda z: z, lambda z: tf.math.real(z * z)])
def test_an_imaginary_part_is_never_dropped(use):
    side_by_side(tf_keras, (4, 6), [lambda x: use(tf.complex(x, x))]).save("model.h5")
    assert "complex" in refusal("convert", "model.h5", "-o", "out.onnx")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: tf.extract_volume_patches(x, [1] * 5, [1, 1, 1, 3, 1], "SAME"), "stride far"),
        (
            lambda x: tf.image.non_max_suppression_padded(x[0, 0, 0], x[0, 0, 0, :, 0], 2, 0.0),
            "iou",
        ),
    ],
)
def test_what_tensorflow_computes_against_its_definition_is_refused(call, cause):
    side_by_side(tf_keras, (1, 1, 6, 4), [call]).save("model.h5")
    assert cause in refusal("convert", "model.h5", "-o", "out.onnx")


def test_locally_connected_layers():
    layers = [
        tf_keras.layers.LocallyConnected1D(3, 2, strides=2, activation="tanh"),
        lambda x: tf_keras.layers.LocallyConnected2D(2, (2, 3), (1, 2))(tf.stack([x, -x], -1)),
    ]
    assert_converts(side_by_side(tf_keras, (4, 6), layers), X, suffixes=[".h5"])
