"""A graph, a subgraph or a function while it is being generated."""

import random
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from onnx import helper, numpy_helper

from tests.random_graphs.values import FLOAT, INT64, Size, Value, onnx_type, require

LARGEST_BOUND = 100  # The product of two such values still fits float16.
LARGEST_COUNT = 2048
LARGEST_RANK = 5


@dataclass
class Draft:
    """What all scopes of one model share."""

    random: random.Random
    arrays: np.random.Generator
    opset: int
    ir_version: int
    name_style: str
    steps: list
    constants: int = 0
    functions: list = field(default_factory=list)
    signatures: list = field(default_factory=list)
    #: By input, its array in each trial.
    feeds: dict = field(default_factory=dict)
    #: By name, the nodes that round: their type, and the slots of their operands of that type.
    rounding: dict = field(default_factory=dict)
    #: By stored weight, the axis that each use sums over, or None for any other use.
    summed_axes: dict = field(default_factory=lambda: defaultdict(set))
    #: The stored weights that multiply something that varies.
    multipliers: set = field(default_factory=set)
    #: Some value is right only in float32, as a mask of -1e9 or an epsilon of 1e-12 is.
    needs_float32: bool = False


class Scope:
    """Siblings and functions use the same names, as in exported models, so inlining must rename."""

    def __init__(self, draft, outer=None, *, is_function=False, depth=0):
        self.draft, self.outer = draft, outer
        self.random, self.opset = draft.random, draft.opset
        self.is_function = is_function or (outer is not None and outer.is_function)
        self.depth = outer.depth + 1 if outer else depth
        self.nodes, self.initializers = [], []
        self.pool = list(outer.pool) if outer else []
        self.weights = list(outer.weights) if outer else []
        self.inherited = len(self.pool)
        self.read = outer.read if outer else set()
        self._count = 0

    @property
    def can_quantize(self):
        """ONNX Runtime 1.32 lacks the operators' kernels for opset 28."""
        return 10 <= self.opset < 28

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def axis(self, axis, rank):
        """The axis, now and then counted from the end."""
        return axis - rank if self.opset >= 11 and self.chance(0.3) else axis

    def pick(self, fits=lambda value: True):
        """A value that is visible here, more often a recent one."""
        candidates = [value for value in self.pool if fits(value)]
        require(candidates)
        return self.random.choice(candidates[-3:] if self.chance(0.6) else candidates)

    def pick_float(self, fits=lambda value: True):
        return self.pick(lambda value: value.is_float and fits(value))

    def new_name(self):
        self._count += 1
        name = self.draft.name_style.format(self._count)
        return f"in{self.depth}_{name}" if self.outer else name

    def new_value(self, like, **changes):
        return replace(like, name=self.new_name(), **changes)

    def emit(self, op, inputs, outputs, *, rounds=False, **attributes):
        """Appends a node. An attribute of None is left out."""
        names = [value.name if value else "" for value in inputs]
        while names and not names[-1]:
            names.pop()
        node = helper.make_node(op, names, [value.name for value in outputs], **attributes)
        if rounds:
            node.name = f"{op}_{len(self.draft.rounding)}"
            dtype = outputs[0].dtype
            slots = [slot for slot, value in enumerate(inputs) if value and value.dtype == dtype]
            self.draft.rounding[node.name] = (dtype, slots)
        self.read.update(names)
        self.nodes.append(node)
        return node

    def add(self, op, *inputs, shape=None, dtype=None, bound=None, numbers=None, **attributes):
        """Appends a node with one output, which by default is like its first input."""
        given = [value for value in inputs if value]
        dtype = np.dtype(dtype or given[0].dtype)
        if bound is None:
            bound = max((value.bound for value in given if value.dtype == dtype), default=1)
        result = Value(
            self.new_name(),
            dtype,
            tuple(map(Size, given[0].shape if shape is None else shape)),
            bound if numbers is None else max((abs(n) for row in numbers for n in row), default=0),
            exact=dtype.kind != "f"
            or (all(value.exact for value in given) and not attributes.get("rounds")),
            varies=numbers is None and bool(given) and given[0].varies,
            numbers=None if numbers is None else tuple(numbers),
        )
        require(result.rank <= LARGEST_RANK and result.largest_count <= 4 * LARGEST_COUNT)
        self.emit(op, inputs, [result], **attributes)
        return result

    def compute(self, op, *inputs, **keywords):
        """As `add`, for arithmetic."""
        return self.add(op, *inputs, rounds=inputs[0].is_float, **keywords)

    def constant(self, array, dtype=None, *, exact=True):
        """An initializer of this graph or of one around it, or a Constant node."""
        array = np.asarray(array, dtype)
        self.draft.constants += 1
        is_list = array.dtype.kind == "i" and array.ndim <= 1
        value = Value(
            f"c{self.draft.constants}",
            array.dtype,
            tuple(map(Size, array.shape)),
            float(np.abs(array.astype(float)).max(initial=0)),
            exact,
            numbers=tuple(map(Size, array.ravel().tolist())) if is_list else None,
        )
        tensor = numpy_helper.from_array(array, value.name)
        if self.chance(0.15):  # In a typed field instead of raw_data.
            tensor = helper.make_tensor(value.name, tensor.data_type, array.shape, array.ravel())
        may_be_node = self.opset >= 9 or value.is_float
        if self.is_function or (may_be_node and self.chance(0.25)):
            self.emit("Constant", [], [value], **self._constant_attribute(array, tensor))
        else:
            owner = self
            while owner.outer and (self.draft.ir_version == 3 or self.chance(0.5)):
                owner = owner.outer
            owner.initializers.append(tensor)
        return value

    def _constant_attribute(self, array, tensor):
        kind = {FLOAT: "float", INT64: "int"}.get(array.dtype)
        if kind and self.opset >= 12 and array.ndim <= 1 and array.size and self.chance(0.3):
            return {f"value_{kind}{'s' * array.ndim}": array.tolist()}
        return {"value": tensor}

    def integers(self, *numbers):
        return self.constant(numbers, INT64)

    def cast(self, x, dtype):
        dtype = np.dtype(dtype)
        rounds = dtype.kind == "f" and not x.exact
        numbers = x.numbers if dtype.kind == "i" else None
        to = onnx_type(dtype)
        return self.add(
            "Cast", x, dtype=dtype, bound=x.bound, numbers=numbers, rounds=rounds, to=to
        )

    def offer(self, value):
        """Lets later steps use the value."""
        if value.is_float and value.bound > LARGEST_BOUND:
            value = self.compute("Tanh", value, bound=1)
        if value.bound <= LARGEST_BOUND and value.largest_count <= LARGEST_COUNT:
            self.pool.append(value)

    def unused(self):
        return [value for value in self.pool[self.inherited :] if value.name not in self.read]
