"""Converting whole models: control flow, layouts, interfaces and real architectures."""

import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.support.programs import GRAFTWORK, ROOT, graftwork, refusal, run
from tests.tensorflow.conversion import assert_converts, convert, count_operators
from tests.tensorflow.oracle import (
    assert_close,
    normal,
    randomize,
    save_checkpoint,
    save_module,
    session,
    v1,
)


def test_the_tables_in_the_repository_are_current():
    assert run("operators").stdout == (ROOT / "docs" / "operators.md").read_text()
    gaps = subprocess.check_output([sys.executable, ROOT / "scripts" / "keras_gaps.py", GRAFTWORK])
    assert gaps == (ROOT / "docs" / "keras-gaps.md").read_bytes()
    script = ROOT / "scripts" / "onnxruntime_kernels.py"
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert printed.stdout == (ROOT / "src" / "target" / "kernels.txt").read_text()


@pytest.mark.parametrize("count", [1, 4])
def test_branches_and_loops(count):
    def function(x, count):
        grown, total = x[:1], tf.zeros_like(x)
        for index in tf.range(count):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(grown, tf.TensorShape([None, None]))]
            )
            grown = tf.concat([grown, grown[-1:] * 2], 0)
            if index % 2 == 0:
                total += x @ normal(3, 3)
            for _ in tf.range(index):
                total = tf.tanh(total)
        cases = [lambda: x, lambda: x * 2, lambda: -x]
        return (
            grown,
            tf.shape(grown),
            total,
            tf.switch_case(count, cases),
            tf.while_loop(lambda y: count < 0, lambda y: [y + 1], [x]),
        )

    assert_converts(function, normal(2, 3), np.int32(count), dynamic=(0,))


@pytest.mark.parametrize("dynamic", [False, True])
def test_tensor_lists(dynamic):
    def function(x):
        rows = tf.TensorArray(x.dtype, tf.shape(x)[0]).unstack(x)
        gaps = tf.TensorArray(x.dtype, 5)
        growing = tf.TensorArray(x.dtype, 0, dynamic_size=True)
        for index in tf.range(rows.size()):
            gaps = gaps.write(index + 1, rows.read(index)[::-1])
            growing = growing.write(2 * index, rows.read(index) * 2)
        pieces = tf.TensorArray(x.dtype, 2, infer_shape=False).split(x, [1, 2])
        scattered = tf.TensorArray(x.dtype, 3).scatter([2, 0, 1], x)
        mapped = tf.map_fn(tf.cumsum, x), tf.scan(tf.add, x)
        return gaps.stack(), growing.stack(), pieces.concat(), scattered.gather([0, 2]), mapped

    assert_converts(function, normal(3, 2, 4), dynamic=dynamic)


@pytest.mark.parametrize("count", [0, 2])
def test_empty_lists_unwritten_elements_and_bytes(count):
    def function(x, count):
        growing = tf.TensorArray(x.dtype, 0, dynamic_size=True, element_shape=[3])
        for index in tf.range(count):
            growing = growing.write(index, x[index])
        unwritten = tf.TensorArray(x.dtype, 4).write(1, x).read(0)
        flipped = tf.map_fn(lambda row: row[::-1], tf.cast(x > 0, tf.uint8))
        return growing.stack(), tf.map_fn(lambda row: row * 2, x[:count]), unwritten, flipped

    assert_converts(function, normal(2, 3), np.int32(count), dynamic=(0,))


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
def test_augmentation_does_nothing(library):
    layers, x = library.layers, normal(2, 6, 6, 3)
    sized = [
        layers.RandomBrightness,
        layers.RandomContrast,
        layers.RandomRotation,
        layers.RandomZoom,
    ]
    steps = [
        layers.RandomFlip(),
        layers.RandomTranslation(0.2, 0.2),
        *(each(0.2) for each in sized),
    ]
    model = library.Sequential([library.Input([6, 6, 3]), *steps])
    model.save("model.keras")
    assert_close(convert("model.keras", inputs=[x])[1], [model(x, training=False).numpy()])


def test_layer_normalization_far_from_zero():
    model, x = (
        keras.Sequential([keras.Input([64]), keras.layers.LayerNormalization()]),
        normal(4, 64) + 1000,
    )
    model.save("model.keras")
    assert_close(convert("model.keras", inputs=[x])[1], [model(x).numpy()], 1e-3)


@pytest.mark.parametrize("resource", [False, True])
def test_the_loops_and_branches_of_tensorflow_1(resource):
    with session() as opened, v1.variable_scope("net", use_resource=resource):
        x = v1.placeholder(tf.float32, [None, 6, 4], "x")
        lengths = v1.placeholder(tf.int32, [None], "lengths")
        weight = v1.get_variable("w", [4, 4])

        def step(index, state, written):
            active = tf.cast(index < lengths, tf.float32)[:, None]
            new, kept = tf.cond(
                index > 0, lambda: (tf.tanh(state @ weight), 1.0), lambda: (state, 0.5)
            )
            state = active * (new * kept + steps.read(index))
            return index + 1, state, written.write(index, state)

        steps = tf.TensorArray(tf.float32, 6).unstack(tf.transpose(x, [1, 0, 2]))
        start = [0, x[:, 0], tf.TensorArray(tf.float32, 6)]
        _, last, written = tf.while_loop(
            lambda index, *_: index < tf.reduce_max(lengths), step, start
        )
        mode = v1.placeholder_with_default(False, [])
        y = tf.cond(mode, lambda: tf.math.zeta(last, last), lambda: last)
        outputs = [written.stack().name, y.name]
        opened.run(v1.global_variables_initializer())
        folder = save_checkpoint(opened)
        inputs = [normal(2, 6, 4), np.int32([4, 2])]
        expected = opened.run(outputs, {x: inputs[0], lengths: inputs[1]})
    assert_close(convert(folder, "--outputs", *outputs, inputs=inputs)[1], expected)


