"""Commands that change a model's inputs and outputs, and not what it computes."""

import copy

import numpy as np

from tests.random_graphs import edits
from tests.random_graphs.hosts import expect
from tests.random_graphs.subject import required_inputs


def _names(ports):
    return [port.name for port in ports]


def _judge(subject, path, oracle, feeds, old_names):
    """The outputs are compared under their old names."""

    def problem(outcome, trial):
        if not isinstance(outcome, str):
            outcome = {old_names.get(name, name): array for name, array in outcome.items()}
        return oracle.problem(outcome, trial)

    for excuse in oracle.judge(path, feeds, problem=problem):
        subject.tally[f"results judged unoptimized, as {excuse}"] += 1
    subject.tally["results judged"] += 1


def constant_inputs(subject):
    """The other inputs keep the sizes that go with the constants."""
    trial = subject.random.choice(subject.oracle.trials)
    feed = subject.case.feeds[trial]
    if not feed:
        return False
    words = []
    for index, name in enumerate(fixed := subject.some(list(feed), 2)):
        np.save(subject.folder / f"{index}.npy", feed[name])
        words.append(f"{name}={subject.folder / f'{index}.npy'}")
    command = subject.random.choice(["fold", "sanitize"])
    path, _ = subject.command(command, constant_inputs=words)
    expect(not set(fixed) & set(_names(subject.read(path).graph.input)), "an input is left")
    oracle = copy.copy(subject.oracle)
    oracle.trials = [trial]
    rest = {name: array for name, array in feed.items() if name not in fixed}
    _judge(subject, path, oracle, {trial: rest}, {})
    return True


def rename(subject):
    """Ports swap their names, or take those of inner values at any depth."""
    graph = subject.model.graph
    ports = list(dict.fromkeys(_names([*graph.input, *graph.output])))
    old = subject.some(ports, 4)
    inner = {name for node in edits.nodes_of(subject.model) for name in node.output}
    free = [*old, "new name:0", *subject.some(sorted(inner - {"", *ports}) or ["other"], 4)]
    new = dict(zip(old, subject.random.sample(free, len(old)), strict=True))
    sizes = {size.dim_param for port in graph.input for size in port.type.tensor_type.shape.dim}
    symbols = sorted(sizes - {""})
    dimensions = dict(zip(symbols, subject.random.sample(symbols, len(symbols)), strict=True))
    path, _ = subject.command("rename", names=new | dimensions)
    written = subject.read(path)
    for side in (required_inputs, lambda model: model.graph.output):
        wanted = [new.get(name, name) for name in _names(side(subject.model))]
        expect(_names(side(written)) == wanted, f"its ports are not {wanted}")
    feeds = [{new.get(name, name): x for name, x in feed.items()} for feed in subject.case.feeds]
    _judge(subject, path, subject.oracle, feeds, {name: was for was, name in new.items()})
    return True
