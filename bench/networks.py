"""The network builder beside cp, and on growing graphs."""

from __future__ import annotations

from bench.timing import Command, Settings, copy_command, print_ratios
from tests.support import real_models
from tests.support.programs import BUILD


def run(settings: Settings) -> None:
    folder = real_models.download_folder(
        "distilbert/distilgpt2", "config.json", "model.safetensors"
    )
    commands: dict[str, Command] = {
        "cp": copy_command([folder / "model.safetensors"], settings),
        "examples/gpt2": [BUILD / "examples" / "gpt2", folder, settings.output / "model.onnx"],
    }
    print_ratios("DistilGPT2 from its checkpoint", "x cp", commands, settings)
    program = BUILD / "bin" / "network_bench"
    commands = {f"{count:,} layers": [program, str(count)] for count in (10_000, 100_000)}
    print_ratios("Building, with queries after each layer", "Ratio", commands, settings)
