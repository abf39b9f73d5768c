"""reduce must find a node that a check dislikes, and give it the tensors that it had."""

import numpy as np

from tests.random_graphs import edits
from tests.random_graphs.hosts import expect
from tests.random_graphs.subject import required_inputs

MARK = "the-faulty-node"


def reduce(subject):
    values = subject.computed_values
    if not values or not subject.oracle.trials:
        return False
    value = subject.random.choice(values)
    marked = edits.copy_of(subject.model)
    (node,) = (each for each in marked.graph.node if value.name in each.output)
    node.doc_string = MARK
    source, trial = subject.folder / "marked.onnx", subject.folder / "trial.onnx"
    source.write_bytes(marked.SerializeToString())
    feed = subject.case.feeds[subject.oracle.trials[0]]
    feed = {port.name: feed[port.name] for port in required_inputs(marked)}
    path, report = subject.command(
        "reduce",
        source,
        load_inputs=subject.sample(feed),
        save_inputs=subject.folder / "cut.npz",
        iter_artifact=trial,
        check=["sh", "-c", f'! grep -q {MARK} "$0"', str(trial)],
    )
    part = subject.read(path)
    expect(any(each.doc_string == MARK for each in part.graph.node), "the faulty node is gone")
    if report["warnings"] or report["nodes_after"] == report["nodes_before"]:
        return False
    (whole,) = subject.hosts.run(edits.with_outputs(marked, [value]), [feed], optimized=False)
    (alone,) = subject.hosts.run(path, [dict(np.load(subject.folder / "cut.npz"))], optimized=False)
    if isinstance(whole, str):
        return False
    expect(not isinstance(alone, str), f"the part does not run: {alone}")
    if value.name in alone and value.is_float:
        wanted, got = (arrays[value.name].astype(np.float64) for arrays in (whole, alone))
        close = got.shape == wanted.shape and np.allclose(got, wanted, 0.05, 0.05, equal_nan=True)
        expect(close, f"the part gives another '{value.name}' than the model")
    return True
