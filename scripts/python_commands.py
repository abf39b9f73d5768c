"""Write the package's modules that mirror the commands, from what the built `_core` says of them.

The build runs this with the package's folder. Editors, `help` and mypy then see real signatures.
"""

from __future__ import annotations

import importlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ALIASES = (
    "Bounds, Constants, Names, Operands, Ports, Range, Ranges, Samples, Shapes, Size, Step, Steps, "
    "StrPath"
)
HEAD = '''"""{}

scripts/python_commands.py writes this module.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypedDict, TypeVar

from graftwork._types import {}
'''
TAKES = """
if TYPE_CHECKING:
    from typing_extensions import Unpack

    from graftwork import options as takes
"""
SOURCE = "Source: TypeAlias = StrPath | Model"
IMPORTS_SOURCE = """
if TYPE_CHECKING:
    from graftwork.commands import Source
"""
PASSES = """Result = TypeVar("Result")


class Passes(Generic[Result]):
    def _apply(self, command: str, options: Mapping[str, Any], **named: Any) -> Result:
        raise NotImplementedError

"""

# Parts of several commands' options that `graftwork.options` names: their bases, then their keys.
GROUPS = {
    "Common": "verbose progress",
    "Threaded": "Common threads",
    "Reading": "Common external_data_dir ignore_external_data",
    "Choosing": "ckpt tags signature",
    "Layout": "Threaded save_external_data external_data_size_threshold inline",
    "Library": "onnxruntime_lib provider_options provider_lib",
    "Runtime": "Library providers",
    "Sampling": "input_shapes val_range seed iterations load_inputs data_loader_script "
    "data_loader_func_name",
    "Judging": "atol rtol check_error_stat error_quantile infinities_compare_equal",
    "Trying": "Sampling Judging",
    "Running": "Runtime Trying",
    "RunningTensorFlow": "Running tensorflow_lib gpu_memory_fraction allow_growth xla",
    "Cutting": "inputs outputs exclude_outputs",
    "Graphs": "Cutting freeze_graph save_pb save_tensorboard",
    "Writing": "Reading Layout",
    "Verified": "Writing Running verify no_load_check",
    "Segmenting": "minimum_segment_size operators",
    "Plugins": "tolerance python shape_inference",
}


@dataclass
class Option:
    keyword: str
    help: str
    type: str
    choices: tuple[str, ...] = ()
    is_required: bool = False
    is_positional: bool = False
    parameter: str = ""

    @property
    def annotation(self) -> str:
        if not self.choices or self.type != "str":
            return self.type
        literal = f"Literal{list(self.choices)}"
        return f"{literal} | str" if self.is_required else literal

    @property
    def name(self) -> str:
        return self.parameter or self.keyword

    def declared(self, is_required: bool) -> str:
        return f"{self.name}: {self.annotation}" + ("" if is_required else " | None = None")


PROGRESS = Option(
    "progress", "A bool, or a function of the activity, the amount done and the total", "Progress"
)


