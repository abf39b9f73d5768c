"""Operators that only move elements, on inputs and on constants alike."""

from tests.random_graphs import forms, weights
from tests.random_graphs.values import (
    BOOL,
    INT64,
    ONE,
    Size,
    broadcast,
    changed,
    each,
    product,
    require,
)


def _with_axis(scope, fits=lambda x: True):
    x = scope.pick(lambda x: x.rank > 0 and fits(x))
    return x, scope.random.randrange(x.rank)


def table(scope):
    """A constant that any step may take, so that chains of constant nodes arise."""
    shape = [scope.one_of(1, 2, 3, 4, 4, 8, 20) for _ in range(scope.one_of(1, 2, 2, 3))]
    return scope.add("Identity", weights.weight(scope, shape, scope.pick_float().dtype))


def transpose(scope):
    x = scope.pick(lambda x: x.rank > 1)
    return forms.transpose(scope, x, scope.random.sample(range(x.rank), x.rank))


def reshape(scope):
    x, axis = _with_axis(scope)
    size = x.shape[axis]
    shapes = [x.shape, changed(x.shape, axis, size, 1), x.shape[::-1]]
    shapes.append((*x.shape[:axis], product(x.shape[axis : axis + 2]), *x.shape[axis + 2 :]))
    if size.fixed and size.fixed % 2 == 0:
        shapes += [changed(x.shape, axis, 2, size.fixed // 2)] * 2
    target = list(scope.one_of(*shapes))
    allowzero = scope.opset >= 14 and scope.chance(0.3)
    for index, (new, old) in enumerate(zip(target, x.shape, strict=False)):
        if new == old and not allowzero and scope.chance(0.3):
            target[index] = 0
    if scope.chance(0.5):
        target[scope.random.randrange(len(target))] = -1
    return forms.reshape(scope, x, forms.list_of(scope, target), allowzero=allowzero)


def reshape_as_another(scope):
    x = scope.pick()
    other = scope.pick(lambda y: y.rank > 0 and product(y.shape) == product(x.shape))
    return forms.reshape(scope, x, forms.shape_of(scope, other))


def flatten(scope):
    x, axis = _with_axis(scope)
    shape = [product(x.shape[:axis]), product(x.shape[axis:])]
    require(scope.opset >= 9 or x.is_float)
    return scope.add("Flatten", x, shape=shape, axis=scope.axis(axis, x.rank))


def unsqueeze(scope):
    x = scope.pick()
    return forms.unsqueeze(scope, x, scope.random.randint(0, x.rank))


def squeeze(scope):
    x = scope.pick(lambda x: ONE in x.shape)
    return forms.squeeze(scope, x, x.shape.index(ONE))


def sliced(scope):
    x, axis = _with_axis(scope)
    step = scope.one_of(1, 1, 1, 2, -1, -2)
    start, end = scope.one_of(0, 0, 1, -2), scope.one_of(2**63 - 1, 2**31 - 1, -1, 1, 3)
    if step < 0:
        require(min(x.shape[axis]) > 0)
        start, end = scope.one_of(-1, 2, 100), scope.one_of(-(2**63) + 1, 0)
    elif scope.chance(0.3):
        end = forms.size_along(scope, *_with_axis(scope))
    y = forms.sliced(scope, x, axis, start, end, step)
    require(max(y.shape[axis]) > 0 or scope.chance(0.2))
    return y


def split(scope):
    x, axis = _with_axis(scope, lambda x: x.dtype != BOOL)
    size = x.shape[axis]
    if size.fixed:
        first = scope.one_of(1, size.fixed // 2)
        return forms.split(scope, x, axis, [Size(first), Size(size.fixed - first)])
    require(scope.opset < 18 or min(size) > 0)
    return forms.split(scope, forms.concat(scope, [x, x], axis), axis, [size, size])


def concat(scope):
    x, axis = _with_axis(scope)
    rest = changed(x.shape, axis)

    def fits(y):
        return (y.dtype, y.rank) == (x.dtype, x.rank) and changed(y.shape, axis) == rest

    parts = [x, *(scope.pick(fits) for _ in range(scope.one_of(0, 1, 1, 2)))]
    if x.is_float and all(size.fixed for size in rest) and scope.chance(0.4):
        shape = [size.fixed for size in changed(x.shape, axis, scope.one_of(0, 1, 2))]
        parts.append(scope.constant(weights.exact_numbers(scope.draft.arrays, shape, x.dtype)))
    return forms.concat(scope, scope.random.sample(parts, len(parts)), axis)


def expand(scope):
    require(scope.opset >= 8)
    x = scope.pick()
    other = scope.pick(lambda y: y.rank > 0 and broadcast(x.shape, y.shape) is not None)
    sizes = scope.one_of(other.shape, [ONE] * x.rank, [other.shape[0], *x.shape])
    target = forms.shape_of(scope, other) if sizes is other.shape else forms.list_of(scope, sizes)
    return scope.add("Expand", x, target, shape=broadcast(x.shape, sizes), bound=x.bound)


def tile(scope):
    x, axis = _with_axis(scope, lambda x: x.is_float)
    count = scope.one_of(Size(2), ONE, scope.one_of(*x.shape))
    repeats = forms.list_of(scope, changed([ONE] * x.rank, axis, count))
    return scope.add("Tile", x, repeats, shape=changed(x.shape, axis, x.shape[axis] * count))


def gather(scope):
    x, axis = _with_axis(scope)
    least = min(x.shape[axis])
    require(least > 0)
    shape = scope.one_of([], [], [1], [3], [2, 2])
    indices = scope.draft.arrays.integers(-least if scope.opset >= 11 else 0, least, shape)
    shape = changed(x.shape, axis, *shape)
    return scope.add(
        "Gather", x, scope.constant(indices, INT64), shape=shape, bound=x.bound, axis=axis
    )


def pad(scope):
    x, axis = _with_axis(scope, lambda x: x.is_float)
    pads = [0] * 2 * x.rank
    pads[axis], pads[axis + x.rank] = scope.one_of((1, 0), (0, 2), (1, 1), (0, 0))
    shape = changed(x.shape, axis, each(lambda n: n + sum(pads), x.shape[axis]))
    if scope.opset < 11:
        return scope.add("Pad", x, shape=shape, pads=pads, value=0.5)
    filling = scope.constant(0.5, x.dtype) if scope.chance(0.5) else None
    return scope.add("Pad", x, scope.integers(*pads), filling, shape=shape)


STEPS = [table, table, transpose, transpose, reshape, reshape, reshape, reshape_as_another, flatten]
STEPS += [unsqueeze, squeeze, sliced, sliced, split, concat, concat, expand, tile, gather, pad]
