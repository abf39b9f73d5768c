"""Print src/weights/checkpoint_layouts.txt from the surveys of scripts/survey_modules.py.

    python scripts/checkpoint_layouts.py SURVEY...

An architecture that several surveys have gets the tensors of all, as checkpoints outlive releases.
"""

from __future__ import annotations

import json
import re
import sys
import textwrap
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from small_models import EXPERTS, LABELS

HEADER = """\
# What the tensors of each architecture are. scripts/checkpoint_layouts.py prints this file.
#
# A line of model types or classes is followed by lines that start with a kind of tensor and go on
# with endings of names; the longest that matches counts. In an ending, ".weight" is left off, a
# colon marks any other parameter, "#" is a number and "^" is the start of the name.
"""

Name = tuple[str, ...]
Kinds = dict[tuple[Name, bool], set[str]]  # By the name, and whether the tensor is a matrix.

# The axis that each kind sums over, counted from the last where that differs with the rank.
INPUT_AXIS = {
    "linear": -1,
    "linear_t": -2,
    "stack": -1,
    "stack_t": -2,
    "conv": 1,
    "conv_t": 0,
}
TRANSPOSED = {"linear": "linear_t", "linear_t": "linear", "stack": "stack_t", "stack_t": "stack"}

# By a pattern for a module's class, or a base of it, and the parameter. The first match counts.
CLASSES = {
    r"(Quant)?Embedding\.weight": "table",
    r"(Quant)?Linear\.weight|MultiheadAttention\.in_proj_weight|DbrxExpertGLU\.[wv]1": "linear",
    r"(Jukebox)?Conv1D\.weight|DbrxExpertGLU\.w2": "linear_t",
    r"ConvTranspose\dd\.weight": "conv_t",
    r"Conv\dd\.weight": "conv",
    r"\w+ParallelExperts\.weight|MoshiFlexibleLinear\.weight": "stack",
    r"Inkling\w*SharedExperts\.\w+_proj": "stack",
    r"(Llama4Text|GptOss)Experts\.\w+_proj|AriaGroupedExpertsGemm\.weight": "stack_t",
}
ROUTER_CLASS = re.compile(r"\w*(Router|RouterMLP|MoEGate|MoeGate|TopKGating)")
MIGHT_END_THE_MODEL = re.compile(r"head|score|class|logit|predict|outputs|decoder|^gate$|router")


def layout_of(facts: dict[str, Any]) -> str | None:
    if facts["is_transposed"] is not None and len(facts["shape"]) == 3:
        return "stack_t" if facts["is_transposed"] else "stack"
    for pattern, kind in CLASSES.items():
        if any(re.fullmatch(pattern, f"{base}.{facts['parameter']}") for base in facts["classes"]):
            return kind
    return None


def kind_in_memory(facts: dict[str, Any]) -> str:
    kind = layout_of(facts)
    has_few_rows = len(facts["shape"]) == 2 and facts["shape"][0] <= EXPERTS
    if any(ROUTER_CLASS.fullmatch(name) for name in (*facts["classes"], facts["parent"])) or (
        facts["beside_experts"] and has_few_rows
    ):
        return "router"
    in_layers = re.search(r"\.\d+\.", facts["path"]) and "head" not in facts["path"]
    ends_model = kind == "linear" and not in_layers and (facts["spans_vocabulary"] or has_few_rows)
    has_labels = facts["shape"][0] in (LABELS, LABELS + 1)  # Detectors add one for no object.
    if kind in ("linear", "conv") and (facts["is_head"] or has_labels or ends_model):
        return "head"
    if facts["is_table"]:
        return "table"
    return "other" if kind is None or (kind == "conv_t" and facts["groups"] > 1) else kind


