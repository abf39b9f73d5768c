"""Converts the onnx package's node tests to other opsets, and has ONNX Runtime run the results.

Usage: python -m tests.opsets.node_campaign
"""

import tempfile
from collections import Counter
from pathlib import Path

import graftwork as gw
import onnx
import onnxruntime
from onnx import numpy_helper

from tests.support import node_tests

OPSETS = (7, 9, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22, 23, 24)


def run(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(str(path), options).run(None, {})


def differs(outputs, expected):
    faults = (
        node_tests.find_fault(
            *map(numpy_helper.from_array, pair), atol=2e-3 if pair[0].dtype == "float16" else 1e-5
        )
        for pair in zip(outputs, expected, strict=True)
    )
    return next(filter(None, faults), None)


def convert(source, opset, expected):
    """What became of it. Only a verdict that starts with "wrong" is a fault."""
    target = source.with_name(f"{opset}.onnx")
    try:
        gw.convert(source, target, opset=opset, no_load_check=True)
    except gw.GraftworkError as error:
        return "refused" if " node " in str(error) else f"wrong: names no node: {error}"
    try:
        onnx.checker.check_model(target, full_check=True)
        fault = differs(run(target), expected)
    except Exception as error:  # The runtime has an exception class for each status.
        return "has no kernel" if "NOT_IMPLEMENTED" in str(error) else f"wrong: {error}"
    return f"wrong: {fault}" if fault else "right"


def telling_opsets(model):
    """One opset for each combination of revisions that the model's operators have."""

    def revision(op, opset):
        return onnx.defs.get_schema(op, opset).since_version if onnx.defs.has(op, opset) else 0

    operators = {node.op_type for node in model.graph.node}
    return {tuple(revision(op, opset) for op in operators): opset for opset in OPSETS}.values()


def campaign(folder, is_chosen):
    """The verdicts by case and opsets, for the cases that the runtime passes as they are.

    A case that was lowered is raised again from there.
    """
    verdicts = {}
    for case, model in node_tests.runnable_cases(is_chosen):
        source = folder / "source.onnx"
        onnx.save(model, source)
        try:
            files = sorted(case.glob("test_data_set_0/output_*.pb"))
            expected = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
            onnx.checker.check_model(source, full_check=True)
            if differs(run(source), expected) or "training_dropout" in case.name:
                continue
        except Exception:  # NumPy lacks its type, or it gives a sequence.
            continue
        for opset in telling_opsets(model):
            verdict = verdicts[case.name, opset] = convert(source, opset, expected)
            if verdict == "right" and opset < 21:
                verdicts[case.name, opset, 21] = convert(folder / f"{opset}.onnx", 21, expected)
    return verdicts


def faults_in(verdicts):
    return {key: verdict for key, verdict in verdicts.items() if verdict.startswith("wrong")}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        all_verdicts = campaign(Path(scratch), lambda name: "expanded" not in name)
    for key, verdict in faults_in(all_verdicts).items():
        print(*key, " ".join(verdict.split())[:300])
    print(Counter(verdict.split(":")[0] for verdict in all_verdicts.values()))
