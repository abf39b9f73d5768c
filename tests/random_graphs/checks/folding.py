"""convert, fold, optimize and sanitize must leave every output as it was."""

from tests.random_graphs import edits
from tests.random_graphs.hosts import expect
from tests.random_graphs.subject import required_inputs


def convert(subject):
    is_external = subject.chance(0.7)
    threshold = subject.random.choice((None, 0, 64)) if is_external else None
    layout = {"save_external_data": is_external, "external_data_size_threshold": threshold}
    path, _ = subject.command("convert", **layout)
    if is_external and subject.chance(0.3):
        path, _ = subject.command("convert", path, inline=True)
    written = subject.judge(path)
    before, after = ([node.op_type for node in edits.nodes_of(m)] for m in (subject.model, written))
    expect(after == before, "its nodes have changed")
    return is_external


def _changes(report):
    return any(report["folded"].values())


def fold(subject):
    path, report = subject.command("fold")
    subject.judge(path)
    return _changes(report)


def optimize_for_tensorrt(subject):
    path, report = subject.command("optimize", target="tensorrt")
    subject.judge(path)
    return bool(report["rewritten"])


def _new_shapes(subject):
    """Fixes some free sizes at those of one trial, and renames others. Returns the trials left."""
    chosen, trials, shapes = subject.random.choice(subject.oracle.trials), subject.oracle.trials, {}
    values = {value.name: value for value in subject.case.values}
    fixes_all = subject.chance(0.5)
    for port in required_inputs(subject.model):
        shapes[port.name] = []
        for size in values[port.name].shape:
            if size.fixed is not None or fixes_all or subject.chance(0.4):
                shapes[port.name].append(size[chosen])
                trials = [trial for trial in trials if size[trial] == size[chosen]]
            else:
                shapes[port.name].append(
                    subject.random.choice((-1, "n" + "_".join(map(str, size))))
                )
    return shapes, trials


def _with_flags(subject, command, **options):
    edited, trials = subject.model, subject.oracle.trials
    if subject.chance(0.5):
        options["override_input_shapes"], trials = _new_shapes(subject)
        edited = edits.with_input_shapes(edited, options["override_input_shapes"])
    if subject.chance(0.25):
        outputs = subject.some(subject.case.values, 3)
        options["outputs"] = [value.name for value in outputs]
        options["load_inputs"] = subject.sample(subject.case.feeds[trials[0]])
        edited = edits.with_outputs(edited, outputs)
    if command == "fold" or options["fold_constants"]:
        options["no_fold_shapes"] = subject.chance(0.25)
        options["fold_size_threshold"] = subject.random.choice((None, None, "16", "1M"))
    path, report = subject.command(command, **options)
    feeds = [subject.case.feeds[trial] for trial in trials]
    subject.judge(path, None if edited is subject.model else subject.oracle_for(edited, feeds))
    return _changes(report)


def fold_with_flags(subject):
    return _with_flags(subject, "fold")


def sanitize(subject):
    flags = {"fold_constants": subject.chance(0.7), "cleanup": subject.chance(0.5)}
    return _with_flags(subject, "sanitize", **flags)
