"""Native engines, on the real TensorRT-RTX. It builds them with no GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.large_models import write_decoder
from tests.support.models import build, files_in, normal, save
from tests.support.programs import BUILD, WITH_TENSORRT, graftwork, refusal, run

BUILD_IT = ["engine", "build", "model.onnx", "-o", "out.engine", *WITH_TENSORRT]
WEIGHT = normal(64, 64)


def layer(batch=4, name="x"):
    text = (
        f'g (float[{batch}, 64] "{name}") => (float[{batch}, 64] y) {{ y = MatMul("{name}", w) }}'
    )
    return save(build(text, w=WEIGHT))


def assert_is_engine(path="out.engine"):
    """Its header has a signature and the size. Loading it would need a GPU."""
    plan = Path(path).read_bytes()
    assert (plan[:4], int.from_bytes(plan[16:24], "little")) == (b"vtrt", len(plan))
    return plan


def test_each_way_to_ask_for_an_engine_gives_one_with_the_weights():
    layer()
    report = graftwork(*BUILD_IT, "--onnxruntime-lib", "absent.so")
    assert (report["provider"], report["warnings"]) == ("tensorrt-rtx", [])
    graftwork("convert", "model.onnx", "-o", "converted.plan", *WITH_TENSORRT)
    step = f"engine build --python {sys.executable}"
    graftwork("pipeline", "model.onnx", "-o", "piped.trt", "--step", "fold", "--step", step)
    script = "import graftwork as gw; gw.engine_build(gw.load('model.onnx'), 'python.engine')"
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    made = ["converted.plan", "out.engine", "piped.trt", "python.engine"]
    assert sorted(map(str, Path().iterdir())) == sorted([*made, "model.onnx"])
    for path in made:
        assert all(value.tobytes() in assert_is_engine(path) for value in WEIGHT[0])


@pytest.mark.parametrize(
    ("flags", "sizes"),
    [
        ("--max-batch-size 8", "1x64 8x64 8x64"),
        ("--input-shapes x:0:[3,64]", "3x64 3x64 3x64"),
        (
            "--trt-min-shapes x:0:[2,64] --trt-opt-shapes x:0:[3,64] --trt-max-shapes x:0:[5,64]",
            "2x64 3x64 5x64",
        ),
    ],
)
def test_a_profile_from_flags_for_a_name_with_a_colon(flags, sizes):
    layer("n", "x:0")
    assert "has a free size" in refusal(*BUILD_IT, status=2)
    printed = run(*BUILD_IT, *flags.split()).stdout
    assert [word.split(":")[-1] for word in printed.split() if "Shapes=" in word] == sizes.split()
    assert_is_engine()


def test_the_flags_given_again_are_another_profile():
    layer("n", "x")
    flags = "--trt-min-shapes x:[{}] --trt-max-shapes x:[{}] "
    both = flags.format("1,64", "2,64") + flags.format("5,64", "7,64")
    printed = run(*BUILD_IT, *both.split()).stdout
    sizes = [word.split(":")[-1] for word in printed.split() if "Shapes=" in word]
    assert sizes == ["1x64", "2x64", "2x64", "5x64", "7x64", "7x64"]
    assert_is_engine()


def test_the_parser_says_which_input_is_a_shape_tensor():
    text = """g (float[12] x, int64[2] s) => (float[?] y) {
        n = ReduceSum(s)  y = Slice(x, zero, n) }"""
    save(build(text, zero=np.int64([0])))
    assert "input 's': decides a shape" in refusal(*BUILD_IT, status=2)
    graftwork(*BUILD_IT, "--trt-min-shapes", "s:[1,1]", "--trt-max-shapes", "s:[6,6]")
    assert_is_engine()


def test_compute_capabilities():
    save(build("g (float[4, 64] x) => (float[4, 64] y) { y = Tanh(x) }"))
    for targets, bits in [([], 0b1111110), (["8.6", "sm_89"], 0b1100), (["120"], 0b10000)]:
        graftwork(*BUILD_IT, *["--compute-capability"] * bool(targets), *targets)
        assert assert_is_engine()[32] == bits  # The header has one for each.
    assert "75, 80, 86" in refusal(*BUILD_IT, "--compute-capability", "9.0", status=2)


def test_the_workspace_is_tensorrts_own_unless_given():
    text = """g (float[8, 1024, 256] x) => (float[8, 1024, 256] y) {
        t = Transpose <perm = [0, 2, 1]> (x)  a = MatMul(x, t)  b = Tanh(a)  y = MatMul(b, x) }"""
    save(build(text))
    for flags in (["--workspace-size", "16M"], ["--pool-limit", "workspace:16M"]):
        assert "while building the engine" in refusal(*BUILD_IT, *flags)
    assert not Path("out.engine").exists()
    graftwork(*BUILD_IT)
    assert_is_engine()


def test_a_timing_cache_is_made_and_used_and_no_other_file_is_lost():
    layer()
    for flags in (["--timing-cache"], ["--load-timing-cache", "t.cache", "--save-timing-cache"]):
        assert "times no kernels" in graftwork(*BUILD_IT, *flags, "t.cache")["warnings"][0]
        assert Path("t.cache").read_bytes().startswith(b"ptrt")
    Path("notes").write_text("mine")
    assert "notes: is no timing cache" in refusal(*BUILD_IT, "--timing-cache", "notes")
    assert Path("notes").read_text() == "mine"
    Path("model.onnx").rename("model")
    assert "destroy" in refusal(
        *BUILD_IT[:2], "model", *BUILD_IT[3:], "--timing-cache", "model", status=2
    )


def test_a_plugin_library_is_loaded_before_the_parser_starts():
    layer()
    source = (
        '#include <stdio.h>\n__attribute__((constructor)) void f() { fclose(fopen("seen", "w")); }'
    )
    subprocess.run(["g++", "-shared", "-fPIC", "-xc++", "-", "-o", "p.so"], input=source, text=True)
    graftwork(*BUILD_IT, "--plugins", "p.so")
    assert Path("seen").exists()
    assert "loading the plugins of 'model.onnx'" in refusal(*BUILD_IT, "--plugins", "model.onnx")
    assert "absent.so" in refusal(*BUILD_IT, "--plugins", "absent.so")


def test_a_stripped_model_gets_the_weights_that_reconstruct_gives():
    layer()
    graftwork("prune", "model.onnx", "-o", "model.onnx")
    graftwork("strip", "model.onnx", "-o", "model.onnx")
    assert "random weights" in graftwork(*BUILD_IT, "--sparse-weights")["warnings"][0]
    graftwork("reconstruct", "model.onnx", "-o", "proxy.onnx")
    proxy = onnx.numpy_helper.to_array(onnx.load("proxy.onnx").graph.initializer[0])
    assert all(value.tobytes() in assert_is_engine() for value in proxy[0])


def test_unchanged_weights_are_linked_and_not_copied():
    text = "g (float[4, 64] x) => (float[4, 8] y) { h = MatMul(x, w)  y = MatMul(h, v) }"
    Path("models").mkdir()
    tail = normal(64, 8)
    path = save(build(text, w=WEIGHT, v=tail), "models/model.onnx", external=True)
    graftwork("engine", "build", path, "-o", "out.engine", *WITH_TENSORRT)
    assert all(value.tobytes() in assert_is_engine() for value in [*WEIGHT[9], *tail[9]])

    steps = ["--step", "prune --exclude v", "--step", f"engine build {' '.join(WITH_TENSORRT)}"]
    graftwork("pipeline", path, "-o", "out.engine", *steps)
    assert all(value.tobytes() in assert_is_engine() for value in tail[9])
    assert not all(value.tobytes() in assert_is_engine() for value in WEIGHT[9])


def test_weights_whose_file_was_replaced_after_loading_are_not_taken_from_the_new_one():
    script = f"""
