"""Runs of nodes from real models: those that float16 cannot hold, and those that plugins match."""

from dataclasses import replace

import numpy as np

from tests.random_graphs import forms, weights
from tests.random_graphs.steps.arithmetic import comparison
from tests.random_graphs.values import FLOAT, INT64, changed, require


def _rows(scope):
    return scope.pick_float(lambda x: x.rank > 0 and min(x.shape[-1]) > 0)


def _epsilon(scope, x):
    if x.dtype == FLOAT and scope.chance(0.4):
        scope.draft.needs_float32 = True
        return 1e-12
    return 1e-3


def root_mean_square(scope):
    x = _rows(scope)
    square = scope.compute("Mul", x, x)
    if scope.chance(0.5):
        square = scope.add("Pow", x, scope.constant(2, x.dtype))
    mean = forms.reduce(scope, "ReduceMean", square, x.rank - 1, keep=True)
    epsilon = scope.constant(_epsilon(scope, x), x.dtype, exact=False)
    root = scope.compute("Sqrt", scope.compute("Add", mean, epsilon))
    if scope.chance(0.5):
        return scope.compute("Div", x, root, bound=8)
    return scope.compute("Mul", x, scope.compute("Reciprocal", root), bound=8)


def spelled_out_layer_norm(scope):
    x = _rows(scope)
    require(x.shape[-1].fixed)
    centered = scope.compute("Sub", x, forms.reduce(scope, "ReduceMean", x, x.rank - 1, keep=True))
    square = scope.compute("Mul", centered, centered, bound=4 * x.bound**2)
    variance = forms.reduce(scope, "ReduceMean", square, x.rank - 1, keep=True)
    epsilon = scope.constant(0.01, x.dtype, exact=False)
    root = scope.compute("Sqrt", scope.compute("Add", variance, epsilon))
    y = scope.compute("Div", centered, root, bound=8)
    for op in ("Mul", "Add")[: scope.one_of(0, 1, 2, 2)]:
        shape = scope.one_of([x.shape[-1].fixed], [x.shape[-1].fixed], [1])
        y = scope.compute(op, y, weights.weight(scope, shape, x.dtype), bound=32)
    return y


def spelled_out_gelu(scope):
    require(scope.opset >= 9)
    x = scope.pick(lambda x: x.dtype == FLOAT)
    scale = scope.constant(scope.one_of(2**0.5, 2**0.5, 1.5), FLOAT, exact=False)
    curve = scope.compute("Erf", scope.compute("Div", x, scale), bound=1)
    factors = [x, scope.compute("Add", curve, scope.constant(1, FLOAT)), scope.constant(0.5, FLOAT)]
    first, second, third = scope.random.sample(factors, 3)
    like = {"shape": x.shape, "bound": 2 * x.bound}
    return scope.compute("Mul", scope.compute("Mul", first, second, **like), third, **like)


def spelled_out_attention(scope):
    q = scope.pick_float(lambda x: x.rank in (3, 4) and all(map(min, x.shape)) and x.bound < 6)
    k, v = (scope.pick(lambda x: q.is_like(x) and x.bound < 6) for _ in range(2))
    keys = forms.transpose(scope, k, [*range(q.rank - 2), q.rank - 1, q.rank - 2])
    scores = scope.compute("MatMul", q, keys, shape=(*q.shape[:-1], q.shape[-2]), bound=100)
    scores = scope.compute("Mul", scores, scope.constant(0.125, q.dtype))
    if q.shape[-2].fixed and scope.chance(0.5):
        scores = scope.compute("Add", scores, weights.weight(scope, [q.shape[-2].fixed], q.dtype))
    shares = scope.compute("Softmax", scores, bound=1, axis=q.rank - 1)
    return scope.compute("MatMul", shares, v, shape=v.shape, bound=v.bound)


