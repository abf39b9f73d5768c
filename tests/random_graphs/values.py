"""What the generator knows of a tensor.

A graph is made for a few trials, each with its own input sizes. A size is then simply its number
in each trial, so the generator follows free sizes exactly, and without any algebra.
"""

import functools
import math
import operator
from dataclasses import dataclass

import numpy as np
from onnx import helper

TRIALS = 4
FLOAT, HALF, DOUBLE = np.dtype("float32"), np.dtype("float16"), np.dtype("float64")
INT32, INT64, BOOL = np.dtype("int32"), np.dtype("int64"), np.dtype("bool")


class DoesNotFitError(Exception):
    """The step that was drawn has no valid form here, so another is drawn."""


def require(condition):
    if not condition:
        raise DoesNotFitError


class Size(tuple):
    """An integer in each trial."""

    def __new__(cls, numbers):
        return super().__new__(cls, [numbers] * TRIALS if isinstance(numbers, int) else numbers)

    @property
    def fixed(self):
        return self[0] if min(self) == max(self) else None

    def __add__(self, other):
        return each(operator.add, self, other)

    def __mul__(self, other):
        return each(operator.mul, self, other)


ONE = Size(1)


def each(function, *sizes):
    return Size([int(function(*numbers)) for numbers in zip(*map(Size, sizes), strict=True)])


def product(sizes):
    return functools.reduce(operator.mul, sizes, ONE)


def in_trial(sizes, trial):
    return tuple(size[trial] for size in sizes)


def across_trials(shapes):
    return tuple(Size(numbers) for numbers in zip(*shapes, strict=True))


def broadcast(*shapes):
    """None if they do not broadcast in every trial."""
    try:
        return across_trials(
            np.broadcast_shapes(*(in_trial(shape, trial) for shape in shapes))
            for trial in range(TRIALS)
        )
    except ValueError:
        return None


def changed(shape, axis, *sizes):
    """The shape with any number of sizes in place of one."""
    axis %= len(shape)
    return (*shape[:axis], *map(Size, sizes), *shape[axis + 1 :])


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(frozen=True)
class Value:
    name: str
    dtype: np.dtype
    shape: tuple[Size, ...]
    #: No element is larger. It keeps a graph within the range of float16.
    bound: float = 1
    #: Every float type holds it without rounding. Only such a value may go into a comparison or
    #: another jump, where rounding could change the result by any amount.
    exact: bool = False
    #: It is known to depend on the elements of an input.
    varies: bool = False
    #: The elements of a short list of integers, where they are known.
    numbers: tuple[Size, ...] | None = None

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return self.dtype in (FLOAT, HALF)

    @property
    def largest_count(self):
        return max(math.prod(in_trial(self.shape, trial)) for trial in range(TRIALS))

    @property
    def may_be_empty(self):
        return any(0 in size for size in self.shape)

    def is_like(self, other):
        return (self.dtype, self.shape) == (other.dtype, other.shape)
