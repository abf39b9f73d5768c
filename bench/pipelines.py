"""Several steps in one pass, beside cp and beside the same commands in turn."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

import numpy as np

from bench.timing import Command, Settings, copy_command, print_ratios
from tests.support.large_models import write_checkpoint, write_decoder
from tests.support.programs import GRAFTWORK


def compare(
    title: str, source: Path, files: list[Path], steps: list[str], settings: Settings
) -> None:
    flags = [word for step in steps for word in ("--step", step)]
    piped: Command = [GRAFTWORK, "pipeline", source, "-o", settings.output / source.name, *flags]
    lines = []
    for index, step in enumerate(steps):
        name, *options = step.split()
        target = settings.output / f"{index}{source.suffix}"
        lines.append(shlex.join(map(str, [GRAFTWORK, name, source, "-o", target, *options])))
        source = target
    commands = {
        "cp": copy_command(files, settings),
        "pipeline": piped,
        "the commands in turn": ["sh", "-c", " && ".join(lines)],
    }
    gigabytes = sum(file.stat().st_size for file in files) / 1e9
    print_ratios(f"{', '.join(steps)}: {title}, {gigabytes:.2f} GB", "x cp", commands, settings)


def run(settings: Settings) -> None:
    folder = settings.folder / "in"
    # The first is the decoder of fold-scale. With fewer layers, float32 has its size.
    for dtype, layers in ((np.float16, 23), (np.float32, 10)):
        for turned in (False, True):
            folder.mkdir()
            path = write_decoder(
                folder / "model.onnx", layers, 32000, transposed=turned, by_node=turned, dtype=dtype
            )
            title = f"a {np.dtype(dtype)} decoder" + " with each matrix transposed" * turned
            steps = ["fold", "cast --to fp16", "prune"]
            compare(title, path, sorted(folder.iterdir()), steps, settings)
            shutil.rmtree(folder)
    write_checkpoint(folder, layers=22, vocabulary=32000, shards=4)
    files = sorted(folder.iterdir())
    compare("a bfloat16 Llama checkpoint", folder, files, ["prune", "compress"], settings)
