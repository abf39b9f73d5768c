"""prune, strip and reconstruct beside cp and Polygraphy."""

from __future__ import annotations

import dataclasses
import subprocess
from pathlib import Path

from bench.timing import Command, Settings, copy_command, describe_peer, print_table, run_in_turns
from tests.support import real_models
from tests.support.large_models import write_decoder
from tests.support.programs import GRAFTWORK, POLYGRAPHY

POLYGRAPHY_TOOLS = {"prune": "prune", "strip": "weight-strip", "reconstruct": "weight-reconstruct"}

# For each row of a table, the command and its input.
Jobs = dict[str, tuple[str, Path]]


def make_stripped(model: Path, folder: Path, *, pruned: bool) -> Path:
    stripped = folder / f"{model.stem}-{'sparse' if pruned else 'dense'}-stripped.onnx"
    if pruned:
        sparse = folder / "sparse.onnx"
        subprocess.run([GRAFTWORK, "prune", model, "-o", sparse, "--quiet"], check=True)
        model = sparse
    subprocess.run([GRAFTWORK, "strip", model, "-o", stripped, "--quiet"], check=True)
    for leftover in folder.glob("sparse.onnx*"):
        leftover.unlink()
    return stripped


def jobs_for(model: Path, folder: Path) -> Jobs:
    return {
        "prune": ("prune", model),
        "strip, dense model": ("strip", model),
        "reconstruct, dense": ("reconstruct", make_stripped(model, folder, pruned=False)),
        "reconstruct, 2:4": ("reconstruct", make_stripped(model, folder, pruned=True)),
    }


def decoder_jobs(folder: Path, name: str, layers: int, vocabulary: int) -> Jobs:
    by_rows = write_decoder(folder / f"{name}.onnx", layers, vocabulary, transposed=False)
    by_columns = write_decoder(folder / f"{name}-t.onnx", layers, vocabulary, transposed=True)
    jobs = jobs_for(by_rows, folder)
    return {"prune, axis 0": jobs.pop("prune"), "prune, axis 1": ("prune", by_columns), **jobs}


def our_commands(jobs: Jobs, settings: Settings) -> dict[str, Command]:
    output = settings.output / "model.onnx"
    return {row: [GRAFTWORK, tool, model, "-o", output] for row, (tool, model) in jobs.items()}


def describe_polygraphy(job: tuple[str, Path], settings: Settings, copy_seconds: float) -> str:
    tool, model = job
    command: Command = [*POLYGRAPHY, "surgeon", POLYGRAPHY_TOOLS[tool], model]
    return describe_peer([*command, "-o", settings.output / "model.onnx"], settings, copy_seconds)


def run_external(settings: Settings) -> None:
    jobs = decoder_jobs(settings.folder, "full", layers=23, vocabulary=32000)
    tenth = decoder_jobs(settings.folder, "tenth", layers=2, vocabulary=6400)
    files = sorted(settings.folder.glob("full.onnx*"))
    commands = {"cp": copy_command(files, settings), **our_commands(jobs, settings)}
    results = run_in_turns(commands, settings)
    tenth_results = run_in_turns(our_commands(tenth, settings), settings)

    copy = results["cp"].seconds
    rows = [["", "Seconds", "x cp", "Peak MiB", "At a tenth", "Polygraphy"]]
    rows.append(["cp", f"{copy:.3f}", "1.00", "", "", ""])
    for row, job in jobs.items():
        result = results[row]
        times = [f"{result.seconds:.3f}", f"{result.seconds / copy:.2f}"]
        memory = [f"{result.peak_mib:.0f}", f"{tenth_results[row].peak_mib:.0f}"]
        rows.append([row, *times, *memory, describe_polygraphy(job, settings, copy)])
    gigabytes = sum(file.stat().st_size for file in files) / 1e9
    print_table(f"A float16 decoder with {gigabytes:.2f} GB of external data", rows)


def run_inline(settings: Settings) -> None:
    # These runs are so short that a millisecond of noise shows in the ratios.
    settings = dataclasses.replace(settings, rounds=5 * settings.rounds)
    tiny = settings.folder / "tiny.onnx"
    write_decoder(tiny, layers=1, vocabulary=8, transposed=False, width=16)
    start_up: Command = [GRAFTWORK, "strip", tiny, "-o", settings.output / "model.onnx"]

    models = {
        "BERT-base": real_models.bert("float32"),
        "ResNet-50": real_models.resnet50("float32"),
    }
    for name, model in models.items():
        jobs = jobs_for(model, settings.folder)
        commands = {"cp": copy_command([model], settings), "start-up": start_up}
        results = run_in_turns({**commands, **our_commands(jobs, settings)}, settings)

        copy, fixed = results["cp"].seconds, results["start-up"].seconds
        rows = [["", "Seconds", "x cp, less start-up", "Peak MiB", "Polygraphy"]]
        rows.append(["cp", f"{copy:.3f}", "1.00", "", ""])
        rows.append(["start-up", f"{fixed:.3f}", "", f"{results['start-up'].peak_mib:.0f}", ""])
        for row, job in jobs.items():
            result = results[row]
            times = [f"{result.seconds:.3f}", f"{(result.seconds - fixed) / copy:.2f}"]
            peer = describe_polygraphy(job, settings, copy)
            rows.append([row, *times, f"{result.peak_mib:.0f}", peer])
        print_table(f"{name}, float32, {model.stat().st_size / 1e6:.0f} MB inline", rows)
