"""Partitioning TensorFlow and Keras models, and extracting TF-TRT's engines."""

from pathlib import Path

import keras
import pytest

from tests.support.programs import WITH_TENSORRT, graftwork
from tests.tensorflow.oracle import v1


def test_a_model_is_converted_first():
    layers = [keras.layers.Conv2D(4, 3, activation="relu"), keras.layers.GlobalMaxPooling2D()]
    model = keras.Sequential([keras.Input([8, 8, 3]), *layers])
    model.save("model.keras")
    model.export("saved")
    for source in ("model.keras", "saved"):
        report = graftwork("partition", source)
        assert (report["segments"], report["left_out"]) == (1, [])


@pytest.mark.parametrize("precision", [[], ["--fp16"]])
def test_converted_models_build_on_tensorrt(precision):
    tokens, layers = keras.Input([12], dtype="int32"), keras.layers
    words = layers.Bidirectional(layers.LSTM(16, return_sequences=True))(
        layers.Embedding(50, 32)(tokens)
    )
    text = layers.LayerNormalization()(words + layers.MultiHeadAttention(2, 16)(words, words))
    models = [
        keras.applications.MobileNetV3Small([64, 64, 3], weights=None),
        keras.Model(tokens, layers.Dense(3, "softmax")(layers.GlobalAveragePooling1D()(text))),
    ]
    for model in models:
        model.save("model.keras")
        flags = [*WITH_TENSORRT, "--max-batch-size", 4, *precision]
        assert graftwork("convert", "model.keras", "-o", "model.engine", *flags)["profiles"] == 1
        assert Path("model.engine").read_bytes().startswith(b"vtrt")


@pytest.mark.parametrize("layer", [keras.layers.LSTM, keras.layers.GRU])
def test_an_exported_recurrent_model_builds_on_tensorrt(layer):
    stack = [layer(16, return_sequences=True), layer(8), keras.layers.Dense(2)]
    keras.Sequential([keras.Input([20, 4]), *stack]).export("saved", verbose=False)
    graftwork("convert", "saved", "-o", "model.onnx")
    graftwork("optimize", "model.onnx", "-o", "ready.onnx", "--target", "tensorrt")
    graftwork(
        "engine", "build", "ready.onnx", "-o", "model.engine", *WITH_TENSORRT, "--max-batch-size", 4
    )
    assert Path("model.engine").read_bytes().startswith(b"vtrt")


def test_the_engines_of_a_graph():
    graph = v1.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = 1
    for index, engine in enumerate([b"\0first\xff", b"", b"second"]):
        node = graph.node.add(name=f"engine{index}", op="TRTEngineOp", input=[graph.node[-1].name])
        node.attr["serialized_segment"].s = engine
        for name in ("InT", "OutT"):
            node.attr[name].list.type.append(1)
    Path("graph.pb").write_bytes(graph.SerializeToString())
    report = graftwork("engine", "extract", "graph.pb", "-o", "engines")
    assert [path.read_bytes() for path in sorted(Path("engines").iterdir())] == [
        b"\0first\xff",
        b"second",
    ]
    assert "engine1" in report["warnings"][0]
