"""Arithmetic on sizes, and the tensors that are made from its results."""

import math
import operator

import numpy as np
from onnx import numpy_helper

from tests.random_graphs import forms
from tests.random_graphs.values import (
    BOOL,
    FLOAT,
    INT32,
    INT64,
    ONE,
    TRIALS,
    Size,
    broadcast,
    each,
    product,
    require,
)

# With the opset from which ONNX Runtime has each for int64.
OPERATIONS = {
    "Add": (operator.add, 7),
    "Sub": (operator.sub, 7),
    "Mul": (operator.mul, 7),
    "Div": (lambda left, right: math.trunc(left / right), 7),
    "Mod": (operator.mod, 10),
    "Max": (max, 12),
    "Min": (min, 12),
}


def _list(scope, fits=lambda numbers: True):
    """A list of known integers, one from before or a new one."""
    if scope.chance(0.5):
        return scope.pick(
            lambda x: x.numbers and (x.dtype, x.rank) == (INT64, 1) and fits(x.numbers)
        )
    x = scope.pick(lambda x: x.rank > 0)
    result = forms.shape_of(scope, x) if scope.chance(0.3) else one_size(scope)
    require(fits(result.numbers))
    return result


def one_size(scope):
    x = scope.pick(lambda x: x.rank > 0)
    return forms.size_along(scope, x, scope.random.randrange(x.rank))


def _are_sizes(numbers):
    return min(map(min, numbers)) >= 0


def count(scope):
    x = scope.pick()
    total = scope.add("Size", x, shape=[], dtype=INT64, numbers=[product(x.shape)])
    return forms.unsqueeze(scope, total, 0)


def calculate(scope):
    left = _list(scope)
    right = (
        one_size(scope) if scope.chance(0.5) else scope.integers(scope.one_of(0, 1, 1, 2, -1, -2))
    )
    op = scope.one_of(*(op for op, (_, since) in OPERATIONS.items() if since <= scope.opset))
    pairs = [(number, right.numbers[0]) for number in left.numbers]
    operands = [left, right]
    if scope.chance(0.3):
        pairs, operands = [pair[::-1] for pair in pairs], operands[::-1]
    require(op not in ("Div", "Mod") or all(0 not in divisor for _, divisor in pairs))
    numbers = [each(OPERATIONS[op][0], *pair) for pair in pairs]
    return scope.add(op, *operands, shape=left.shape, numbers=numbers)


def through_another_type(scope):
    sizes = _list(scope)
    if scope.chance(0.5):
        return scope.cast(scope.cast(sizes, INT32), INT64)
    # As an interpolation computes its new size.
    scaled = scope.add("Mul", scope.cast(sizes, FLOAT), scope.constant(0.5, FLOAT))
    numbers = [each(lambda number: number // 2, size) for size in sizes.numbers]
    return scope.add("Cast", scope.add("Floor", scaled), dtype=INT64, numbers=numbers, to=7)


def condition(scope):
    """A scalar on whether sizes are equal, and its value in each trial."""
    left = _list(scope, lambda numbers: len(numbers) == 1)
    right = (
        one_size(scope) if scope.chance(0.4) else scope.integers(scope.one_of(-1, 0, 1, 1, 2, 4))
    )
    op = scope.one_of("Equal", "Greater") if scope.opset >= 9 else "Equal"
    truth = each(operator.eq if op == "Equal" else operator.gt, *left.numbers, *right.numbers)
    result = scope.add(op, left, right, dtype=BOOL)
    return forms.squeeze(scope, result, 0), truth


def compare_sizes(scope):
    return condition(scope)[0]


def positions(scope):
    require(scope.opset >= 11)
    limit = _list(scope, lambda numbers: len(numbers) == 1)
    start, step = scope.one_of((0, 1), (0, 1), (1, 1), (0, 2))
    size = each(lambda end: len(range(start, end, step)), limit.numbers[0])
    ends = (scope.constant(start, INT64), forms.squeeze(scope, limit, 0))
    return scope.add("Range", *ends, scope.constant(step, INT64), shape=[size], bound=limit.bound)


def filled(scope):
    require(scope.opset >= 9)
    sizes = _list(scope, _are_sizes)
    dtype = scope.one_of(scope.pick_float().dtype, INT64)
    value = numpy_helper.from_array(np.array([scope.one_of(0, 1, 2)], dtype))
    if dtype == FLOAT and scope.chance(0.3):
        value = None
    return scope.add(
        "ConstantOfShape", sizes, shape=sizes.numbers, dtype=dtype, bound=2, value=value
    )


def expand_as_pytorch_does(scope):
    """There -1 keeps a size, so the exporter turns each -1 into 1 while the model runs."""
    require(scope.opset >= 9)
    x = scope.pick()
    sizes = [scope.one_of(*scope.pick(lambda y: y.rank > 0).shape), *[Size(-1)] * x.rank]
    target = forms.list_of(scope, sizes)
    one = numpy_helper.from_array(np.array([1], INT64))
    ones = scope.add(
        "ConstantOfShape", forms.shape_of(scope, target), shape=target.shape, value=one
    )
    is_kept = scope.add(
        "Equal", target, scope.add("Mul", ones, scope.constant(-1, INT64)), dtype=BOOL
    )
    final = scope.add("Where", is_kept, ones, target, dtype=INT64)
    shape = broadcast(x.shape, [sizes[0], *[ONE] * x.rank])
    return scope.add("Expand", x, final, shape=shape, bound=x.bound)


def reshape_to_computed(scope):
    """A computed 0 copies a size, and a computed -1 takes the rest."""
    x = scope.pick()
    parts = [_list(scope, lambda numbers: len(numbers) == 1), scope.integers(-1)]
    if x.rank > 1 and x.shape[-1].fixed and scope.chance(0.5):
        parts[1] = scope.integers(product(x.shape[1:]).fixed or -1)
    y = forms.reshape(scope, x, forms.concat(scope, parts, 0))
    return [y, forms.shape_of(scope, y)]


def nonzero(scope):
    """A size that depends on the elements of an input."""
    require(scope.opset >= 9 and not scope.is_function)
    x = scope.pick_float(lambda x: x.name in scope.draft.feeds and x.name != "optional")
    found = Size([int((scope.draft.feeds[x.name][trial] > 1.5).sum()) for trial in range(TRIALS)])
    mask = scope.add("Greater", x, scope.constant(1.5, x.dtype), dtype=BOOL)
    return scope.add(
        "NonZero", mask, shape=[x.rank, found], dtype=INT64, bound=max(map(max, x.shape))
    )


STEPS = [one_size, count, calculate, calculate, calculate, through_another_type, compare_sizes]
STEPS += [positions, filled, expand_as_pytorch_does, reshape_to_computed, nonzero]
