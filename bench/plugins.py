"""plugin match and plugin replace beside Polygraphy, on growing graphs and on large weights."""

from __future__ import annotations

import itertools
import sys
from pathlib import Path

from bench.timing import Command, Settings, describe_peer, print_table, run_in_turns
from tests.support.large_models import (
    PAIR_PATTERN,
    write_decoder,
    write_long_pairs,
    write_silu_chain,
)
from tests.support.plugins import EXAMPLES, SILU_SCRIPT
from tests.support.programs import GRAFTWORK, POLYGRAPHY

GATE_PATTERN = '<opset_import: ["": 17]> Gate (x, z) => (y) { s = Sigmoid(x)  y = Mul(s, z) }'


def write_plugin(folder: Path, file: str, text: str) -> Path:
    (folder / "silu").mkdir(parents=True)
    (folder / "silu" / file).write_text(text)
    return folder


def both_steps(
    program: Command, model: Path, flags: Command, settings: Settings
) -> dict[str, Command]:
    config, output = settings.folder / "config.yaml", settings.output / "model.onnx"
    return {
        "match": [*program, "plugin", "match", model, *flags, "-o", config],
        "replace": [*program, "plugin", "replace", model, *flags, "--config", config, "-o", output],
    }


def run(settings: Settings) -> None:
    folder = settings.folder
    scripts = write_plugin(folder / "scripts", "pattern.py", SILU_SCRIPT)
    gates = write_plugin(folder / "gates", "pattern.onnxtxt", GATE_PATTERN)
    short, long = (write_silu_chain(folder / f"{n}.onnx", n) for n in (10_000, 100_000))
    decoder = write_decoder(folder / "decoder.onnx", 23, 32000, transposed=False)
    cases = {
        "10,000 nodes, the six examples": (short, EXAMPLES),
        "100,000 nodes, the six examples": (long, EXAMPLES),
        "2.29 GB, one native pattern": (decoder, gates),
        "10,000 nodes, a pattern.py": (short, scripts),
    }
    pairs = write_plugin(folder / "pairs", "pattern.onnxtxt", PAIR_PATTERN)
    for layout, nodes in itertools.product(("u-net", "towers", "crossed"), (10_000, 100_000)):
        model = write_long_pairs(folder / f"{layout}-{nodes}.onnx", nodes, layout)
        cases[f"{nodes:,} nodes, two outputs, {layout}"] = (model, pairs)
    rows = [["", "Match, s", "Replace, s", "Both, s", "Peak MiB"]]
    for name, (model, plugins) in cases.items():
        flags: Command = ["--plugin-dir", plugins, "--python", sys.executable]
        steps = run_in_turns(both_steps([GRAFTWORK], model, flags, settings), settings).values()
        seconds = [step.seconds for step in steps]
        peak = max(step.peak_mib for step in steps)
        rows.append([name, *(f"{each:.3f}" for each in (*seconds, sum(seconds))), f"{peak:.0f}"])
    theirs = both_steps(POLYGRAPHY, short, ["--plugin-dir", scripts], settings).values()
    rows.append(
        ["The same in Polygraphy", *(describe_peer(step, settings) for step in theirs), "", ""]
    )
    print_table("Plugins", rows)
