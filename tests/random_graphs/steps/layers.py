"""Products with weights, the scales and shifts that follow them, and operators on images."""

import math

from tests.random_graphs import forms, weights
from tests.random_graphs.values import FLOAT, INT64, broadcast, changed, each, require

WIDTHS = (1, 3, 4, 4, 4, 8, 8, 24)


def _sum_bound(x, w, terms):
    return x.bound * w.bound * terms + 2


def _has_width(x):
    return x.rank > 0 and x.shape[-1].fixed


def matmul(scope):
    x = scope.pick_float(_has_width)
    inner = x.shape[-1].fixed
    width = inner if scope.chance(0.3) else scope.one_of(*WIDTHS)
    keywords = {"shape": changed(x.shape, -1, width)}
    op, w = "MatMul", None
    # An Einsum of an empty tensor crashes ONNX Runtime.
    if scope.opset >= 12 and x.rank > 1 and not x.may_be_empty and scope.chance(0.15):
        op, w = "Einsum", weights.multiplier(scope, x, [width, inner], 1)
        keywords["equation"] = "{0}k,nk->{0}n".format("abcd"[: x.rank - 1])
    w = w or weights.multiplier(scope, x, [inner, width], 0)
    y = scope.compute(op, x, w, bound=_sum_bound(x, w, inner), **keywords)
    if scope.chance(0.5):
        y = scope.compute("Add", y, weights.weight(scope, [width], x.dtype))
    return y


