"""Weights: stored as they are used, shared between layers, or behind views and conversions."""

import math

import numpy as np

from tests.random_graphs import forms
from tests.random_graphs.values import FLOAT, HALF, Size


def exact_numbers(arrays, shape, dtype):
    """Sixteenths up to 2, which even bfloat16 holds."""
    return (arrays.integers(-32, 33, shape) / 16).astype(dtype)


def positive(scope, shape, dtype):
    return scope.constant(scope.draft.arrays.uniform(0.5, 2, shape), dtype, exact=False)


def _stored(scope, shape, dtype, axis):
    sizes = tuple(map(Size, shape))
    equals = [each for each in scope.weights if (each.shape, each.dtype) == (sizes, dtype)]
    if equals and scope.chance(0.6):
        value = scope.one_of(*equals)
    else:
        # Now and then a fixed seed, so that different weights have equal values.
        arrays = np.random.default_rng(0) if scope.chance(0.1) else scope.draft.arrays
        if axis is None:
            value = scope.constant(exact_numbers(arrays, shape, dtype))
        else:
            array = arrays.normal(size=shape) / math.sqrt(max(shape[axis], 1))
            value = scope.constant(array, dtype, exact=False)
        scope.weights.append(value)
    scope.draft.summed_axes[value.name].add(axis)
    return value


def _transposed(scope, shape, dtype, axis):
    order = scope.random.sample(range(len(shape)), len(shape))
    inner = [shape[order.index(each)] for each in range(len(shape))]
    source = weight(scope, inner, dtype, None if axis is None else order[axis])
    return forms.transpose(scope, source, order)


def _converted(scope, shape, dtype, axis):
    return scope.cast(weight(scope, shape, HALF if dtype == FLOAT else FLOAT, axis), dtype)


def _renamed(scope, shape, dtype, axis):
    return scope.add("Identity", weight(scope, shape, dtype, axis))


def _reshaped(scope, shape, dtype, _):
    source = weight(scope, scope.one_of([math.prod(shape)], shape[::-1]), dtype)
    return forms.reshape(scope, source, scope.integers(*shape))


def _cut(scope, shape, dtype, _):
    along = scope.random.randrange(len(shape))
    size = shape[along]
    source = weight(scope, [*shape[:along], 2 * size, *shape[along + 1 :]], dtype)
    if scope.chance(0.5):
        parts = forms.split(scope, source, along, [Size(size)] * 2)
        return scope.one_of(*parts)
    ranges = [(size, 2 * size, 1), (1, 2**62, 2), (-1, -(2**62), -2)]
    return forms.sliced(scope, source, along, *scope.one_of(*ranges[: 3 if scope.opset > 9 else 1]))


def _scaled(scope, shape, dtype, _):
    return scope.compute("Mul", weight(scope, shape, dtype), scope.constant(0.3, dtype))


def _dequantized(scope, shape, dtype, axis):
    if not scope.can_quantize or dtype != FLOAT:
        return _stored(scope, shape, dtype, axis)
    stored = scope.constant(scope.draft.arrays.integers(-100, 100, shape), np.int8)
    scope.draft.summed_axes[stored.name].add(axis)
    scale, zero = scope.constant(0.004, FLOAT, exact=False), scope.constant(0, np.int8)
    return scope.add("DequantizeLinear", stored, scale, zero, dtype=FLOAT, bound=0.4)


def weight(scope, shape, dtype, axis=None):
    """`axis` is the one that its user sums over, if any."""
    views = [_transposed, _transposed, _converted, _renamed, _reshaped, _cut, _scaled, _dequantized]
    make = scope.one_of(*views) if shape and scope.chance(0.35) else _stored
    return make(scope, list(shape), dtype, axis)


def multiplier(scope, x, shape, axis):
    """A weight for a product with `x`."""
    value = weight(scope, shape, x.dtype, axis)
    if x.varies:
        scope.draft.multipliers.add(value.name)
    return value
