"""Trained models from the Hugging Face Hub. Exports are kept in build/models."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support.programs import BUILD


class UnavailableError(Exception):
    """A model is not in the cache and cannot be downloaded."""


@functools.cache
def download(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))
    except OSError as error:
        raise UnavailableError(f"cannot download {name} of {repository}") from error


def download_folder(repository: str, *names: str) -> Path:
    return [download(repository, name) for name in names][-1].parent


def minilm(name: str) -> Path:
    return download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")


def export_once(name: str, build: Callable[[], tuple[Any, Any]], **options: Any) -> Path:
    path = BUILD / "models" / f"{name}.onnx"
    if not path.exists():
        import torch

        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        module, example = build()
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                module.eval(), (example,), str(partial), dynamo=False, opset_version=17, **options
            )
        partial.rename(path)
    return path


def resnet50(dtype: str, *, fold_batch_norm: bool = True) -> Path:
    def build() -> tuple[Any, Any]:
        import timm
        import torch
        from safetensors.torch import load_file

        module = timm.create_model("resnet50.a1_in1k")
        module.load_state_dict(load_file(download("timm/resnet50.a1_in1k", "model.safetensors")))
        element = getattr(torch, dtype)
        return module.to(element), torch.zeros(1, 3, 64, 64, dtype=element)

    return export_once(
        f"resnet50-{dtype}{'' if fold_batch_norm else '-unfolded'}",
        build,
        input_names=["image"],
        dynamic_axes={"image": {2: "height", 3: "width"}},
        do_constant_folding=fold_batch_norm,
    )


def bert(dtype: str) -> Path:
    def build() -> tuple[Any, Any]:
        import torch
        from transformers import AutoModel

        folder = download_folder(
            "google-bert/bert-base-uncased", "config.json", "model.safetensors"
        )
        module = AutoModel.from_pretrained(folder, attn_implementation="eager", return_dict=False)
        return module.to(getattr(torch, dtype)), torch.ones(1, 8, dtype=torch.int64)

    return export_once(
        f"bert-base-{dtype}",
        build,
        input_names=["input_ids"],
        dynamic_axes={"input_ids": {0: "batch", 1: "length"}},
    )
