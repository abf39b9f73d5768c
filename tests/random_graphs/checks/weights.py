"""prune, strip and reconstruct may touch weights, and nothing else."""

import numpy as np
import onnx
from onnx import numpy_helper

from tests.random_graphs import edits
from tests.random_graphs.hosts import expect


def _arrays_of(model):
    return {name: numpy_helper.to_array(tensor) for name, tensor in edits.tensors_of(model).items()}


def _two_of_four(array, axis):
    moved = np.moveaxis(array, axis, -1)
    groups = moved.reshape(-1, 4).copy()
    order = np.argsort(np.abs(groups.astype(float)), axis=1, kind="stable")
    np.put_along_axis(groups, order[:, :2], 0, axis=1)
    return np.moveaxis(groups.reshape(moved.shape), -1, axis)


def _is_pruned(new, old, axes):
    axes = [axis for axis in axes if old.size and old.shape[axis] % 4 == 0]
    return any(np.array_equal(new, _two_of_four(old, axis)) for axis in axes)


def prune(subject):
    path, report = subject.command("prune")
    unfolded = {each["name"] for each in report["skipped"] if "with a constant" in str(each)}
    draft, expected = subject.case.draft, edits.copy_of(subject.model)
    before, after = _arrays_of(expected), _arrays_of(subject.read(path))
    changes = False
    for name, tensor in edits.tensors_of(expected).items():
        old, new, axes = before[name], after[name], draft.summed_axes.get(name, set())
        is_plain = len(axes) == 1 and None not in axes
        if np.array_equal(old, new):
            is_due = is_plain and name in draft.multipliers and old.shape[min(axes)] % 4 == 0
            is_due = is_due and name not in unfolded
            expect(not is_due or _is_pruned(new, old, axes), f"the weight '{name}' was not pruned")
            continue
        expect(axes, f"'{name}' was pruned, and is no weight")
        # Behind a Reshape the generator does not know the axis, nor that there is one.
        if None in axes:
            is_right = (
                np.array_equal(new, old * (new != 0)) and 2 * np.count_nonzero(new) <= old.size
            )
        else:
            is_right = _is_pruned(new, old, axes)
        expect(is_right, f"'{name}' was pruned wrongly; its users sum over {axes}")
        tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
        changes = True
    subject.judge(path, subject.oracle_for(expected) if changes else None)
    return changes


def strip_and_reconstruct(subject):
    stripped, _ = subject.command("strip")
    tensors = edits.tensors_of(onnx.load(stripped))
    gone = {name for name, tensor in tensors.items() if "TRT_WEIGHTLESS" in tensor.doc_string}
    kept = (subject.case.draft.multipliers & tensors.keys()) - gone
    kept = {name for name in kept if None not in subject.case.draft.summed_axes[name]}
    expect(not any(np.prod(tensors[name].dims) > 1 for name in kept), f"it kept the weights {kept}")
    if not gone:
        subject.judge(stripped)
        return False

    def problem(outcome, trial):
        if isinstance(outcome, str):
            return outcome
        for name, array in outcome.items():
            old = subject.oracle.outcomes[trial][name]
            if array.shape != old.shape:
                return f"'{name}' has the shape {array.shape}, not {old.shape}"
            if not np.isfinite(array).all():
                return f"'{name}' is not finite"
        return None

    path, _ = subject.command("reconstruct", stripped, seed=subject.seed + 1)
    before, after = _arrays_of(subject.model), _arrays_of(subject.judge(path, problem=problem))
    for name in before.keys() - gone:
        expect(np.array_equal(before[name], after[name]), f"'{name}' changed, and was not stripped")
    return True
