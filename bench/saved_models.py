"""Freezing and converting SavedModels, beside TensorFlow and tf2onnx."""

from __future__ import annotations

import subprocess
from pathlib import Path

import numpy as np

from bench.latency import latencies
from bench.timing import Command, Settings, copy_command, describe_peer, print_table, run_in_turns
from tests.support.programs import GRAFTWORK, TENSORFLOW_PYTHON


def job(*arguments: str | Path) -> Command:
    return [TENSORFLOW_PYTHON, "-m", "bench.tensorflow_job", *arguments]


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
    image = np.random.default_rng(0).random([1, 224, 224, 3], np.float32)
    for name, seconds in latencies(written, [image], 10 * settings.rounds).items():
        rows.append([f"one image on the result of {name}", f"{1000 * seconds:.1f} ms"])
    print_table("ResNet-50 from Keras 3", rows)


def run_recurrent(settings: Settings) -> None:
    folder = settings.folder
    subprocess.run(job("export_lstm", folder), check=True, capture_output=True)
    models = {name: folder / f"{name}.onnx" for name in ("lstm", "lstm.keras", "tf2onnx")}
    for name in ("lstm", "lstm.keras"):
        subprocess.run([GRAFTWORK, "convert", "-q", folder / name, "-o", models[name]], check=True)
    peer: Command = [TENSORFLOW_PYTHON, "-m", "tf2onnx.convert", "--saved-model", folder / "lstm"]
    subprocess.run([*peer, "--output", models["tf2onnx"]], check=True, capture_output=True)
    rows = [["steps", "from model.export", "from .keras", "tf2onnx"]]
    for steps in (100, 500, 2000):
        series = np.random.default_rng(0).random([1, steps, 16], np.float32)
        seconds = latencies(models, [series], 3 * settings.rounds)
        rows.append([str(steps), *(f"{1000 * each:.2f} ms" for each in seconds.values())])
    print_table("An LSTM of 64 units on ONNX Runtime", rows)
