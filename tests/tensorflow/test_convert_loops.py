"""A SavedModel's loops become recurrent operators or plain Loops, with no sequences."""

from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.conversion import assert_converts, convert
from tests.tensorflow.keras_oracle import both_versions, run_keras
from tests.tensorflow.oracle import assert_close, normal, randomize


def all_operators(graph):
    counts = Counter(node.op_type for node in graph.node)
    return sum((all_operators(each.g) for node in graph.node for each in node.attribute), counts)


def assert_has(model, **wanted):
    counts = all_operators(model.graph)
    assert {name: counts[name] for name in ("LSTM", "GRU", "RNN", "Loop") if counts[name]} == wanted
    assert not [name for name in counts if "Sequence" in name]


def exported(model, x):
    randomize(model).export("saved")
    converted, actual = convert("saved", inputs=[x])
    assert_close(actual, run_keras(model, [x]), 1e-4)
    return converted


@both_versions
@pytest.mark.parametrize("steps", [5, None])
def test_recurrent_layers_become_operators(k, steps):
    x = k.Input((steps, 4))
    y, *state = k.layers.LSTM(3, return_sequences=True, return_state=True)(x)
    y = k.layers.Bidirectional(k.layers.GRU(2, return_sequences=True))(y)
    y = k.layers.GRU(3, reset_after=False, use_bias=False, return_sequences=True)(y)
    y = k.layers.SimpleRNN(3, "relu", return_sequences=True, go_backwards=True)(y)
    y = k.layers.LSTM(3, dropout=0.5)(y, initial_state=state)
    assert_has(exported(k.Model(x, y), normal(2, 5, 4)), LSTM=2, GRU=3, RNN=1)


@both_versions
def test_a_mask_or_another_activation_gives_a_plain_loop(k):
    stack = [
        k.layers.Embedding(9, 4, mask_zero=True),
        k.layers.GRU(3, return_sequences=True),
        k.layers.LSTM(2, "elu"),
    ]
    model = k.Sequential([k.Input((None,), dtype="int32"), *stack])
    assert_has(exported(model, np.int32([[1, 0, 3, 0], [4, 5, 6, 7]])), Loop=2)


@pytest.mark.parametrize("dynamic", [False, (0,)])
def test_maps_scans_and_arrays_need_no_sequence(dynamic):
    def compute(x):
        yield tf.map_fn(lambda row: tf.map_fn(tf.reduce_sum, row * 2), x)
        yield tf.scan(lambda total, row: total * 0.5 + row, x)
        for size, steps in ((0, tf.shape(x)[0]), (5, 2)):
            array = tf.TensorArray(tf.float32, size, dynamic_size=size == 0, element_shape=[3, 2])
            _, array = tf.while_loop(
                lambda at, _, steps=steps: at < steps,
                lambda at, rows: (at + 1, rows.write(at, x[at] + 1)),
                (0, array),
            )
            yield array.stack()
        yield tf.scan(lambda total, row: total * 0.5 + row, x, reverse=True)
        start = (1, tf.TensorArray(tf.float32, 9, element_shape=[3, 2]).write(0, x[0]))
        yield tf.while_loop(
            lambda at, rows: tf.reduce_sum(abs(rows.read(at - 1))) > 0.5,
            lambda at, rows: (at + 1, rows.write(at, rows.read(at - 1) / 3)),
            start,
        )[1].stack()

    assert_has(assert_converts(compute, normal(4, 3, 2), dynamic=dynamic), Loop=7)


@pytest.mark.parametrize(
    "fault", ["peephole", "swapped", "skips rows", "stops early", "collects the memory"]
)
def test_a_step_that_only_resembles_an_lstm(fault):
    kernel = normal(7, 12) / 2

    def compute(x):
        def step(time, outputs, hidden, memory):
            row = x[time // 2] if fault == "skips rows" else rows.read(time)
            i, f, g, o = tf.split(tf.concat([row, hidden], 1) @ kernel + 0.1, 4, 1)
            f = f + memory if fault == "peephole" else f + 1
            fresh = tf.sigmoid(f) * (hidden if fault == "swapped" else memory) + tf.sigmoid(
                i
            ) * tf.tanh(g)
            hidden = tf.sigmoid(o) * tf.tanh(fresh)
            return (
                time + 1,
                outputs.write(time, fresh if "memory" in fault else hidden),
                hidden,
                fresh,
            )

        rows = tf.TensorArray(tf.float32, 5).unstack(x)
        start = (
            0,
            tf.TensorArray(tf.float32, 5, element_shape=[2, 3]),
            tf.ones([2, 3]),
            tf.ones([2, 3]),
        )
        count, outputs, *state = tf.while_loop(
            lambda time, *_: time < (3 if "early" in fault else 5), step, start
        )
        return count, outputs.stack(), *state

    assert_has(
        assert_converts(compute, normal(5, 2, 4)), **{"LSTM" if "early" in fault else "Loop": 1}
    )


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (3, 1)])
def test_no_steps_and_a_batch_that_broadcasts(steps, batch):
    of_input, of_state = normal(4, 3), normal(3, 3)

    def compute(a, b):
        def step(state, row):
            return tf.tanh(row @ of_input + state @ of_state)

        return tf.foldl(step, a, b)

    specs = [tf.TensorSpec([None, None, 4]), tf.TensorSpec([None, 3])]
    module, inputs = tf.Module(), [normal(steps, batch, 4), normal(2, 3)]
    module.compute = tf.function(compute, input_signature=specs)
    tf.saved_model.save(module, "saved")
    converted, actual = convert("saved", inputs=inputs)
    assert_has(converted, RNN=1)
    assert_close(actual, [module.compute(*inputs).numpy()], 1e-4)


def test_an_exported_layer_in_bfloat16():
    layer = keras.layers.LSTM(3, return_sequences=True, dtype="mixed_bfloat16")
    model, x = (
        keras.Sequential([keras.Input((None, 4)), layer, keras.layers.Dense(2)]),
        normal(2, 3, 4),
    )
    model.export("saved", verbose=False)
    assert_close(convert("saved", inputs=[x])[1], [model(x).numpy()], 4e-2)
