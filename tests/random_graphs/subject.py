"""A generated model on disk, and what the checks of all commands do with one."""

import random
from collections import Counter

import numpy as np
import onnx
from onnx import helper

from tests.random_graphs import edits
from tests.random_graphs.generate import generate
from tests.random_graphs.hosts import FaultError, expect
from tests.random_graphs.oracle import Oracle

CHECKING_COMMANDS = (
    "cast",
    "dequantize",
    "extract",
    "fold",
    "insert",
    "merge",
    "optimize",
    "pipeline",
    "plugin replace",
    "quantize",
    "sanitize",
)


def types_of(ports):
    return {port.name: port.type.tensor_type.elem_type for port in ports}


def required_inputs(model):
    defaults = {tensor.name for tensor in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in defaults]


class Subject:
    def __init__(self, hosts, seed, folder):
        self.hosts, self.seed, self.folder = hosts, seed, folder
        self.case = generate(seed, hosts.newest_opset)
        self.model, self.path = self.case.model, folder / "model.onnx"
        self.random = random.Random(seed)
        onnx.save(self.model, self.path)
        self.oracle = self.oracle_for(self.model)
        #: What happened, to show that the checks had something to check.
        self.tally = Counter()
        #: Whether commands have their load check; None leaves it to chance.
        self.checks_loading = None

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, items, most):
        return self.random.sample(items, min(len(items), self.random.randint(1, most)))

    @property
    def computed_values(self):
        return [value for value in self.case.values if value.name not in self.case.draft.feeds]

    def oracle_for(self, model, feeds=None):
        return Oracle(self.hosts, model, feeds or self.case.feeds, self.case.draft.rounding)

    def sample(self, feed):
        """A file of inputs. Where inference finds no rank, a command runs the model on them."""
        np.savez(
            self.folder / "inputs.npz",
            **{port.name: feed[port.name] for port in required_inputs(self.model)},
        )
        return self.folder / "inputs.npz"

    def command(self, name, source=None, **options):
        """Returns the path of the result, and the report."""
        # That check starts a process, so it runs only often enough to show any false alarms.
        if name in CHECKING_COMMANDS:
            skips = self.chance(0.9)
            options["no_load_check"] = {None: skips, True: False, False: True}[self.checks_loading]
        path = self.folder / f"{len(self.hosts.history)}_{name.split()[-1]}.onnx"
        return path, self.hosts.command(name, source or self.path, path, **options)

    def read(self, path):
        """The written model, which onnx's own checker must accept."""
        try:
            onnx.checker.check_model(path, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise FaultError(f"onnx's checker refuses it: {error}") from None
        return onnx.load(path)

    def judge(self, path, oracle=None, *, retyped=None, emulated=False, **how):
        """Checks a written file against the oracle, and returns its model.

        `retyped` maps the old types of inputs and outputs to those that they may have now.
        """
        oracle, written = oracle or self.oracle, self.read(path)
        for side in (required_inputs, lambda model: model.graph.output):
            old, new = types_of(side(oracle.model)), types_of(side(written))
            expect(list(new) == list(old), f"its ports are {list(new)}, not {list(old)}")
            for name, was in old.items():
                # An input with a default may keep its type, also where it is an output.
                allowed = [*(retyped or {}).get(was, [was]), *[was] * (name == "optional")]
                expect(new[name] in allowed, f"'{name}' has the type {new[name]}, not {allowed}")
        runnable = edits.widened(written) if emulated else written
        types = {**types_of(oracle.model.graph.input), **types_of(runnable.graph.input)}
        feeds = [
            {
                name: x.astype(helper.tensor_dtype_to_np_dtype(types[name]))
                for name, x in feed.items()
            }
            for feed in oracle.feeds
        ]
        if not oracle.trials:
            self.tally["results with no oracle, as the same edit in Python does not run"] += 1
            return written
        try:
            excuses = oracle.judge(runnable if emulated else path, feeds, **how)
        except FaultError:
            if not emulated:
                raise
            # The optimizer would never meet the widened model, so its faults there say nothing.
            excuses = oracle.judge(runnable, feeds, optimized=False, **how)
        for excuse in excuses:
            self.tally[f"results judged unoptimized, as {excuse}"] += 1
        self.tally["results judged"] += 1
        return written
