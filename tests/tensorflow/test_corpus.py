"""Each public graph, checkpoint and SavedModel gives TensorFlow's own results after freezing."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.programs import graftwork, refusal, run
from tests.tensorflow import corpus
from tests.tensorflow.oracle import (
    assert_close,
    freeze,
    load_graph,
    port_names,
    run_graph,
    session,
    v1,
)

SERVING = "tf-serving/servables/tensorflow/testdata"

# TensorFlow does not import these: an Assign is fed by a Const.
BROKEN = ("reductions/scatter_min_scalar", "reductions/scatter_update_vector", "/scatter_nd_")


@pytest.mark.parametrize("path", corpus.files("dl4j-graphs/**/frozen_model.pb"))
def test_a_dl4j_graph_saves_whole_and_freezes(path):
    graph = load_graph(corpus.require(path))
    if any(part in str(path) for part in BROKEN):
        with pytest.raises(ValueError, match="incompatible with expected"):
            run_graph(graph, [])
        assert "where it takes float32_ref" in refusal("check", path)
        return
    graftwork("convert", path, "-o", "copy.pbtxt")
    graftwork("convert", "copy.pbtxt", "-o", "copy.pb")
    assert load_graph("copy.pb") == graph

    case = corpus.StoredCase.beside(path, graph)
    _, frozen = freeze(path, "--outputs", *case.outputs)
    try:
        expected = run_graph(graph, case.outputs, case.feeds)
    except (tf.errors.OpError, ValueError):
        return  # It needs a GPU, a lost input file or an operator that TensorFlow has dropped.
    kept = {f"{node.name}:0" for node in frozen.node}
    feeds = {name: value for name, value in case.feeds.items() if name in kept}
    actual = run_graph(frozen, case.outputs, feeds)
    if "/empty/" in str(path):  # Its result is memory that was never written.
        actual, expected = ([np.zeros_like(each) for each in side] for side in (actual, expected))
    assert_close(actual, expected)


@pytest.mark.parametrize("path", corpus.files("dl4j-graphs/**/*.pbtxt"))
def test_text_reads_as_tensorflow_reads_it(path):
    graftwork("convert", corpus.require(path), "-o", "copy.pb")
    graftwork("convert", "copy.pb", "-o", "copy.pbtxt")
    assert load_graph("copy.pb") == load_graph(path) == load_graph("copy.pbtxt")


def made_up(port, folder):
    if port["dtype"] == "string":
        return (folder.parent / "silence.wav").read_bytes()
    usual = [2, 784] if port["name"] == "X:0" else []
    shape = [2 if size is None else size for size in port["shape"] or usual]
    return np.random.default_rng(0).random(shape) if shape else np.ones([], port["dtype"])


@pytest.mark.parametrize(
    "path",
    [
        *corpus.files("tf2onnx/**/frozen.pb"),
        *corpus.files("arm-kws/*/*.pb"),
        *corpus.files("polygraphy/*.pb"),
    ],
)
def test_a_frozen_graph_keeps_its_results(path):
    graftwork("convert", corpus.require(path), "-o", "copy.pb")
    assert load_graph("copy.pb") == load_graph(path)
    report, frozen = freeze(path)
    feeds = {
        port["name"]: made_up(port, path.parent) for port in graftwork("inspect", path)["inputs"]
    }
    outputs = port_names(report, "outputs")
    assert outputs in (["output:0"], ["pred:0"], ["labels_softmax:0"], ["Identity_2:0"])
    assert_close(run_graph(frozen, outputs, feeds), run_graph(load_graph(path), outputs, feeds))


def serialized_examples():
    features = {name: tf.train.Feature(float_list={"value": [3.0]}) for name in ("x", "x2")}
    return np.array([tf.train.Example(features={"feature": features}).SerializeToString()], object)


@pytest.mark.parametrize("path", corpus.files("**/saved_model.pb"))
def test_each_signature_of_a_saved_model_keeps_its_results(path):
    folder = corpus.require(path).parent
    tags = graftwork("inspect", folder)["metadata"]["tags"].split(",")
    graftwork("check", folder)
    with session() as opened:
        meta_graph = v1.saved_model.load(opened, tags, str(folder), clear_devices=True)
        signatures = {
            key: each for key, each in meta_graph.signature_def.items() if "__" not in key
        }
        for name, signature in sorted(signatures.items()):
            if "counter" in name and name != "get_counter":
                flags = ["--signature", name, "-o", "frozen.pb"]
                assert "variable 'counter': is written by" in refusal("freeze", folder, *flags)
                continue
            feeds = {}
            for info in signature.inputs.values():
                shape = [size or 1 for size in opened.graph.as_graph_element(info.name).shape or []]
                numbers = np.random.default_rng(0).random(shape) * 4
                is_text = opened.graph.as_graph_element(info.name).dtype == tf.string
                feeds[info.name] = serialized_examples() if is_text else np.asarray(numbers)
            outputs = [signature.outputs[key].name for key in sorted(signature.outputs)]
            report, frozen = freeze(folder, "--signature", name)
            assert port_names(report, "outputs") == outputs
            assert_close(run_graph(frozen, outputs, feeds), opened.run(outputs, feeds))
    assert signatures


def test_a_checkpoint_keeps_its_trained_weights():
    _, frozen = freeze(corpus.require("tf2onnx/regression/checkpoint"), "--outputs", "pred")
    assert run_graph(frozen, "pred:0", {"X:0": 3.0}) == pytest.approx(1.6914108)


def test_a_sharded_v1_checkpoint_from_tensorflow_0_12():
    meta = corpus.require("tf-serving/session_bundle/testdata/half_plus_two/00000123/export.meta")
    _, frozen = freeze(meta, "--inputs", "x", "--outputs", "y")
    assert run_graph(frozen, "y:0", {"x:0": [[3.0]]}) == 3.5


def test_a_folder_of_versions_says_which_to_give():
    assert "00000123" in refusal("inspect", corpus.require(f"{SERVING}/saved_model_counter"))


def test_several_signatures_need_a_choice():
    folder = corpus.require(f"{SERVING}/saved_model_counter/00000123")
    assert "incr_counter" in run("inspect", folder).stdout
    assert "choose one with --signature" in refusal("freeze", folder, "-o", "frozen.pb")
