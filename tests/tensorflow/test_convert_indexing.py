"""Operators that pick, place, count and sort elements, against TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.conversion import assert_converts, refusal_of
from tests.tensorflow.oracle import normal

raw = tf.raw_ops
fixed_and_dynamic = pytest.mark.parametrize("dynamic", [False, True])


def integers(*shape, below, seed=0):
    return np.random.default_rng(seed).integers(0, below, shape).astype(np.int32)


@fixed_and_dynamic
def test_gathering(dynamic):
    def cases(x, indices, nothing):
        yield raw.Gather(params=x, indices=indices)
        for axis, batch_dims in [(0, 0), (-1, 0), (1, 1), (3, 1), (2, 2), (-1, 2), (2, -1), (3, 3)]:
            yield raw.GatherV2(params=x, indices=indices, axis=axis, batch_dims=batch_dims)
        yield tf.gather(x > 0, nothing, axis=1)
        for depth in range(4):
            yield raw.GatherNd(params=x, indices=tf.ensure_shape(indices, [2, 3, 4])[..., :depth])
        for axis in (-1, 0, 1, 3):
            yield tf.one_hot(indices * 4 - 1, 3, 2.5, -1.0, axis)
        yield tf.one_hot(indices * 2, tf.shape(x)[0], True, False)
        yield tf.one_hot(tf.cast(indices[0, 0, 0], tf.uint8), 2, dtype=tf.int8)
        for mask in (x > 0, indices, tf.nn.relu(x[0]), nothing):
            yield raw.Where(condition=mask)

    assert_converts(
        cases, normal(2, 3, 4, 5), integers(2, 3, 4, below=2), integers(0, below=1), dynamic=dynamic
    )


@fixed_and_dynamic
def test_scattering(dynamic):
    def cases(x, coordinates, order):
        coordinates = tf.ensure_shape(coordinates, [None, None, 3])
        for depth in (1, 2, 3):
            indices = coordinates[..., :depth]
            updates = tf.gather_nd(x, 2 - indices)
            yield tf.scatter_nd(indices, updates, tf.shape(x))
            for scatter in ("Update", "Add", "Sub", "Min", "Max"):
                operator = getattr(raw, f"TensorScatter{scatter}")
                yield operator(tensor=x, indices=indices, updates=updates)
        for dtype in (tf.float16, tf.float64, tf.int64, tf.uint8, tf.bool):
            yield tf.scatter_nd(indices, tf.cast(abs(updates) * 3, dtype), [3, 4, 5])
        yield tf.tensor_scatter_nd_add(x, indices[:0], updates[:0])
        yield tf.math.invert_permutation(order)
        for sparse, values, shape in [
            (order[0], 1.0, [6]),
            (order, 1.0, [6]),
            (tf.stack([order, order], 1), x[0, 0], [5, 6]),
        ]:
            yield raw.SparseToDense(
                sparse_indices=sparse,
                output_shape=shape,
                sparse_values=values,
                default_value=-1.0,
                validate_indices=False,
            )
        yield raw.SparseTensorDenseAdd(
            a_indices=indices[0], a_values=updates[0], a_shape=tf.shape(x), b=x
        )

    order = np.int32([3, 0, 4, 1, 2])
    assert_converts(cases, normal(3, 4, 5), integers(2, 9, 3, below=3), order, dynamic=dynamic)


@fixed_and_dynamic
def test_partitions_and_stitches(dynamic):
    def cases(x, owners):
        for part in (owners, owners[:, 0], owners[0, 0]):
            yield from tf.dynamic_partition(x, part, 4)
        yield tf.dynamic_stitch([owners, 3, [4, 1]], [x, x[0, 0] * 2, x[1, :2] * 3])
        places = tf.dynamic_partition(tf.range(3), owners[:, 0], 4)
        yield raw.ParallelDynamicStitch(
            indices=places, data=tf.dynamic_partition(x, owners[:, 0], 4)
        )

    assert_converts(cases, normal(3, 4, 2), integers(3, 4, below=3), dynamic=dynamic)


@fixed_and_dynamic
def test_segments(dynamic):
    def cases(x, ordered, unordered):
        for data in (x, tf.cast(x * 5, tf.int32), tf.cast(x * 5, tf.int64)):
            for name in ("sum", "mean", "max", "min", "prod"):
                yield getattr(tf.math, f"segment_{name}")(data, ordered)
            for name in ("sum", "max", "min", "prod"):
                yield getattr(tf.math, f"unsorted_segment_{name}")(data, unordered, 6)
        yield tf.math.segment_max(x - np.inf, ordered)
        yield tf.math.segment_sum(x[:0], ordered[:0])
        yield tf.math.unsorted_segment_max(tf.cast(x, tf.float16), ordered - 2, tf.shape(x)[0])

    ordered = np.int32([1, 1, 1, 3, 4, 4])
    assert_converts(cases, normal(6, 3, 2), ordered, integers(6, 3, below=5) - 1, dynamic=dynamic)


@fixed_and_dynamic
def test_counting(dynamic):
    def cases(values, weights, none, tenths):
        for given in (weights, none):
            yield raw.Bincount(arr=values, size=5, weights=given)
            yield raw.DenseBincount(input=values, size=5, weights=given)
        yield raw.DenseBincount(input=values[0], size=9, weights=weights[0])
        yield raw.DenseBincount(input=values, size=5, weights=none, binary_output=True)
        for limits, count in [([-1.0, 1.0], 10), ([0.1, 0.7], 6), ([-0.3, 1.9], 11)]:
            yield tf.histogram_fixed_width(tenths, limits, count)
        yield tf.histogram_fixed_width(values, [1, 6], 3)

    tenths = np.arange(-20, 21, dtype=np.float32) / 10
    assert_converts(
        cases, integers(3, 8, below=7), normal(3, 8), normal(0), tenths, dynamic=dynamic
    )


@fixed_and_dynamic
def test_sorting_and_sets(dynamic):
    def cases(ties, odd, targets, count):
        scores = tf.cast(ties, tf.float32)
        for x, k in [(ties, 3), (scores, count), (scores, 0), (tf.cast(ties, tf.uint8), 7)]:
            yield from tf.math.top_k(x, k)
        yield from tf.math.top_k(scores[:0], 2)
        for reverse in (False, True):
            yield raw.NthElement(input=scores, n=count, reverse=reverse)
        yield tf.math.in_top_k(targets, scores, count)
        yield tf.math.in_top_k(targets, scores + odd[:6, None], 7)
        yield raw.InTopK(predictions=scores, targets=targets, k=3)
        for x in (ties[0], odd, odd[:0], tf.cast(odd, tf.float64)):
            yield from tf.unique_with_counts(x)
        yield from tf.unique(scores[1], tf.int64)
        for x, y in [(ties[0], targets[:2]), (odd, odd[:3]), (odd, odd[:0]), (targets, targets)]:
            yield from raw.ListDiff(x=x, y=y)
        for x in (odd, ties, tf.cast(odd, tf.float64)):
            yield raw.Bucketize(input=x, boundaries=[-1, 0.1, 2])
        for side in ("left", "right"):
            yield tf.searchsorted(tf.sort(ties), ties[:, :3], side)

    odd = np.float32([2, np.nan, 0, np.inf, np.nan, -0.0, 2, -1])
    targets = np.int32([0, 3, 6, 1, 7, -1])
    assert_converts(cases, integers(6, 7, below=4), odd, targets, np.int32(2), dynamic=dynamic)


@fixed_and_dynamic
def test_diagonals(dynamic):
    def cases(x, limit):
        for below, above in [(0, 0), (-1, 1), (1, -1), (limit, 0)]:
            yield tf.linalg.band_part(x, below, above)
        yield raw.MatrixDiag(diagonal=x)
        yield tf.linalg.diag(x, k=-2, padding_value=7)
        yield raw.MatrixDiagPart(input=x > 0)
        yield raw.MatrixSetDiag(input=x, diagonal=x[..., 0] * 2)
        yield raw.Diag(diagonal=x[0])
        yield raw.DiagPart(input=x[0, :, :, None, None] * x[1])
        packed = raw.MatrixDiagPartV2(input=x, k=(-2, 3), padding_value=9.0)
        # TensorFlow cannot infer the shapes of these for matrices of unknown sizes.
        fixed = tf.reshape(x * 2, [2, 3, 5])
        yield raw.MatrixSetDiagV2(input=fixed, diagonal=packed, k=(-2, 3))
        yield raw.MatrixDiagV2(
            diagonal=fixed, k=(-1, 1), num_rows=-1, num_cols=6, padding_value=9.0
        )
        bands = [1, -2, (-2, 3), (1, 3), (-2, -1)]
        for k, align in itertools.product(bands, ["RIGHT_LEFT", "LEFT_RIGHT"]):
            packed = tf.linalg.diag_part(x, k=k, padding_value=9, align=align)
            yield packed
            yield tf.linalg.set_diag(x if k in (1, -2) else fixed, packed * 3, k=k, align=align)
            packed = tf.linalg.diag_part(fixed, k=k, align=align)
            yield tf.linalg.diag(packed, k=k, padding_value=7, align=align)
            yield tf.linalg.diag(packed, k=k, num_rows=3, num_cols=5, align=align)

    assert_converts(cases, normal(2, 3, 5), np.int32(1), dynamic=dynamic)


@fixed_and_dynamic
def test_ragged_ranges(dynamic):
    def cases(starts, limits):
        floats = tf.cast(starts, tf.float32)
        for operands in [
            (starts, limits, 2),
            (starts, 1, [-1, 3, -2, 1, -4]),
            (0, limits[1], 1),
            (starts, starts, 1),
            (floats, 4.1, 0.7),
        ]:
            yield from raw.RaggedRange(
                **dict(zip(("starts", "limits", "deltas"), operands, strict=True))
            )

    assert_converts(cases, *np.int32([[3, -4, 5, 0, 9], [3, 5, 4, 1, 2]]), dynamic=dynamic)


def test_bit_casts():
    types = [tf.int8, tf.uint8, tf.int16, tf.uint16, tf.int32, tf.uint32, tf.int64, tf.uint64]

    def cases(x):
        for source, target in itertools.product(types, types):
            yield tf.bitcast(tf.bitcast(tf.bitcast(x, source), tf.int64) + 1, target)

    x = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 3))
    assert_converts(cases, x, dynamic=True)


def test_sums_by_index_need_a_later_opset():
    error = refusal_of(lambda x: tf.math.segment_sum(x, [0, 0]), normal(2), opset=15)
    assert "opset 16; --opset" in error


def test_ignoring_bad_indices_is_refused():
    error = refusal_of(
        lambda x: raw.GatherNd(params=x, indices=[[5]], bad_indices_policy="IGNORE"),
        normal(2),
        dynamic=True,
    )
    assert "out of range" in error