import os, graftwork as gw
model = gw.load("model.onnx")
open("zeros", "wb").write(bytes(os.path.getsize("model.onnx.data")))
os.replace("zeros", "model.onnx.data")
gw.engine_build(model, "out.engine", python={sys.executable!r})"""
    text = "g (float[4, 64] x) => (float[4, 64] y) { y = MatMul(x, w) }"
    save(build(text, w=WEIGHT), external=True)
    paths = {"PYTHONPATH": str(BUILD / "python")}
    subprocess.run([sys.executable, "-c", script], check=True, env={**os.environ, **paths})
    assert all(value.tobytes() in assert_is_engine() for value in WEIGHT[9])


def test_a_model_over_2_gib_streams_to_tensorrt():
    write_decoder(Path("model.onnx"), 22, 32000, transposed=False)
    assert Path("model.onnx.data").stat().st_size > 2**31
    graftwork(*BUILD_IT, "--input-shapes", "tokens:[4]")
    assert Path("out.engine").stat().st_size > 2**31


def test_a_crash_is_an_error_that_names_the_step_and_keeps_the_old_engine():
    layer()
    graftwork(*BUILD_IT)
    save(build("g (float16[2, 4, 16, 64] q) => (float16[] y) { y = Attention(q, q, q) }", '"": 23'))
    before = files_in()
    assert "TensorRT-RTX crashed while building the engine" in refusal(*BUILD_IT)
    assert files_in() == before


def test_a_refusal_names_the_node_and_the_way_on():
    save(build("g (float[2, 2] x) => (float y) { [mine] y = Det(x) }"))
    message = refusal(*BUILD_IT)
    assert "node 'mine'" in message and "`graftwork check`" in message


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = QuantizeLinear(x, s)  y = DequantizeLinear(a, s)", "int8 instead of uint8"),
        ("y = com.microsoft.Pad(x, pads)", "which is another operator"),
        ("y = local.Relu(x)", "which is another operator"),
        ("y = ReduceL1 <noop_with_empty_axes = 1> (x)", "leave its input as it is"),
        ("y = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)", "last window"),
        ("y = RNN <hidden_size = 4, layout = 1> (x, w, w)", "layout=1"),
        ("y = Attention <left_window_size = 2> (q, k, k)", "left_window_size=2"),
        ("y = Attention <is_causal = 1> (q, k, k, , , , lengths)", "causal mask"),
    ],
)
def test_what_tensorrt_would_misread_is_not_built(tensorrt, nodes, cause):
    inputs = "float[1, 4, 4] x, float16[1, 2, 4, 64] q, float16[1, 2, 9, 64] k, int64[1] lengths"
    dtype = "float16" if "Attention" in nodes else "float"
    arrays = {"s": np.float32(0.1), "pads": np.zeros(6, np.int64), "w": normal(1, 4, 4)}
    text = f"g ({inputs}) => ({dtype}[] y) {{ {nodes} }}"
    path = save(build(text, '"": 25, "local": 1, "com.microsoft": 1', **arrays))
    assert tensorrt.call("builds", path.read_bytes())
    assert cause in refusal(*BUILD_IT)


def test_ports_that_tensorrt_changes_are_reported():
    save(build("g (double[4] d, float[4] x) => (double[4] y, float[4] x) { y = Neg(d) }"))
    warnings = " ".join(graftwork(*BUILD_IT)["warnings"])
    assert "'d' is float32 in the engine, not float64" in warnings and "'__x'" in warnings


def test_what_is_missing_is_named():
    layer()
    assert "`pip install tensorrt`" in refusal(*BUILD_IT, "--provider", "tensorrt")
    assert "'nowhere'" in refusal(*BUILD_IT[:-1], "nowhere")
    assert "provider tensorrt or" in refusal(*BUILD_IT, "--provider", "openvino", status=2)
    assert "not for a native engine" in refusal(*BUILD_IT, "--cache", "c", status=2)
    assert "engine build" in refusal("fold", "model.onnx", "-o", "out.engine", status=2)
    assert ".engine" in refusal("convert", "model.onnx", "-o", "o.onnx", "--fp16", status=2)
    graftwork(*BUILD_IT)
    assert "is a TensorRT engine" in refusal("inspect", "out.engine")


def test_what_needs_a_gpu_says_so():
    layer()
    graftwork(*BUILD_IT)
    hidden = {"env": {**os.environ, "CUDA_VISIBLE_DEVICES": ""}}
    for command in (
        [*BUILD_IT, "--refittable"],
        [*BUILD_IT, "--strip-weights"],
        [*BUILD_IT, "--verify"],
        ["run", "out.engine", *WITH_TENSORRT],
        ["run", "model.onnx", "--trt", "--onnxrt", *WITH_TENSORRT],
        ["compare", "model.onnx", "out.engine", *WITH_TENSORRT],
        ["engine", "refit", "out.engine", "--weights", "model.onnx", *WITH_TENSORRT],
    ):
        assert "needs an NVIDIA GPU" in refusal(*command, **hidden)
