"""Recurrent cells, linear algebra and special functions, against TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.conversion import assert_converts, count_operators
from tests.tensorflow.oracle import normal

raw = tf.raw_ops
fixed_and_dynamic = pytest.mark.parametrize("dynamic", [False, True])


@fixed_and_dynamic
def test_recurrent_cells(dynamic):
    weights = {"w": normal(7, 16), "b": normal(16)}
    weights |= {name: normal(4, seed=seed) for seed, name in enumerate(["wci", "wcf", "wco"])}

    def cases(x, memory, hidden, steps):
        given = {"cs_prev": memory, "h_prev": hidden, **weights}
        for options in ({}, {"use_peephole": True, "cell_clip": 0.6}, {"cell_clip": -1}):
            yield from raw.LSTMBlockCell(x=x[0], **given, **options)
            yield from raw.BlockLSTM(seq_len_max=5, x=x, **given, **options)
            yield from raw.BlockLSTMV2(seq_len_max=5, x=x, **given, **options)
        for count in (steps, steps * 0):
            # TensorFlow leaves the gates of the later steps unset.
            results = raw.BlockLSTM(seq_len_max=count, x=x, forget_bias=0.3, **given)
            yield from (results.cs, results.h)
        yield from raw.GRUBlockCell(
            x=x[0],
            h_prev=hidden,
            w_ru=normal(7, 8),
            w_c=normal(7, 4),
            b_ru=normal(8),
            b_c=normal(4),
        )

    states = normal(2, 4) * 6, normal(2, 4, seed=1)
    assert_converts(cases, normal(5, 2, 3), *states, np.int64(3), dynamic=dynamic)


@fixed_and_dynamic
def test_linear_algebra(dynamic):
    def cases(x, sides, positive):
        # The second has zeros where an elimination without pivoting would divide.
        for matrices in (x, tf.linalg.set_diag(x, tf.zeros_like(x[..., 0]))):
            yield tf.linalg.det(matrices)
            yield from tf.linalg.slogdet(matrices)
            for adjoint in (False, True):
                yield tf.linalg.inv(matrices, adjoint)
                yield tf.linalg.solve(matrices, sides, adjoint)
        for matrices in (tf.ones_like(x[0]), x[:, :0, :0], x[:0]):
            yield tf.linalg.det(matrices)
            yield from tf.linalg.slogdet(matrices)
        for options in itertools.product([False, True], repeat=2):
            yield tf.linalg.triangular_solve(x, sides, *options)
        yield tf.linalg.triangular_solve(x, sides[0])
        yield tf.linalg.triangular_solve(x[0], sides)
        yield tf.linalg.cholesky(tf.linalg.band_part(positive, -1, 0))
        # Where it fails, TensorFlow leaves the upper triangle unset.
        yield tf.linalg.band_part(tf.linalg.cholesky(tf.stack([positive[0], -positive[1]])), -1, 0)
        yield tf.linalg.cross(sides, x[..., :3])

    x, sides = np.float64(normal(2, 4, 4)), np.float64(normal(2, 4, 3, seed=1))
    assert_converts(cases, x, sides, x @ x.swapaxes(1, 2), dynamic=dynamic, tolerance=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-11)])
def test_gamma_functions(dtype, tolerance):
    edges = [0, 1, 2, -1, -7, 0.5, -0.5, 1e-20, 1e30, np.inf, np.nan]
    x = np.concatenate([normal(200) * 8, edges]).astype(dtype)
    assert_converts(lambda x: [tf.math.lgamma(x), tf.math.digamma(x)], x, tolerance=tolerance)


def test_hyperbolic_functions_at_the_ends_of_float64():
    x = np.float64([0, 1e-200, -0.3, 800, -800, 1e200, -1e200, np.inf, -np.inf, np.nan])
    functions = [tf.asinh, tf.acosh, tf.atanh, tf.sinh, tf.cosh, tf.math.expm1, tf.math.log1p]
    assert_converts(lambda x: [function(x) for function in functions], x, tolerance=1e-9)


def test_a_whole_reciprocal_is_rounded_before_it_is_multiplied():
    assert_converts(lambda x, y: tf.truncatediv(1, x) * y, np.int32([1, -1, 2, -3]), np.int32(12))


def test_zeta_and_its_kin():
    def every_pair(function):
        return lambda x, y: function(x[:, None], y)

    places = np.float64([-30.5, -2, -0.25, 0, 1e-3, 0.7, 1, 12, 4000, np.inf])
    orders = np.float64([-1, 0, 0.5, 1, 1.001, 2, 3, 4.5, 40])
    assert_converts(every_pair(tf.math.zeta), orders, places, tolerance=1e-9)
    assert_converts(every_pair(tf.math.polygamma), orders, places[4:], tolerance=1e-9)


def test_incomplete_beta_function():
    sizes = np.float64([1e-3, 0.5, 1, 7, 900, np.inf])
    x = np.float64([-1, 0, 1e-9, 0.01, 0.5, 0.992, 1, 2])
    grid = np.meshgrid(sizes, sizes, x)
    assert_converts(tf.math.betainc, *grid, tolerance=1e-9)


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_nan_reaches_a_maximum_and_a_minimum(dtype, opset):
    def cases(x):
        for reduce in (tf.reduce_max, tf.reduce_min):
            yield from (reduce(x), reduce(x, 0), reduce(x, -1, keepdims=True))

    x = normal(4, 40).astype(dtype)
    x[1, 7], x[2, 0], x[2, 1] = np.nan, np.inf, -np.inf
    assert_converts(cases, x, dynamic=True, opset=opset)


def test_nan_reaches_an_error_function_and_a_gelu_stays_plain():
    x = np.float32([0.5, np.nan, -np.inf, 2])
    assert_converts(lambda x: [tf.math.erf(x), tf.math.erfc(x), x[::-1] * tf.math.erf(x)], x)
    assert_converts(lambda x: tf.math.erf(x) * tf.cast(tf.cast(x, bool), x.dtype), x)
    assert_converts(lambda y: y + tf.math.erf(x), np.float32(1))
    assert "IsNaN" not in count_operators(assert_converts(tf.nn.gelu, x[:2]))


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("limit", [0, 9])
def test_the_mean_of_a_selection_that_may_be_empty(limit, opset):
    def cases(x):
        rows = tf.boolean_mask(x, x[:, 0] > limit)
        yield from (tf.reduce_mean(rows), tf.reduce_mean(rows, 0, keepdims=True))
        yield from (tf.reduce_mean(rows, -1), tf.math.reduce_variance(rows, 0))

    assert_converts(cases, normal(9, 3), opset=opset)


@pytest.mark.parametrize("shape", [(1, 3, 0), (2, 1, 4)])
def test_reductions_of_an_unknown_rank_and_over_no_axes(shape):
    def cases(x, none):
        for reduce in (tf.reduce_mean, tf.reduce_max, tf.reduce_sum):
            for result in (reduce(tf.squeeze(x), -1), reduce(tf.squeeze(x)), reduce(x, none)):
                yield from (tf.reshape(result, [-1]), tf.reshape(tf.shape(result), [-1]))

    assert_converts(cases, normal(*shape), np.int32([]), dynamic=True)
