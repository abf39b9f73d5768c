"""Partitioning growing graphs."""

from __future__ import annotations

from bench.timing import Command, Settings, print_ratios
from tests.support.large_models import write_broken_chain
from tests.support.programs import GRAFTWORK


def run(settings: Settings) -> None:
    commands: dict[str, Command] = {}
    for count in (10_000, 100_000):
        path = write_broken_chain(settings.folder / f"{count}.onnx", count)
        commands[f"{count:,} nodes"] = [GRAFTWORK, "partition", path]
    print_ratios("partition, with a segment for each five nodes", "Ratio", commands, settings)
