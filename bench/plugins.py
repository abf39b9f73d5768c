"""plugin match and plugin replace beside Polygraphy, on growing graphs and on large weights."""

from __future__ import annotations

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
from tests.support.programs import GRAFTWORK, POLYGRAPHY, Measurement

GATE_PATTERN = '<opset_import: ["": 17]> Gate (x, z) => (y) { s = Sigmoid(x)  y = Mul(s, z) }'
SIZES = (10_000, 100_000)


def write_plugin(folder: Path, file: str, text: str) -> Path:
    (folder / "silu").mkdir(parents=True)
    (folder / "silu" / file).write_text(text)
    return folder


def both_steps(
    program: Command, model: Path, flags: Command, settings: Settings
) -> dict[str, Command]:
    config, output = model.with_suffix(".yaml"), settings.output / "model.onnx"
    return {
        "match": [*program, "plugin", "match", model, *flags, "-o", config],
        "replace": [*program, "plugin", "replace", model, *flags, "--config", config, "-o", output],
    }


def flags_for(plugins: Path) -> Command:
    return ["--plugin-dir", plugins, "--python", sys.executable]


def measure_both(models: list[Path], plugins: Path, settings: Settings) -> list[Measurement]:
    """Match plus replace on each model. The models take turns, so that their ratio is fair."""
    commands = {
        f"{step} {model}": command
        for model in models
        for step, command in both_steps([GRAFTWORK], model, flags_for(plugins), settings).items()
    }
    steps = list(run_in_turns(commands, settings).values())
    return [
        Measurement(match.seconds + replace.seconds, max(match.peak_mib, replace.peak_mib))
        for match, replace in zip(steps[::2], steps[1::2], strict=True)
    ]


def cost(result: Measurement) -> str:
    return f"{result.seconds:.2f} s, {result.peak_mib:.0f} MiB"


def run(settings: Settings) -> None:
    folder = settings.folder
    chains = [write_silu_chain(folder / f"{nodes}.onnx", nodes) for nodes in SIZES]
    pairs = write_plugin(folder / "pairs", "pattern.onnxtxt", PAIR_PATTERN)
    cases = {"the six examples": (chains, EXAMPLES)}
    for layout in ("u-net", "towers", "crossed"):
        models = [write_long_pairs(folder / f"{layout}-{n}.onnx", n, layout) for n in SIZES]
        cases[f"two outputs, {layout}"] = (models, pairs)
    rows = [["", *(f"{nodes:,} nodes" for nodes in SIZES), "Ratio"]]
    for name, (models, plugins) in cases.items():
        short, long = measure_both(models, plugins, settings)
        rows.append([name, cost(short), cost(long), f"{long.seconds / short.seconds:.1f}"])

    scripts = write_plugin(folder / "scripts", "pattern.py", SILU_SCRIPT)
    rows.append(["a pattern.py", cost(*measure_both(chains[:1], scripts, settings)), "", ""])
    for step, command in both_steps(
        POLYGRAPHY, chains[0], ["--plugin-dir", scripts], settings
    ).items():
        rows.append([f"Polygraphy's {step} with that", describe_peer(command, settings), "", ""])
    print_table("Plugins: match and replace", rows)

    gates = write_plugin(folder / "gates", "pattern.onnxtxt", GATE_PATTERN)
    decoder = write_decoder(folder / "decoder.onnx", 23, 32000, transposed=False)
    print(f"\nIn 2.29 GB: {cost(*measure_both([decoder], gates, settings))}")
