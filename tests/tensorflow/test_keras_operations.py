"""keras.ops between layers."""

import keras
import numpy as np
import pytest
from keras import ops

from tests.tensorflow.keras_oracle import assert_converts, side_by_side
from tests.tensorflow.operation_cases import (
    CORNERS,
    INTEGERS,
    ROW,
    X,
    after,
    each,
    with_itself_turned,
)
from tests.tensorflow.oracle import normal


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
        *(
            lambda x, fewest=fewest: ops.ctc_loss(
                ops.argmax(x[..., :3], 1),
                x,
                ops.argmax(x[:, 0, :4], 1),
                ops.argmax(x[:, 1, : 5 - fewest], 1) + fewest,
                5,
            )
            for fewest in (1, 4)
        ),
        lambda x: [
            ops.argpartition(x, 2),
            ops.argpartition(x, 1, 1),
            ops.view(ops.nextafter(ops.round(x), x[:, ::-1]), "int32"),
            ops.view(ops.nextafter(x, x), "int32"),
        ],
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


@pytest.mark.parametrize("group", KERAS_3)
def test_keras_3(group):
    assert_converts(side_by_side(keras, (4, 6), KERAS_3[group]), X, suffixes=[".keras"])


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


def test_small_results_keep_their_digits_for_a_logarithm():
    layers = [
        lambda x: ops.log(ops.erfc(x / 4)),
        lambda x: ops.log(keras.layers.Activation("sigmoid")(x)),
        lambda x: ops.log(ops.transpose(ops.sigmoid(x)) + 1e-12),
    ]
    x = np.float32([[-30, -20, -17, -1, 0, 3.9, 4.1, 14, 24, 35, np.inf, np.nan]])
    assert_converts(side_by_side(keras, x.shape[1:], layers), x)
