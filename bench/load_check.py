"""What the load check adds to a command."""

from __future__ import annotations

from bench.timing import Command, Settings, print_table, run_in_turns
from tests.support import real_models
from tests.support.programs import GRAFTWORK


def run(settings: Settings) -> None:
    model, output = real_models.bert("float32"), settings.output / "model.onnx"
    rows = [["", "Unchecked, s", "Checked, s", "Added, s", "Peak MiB"]]
    for dtype in ("fp16", "bf16"):
        cast: Command = [GRAFTWORK, "cast", model, "-o", output, "--to", dtype]
        commands = {"unchecked": [*cast, "--no-load-check"], "checked": cast}
        unchecked, checked = run_in_turns(commands, settings).values()
        seconds = (unchecked.seconds, checked.seconds, checked.seconds - unchecked.seconds)
        rows.append([dtype, *(f"{each:.2f}" for each in seconds), f"{checked.peak_mib:.0f}"])
    print_table("Casting BERT-base, with and without the load check", rows)
