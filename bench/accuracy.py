"""What 2:4 pruning costs real models, by method, and SparseGPT beside llm-compressor's."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from transformers import AutoTokenizer

from bench import public_data
from bench.timing import Command, Settings, print_table
from tests.support import real_models
from tests.support.programs import BUILD, GRAFTWORK, Measurement, graftwork, measure

Arrays = dict[str, NDArray[Any]]
METHODS = ("magnitude", "wanda", "sparsegpt")
LLM_COMPRESSOR = "llmcompressor==0.10.0.1"
HOUR = 3600


def results(
    path: Path, samples: Arrays, digest: Callable[[NDArray[Any], Arrays], Any]
) -> NDArray[Any]:
    session = onnxruntime.InferenceSession(path)
    count = len(next(iter(samples.values())))
    each = (
        {name: array[index : index + 1] for name, array in samples.items()}
        for index in range(count)
    )
    return np.array([digest(session.run(None, feed)[0][0], feed) for feed in each])


def perplexity(path: Path, samples: Arrays) -> float:
    def loss(logits: NDArray[Any], feed: Arrays) -> float:
        return float(
            torch.nn.functional.cross_entropy(
                torch.from_numpy(logits[:-1]), torch.from_numpy(feed["input_ids"][0, 1:])
            )
        )

    return float(np.exp(results(path, samples, loss).mean()))


def succeed(command: Command) -> Measurement:
    result = measure(command, HOUR)
    assert result.status == 0, result.errors
    return result


def prune(
    path: Path, method: str, samples: Arrays, settings: Settings, *flags: str
) -> tuple[Path, Measurement]:
    calibration, pruned = settings.folder / "samples.npz", settings.folder / "pruned.onnx"
    np.savez(calibration, allow_pickle=False, **samples)
    calibrating: Command = [] if method == "magnitude" else ["--calibration", calibration]
    return pruned, succeed(
        [GRAFTWORK, "prune", path, "-o", pruned, "--method", method, *calibrating, *flags]
    )


def cost(result: Measurement) -> str:
    return f"{result.seconds:.{1 if result.seconds < 10 else 0}f} s, {result.peak_mib:,.0f} MiB"


def language_model(
    repository: str, example: str, settings: Settings
) -> tuple[Path, Path, Arrays, Arrays]:
    """The checkpoint, its model, 32 sequences of 512 tokens to calibrate on and 12 to judge by."""
    folder = real_models.download_folder(
        repository, "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"
    )
    path = settings.folder / "dense.onnx"
    succeed([BUILD / "examples" / example, folder, path])
    tokenizer = AutoTokenizer.from_pretrained(folder)
    first, second = (
        np.array(tokenizer(text, verbose=False).input_ids) for text in public_data.texts()
    )
    return (
        folder,
        path,
        {"input_ids": first[: 32 * 512].reshape(32, -1)},
        {"input_ids": second[: 12 * 512].reshape(12, -1)},
    )


def row(
    title: str, path: Path, samples: Arrays, judge: Callable[[Path], str], settings: Settings
) -> list[str]:
    cells = [title, judge(path)]
    for method in METHODS:
        pruned, result = prune(path, method, samples, settings)
        cells.append(judge(pruned) + ("" if method == "magnitude" else f" ({cost(result)})"))
    return cells


def gpt2_row(settings: Settings) -> list[str]:
    _, path, samples, test = language_model("openai-community/gpt2", "gpt2", settings)
    return row(
        "GPT-2, perplexity",
        path,
        samples,
        lambda model: f"{perplexity(model, test):,.1f}",
        settings,
    )


def minilm_samples() -> tuple[Arrays, Arrays]:
    """128 texts to calibrate on, and 128 to judge by."""
    folder = real_models.download_folder(
        "Xenova/all-MiniLM-L6-v2", "config.json", "tokenizer.json", "tokenizer_config.json"
    )
    tokenizer = AutoTokenizer.from_pretrained(folder)
    samples, test = (
        dict(
            tokenizer(
                [text[start : start + 600] for start in range(0, 128 * 600, 600)],
                max_length=96,
                truncation=True,
                padding=True,
                return_tensors="np",
            )
        )
        for text in public_data.texts()
    )
    return samples, test


def mean_cosine(first: NDArray[Any], second: NDArray[Any]) -> float:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(((first * second).sum(1) / lengths).mean())


def minilm_row(settings: Settings) -> list[str]:
    path, (samples, test) = real_models.minilm("model"), minilm_samples()

    def embed(model: Path) -> NDArray[Any]:
        return results(model, test, lambda hidden, feed: feed["attention_mask"][0] @ hidden)

    dense = embed(path)
    return row(
        "MiniLM, mean cosine",
        path,
        samples,
        lambda model: f"{mean_cosine(embed(model), dense):.3f}",
        settings,
    )


def resnet_row(settings: Settings) -> list[str]:
    path, (samples, test) = real_models.resnet50("float32"), public_data.pictures(96, 160)

    def classify(model: Path) -> NDArray[Any]:
        return results(model, {"image": test}, lambda logits, _: logits.argmax())

    dense = classify(path)
    return row(
        "ResNet-50, top-1 agreement",
        path,
        {"image": samples},
        lambda model: f"{(classify(model) == dense).mean():.1%}",
        settings,
    )


def run_methods(settings: Settings) -> None:
    rows = [make(settings) for make in (minilm_row, gpt2_row, resnet_row)]
    print_table("Accuracy at 2:4", [["", "dense", *METHODS], *rows])


def peer_python() -> Path:
    """llm-compressor pins many packages, so it gets an environment on top of this one."""
    folder = BUILD / "llm-compressor"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", LLM_COMPRESSOR], check=True)
        (folder / "installed").touch()
    return folder / "bin" / "python"


def peer_row(title: str, path: Path, test: Arrays, spent: str) -> list[str]:
    """Perplexities compare only if both tools pruned the same weights, so those are counted."""
    pruned = sum(weight["is_2_4"] for weight in graftwork("sparsity", path)["weights"])
    return [title, str(pruned), f"{perplexity(path, test):.2f}", spent]


def run_peer(settings: Settings) -> None:
    folder, path, samples, test = language_model(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "llama", settings
    )
    pruned, ours = prune(path, "sparsegpt", samples, settings)
    rows = [
        ["", "2:4 weights", "Perplexity", "Cost"],
        peer_row("dense", path, test, ""),
        peer_row("prune", pruned, test, cost(ours)),
    ]
    if settings.peer_seconds:
        theirs = settings.folder / "theirs"
        result = succeed(
            [
                peer_python(),
                "-m",
                "bench.compressor_job",
                folder,
                settings.folder / "samples.npz",
                theirs,
            ]
        )
        succeed([BUILD / "examples" / "llama", theirs, pruned])
        rows.append(peer_row(LLM_COMPRESSOR, pruned, test, cost(result)))
        assert rows[-1][1] == rows[-2][1], f"the two tools pruned different weights: {rows}"
    print_table("SparseGPT on SmolLM2-135M", rows)
