"""Commands that change a model's inputs and outputs, and not what it computes."""

import copy

import numpy as np
import onnx

from tests.random_graphs import edits
from tests.random_graphs.generate import generate
from tests.random_graphs.hosts import FaultError, expect
from tests.random_graphs.subject import required_inputs


def _names(ports):
    return [port.name for port in ports]


def _judge(subject, path, oracle, feeds, old_names):
    """The outputs are compared under their old names, but for those whose old name is None."""

    def problem(outcome, trial):
        if not isinstance(outcome, str):
            outcome = {old_names.get(name, name): array for name, array in outcome.items()}
            outcome.pop(None, None)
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
    edited = edits.with_constant_inputs(subject.model, {name: feed[name] for name in fixed})
    oracle.spoiled_by_optimizer = {
        trial for _ in subject.oracle_for(edited, [rest]).spoiled_by_optimizer
    }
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


def merge(subject):
    """The graph is cut in two, and put together again. The second part has a copy of whatever it
    needs besides the tensors at the cut, so its names clash with the first part's."""
    finals = _names(subject.model.graph.output)
    outputs = [value for value in subject.computed_values if value.name in finals]
    inner = [value for value in subject.computed_values if value.name not in finals]
    if not inner or not outputs or subject.chance(0.3):
        return _merge_with_a_stranger(subject)
    cuts = subject.some(inner, 3)
    second = edits.cut(subject.model, cuts, outputs)
    cuts = [value for value in cuts if value.name in _names(second.graph.input)]
    if not cuts:
        return _merge_with_a_stranger(subject)
    paths = subject.folder / "first.onnx", subject.folder / "second.onnx"
    onnx.save(edits.with_outputs(subject.model, cuts), paths[0])
    onnx.save(second, paths[1])
    connections = {value.name: value.name for value in cuts} if subject.chance(0.5) else None
    path, report = subject.command("merge", paths[0], other=paths[1], connect=connections)
    wanted = _names(second.graph.output)
    expect(_names(subject.read(path).graph.output) == wanted, f"its outputs are not {wanted}")
    _judge(subject, path, subject.oracle, _with_copies(subject.case.feeds, report), {})
    return True


def _with_copies(feeds, report):
    """An input with a default is not shared."""
    return [
        feed | {new: feed[old] for old, new in report["renamed_ports"].items() if old in feed}
        for feed in feeds
    ]


def _merge_with_a_stranger(subject):
    """Another graph, of another opset, must leave this one's results as they are."""
    stranger = generate(subject.seed + 1, subject.hosts.newest_opset)
    source = subject.folder / "stranger.onnx"
    onnx.save(stranger.model, source)
    feed = stranger.feeds[0]
    try:
        subject.read(source)
    except FaultError:
        return False
    if isinstance(subject.hosts.run(source, [feed])[0], str):
        return False
    apart = {name: f"its_{name}" for name in feed}
    # With no connection given, an output would feed an input of its name.
    apart |= {name: f"its_{name}" for name in _names(stranger.model.graph.output)}
    first, _ = subject.command("rename", source, names=apart)
    path, report = subject.command("merge", first, other=subject.path)
    subject.read(path)
    new = report["renamed_ports"]
    own = {apart[name]: array for name, array in feed.items()}
    feeds = [
        own | {new.get(name, name): x for name, x in each.items()} for each in subject.case.feeds
    ]
    ignored = dict.fromkeys(apart.values())
    _judge(subject, path, subject.oracle, feeds, ignored | {name: was for was, name in new.items()})
    return True
