"""The public graphs convert to what TensorFlow computes, or are refused."""

import ctypes
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

from tests.support.programs import graftwork, refusal, run
from tests.tensorflow import corpus
from tests.tensorflow.conversion import convert, open_onnx
from tests.tensorflow.oracle import assert_close, freeze, load_graph, port_names, run_graph, v1


def with_constants_as_inputs(graph, outputs):
    """Most of the graphs are all constants, and would merely fold. Returns the feeds."""
    needed = {
        node.name
        for node in v1.graph_util.extract_sub_graph(graph, [o.split(":")[0] for o in outputs]).node
    }
    feeds = {}
    for node in graph.node:
        was_a_variable = any(each.name == f"{node.name}/read" for each in graph.node)
        if node.op == "Const" and was_a_variable and node.name in needed:
            feeds[f"{node.name}:0"] = tf.make_ndarray(node.attr["value"].tensor)
    return feeds


def convert_case(path, outputs, feeds):
    """Returns ONNX Runtime's results, or the refusal."""
    ports = [f"{name}:[{','.join(map(str, value.shape))}]" for name, value in feeds.items()]
    flags = ["--outputs", *outputs, *(["--inputs", *ports] if ports else [])]
    result = run("convert", path, "-o", "model.onnx", *flags)
    if result.returncode != 0:
        assert result.returncode == 1, result.stderr
        return result.stderr
    if "onnx's checker" not in result.stderr:
        onnx.checker.check_model("model.onnx", full_check=True)
    return run_with_bfloat16("model.onnx", feeds)


def run_with_bfloat16(path, feeds):
    """NumPy has no such type, so ONNX Runtime takes and gives it as bytes."""
    session, bfloat16 = open_onnx(path), tf.bfloat16.as_numpy_dtype
    if all("bfloat16" not in port.type for port in session.get_inputs() + session.get_outputs()):
        return session.run(None, feeds)

    def wrap(value):
        if value.dtype != bfloat16:
            return onnxruntime.OrtValue.ortvalue_from_numpy(value)
        typed = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
        return typed(value.view(np.uint16), onnx.TensorProto.BFLOAT16)

    def unwrap(value):
        if "bfloat16" not in value.data_type():
            return value.numpy().copy()
        data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        return np.frombuffer(data, bfloat16).reshape(value.shape())

    arrays = {name: np.asarray(value) for name, value in feeds.items()}
    given = {name: wrap(value) for name, value in arrays.items()}
    return [unwrap(each) for each in session.run_with_ort_values(None, given)]


@pytest.mark.parametrize("as_inputs", [False, True], ids=["as stored", "with inputs"])
def test_most_dl4j_graphs_convert_and_none_is_wrong(as_inputs):
    folder = corpus.require("dl4j-graphs")
    names = re.findall(r"^\| (.+) \| runs; matches", (folder / "MANIFEST.md").read_text(), re.M)
    refused, wrong = {}, {}
    for name in names:
        path = folder / name / "frozen_model.pb"
        graph = load_graph(path)
        case = corpus.StoredCase.beside(path, graph)
        feeds = case.feeds | (with_constants_as_inputs(graph, case.outputs) if as_inputs else {})
        if as_inputs and len(feeds) == len(case.feeds) and not case.feeds:
            feeds = first_constant_as_input(graph, case.outputs)
        try:
            actual = convert_case(path, case.outputs, feeds)
            if isinstance(actual, str):
                refused[name] = actual
            else:
                assert_close(actual, run_graph(graph, case.outputs, case.feeds), 1e-4)
        except Exception as error:
            wrong[name] = " ".join(str(error).split())[:400]
    print(f"{len(names) - len(refused) - len(wrong)} of {len(names)} match")
    print(*(f"refused {name}: {why.split('.pb: ')[-1]}" for name, why in refused.items()), sep="")
    assert not wrong, "\n".join(f"wrong {name}: {why}" for name, why in wrong.items())
    assert len(names) == 532
    assert len(refused) <= (0.06 if as_inputs else 0.03) * len(names)


def first_constant_as_input(graph, outputs):
    needed = v1.graph_util.extract_sub_graph(graph, [name.split(":")[0] for name in outputs])
    constants = [node for node in needed.node if node.op == "Const" and not node.input]
    return {f"{node.name}:0": tf.make_ndarray(node.attr["value"].tensor) for node in constants[:1]}


def assert_converts_like_frozen(path, source_flags, feeds, *flags):
    report, frozen = freeze(path, *source_flags)
    named = dict(zip(port_names(report, "inputs"), feeds, strict=True))
    _, actual = convert(path, *source_flags, *flags, inputs=feeds)
    assert_close(actual, run_graph(frozen, port_names(report, "outputs"), named), 1e-4)


@pytest.mark.parametrize("path", corpus.files("**/saved_model.pb"))
def test_a_saved_model(path):
    folder = corpus.require(path).parent
    signatures = graftwork("inspect", folder)["metadata"]["signatures"]
    name = next(
        each for each in ("serving_default", "get_counter", "add") if f"'{each}'" in signatures
    )
    ports = graftwork("inspect", folder, "--signature", name)["inputs"]
    shapes = [[size or 2 for size in port["shape"] or []] for port in ports]
    feeds = [np.array(np.random.default_rng(0).random(shape), np.float32) for shape in shapes]
    unranked = [f"{port['key']}:[]" for port in ports if port["shape"] is None]
    flags = ["--input-shapes", *unranked] if unranked else []
    assert_converts_like_frozen(folder, ["--signature", name], feeds, *flags)


@pytest.mark.parametrize(
    "name",
    ["fc-layers/frozen.pb", "gru/frozen.pb", "lstm/frozen.pb", "regression/graphdef/frozen.pb"],
)
def test_a_graph_of_tf2onnx(name):
    path = corpus.require(f"tf2onnx/{name}")
    feeds = {"X:[batch,784]": np.random.default_rng(0).random([3, 784], np.float32)}
    if "gru" in name or "lstm" in name:
        feeds["keep_prob:[]"] = np.array(1, np.float32)
    assert_converts_like_frozen(path, ["--inputs", *feeds], list(feeds.values()))


def test_a_checkpoint():
    folder, feeds = corpus.require("tf2onnx/regression/checkpoint"), [np.array([3], np.float32)]
    _, actual = convert(folder, "--outputs", "pred", "--input-shapes", "X:[n]", inputs=feeds)
    assert actual[0] == pytest.approx([1.6914108])


@pytest.mark.parametrize("path", corpus.files("arm-kws/*/*.pb"))
def test_a_keyword_spotter_cut_at_its_samples(path):
    error = refusal(
        "convert", corpus.require(path), "-o", "whole.onnx", "--input-shapes", "wav_data:[]"
    )
    assert "DecodeWav" in error
    assert not Path("whole.onnx").exists()
    samples = np.random.default_rng(0).standard_normal((16000, 1), np.float32) / 4
    cut = ["--inputs", "decoded_sample_data:0:[16000,1]", "decoded_sample_data:1:[]"]
    report, frozen = freeze(path, *cut)
    feeds = dict(zip(port_names(report, "inputs"), [samples, 16000], strict=True))
    rate = ["--constant-inputs", "decoded_sample_data:1=16000"]
    _, actual = convert(path, *cut, *rate, inputs=[samples])
    assert_close(actual, run_graph(frozen, port_names(report, "outputs"), feeds), 1e-4)
