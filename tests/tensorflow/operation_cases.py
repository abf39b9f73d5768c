"""Inputs, and ways to list many calls, for the tests of operations between layers."""

import numpy as np

from tests.tensorflow.oracle import normal

X = normal(3, 4, 6)
ROW = np.float32([0.5, -1, 2, 0, 1, -3])
CORNERS = np.float32([[0, 0], [5, 0], [0, 3], [5, 3]])
INTEGERS = np.random.default_rng(0).integers(-9, 9, (3, 4, 6), np.int32)


def each(module, names, *arguments, **keywords):
    return [
        lambda x, name=name: getattr(module, name)(x, *arguments, **keywords)
        for name in names.split()
    ]


def after(first, functions):
    return [lambda x, function=function: function(first(x)) for function in functions]


def with_itself_turned(module, names):
    return [lambda x, name=name: getattr(module, name)(x, x[:, ::-1]) for name in names.split()]
