"""Sizes are folded in as an exporter would, and then the first one is freed as a batch."""

import numpy as np

from tests.random_graphs.hosts import RefusalError, expect
from tests.random_graphs.subject import required_inputs


def _with_batch(shapes, batched):
    return {name: ["batch", *shapes[name][1:]] for name in batched}


def _expect_each_sample(subject, baked, freed, feed, batched):
    """The numbers are sorted, because an output may hold its samples along any axis."""
    other = feed | {name: np.flip(feed[name]).copy() for name in batched}
    both = feed | {name: np.concatenate([feed[name], other[name]]) for name in batched}
    in_turn = subject.hosts.run(baked, [feed, other])
    if any(isinstance(outcome, str) for outcome in in_turn):
        return
    (at_once,) = subject.hosts.run(freed, [both])
    expect(not isinstance(at_once, str), f"two batches do not run: {at_once}")
    for name, actual in at_once.items():
        expected = np.concatenate([outcome[name].ravel() for outcome in in_turn])
        if actual.dtype.kind == "f" and actual.size == expected.size:
            pair = [np.sort(each.ravel().astype(np.float64)) for each in (actual, expected)]
            margin = 0.02 * np.abs(pair[1]).max(initial=0.1)
            is_right = np.allclose(*pair, 0, margin, equal_nan=True)
            expect(is_right, f"'{name}' of two batches is not that of each in turn")


def free_batch(subject):
    feed = subject.case.feeds[0]
    shapes = {port.name: list(feed[port.name].shape) for port in required_inputs(subject.model)}
    batched = [name for name, shape in shapes.items() if shape[:1] == shapes["x0"][:1]]
    if 0 not in subject.oracle.trials:
        return False
    baked, _ = subject.command("fold", override_input_shapes=shapes)
    try:
        freed, report = subject.command(
            "fold", baked, override_input_shapes=_with_batch(shapes, batched)
        )
    except RefusalError as refusal:
        causes = ("export the model with it free", "cannot be proved")
        expect(any(cause in str(refusal) for cause in causes), str(refusal))
        subject.tally["batches that are rightly held"] += 1
        return False
    subject.judge(freed, subject.oracle_for(subject.read(baked), [feed]))
    if "freed_batch" in report:
        _expect_each_sample(subject, baked, freed, feed, batched)
    return "freed_batch" in report
