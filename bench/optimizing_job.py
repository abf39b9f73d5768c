"""The steps of the `optimize` suite that run in tests/environments/newest.yml."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch  # noqa: F401  # It has to load its C++ runtime before ONNX Runtime does.

from bench.latency import latencies

# What ONNX Runtime's transformer optimizer calls each. It has no type for Piper or DETR.
MODEL_TYPES = {"T5": "t5", "Whisper decoder": "bart"}


def source(name: str) -> Path:
    from tests.engines.exported_models import export
    from tests.support import real_models

    if name == "Piper":
        return real_models.piper()
    exports = {
        "BERT-base": "bert",
        "T5": "t5",
        "Whisper decoder": "whisper_decoder",
        "DETR": "detr",
    }
    return Path(export(exports[name], "torchscript")[0])


def inputs_of(name: str) -> list[Any]:
    random = np.random.default_rng(0)
    ids = random.integers(5, 100, (1, 128))
    inputs: dict[str, list[Any]] = {
        "BERT-base": [ids, np.ones_like(ids)],
        "T5": [ids, np.ones_like(ids), ids[:, :32]],
        "Whisper decoder": [ids[:, :32], random.random((1, 1500, 384), np.float32)],
        "Piper": [ids[:, :64], np.array([64]), np.array([0, 1, 0], np.float32)],  # No noise.
        "DETR": [random.random((1, 3, 256, 320), np.float32)],
    }
    return inputs[name]


def main(step: str, name: str, *operands: str) -> None:
    if step == "source":
        print(source(name))
    elif step == "optimize":
        from onnxruntime.transformers.optimizer import optimize_model

        result = optimize_model(operands[0], MODEL_TYPES.get(name, "bert"), opt_level=0)
        result.save_model_to_file(operands[1])
    else:
        models = {path: Path(path) for path in operands[1:]}
        print(json.dumps(latencies(models, inputs_of(name), int(operands[0]))))


if __name__ == "__main__":
    main(*sys.argv[1:])
