"""Operators on each element, reductions and conversions."""

from dataclasses import replace

from tests.random_graphs import forms, weights
from tests.random_graphs.values import (
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT32,
    INT64,
    broadcast,
    changed,
    require,
)

# With the opset that brought each.
EXACT = {"Relu": 1, "Neg": 1, "Abs": 1, "Identity": 1, "Dropout": 1}
SMOOTH = {"Tanh": 1, "Sigmoid": 1, "Softplus": 1, "Softsign": 1, "Elu": 1, "LeakyRelu": 1}
SMOOTH |= {"HardSigmoid": 1, "Sin": 7, "Erf": 9, "HardSwish": 14, "Gelu": 20}


def unary(scope, x=None):
    x = x or scope.pick_float()
    op = scope.one_of(*(op for op, since in (EXACT | SMOOTH).items() if since <= scope.opset))
    return scope.add(op, x) if op in EXACT else scope.compute(op, x, bound=x.bound + 1)


def clip(scope):
    x = scope.pick_float()
    low, high = scope.one_of((0.0, 6.0), (-1.0, None), (None, 0.5))
    if scope.opset < 11:
        return scope.add("Clip", x, min=low, max=high)
    limits = [None if limit is None else scope.constant(limit, x.dtype) for limit in (low, high)]
    return scope.add("Clip", x, *limits)


def constant_shape_for(scope, x):
    """The shape of a constant that broadcasts to `x`."""
    sizes = [size.fixed if size.fixed and scope.chance(0.7) else 1 for size in x.shape]
    return sizes[scope.random.randint(0, x.rank) :]


def operand_for(scope, x):
    if scope.chance(0.5):
        return scope.pick(lambda y: y.dtype == x.dtype and broadcast(x.shape, y.shape) is not None)
    if scope.chance(0.2):
        return scope.constant(scope.one_of(0, 1), x.dtype)
    return weights.weight(scope, constant_shape_for(scope, x), x.dtype)


def binary(scope):
    x = scope.pick_float()
    operands = scope.random.sample([x, operand_for(scope, x)], 2)
    shape, bounds = broadcast(*(y.shape for y in operands)), [y.bound for y in operands]
    op = scope.one_of("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum")
    require(scope.opset >= 8 or op in ("Add", "Sub", "Mul"))
    if op in ("Max", "Min"):
        return scope.add(op, *operands, shape=shape)
    bound = bounds[0] * bounds[1] if op == "Mul" else sum(bounds)
    return scope.compute(op, *operands, shape=shape, bound=bound)


def divide(scope):
    x = scope.pick_float()
    divisor = weights.positive(scope, constant_shape_for(scope, x), x.dtype)
    if scope.chance(0.3):
        divisor = scope.compute("Sqrt", divisor)
    return scope.compute("Div", x, divisor, bound=2 * x.bound)


def comparison(scope, x=None):
    x = x or scope.pick_float(lambda x: x.exact)
    limit = scope.constant(scope.one_of(0, 0.5, -1), x.dtype)
    result = scope.add(scope.one_of("Greater", "Less"), x, limit, dtype=BOOL)
    return scope.add("Not", result) if scope.chance(0.2) else result


def where(scope):
    require(scope.opset >= 9)
    x = scope.pick_float()
    y = operand_for(scope, x)
    mask = scope.pick(
        lambda m: m.dtype == BOOL and broadcast(m.shape, x.shape, y.shape) is not None
    )
    shape = broadcast(mask.shape, x.shape, y.shape)
    return replace(scope.add("Where", mask, x, y, shape=shape, dtype=x.dtype), varies=False)


def jump(scope):
    x = scope.pick_float(lambda x: x.exact)
    if scope.chance(0.5):
        return scope.add(scope.one_of("Floor", "Ceil"), x, bound=x.bound + 1)
    require(x.rank > 0)
    axis = scope.random.randrange(x.rank)
    require(min(x.shape[axis]) > 0)
    shape, bound = changed(x.shape, axis, 1), max(x.shape[axis])
    return scope.add("ArgMax", x, shape=shape, dtype=INT64, bound=bound, axis=axis)


def cast(scope):
    x = scope.pick()
    targets = [FLOAT, FLOAT, FLOAT, x.dtype, *([HALF] if scope.chance(0.3) else [])]
    return scope.cast(x, scope.one_of(*targets, *([INT32, INT64, BOOL] if x.exact else [])))


def in_double(scope):
    x = scope.pick_float()
    wide = scope.cast(x, DOUBLE)
    third = scope.add("Mul", wide, scope.constant(1 / 3, DOUBLE, exact=False))
    return scope.cast(third, x.dtype)


def reduction(scope):
    x = scope.pick_float(lambda x: x.rank > 0)
    axis = scope.random.randrange(x.rank)
    op = scope.one_of("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2")
    require(op == "ReduceSum" or min(x.shape[axis]) > 0)
    return forms.reduce(scope, op, x, axis, keep=scope.chance(0.5))


def along_axis(scope):
    x = scope.pick_float(lambda x: x.rank > 0)
    axis = scope.random.randrange(x.rank)
    if scope.opset >= 14 and scope.chance(0.3):
        bound = x.bound * max(x.shape[axis])
        return scope.compute("CumSum", x, scope.constant(axis, INT64), bound=bound)
    op = scope.one_of("Softmax", "Softmax", "LogSoftmax")
    bound = 1 if op == "Softmax" else 2 * x.bound + 8
    return scope.compute(op, x, bound=bound, axis=scope.axis(axis, x.rank))


STEPS = [unary, unary, clip, binary, binary, binary, divide, comparison, where, where, jump]
STEPS += [cast, cast, in_double, reduction, along_axis]
