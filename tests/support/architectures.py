"""Small models of the architectures of transformers, and what their modules' types say of them."""

import contextlib
import os
import random
import re

import pytest
import torch
import transformers
from torch import nn
from transformers.pytorch_utils import Conv1D

from scripts import small_models
from tests.support.programs import graftwork, run

MOST_PARAMETERS = 40_000_000
ROUTER = re.compile(r"\w*(Router|MoEGate|MoeGate|Gating)")

# Layers that are left alone for where they are.
SPARED = re.compile(r"embed|emb_|_emb|head|classifier|predict|rout|(\.|expert_)gate\b")

# Convolutions that are transposed at some places in their list, which depend on the config.
EITHER_WAY = re.compile(r"\.resize$|feature_upsample|decoder_seanet")

# Left out of the sample, since transformers 4 cannot build them small.
NEVER_SMALL = {"speech_encoder_decoder", "superglue"}


def packages(always, sampled):
    """Some that once went wrong and a seeded sample; all of them if ALL_ARCHITECTURES is set."""
    everything = list(small_models.packages())
    if os.environ.get("ALL_ARCHITECTURES"):
        return everything
    # By name, so that a new architecture does not reshuffle the others.
    shuffled = sorted(set(everything) - NEVER_SMALL, key=lambda name: random.Random(name).random())
    return sorted({*always, *shuffled[:sampled]})


def small_configs(cls, config_class):
    """Those that give a small model, each with its number of tensors."""
    for config in small_models.configs(config_class, 2, narrow=True):
        sizes = []
        with contextlib.suppress(Exception), torch.device("meta"):
            sizes = [each.numel() for each in small_models.construct(cls, config).parameters()]
        if 0 < sum(sizes) <= MOST_PARAMETERS:
            yield config, len(sizes)


def save_small(package, folder):
    """Saves the fullest class that transformers can load back, and returns what it loads."""
    classes = small_models.model_classes(package)
    classes.sort(key=lambda pair: next(small_configs(*pair), (None, 0))[1], reverse=True)
    classes.sort(key=lambda pair: not pair[0].can_generate())
    for cls, config_class in classes:
        for config, _ in small_configs(cls, config_class):
            with contextlib.suppress(Exception):
                model = small_models.construct(cls, config)
                generator = torch.Generator().manual_seed(0)
                for parameter in model.parameters():
                    parameter.data.normal_(generator=generator)
                model.save_pretrained(folder)
                loaded, loading = cls.from_pretrained(folder, output_loading_info=True)
                if not loading["missing_keys"]:
                    return loaded
    pytest.skip(f"transformers {transformers.__version__} cannot build it small and load it")


def input_axis(module, name, weight):
    """The axis that the module sums over; None if it is no layer that is known here."""
    if isinstance(module, nn.modules.conv._ConvNd):
        return 0 if module.transposed else 1
    if isinstance(module, Conv1D):
        return 0
    if isinstance(module, (nn.Linear, nn.MultiheadAttention)) or "QuantLinear" in repr(
        type(module)
    ):
        return 1
    if type(module).__name__ == "DbrxExpertGLU":
        return 0 if name.endswith("w2") else 1
    if type(module).__name__.endswith("FlexibleLinear"):
        return 2
    if weight.ndim == 3 and "Experts" in type(module).__name__:
        # Experts widen from the model's 64 channels, and narrow to them.
        narrows = bool(re.search(r"down|fc2|output_linear", name))
        axes = [axis for axis in (1, 2) if (weight.shape[axis] == 64) != narrows]
        return axes[0] if len(axes) == 1 else 2 - getattr(module, "is_transposed", False)
    return None


def is_pruned_along(axis, before, after):
    old, new = (weight.movedim(axis, -1).unflatten(-1, (-1, 4)) for weight in (before, after))
    smallest_kept = old.abs().topk(2).values[..., 1:]
    kept_largest = (new == 0) | ((new == old) & (old.abs() >= smallest_kept))
    return bool(kept_largest.all() and ((new != 0).sum(-1) == 2).all())


def assert_pruned_by_module_type(dense, pruned):
    """What changed is 2:4 along its module's input, and so is every ordinary layer."""
    modules = dict(dense.named_modules())
    after = dict(pruned.named_parameters())
    head = getattr(dense, "get_output_embeddings", lambda: None)()
    wrong, missed = [], []
    for name, weight in dense.named_parameters():
        path = name.rpartition(".")[0]
        module, parent = modules[path], modules[path.rpartition(".")[0]]
        axis = input_axis(module, name, weight) if weight.ndim >= 2 else None
        is_router = any(ROUTER.fullmatch(type(each).__name__) for each in (module, parent))
        if not torch.equal(weight, after[name]):
            is_layer = axis is not None and module is not head and not is_router
            if not is_layer or not is_pruned_along(axis, weight, after[name]):
                wrong.append(name)
        elif axis is not None and weight.shape[axis] % 4 == 0 and min(weight.shape[:2]) >= 4:
            is_ordinary = re.search(r"\.\d+\.", name) and not SPARED.search(path) and not is_router
            if is_ordinary and not EITHER_WAY.search(path) and getattr(module, "groups", 1) == 1:
                missed.append(name)
    assert not wrong + missed, f"wrongly pruned: {wrong}; not pruned: {missed}"


def prune_small(package):
    """Leaves the folders "dense" and "pruned", and returns the models that they load as."""
    dense = save_small(package, "dense")
    if run("prune", "dense", "-o", "pruned").returncode != 0:  # It may have no layer to prune.
        assert_pruned_by_module_type(dense, dense)
        graftwork("decompress", "dense", "-o", "pruned")
    return dense, type(dense).from_pretrained("pruned")


def assert_same_model(actual, expected):
    actual, expected = actual.state_dict(), expected.state_dict()
    assert actual.keys() == expected.keys()
    differing = [name for name in expected if not torch.equal(actual[name], expected[name])]
    assert not differing, differing
