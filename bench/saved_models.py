"""Freezing and converting a ResNet-50 SavedModel, beside TensorFlow and tf2onnx."""

from __future__ import annotations

import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import onnxruntime

from bench.timing import Command, Settings, copy_command, describe_peer, print_table, run_in_turns
from tests.support.programs import GRAFTWORK, TENSORFLOW_PYTHON


def job(*arguments: str | Path) -> Command:
    return [TENSORFLOW_PYTHON, "-m", "bench.tensorflow_job", *arguments]


def latencies(models: dict[str, Path], rounds: int) -> dict[str, float]:
    """Median seconds for one image on one thread, with the models taking turns."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = {name: onnxruntime.InferenceSession(path, options) for name, path in models.items()}
    image = np.random.default_rng(0).random([1, 224, 224, 3], np.float32)
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(10 * rounds):
        for name, session in sessions.items():
            start = time.perf_counter()
            session.run(None, {session.get_inputs()[0].name: image})
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in seconds.items()}


def run(settings: Settings) -> None:
    saved, frozen = settings.folder / "resnet50", settings.output / "frozen.pb"
    subprocess.run(job("export", saved), check=True, capture_output=True)
    commands: dict[str, Command] = {
        "cp of its variables": copy_command(sorted(saved.glob("variables/*")), settings),
        "freeze": [GRAFTWORK, "freeze", saved, "-o", frozen],
        "convert": [GRAFTWORK, "convert", saved, "-o", settings.output / "model.onnx"],
    }
    rows = [["", ""]]
    for name, result in run_in_turns(commands, settings).items():
        rows.append([name, f"{result.seconds:.3f} s, {result.peak_mib:.0f} MiB"])
    rows.append(["TensorFlow's freeze", describe_peer(job("freeze", saved, frozen), settings)])
    models = {"convert": settings.folder / "ours.onnx", "tf2onnx": settings.folder / "theirs.onnx"}
    tf2onnx: Command = [TENSORFLOW_PYTHON, "-m", "tf2onnx.convert", "--opset", "18"]
    tf2onnx = [*tf2onnx, "--saved-model", saved, "--output", models["tf2onnx"]]
    rows.append(["tf2onnx", describe_peer(tf2onnx, settings)])
    subprocess.run([GRAFTWORK, "convert", "-q", saved, "-o", models["convert"]], check=True)
    written = {name: path for name, path in models.items() if path.exists()}
    for name, seconds in latencies(written, settings.rounds).items():
        rows.append([f"one image on the result of {name}", f"{1000 * seconds:.1f} ms"])
    print_table("ResNet-50 from Keras 3", rows)
