"""The architectures of transformers, cut down so that they are quick to build."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterator
from types import ModuleType
from typing import Any
from unittest import mock

import transformers
from transformers.models.auto import configuration_auto, modeling_auto

LABELS = 37  # No layer but a classifier has this many outputs.
EXPERTS = 4

# The settings that match a pattern become at most this.
DEPTH = r"(num|n)_(hidden_|encoder_|decoder_)?(layers?|blocks)|(en|de)coder_layers|depth"
EXPERT_COUNTS = {
    r"(moe_)?(num|n)_(local_|routed_)?experts": EXPERTS,
    r"num_experts_per_tok|moe_topk|moe_k|top_k_experts": 2,
    r"n_group|topk_group|first_k_dense_replace|num_dense_layers": 1,
}
WIDTHS = {
    r"(\w+_)?(hidden_size|hidden_dim|embed_dim|embedding_size|embedding_dim)(_\w+)?": 64,
    r"d_model|d_embed|n_embd|dim|emb_dim|word_embed_proj_dim|projection_dim|lru_width": 64,
    r"\w*(intermediate|ffn|mlp)_(size|dim)\w*|d_ff|dff|d_inner|n_inner": 96,
    r"(\w+_)?(attention_heads|key_value_heads|num_heads|kv_heads)|n_heads?|mamba_n_heads": 4,
    r"(\w+_)?head_dim|d_kv|d_head|kv_channels|rotary_dim|\w+_lora_rank": 16,
    r"mamba_d_head": 32,
    r"\w*vocab_size\w*": 320,
    r"(pad|bos|eos|sep|cls|decoder_start)_token_id|pad_index": 2,
    r"max_position_embeddings": 512,
}

# For the configs that cannot be built as they are.
MISSING = {
    "head_dim": 16,
    "num_key_value_heads": 4,
    "num_experts": EXPERTS,
    "n_routed_experts": EXPERTS,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 96,
    "vocab_size": 320,
    "pad_token_id": 0,
    "prediction_length": 4,
    "context_length": 4,
}


def packages() -> dict[str, list[str]]:
    """The model types that each folder under transformers/models implements."""
    types = defaultdict(list)
    for model_type in configuration_auto.CONFIG_MAPPING_NAMES:
        with contextlib.suppress(ImportError, ValueError):
            config_class = configuration_auto.CONFIG_MAPPING[model_type]
            types[config_class.__module__.split(".")[-2]].append(model_type)
    # These two hold any model of timm.
    return {name: types[name] for name in sorted(types) if not name.startswith("timm_")}


def modeling_files(package: str) -> Iterator[ModuleType]:
    try:
        folder = importlib.import_module(f"transformers.models.{package}")
    except ImportError:
        folder = importlib.import_module(f"transformers.models.deprecated.{package}")
    for file in pkgutil.iter_modules(folder.__path__):
        if re.match(r"modeling_(?!tf_|flax_)", file.name):
            with contextlib.suppress(ImportError):
                yield importlib.import_module(f"{folder.__name__}.{file.name}")


def model_classes(package: str) -> list[tuple[Any, Any]]:
    """Each class with the class of its config. A package without models borrows another's."""
    own = [
        (value, value.config_class)
        for file in modeling_files(package)
        for name, value in vars(file).items()
        if isinstance(value, type)
        and issubclass(value, transformers.PreTrainedModel)
        and value.__module__ == file.__name__
        and not re.search("Pre[Tt]rainedModel", name)
    ]
    names = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    if own or package not in names:
        return own
    return [(getattr(transformers, names[package]), configuration_auto.CONFIG_MAPPING[package])]


def adjust(config: Any, limits: dict[str, int], *, fills: bool) -> Any:
    layers = getattr(config, "num_hidden_layers", None)
    for key, value in list(vars(config).items()):
        matching = [most for pattern, most in limits.items() if re.fullmatch(pattern, key)]
        if isinstance(value, transformers.PretrainedConfig):
            adjust(value, limits, fills=fills)
        elif isinstance(value, list) and value and len(value) == layers and DEPTH in limits:
            if isinstance(value[0], str):  # One layer of each kind comes first.
                setattr(config, key, [*dict.fromkeys(value), *value][: min(limits[DEPTH], layers)])
        elif type(value) is int and matching and value > matching[-1]:
            setattr(config, key, matching[-1])
        elif value is None and fills and key in MISSING:
            setattr(config, key, MISSING[key])
        elif value is None and fills and key == "layer_types":
            is_mamba = hasattr(config, "mamba_d_head")
            kinds = ["mamba", "attention"] if is_mamba else ["conv", "full_attention"]
            config.layer_types = [kinds[index % 2] for index in range(config.num_hidden_layers)]
    return config


def configs(config_class: Any, depth: int, *, narrow: bool) -> Iterator[Any]:
    """Settings to try in turn, the smallest first. A narrow model is small enough to save."""
    shallow = {DEPTH: depth, **EXPERT_COUNTS}
    small = [{**shallow, **WIDTHS}, {**EXPERT_COUNTS, **WIDTHS}, shallow]
    for limits in small if narrow else [shallow, {}, WIDTHS]:
        for fills in (False, True):
            with contextlib.suppress(Exception):
                config = config_class()
                with contextlib.suppress(Exception):
                    config.num_labels = LABELS
                yield adjust(config, limits, fills=fills)


def construct(cls: Any, config: Any) -> Any:
    """Without initial values, and without the packages that only running the model needs."""
    file = importlib.import_module(cls.__module__)
    with (
        mock.patch.object(cls, "init_weights", lambda self: self.tie_weights()),
        mock.patch.object(file, "requires_backends", create=True),
    ):
        return cls(config)
