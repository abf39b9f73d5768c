"""What a written model must compute, and how closely."""

import functools

import numpy as np

from tests.random_graphs import edits
from tests.random_graphs.hosts import FaultError
from tests.random_graphs.values import HALF

#: The relative error of one operation. The runtime's float32 Tanh, Erf and Exp are off by a few
#: roundings, and by other ones once it has fused them.
UNITS = {"fp32": 2.0**-21, "fp16": 2.0**-11, "bf16": 2.0**-8, "int8": 2.0**-6}
#: Small results lose that much: to underflow, or to the absolute error of those functions.
FLOORS = {"fp32": 2.0**-22, "fp16": 2.0**-20, "bf16": 2.0**-20, "int8": 2.0**-6}
NOISE_GAIN = 4
NOISY_RUNS = 12


def _largest(array):
    return float(np.abs(array).max(initial=0))


class Oracle:
    """A model as the runtime computes it with its optimizer off, in the trials in which it runs.

    An output may differ by what rounding explains. To find how much that is, the model is run
    with each operation off by a few roundings, so a tolerance follows the graph's own conditioning.
    """

    def __init__(self, hosts, model, feeds, rounding):
        self._hosts, self.model, self._rounding = hosts, model, rounding
        self.outcomes = hosts.run(model, feeds, optimized=False)
        self.feeds = feeds
        self.trials = [n for n, outcome in enumerate(self.outcomes) if not isinstance(outcome, str)]
        self._noisy = functools.cache(self._run_with_noise)

    def _run_with_noise(self, precision):
        def amplitude_of(dtype):
            return NOISE_GAIN * max(UNITS[precision], UNITS["fp16" if dtype == HALF else "fp32"])

        noisy = edits.with_noise(self.model, self._rounding, amplitude_of)
        feeds = [self.feeds[trial] for trial in self.trials] * NOISY_RUNS
        outcomes = self._hosts.run(noisy, feeds, optimized=False)
        return {trial: outcomes[n :: len(self.trials)] for n, trial in enumerate(self.trials)}

    def _output_problem(self, actual, trial, name, precision):
        expected = self.outcomes[trial][name]
        if actual.shape != expected.shape:
            return f"has the shape {actual.shape}, not {expected.shape}"
        if np.array_equal(actual, expected, equal_nan=True):
            return None
        if expected.dtype.kind != "f":
            return f"is {actual.ravel()[:8]}, not {expected.ravel()[:8]}"
        coarsest = "fp16" if expected.dtype == HALF and precision == "fp32" else precision
        expected = expected.astype(float)
        error = _largest(actual - expected)
        allowed = 2 * UNITS[coarsest] * _largest(expected) + FLOORS[coarsest]
        if error > allowed:
            runs = self._noisy(precision)[trial]
            if isinstance(runs[0], str):
                return f"is off by {error:.3g}, and the model with noise {runs[0]}"
            allowed += max(_largest(run[name] - expected) for run in runs)
        return (
            None if error <= allowed else f"is off by {error:.3g}; rounding explains {allowed:.3g}"
        )

    def problem(self, outcome, trial, precision="fp32"):
        if isinstance(outcome, str):
            return outcome
        for name, actual in outcome.items():
            if problem := self._output_problem(actual, trial, name, precision):
                return f"'{name}' {problem}"
        return None

    @functools.cached_property
    def spoiled_by_optimizer(self):
        """The trials in which a default session crashes, fails or errs on this model itself."""
        outcomes = self._hosts.run(self.model, self.feeds)
        return {trial for trial in self.trials if self.problem(outcomes[trial], trial)}

    def _excuse(self, written, feed, trial, problem):
        """Why a default session may fail on a model that is right without the optimizer."""
        if trial in self.spoiled_by_optimizer:
            return "the optimizer spoils the original too"

        def passes_with(*setting):
            return not problem(self._hosts.run(written, [feed], settings=[setting])[0], trial)

        # That rule turns a computed size into -1, which has no meaning beside a size of 0.
        is_empty = any(array.size == 0 for array in feed.values())
        if is_empty and passes_with("optimization.disable_specified_optimizers", "ReshapeFusion"):
            return "the optimizer's ReshapeFusion fails on an empty input"
        if passes_with("optimization.disable_specified_optimizers", "GemmTransposeFusion"):
            return "the optimizer takes a Transpose that changes nothing for one that does"
        if passes_with("session.qdq_matmulnbits_accuracy_level", "1"):
            return "the optimizer rounds the input of a quantized weight to int8"
        if passes_with("session.disable_double_qdq_remover", "1"):
            return "the optimizer merges two Q/DQ pairs, which rounds otherwise"
        if len({problem(self._hosts.run(written, [feed])[0], trial) for _ in range(30)}) > 1:
            return "the optimized session reads stray memory: its results vary from run to run"
        return None

    def judge(self, written, feeds, *, problem=None, precision="fp32", optimized=True):
        """Runs `written` in a default session. Returns why any trial had to do without."""
        feeds = [feeds[trial] for trial in self.trials]
        problem = problem or functools.partial(self.problem, precision=precision)
        outcomes, excuses = self._hosts.run(written, feeds, optimized=optimized), set()
        for trial, feed, outcome in zip(self.trials, feeds, outcomes, strict=True):
            if not (found := problem(outcome, trial)):
                continue
            plainly = problem(self._hosts.run(written, [feed], optimized=False)[0], trial)
            if plainly or not (excuse := self._excuse(written, feed, trial, problem)):
                sizes = ", ".join(f"{name} {list(array.shape)}" for name, array in feed.items())
                when = "" if plainly else ", with the runtime's optimizer only"
                raise FaultError(f"{plainly or found} (for {sizes}{when})")
            excuses.add(excuse)
        return excuses
