"""Converting and calibrating language models, beside cp, genai's builder and llm-compressor."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from bench import public_data
from bench.accuracy import cost, succeed
from bench.timing import (
    Command,
    Settings,
    copy_command,
    print_ratios,
    print_table,
    run_apart,
)
from tests.support import real_models
from tests.support.large_models import write_checkpoint
from tests.support.programs import (
    COMPRESSOR_PYTHON,
    GRAFTWORK,
    NEWEST_LIBRARY,
    NEWEST_PYTHON,
    graftwork,
)

FORMS = (
    "",
    "--quantize w4a16",
    "--quantize w8a16",
    "--target tensorrt",
    "--target tensorrt --quantize w4a16",
)
# PyTorch needs its own C++ library, and so must be loaded before the package.
RUN_BUILDER = (
    "import runpy, torch; runpy.run_module('onnxruntime_genai.models.builder', run_name='__main__')"
)
BUILDER: Command = [NEWEST_PYTHON, "-c", RUN_BUILDER, "-e", "cpu"]
JUDGING = ("--max-sequences", 12, "--python", NEWEST_PYTHON, "--onnxruntime-lib", NEWEST_LIBRARY)


def convert(source: Path, folder: Path, flags: str) -> Command:
    return [GRAFTWORK, "convert", source, "-o", folder / "model.onnx", *flags.split()]


def write_llama(folder: Path, layers: int, shards: int, vocabulary: int = 32000) -> Path:
    write_checkpoint(folder, layers, vocabulary, shards)
    sizes = {"vocab_size": vocabulary, "hidden_size": 2048, "intermediate_size": 5632}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 4, "num_hidden_layers": layers}
    config = {"model_type": "llama", "dtype": "bfloat16", **sizes, **heads}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def run_speed(settings: Settings) -> None:
    source = write_llama(settings.folder / "llama", layers=22, shards=4)
    commands = {"cp": copy_command(sorted(source.iterdir()), settings)}
    commands |= {f"convert {flags}": convert(source, settings.output, flags) for flags in FORMS}
    print_ratios("Converting a bfloat16 Llama of 2.20 GB", "x cp", commands, settings, run_apart)


def printed_by(command: Command) -> list[str]:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()


def run_builder(settings: Settings) -> None:
    source, text = real_models.smollm2(), settings.folder / "text.txt"
    text.write_text(public_data.texts()[1])
    folders = {
        name: settings.folder / str(number)
        for number, name in enumerate(
            ("convert", "builder, fp32", "convert --quantize w4a16", "builder, int4")
        )
    }
    rows = [["", "Cost", "MB", "Perplexity", "Tokens a second"]]
    for name, folder in folders.items():
        theirs: Command = [
            *BUILDER,
            "-i",
            source,
            "-o",
            folder,
            "-p",
            name[-4:],
            "-c",
            settings.output,
        ]
        result = succeed(theirs if "builder" in name else convert(source, folder, name[7:]))
        size = sum(path.stat().st_size for path in folder.glob("model.onnx*"))
        judged = graftwork("compare", source, folder / "model.onnx", "--text", text, *JUDGING)
        rows.append([name, cost(result), f"{size / 1e6:.0f}", f"{judged['other_perplexity']:.1f}"])
    job: Command = [
        NEWEST_PYTHON,
        "-m",
        "bench.decoding_job",
        str(settings.rounds),
        *folders.values(),
    ]
    for row, rate in zip(rows[1:], printed_by(job), strict=True):
        row.append(rate)
    print_table("SmolLM2-135M-Instruct under onnxruntime-genai", rows)


def run_gptq(settings: Settings) -> None:
    """Both tools get the same 32 sequences of 512 tokens. transformers judges."""
    source, text = real_models.smollm2(), settings.folder / "text.txt"
    samples = settings.folder / "samples.npz"
    first, second = public_data.texts()
    text.write_text(second)
    ids = Tokenizer.from_file(str(source / "tokenizer.json")).encode(first).ids
    np.savez(samples, input_ids=np.reshape(ids[: 32 * 512], (32, 512)))
    folders, costs = {"bfloat16": source}, [""]
    for method in ("nearest", "gptq", "awq", "llm-compressor")[: 4 if settings.peer_seconds else 3]:
        folder = folders[method] = settings.folder / method
        command: Command = [
            GRAFTWORK,
            "quantize",
            source,
            "-o",
            folder,
            "--scheme",
            "w4a16",
            "--group-size",
            "64",
        ]
        if method == "llm-compressor":
            command = [COMPRESSOR_PYTHON, "-m", "bench.gptq_job", source, samples, folder]
        elif method != "nearest":
            command = [*command, "--method", method, "--calibration", samples]
        costs.append(cost(succeed(command)))
    scores = printed_by([NEWEST_PYTHON, "-m", "bench.perplexity_job", text, *folders.values()])
    rows = [list(row) for row in zip(folders, scores, costs, strict=True)]
    print_table("SmolLM2-135M-Instruct in w4a16, groups of 64", [["", "Perplexity", "Cost"], *rows])