def normalization(scope):
    x = _rows(scope)
    require(scope.opset >= 17 and x.shape[-1].fixed)
    op = "RMSNormalization" if scope.opset >= 23 and scope.chance(0.5) else "LayerNormalization"
    gain = weights.weight(scope, [x.shape[-1].fixed], x.dtype)
    return scope.compute(op, x, gain, bound=16, epsilon=0.01)


def masked_softmax(scope):
    """Some rows are masked as a whole, as left padding makes them."""
    require(scope.opset >= 9)
    x = scope.pick(lambda x: x.dtype == FLOAT and x.rank > 0)
    source = scope.pick_float(lambda y: y.exact and y.shape in (x.shape, x.shape[-1:]))
    mask = comparison(scope, source)
    lowest = scope.constant(scope.one_of(-1e9, np.finfo(FLOAT).min), FLOAT, exact=False)
    scope.draft.needs_float32 = True
    if scope.chance(0.5):
        scores = scope.add("Where", mask, lowest, x, shape=x.shape, dtype=FLOAT)
    else:
        scores = scope.add("Add", x, scope.add("Mul", scope.cast(mask, FLOAT), lowest))
    if scope.chance(0.5):
        scores = forms.unsqueeze(scope, scores, 0)
    result = scope.add("Softmax", scores, bound=1, axis=scores.rank - 1)
    return scope.compute("Tanh", replace(result, exact=False))


def attention(scope):
    require(scope.opset >= 23)
    q = scope.pick_float(lambda x: x.rank == 4 and all(map(min, x.shape)) and x.bound < 20)
    k, v = (scope.pick(q.is_like) for _ in range(2))
    return scope.compute("Attention", q, k, v, is_causal=scope.one_of(0, 1))


def gate(scope):
    x = scope.pick_float()
    opening = scope.compute(scope.one_of("Sigmoid", "Tanh"), x, bound=1)
    product = scope.compute("Mul", *scope.random.sample([x, opening], 2))
    return [opening, product] if scope.chance(0.15) else product


def scaled_leaky(scope):
    x = scope.pick_float()
    leaky = scope.compute("LeakyRelu", x, alpha=scope.one_of(None, 0.2, 0.5))
    factor = scope.constant(scope.one_of(0.7, 2.0), x.dtype, exact=False)
    return scope.compute(scope.one_of("Mul", "Div"), leaky, factor, bound=2 * x.bound)


def quantization(scope):
    require(scope.can_quantize)
    x = scope.pick(lambda x: x.dtype == FLOAT and x.exact)
    scale, zero = scope.constant(0.125, FLOAT), scope.constant(scope.one_of(0, 128), np.uint8)
    stored = scope.add("QuantizeLinear", x, scale, zero, dtype=np.uint8)
    return scope.add("DequantizeLinear", stored, scale, zero, dtype=FLOAT, bound=x.bound + 1)


def scatter(scope):
    require(scope.opset >= 11)
    x = scope.pick_float(lambda x: x.rank > 0 and min(x.shape[0]) > 0)
    update = forms.sliced(scope, x, 0, -1, 2**62)
    reduction = "add" if scope.opset >= 16 and x.dtype == FLOAT and scope.chance(0.6) else None
    first = scope.constant([[0]], INT64)
    return scope.compute("ScatterND", x, first, update, bound=2 * x.bound, reduction=reduction)


def sequence(scope):
    require(scope.opset >= 11)
    x = scope.pick_float(lambda x: x.rank > 0)
    y = scope.pick(x.is_like)
    both = scope.add("SequenceConstruct", x, y)
    if scope.chance(0.5):
        return scope.add("SequenceAt", both, scope.constant(scope.one_of(0, -1), INT64))
    return scope.add("ConcatFromSequence", both, shape=changed(x.shape, 0, x.shape[0] * 2), axis=0)


STEPS = [root_mean_square, normalization, masked_softmax, attention, gate, gate, scaled_leaky]
STEPS += [scaled_leaky, quantization, scatter, sequence]
STEPS += [spelled_out_layer_norm, spelled_out_gelu, spelled_out_attention]
