"""If, Loop, Scan and local functions, with random steps inside."""

from dataclasses import replace

import onnx
from onnx import helper

from tests.random_graphs import forms
from tests.random_graphs.growth import declared, grow
from tests.random_graphs.scope import Scope
from tests.random_graphs.steps import arithmetic, shapes
from tests.random_graphs.values import BOOL, INT64, Size, Value, changed, each, require

DEEPEST = 2
DOMAIN = "local"


def _inner(scope):
    require(scope.depth < DEEPEST)
    return Scope(scope.draft, scope)


def _result_like(body, x):
    """Grows the body, and returns a value of x's type and shape that depends on all of it."""
    grow(body, body.random.randint(0, 3))
    y = body.pick(x.is_like)
    for value in body.unused():
        if value is not y:
            flat = forms.reshape(body, body.cast(value, x.dtype), body.integers(-1))
            total = forms.reduce(body, "ReduceSum", body.compute("Tanh", flat), 0, keep=False)
            y = body.compute("Add", y, body.compute("Softsign", total), bound=y.bound + 1)
    return y


def _graph(body, inputs, outputs, *, needs_ranks=False):
    def port(value):
        has_rank = needs_ranks or (value.rank == 0 and not value.is_float) or body.chance(0.7)
        return declared(value, sizes=body.chance(0.5), rank=has_rank)

    ports = [[port(value) for value in values] for values in (inputs, outputs)]
    return helper.make_graph(body.nodes, "body", *ports, body.initializers)


def _condition(scope):
    if scope.chance(0.5):
        return shapes.condition(scope)
    if scope.chance(0.5):
        truth = scope.chance(0.5)
        return scope.constant(truth), Size(int(truth))
    flag = scope.pick(lambda x: x.dtype == BOOL and x.rank == 0 and x.numbers)
    return flag, flag.numbers[0]


def branch(scope):
    x = scope.pick_float()
    flag, truth = _condition(scope)
    graphs, results = [], []
    for _ in range(2):
        body = _inner(scope)
        y = _result_like(body, x)
        if scope.opset >= 11 and x.rank > 0 and scope.chance(0.25):
            y = forms.concat(body, [y, x], 0)
        results.append(forms.own(body, y))
        graphs.append(_graph(body, [], results[-1:]))
    then, otherwise = results
    pairs = zip(then.shape, otherwise.shape, strict=True)
    shape = [each(lambda taken, a, b: a if taken else b, truth, *pair) for pair in pairs]
    y = Value(scope.new_name(), x.dtype, tuple(shape), max(then.bound, otherwise.bound))
    scope.emit("If", [flag], [y], then_branch=graphs[0], else_branch=graphs[1])
    return y


def _state(body, x, **changes):
    return body.new_value(x, bound=max(x.bound, 1), exact=False, varies=False, **changes)


def loop(scope):
    x = scope.pick_float()
    limit = (
        shapes.one_size(scope) if scope.chance(0.4) else scope.integers(scope.one_of(0, 1, 2, 3))
    )
    trips = limit.numbers[0]
    require(max(trips) <= 8)
    body = _inner(scope)
    index, going = Value(body.new_name(), INT64, (), 7, True), Value(body.new_name(), BOOL, ())
    state = _state(body, x)
    body.pool += [index, state]
    step = body.compute("Tanh", _result_like(body, state), bound=1)
    stops_early = scope.opset >= 9 and scope.chance(0.3)
    if stops_early:
        goes_on = body.add("Less", index, body.constant(1, INT64), dtype=BOOL)
        trips = each(min, trips, 2)
    else:
        goes_on = body.add("Identity", going)
    start = scope.constant(True) if stops_early or scope.opset < 11 or scope.chance(0.7) else None
    operands = [forms.squeeze(scope, limit, 0), start, x]
    inputs, outputs, results = [index, going, state], [goes_on, step], [_state(scope, x)]
    if x.rank > 0 and scope.chance(0.3):  # A cache, whose shape changes from trip to trip.
        free = changed(x.shape, 0, Size(range(len(trips))))
        cache = _state(body, x, shape=free)
        operands.append(x)
        inputs.append(cache)
        outputs.append(forms.concat(body, [cache, step], 0))
        results.append(_state(scope, x, shape=changed(x.shape, 0, x.shape[0] * (trips + 1))))
    if min(trips) > 0 and x.rank < 5 and scope.chance(0.5):  # After no trip its shape is undefined.
        outputs.append(body.add("Neg", state))
        results.append(_state(scope, x, shape=(trips, *x.shape)))
    scope.emit("Loop", operands, results, body=_graph(body, inputs, outputs))
    return results


def scan(scope):
    require(scope.opset >= 9)
    rows = scope.pick_float(lambda x: x.rank > 0)
    axis = scope.random.randrange(rows.rank)
    require(not rows.may_be_empty and max(rows.shape[axis]) <= 8)  # ONNX Runtime would crash.
    x = scope.pick_float()
    body = _inner(scope)
    state, row = _state(body, x), _state(body, rows, shape=changed(rows.shape, axis))
    body.pool += [row, state]
    outputs = [
        body.compute("Tanh", _result_like(body, state), bound=1),
        arithmetic.unary(body, row),
    ]
    stacked = _state(scope, rows, shape=(rows.shape[axis], *row.shape))
    results = [_state(scope, x), replace(stacked, bound=outputs[1].bound)]
    attributes = {"scan_input_axes": [axis], "scan_input_directions": [scope.one_of(0, 1)]}
    graph = _graph(body, [state, row], outputs, needs_ranks=True)
    scope.emit("Scan", [x, rows], results, body=graph, num_scan_inputs=1, **attributes)
    return results


def _define(scope, arguments):
    """A function with an attribute. Its signature is its name, its inputs and its result."""
    body = Scope(scope.draft, is_function=True, depth=scope.depth + 1)
    inputs = [body.new_value(x, exact=False, varies=False, numbers=None) for x in arguments]
    body.pool += inputs
    y = body.compute("LeakyRelu", _result_like(body, inputs[0]))
    slope = helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT)
    slope.ref_attr_name = "slope"
    body.nodes[-1].attribute.append(slope)
    name = f"Function{len(scope.draft.functions)}"
    opsets = [helper.make_opsetid("", scope.opset), helper.make_opsetid(DOMAIN, 1)]
    ports = [x.name for x in inputs], [y.name]
    function = helper.make_function(DOMAIN, name, *ports, body.nodes, opsets)
    if scope.draft.ir_version >= 9 and scope.chance(0.5):
        function.attribute_proto.append(helper.make_attribute("slope", 0.25))
    else:
        function.attribute.append("slope")
    scope.draft.functions.append(function)
    scope.draft.signatures.append((name, inputs, y))
    return name, inputs, y


def call(scope):
    require(scope.opset >= 11 and scope.draft.ir_version >= 8 and scope.depth < DEEPEST)
    if scope.draft.signatures and scope.chance(0.6):
        name, inputs, y = scope.one_of(*scope.draft.signatures)
        arguments = [
            scope.pick_float(lambda x, port=port: x.is_like(port) and x.bound <= 4 * port.bound)
            for port in inputs
        ]
    else:
        arguments = [scope.pick_float() for _ in range(scope.one_of(1, 2))]
        name, _, y = _define(scope, arguments)
    result = scope.new_value(y, varies=False)
    scope.emit(name, arguments, [result], domain=DOMAIN, slope=scope.one_of(None, 0.1, 0.5))
    return result


STEPS = [branch, branch, loop, loop, scan, call, call, call]
