"""Converts TensorFlow functions, and holds ONNX Runtime's results against TensorFlow's."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf

from tests.support.programs import graftwork, refusal
from tests.tensorflow.oracle import assert_close

onnxruntime.disable_telemetry_events()


def open_onnx(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def convert(model, *flags, inputs=()):
    """Returns the checked ONNX model, and its results for the inputs in order."""
    graftwork("convert", model, "-o", "model.onnx", *flags)
    onnx.checker.check_model("model.onnx", full_check=True)
    session = open_onnx("model.onnx")
    feeds = dict(zip((each.name for each in session.get_inputs()), inputs, strict=True))
    return onnx.load("model.onnx"), session.run(None, feeds)


def count_operators(model):
    return Counter(node.op_type for node in model.graph.node)


def save_function(function, inputs, dynamic):
    """The flags that convert it, and TensorFlow's results. Default attributes are left out."""
    specs = [
        tf.TensorSpec(
            [None] * each.ndim if dynamic is True else free_axes(each, dynamic), each.dtype
        )
        for each in inputs
    ]
    concrete = tf.function(
        lambda *given: tf.nest.flatten(list_of(function(*given)))
    ).get_concrete_function(*specs)
    with concrete.graph.as_default():
        meta_graph = tf.compat.v1.train.export_meta_graph(strip_default_attrs=True)
    Path("function.pb").write_bytes(meta_graph.graph_def.SerializeToString())
    flags = ["--outputs", *(each.name for each in concrete.outputs)]
    flags += ["--inputs", *(each.name for each in concrete.inputs)] if inputs else []
    return flags, concrete


def free_axes(array, axes):
    return [None if axis in (axes or ()) else size for axis, size in enumerate(array.shape)]


def list_of(results):
    return results if isinstance(results, (list, tuple, tf.Tensor)) else list(results)


def assert_converts(function, *inputs, dynamic=False, opset=18, tolerance=1e-4):
    """`function` may return or yield many tensors. `dynamic` is True, or the axes to leave free."""
    inputs = [np.asarray(each) for each in inputs]
    flags, concrete = save_function(function, inputs, dynamic)
    model, actual = convert("function.pb", "--opset", opset, *flags, inputs=inputs)
    expected = concrete(*map(tf.constant, inputs))
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        try:
            assert_close([got], [wanted.numpy()], tolerance)
        except AssertionError as error:
            maker = concrete.outputs[index].op.inputs[0].op
            raise AssertionError(f"result {index}, of {maker.name}: {error}") from None
    return model


def refusal_of(function, *inputs, dynamic=False, opset=18):
    flags, _ = save_function(function, [np.asarray(each) for each in inputs], dynamic)
    error = refusal("convert", "function.pb", "-o", "refused.onnx", "--opset", opset, *flags)
    assert not Path("refused.onnx").exists()
    return error
