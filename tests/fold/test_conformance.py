"""fold and cast on the standard's own tests, and on random graphs."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import node_tests
from tests.support.models import build, int64, normal
from tests.support.surgery import assert_same_results, edit

pytestmark = pytest.mark.slow


def test_the_node_tests_fold_to_their_stored_answers(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        cases = node_tests.runnable_cases(node_tests.is_in_sample)
        outcomes = list(pool.map(lambda case: node_tests.fold_case(*case, tmp_path), cases))
    assert [outcome for outcome in outcomes if outcome.fault] == []
    assert len(outcomes) > 250
    assert sum(outcome.is_whole for outcome in outcomes) >= 0.9 * len(outcomes)


# Each takes two tensors of shape [rows, 6] or [1, 6], and gives another.
STEPS = [
    "{y} = Add({a}, {b})",
    "{y} = Identity({a})",
    "{y} = Tanh({a})",
    "{y}_t = Transpose({a})  {y} = Transpose({y}_t)",
    "{y}_g = Gemm({a}, matrix, row)  {y}_m = Mul({y}_g, row)  {y} = Sin({y}_m)",
    "{y}_s = Shape({b})  {y} = Expand({a}, {y}_s)",
    """{y}_s = Shape({a})  {y}_r = Gather({y}_s, zero)  {y}_t = Concat <axis = 0> ({y}_r, split)
       {y}_u = Reshape({a}, {y}_t)  {y}_v = Softmax({y}_u)  {y} = Reshape({y}_v, {y}_s)""",
    """{y}_n = Size({b})  {y}_c = Equal({y}_n, six)
       {y} = If({y}_c) <then_branch = t () => (float[?, 6] {y}_o) {{ {y}_o = Identity({a}) }},
                        else_branch = e () => (float[?, 6] {y}_o) {{ {y}_o = Neg({b}) }}>""",
    """{y}_s = Shape({a})  {y}_e = Equal({y}_s, minus)  {y}_w = Where({y}_e, zero, {y}_s)
       {y}_k = ConstantOfShape <value = float[1] {{0.5}}> ({y}_w)  {y} = Mul({y}_k, {b})""",
]


def random_model(seed):
    chooser = random.Random(seed)
    values, nodes = ["x", "row", "row"], []
    for index in range(12):
        first, second = chooser.choice(values[-4:]), chooser.choice(values)
        nodes.append(chooser.choice(STEPS).format(y=f"v{index}", a=first, b=second))
        values.append(f"v{index}")
    outputs = ", ".join(f"float[?, 6] {name}" for name in {*chooser.sample(values[3:], 2), "v11"})
    return build(
        f"g (float[rows, 6] x) => ({outputs}) {{ {' '.join(nodes)} }}",
        row=normal(1, 6),
        matrix=normal(6, 6) / 4,
        zero=int64(0),
        minus=int64(-1),
        split=int64(2, 3),
        six=np.int64(6),
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_keep_their_results(seed):
    for command, flags, tolerance in [("fold", [], 1e-4), ("cast", ["--to", "fp16"], 0.05)]:
        edit(command, random_model(seed), *flags)
        for rows in (1, 3):
            assert_same_results(tolerance, x=normal(rows, 6))
