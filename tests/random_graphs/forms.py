"""Operators whose form depends on the opset, and the ways in which exporters ask for a size."""

import math
from dataclasses import replace

from tests.random_graphs.values import (
    INT64,
    ONE,
    TRIALS,
    Size,
    across_trials,
    changed,
    each,
    in_trial,
    require,
)


def _with_list(scope, op, x, name, items, since, **keywords):
    """A node with a list that was an attribute, and is an input from the opset `since`."""
    if scope.opset < since:
        return scope.add(op, x, **{name: items}, **keywords)
    return scope.add(op, x, scope.integers(*items), **{"bound": x.bound, **keywords})


def unsqueeze(scope, x, axis):
    shape = (*x.shape[:axis], ONE, *x.shape[axis:])
    numbers = x.numbers if x.rank == 0 else None
    axes = [scope.axis(axis, x.rank + 1)]
    return _with_list(scope, "Unsqueeze", x, "axes", axes, 13, shape=shape, numbers=numbers)


def squeeze(scope, x, axis):
    shape, axes = changed(x.shape, axis), [scope.axis(axis, x.rank)]
    return _with_list(scope, "Squeeze", x, "axes", axes, 13, shape=shape, numbers=x.numbers)


def reduce(scope, op, x, axis, *, keep):
    bound = x.bound * (max(x.shape[axis]) if op in ("ReduceSum", "ReduceL2") else 1)
    shape = changed(x.shape, axis, *[1] * keep)
    keywords = {"shape": shape, "bound": bound, "rounds": x.is_float, "keepdims": int(keep)}
    since = 13 if op == "ReduceSum" else 18
    # ONNX Runtime ignores a negative axis of an empty tensor.
    axes = [axis if x.may_be_empty else scope.axis(axis, x.rank)]
    return _with_list(scope, op, x, "axes", axes, since, **keywords)


def transpose(scope, x, order):
    shape = [x.shape[axis] for axis in order]
    is_default = list(order) == list(range(x.rank))[::-1] and scope.chance(0.3)
    return scope.add("Transpose", x, shape=shape, perm=None if is_default else list(order))


def sliced(scope, x, axis, start, end, step=1):
    """`end` is a number, or a list of one."""

    def kept(size, last):
        first = start
        if step < 0:  # Unlike Python, ONNX clamps a start before the first element to that one.
            first = max(start, -size)
        return range(size)[first:last:step]

    ends = Size(end) if isinstance(end, int) else end.numbers[0]
    shape = changed(x.shape, axis, each(lambda *pair: len(kept(*pair)), x.shape[axis], ends))
    numbers = None
    if x.numbers is not None and ends.fixed is not None:
        numbers = [x.numbers[index] for index in kept(len(x.numbers), ends.fixed)]
    keywords = {"shape": shape, "bound": x.bound, "numbers": numbers}
    if scope.opset < 10:
        require(step == 1 and isinstance(end, int))
        return scope.add("Slice", x, starts=[start], ends=[end], axes=[axis], **keywords)
    lists = [scope.integers(start), scope.integers(end) if isinstance(end, int) else end]
    if axis != 0 or step != 1 or scope.chance(0.5):
        lists.append(scope.integers(scope.axis(axis, x.rank)))
    if step != 1:
        lists.append(scope.integers(step))
    return scope.add("Slice", x, *lists, **keywords)


def split(scope, x, axis, sizes):
    parts = [scope.new_value(x, shape=changed(x.shape, axis, n), numbers=None) for n in sizes]
    inputs, attributes = [x], {"axis": scope.axis(axis, x.rank)}
    if len(set(sizes)) == 1 and (sizes[0].fixed is None or scope.chance(0.5)):
        attributes["num_outputs"] = len(sizes) if scope.opset >= 18 else None
    elif scope.opset >= 13:
        inputs.append(scope.integers(*(size.fixed for size in sizes)))
    else:
        attributes["split"] = [size.fixed for size in sizes]
    scope.emit("Split", inputs, parts, **attributes)
    return parts


def concat(scope, parts, axis):
    first = parts[0]
    shape = changed(first.shape, axis, sum((part.shape[axis] for part in parts), Size(0)))
    are_known = all(part.numbers is not None for part in parts)
    numbers = [number for part in parts for number in part.numbers] if are_known else None
    axis = scope.axis(axis, first.rank)
    return scope.add("Concat", *parts, shape=shape, numbers=numbers, axis=axis)


def reshape(scope, x, target, *, allowzero=False):
    def result(trial):
        old, new = in_trial(x.shape, trial), list(in_trial(target.numbers, trial))
        for axis, size in enumerate(new):
            if size == 0 and not allowzero:
                require(axis < len(old))
                new[axis] = old[axis]
        if -1 in new:
            require(new.count(-1) == 1 and 0 not in new)
            new[new.index(-1)] = math.prod(old) // -math.prod(new)
        require(math.prod(new) == math.prod(old) and min(new, default=0) >= 0)
        return new

    shape = across_trials(map(result, range(TRIALS)))
    flag = 1 if allowzero else None
    return scope.add("Reshape", x, target, shape=shape, bound=x.bound, allowzero=flag)


def shape_of(scope, x):
    return scope.add("Shape", x, shape=[x.rank], dtype=INT64, numbers=x.shape)


def size_along(scope, x, axis):
    """A list of one size."""
    numbers = [x.shape[axis]]
    if scope.opset >= 15 and scope.chance(0.3):
        ends = {"start": scope.axis(axis, x.rank), "end": axis + 1}
        return scope.add("Shape", x, shape=[1], dtype=INT64, numbers=numbers, **ends)
    shape = shape_of(scope, x)
    if scope.chance(0.3):
        return sliced(scope, shape, 0, axis, axis + 1)
    index = scope.constant(scope.axis(axis, x.rank), INT64)
    return unsqueeze(scope, scope.add("Gather", shape, index, shape=[], numbers=numbers), 0)


def list_of(scope, sizes):
    """The sizes as a tensor. A free one is taken from any value that has it."""

    def one(size):
        if size.fixed is not None and not (
            scope.chance(0.3) and any(size in value.shape for value in scope.pool)
        ):
            return scope.integers(size.fixed)
        x = scope.pick(lambda value: size in value.shape or is_list_of(value, size))
        return x if is_list_of(x, size) else size_along(scope, x, x.shape.index(size))

    def is_list_of(value, size):
        return value.numbers == (size,) and value.rank == 1 and value.dtype == INT64

    sizes = [Size(size) for size in sizes]
    if all(size.fixed is not None for size in sizes) and (not sizes or scope.chance(0.6)):
        return scope.integers(*(size.fixed for size in sizes))
    parts = [one(size) for size in sizes]
    return parts[0] if len(parts) == 1 else concat(scope, parts, 0)


def own(scope, x):
    """The value as the output of one of the scope's own nodes, which a subgraph must return."""
    if scope.nodes and x.name in scope.nodes[-1].output:
        return x
    return replace(scope.add("Identity", x), numbers=x.numbers)
