"""Runs commands in turns, and prints tables."""

from __future__ import annotations

import os
import shutil
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import Measurement, measure

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Settings:
    folder: Path
    rounds: int
    peer_seconds: int

    @property
    def output(self) -> Path:
        """A folder that is empty at the start of every timed command."""
        return self.folder / "out"


def copy_command(files: list[Path], settings: Settings) -> Command:
    return ["cp", "--reflink=never", *files, settings.output]


def run_once(command: Command, settings: Settings, seconds_allowed: int = 600) -> Measurement:
    shutil.rmtree(settings.output, ignore_errors=True)
    settings.output.mkdir()
    return measure(command, seconds_allowed)


def run_in_turns(commands: dict[str, Command], settings: Settings) -> dict[str, Measurement]:
    """Medians of each command. Taking turns spreads the machine's moods evenly over them."""
    os.sync()
    runs: dict[str, list[Measurement]] = {name: [] for name in commands}
    for round_number in range(settings.rounds + 1):
        for name, command in commands.items():
            result = run_once(command, settings)
            if result.status != 0:
                raise RuntimeError(f"{name} failed: {result.errors}")
            if round_number > 0:  # The first round warms the cache.
                runs[name].append(result)
    return {
        name: Measurement(
            statistics.median(run.seconds for run in results),
            statistics.median(run.peak_mib for run in results),
        )
        for name, results in runs.items()
    }


def describe_peer(command: Command, settings: Settings, copy_seconds: float | None = None) -> str:
    """Peers take too long to repeat, so each runs once."""
    if settings.peer_seconds == 0:
        return "not run"
    result = run_once(command, settings, settings.peer_seconds)
    memory = f"{result.peak_mib:,.0f} MiB"
    if result.seconds >= settings.peer_seconds:
        return f"unfinished at {settings.peer_seconds} s, {memory}"
    if result.status != 0:
        return f"failed after {result.seconds:.0f} s, {memory}"
    ratio = f"{result.seconds / copy_seconds:,.0f} x cp, " if copy_seconds else ""
    return f"{result.seconds:.1f} s, {ratio}{memory}"


def print_table(title: str, rows: list[list[str]]) -> None:
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    rule = ["-" * width for width in widths]
    print(f"\n{title}\n")
    for row in [rows[0], rule, *rows[1:]]:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |", flush=True)


def run_apart(commands: dict[str, Command], settings: Settings) -> dict[str, Measurement]:
    """For outputs of unequal sizes. A virtual machine writes fastest to pages that were just freed,
    so taking turns would slow each command that follows a smaller output.
    """
    return {name: run_in_turns({name: each}, settings)[name] for name, each in commands.items()}


def print_ratios(
    title: str,
    heading: str,
    commands: dict[str, Command],
    settings: Settings,
    run: Callable[[dict[str, Command], Settings], dict[str, Measurement]] = run_in_turns,
) -> None:
    """Times the commands, each against the first."""
    results = run(commands, settings)
    base = next(iter(results.values())).seconds
    rows = [["", "Seconds", heading, "Peak MiB"]]
    for name, result in results.items():
        times = [f"{result.seconds:.3f}", f"{result.seconds / base:.2f}"]
        rows.append([name, *times, f"{result.peak_mib:.0f}"])
    print_table(title, rows)
