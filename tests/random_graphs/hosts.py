"""The two child processes: one for the commands, and one for the runtime that judges them."""

import functools
import shlex

import onnx
from onnx import helper

from tests.support.child import Child, CrashError


class FaultError(Exception):
    """A command did wrong."""


class RefusalError(FaultError):
    pass


def expect(condition, problem):
    if not condition:
        raise FaultError(problem)


def _words(value):
    if isinstance(value, dict):
        return [
            f"{name}:[{','.join(map(str, item))}]" if isinstance(item, list) else f"{name}={item}"
            for name, item in value.items()
        ]
    return list(map(str, value)) if isinstance(value, list) else [str(value)] * (value is not True)


class Hosts:
    def __init__(self):
        self._commands = Child("tests.random_graphs.command_host")
        self._runtime = Child("tests.random_graphs.runtime_host")
        #: The commands so far, as they would be typed.
        self.history = []

    def close(self):
        self._commands.close()
        self._runtime.close()

    def command(self, name, model, output, **options):
        """Returns the report. An option that is None or False is left out."""
        options = {key: value for key, value in options.items() if value not in (None, False, [])}
        models = [model, options.pop("other")] if "other" in options else [model]
        words = ["graftwork", *name.split(), *map(str, models), "-o", str(output)]
        for key, value in options.items():
            words += [f"--{key.replace('_', '-')}", *_words(value)]
        self.history.append(shlex.join(words))
        try:
            report = self._commands.call("run", name, models, output, options)
        except CrashError as crash:
            raise FaultError(f"the command failed: {crash}") from None
        if isinstance(report, str):
            raise RefusalError(f"refused: {report}")
        return report

    def run(self, model, feeds, *, optimized=True, settings=()):
        """For each feed, the outputs by name or what went wrong. `model` is a path or a message."""
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
        try:
            return self._runtime.call("run", source, feeds, optimized, settings)
        except CrashError as crash:
            if len(feeds) == 1:
                return [f"crashes the runtime: {crash}"]
        return [
            self.run(model, [feed], optimized=optimized, settings=settings)[0] for feed in feeds
        ]

    @functools.cached_property
    def newest_opset(self):
        """The newest that both onnx and ONNX Runtime have."""
        for opset in range(helper.VERSION_TABLE[-1][2], 6, -1):
            opsets = [helper.make_opsetid("", opset)]
            ir_version = helper.find_min_ir_version_for(opsets)
            header = f'<ir_version: {ir_version}, opset_import: ["": {opset}]>'
            text = "g () => (float y) { y = Constant <value = float {1}> () }"
            (outcome,) = self.run(onnx.parser.parse_model(header + text), [{}])
            if not isinstance(outcome, str):
                return opset
        raise RuntimeError(f"ONNX Runtime runs no model: {outcome}")
