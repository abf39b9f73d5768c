"""Quantizing ONNX models beside cp and onnxruntime.quantization: cost, size, accuracy, latency."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import WhisperFeatureExtractor

from bench import public_data
from bench.accuracy import Arrays, cost, mean_cosine, minilm_samples, results, succeed
from bench.latency import latencies
from bench.timing import Command, Settings, copy_command, print_ratios, print_table, run_apart
from tests.engines.exported_models import export
from tests.support import real_models
from tests.support.large_models import write_decoder
from tests.support.programs import GRAFTWORK, WITH_TENSORRT, graftwork

Digest = Callable[[NDArray[Any], Arrays], Any]
W8A8 = "--scheme w8a8 --calibration"
FOR_TENSORRT = f"--target tensorrt {W8A8}"


@dataclass(frozen=True)
class Subject:
    name: str
    path: Path
    samples: Arrays
    test: Arrays
    digest: Digest
    score: Callable[[NDArray[Any], NDArray[Any]], str]
    #: Flags of ours, or "peer" and the words of quantizing_onnx_job.py.
    settings: tuple[str, ...]


def cosine(actual: NDArray[Any], expected: NDArray[Any]) -> str:
    return f"{mean_cosine(actual, expected):.3f}"


def agreement(actual: NDArray[Any], expected: NDArray[Any]) -> str:
    return f"{np.mean(actual == expected):.1%}"


def minilm(settings: Settings) -> Subject:
    path = settings.folder / "minilm.onnx"  # The peer needs opset 13 for a scale to each channel.
    graftwork("convert", real_models.minilm("model"), "-o", path, "--opset", 13)
    ours = ("--scheme w8a8", "--scheme w8a16", "--scheme w4a16", "--scheme w4a16 --calibration")
    return Subject(
        "MiniLM",
        path,
        *minilm_samples(),
        lambda states, feed: feed["attention_mask"][0] @ states,
        cosine,
        (W8A8, FOR_TENSORRT, *ours, "peer MinMax", "peer MinMax products"),
    )


def resnet(_settings: Settings) -> Subject:
    samples, test = ({"image": part} for part in public_data.pictures(96, 160))
    return Subject(
        "ResNet-50",
        real_models.resnet50("float32"),
        samples,
        test,
        lambda logits, _feed: logits.argmax(),
        agreement,
        (W8A8, f"--max-error 0.03 {W8A8}", FOR_TENSORRT, "peer MinMax", "peer Percentile"),
    )


def vit(_settings: Settings) -> Subject:
    samples, test = ({"image": part} for part in public_data.pictures(40, 40))
    path, _ = export("dinov2", "torchscript")
    choices = (W8A8, FOR_TENSORRT, "peer MinMax products")
    return Subject("DINOv2-small", path, samples, test, lambda x, _feed: x[0], cosine, choices)


def whisper(_settings: Settings) -> Subject:
    features = WhisperFeatureExtractor()(public_data.speech(18), sampling_rate=16000).input_features
    samples, test = (
        {"speech": np.asarray(part, np.float32)} for part in (features[:10], features[10:])
    )
    path, _ = export("whisper_encoder", "torchscript")
    choices = (W8A8, FOR_TENSORRT, "peer MinMax products")
    return Subject(
        "Whisper-tiny encoder", path, samples, test, lambda x, _feed: x.ravel(), cosine, choices
    )


def command_for(choice: str, source: Path, samples: Path, output: Path) -> Command:
    words = choice.split()
    if words[0] == "peer":
        return [
            sys.executable,
            "-m",
            "bench.quantizing_onnx_job",
            source,
            samples,
            output,
            *words[1:],
        ]
    calibration = [samples] if words[-1] == "--calibration" else []
    return [GRAFTWORK, "quantize", source, "-o", output, *words, *calibration]


def build_engine(path: Path, feed: Arrays) -> None:
    shapes = [f"{name}:{list(x.shape)}".replace(" ", "") for name, x in feed.items()]
    ready = path.with_name("ready.onnx")
    graftwork(
        "optimize", path, "-o", ready, "--target", "tensorrt", "--override-input-shapes", *shapes
    )
    graftwork("convert", ready, "-o", ready.with_suffix(".engine"), *WITH_TENSORRT)


def rows_for(subject: Subject, settings: Settings) -> list[list[str]]:
    samples = settings.folder / "samples.npz"
    np.savez(samples, allow_pickle=False, **subject.samples)
    paths, costs = {"float32": subject.path}, {"float32": ""}
    for choice in subject.settings:
        if settings.peer_seconds or not choice.startswith("peer"):
            paths[choice] = settings.folder / f"{len(paths)}.onnx"
            costs[choice] = cost(succeed(command_for(choice, subject.path, samples, paths[choice])))
    feed = {name: x[:1] for name, x in subject.test.items()}
    build_engine(paths[FOR_TENSORRT], feed)
    on_cpu = {choice: path for choice, path in paths.items() if choice != FOR_TENSORRT}
    seconds = latencies(on_cpu, list(feed.values()), 3 * settings.rounds)
    digests = {
        choice: results(path, subject.test, subject.digest) for choice, path in paths.items()
    }
    return [
        [
            subject.name,
            choice,
            f"{path.stat().st_size / 1e6:.0f}",
            subject.score(digests[choice], digests["float32"]),
            f"{1000 * seconds[choice]:.1f}" if choice in seconds else "builds",
            costs[choice],
        ]
        for choice, path in paths.items()
    ]


def run_accuracy(settings: Settings) -> None:
    rows = [["", "", "MB", "Accuracy", "ms", "Cost"]]
    for make in (minilm, resnet, vit, whisper):
        rows += rows_for(make(settings), settings)
    print_table("Quantized ONNX models", rows)


def run_speed(settings: Settings) -> None:
    source = write_decoder(settings.folder / "large.onnx", 22, 32000, transposed=False)
    output = settings.output / "model.onnx"
    commands = {"cp": copy_command([source, source.with_suffix(".onnx.data")], settings)}
    for flags in ("w4a16", "w4a16 --target tensorrt", "w8a8"):
        commands[flags] = [GRAFTWORK, "quantize", source, "-o", output, "--scheme", *flags.split()]
    small = settings.folder / "small.onnx"
    succeed([GRAFTWORK, "quantize", source, "-o", small, "--scheme", "w4a16"])
    commands["dequantize w4a16"] = [GRAFTWORK, "dequantize", small, "-o", output]
    print_ratios("Quantizing a float16 ONNX model of 2.3 GB", "x cp", commands, settings, run_apart)


def run_cost(settings: Settings) -> None:
    rows = [["", "Samples", "Graftwork", "onnxruntime.quantization"]]
    samples, output = settings.folder / "samples.npz", settings.folder / "quantized.onnx"
    for subject in (minilm(settings), resnet(settings)):
        for times in (1, 10):
            repeated = {name: np.concatenate(times * [x]) for name, x in subject.samples.items()}
            np.savez(samples, allow_pickle=False, **repeated)
            rows.append([subject.name, str(len(next(iter(repeated.values()))))])
            for choice in (W8A8, "peer MinMax"):
                runs = choice == W8A8 or settings.peer_seconds
                command = command_for(choice, subject.path, samples, output)
                rows[-1].append(cost(succeed(command)) if runs else "")
    print_table("Static w8a8", rows)
