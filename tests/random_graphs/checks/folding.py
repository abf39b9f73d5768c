"""convert, fold, optimize and sanitize must leave every output as it was."""

import contextlib

from tests.random_graphs import edits
from tests.random_graphs.hosts import FaultError, RefusalError, expect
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


def convert_opset(subject):
    """It may refuse what the opset cannot express, and warn that empty tensors are lost."""
    opset = subject.random.randint(7, subject.hosts.newest_opset)
    try:
        path, report = subject.command("convert", opset=opset, no_load_check=True)
    except RefusalError as refusal:
        expect(f"cannot be converted to opset {opset}" in str(refusal), str(refusal))
        expect(opset < subject.case.draft.opset or opset > 8, f"raising was {refusal}")
        subject.tally["conversions refused, as the opset cannot express a node"] += 1
        return False
    oracle = subject.oracle
    if report["warnings"]:
        oracle = subject.oracle_for(subject.model, _without_empty_trials(subject) or [{}])
    try:
        written = subject.judge(path, oracle)
    except FaultError as fault:
        if "NOT_IMPLEMENTED" not in str(fault):
            raise
        subject.tally["conversions for which the runtime lacks a kernel"] += 1
        return False
    versions = {each.version for each in written.opset_import if not each.domain}
    expect(versions == {opset}, f"its opset is {versions}")
    return report["opset"]["rewritten_nodes"] > 0


def _without_empty_trials(subject):
    values = subject.case.values
    return [
        feed
        for trial, feed in enumerate(subject.case.feeds)
        if all(size[trial] for value in values for size in value.shape)
    ]


def _changes(report):
    return any(report["folded"].values())


def fold(subject):
    path, report = subject.command("fold")
    subject.judge(path)
    return _changes(report)


def _optimize(subject, **options):
    path, report = subject.command("optimize", **options)
    written = subject.judge(path)
    for trial in subject.oracle.trials:
        _expect_declared_shapes(written, subject.case.feeds[trial], subject.oracle.outcomes[trial])
    return any(not rule.startswith(("fold-", "merge-constants")) for rule in report["rewritten"])


def _expect_declared_shapes(model, feed, outputs):
    """Each size of an output that is a number, or an expression of the inputs' sizes, holds."""
    sizes = {
        dimension.dim_param: size
        for port in required_inputs(model)
        for dimension, size in zip(
            port.type.tensor_type.shape.dim, feed[port.name].shape, strict=True
        )
    }
    for port in model.graph.output:
        for dimension, size in zip(
            port.type.tensor_type.shape.dim, outputs[port.name].shape, strict=True
        ):
            text = dimension.dim_param or str(dimension.dim_value or size)
            with contextlib.suppress(NameError):
                holds = eval(text, {"__builtins__": {"min": min, "max": max}}, sizes) == size
                expect(holds or 0 in sizes.values(), f"'{port.name}' has {size} for {text}")


def optimize(subject):
    return _optimize(subject)


def optimize_for_tensorrt(subject):
    return _optimize(subject, target="tensorrt")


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
