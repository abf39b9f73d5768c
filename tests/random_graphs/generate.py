"""One random valid model for each seed, with inputs to try it on."""

import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.random_graphs.growth import declared, grow
from tests.random_graphs.scope import Draft, Scope
from tests.random_graphs.steps import FAMILIES
from tests.random_graphs.steps.control_flow import DOMAIN
from tests.random_graphs.values import (
    BOOL,
    FLOAT,
    HALF,
    INT64,
    TRIALS,
    Size,
    Value,
    each,
    in_trial,
)
from tests.random_graphs.weights import exact_numbers

OPSETS = (7, 8, 9, 10, 11, 11, 12, 13, 13, 14, 15, 16, 17, 17, 18, 19, 20, 21, 22, 23, 24)
NAME_STYLES = ("t{}", "t{}", "{}", "/block.{}/Op_output_0", "scope/op_{}:0")


@dataclass
class Case:
    model: onnx.ModelProto
    #: For each trial, the arrays by input.
    feeds: list[dict]
    #: The inputs of the main graph, and the results of its steps.
    values: list[Value]
    draft: Draft


def _free_sizes(rng):
    """Two trials have ordinary sizes, one has ones, and in the last a size is zero."""
    empty = rng.choice((0, 0, 1, 2))
    sizes = {
        name: Size([first, rng.randint(2, 4), 1, 0 if index == empty else rng.randint(1, 3)])
        for index, (name, first) in enumerate(zip("NMK", rng.sample((2, 3, 5), 3), strict=True))
    }
    # It broadcasts against N, without being equal to it.
    return {**sizes, "N_or_1": each(lambda n, keeps: n if keeps else 1, sizes["N"], (1, 0, 0, 1))}


def _add_input(scope, value, arrays):
    scope.pool.append(value)
    scope.draft.feeds[value.name] = arrays
    return declared(value)


def _add_inputs(scope):
    free, arrays = _free_sizes(scope.random), scope.draft.arrays
    share_free = scope.one_of(0, 0.3, 0.5, 0.5)
    floats = HALF if scope.chance(0.15) else FLOAT
    ports = []
    for dtype in [floats, *scope.random.sample((floats, floats, INT64), scope.one_of(0, 1, 2))]:
        names = [
            scope.one_of(*free) if scope.chance(share_free * (1.6 if axis == 0 else 0.7)) else None
            for axis in range(scope.one_of(1, 2, 2, 3, 3, 4, 4) if dtype != INT64 else 2)
        ]
        shape = tuple(
            free[name] if name else Size(scope.one_of(1, 2, 3, 4, 4, 8)) for name in names
        )
        shapes = [in_trial(shape, trial) for trial in range(TRIALS)]
        if dtype == INT64:
            feeds = [arrays.integers(0, 8, sizes) for sizes in shapes]
        else:
            feeds = [np.asarray(exact_numbers(arrays, sizes, dtype)) for sizes in shapes]
        value = Value(f"x{len(ports)}", dtype, shape, 7 if dtype == INT64 else 2, True, True)
        ports.append(_add_input(scope, value, feeds))
        for name, dimension in zip(names, ports[-1].type.tensor_type.shape.dim, strict=True):
            if name and scope.chance(0.8):
                dimension.dim_param = name
    if scope.chance(0.3):
        truth = Size([1, 0, 1, 0])
        flag = Value("flag", BOOL, (), exact=True, numbers=(truth,))
        ports.append(_add_input(scope, flag, [np.array(bool(bit)) for bit in truth]))
    # A default, which two trials override. One in float16 can crash ONNX Runtime 1.24.
    if scope.draft.ir_version > 3 and scope.chance(0.2) and floats == FLOAT:
        default, other = (exact_numbers(arrays, [4], floats) for _ in range(2))
        scope.initializers.append(numpy_helper.from_array(default, "optional"))
        optional = Value("optional", floats, (Size(4),), 2, True)
        ports.append(_add_input(scope, optional, [None, other, None, other]))
    return ports


def _draft(seed, newest_opset):
    rng = random.Random(seed)
    opset = min(rng.choice((*OPSETS, newest_opset, newest_opset)), newest_opset)
    ir_version = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    if rng.random() < 0.7:
        ir_version = max(ir_version, rng.choice((8, 9, 10)))
    # Each graph leans to some families, so that long chains of one kind arise too.
    steps = [
        step
        for family in FAMILIES
        for step in rng.choices(family, k=rng.choice((0, 20, 20, 40, 100)))
    ]
    arrays = np.random.default_rng(seed)
    return Draft(rng, arrays, opset, ir_version, rng.choice(NAME_STYLES), steps or FAMILIES[0])


def generate(seed, newest_opset):
    draft = _draft(seed, newest_opset)
    scope = Scope(draft)
    inputs = _add_inputs(scope)
    grow(scope, scope.random.randint(3, 14))

    unused = {value.name for value in scope.unused()} - set(draft.feeds)
    chosen = [
        value for value in scope.pool[:-1] if scope.chance(0.9 if value.name in unused else 0.07)
    ]
    outputs = [declared(value, sizes=scope.chance(0.5)) for value in [*chosen, scope.pool[-1]]]
    if draft.ir_version == 3:
        inputs += [
            helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            for tensor in scope.initializers
        ]
    graph = helper.make_graph(scope.nodes, f"seed_{seed}", inputs, outputs, scope.initializers)
    opsets = [helper.make_opsetid("", draft.opset)]
    opsets += [helper.make_opsetid(DOMAIN, 1)] * bool(draft.functions)
    model = helper.make_model(
        graph, opset_imports=opsets, functions=draft.functions, ir_version=draft.ir_version
    )
    if scope.chance(0.3):
        model = onnx.shape_inference.infer_shapes(model)
    feeds = [
        {name: arrays[trial] for name, arrays in draft.feeds.items() if arrays[trial] is not None}
        for trial in range(TRIALS)
    ]
    return Case(model, feeds, scope.pool, draft)
