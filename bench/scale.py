"""Each streaming command on 2 GB, on 20 GB and on one tensor over 4 GiB. It needs 45 GB of disk."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import onnx

from bench.decoders import write_llama
from bench.timing import Command, Settings, copy_command, print_table, run_once
from tests.support.large_models import write_adapter, write_decoder
from tests.support.programs import GRAFTWORK, Measurement

Results = dict[str, Measurement]

# Layers and the size of the vocabulary. The last has a table and a head of 4.5 GB each.
SIZES = {"2 GB": (22, 32_000), "20 GB": (224, 32_000), "4.5 GB tensors": (1, 1_100_000)}


def timer(results: Results, settings: Settings) -> Callable[[str, Command], None]:
    def time(name: str, command: Command) -> None:
        os.sync()
        results[name] = run_once(command, settings, seconds_allowed=1800)
        if results[name].status != 0:
            raise RuntimeError(f"{name} failed: {results[name].errors}")

    return time


def keep_output(folder: Path, settings: Settings) -> None:
    shutil.rmtree(folder)
    settings.output.rename(folder)


def write_head(path: Path) -> Path:
    text = """<ir_version: 8, opset_import: ["": 17]>
        head (float16[length, tokens] scores) => (float16[length, tokens] y) { y = Neg(scores) }"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def time_onnx(layers: int, vocabulary: int, settings: Settings) -> Results:
    results: Results = {}
    time, folder = timer(results, settings), settings.folder / "in"
    folder.mkdir()
    model = write_decoder(folder / "m.onnx", layers, vocabulary, transposed=False)
    output = settings.output / model.name
    time("cp", copy_command(list(folder.iterdir()), settings))
    head = write_head(settings.folder / "head.onnx")
    logits = onnx.load(model, load_external_data=False).graph.output[0].name
    for name, *flags in (
        ["convert", "--opset", "21"],
        ["fold"],
        ["optimize"],
        ["rename", "--names", "tokens=ids"],
        ["merge", str(head), "--connect", f"{logits}=scores"],
        ["cast", "--to", "bf16"],
        ["pipeline", "--step", "fold", "--step", "prune"],
        ["prune"],
    ):
        time(name, [GRAFTWORK, name, model, *flags, "-o", output])
    keep_output(folder, settings)
    time("sparsity", [GRAFTWORK, "sparsity", model])
    time("diff", [GRAFTWORK, "diff", model, model])
    time("strip", [GRAFTWORK, "strip", model, "-o", output])
    keep_output(folder, settings)
    for name, *flags in (["reconstruct"], ["quantize", "--scheme", "w4a16"], ["dequantize"]):
        time(name, [GRAFTWORK, name, model, *flags, "-o", output])
        keep_output(folder, settings)
    shutil.rmtree(folder)
    return results


def time_checkpoint(layers: int, vocabulary: int, settings: Settings) -> Results:
    results: Results = {}
    time, folder = timer(results, settings), settings.folder / "in"
    write_llama(folder, layers, max(layers // 16, 2), vocabulary)
    to_onnx: Command = [GRAFTWORK, "convert", folder, "-o", settings.output / "m.onnx"]
    time("convert a language model", to_onnx)
    time("that to w4a16", [*to_onnx, "--quantize", "w4a16"])
    queries = {f"model.layers.{index}.self_attn.q_proj": (2048, 2048) for index in range(layers)}
    adapter = write_adapter(settings.folder / "adapter", queries)
    for name, *flags in (
        ["merge", str(adapter)],
        ["prune", "--include", "*_proj.weight", "lm_head"],
        ["compress"],
        ["decompress"],
        ["cast", "--to", "fp16"],
        ["convert", "--max-shard-size", "3GB"],
        ["quantize", "--scheme", "nvfp4a16"],
        ["dequantize"],
    ):
        time(f"{name} a checkpoint", [GRAFTWORK, name, folder, *flags, "-o", settings.output])
        keep_output(folder, settings)
    shutil.rmtree(folder)
    return results


def run(settings: Settings) -> None:
    columns = [
        time_onnx(*size, settings) | time_checkpoint(*size, settings) for size in SIZES.values()
    ]
    rows = [
        [name, *(f"{each[name].seconds:.1f} s, {each[name].peak_mib:.0f} MiB" for each in columns)]
        for name in columns[0]
    ]
    print_table("One run of each, at three sizes", [["", *SIZES], *rows])
