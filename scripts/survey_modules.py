"""Print what each architecture of a library keeps in its checkpoints, a line of JSON for each.

    python scripts/survey_modules.py transformers|diffusers|timm [ARCHITECTURE...]

The models are built on the meta device. scripts/checkpoint_layouts.py reads the result.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import small_models
import torch
from torch import nn
from torch.utils import _python_dispatch, _pytree

Facts = dict[str, Any]

ASSIGNMENT = re.compile(
    r"self\.(\w+) = \(?\s*(?:torch\.)?(?:nn\.)?"
    r"(Linear|Conv1D|Conv[123]d|ConvTranspose[123]d|Embedding)\("
)


def describe(model: nn.Module) -> dict[str, Facts]:
    """Each tensor of rank 2 or more, by its name in memory."""
    modules = dict(model.named_modules(remove_duplicate=False))
    tables = {id(m.weight) for m in modules.values() if isinstance(m, nn.Embedding)}
    head = None
    with contextlib.suppress(Exception):
        head = model.get_output_embeddings()  # type: ignore[operator]
    configs = [m.config for m in modules.values() if hasattr(m, "base_model_prefix")]
    vocabularies = {str(vars(config).get("vocab_size")) for config in configs}
    found = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        path, _, parameter = name.rpartition(".")
        if getattr(tensor, "ndim", 0) < 2 or path not in modules:
            continue
        module, parent = modules[path], modules[path.rpartition(".")[0]]
        found[name] = {
            "parameter": parameter,
            "shape": list(tensor.shape),
            "classes": [base.__name__ for base in type(module).__mro__[:-2]],
            "parent": type(parent).__name__,
            "path": path,
            "beside_experts": any("experts" in child for child in parent._modules),
            "is_head": module is head,
            "spans_vocabulary": str(tensor.shape[0]) in vocabularies,
            "is_table": id(tensor) in tables,
            "groups": getattr(module, "groups", 1) if hasattr(module, "kernel_size") else 1,
            "is_transposed": getattr(module, "is_transposed", None),
        }
    return found


class Provenance(_python_dispatch.TorchDispatchMode):
    """Hands a tensor's `facts` on to whatever is computed from it."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if sources := [leaf for leaf in _pytree.tree_leaves(args) if hasattr(leaf, "facts")]:
            facts = sources[0].facts
            swaps = func is torch.ops.aten.transpose.int and sources[0].ndim == len(facts["shape"])
            if func is torch.ops.aten.t.default or (swaps and args[0].ndim - 1 in last(args)):
                facts = {**facts, "is_swapped": not facts.get("is_swapped")}
            for leaf in _pytree.tree_leaves(result):
                if isinstance(leaf, torch.Tensor):
                    leaf.facts = facts  # type: ignore[attr-defined]
        return result


def last(args: Any) -> list[int]:
    return [axis % args[0].ndim for axis in args[1:]]


def as_saved(model: Any, in_memory: dict[str, Facts]) -> dict[str, Facts]:
    """transformers 5 renames, splits and transposes tensors as it saves them."""
    try:
        loading = importlib.import_module("transformers.core_model_loading")
    except ImportError:
        return {}
    tensors = model.state_dict()
    for name, facts in in_memory.items():
        tensors[name].facts = facts
    with Provenance():
        saved = loading.revert_weight_conversion(model, tensors)
    return {
        name: {**tensor.facts, "saved_shape": list(tensor.shape)}
        for name, tensor in saved.items()
        if hasattr(tensor, "facts") and tensor.ndim >= 2
    }


@functools.cache
def assignments(code: Any) -> set[tuple[str, str]]:
    """The layers that the source makes under any setting, and not only under the defaults."""
    try:
        return set(ASSIGNMENT.findall(inspect.getsource(code)))
    except (OSError, TypeError):
        return set()


def survey(names: list[str], files: Iterable[Any], builders: Iterable[Callable[[], Any]]) -> Facts:
    tensors: dict[str, tuple[str, Facts]] = {}
    layers = set().union(*map(assignments, files))
    built = 0
    for build in builders:
        try:
            with torch.device("meta"):
                model = build()
            forms = [describe(model)]
            if hasattr(model, "base_model_prefix"):
                forms.append(as_saved(model, forms[0]))
        except Exception as error:  # Many classes have no usable defaults.
            print(names[0], repr(error)[:100], file=sys.stderr)
            continue
        built += 1
        for kind in {type(module) for module in model.modules()}:
            if kind.__module__.startswith(("diffusers.", "timm.")):
                layers |= assignments(kind.__init__)
        for name, facts in (entry for form in forms for entry in form.items()):
            key = re.sub(r"\b\d+\b", "#", name), facts["classes"], facts.get("is_swapped")
            tensors.setdefault(repr((key, facts["is_head"])), (name, facts))
    return {"names": names, "built": built, "tensors": [*tensors.values()], "code": sorted(layers)}


def build_transformer(cls: Any, config_class: Any, narrow: bool) -> Any:
    for config in small_models.configs(config_class, 4, narrow=narrow):
        with contextlib.suppress(Exception):
            return small_models.construct(cls, config)
    raise ValueError(f"{cls.__name__} has no usable defaults")


def of_transformers(wanted: Callable[[str], bool]) -> Iterator[Facts]:
    for package, types in small_models.packages().items():
        if wanted(package):
            classes = small_models.model_classes(package)
            inner = {getattr(config, "model_type", "") for _, config in classes}
            names = [*types, *sorted(n for n in inner - {*types} if n.startswith(package))]
            builders = (
                functools.partial(build_transformer, *pair, narrow)
                for pair in classes
                for narrow in (False, True)  # Some layers are there only if two widths differ.
            )
            yield survey(names, small_models.modeling_files(package), builders)


def of_diffusers(wanted: Callable[[str], bool]) -> Iterator[Facts]:
    diffusers = importlib.import_module("diffusers")

    for name in sorted(filter(wanted, dir(diffusers.models))):
        cls = getattr(diffusers.models, name, None)
        if isinstance(cls, type) and diffusers.ModelMixin in cls.__mro__[1:]:
            settings = inspect.signature(cls.__init__).parameters.items()  # type: ignore[misc]
            depths = {
                key: min(setting.default, 3)
                for key, setting in settings
                if re.fullmatch(r"num_\w*layers", key) and isinstance(setting.default, int)
            }
            yield survey([name], [sys.modules[cls.__module__]], [functools.partial(cls, **depths)])


def of_timm(wanted: Callable[[str], bool]) -> Iterator[Facts]:
    timm = importlib.import_module("timm")

    for family in filter(wanted, timm.list_modules()):
        models = timm.list_models(module=family)
        some = [name for name in models if re.search("tiny|small|18|50$|b0", name)] or models
        builders = (
            functools.partial(timm.create_model, name, num_classes=small_models.LABELS)
            for name in some[:: max(1, len(some) // 2)][:3]
        )
        yield survey([f"timm/{family}"], [sys.modules[f"timm.models.{family}"]], builders)


def main() -> None:
    library, *only = sys.argv[1:]
    surveys = {"transformers": of_transformers, "diffusers": of_diffusers, "timm": of_timm}
    output = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):  # Some constructors print.
        for architecture in surveys[library](lambda name: not only or name in only):
            print(json.dumps(architecture), file=output, flush=True)


if __name__ == "__main__":
    main()
