"""Running and refitting engines. Each test runs on a stand-in, and on a GPU if there is one."""

import importlib.util
import os
import pickle
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import build, normal, run_model, save
from tests.support.programs import GRAFTWORK, WITH_STAND_IN, WITH_TENSORRT, graftwork, refusal

BUILD_IT = ["engine", "build", "model.onnx", "-o", "out.engine", *WITH_TENSORRT]
RUN_IT = ["run", "out.engine", *WITH_TENSORRT]
REFIT_IT = ["engine", "refit", "out.engine", *WITH_TENSORRT, "--weights"]
LAYERS = """g (float[n, 64] x) => (float[n, 64] y, float[n, 64] a) {
    a = MatMul(x, w)  b = Add(a, bias)  y = Tanh(b) }"""


@pytest.fixture
def stand_in(monkeypatch):
    for name, value in WITH_STAND_IN.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=["stand-in", "gpu"])
def device(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    elif not shutil.which("nvidia-smi"):
        pytest.skip("needs a GPU")


def layers(path="model.onnx", **weights):
    return save(build(LAYERS, **{"w": normal(64, 64) / 8, "bias": normal(64), **weights}), path)


def assert_runs_like(model, tolerance=1e-4, **inputs):
    np.savez("inputs.npz", **inputs)
    graftwork(*RUN_IT, "--load-inputs", "inputs.npz", "--save-outputs", "got.npz")
    np.testing.assert_allclose(
        np.load("got.npz")["y"], run_model(model, **inputs)[0], atol=tolerance
    )


def test_run_and_compare_take_an_engine(device):
    layers()
    assert graftwork(*BUILD_IT, "--max-batch-size", 5, "--verify")["verified"]["runs"] >= 1
    assert_runs_like("model.onnx", x=normal(3, 64))
    report = graftwork(*RUN_IT, "--iterations", 3, "--outputs", "a")
    assert [(each["name"], each["shape"]) for each in report["outputs"]] == [("a", [5, 64])]
    assert "built for [1, 64] to [5, 64]" in refusal(*RUN_IT, "--input-shapes", "x:[6,64]")
    for pair in (["model.onnx", "out.engine"], ["out.engine", "model.onnx"]):
        assert graftwork("compare", *pair, *WITH_TENSORRT, "--atol", 1e-4)["matches"]
    other = layers("other.onnx", bias=normal(64) + 1)
    assert "first in 'y'" in refusal("compare", other, "out.engine", *WITH_TENSORRT, "--atol", 1e-4)


def test_polygraphys_run_compares_the_two_runtimes(device):
    both = ["run", layers(), "--trt", "--onnxrt", *WITH_TENSORRT, "--input-shapes", "x:[7,64]"]
    report = graftwork(*both, "--atol", 1e-4, "--outputs", "b", "y")
    assert report["matches"] and "tensorrt" in report
    assert [(each["name"], each["shape"][0]) for each in report["tensors"]] == [("b", 7), ("y", 7)]
    assert "mismatch" in refusal(*both, "--fp16")


def test_a_shape_tensor_is_fed_its_optimal_values(device):
    save(build("g (float[12] x, int64[2] s) => (float[?, ?] y) { y = Reshape(x, s) }"))
    sizes = [word for end in ("min", "max") for word in (f"--trt-{end}-shapes", "s:[3,4]")]
    graftwork(*BUILD_IT, *sizes, "--verify")
    assert graftwork(*RUN_IT)["outputs"][0]["shape"] == [3, 4]


def test_each_of_the_models_own_profiles_is_used(device):
    model = build(LAYERS, w=normal(64, 64) / 8, bias=normal(64))
    ranges = [
        f'[{{"input": "x", "shape_tensor": false, "min": [{n}, 64], "opt": [{n}, 64], '
        f'"max": [{2 * n}, 64]}}]'
        for n in (1, 10)
    ]
    stored = f'{{"version": 1, "profiles": [{", ".join(ranges)}]}}'
    model.metadata_props.add(key="graftwork.profiles", value=stored)
    save(model)
    assert graftwork(*BUILD_IT)["profiles"] == 2
    for batch in (2, 15):
        assert_runs_like("model.onnx", x=normal(batch, 64))
    refusal(*RUN_IT, "--input-shapes", "x:[5,64]")


@pytest.mark.parametrize("flags", ["--refittable", "--strip-weights", "--refittable --fp16"])
def test_proxy_weights_end_to_end(device, flags):
    real, half = layers("real.onnx"), ["--fp16"] * ("fp16" in flags)
    graftwork("strip", real, "-o", "model.onnx")
    graftwork(*BUILD_IT, "--max-batch-size", 4, *flags.split())
    refusal("compare", real, "out.engine", *WITH_TENSORRT, "--atol", 0.02)
    if half:
        assert "give --fp16, as for the build" in refusal(*REFIT_IT, real)
    assert graftwork(*REFIT_IT, real, *half)["refitted_weights"] == 2
    assert_runs_like(real, 0.02 if half else 1e-4, x=normal(2, 64))


def test_refit_names_each_weight_that_is_missing_or_does_not_fit(device):
    layers()
    graftwork(*BUILD_IT, "--max-batch-size", 4)
    assert "was not built to be refitted" in refusal(*REFIT_IT, "model.onnx")
    graftwork(*BUILD_IT, "--max-batch-size", 4, "--refittable")
    before = Path("out.engine").read_bytes()
    save(build(LAYERS.replace("bias", "offset"), w=normal(64, 64), offset=normal(64)), "a.onnx")
    assert "a.onnx: lacks 1 weight that the engine needs: 'bias'" in refusal(*REFIT_IT, "a.onnx")
    assert "weight 'bias': has 1 values" in refusal(*REFIT_IT, layers("b.onnx", bias=normal(1)))
    graftwork("strip", "model.onnx", "-o", "c.onnx")
    assert "'w'" in refusal(*REFIT_IT, "c.onnx")
    assert "destroy" in refusal(*REFIT_IT, Path("model.onnx").rename("m"), "-o", "m", status=2)
    assert Path("out.engine").read_bytes() == before


def test_functions_that_share_a_name_keep_their_own_bodies(device):
    text = """g (float[4] x) => (float[4] y) { a = local.F(x)  y = trt.F(a) }
        <domain: "local", opset_import: ["": 21]> F (p) => (q) { q = Tanh(p) }
        <domain: "trt", opset_import: ["": 21]> F (p) => (q) { q = Exp(p) }"""
    save(build(text))
    graftwork(*BUILD_IT)
    assert_runs_like("model.onnx", x=normal(4))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", set()),
        ("--tf32 --sparse-weights", {"TF32", "SPARSE_WEIGHTS"}),
        ("--refittable", {"REFIT"}),
        ("--strip-plan", {"REFIT", "STRIP_PLAN"}),
    ],
)
def test_the_builder_gets_just_the_flags_that_were_asked_for(stand_in, flags, expected):
    layers()
    graftwork(*BUILD_IT, "--max-batch-size", 2, "--workspace", "1G", *flags.split())
    assert pickle.loads(Path("out.engine").read_bytes()[8:])[2:] == (expected, 2**30)