def small_cnn():
    kernels = [tf.Variable(normal(3, 3, 3, 8)), tf.Variable(normal(1, 1, 8, 8))]

    def serve(image, other):
        x = tf.nn.relu(
            tf.nn.conv2d(
                tf.pad(image / 255, [[0, 0], [1, 1], [1, 1], [0, 0]]), kernels[0], 2, "VALID"
            )
        )
        gate = tf.sigmoid(
            tf.nn.conv2d(tf.reduce_mean(x, [1, 2], keepdims=True), kernels[1], 1, "SAME")
        )
        left, right = tf.split(x * gate * normal(8), 2, -1)
        x = tf.nn.max_pool2d(tf.concat([right, left[:, ::-1]], 3), 2, 1, "SAME")
        return {"b": x, "a": other, "c": x}

    specs = [tf.TensorSpec([None, None, None, 3], name="image"), tf.TensorSpec([2], name="other")]
    return save_module(serve, specs, kernels=kernels), serve


def test_a_cnn_has_one_transpose_at_each_end_and_keeps_its_interface(with_tensorflow):
    saved, serve = small_cnn()
    image, other = 255 * normal(2, 9, 12, 3), normal(2)
    expected = [value.numpy() for _, value in sorted(serve(image, tf.constant(other)).items())]
    model, actual = convert(saved, inputs=[image, other])
    assert_close(actual, expected, 1e-4)
    assert count_operators(model)["Transpose"] == 2
    assert [each.name for each in (*model.graph.input, *model.graph.output)] == [
        "image",
        "other",
        "a",
        "b",
        "c",
    ]
    assert all(each.dim_param for each in model.graph.input[0].type.tensor_type.shape.dim[:3])
    assert graftwork("compare", saved, "model.onnx", "--atol", "1e-3")["matches"]

    flags = ["--inputs-as-nchw", "image", "--input-shapes", "image:[batch,9,12,3]", "--verify"]
    model, actual = convert(saved, *flags, inputs=[image.transpose(0, 3, 1, 2), other])
    assert_close(actual, expected, 1e-4)
    assert count_operators(model)["Transpose"] == 1
    assert graftwork("inspect", "model.onnx")["inputs"][0]["shape"] == ["batch", 3, 9, 12]
    assert "onnxruntime" in graftwork("run", saved, "--onnxrt", "--input-shapes", "image:[1,8,8,3]")


def test_wrong_flags_are_refused():
    saved, _ = small_cnn()

    def convert_with(*flags, status=1):
        return refusal("convert", saved, "-o", "out.onnx", *flags, status=status)

    assert "13 to 23" in convert_with("--opset", "9", status=2)
    assert "did you mean 'image'" in convert_with("--inputs-as-nchw", "imag")
    assert "no channels" in convert_with("--inputs-as-nchw", "other")
    assert "another rank" in convert_with("--input-shapes", "image:[1,2]")
    assert "pip install tensorflow" in convert_with("--verify")
    assert not Path("out.onnx").exists()


def test_verify_fails_on_a_model_that_differs(with_tensorflow):
    saved = save_module(lambda x: x + tf.random.normal([4]), [tf.TensorSpec([4])])
    assert "nothing was written" in refusal("convert", saved, "-o", "out.onnx", "--verify")
    assert "random numbers" in graftwork("convert", saved, "-o", "out.onnx")["warnings"][0]


def recurrent(library):
    layers, tokens = library.layers, library.Input([None], dtype="int32")
    x = layers.Bidirectional(layers.LSTM(6, return_sequences=True))(
        layers.Embedding(20, 5, mask_zero=True)(tokens)
    )
    return library.Model(tokens, layers.Dense(3)(layers.GRU(4)(x)))


def transformer(library):
    layers, tokens = library.layers, library.Input([None], dtype="int32")
    x = layers.Embedding(20, 8)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(16, "gelu")(x)))
    return library.Model(tokens, layers.Dense(20)(x))


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize("build", [recurrent, transformer])
def test_a_saved_model_for_sequences(build, library):
    model = randomize(build(library))
    model.export("saved") if library is keras else model.save("saved")
    tokens = np.int32([[1, 5, 2, 9, 0, 0, 0], [3, 3, 4, 1, 2, 8, 19]])
    assert_close(convert("saved", inputs=[tokens])[1], [model(tokens).numpy()], 1e-4)


def test_keras_3_saved_by_tensorflow_itself():
    model, x = randomize(keras.Sequential([keras.Input([4]), keras.layers.Dense(2)])), normal(3, 4)
    tf.saved_model.save(model, "saved")
    assert_close(convert("saved", inputs=[x])[1], [model(x).numpy()], 1e-5)
