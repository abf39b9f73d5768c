"""keras.ops and tf.* between layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import ops

from tests.support.programs import refusal
from tests.tensorflow.keras_oracle import assert_converts, side_by_side
from tests.tensorflow.oracle import normal

X = normal(3, 4, 6)
ROW = np.float32([0.5, -1, 2, 0, 1, -3])
CORNERS = np.float32([[0, 0], [5, 0], [0, 3], [5, 3]])
INTEGERS = np.random.default_rng(0).integers(-9, 9, (3, 4, 6), np.int32)


def each(module, names, *arguments, **keywords):
    return [
        lambda x, name=name: getattr(module, name)(x, *arguments, **keywords)
        for name in names.split()
    ]


def after(first, functions):
    return [lambda x, function=function: function(first(x)) for function in functions]


def with_itself_turned(module, names):
    return [lambda x, name=name: getattr(module, name)(x, x[:, ::-1]) for name in names.split()]


def with_nan(x):
    return ops.where(x > 0.6, np.float32("nan"), x)


def square_matrices(x):
    return ops.matmul(x, ops.swapaxes(x, 1, 2)) + np.eye(4, dtype=np.float32)


KERAS_3 = {
    "elements": [
        *each(
            ops,
            """abs absolute angle arcsinh arctan cbrt ceil conj conjugate copy cos cosh deg2rad
            erf erfc exp exp2 expm1 fabs floor imag isfinite isinf isnan isneginf isposinf isreal
            logical_not negative rad2deg real reciprocal round sign signbit sin sinc sinh square
            stop_gradient tan tanh trunc""",
        ),
        *after(ops.tanh, each(ops, "arccos arcsin arctanh")),
        *after(
            lambda x: ops.abs(x) + 1, each(ops, "arccosh lgamma log log10 log1p log2 rsqrt sqrt")
        ),
        *with_itself_turned(
            ops,
            """add allclose arctan2 copysign divide divide_no_nan equal floor_divide fmax fmin
            fmod greater greater_equal heaviside hypot isclose less less_equal logaddexp
            logaddexp2 logical_and logical_or logical_xor maximum minimum mod multiply not_equal
            subtract true_divide""",
        ),
        *after(ops.abs, with_itself_turned(ops, "float_power gammainc power")),
        *each(ops, "add maximum greater", ROW),
        lambda x: [
            2 - x,
            2 / x,
            2**x,
            ops.round(x, 1),
            ops.clip(x, -0.5, 1),
            ops.ldexp(x, np.int32([3])),
        ],
        lambda x: [
            ops.where(x > 0, x, 0),
            ops.where(x > 0, 1, 2.5),
            ops.select([x > 1, x < 0], [x, -x], 7),
        ],
        lambda x: [
            ops.nan_to_num(with_nan(x), 2),
            ops.cast(x, "int32"),
            ops.saturate_cast(x * 200, "uint8"),
        ],
        lambda x: ops.cast(ops.cast(x, "float16"), "float32"),
    ],
    "activations": [
        *each(
            ops,
            """celu elu gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu
            log_sigmoid log_softmax relu relu6 selu sigmoid silu soft_shrink softmax softplus
            softsign sparse_plus sparse_sigmoid sparsemax squareplus tanh_shrink""",
        ),
        *each(ops, "celu elu hard_shrink leaky_relu soft_shrink squareplus", 0.7),
        *each(ops, "glu log_softmax softmax sparsemax", 1),
        lambda x: [ops.threshold(x, 0.2, -1.0), ops.gelu(x, False)],
    ],
    "reductions": [
        *(
            function
            for keywords in ({}, {"axis": 1}, {"axis": (0, -1), "keepdims": True})
            for function in [
                *each(
                    ops,
                    "all amax amin any logsumexp max mean median min prod ptp std sum var",
                    **keywords,
                ),
                *after(
                    with_nan,
                    each(ops, "nanmax nanmean nanmin nanprod nanstd nansum nanvar", **keywords),
                ),
            ]
        ),
        *each(
            ops,
            "argmax argmin argsort average count_nonzero cumprod cumsum diff norm normalize sort",
            axis=1,
        ),
        *each(ops, "argmax argsort average cumsum diff normalize sort"),
        *after(with_nan, each(ops, "nanargmax nanargmin nancumprod nancumsum", axis=-1)),
        *each(ops, "quantile", [0.1, 0.7], 2),
        lambda x: [
            ops.percentile(x, 30, (1, 2), keepdims=True),
            ops.argmax(x, -1, keepdims=True),
            ops.max(x, 1, initial=0.5),
        ],
        lambda x: [
            *ops.top_k(x, 2),
            *ops.moments(x, [1]),
            ops.average(x, 2, abs(ROW)),
            ops.diff(x, 2),
        ],
        lambda x: [
            ops.norm(x, 1, -1),
            ops.norm(x, np.inf, 1),
            ops.norm(x, "fro", (1, 2)),
            ops.normalize(x, order=1),
        ],
        lambda x: [ops.digitize(x, np.sort(ROW)), ops.searchsorted(np.sort(ROW), x, "right")],
        lambda x: ops.in_top_k(ops.argmax(x[:, 0], -1), x[:, 1], 3),
        *each(ops, "segment_max segment_min segment_prod segment_sum", np.int32([1, 0, 1]), 2),
    ],
    "shapes": [
        *each(ops, "flip fliplr flipud ones_like ravel transpose zeros_like"),
        *each(ops, "expand_dims flip repeat roll rot90 tile", 2),
        *each(ops, "dsplit hsplit", 2),
        *after(lambda x: [x, -x], each(ops, "concatenate dstack hstack stack vstack")),
        *after(lambda x: [x[:, 0, 0], x[:, 1, 1]], each(ops, "column_stack dstack vstack")),
        lambda x: [
            ops.append(x, x),
            ops.append(x, x, 1),
            ops.stack([x, x], -1),
            ops.squeeze(x[:, :1], 1),
        ],
        lambda x: [
            *ops.split(x, 3, -1),
            *ops.split(x, [1, 5], 2),
            *ops.array_split(x, 4, 2),
            *ops.unstack(x, axis=1),
        ],
        lambda x: [
            ops.moveaxis(x, (0, 1), (2, 0)),
            ops.swapaxes(x, 0, -1),
            ops.rot90(x, -1, (1, 2)),
            ops.roll(x, (1, -2), (1, 2)),
        ],
        lambda x: [
            ops.repeat(x, 2, 1),
            ops.repeat(x, [1, 0, 2, 3], 1),
            ops.tile(x, (1, 2, 1)),
            ops.reshape(x, (-1, 8)),
        ],
        lambda x: [
            ops.pad(x, ((0, 0), (1, 2), (2, 0)), mode)
            for mode in ("constant", "reflect", "symmetric")
        ],
        lambda x: [
            ops.pad(x, ((0, 0), (1, 1), (0, 0)), constant_values=2),
            ops.broadcast_to(x[:1, :], (2, 4, 6)),
        ],
        lambda x: [
            ops.take(x, np.int32([[0, -1]]), 1),
            ops.take(x, 7),
            ops.take_along_axis(x, ops.argmax(x[..., :1], 1, True), 1),
        ],
        lambda x: [
            ops.slice(x, (0, 1, 2), (2, 2, 3)),
            ops.slice_update(x, (0, 1, 2), x[:, :2, :3] * 2),
            ops.full_like(x, 3),
        ],
        lambda x: [
            ops.scatter_update(x, np.int32([[1, 2]]), x[0, :1]),
            ops.scatter(np.int32([[2], [0]]), x[0, 0, :2], (4,)),
        ],
        lambda x: [
            ops.one_hot(ops.argmax(x, 1), 3),
            ops.one_hot(ops.argmax(x, 1), 4, 1, "int32"),
            ops.multi_hot(ops.argmax(x, 1), 5),
        ],
        lambda x: ops.rearrange(x[0], "(a b) c -> b (c a)", a=2),
        lambda x: [*ops.meshgrid(x[0, 0], x[0, :, 0]), x[..., 1:5:2], x[:, -1, None]],
        lambda x: [
            ops.depth_to_space(ops.reshape(x, (-1, 2, 3, 4)), 2),
            ops.space_to_depth(x[..., None], 2),
        ],
    ],
    "matrices": [
        *each(ops, "dot matmul", normal(6, 2)),
        *each(ops, "inner outer", ROW),
        *each(ops, "tril triu", 1),
        *each(ops, "diagonal trace", 1, 2, 1),
        *after(square_matrices, each(ops, "cholesky det inv logdet")),
        *after(
            square_matrices,
            [
                lambda x: ops.solve(x, x[..., :2] + 1),
                lambda x: ops.solve_triangular(x, x),
                lambda x: ops.linalg.matrix_power(x / 9, 3),
            ],
        ),
        lambda x: [
            ops.einsum("bij,bkj->bik", x, x),
            ops.tensordot(x, x, ((1, 2), (1, 2))),
            ops.tensordot(x, normal(6, 2), 1),
            ops.vdot(x, x),
        ],
        lambda x: [
            ops.diag(x[0], 1),
            ops.diag(x[0, 0], -1),
            ops.diagflat(x[0, :2, :2]),
            ops.cross(x[..., :3], x[..., 3:]),
            ops.cdist(x, x + 1),
        ],
    ],
    "statistics": [
        *after(
            with_nan,
            [
                *each(ops, "nanmedian", 2),
                *each(ops, "nanquantile", [0.1, 0.7], 2),
                *each(ops, "nanpercentile", 30, 2, keepdims=True),
            ],
        ),
        *(
            lambda x, name=name, flag=flag: getattr(ops, name)(
                ops.sigmoid(-x), ops.sigmoid(x) * 0.9, flag
            )
            for name in ("binary_crossentropy", "categorical_crossentropy")
            for flag in (False, True)
        ),
        *(
            lambda x, flag=flag: ops.sparse_categorical_crossentropy(
                ops.argmin(x, -1), ops.abs(x) / 4, flag
            )
            for flag in (False, True)
        ),
        lambda x: [
            ops.cov(x[0]),
            ops.cov(x[0, 0]),
            ops.corrcoef(x[0]),
            ops.psnr(x[0], x[1], 3.0),
            ops.trapezoid(x, dx=0.5, axis=1),
            ops.trapezoid(x, ROW.tolist()),
        ],
        *(
            lambda x, mode=mode: [
                ops.correlate(x[0, 0], x[1, :, 0], mode),
                ops.correlate(x[1, :, 0], x[0, 0], mode),
            ]
            for mode in ("valid", "same", "full")
        ),
        lambda x: [
            ops.bincount(ops.argmax(x[0], 0), minlength=7),
            ops.bincount(ops.argmax(x, 1)),
            *ops.histogram(x[0, 0], 3),
            *ops.histogram(x[0, 0], 2, (0.0, 1.0)),
        ],
        lambda x: [
            ops.linspace(x, x * 2, 4, axis=-1),
            ops.logspace(x[0], x[1], 3, False, 2),
            ops.geomspace(x[0], 3 * x[0], 3),
        ],
        lambda x: [
            ops.kron(x[0], x[1, 0]),
            ops.vander(x[0, 0], 3),
            *ops.slogdet(x[..., :4]),
            ops.linalg.cholesky_inverse(ops.cholesky(square_matrices(x))),
        ],
        lambda x: [ops.nonzero(x > 1), *ops.unravel_index(ops.argmax(x, -1), (2, 3))],
    ],
    "images": after(
        lambda x: ops.reshape(x, (-1, 4, 6, 3)),
        [
            *(
                lambda x, how=(method, mode): ops.image.affine_transform(
                    x, np.float32([1.7, 0.4, -6.2, -0.9, 2.3, 0.6, 0.01, 0]), *how, 2.0
                )
                for method in ("bilinear", "nearest")
                for mode in ("constant", "nearest", "reflect", "wrap")
            ),
            lambda x: [
                ops.image.gaussian_blur(x, (3, 2), (0.7, 2.0)),
                ops.image.sobel_edges(x),
                ops.conv_transpose(x, normal(3, 2, 4, 3), 2, "same"),
            ],
            lambda x: [ops.unfold(x, (2, 3), 1, 1, 2), ops.fold(ops.unfold(x, 2), (6, 3), 2)],
            lambda x: ops.istft((x, x * x), 3, 1, 4),
            lambda x: ops.istft((x, x * x), 4, 2, 4, 9, None, False),
        ],
    ),
    "layers": [
        *each(ops, "average_pool max_pool", 2),
        *each(ops, "average_pool max_pool", 3, 2, "same"),
        *each(ops, "adaptive_average_pool adaptive_max_pool", 3),
        *each(ops, "conv depthwise_conv", normal(2, 6, 3), padding="same", dilation_rate=2),
        lambda x: [
            ops.conv(x, normal(2, 6, 4), 2),
            ops.separable_conv(x, normal(3, 6, 2), normal(1, 12, 5)),
        ],
        lambda x: [
            ops.batch_normalization(x, ROW, abs(ROW) + 1, -1, ROW, -ROW),
            ops.layer_normalization(x, ROW, ROW),
            ops.rms_normalization(x, ROW),
        ],
        *after(
            lambda x: ops.reshape(x, (-1, 4, 2, 3)),
            [
                lambda x: ops.dot_product_attention(x, x * 2, -x, is_causal=True),
                lambda x: ops.dot_product_attention(
                    x, x, x, mask=np.eye(4, dtype=bool)[None, None, ::-1] | True, scale=0.3
                ),
                *after(ops.sigmoid, each(ops.image, "rgb_to_grayscale rgb_to_hsv hsv_to_rgb")),
                lambda x: [
                    ops.image.resize(x, (5, 3), "lanczos3"),
                    ops.image.extract_patches(x, 2),
                    ops.image.extract_patches(x, (3, 2), 1, padding="same"),
                ],
                lambda x: [
                    ops.image.pad_images(x, 1, 0, target_height=7, target_width=4),
                    ops.image.crop_images(x, 1, 0, 1, 1),
                ],
            ],
        ),
        lambda x: [
            ops.extract_sequences(x, 3, 2),
            *ops.rfft(x),
            *ops.rfft(x, 9),
            *ops.fft((x, -x)),
            *ops.fft2((x, x * x)),
            *ops.ifft2((x, x * x)),
        ],
        lambda x: [
            ops.irfft((x, x * x)),
            ops.irfft((x, x * x), 7),
            *ops.stft(x, 3, 1, 4),
            *ops.stft(x, 4, 2, 4, "hamming", False),
        ],
    ],
    "sampling and complex numbers": [
        *[
            lambda x, order=order, mode=mode: ops.image.map_coordinates(
                x[0], ops.stack([x * 4, ops.flip(x, 0) * 7]), order, mode, 0.5
            )
            for order in (0, 1)
            for mode in ("constant", "nearest", "mirror", "reflect", "wrap")
        ],
        lambda x: ops.image.perspective_transform(
            x[0, ..., None], CORNERS, CORNERS * 0.8 + np.float32([0.2, 0.1]) * CORNERS[::-1]
        ),
        *[
            lambda x, method=method: ops.image.scale_and_translate(
                x[0], (3, 9), np.float32([0.7, 1.4]), np.float32([0.3, -0.4]), (0, 1), method
            )
            for method in ("linear", "cubic", "lanczos3")
        ],
        *[
            lambda x, strides=strides, padding=padding: ops.image.reconstruct_patches(
                ops.image.extract_patches(x[..., None], (2, 4), strides, padding=padding) + 1,
                (2, 4),
                (4, 6),
                strides,
                padding,
            )
            for strides, padding in [((2, 4), "same"), ((1, 2), "valid"), ((1, 2), "same")]
        ],
        lambda x: ops.image.ssim(x[..., None], ops.tanh(x)[..., None], 2.0, 3),
        lambda x: [ops.i0(x * 3), ops.erfinv(ops.tanh(x)), ops.view(x, "int32")],
        lambda x: list(ops.ctc_decode(x[..., :3], np.int32([4, 2, 3]))),
        lambda x: list(
            ops.unique(ops.round(x), return_index=True, return_inverse=True, return_counts=True)
        ),
        *after(lambda x: ops.polar(x * x, x), each(ops, "abs imag real view_as_real")),
        lambda x: [
            ops.binary_crossentropy(ops.ones_like(x), ops.sigmoid(x * 30)),
            ops.categorical_crossentropy(ops.softmax(-x), ops.softmax(x * 30)),
            ops.einsum("bij,bkj", x, x),
            ops.relu(ops.cast(x * 9, "int32")),
        ],
        lambda x: ops.imag(ops.conj(ops.polar(x, x * x))),
    ],
}

KERAS_2 = {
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


@pytest.mark.parametrize("group", KERAS_3)
def test_keras_3(group):
    assert_converts(side_by_side(keras, (4, 6), KERAS_3[group]), X, suffixes=[".keras"])


@pytest.mark.parametrize("group", KERAS_2)
def test_keras_2(group):
    assert_converts(side_by_side(tf_keras, (4, 6), KERAS_2[group]), X, suffixes=[".h5"])


def test_integers_take_the_types_that_keras_gives_them():
    functions = [
        *each(ops, "abs bitwise_not cumsum mean negative sign sqrt square sum var"),
        *each(
            ops,
            """add bitwise_and bitwise_or bitwise_xor divide floor_divide fmod left_shift maximum
            mod power right_shift""",
            3,
        ),
        *each(ops, "add greater multiply", 0.5),
        *each(ops, "gcd lcm", np.int32([6, 0, -4, 9, 1, 7])),
        lambda x: [
            x + ops.cast(x, "float32"),
            ops.sum(x > 0, 1),
            ops.cast(x, "int8") + x,
            ops.isin(x, np.int32([1, 2])),
            ops.max(x, 1),
        ],
    ]
    model = side_by_side(keras, (4, 6), after(ops.abs, functions), "int32")
    assert_converts(model, INTEGERS, suffixes=[".keras"])


@pytest.mark.parametrize("use", [lambda z: z, lambda z: tf.math.real(z * z)])
def test_an_imaginary_part_is_never_dropped(use):
    side_by_side(tf_keras, (4, 6), [lambda x: use(tf.complex(x, x))]).save("model.h5")
    assert "complex" in refusal("convert", "model.h5", "-o", "out.onnx")


def test_locally_connected_layers():
    layers = [
        tf_keras.layers.LocallyConnected1D(3, 2, strides=2, activation="tanh"),
        lambda x: tf_keras.layers.LocallyConnected2D(2, (2, 3), (1, 2))(tf.stack([x, -x], -1)),
    ]
    assert_converts(side_by_side(tf_keras, (4, 6), layers), X, suffixes=[".h5"])
