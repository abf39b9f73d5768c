"""fold beside its peers, beside cp, and on growing graphs."""

from __future__ import annotations

import sys
from pathlib import Path

import onnx

from bench.timing import (
    Command,
    Settings,
    copy_command,
    print_ratios,
    print_table,
    run_in_turns,
    run_once,
)
from tests.support import real_models
from tests.support.large_models import write_decoder, write_foldable_chain, write_fused_projections
from tests.support.programs import GRAFTWORK, POLYGRAPHY, Measurement

TOOLS = Path(sys.executable).parent


def count_nodes(path: Path) -> str:
    return str(len(onnx.load(path, load_external_data=False).graph.node))


def fold_command(model: Path, settings: Settings) -> Command:
    return [GRAFTWORK, "fold", model, "-o", settings.output / "model.onnx"]


def compare_with_peers(name: str, model: Path, settings: Settings) -> None:
    output = settings.output / "model.onnx"
    commands = {"cp": copy_command([model], settings), "fold": fold_command(model, settings)}
    results = run_in_turns(commands, settings)

    def row(tool: str, result: Measurement) -> list[str]:
        if result.status != 0:
            return [tool, f"failed or stopped at {result.seconds:.0f}", "", "", ""]
        figures = [f"{result.seconds:.2f}", f"{result.seconds / results['fold'].seconds:.1f}"]
        return [tool, *figures, f"{result.peak_mib:,.0f}", count_nodes(output)]

    rows = [["", "Seconds", "x fold", "Peak MiB", "Nodes"]]
    rows.append(["cp", f"{results['cp'].seconds:.2f}", "", "", count_nodes(model)])
    rows.append(row("fold", results["fold"]))
    peers: dict[str, Command] = {
        "Polygraphy": [*POLYGRAPHY, "surgeon", "sanitize", model, "--fold-constants", "-o", output],
        "OnnxSlim": [sys.executable, TOOLS / "onnxslim", model, output],
        "onnxsim": [sys.executable, TOOLS / "onnxsim", model, output],
    }
    for tool, command in peers.items() if settings.peer_seconds else ():
        rows.append(row(tool, run_once(command, settings, settings.peer_seconds)))
    print_table(f"Folding {name}", rows)


def run_peers(settings: Settings) -> None:
    models = {
        "BERT-base": real_models.bert("float32"),
        "ResNet-50": real_models.resnet50("float32", fold_batch_norm=False),
        "DistilGPT2 with a KV cache": real_models.gpt2_with_cache(),
    }
    for name, model in models.items():
        compare_with_peers(name, model, settings)


def run_scale(settings: Settings) -> None:
    folder = settings.folder
    plain = write_decoder(folder / "plain.onnx", 23, 32000, transposed=False)
    turned = write_decoder(folder / "turned.onnx", 23, 32000, transposed=True, by_node=True)
    commands: dict[str, Command] = {
        "cp": copy_command(sorted(folder.glob("plain.onnx*")), settings),
        "fold, weights unchanged": fold_command(plain, settings),
        "fold, each matrix transposed": fold_command(turned, settings),
        "diff with itself": [GRAFTWORK, "diff", plain, plain],
    }
    print_ratios("A float16 decoder with 2.29 GB of external data", "x cp", commands, settings)
    fused = write_fused_projections(folder / "fused.onnx", 48, is_shuffled=False)
    shuffled = write_fused_projections(folder / "shuffled.onnx", 48, is_shuffled=True)
    commands = {
        "cp": copy_command(sorted(folder.glob("fused.onnx*")), settings),
        "fold, Transpose and Split": fold_command(fused, settings),
        "fold, Transpose, Gather and Split": fold_command(shuffled, settings),
    }
    print_ratios("Views of views of 1.21 GB of weights", "x cp", commands, settings)
    chains = {
        f"{nodes:,} nodes": fold_command(
            write_foldable_chain(folder / f"{nodes}.onnx", nodes), settings
        )
        for nodes in (10_000, 100_000)
    }
    print_ratios("Folding a chain", "Ratio", chains, settings)
