"""Grows a scope by random steps."""

from onnx import helper

from tests.random_graphs.values import DoesNotFitError, Value, onnx_type


def grow(scope, count):
    for _ in range(10 * count):
        if count == 0:
            return
        before = (len(scope.nodes), len(scope.weights), set(scope.read))
        multipliers = set(scope.draft.multipliers)
        try:
            results = scope.one_of(*scope.draft.steps)(scope)
        except DoesNotFitError:
            # Its initializers stay behind, as unused ones do in real models.
            del scope.nodes[before[0] :], scope.weights[before[1] :]
            scope.read &= before[2]
            scope.draft.multipliers = multipliers
            continue
        for value in [results] if isinstance(results, Value) else results:
            scope.offer(value)
        count -= 1


def declared(value, *, sizes=True, rank=True):
    shape = [size.fixed if sizes else None for size in value.shape] if rank else None
    return helper.make_tensor_value_info(value.name, onnx_type(value.dtype), shape)
