"""Flags such as is_training become constants, and their branches are resolved."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.programs import refusal
from tests.tensorflow.conversion import convert, count_operators
from tests.tensorflow.oracle import assert_close, freeze, normal, operators, run_graph, session, v1

X = normal(3, 2)


def save_trainable(control_flow_v2, has_default, flag):
    """Returns what TensorFlow gives when it is fed the flag."""
    with session(control_flow_v2) as opened:
        if has_default:
            training = v1.placeholder_with_default(not flag, (), "is_training")
        else:
            training = v1.placeholder(tf.bool, None, "is_training")
        scale = v1.placeholder(tf.float32, (2,), "scale")
        x = v1.placeholder(tf.float32, (None, 2), "x")
        weight = tf.Variable(normal(2))
        y = tf.identity(tf.cond(training, lambda: x * weight, lambda: tf.tanh(x)) * scale, "y")
        opened.run(v1.global_variables_initializer())
        v1.train.Saver().save(opened, "run/model")
        return opened.run([y], {x: X, training: flag, scale: [2, 2]})


@pytest.mark.parametrize(
    ("control_flow_v2", "has_default", "flag"),
    [(False, False, False), (False, True, True), (True, False, True), (True, True, False)],
)
@pytest.mark.usefixtures("with_tensorflow")
def test_a_flag_resolves_its_conditionals(control_flow_v2, has_default, flag):
    expected = save_trainable(control_flow_v2, has_default, flag)
    flags = ["--outputs", "y", "--constant-inputs", f"is_training={flag}", "scale:0=2"]
    report, graph = freeze("run", *flags, *["--verify"] * control_flow_v2)
    assert not operators(graph) & {"Switch", "Merge", "If", "StatelessIf", "PlaceholderWithDefault"}
    assert ([each["name"] for each in report["inputs"]], report["warnings"]) == (["x:0"], [])
    assert_close(run_graph(graph, ["y:0"], {"x:0": X}), expected)

    model, results = convert("run", *flags, *["--verify"] * flag, inputs=[X])
    assert "If" not in count_operators(model)
    assert_close(results, expected)


def test_a_signature_key_names_the_input():
    module = tf.Module()
    specs = [tf.TensorSpec((), tf.bool, "training"), tf.TensorSpec((None, 2), name="x")]
    module.call = tf.function(lambda training, x: {"y": x * 2 if training else -x})
    tf.saved_model.save(module, "saved", module.call.get_concrete_function(*specs))
    model, results = convert("saved", "--constant-inputs", "training=false", inputs=[X])
    assert ([each.name for each in model.graph.input], count_operators(model)) == (
        ["x"],
        {"Neg": 1},
    )
    assert_close(results, [-X])
    error = refusal("freeze", "saved", "-o", "a.pb", "--constant-inputs", "trainig=false")
    assert "did you mean 'training'" in error


@pytest.mark.usefixtures("with_tensorflow")
def test_an_input_of_a_keras_model():
    gain, x = keras.Input((2,), name="gain"), keras.Input((2,), name="x")
    model = keras.Model([gain, x], keras.layers.Subtract()([x, gain]))
    model.save("model.keras")
    _, results = convert("model.keras", "--constant-inputs", "gain=[[1,2]]", "--verify", inputs=[X])
    assert_close(results, [X - np.array([1, 2], np.float32)])
