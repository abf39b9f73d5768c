"""Holds the table and `optimize` against TensorRT-RTX, on the onnx package's node tests.

`.deps/newest/bin/python -m tests.engines.node_campaign` runs them all.
"""

import contextlib
import importlib
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from tests.support.child import Child, CrashError
from tests.support.programs import BUILD

SOUND, UNCOMPARED = "sound", "no runtime gives the stored results"


@dataclass(frozen=True)
class Outcome:
    name: str
    obstacle: str
    built_before: bool
    builds_after: bool
    results: str
    is_misread: bool


def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(collect_testcases(), key=lambda case: case.name)


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _agree(actual, expected):
    if isinstance(expected, list) or expected is None:
        pairs = zip(actual or [], expected or [], strict=False)
        return len(actual or []) == len(expected or []) and all(_agree(*pair) for pair in pairs)
    actual, expected = np.asarray(actual), np.asarray(_array(expected))
    if actual.shape != expected.shape or expected.dtype.kind in "OUSbiu":
        return np.array_equal(actual, expected)
    rtol, atol = (1e-3, 1e-6) if expected.itemsize >= 4 else (2e-2, 4e-3)
    return np.allclose(actual.astype(complex), expected.astype(complex), rtol, atol, equal_nan=True)


class Campaign:
    def __init__(self, folder):
        sys.path.insert(0, str(BUILD / "python"))
        self.graftwork, self.folder = importlib.import_module("graftwork"), folder
        self.tensorrt = Child("tests.support.tensorrt_host")
        self.runtime = Child("tests.random_graphs.runtime_host")

    def close(self):
        self.tensorrt.close()
        self.runtime.close()

    def builds(self, path, feed):
        with contextlib.suppress(CrashError):
            return self.tensorrt.call("builds", str(path), feed)
        return False

    def has_other_shapes(self, path, expected):
        shapes = self.tensorrt.call("output_shapes", str(path))
        return any(
            len(parsed) != array.ndim
            or any(a not in (-1, b) for a, b in zip(parsed, array.shape, strict=True))
            for parsed, array in zip(shapes, map(np.asarray, map(_array, expected)), strict=True)
        )

    def is_right_on_runtime(self, path, feed, expected):
        with contextlib.suppress(CrashError):
            (outputs,) = self.runtime.call("run", str(path), [feed], True, ())
            return not isinstance(outputs, str) and _agree(list(outputs.values()), expected)
        return False

    @staticmethod
    def is_right_on_reference(path, feed, expected):
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            return _agree(ReferenceEvaluator(str(path)).run(None, feed), expected)
        return False

    def judge_results(self, before, after, feed, expected):
        """ONNX Runtime judges where it is right on the original, and else onnx's own evaluator."""
        if self.is_right_on_runtime(after, feed, expected):
            return SOUND
        for is_right in (self.is_right_on_runtime, self.is_right_on_reference):
            if is_right(before, feed, expected):
                return SOUND if is_right(after, feed, expected) else "changed"
        return UNCOMPARED

    def run(self, case):
        before, after = self.folder / "before.onnx", self.folder / "after.onnx"
        onnx.save(case.model, before)
        inputs, expected = case.data_sets[0]
        ports = case.model.graph.input
        feed = {port.name: _array(value) for port, value in zip(ports, inputs, strict=False)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            rtx = {"provider": "tensorrt-rtx"}
            left_out = self.graftwork.partition(before, minimum_segment_size=0, **rtx)["left_out"]
            report = self.graftwork.optimize(
                before, after, target="tensorrt", no_load_check=True, **rtx
            )
        reasons = [each["reason"] for each in left_out if each["reason"] != "no output needs it"]
        obstacle, built = next(iter(reasons), ""), self.builds(before, feed)
        builds, results = built, SOUND
        if onnx.load(after).graph != case.model.graph:
            builds = self.builds(after, feed)
            results = self.judge_results(before, after, feed, list(expected))
        passed = [before] * (built and not obstacle) + [after] * (builds and not report["refused"])
        is_misread = any(self.has_other_shapes(path, expected) for path in passed)
        return Outcome(case.name, obstacle, built, builds, results, is_misread)


def run_cases(cases):
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Campaign(Path(folder))) as campaign,
    ):
        return [campaign.run(case) for case in cases]


def findings(outcomes):
    kinds = {
        "wrongly accepted": lambda each: not each.obstacle and not each.built_before,
        "wrongly refused": lambda each: each.obstacle and each.built_before,
        "taken, and parsed with other shapes": lambda each: each.is_misread,
        "built before": lambda each: each.built_before,
        "build after": lambda each: each.builds_after,
        "stopped building": lambda each: each.built_before and not each.builds_after,
        "changed results": lambda each: each.results not in (SOUND, UNCOMPARED),
        "not compared": lambda each: each.results == UNCOMPARED,
    }
    return {kind: [each.name for each in outcomes if holds(each)] for kind, holds in kinds.items()}


def main():
    cases = [case for case in all_cases() if not sys.argv[1:] or sys.argv[1] in case.name]
    with ProcessPoolExecutor(2) as pool:
        halves = pool.map(run_cases, [cases[::2], cases[1::2]])
        outcomes = sorted((each for half in halves for each in half), key=lambda each: each.name)
    for each in outcomes:
        print(each)
    for kind, names in findings(outcomes).items():
        print(f"{kind}: {len(names)} of {len(cases)} ({len(names) / len(cases):.1%})")


if __name__ == "__main__":
    main()
