"""Freezing models that TensorFlow has just made."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras.src.legacy_tf_layers.normalization import BatchNormalization

from tests.support.programs import graftwork, refusal
from tests.tensorflow.oracle import (
    assert_close,
    assert_frozen_like_signature,
    freeze,
    load_graph,
    normal,
    operators,
    port_names,
    randomize,
    run_graph,
    save_checkpoint,
    save_module,
    session,
    v1,
)

ROWS = tf.TensorSpec([None, 4], name="x")
BOTH_KINDS = pytest.mark.parametrize("resource", [False, True])


def variable(name, value, resource, **options):
    return v1.get_variable(name, initializer=value, use_resource=resource, **options)


def trained_layer(opened, resource):
    x = v1.placeholder(tf.float32, [None, 4], "x")
    labels = v1.placeholder(tf.float32, [None, 3], "labels")
    with tf.device("/cpu:0"):
        hidden = tf.add(x @ variable("w", normal(4, 3), resource), 1.0, "hidden")
    tf.nn.softmax(hidden, name="probabilities")
    loss = tf.reduce_mean((hidden - labels) ** 2, name="loss")
    v1.summary.scalar("loss", loss)
    step = v1.train.AdamOptimizer(0.1).minimize(loss, v1.train.get_or_create_global_step())
    opened.run(v1.global_variables_initializer())
    opened.run(step, {x: normal(8, 4), labels: normal(8, 3)})


@BOTH_KINDS
@pytest.mark.parametrize("output", ["frozen.pb", "frozen.pbtxt"])
def test_a_training_checkpoint_loses_all_but_the_model(resource, output):
    with session() as opened:
        trained_layer(opened, resource)
        folder = save_checkpoint(opened)
        expected = opened.run(["probabilities:0"], {"x:0": normal(2, 4)})
    detected = port_names(graftwork("inspect", folder), "outputs")
    assert detected == ["probabilities:0", "loss:0"]
    report, graph = freeze(folder, "--outputs", "probabilities", output=output)
    assert operators(graph) == {"Placeholder", "Const", "MatMul", "AddV2", "Softmax"}
    assert (port_names(report, "inputs"), report["frozen"]["variables"]) == (["x:0"], 1)
    assert_close(run_graph(graph, ["probabilities:0"], {"x:0": normal(2, 4)}), expected)


def test_outputs_and_inputs_are_chosen_by_name():
    with session() as opened:
        trained_layer(opened, resource=True)
        folder = save_checkpoint(opened)
    report, graph = freeze(folder, "--inputs", "hidden:[1,3]", "--outputs", "probabilities:0")
    assert [node.op for node in graph.node] == ["Placeholder", "Softmax"]
    assert report["inputs"] == [{"name": "hidden:0", "dtype": "float32", "shape": [1, 3]}]
    report, graph = freeze(folder, "--outputs", "mark", "all")
    assert {"matmul:0", "hidden:0", "loss:0"} <= set(port_names(report, "outputs"))
    run_graph(graph, port_names(report, "outputs"), {"x:0": normal(2, 4), "labels:0": normal(2, 3)})
    assert "did you mean 'hidden'" in refusal("freeze", folder, "-o", "a.pb", "--outputs", "hiden")
    assert "is float32, not int32" in refusal(
        "freeze", folder, "-o", "a.pb", "--inputs", "hidden:[1,3]:int32"
    )


def test_an_input_may_be_one_of_several_outputs_of_a_node():
    with session() as opened:
        first, second = tf.split(v1.placeholder(tf.float32, [4], "x"), 2, name="halves")
        tf.subtract(first, second, "y")
        Path("graph.pb").write_bytes(opened.graph_def.SerializeToString())
    report, graph = freeze("graph.pb", "--inputs", "halves:1")
    assert port_names(report, "inputs") == ["halves_1:0", "x:0"]
    assert list(run_graph(graph, "y:0", {"x:0": [5, 7, 0, 0], "halves_1:0": [1, 2]})) == [4, 5]


@BOTH_KINDS
@pytest.mark.parametrize("control_flow_v2", [False, True])
def test_variables_inside_loops_and_branches(resource, control_flow_v2):
    with session(control_flow_v2) as opened:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        weight, table = variable("w", normal(4, 4), resource), variable("t", normal(9, 4), resource)

        def step(index, state):
            branch = tf.cond(
                index > 1, lambda: state @ weight, lambda: state - tf.gather(table, index)
            )
            return index + 1, tf.tanh(branch) + tf.gather(table, [index])

        tf.identity(tf.while_loop(lambda index, _: index < 4, step, [0, x])[1], "y")
        opened.run(v1.global_variables_initializer())
        folder = save_checkpoint(opened)
        expected = opened.run(["y:0"], {x: normal(2, 4)})
    report, graph = freeze(folder)
    assert port_names(report, "outputs") == ["y:0"]
    assert_close(run_graph(graph, ["y:0"], {"x:0": normal(2, 4)}), expected)
    report, graph = freeze(folder, "--outputs", "mark all")
    run_graph(graph, port_names(report, "outputs"), {"x:0": normal(2, 4)})


def test_a_function_called_inside_a_loop_of_switches():
    with session() as opened:
        x = v1.placeholder(tf.float32, [2], "x")
        scale = variable("scale", normal(2), resource=True)
        body = tf.function(lambda state: state * scale + tf.constant([1.0, 2.0]))
        tf.identity(
            tf.while_loop(lambda n, _: n < 3, lambda n, s: (n + 1, body(s)), [0, x])[1], "y"
        )
        opened.run(v1.global_variables_initializer())
        folder = save_checkpoint(opened)
        expected = opened.run(["y:0"], {x: normal(2)})
    assert_close(run_graph(freeze(folder)[1], ["y:0"], {"x:0": normal(2)}), expected)


@pytest.mark.parametrize("control_flow_v2", [False, True])
@pytest.mark.parametrize("flag", [False, True])
def test_a_branch_that_is_never_taken_goes_with_its_writes(control_flow_v2, flag):
    with session(control_flow_v2) as opened:
        x = v1.placeholder(tf.float32, [4], "x")
        count = variable("count", 0.0, resource=True)
        steering = tf.equal(variable("mode", 1, resource=True), 1 if flag else 2)
        branches = [
            lambda: tf.cond(steering, lambda: x * 2, lambda: x * 3),
            lambda: x + count.assign_add(1.0),
        ]
        tf.identity(tf.cond(steering, *(branches if flag else reversed(branches))), "y")
        opened.run(v1.global_variables_initializer())
        folder = save_checkpoint(opened)
    _, graph = freeze(folder, "--outputs", "y")
    assert operators(graph) == {"Placeholder", "Const", "Mul", "Identity"}
    assert_close(run_graph(graph, ["y:0"], {"x:0": normal(4)}), [normal(4) * (2 if flag else 3)])


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    ("resource", "control_flow_v2"), [(False, False), (True, False), (True, True)]
)
def test_a_batch_norm_keeps_its_trained_statistics_and_loses_its_updates(
    resource, fused, control_flow_v2
):
    with session(control_flow_v2) as opened, v1.variable_scope("net", use_resource=resource):
        x = v1.placeholder(tf.float32, [None, 2, 2, 3], "x")
        training = v1.placeholder(tf.bool, [], "training")
        norm = BatchNormalization(momentum=0.5, fused=fused)
        normalized = norm(x, training=training)
        with tf.control_dependencies(v1.get_collection(v1.GraphKeys.UPDATE_OPS)):
            y = tf.identity(normalized, "y")
        opened.run(v1.global_variables_initializer())
        for seed in range(3):
            opened.run(y, {x: 3 + 2 * normal(8, 2, 2, 3, seed=seed), training: True})
        assert opened.run(norm.moving_mean).min() > 1
        folder = save_checkpoint(opened)
        cases = [{"net/x:0": normal(4, 2, 2, 3), "net/training:0": mode} for mode in (False, True)]
        expected = [opened.run(y, feeds) for feeds in cases]
    report, graph = freeze(folder, "--outputs", "net/y")
    assert report["frozen"]["removed_updates"] >= 2
    assert_close([run_graph(graph, "net/y:0", feeds) for feeds in cases], expected)


@BOTH_KINDS
def test_an_update_is_told_by_its_meaning_and_not_by_its_name(resource):
    with session() as opened:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        average = variable("anything", normal(4), resource)
        mean = tf.reduce_mean(x, 0)
        with tf.control_dependencies([average.assign_sub((average - mean) * 0.1)]):
            tf.subtract(x, mean, "normalized")
            tf.subtract(x, average.read_value(), "filtered")
        disguised = variable("moving_mean", normal(4), resource)
        with tf.control_dependencies([disguised.assign_sub(mean, name="AssignMovingAvg")]):
            tf.identity(x, "counted")
        opened.run(v1.global_variables_initializer())
        folder = save_checkpoint(opened)
    _, graph = freeze(folder, "--outputs", "normalized")
    assert operators(graph) == {"Placeholder", "Const", "Mean", "Sub"}
    for output, name in [("filtered", "anything"), ("counted", "moving_mean")]:
        error = refusal("freeze", folder, "-o", "out.pb", "--outputs", output)
        assert f"variable '{name}': is written by" in error
        assert not Path("out.pb").exists()


def leaky_loop(state, x):
    for _ in tf.range(3):
        state.assign(state * 0.5 + tf.reduce_mean(x, 0))
    return state + 0.0


def leaky_after_a_choice(state, x):
    state.assign(state * 0.9 + 0.1 * tf.cond(x[0, 0] > 0, lambda: x[0] * 2, lambda: -x[0]))
    return tf.cond(x[0, 0] > 0, lambda: state + 0.0, lambda: x[0])


def running_mean_under_a_condition(state, x):
    if tf.shape(x)[0] > 0:
        state.assign_sub((state - tf.reduce_mean(x, 0)) * 0.1)
    return x - state


def running_mean_read_in_a_later_branch(state, x):
    if tf.shape(x)[0] > 0:
        state.assign_sub((state - tf.reduce_mean(x, 0)) * 0.1)
    return tf.cond(x[0, 0] > 0, lambda: x - state, lambda: x)


def running_mean_read_in_its_own_branch(state, x):
    if tf.shape(x)[0] > 0:
        state.assign_sub((state - tf.reduce_mean(x, 0)) * 0.1)
        x -= state
    return x


@pytest.mark.parametrize(
    "step",
    [
        leaky_loop,
        leaky_after_a_choice,
        running_mean_under_a_condition,
        running_mean_read_in_a_later_branch,
        running_mean_read_in_its_own_branch,
    ],
)
def test_state_that_looks_like_a_moving_average_is_refused(step):
    state = tf.Variable(normal(4), name="state")
    saved = save_module(lambda x: step(state, x), [ROWS], state=state)
    assert "variable 'state': is written by" in refusal("freeze", saved, "-o", "out.pb")


def test_a_keras_3_rnn_with_dropout_loses_its_unused_seeds():
    rnn = keras.layers.GRU(3, dropout=0.1, recurrent_dropout=0.1)
    keras.Sequential([keras.Input([5, 4], name="x"), rnn]).export("saved")
    assert_frozen_like_signature("saved", x=normal(2, 5, 4))


def test_a_call_that_only_xla_can_run_stays():
    kernel = tf.Variable(normal(2, 2, 3, 4))
    layer = tf.function(lambda x: tf.nn.conv2d(x, kernel, 1, "SAME", "NCHW"), jit_compile=True)
    saved = save_module(lambda x: layer(x), [tf.TensorSpec([1, 3, 5, 5])], kernel=kernel)
    report = graftwork("freeze", saved, "-o", "out.pb")
    feeds = {"serving_default_x:0": normal(1, 3, 5, 5)}
    actual = run_graph(load_graph("out.pb"), port_names(report, "outputs"), feeds)
    assert_close(actual, [layer(normal(1, 3, 5, 5))])


def test_a_table_of_a_model_inside_another():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [4, 5]), -1)
    words = [tf.TensorSpec([None], tf.string)]
    inner = tf.saved_model.load(save_module(lambda x: table.lookup(x), words, "inner", table=table))
    saved = save_module(lambda x: inner.serve(x) + 1, words, inner=inner)
    assert_frozen_like_signature(saved, x=np.array([b"b", b"c"], object))


def test_names_reach_inside_functions_and_variables(with_tensorflow):
    weight = tf.Variable(normal(4), name="w")
    saved = save_module(lambda x: tf.nn.relu(x * weight, "hidden") + 1, [ROWS], weight=weight)
    name = refusal("freeze", saved, "-o", "a.pb", "--outputs", "hidden").split("'")[3]
    report, graph = freeze(saved, "--outputs", name, "w", "--verify")
    actual = run_graph(graph, port_names(report, "outputs"), {"serving_default_x:0": normal(1, 4)})
    assert_close(actual, [np.maximum(normal(1, 4) * normal(4), 0), normal(4)])
    assert f"{name}:0" in port_names(freeze(saved, "--outputs", "mark all")[0], "outputs")


def test_a_write_inside_a_loop_is_refused():
    total = tf.Variable(0.0, name="total")

    def serve(x):
        for _ in tf.range(3):
            total.assign_add(1.0)
        return x

    saved = save_module(serve, [ROWS], total=total)
    assert "variable 'total': is written by" in refusal("freeze", saved, "-o", "out.pb")


@BOTH_KINDS
@pytest.mark.parametrize("axis", [0, 1])
def test_partitioned_variables(resource, axis):
    with session() as opened:
        partitioner = v1.fixed_size_partitioner(3, axis)
        weight = v1.get_variable("w", [300, 70], partitioner=partitioner, use_resource=resource)
        tf.matmul(v1.placeholder(tf.float32, [None, 300], "x"), weight, name="y")
        opened.run(v1.global_variables_initializer())
        folder = save_checkpoint(opened)
        expected = opened.run(["y:0"], {"x:0": normal(2, 300)})
    _, graph = freeze(folder)
    assert sorted(node.op for node in graph.node) == ["Const", "MatMul", "Placeholder"]
    assert_close(run_graph(graph, ["y:0"], {"x:0": normal(2, 300)}), expected)


def test_a_module_with_several_results_loops_and_assertions():
    weight, table = tf.Variable(normal(4, 4)), tf.Variable(normal(5, 4), name="same")
    other = tf.Variable(normal(4, seed=3), name="same")

    def serve(x):
        tf.debugging.assert_less(tf.shape(x)[0], 5, "too many rows")
        state = x
        for index in tf.range(tf.shape(x)[0]):
            state = tf.switch_case(index, [lambda s=state: s @ weight, lambda s=state: s + other])
            state = (
                tf.tanh(state) + tf.gather_nd(table, [index]) + tf.cast(tf.shape(table)[0], x.dtype)
            )
        return {"z": state, "a": tf.argmax(state, 1), "table": table}

    saved = save_module(serve, [ROWS], weight=weight, table=table, other=other)
    report, graph = assert_frozen_like_signature(saved, x=normal(3, 4))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too many rows"):
        run_graph(graph, port_names(report, "outputs"), {"serving_default_x:0": normal(5, 4)})


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
def test_a_keras_export(library):
    layers = library.layers
    tokens, image = (
        library.Input([7], dtype="int32", name="tokens"),
        library.Input([8, 8, 3], name="image"),
    )
    text = layers.Bidirectional(layers.LSTM(5))(layers.Embedding(11, 4, mask_zero=True)(tokens))
    picture = layers.BatchNormalization()(layers.Conv2D(4, 3)(image))
    joined = layers.Concatenate()([text, layers.GlobalAveragePooling2D()(picture)])
    model = randomize(library.Model([tokens, image], layers.Dense(3)(layers.Dropout(0.5)(joined))))
    model.export("saved") if library is keras else model.save("saved")
    ids = np.array([[1, 5, 2, 9, 0, 0, 0], [3, 3, 4, 1, 2, 8, 10]], np.int32)
    _, graph = assert_frozen_like_signature("saved", tokens=ids, image=normal(2, 8, 8, 3))
    assert "Rsqrt" not in operators(graph)


def test_a_keras_3_batch_norm_in_training_mode_loses_its_updates():
    norm = keras.layers.BatchNormalization()
    norm.build([None, 4])
    saved = save_module(
        lambda x: norm(x, training=True), [ROWS], kept=[each.value for each in norm.weights]
    )
    report, _ = assert_frozen_like_signature(saved, x=normal(6, 4))
    assert report["frozen"]["removed_updates"] == 2


def test_a_table_is_filled_by_the_frozen_graph_itself():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [4, 5]), -1)
    saved = save_module(lambda x: table.lookup(x), [tf.TensorSpec([None], tf.string)], table=table)
    report, graph = assert_frozen_like_signature(saved, x=np.array([b"b", b"c"], object))
    with session() as opened:
        tf.graph_util.import_graph_def(graph, name="")
        for _ in range(2):
            assert opened.run(report["outputs"][0]["name"], {"serving_default_x:0": ["a"]}) == [4]
    assert (
        freeze("frozen.pb", output="again.pb")[0]["outputs"][0]["name"]
        == report["outputs"][0]["name"]
    )


def test_a_vocabulary_file_is_taken_in_and_state_is_refused():
    words = tf.TensorSpec([None], tf.string)
    Path("words.txt").write_text("a\nb\n")
    index = tf.lookup.TextFileIndex
    from_file = tf.lookup.TextFileInitializer(
        "words.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    table = tf.lookup.StaticHashTable(from_file, -1)
    save_module(lambda x: table.lookup(x), [words], "asset", table=table)
    _, graph = freeze("asset")
    Path("asset/assets/words.txt").unlink()
    assert "words.txt" in refusal("freeze", "asset", "-o", "out.pb")
    assert not [node.op for node in graph.node if "File" in node.op]
    assert 'string_val: "b"' in str(graph)
    mutable = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    save_module(lambda x: mutable.lookup(x), [words], "mutable", table=mutable)
    assert "holds state" in refusal("freeze", "mutable", "-o", "out.pb")


def test_a_variable_that_is_computed_at_loading_is_refused():
    builder = v1.saved_model.Builder("saved")
    with session() as opened:
        x = v1.placeholder(tf.float32, [], "x")
        w = variable("w", 5.0, resource=True)
        signatures = {"only": v1.saved_model.predict_signature_def({"in": x}, {"out": x * w})}
        opened.run(v1.global_variables_initializer())
        start_up = tf.group(w.assign(tf.sin(w), read_value=False))
        builder.add_meta_graph_and_variables(opened, ["serve"], signatures, main_op=start_up)
    builder.save()
    assert "computed when the model is loaded" in refusal("freeze", "saved", "-o", "out.pb")


def test_tags_choose_among_graphs():
    builder = v1.saved_model.Builder("saved")
    for tags, factor in [(["train"], 2.0), (["serve", "gpu"], 3.0)]:
        with session() as opened:
            x = v1.placeholder(tf.float32, [], "x")
            y = tf.multiply(x * factor, variable("w", 5.0, resource=True), "y")
            opened.run(v1.global_variables_initializer())
            signatures = {"only": v1.saved_model.predict_signature_def({"in": x}, {"out": y})}
            if factor == 2:
                builder.add_meta_graph_and_variables(opened, tags, signatures)
            else:
                builder.add_meta_graph(tags, signatures)
    builder.save(as_text=True)
    assert "'train' or 'gpu,serve'" in refusal("inspect", "saved")
    assert "it has 'only'" in refusal("inspect", "saved", "--tags", "train", "--signature", "x")
    for tags, result in [(["train"], 10), (["serve,gpu"], 15), (["gpu", "serve"], 15)]:
        _, graph = freeze("saved", "--outputs", "out", "--tags", *tags)
        assert run_graph(graph, "y:0", {"x:0": 1}) == result


def test_a_graph_without_its_checkpoint_is_never_given_initial_values():
    with session() as opened:
        trained_layer(opened, resource=False)
        tf.io.write_graph(opened.graph_def, ".", "graph.pbtxt")
        save_checkpoint(opened)
        expected = opened.run(["hidden:0"], {"x:0": normal(2, 4)})
    assert "variable 'w': has no value" in refusal("freeze", "graph.pbtxt", "-o", "out.pb")
    _, graph = freeze("graph.pbtxt", "--ckpt", "model", "--outputs", "hidden")
    assert_close(run_graph(graph, ["hidden:0"], {"x:0": normal(2, 4)}), expected)
    assert "freeze the model" in refusal("convert", "model", "-o", "out.pb")


def test_no_file_of_the_input_is_overwritten():
    weight = tf.Variable(normal(4))
    saved = save_module(lambda x: x * weight, [ROWS], weight=weight)
    before = Path(saved, "saved_model.pb").read_bytes()
    assert "destroy" in refusal("freeze", saved, "-o", "saved/saved_model.pb", status=2)
    assert Path(saved, "saved_model.pb").read_bytes() == before
    freeze(saved)
    once = Path("frozen.pb").read_bytes()
    freeze(saved, "--threads", "1")
    assert Path("frozen.pb").read_bytes() == once
    freeze("frozen.pb")
