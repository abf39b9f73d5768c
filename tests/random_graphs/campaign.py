"""Runs the checks on the graphs of many seeds."""

import contextlib
import re
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from tests.random_graphs.checks import CHECKS
from tests.random_graphs.hosts import FaultError, Hosts, RefusalError
from tests.random_graphs.subject import Subject

UNUSABLE = "graphs that the runtime cannot run, or that onnx's checker refuses"


@dataclass(frozen=True)
class Failure:
    seed: int
    check: str
    problem: str
    commands: list[str]

    @property
    def kind(self):
        """The check and the problem, without names and numbers."""
        innermost = self.problem.split("Status Message: ")[-1].split(" (for ")[0]
        return self.check, re.sub(r"\[.*?\]|\(.*?\)|\S*\d\S*|'.*?'", "", innermost)

    def __str__(self):
        again = f"--first-seed {self.seed} --count 1 --only {self.check} --keep DIR"
        lines = [f"{self.check}: {self.problem}", *self.commands]
        return "\n    ".join([*lines, f"python -m tests.random_graphs {again}"])


@dataclass
class Results:
    failures: list[Failure] = field(default_factory=list)
    tally: Counter = field(default_factory=Counter)

    def add(self, other):
        self.failures += other.failures
        self.tally += other.tally

    def describe_failures(self):
        """One of each kind, and the seeds of the others."""
        kinds = defaultdict(list)
        for failure in sorted(self.failures, key=lambda failure: failure.seed):
            kinds[failure.kind].append(failure)
        return "".join(
            f"{alike[0]}\n    seeds: {' '.join(str(failure.seed) for failure in alike)}\n"
            for _, alike in sorted(kinds.items())
        )


def _run_check(subject, name, checks_loading=None):
    subject.random.seed(f"{subject.seed} {name}")  # So a check does the same when it runs alone.
    subject.checks_loading = checks_loading
    return CHECKS[name](subject)


def _fault_of(subject, name, checks_loading):
    try:
        _run_check(subject, name, checks_loading)
    except FaultError as fault:
        return fault
    return None


def _is_rightly_refused(subject, name):
    """Whether the load check keeps users from a result that does fail without it."""
    unchecked, checked = (_fault_of(subject, name, checks) for checks in (False, True))
    is_bad = unchecked is not None and not isinstance(unchecked, RefusalError)
    return is_bad and "the result does not load" in str(checked)


def _computes_in_float64(subject):
    text = onnx.printer.to_text(onnx.load(subject.path))
    return "double" in text or f"to: int = {onnx.TensorProto.DOUBLE}" in text


def check_seed(hosts, seed, folder, names=tuple(CHECKS)):
    folder.mkdir(parents=True, exist_ok=True)
    hosts.history.clear()
    subject = Subject(hosts, seed, folder)
    try:
        subject.read(subject.path)
    except FaultError:
        return Results(tally=Counter({UNUSABLE: 1}))
    if not subject.oracle.trials:
        return Results(tally=Counter({UNUSABLE: 1}))
    results = Results(tally=subject.tally)
    results.tally.update({"graphs": 1, "sets of input sizes": len(subject.oracle.trials)})
    for name in names:
        first = len(hosts.history)
        try:
            results.tally[f"changed by {name}"] += _run_check(subject, name)
        except FaultError as fault:
            problem = str(fault).replace(f"{folder}/", "").strip()
            commands = [line.replace(f"{folder}/", "") for line in hosts.history[first:]]
            if "it computes in float64" in problem and _computes_in_float64(subject):
                results.tally["casts refused, as only float64 nodes could have changed"] += 1
            elif _is_rightly_refused(subject, name):
                results.tally[f"results of {name} that the load check refuses"] += 1
            else:
                results.failures.append(Failure(seed, name, problem, commands))
        except Exception as error:  # A fault of the check itself must not end a long campaign.
            results.failures.append(Failure(seed, name, f"the check raised {error!r}", []))
    return results


def check_seeds(seeds, names=tuple(CHECKS), keep=None):
    """With `keep`, each seed's files stay in a subfolder of it."""
    results = Results()
    with contextlib.closing(Hosts()) as hosts:
        for seed in seeds:
            with tempfile.TemporaryDirectory() as scratch:
                folder = keep.resolve() / str(seed) if keep else Path(scratch)
                results.add(check_seed(hosts, seed, folder, names))
    return results
