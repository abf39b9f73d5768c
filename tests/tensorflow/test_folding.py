"""Constants fold to just what TensorFlow computes."""

import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.oracle import assert_close, freeze, normal, operators, run_graph, session

raw = tf.raw_ops


def fold(build):
    """Returns the operators that are left."""
    with session() as opened:
        names = [each.name for each in build()]
        Path("graph.pb").write_bytes(opened.graph_def.SerializeToString())
        expected = opened.run(names)
    _, graph = freeze("graph.pb", "--outputs", *names)
    assert_close(run_graph(graph, names), expected, 1e-6)
    return operators(graph)


def random_index(chooser):
    bound = lambda: chooser.choice([None, *range(-6, 7)])  # noqa: E731
    kinds = [
        slice(bound(), bound(), chooser.choice([None, 1, 2, -1, -3])),
        None,
        chooser.randrange(-3, 3),
    ]
    return chooser.choices(kinds, [3, 1, 1])[0]


def test_strided_slices_with_every_mask():
    def build():
        chooser, data = random.Random(0), tf.constant(normal(3, 4, 5))
        for _ in range(300):
            index = [random_index(chooser) for _ in range(chooser.randint(1, 3))]
            if chooser.random() < 0.4:
                index.insert(chooser.randint(0, len(index)), Ellipsis)
            yield data[tuple(index)]

    assert fold(build) == {"Const"}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
def test_arithmetic(dtype):
    def build():
        x = tf.constant((normal(3, 1, 4) * 50).astype(dtype))
        y = tf.constant((np.abs(normal(2, 4, seed=1)) * 5 + 1).astype(dtype))
        names = "AddV2 Sub Mul Maximum Minimum Equal NotEqual Less LessEqual Greater GreaterEqual"
        is_float = dtype.startswith("float")
        names += " RealDiv" if is_float else " FloorDiv FloorMod"
        yield from (getattr(raw, name)(x=x, y=y) for name in names.split())
        names = "Neg Square" + (" Sqrt Rsqrt Abs Floor Ceil Log Reciprocal" if is_float else "")
        yield from (getattr(raw, name)(x=x) for name in names.split())
        yield from (tf.cast(x, other) for other in ("float16", "float64", "int32", "bool"))

    assert fold(build) == {"Const"}


def test_rearrangements_and_shapes():
    def build():
        x = tf.constant(normal(2, 1, 3))
        size = raw.Shape(input=x, out_type=tf.int64)
        yield from (tf.reshape(x, [-1, 2]), tf.squeeze(x), tf.squeeze(x, -2), tf.expand_dims(x, -1))
        yield from (
            tf.transpose(x, [2, 0, 1]),
            tf.concat([x, x[:, :, :0], -x], -1),
            tf.stack([x, -x], 2),
        )
        yield from (
            tf.slice(x, [1, 0, 1], [-1, 1, 2]),
            tf.tile(x, [2, 3, 1]),
            tf.gather(x, [[2, 0]], axis=2),
        )
        yield from (
            raw.Fill(dims=size, value=2.0),
            tf.broadcast_to(x, [2, 2, 3]),
            raw.ZerosLike(x=x),
        )
        yield from (raw.Size(input=x), raw.Rank(input=x), tf.reduce_prod(size), tf.range(7, -3, -4))
        yield from (
            tf.reduce_all(size > 1),
            tf.reduce_max(size, keepdims=True),
            tf.constant(2**31 - 1) * 2,
        )

    assert fold(build) == {"Const"}


def test_large_weights_fold_lazily_and_large_fills_stay():
    def build():
        weight = tf.constant(normal(300, 500))
        for _ in range(12):
            weight = tf.transpose(weight) * 1.01
        return [weight, tf.fill([1000, 1000], 1.5)]

    assert fold(build) == {"Const", "Fill"}


def test_what_tensorflow_would_fail_on_is_left_to_it():
    with session() as opened:
        raw.FloorDiv(x=1, y=0, name="y")
        Path("graph.pb").write_bytes(opened.graph_def.SerializeToString())
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        run_graph(freeze("graph.pb")[1], "y:0")
