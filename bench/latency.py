"""Times models on ONNX Runtime."""

from __future__ import annotations

import statistics
import time
from pathlib import Path
from typing import Any

import onnxruntime


def latencies(models: dict[str, Path], inputs: list[Any], runs: int) -> dict[str, float]:
    """Median seconds on one thread, with the models taking turns. Inputs go by their place."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    sessions = {name: onnxruntime.InferenceSession(path, options) for name, path in models.items()}
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(runs):
        for name, session in sessions.items():
            feed = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
            start = time.perf_counter()
            session.run(None, feed)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in seconds.items()}
