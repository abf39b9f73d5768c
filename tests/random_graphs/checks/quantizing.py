"""quantize may change an output by what 8 bits explain, and dequantize must take its result."""

import numpy as np

from tests.random_graphs import edits
from tests.random_graphs.hosts import RefusalError, expect
from tests.random_graphs.subject import required_inputs

#: Nothing to do, or samples that give nothing to go by.
FAIR_REFUSALS = (
    "to quantize",
    "quantized already",
    "gives no finite value",
    "NaN, infinite or huge",
)


def _samples(subject):
    """Each trial is a file with one sample, so the ranges hold all that is judged."""
    folder = subject.folder / "samples"
    folder.mkdir(exist_ok=True)
    names = [port.name for port in required_inputs(subject.model)]
    for trial in subject.oracle.trials:
        feed = subject.oracle.feeds[trial]
        np.savez(folder / f"{trial}.npz", **{name: feed[name][None] for name in names})
    return folder


def _operators(model):
    return {node.op_type for node in edits.nodes_of(model)}


def quantize(subject):
    is_for_tensorrt = subject.chance(0.3)
    options = {"scheme": "w8a16" if subject.chance(0.3) else "w8a8"}
    has_samples = subject.chance(0.6) or (is_for_tensorrt and options["scheme"] == "w8a8")
    # Calibration cannot override a default, as some trials do.
    if has_samples and len(required_inputs(subject.model)) == len(subject.model.graph.input):
        methods = ["minmax"] * (options["scheme"] == "w8a8") + ["gptq"] * subject.chance(0.3)
        samples = _samples(subject)
        options |= {"calibration": [samples], "held_out": [samples], "method": methods}
    elif is_for_tensorrt:
        options["scheme"] = "w8a16"
    try:
        path, report = subject.command("quantize", target=is_for_tensorrt and "tensorrt", **options)
    except RefusalError as refusal:
        is_the_runtime_s = (
            "ONNX Runtime says" in str(refusal) and subject.oracle.spoiled_by_optimizer
        )
        if is_the_runtime_s or any(words in str(refusal) for words in FAIR_REFUSALS):
            return False
        raise
    subject.judge(path, precision="int8", **({"optimized": False} if is_for_tensorrt else {}))
    restored, before = subject.command("dequantize", path)[0], _operators(subject.model)
    if "QuantizeLinear" not in before:  # The graph's own rounding goes too.
        subject.judge(restored, precision="int8")
    added = _operators(subject.read(restored)) - before
    expect(not any("uantize" in op or "NBits" in op for op in added), f"dequantize left {added}")
    return bool(report["quantized"])