def kind_on_disk(facts: dict[str, Any]) -> str:
    """transformers may split, stack and transpose a tensor as it saves it."""
    kind, shape = kind_in_memory(facts), facts["shape"]
    saved = facts.get("saved_shape", shape)
    if kind not in INPUT_AXIS:
        return "other" if facts.get("is_swapped") or len(saved) != len(shape) else kind
    inputs = shape[INPUT_AXIS[kind]]
    if facts.get("is_swapped"):
        kind = TRANSPOSED.get(kind, "other")
    if len(saved) == 2 and len(shape) == 3:
        kind = kind.replace("stack", "linear")
    fits = kind in INPUT_AXIS and (len(saved) == 2) == kind.startswith("linear")
    return kind if fits and saved[INPUT_AXIS[kind]] == inputs else "other"


def components(name: str) -> Name:
    *path, parameter = ("#" if part.isdigit() else part for part in name.split("."))
    return ("^", *path) if parameter == "weight" else ("^", *path, f":{parameter}")


def read_surveys(files: list[str]) -> tuple[dict[str, Kinds], dict[str, set[tuple[str, str]]]]:
    """For each model type, the tensors that were seen and the layers that its source names."""
    seen: dict[str, Kinds] = defaultdict(lambda: defaultdict(set))
    written: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for line in (line for file in files for line in Path(file).read_text().splitlines()):
        survey = json.loads(line)
        for model_type in survey["names"]:
            written[model_type].update((name, cls) for name, cls in survey["code"])
            for name, facts in survey["tensors"]:
                kind = kind_on_disk(facts)
                if name.endswith(".weight") or kind in INPUT_AXIS:
                    is_matrix = len(facts.get("saved_shape", facts["shape"])) == 2
                    seen[model_type][components(name), is_matrix].add(kind)
    return seen, written


def add_unseen_layers(kinds: Kinds, layers: set[tuple[str, str]]) -> None:
    """Those that only other settings than the defaults make. Their names have no known start."""
    seen: dict[str, set[str]] = defaultdict(set)
    for (path, _), each in kinds.items():
        seen[path[-1]] |= each
    for name, cls in sorted(layers):
        facts = {"is_transposed": None, "classes": [cls], "parameter": "weight"}
        kind = layout_of(facts) or "other"
        if kind == "linear" and (MIGHT_END_THE_MODEL.search(name) or seen[name]):
            continue
        if kind not in seen[name]:
            kinds[(name,), not kind.startswith("conv")].add(kind)


def shortest_endings(kinds: Kinds, ordinary: set[str]) -> dict[str, set[str]]:
    """The endings by kind. A head gets two components if elsewhere its last is a common layer."""
    by_ending: Kinds = defaultdict(set)
    for (name, is_matrix), each in kinds.items():
        for length in range(1, len(name) + 1):
            by_ending[name[-length:], is_matrix] |= each
    endings = defaultdict(set)
    for (name, is_matrix), each in kinds.items():
        is_common = name[-1] in ordinary and not each & INPUT_AXIS.keys()
        for length in range(2 if is_common else 1, len(name) + 2):
            ending = name[-length:]
            if set(ending) != {"#"} and by_ending[ending, is_matrix] == each:
                break
        for kind in by_ending[ending, is_matrix]:
            endings[kind].add(".".join(ending))
    return endings


def main() -> None:
    seen, written = read_surveys(sys.argv[1:])
    for model_type, layers in written.items():
        add_unseen_layers(seen[model_type], layers)
    uses = Counter(
        (name[-1], bool(each & INPUT_AXIS.keys()))
        for kinds in seen.values()
        for (name, _), each in kinds.items()
    )
    ordinary = {last for last, _ in uses if 4 * uses[last, True] > uses[last, False]}
    types_by_text = defaultdict(list)
    for model_type, kinds in sorted(seen.items()):
        lines = [
            f"  {kind} {line}"
            for kind, endings in sorted(shortest_endings(kinds, ordinary).items())
            for line in textwrap.wrap(" ".join(sorted(endings)), 88, break_long_words=False)
        ]
        if lines:
            types_by_text["\n".join(lines)].append(model_type)
    print(HEADER)
    for text, types in types_by_text.items():
        print(" ".join(types), text, sep="\n")


if __name__ == "__main__":
    main()
