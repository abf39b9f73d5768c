"""quantize and dequantize beside cp and llm-compressor, and what the schemes cost in accuracy."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from bench import public_data
from bench.timing import Command, Settings, copy_command, print_table, run_apart, run_once
from tests.support import real_models
from tests.support.large_models import write_checkpoint
from tests.support.programs import COMPRESSOR_PYTHON, GRAFTWORK, NEWEST_PYTHON, ROOT, measure

SCHEMES = ("fp8-dynamic", "fp8-block", "w8a8", "w8a16", "w4a16", "w4a16-asym", "nvfp4a16", "mxfp4")
PEER: Command = [COMPRESSOR_PYTHON, ROOT / "tests" / "quantize" / "compressor_job.py"]


def quantize(source: Path, output: Path, scheme: str) -> Command:
    return [GRAFTWORK, "quantize", source, "-o", output, "--quiet", "--scheme", *scheme.split()]


def time_peer(scheme: str, dense: Path, ours: float, imports: float, settings: Settings) -> str:
    result = run_once([*PEER, scheme, dense, settings.output], settings, settings.peer_seconds)
    if result.status != 0:
        return f"failed or stopped at {result.seconds:.0f} s"
    seconds = result.seconds - imports
    return f"{seconds:.1f} s, {seconds / ours:.0f} x ours, {result.peak_mib:,.0f} MiB"


def run_layout(settings: Settings, shards: int) -> None:
    dense, stored, output = settings.folder / "dense", settings.folder / "stored", settings.output
    write_checkpoint(dense, layers=22, vocabulary=32000, shards=shards)
    copy = copy_command(sorted(dense.iterdir()), settings)
    imports = min(measure(PEER).seconds for _ in range(2)) if settings.peer_seconds else 0
    rows = [["", "cp, s", "quantize, x cp", "MiB", "dequantize, x cp", "MiB", "llm-compressor"]]
    for scheme in SCHEMES:
        subprocess.run(quantize(dense, stored, scheme), check=True)
        commands: dict[str, Command] = {
            "cp": copy,
            "quantize": quantize(dense, output, scheme),
            "dequantize": [GRAFTWORK, "dequantize", stored, "-o", output],
        }
        copying, *ours = run_apart(commands, settings).values()
        rows.append([scheme, f"{copying.seconds:.2f}"])
        for result in ours:
            rows[-1] += [f"{result.seconds / copying.seconds:.2f}", f"{result.peak_mib:.0f}"]
        has_peer = settings.peer_seconds != 0
        rows[-1].append(
            time_peer(scheme, dense, ours[0].seconds, imports, settings) if has_peer else ""
        )
    steps = ["--step", "prune", "--step", "quantize --scheme w8a8", "--step", "compress"]
    commands = {"cp": copy, "pipeline": [GRAFTWORK, "pipeline", dense, "-o", output, *steps]}
    copying, chained = run_apart(commands, settings).values()
    figures = [f"{chained.seconds / copying.seconds:.2f}", f"{chained.peak_mib:.0f}"]
    rows.append(["prune, w8a8, compress", f"{copying.seconds:.2f}", *figures, "", "", ""])
    layout = "one file" if shards == 1 else f"{shards} shards"
    print_table(f"Quantizing a bfloat16 Llama of 2.20 GB in {layout}", rows)
    shutil.rmtree(dense)
    shutil.rmtree(stored)


def run_speed(settings: Settings) -> None:
    for shards in (4, 1):
        run_layout(settings, shards)


def run_accuracy(settings: Settings) -> None:
    dense = real_models.smollm2()
    text = settings.folder / "text.txt"
    text.write_text(public_data.texts()[1])
    fitting = ["fp8-dynamic", "w8a8", "nvfp4a16", "mxfp4a16", "mxfp4"]
    fitting[2:2] = [f"{scheme} --group-size 64" for scheme in ("w8a16", "w4a16", "w4a16-asym")]
    folders = {"bfloat16": dense} | {each: settings.folder / each.split()[0] for each in fitting}
    for scheme in fitting:
        subprocess.run(quantize(dense, folders[scheme], scheme), check=True)
    job: Command = [NEWEST_PYTHON, "-m", "bench.perplexity_job", text, *folders.values()]
    scores = subprocess.run(job, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    rows = [["", "Perplexity", "MB"]]
    for (scheme, folder), score in zip(folders.items(), scores, strict=True):
        rows.append([scheme, score, f"{(folder / 'model.safetensors').stat().st_size / 1e6:.0f}"])
    print_table("Quantizing SmolLM2-135M-Instruct", rows)