class Command:
    def __init__(self, name: str, entry: dict[str, Any]) -> None:
        self.name = name
        self.summary = f"{entry['summary']}. {entry['note']}".strip()
        self.makes_model = entry["makes_model"]
        self.options = [*(Option(**each) for each in entry["options"]), PROGRESS]
        self.is_step = entry["step_options"] is not None
        self.step_options = [Option(**each) for each in entry["step_options"] or ()]
        self.typed_dict = name.title().replace("_", "")

        self.inputs = [each for each in self.options if each.is_positional]
        self.outputs = [each for each in self.options if each.keyword == "output"]
        self.parameters = [each for each in self.options if each.parameter]
        rest = [each for each in self.options if each not in self.inputs + self.outputs]
        self.required = [each for each in rest if each.is_required]
        self.optional = [each for each in rest if not each.is_required]

    def define(self, parameters: list[str], result: str, shown: list[Option], body: str) -> str:
        lines = [self.summary, "", *(f"{each.keyword}: {each.help}" for each in shown)]
        docstring = "\n".join(lines).strip().replace("\\", "\\\\").replace('"', '\\"')
        inside = f'"""{docstring}\n"""\nreturn {body}'
        return f"def {self.name}({', '.join(parameters)}) -> {result}:\n{indented(inside)}"

    def function(self) -> str:
        parameters = [each.declared(True) for each in self.inputs]
        parameters += [
            each.declared(each.is_required and not self.makes_model) for each in self.outputs
        ]
        parameters += [each.declared(False) for each in self.parameters]
        parameters += keyword_only([each.declared(True) for each in self.required])
        parameters += [f"**options: Unpack[takes.{self.typed_dict}]"]
        named = forwarded(self.inputs + self.outputs + self.parameters + self.required)
        result, suffix = ("Model", ".model") if self.name == "load" else ("Report", "")
        body = f"call({self.name!r}, options, {named}){suffix}"
        return self.define(parameters, result, self.options, body)

    def method(self) -> str:
        required = self.inputs[1:] + self.required
        parameters = ["self", *(each.declared(True) for each in required)]
        parameters += [each.declared(False) for each in self.parameters]
        parameters += [f"**options: Unpack[takes.{self.typed_dict}]"]
        body = f"self._apply({self.name!r}, options, {forwarded(required + self.parameters)})"
        return self.define(parameters, "Result", required + self.optional, body)

    def step(self) -> str:
        own = self.step_options
        parameters = [each.declared(True) for each in own if each.is_required]
        parameters += keyword_only([each.declared(False) for each in own if not each.is_required])
        return self.define(parameters, "Step", own, f"{{{self.name!r}: dict({forwarded(own)})}}")


def indented(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in text.splitlines())


def keyword_only(parameters: list[str]) -> list[str]:
    return ["*", *parameters] if parameters else []


def forwarded(options: list[Option]) -> str:
    return ", ".join(f"{each.keyword}={each.name}" for each in options)


def typed_dict(name: str, bases: list[str], options: list[Option]) -> str:
    fields = "\n".join(f"{each.keyword}: {each.annotation}" for each in options)
    return f"class {name}({', '.join(bases or ['TypedDict'])}, total=False):\n" + indented(
        fields or "pass"
    )


def typed_dicts(commands: list[Command]) -> dict[str, str]:
    # `inputs` and `outputs` differ between commands, and the groups have those of `convert`.
    last = sorted(commands, key=lambda command: command.name == "convert")
    known = {each.keyword: each for command in last for each in command.options}
    classes = {}
    for name, members in GROUPS.items():
        bases = [word for word in members.split() if word in GROUPS]
        keys = [known[word] for word in members.split() if word not in GROUPS]
        classes[name] = typed_dict(name, bases, keys)
    for command in commands:
        classes[command.typed_dict] = typed_dict(command.typed_dict, [], command.optional)
    return classes


def modules(commands: list[Command]) -> dict[str, list[str]]:
    classes = typed_dicts(commands)
    steps = [each for each in commands if each.is_step]
    methods = "\n\n".join(each.method() for each in commands if each.makes_model)
    return {
        "options": [
            "The commands' keyword arguments. Each is the flag of that name, as `help` explains.",
            "from graftwork.model import Model\nfrom graftwork.progress import Progress",
            SOURCE,
            f"__all__ = {[*ALIASES.split(', '), 'Progress', *classes]}",
            *classes.values(),
        ],
        "commands": [
            "Each command as a function. One with no output leaves its result in `report.model`.",
            "from graftwork.model import Model, call\nfrom graftwork.report import Report",
            TAKES,
            f"__all__ = {[each.name for each in commands]}\n{SOURCE}",
            *(each.function() for each in commands),
        ],
        "steps": [
            "The steps that `graftwork.pipeline` takes.",
            IMPORTS_SOURCE,
            f"__all__ = {[each.name for each in steps]}",
            *(each.step() for each in steps),
        ],
        "_passes": [
            "The commands that make a model of another, as methods.",
            TAKES,
            IMPORTS_SOURCE,
            PASSES + indented(methods),
        ],
    }


def main(package: Path) -> None:
    sys.path.insert(0, str(package))
    described = json.loads(importlib.import_module("_core").describe_commands())
    commands = [Command(name, entry) for name, entry in described.items()]
    for name, (about, *parts) in modules(commands).items():
        path = package / f"{name}.py"
        path.unlink(missing_ok=True)  # An older build may have left a link to the sources.
        text = HEAD.format(about, ALIASES) + "\n\n\n".join(parts) + "\n"
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
