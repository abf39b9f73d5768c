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


def smollm2() -> Path:
    names = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")
    return download_folder("HuggingFaceTB/SmolLM2-135M-Instruct", *names, "model.safetensors")


def distilgpt2() -> Path:
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    return download_folder("distilbert/distilgpt2", *names)


def piper(suffix: str = "onnx") -> Path:
    name = f"en/en_US/ljspeech/medium/en_US-ljspeech-medium.{suffix}"
    return download("rhasspy/piper-voices", name)


def export_once(name: str, build: Callable[[], tuple[Any, Any]], **options: Any) -> Path:
    path = BUILD / "models" / f"{name}.onnx"
    if not path.exists():
        import torch

        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        module, example = build()
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            examples = example if isinstance(example, tuple) else (example,)
            settings = {"dynamo": False, "opset_version": 17, **options}
            torch.onnx.export(module.eval(), examples, str(partial), **settings)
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


def bert(dtype: str, attention: str = "eager") -> Path:
    def build() -> tuple[Any, Any]:
        import torch
        from transformers import AutoModel

        folder = download_folder(
            "google-bert/bert-base-uncased", "config.json", "model.safetensors"
        )
        module = AutoModel.from_pretrained(folder, attn_implementation=attention, return_dict=False)
        return module.to(getattr(torch, dtype)), torch.ones(1, 8, dtype=torch.int64)

    return export_once(
        f"bert-base-{dtype}{'' if attention == 'eager' else '-' + attention}",
        build,
        input_names=["input_ids"],
        dynamic_axes={"input_ids": {0: "batch", 1: "length"}},
    )


def gpt2_with_cache() -> Path:
    """DistilGPT2, taking and giving the keys and values of its six layers."""
    parts = [f"{layer}.{kind}" for layer in range(6) for kind in ("key", "value")]

    def build() -> tuple[Any, Any]:
        import torch
        from transformers import AutoModelForCausalLM, DynamicCache

        folder = download_folder("distilbert/distilgpt2", "config.json", "model.safetensors")

        class Decoder(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.net = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")

            def forward(self, tokens: Any, mask: Any, positions: Any, *past: Any) -> Any:
                cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
                # The exporter cannot trace how transformers makes a causal mask.
                places = torch.arange(mask.shape[1])
                seen = (places <= places[past[0].shape[2] :, None]) & mask[:, None, None].bool()
                bias = (1 - seen.float()) * torch.finfo(torch.float32).min
                result = self.net(
                    tokens, attention_mask=bias, position_ids=positions, past_key_values=cache
                )
                return result.logits, *(part for layer in cache for part in layer)

        tokens = torch.ones(2, 3, dtype=torch.int64)
        past = [torch.zeros(2, 12, 4, 64) for _ in parts]
        return Decoder(), (tokens, torch.ones(2, 7, dtype=torch.int64), tokens.cumsum(1), *past)

    inputs = {
        "input_ids": {0: "batch", 1: "length"},
        "attention_mask": {0: "batch", 1: "past_length + length"},
        "position_ids": {0: "batch", 1: "length"},
        **{f"past.{part}": {0: "batch", 2: "past_length"} for part in parts},
    }
    outputs = {
        "logits": {0: "batch", 1: "length"},
        **{f"present.{part}": {0: "batch", 2: "past_length + length"} for part in parts},
    }
    return export_once(
        "distilgpt2-cache",
        build,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={**inputs, **outputs},
        do_constant_folding=False,
    )


def whisper_folder() -> Path:
    names = ("config.json", "preprocessor_config.json", "tokenizer.json", "model.safetensors")
    return download_folder("openai/whisper-tiny", *names)


def whisper_decoder() -> Path:
    def build() -> tuple[Any, Any]:
        import torch
        from transformers import WhisperModel

        class Decoder(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                whole = WhisperModel.from_pretrained(whisper_folder(), attn_implementation="eager")
                self.net = whole.decoder

            def forward(self, tokens: Any, speech: Any) -> Any:
                # The exporter cannot trace how transformers makes a causal mask.
                places = torch.arange(tokens.shape[1])
                bias = (places > places[:, None])[None, None] * torch.finfo(torch.float32).min
                return self.net(tokens, bias, speech, use_cache=False).last_hidden_state

        return Decoder(), (torch.ones(2, 5, dtype=torch.int64), torch.zeros(2, 9, 384))

    inputs = {
        "input_ids": {0: "batch", 1: "length"},
        "encoder_hidden_states": {0: "batch", 1: "frames"},
    }
    return export_once("whisper-decoder", build, input_names=list(inputs), dynamic_axes=inputs)
