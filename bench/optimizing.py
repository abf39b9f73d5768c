"""optimize beside its peers, and on growing graphs."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from bench.folding import TOOLS, count_nodes
from bench.timing import Command, Settings, print_ratios, print_table, run_in_turns, run_once
from tests.support.large_models import write_foldable_chain, write_spelled_out_chain
from tests.support.programs import GRAFTWORK, NEWEST_PYTHON

MODELS = ("BERT-base", "T5", "Whisper decoder", "Piper", "DETR")


def job(*arguments: str | Path) -> Command:
    return [NEWEST_PYTHON, "-m", "bench.optimizing_job", *arguments]


def answer_of(command: Command) -> str:
    result = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return result.stdout.splitlines()[-1]


def optimize_command(model: Path, settings: Settings) -> Command:
    return [GRAFTWORK, "optimize", model, "-o", settings.output / "model.onnx"]


def compare_with_peers(name: str, settings: Settings) -> None:
    model, output = Path(answer_of(job("source", name))), settings.output / "model.onnx"

    def kept(tool: str) -> Path:
        return settings.output.rename(settings.folder / f"{name} by {tool}") / output.name

    results = run_in_turns({"optimize": optimize_command(model, settings)}, settings)
    written = {"optimize": kept("optimize")}
    peers: dict[str, Command] = {
        "OnnxSlim": [sys.executable, TOOLS / "onnxslim", model, output],
        "onnxsim": [sys.executable, TOOLS / "onnxsim", model, output],
        "ONNX Runtime's optimizer": job("optimize", name, model, output),
    }
    for tool, command in peers.items() if settings.peer_seconds else ():
        results[tool] = run_once(command, settings, settings.peer_seconds)
        if results[tool].status == 0:
            written[tool] = kept(tool)
    runs = str(5 * settings.rounds)
    seconds = json.loads(answer_of(job("time", name, runs, model, *written.values())))

    rows = [["", "Seconds", "Peak MiB", "Nodes", "Latency, ms"]]
    rows.append(["the original", "", "", count_nodes(model), f"{1000 * seconds[str(model)]:.1f}"])
    for tool, result in results.items():
        outcome = ["failed or stopped", ""]
        if tool in written:
            outcome = [count_nodes(written[tool]), f"{1000 * seconds[str(written[tool])]:.1f}"]
        rows.append([tool, f"{result.seconds:.2f}", f"{result.peak_mib:,.0f}", *outcome])
    print_table(f"Optimizing {name}", rows)


def run_peers(settings: Settings) -> None:
    for name in MODELS:
        compare_with_peers(name, settings)


def run_scale(settings: Settings) -> None:
    for title, write in [("folds", write_foldable_chain), ("fuses", write_spelled_out_chain)]:
        chains = {
            f"{nodes:,} nodes": optimize_command(
                write(settings.folder / f"{nodes}.onnx", nodes), settings
            )
            for nodes in (10_000, 100_000)
        }
        print_ratios(f"Optimizing a chain that {title}", "Ratio", chains, settings)
