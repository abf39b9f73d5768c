"""Runs models on TensorFlow itself, and makes small ones."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

from tests.support.programs import graftwork

v1 = tf.compat.v1
ON_ANY_DEVICE = v1.ConfigProto(allow_soft_placement=True)
VARIABLE_OPERATORS = {"Variable", "VariableV2", "VarHandleOp", "ReadVariableOp", "RestoreV2"}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def randomize(model: Any) -> Any:
    """Keras starts biases and statistics at 0 and 1, which would hide faults in them."""
    for seed, weight in enumerate(model.weights):
        if weight.numpy().dtype.kind != "f":
            continue
        noise = 0.1 * normal(*weight.shape, seed=seed)
        start = weight.numpy()
        spread = min(1, 3 * start.std() or 1)
        weight.assign(start + (np.abs(noise) if "variance" in weight.name else noise * spread))
    return model


def load_graph(path):
    if Path(path).suffix == ".pbtxt":
        return text_format.Parse(Path(path).read_text(), v1.GraphDef())
    return v1.GraphDef.FromString(Path(path).read_bytes())


def all_nodes(graph):
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]


def operators(graph):
    return {node.op for node in all_nodes(graph)}


@contextlib.contextmanager
def session(control_flow_v2=False):
    """A new graph in TensorFlow 1's style."""
    (v1.enable_control_flow_v2 if control_flow_v2 else v1.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default(), v1.Session(config=ON_ANY_DEVICE) as opened:
            v1.set_random_seed(1)
            yield opened
    finally:
        v1.enable_control_flow_v2()


def run_graph(graph, outputs, feeds=None):
    with session() as opened:
        tf.graph_util.import_graph_def(graph, name="")
        return opened.run(outputs, feeds)


def assert_close(actual, expected, tolerance=1e-5):
    for got, wanted in zip(actual, expected, strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "iubOS":
            np.testing.assert_array_equal(got, wanted)
        else:
            wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
            bound = max(tolerance, 1e-2 if wanted.dtype.itemsize == 2 else 0)
            np.testing.assert_allclose(got.astype(wide), wanted.astype(wide), bound, bound)


def freeze(model, *flags, output="frozen.pb"):
    """Returns the report and the graph, which must have no trace of variables, calls or devices."""
    report = graftwork("freeze", model, "-o", output, *flags)
    graph = load_graph(output)
    assert not operators(graph) & {
        *VARIABLE_OPERATORS,
        "StatefulPartitionedCall",
        "PartitionedCall",
    }
    assert not any(node.device or "_class" in node.attr for node in all_nodes(graph))
    return report, graph


def port_names(report, side):
    return [port["name"] for port in report[side]]


def save_checkpoint(opened, prefix="model/model.ckpt", **options):
    Path(prefix).parent.mkdir(exist_ok=True)
    v1.train.Saver(**options).save(opened, prefix)
    return Path(prefix).parent


def save_module(function, specs, path="saved", **members):
    module = tf.Module()
    for name, member in members.items():
        setattr(module, name, member)
    module.serve = tf.function(function, input_signature=specs)
    tf.saved_model.save(module, path, signatures={"serving_default": module.serve})
    return path


def assert_frozen_like_signature(path, *flags, signature="serving_default", **inputs):
    """Freezes a SavedModel, and compares with what TensorFlow gives after loading it."""
    function = tf.saved_model.load(str(path)).signatures[signature]
    expected = function(**{key: tf.constant(value) for key, value in inputs.items()})
    report, graph = freeze(path, "--signature", signature, *flags)
    feeds = {port["name"]: inputs[port["key"]] for port in report["inputs"]}
    assert [port["key"] for port in report["outputs"]] == sorted(expected)
    actual = run_graph(graph, port_names(report, "outputs"), feeds)
    assert_close(actual, [expected[key].numpy() for key in sorted(expected)], 1e-4)
    return report, graph