def test_plain_tensorrt_builds_only_on_and_for_its_gpu(stand_in, monkeypatch):
    layers()
    assert "only for the GPU" in refusal(*BUILD_IT, "--compute-capability", "8.9")
    monkeypatch.delenv("STAND_IN_GPU")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "unlike the provider tensorrt-rtx, needs an NVIDIA GPU" in refusal(*BUILD_IT)


@pytest.mark.parametrize(
    ("step", "named"), [("parse", "parsing the model"), ("run", "running the engine")]
)
def test_a_crash_names_its_step(stand_in, monkeypatch, step, named):
    layers()
    monkeypatch.setenv("STAND_IN_CRASH", step)
    assert f"crashed while {named}" in refusal(*BUILD_IT, "--max-batch-size", 2, "--verify")
    assert list(Path().iterdir()) == [Path("model.onnx")]


def test_a_killed_build_leaves_no_worker_and_the_next_one_clears_its_files(stand_in):
    layers()
    command = [GRAFTWORK, *BUILD_IT, "--max-batch-size", "2"]
    with subprocess.Popen(command, env={**os.environ, "STAND_IN_HANG": "build"}) as program:
        while not (Path("hanging").exists() and Path("hanging").read_text()):
            assert program.poll() is None
            time.sleep(0.05)
        program.send_signal(signal.SIGKILL)
    status = Path("/proc", Path("hanging").read_text(), "cmdline")
    deadline = time.monotonic() + 20
    while status.exists() and status.read_bytes():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    graftwork(*command[1:])
    assert sorted(map(str, Path().iterdir())) == ["hanging", "model.onnx", "out.engine"]


def test_the_stand_in_has_only_what_tensorrt_has():
    spec = importlib.util.spec_from_file_location(
        "stand_in", Path(WITH_STAND_IN["PYTHONPATH"], "tensorrt.py")
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    for name in ("Runtime", "ICudaEngine", "IExecutionContext", "Refitter", "OnnxParserRefitter"):
        members = {each for each in vars(getattr(module, name)) if not each.startswith("_")}
        assert members and members <= set(dir(getattr(module.real, name)))
