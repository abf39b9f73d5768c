"""Freezing a ResNet-50 SavedModel, beside TensorFlow itself."""

from __future__ import annotations

import subprocess
from pathlib import Path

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
    }
    rows = [["", ""]]
    for name, result in run_in_turns(commands, settings).items():
        rows.append([name, f"{result.seconds:.3f} s, {result.peak_mib:.0f} MiB"])
    rows.append(["TensorFlow's freeze", describe_peer(job("freeze", saved, frozen), settings)])
    print_table("ResNet-50 from Keras 3", rows)