def gram(scope):
    x = scope.pick_float(lambda x: x.rank >= 2 and x.bound < 20)
    other = forms.transpose(scope, x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    shape = changed(x.shape, -1, x.shape[-2])
    return scope.compute("MatMul", x, other, shape=shape, bound=x.bound**2 * max(x.shape[-1]))


def batch_normalization(scope, x=None):
    x = x or scope.pick_float(lambda x: x.rank >= 2 and x.shape[1].fixed)
    channels = [x.shape[1].fixed]
    scale, shift, mean = (weights.weight(scope, channels, x.dtype) for _ in range(3))
    variance = weights.positive(scope, channels, x.dtype)
    operands = (x, scale, shift, mean, variance)
    epsilon = scope.one_of(None, 1e-3, 0.5)
    return scope.compute("BatchNormalization", *operands, bound=3 * x.bound + 8, epsilon=epsilon)


def _affine_tail(scope, y):
    """Mostly what can be folded into the layer, and else what only looks like it."""
    results = []
    for _ in range(scope.one_of(0, 1, 1, 2, 3)):
        if scope.chance(0.15):
            results.append(y)
        if scope.chance(0.35) and y.shape[1].fixed:
            y = batch_normalization(scope, y)
            continue
        by_channel = [y.shape[1].fixed or 1, *[1] * (y.rank - 2)]
        misses = ([y.shape[-1].fixed or 1], [1, 1, *by_channel])
        shape = scope.one_of(by_channel, by_channel, [1, *by_channel], [], [1], *misses)
        operands = scope.random.sample([y, weights.weight(scope, shape, y.dtype)], 2)
        op, shape = (
            scope.one_of("Mul", "Mul", "Add", "Sub"),
            broadcast(*(z.shape for z in operands)),
        )
        y = scope.compute(op, *operands, shape=shape, bound=2 * y.bound + 2)
    return [*results, y]


def gemm(scope):
    x = scope.pick_float(lambda x: x.rank >= 2)
    if x.rank > 2:
        x = forms.reshape(scope, x, forms.list_of(scope, [-1, x.shape[-1]]))
    trans_a, trans_b = scope.chance(0.2), scope.chance(0.5)
    rows, inner = x.shape[::-1] if trans_a else x.shape
    require(inner.fixed)
    width = scope.one_of(*WIDTHS, inner.fixed)
    shape = [width, inner.fixed] if trans_b else [inner.fixed, width]
    w = weights.multiplier(scope, x, shape, int(trans_b))
    bias = None
    if scope.opset < 11 or scope.chance(0.7):
        shapes = ([width], [width], [1, width], [], [rows.fixed or 1, 1], [rows.fixed or 1, width])
        bias = weights.weight(scope, scope.one_of(*shapes), x.dtype)
    attributes = {"transA": int(trans_a) or None, "transB": int(trans_b)}
    attributes |= {name: scope.one_of(None, None, 0.5, -2.0) for name in ("alpha", "beta")}
    bound = 2 * _sum_bound(x, w, inner.fixed)
    y = scope.compute("Gemm", x, w, bias, shape=[rows, width], bound=bound, **attributes)
    return _affine_tail(scope, y)


def _image(scope):
    return scope.pick_float(
        lambda x: x.rank in (3, 4) and x.shape[1].fixed and all(map(min, x.shape[2:]))
    )


def convolution(scope):
    x = _image(scope)
    channels, sides = x.shape[1].fixed, x.rank - 2
    group = scope.one_of(1, 1, channels, 2 - channels % 2)
    width = group * scope.one_of(1, 2, 4)
    kernel, stride = scope.one_of(1, 3), scope.one_of(1, 1, 2)
    if scope.chance(0.3):
        op, sizes = "ConvTranspose", [each(lambda n: (n - 1) * stride + 1, n) for n in x.shape[2:]]
        w = weights.multiplier(scope, x, [channels, width // group, *[kernel] * sides], 0)
        if group > 1:
            scope.draft.multipliers.discard(w.name)
    else:
        op, sizes = "Conv", [each(lambda n: (n - 1) // stride + 1, n) for n in x.shape[2:]]
        w = weights.multiplier(scope, x, [width, channels // group, *[kernel] * sides], 1)
    bias = weights.weight(scope, [width], x.dtype) if scope.chance(0.5) else None
    attributes = {"group": group, "strides": [stride] * sides, "pads": [kernel // 2] * 2 * sides}
    shape, bound = [x.shape[0], width, *sizes], _sum_bound(x, w, channels * kernel)
    return _affine_tail(
        scope, scope.compute(op, x, w, bias, shape=shape, bound=bound, **attributes)
    )


def pooling(scope):
    x = _image(scope)
    sides = x.rank - 2
    if scope.chance(0.3):
        return scope.compute("GlobalAveragePool", x, shape=[*x.shape[:2], *[1] * sides])
    require(all(min(size) >= 2 for size in x.shape[2:]))
    ceil = int(scope.opset >= 10 and scope.chance(0.5))
    shape = [*x.shape[:2], *(each(lambda n: (n + ceil) // 2, size) for size in x.shape[2:])]
    window = {"kernel_shape": [2] * sides, "strides": [2] * sides, "ceil_mode": ceil or None}
    return scope.compute(scope.one_of("MaxPool", "AveragePool"), x, shape=shape, **window)


def resize(scope):
    require(scope.opset >= 11)
    x = _image(scope)
    factor = scope.one_of(2, 1.5)
    shape = changed(x.shape, -1, each(lambda n: math.floor(n * factor), x.shape[-1]))
    empty = scope.constant([], FLOAT) if scope.opset < 13 else None
    if scope.chance(0.5):
        operands = [empty, scope.constant([*[1] * (x.rank - 1), factor], FLOAT)]
    else:
        require(min(x.shape[0]) > 0)
        operands = [empty, empty, forms.list_of(scope, shape)]
    y = scope.add("Resize", x, *operands, shape=shape, mode=scope.one_of("nearest", "linear"))
    return scope.compute("Tanh", y)


def embedding(scope):
    """Looks rows up in a table, which now and then is the output head too."""
    ids = scope.pick(lambda x: x.dtype == INT64 and x.rank <= 2 and x.bound < 8)
    require(scope.opset >= 11)  # An index may be negative.
    width = scope.one_of(4, 8, 40)
    table = weights.weight(scope, [8, width], scope.pick_float().dtype)
    rows = scope.add("Gather", table, ids, shape=[*ids.shape, width])
    if scope.chance(0.6):
        return rows
    head = forms.transpose(scope, table, [1, 0])
    return [rows, scope.compute("MatMul", rows, head, shape=[*ids.shape, 8], bound=4 * width)]


def recurrence(scope):
    x = scope.pick_float(lambda x: x.rank == 3 and _has_width(x) and all(map(min, x.shape)))
    op, gates = scope.one_of(("GRU", 3), ("LSTM", 4))
    w = weights.multiplier(scope, x, [1, 4 * gates, x.shape[2].fixed], 2)
    r = weights.multiplier(scope, x, [1, 4 * gates, 4], 2)
    y = scope.compute(op, x, w, r, shape=[x.shape[0], 1, x.shape[1], 4], bound=1, hidden_size=4)
    return forms.transpose(scope, forms.squeeze(scope, y, 1), [1, 0, 2])


STEPS = [matmul, matmul, matmul, gram, batch_normalization, gemm, gemm, convolution, convolution]
STEPS += [convolution, pooling, resize, embedding, recurrence]
