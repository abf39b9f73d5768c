"""compress and decompress beside cp and compressed-tensors."""

from __future__ import annotations

import shutil
import subprocess
import sys

from bench.timing import Command, Settings, copy_command, describe_peer, print_table, run_apart
from tests.support.large_models import write_checkpoint
from tests.support.programs import GRAFTWORK


def run_layout(settings: Settings, shards: int) -> None:
    dense, pruned, small = (settings.folder / name for name in ("dense", "pruned", "small"))
    write_checkpoint(dense, layers=22, vocabulary=32000, shards=shards)
    subprocess.run([GRAFTWORK, "prune", dense, "-o", pruned, "--quiet"], check=True)
    subprocess.run([GRAFTWORK, "compress", pruned, "-o", small, "--quiet"], check=True)

    files = sorted(pruned.iterdir())
    sources = {"prune": dense, "compress": pruned, "decompress": small}
    commands: dict[str, Command] = {"cp": copy_command(files, settings)}
    for tool, source in sources.items():
        commands[tool] = [GRAFTWORK, tool, source, "-o", settings.output]
    results = run_apart(commands, settings)

    copy = results["cp"].seconds
    rows = [["", "Seconds", "x cp", "Peak MiB", "compressed-tensors"]]
    rows.append(["cp", f"{copy:.3f}", "1.00", "", ""])
    for tool, source in sources.items():
        job: Command = [sys.executable, "-m", "bench.oracle_job", tool, source, settings.output]
        peer = "" if tool == "prune" else describe_peer(job, settings, copy)
        seconds, peak = results[tool].seconds, results[tool].peak_mib
        rows.append([tool, f"{seconds:.3f}", f"{seconds / copy:.2f}", f"{peak:.0f}", peer])
    gigabytes = sum(file.stat().st_size for file in files) / 1e9
    layout = "one file" if shards == 1 else f"{shards} shards"
    print_table(f"A bfloat16 Llama checkpoint of {gigabytes:.2f} GB in {layout}", rows)
    for folder in sources.values():
        shutil.rmtree(folder)


def run(settings: Settings) -> None:
    for shards in (4, 1):
        run_layout(settings, shards)
