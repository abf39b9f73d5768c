"""Building, running and extracting engines, with the real OpenVINO provider on the CPU."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support import real_models
from tests.support.models import build, files_in, normal, run_model, save
from tests.support.programs import OPENVINO_LIBRARY, OPENVINO_RUNTIME, graftwork, refusal, run

pytestmark = pytest.mark.slow

BUILD = ["engine", "build", "model.onnx", "-o", "out.onnx", "--provider", "openvino"]
RUNTIME = OPENVINO_RUNTIME
ON_OPENVINO = [*RUNTIME, "--providers", "openvino"]


def split_in_two(batch="n"):
    text = f"""g (float[{batch}, 4, 6, 6] x) => (float[{batch}, 4] y, float[{batch}, 4, 6, 6] b) {{
        a = Conv <pads = [1, 1, 1, 1]> (x, k)  b = Tanh(a)  c = Add(b, x)  d = Sigmoid(c)
        e = Det(d)  f = MatMul(e, w)  g = Tanh(f)  h = MatMul(g, w)  y = Add(h, e) }}"""
    return save(build(text, k=normal(4, 4, 3, 3) / 4, w=normal(4, 4) * 9))


def engines_of(path="out.onnx"):
    return [node for node in onnx.load(path).graph.node if node.op_type == "EPContext"]


def assert_runs_like_the_original(tolerance=1e-4, **inputs):
    np.savez("inputs.npz", **inputs)
    graftwork(
        "run", "out.onnx", *ON_OPENVINO, "--load-inputs", "inputs.npz", "--save-outputs", "got.npz"
    )
    got = np.load("got.npz")
    for output, expected in zip(
        onnx.load("model.onnx").graph.output, run_model("model.onnx", **inputs), strict=True
    ):
        np.testing.assert_allclose(got[output.name], expected, atol=tolerance)


@pytest.mark.parametrize(
    "table", ["Det none", "Det float32"], ids=["known gap", "found by the provider"]
)
def test_build_run_compare_and_extract(table):
    split_in_two()
    Path("table.txt").write_text(table)
    report = graftwork(*BUILD, *RUNTIME, "--operators", "table.txt", "--verify")
    assert (len(report["engines"]), report["host_nodes"], report["warnings"]) == (2, 1, [])
    assert not onnx.load("out.onnx").graph.initializer
    assert_runs_like_the_original(x=normal(3, 4, 6, 6))
    assert graftwork("compare", "model.onnx", "out.onnx", *ON_OPENVINO, "--atol", 1e-4)["matches"]
    assert "EPContext" in refusal("run", "out.onnx")

    graftwork("engine", "extract", "out.onnx", "-o", "engines")
    blobs = [onnx.helper.get_node_attr_value(node, "ep_cache_context") for node in engines_of()]
    assert files_in("engines") == {f"engines/segment-{n}": blob for n, blob in enumerate(blobs)}
    assert "has engines already" in refusal("engine", "build", "out.onnx", *BUILD[3:], *RUNTIME)


@pytest.mark.parametrize(
    "flags",
    [
        ["--max-batch-size", 3],
        ["--trt-min-shapes", "x:[1,4,6,6]", "--trt-max-shapes", "x:[3,4,6,6]"],
    ],
)
def test_a_profile_reaches_every_segment(flags):
    split_in_two()
    graftwork(*BUILD, *RUNTIME, *flags, "--verify")
    assert_runs_like_the_original(x=normal(2, 4, 6, 6))
    refusal("run", "out.onnx", *ON_OPENVINO, "--input-shapes", "x:[4,4,6,6]")


def test_a_range_of_one_size_fixes_the_input():
    split_in_two()
    graftwork(*BUILD, *RUNTIME, "--max-batch-size", 1)
    assert graftwork("inspect", "out.onnx")["inputs"][0]["shape"] == [1, 4, 6, 6]


def test_a_machine_that_cannot_load_engines_still_builds_them():
    split_in_two()
    shutil.copytree(
        OPENVINO_LIBRARY, "bare", ignore=shutil.ignore_patterns("*ir_frontend*", "*pybind*")
    )
    bare = [*BUILD, "--onnxruntime-lib", "bare"]
    assert "cannot check" in refusal(*bare, "--minimum-segment-size", 2)
    assert "loads no engine" in graftwork(*bare)["warnings"][-1]
    assert_runs_like_the_original(x=normal(1, 4, 6, 6))


@pytest.mark.parametrize(
    "body",
    [
        "a = Tanh(x)  b = Neg(a)  y = Abs(b)  c = Sin(x)  d = Neg(c)  z = Abs(d)",
        "a = Tanh(x)  b = Neg(a)  y = Abs(b)  "
        "z = MaxPool <kernel_shape = [2, 2], dilations = [2, 2], pads = [1, 1, 1, 1]> (y)",
    ],
    ids=["side by side", "a host node that it supports"],
)
def test_segments_that_openvino_would_regroup_are_left_to_it(body):
    text = f"g (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y, float[1, 1, 4, 4] z) {{ {body} }}"
    save(build(text))
    assert "cannot load what it has" in refusal(*BUILD, *RUNTIME, "--minimum-segment-size", 3)
    assert not Path("out.onnx").exists()
    assert "chose the segments" in graftwork(*BUILD, *RUNTIME)["warnings"][0]
    assert_runs_like_the_original(x=normal(1, 1, 4, 4))


def test_a_real_quantized_model():
    graftwork("fold", real_models.minilm("model_quantized"), "-o", "model.onnx")
    assert len(graftwork(*BUILD, *RUNTIME)["engines"]) >= 1
    graftwork("run", "out.onnx", *ON_OPENVINO, "--validate")


def test_an_engine_that_cannot_load_is_never_written():
    text = "g (float[2] x, float s) => (float[2] y) { a = Mul(x, s)  b = Neg(a)  y = Abs(b) }"
    save(build(text))
    assert "cannot load what it has" in refusal(*BUILD, *RUNTIME)
    assert not Path("out.onnx").exists()


def test_an_input_with_a_default_becomes_a_constant():
    text = """g (float[2, 4] x, float[4, 4] w) => (float[2, 4] y) {
        a = MatMul(x, w)  b = Tanh(a)  y = Neg(b) }"""
    save(build(text, w=normal(4, 4)))
    assert "can no longer be fed" in graftwork(*BUILD, *RUNTIME)["warnings"][0]
    assert_runs_like_the_original(x=normal(2, 4))


def test_a_range_gives_a_shape_tensor_its_values():
    text = """g (float[n, 4] x, int64[2] s) => (float[?, ?] y) {
        a = Reshape(x, s)  b = Neg(a)  y = Abs(b) }"""
    save(build(text))
    smallest = ["--trt-min-shapes", "x:[1,4]", "s:[2,2]"]
    graftwork(*BUILD, *RUNTIME, *smallest, "--trt-max-shapes", "x:[4,4]", "s:[8,2]")
    assert_runs_like_the_original(x=normal(2, 4), s=np.array([4, 2]))


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--cache a --provider-options cache_dir=b", "sets cache_dir"),
        ("--max-batch-size 8 --provider-options reshape_input=x[1..2,4,6,6]", "sets reshape_input"),
    ],
)
def test_options_may_not_contradict_each_other(flags, named):
    split_in_two()
    assert named in refusal(*BUILD, *RUNTIME, *flags.split(), status=2)


def test_fp16_and_the_minimum_size():
    split_in_two(batch=2)
    assert graftwork(*BUILD, *RUNTIME, "--fp16", "--verify")["engines"]
    assert_runs_like_the_original(0.05, x=normal(2, 4, 6, 6))
    assert "gave no engine" in refusal(*BUILD, *RUNTIME, "--minimum-segment-size", 5)


def test_int8_needs_a_quantized_model():
    split_in_two()
    assert "DequantizeLinear" in refusal(*BUILD, *RUNTIME, "--int8")
    text = """g (float[2, 8] x) => (float[2, 8] y) {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        f = DequantizeLinear(w, s, z)  m = MatMul(d, f)  y = Relu(m) }"""
    save(build(text, s=np.float32(0.05), z=np.int8(0), w=(20 * normal(8, 8)).astype(np.int8)))
    assert len(graftwork(*BUILD, *RUNTIME, "--int8", "--verify")["engines"]) == 1


def test_the_first_run_builds_into_a_cache():
    split_in_two()
    options = graftwork(*BUILD, *RUNTIME, "--cache", "cache")["provider_options"]
    assert not engines_of()
    assert not Path("cache").exists()
    graftwork(
        "run", "out.onnx", *ON_OPENVINO, "--provider-options", *map("=".join, options.items())
    )
    assert files_in("cache")


@pytest.mark.parametrize(
    "flags", [["--workspace-size", "1G"], ["--fp8"], ["--sparse-weights"], ["--refittable"]]
)
def test_what_the_provider_cannot_honour_is_an_error(flags):
    split_in_two()
    assert f"cannot honour {flags[0]}" in refusal(*BUILD, *RUNTIME, *flags)


@pytest.mark.parametrize("provider", ["tensorrt", "tensorrt-rtx"])
def test_what_tensorrts_providers_could_not_load_is_refused_before_they_are_needed(provider):
    split_in_two(batch=1)
    message = refusal(*BUILD[:-1], provider)
    assert all(part in message for part in ("'e' would stay", "--cache", "save the parts"))
    save(build("g (float[2] x) => (float[2] y, float[2] z) { y = Neg(x)  z = Abs(x) }"))
    assert "install onnxruntime" in refusal(*BUILD[:-1], provider)  # Two towers are one engine.
    save(build('g (float[n] "x:0") => (float[n] y) { y = Neg("x:0") }'))
    assert "its first colon" in refusal(*BUILD[:-1], provider, "--max-batch-size", 2)


def test_a_provider_that_is_missing_or_does_not_start_is_an_error():
    save(build("g (float[2] x) => (float[2] y) { a = Neg(x)  b = Tanh(a)  y = Abs(b) }"))
    for provider, package in [
        ("tensorrt", "onnxruntime-gpu"),
        ("tensorrt-rtx", "onnxruntime-ep-nv-tensorrt-rtx"),
        ("openvino", "onnxruntime-openvino"),
    ]:
        assert f"install {package}" in refusal(*BUILD[:-1], provider)
    assert "NOWHERE" in refusal(*BUILD, *RUNTIME, "--provider-options", "device_type=NOWHERE")
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize("name", ["resnet", "minilm"])
def test_a_real_model(name):
    source = real_models.resnet50("float32") if name == "resnet" else real_models.minilm("model")
    graftwork("fold", source, "-o", "model.onnx")
    report = graftwork(*BUILD, *RUNTIME, "--verify")
    assert (len(report["engines"]), report["host_nodes"]) == (1, 0)


def test_an_engine_in_another_file_stays_inside_the_folder():
    def with_engine_at(path):
        node = f'y = com.microsoft.EPContext <embed_mode = 0, ep_cache_context = "{path}"> (x)'
        return save(build(f"g (float[1] x) => (float[1] y) {{ {node} }}"), "models/m.onnx")

    Path("models").mkdir()
    for path in ("models/engine.bin", "secret.bin"):
        Path(path).write_bytes(b"\0plan")
    graftwork("engine", "extract", with_engine_at("engine.bin"), "-o", "engines")
    assert files_in("engines") == {"engines/segment-0": b"\0plan"}
    assert "folder" in refusal(
        "engine", "extract", with_engine_at("../secret.bin"), "-o", "engines"
    )
    assert "has no EPContext" in refusal("engine", "extract", split_in_two(), "-o", "engines")


@pytest.mark.parametrize("provider", ["tensorrt", "tensorrt-rtx"])
def test_on_a_gpu(provider):
    """Name the runtime with GPU_ONNXRUNTIME_LIB, and the RTX plugin with GPU_PROVIDER_LIB."""
    needed = ["GPU_ONNXRUNTIME_LIB", *(["GPU_PROVIDER_LIB"] if provider == "tensorrt-rtx" else [])]
    if not shutil.which("nvidia-smi") or not all(name in os.environ for name in needed):
        pytest.skip(f"needs a GPU, and {' and '.join(needed)}")
    save(build("g (float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }", w=normal(4, 4)))
    names = dict(zip(["--onnxruntime-lib", "--provider-lib"], needed, strict=False))
    flags = [word for flag, name in names.items() for word in (flag, os.environ[name])]
    result = run(*BUILD[:-1], provider, *flags, "--max-batch-size", 4, "--fp16", "--verify")
    assert result.returncode == 0, result.stderr
    assert len(engines_of()) == len(onnx.load("out.onnx").graph.node) == 1
