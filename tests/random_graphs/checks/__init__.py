"""A check runs a command on a subject, with random flags, and raises if the result is wrong.

It returns whether the command changed anything.
"""

from tests.random_graphs.checks import (
    batches,
    casting,
    cutting,
    folding,
    interfaces,
    pipelines,
    plugins,
    quantizing,
    reducing,
    weights,
)

CHECKS = {
    "convert": folding.convert,
    "fold": folding.fold,
    "fold-flags": folding.fold_with_flags,
    "sanitize": folding.sanitize,
    "free-batch": batches.free_batch,
    "opset": folding.convert_opset,
    "optimize": folding.optimize,
    "optimize-tensorrt": folding.optimize_for_tensorrt,
    "cast-fp16": casting.to_float16,
    "cast-bf16": casting.to_bfloat16,
    "cast-fp32": casting.to_float32,
    "extract": cutting.extract,
    "insert": cutting.insert,
    "constant-inputs": interfaces.constant_inputs,
    "rename": interfaces.rename,
    "reduce": reducing.reduce,
    "merge": interfaces.merge,
    "prune": weights.prune,
    "strip": weights.strip_and_reconstruct,
    "quantize": quantizing.quantize,
    "plugin": plugins.replace,
    "pipeline": pipelines.pipeline,
}
