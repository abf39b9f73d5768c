"""Quantizing ONNX models from samples."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.quantize import papers
from tests.quantize.graphs import (
    NETWORKS,
    distance,
    error_of,
    kernels,
    operators,
    precisions,
    product,
    quantize,
    random,
    reasons,
    transformer_block,
    weight,
)
from tests.support import pruning
from tests.support.calibration import correlated
from tests.support.models import build, is_two_four, load_arrays, run_model, save
from tests.support.programs import GRAFTWORK, bytes_read_by, graftwork, measure, refusal

FLOAT_KERNELS = {"Conv", "FusedConv", "MatMul", "FusedMatMul", "Gemm", "FusedGemm"}


@pytest.mark.parametrize("sizes", ["n, 5", "4, 5"])
def test_products_get_integer_kernels_and_the_reported_error_is_the_runtime_s(sizes):
    held_out = random(4, 5, 128, seed=1)
    np.savez("held.npz", x=held_out)
    report = quantize(
        transformer_block(sizes), "w8a8", "--held-out", "held.npz", x=random(64, 5, 128)
    )
    assert kernels()["MatMulIntegerToFloat"] == 4 and not FLOAT_KERNELS & set(kernels())
    assert report["output_error"] == pytest.approx(error_of(x=held_out), 0.05)
    assert report["output_error"] < 0.02


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "mse", "gptq"])
def test_a_residual_network_stays_in_integers(method):
    make, shape = NETWORKS["residual"]
    report = quantize(make(), "w8a8", "--method", method, x=random(40, *shape))
    ran = kernels()
    assert (ran["QLinearConv"], ran["QLinearAdd"], ran["QuantizeLinear"]) == (4, 1, 1)
    assert not FLOAT_KERNELS & set(ran) and method in report["methods"]
    assert (report["samples"], report["held_out_samples"]) == (32, 8)
    assert error_of(x=random(4, *shape, seed=1)) < 0.05


def test_smoothing_tames_outliers_and_goes_into_the_norm():
    x = random(80, 5, 128)
    plain = quantize(transformer_block(), "w8a8", "--smoothing", 0, x=x)
    smooth = quantize(transformer_block(), "w8a8", "--targets", "wq", "wk", x=x)
    assert "smoothquant" in smooth["methods"] and "smoothquant" not in plain["methods"]
    assert operators()["Mul"] == operators("model.onnx")["Mul"]
    errors = [{e["name"]: e["relative_error"] for e in r["quantized"]} for r in (plain, smooth)]
    assert errors[1]["wq"] < errors[0]["wq"] / 4
    assert smooth["output_error"] < plain["output_error"] / 3


def input_range():
    arrays = load_arrays("out.onnx")
    step, zero = float(arrays["x_scale"]), int(arrays["x_zero_point"])
    return -zero * step, (255 - zero) * step


@pytest.mark.parametrize("method", ["minmax", "percentile", "mse", "entropy"])
def test_a_range_is_what_its_method_asks_for(method):
    x = np.abs(np.random.default_rng(0).laplace(size=(4096, 256))).astype(np.float32)
    flags = ["--method", method, "--smoothing", 0, "--batch-size", 512, "--held-out", "samples.npz"]
    quantize(product(weight(256, 8)), "w8a8", *flags, x=x)
    low, high = input_range()

    def loss(top):
        return np.mean((np.round(np.minimum(x, top) / top * 255) * top / 255 - x) ** 2)

    assert low == 0
    if method == "minmax":
        assert high == pytest.approx(x.max(), 1e-6)
    elif method == "percentile":
        assert high == pytest.approx(np.percentile(x, 99.9995), 0.01)
    elif method == "mse":
        assert loss(high) <= 1.01 * min(map(loss, np.linspace(8, x.max(), 30)))
    else:
        assert high < x.max() and loss(high) <= 1.01 * loss(x.max())


@pytest.mark.parametrize("method", ["gptq", "awq"])
def test_one_layer_is_as_good_as_its_paper(method):
    dense, x = random(48, 256), correlated(1024, 256) * np.geomspace(0.2, 5, 256, dtype=np.float32)
    flags = ["--method", method, "--held-out", "samples.npz", "--batch-size", 256]
    quantize(product(dense.T.copy()), "w4a16-asym", *flags, x=x)
    ours = pruning.layer_error(
        dense, run_model("out.onnx", x=np.eye(256, dtype=np.float32))[0].T, x
    )
    theirs = pruning.layer_error(dense, getattr(papers, method)(dense, x, 32), x)
    assert ours <= 1.02 * theirs < 0.9 * pruning.layer_error(dense, papers.nearest(dense, 32), x)


@pytest.mark.parametrize("scheme", ["w4a16", "w8a8 --method gptq", "w4a16 --method awq"])
@pytest.mark.parametrize("method", ["sparsegpt", "wanda"])
def test_pruning_and_rounding_in_one_pipeline(scheme, method):
    dense, x = random(32, 128), correlated(512, 128)
    np.savez("samples.npz", x=x)
    steps = [f"prune --method {method}", f"quantize --scheme {scheme}"]
    flags = [word for step in steps for word in ("--step", f"{step} --calibration samples.npz")]
    report = graftwork("pipeline", save(product(dense.T.copy())), "-o", "out.onnx", *flags)
    is_joined = method == "sparsegpt" and "awq" not in scheme
    assert ("joined_next_step" in report["steps"][0]) == is_joined
    assert len(report["steps"][is_joined]["pruned"]) == 1
    assert is_two_four(run_model("out.onnx", x=np.eye(128, dtype=np.float32))[0].round(4), 0)
    assert error_of(x=x) < 1.2 * pruning.layer_error(dense, getattr(pruning, method)(dense, x), x)


def test_a_shared_sweep_also_prunes_what_is_not_quantized():
    np.savez("samples.npz", x=random(40, 5, 128))
    steps = ["prune --method sparsegpt --exclude wk", "quantize --scheme w4a16 --ignore wo"]
    flags = [word for step in steps for word in ("--step", f"{step} --calibration samples.npz")]
    report = graftwork("pipeline", save(transformer_block()), "-o", "out.onnx", *flags)
    true_error = error_of(x=random(40, 5, 128)[32:])
    assert report["steps"][-1]["output_error"] == pytest.approx(true_error, 0.01)
    graftwork("dequantize", "out.onnx", "-o", "float.onnx")
    arrays = load_arrays("float.onnx")
    assert [is_two_four(arrays[name], 0) for name in ("wq", "wk", "wo")] == [True, False, True]


def tied(rows, width):
    text = f"""g (int64[n, 40] tokens) => (float[n, 40, {rows}] y) {{
        x = Gather(table, tokens)  h = Mul(x, gain)
        head = Transpose(table)  y = MatMul(h, head) }}"""
    gain = np.float32(np.geomspace(0.1, 30, width))
    samples = np.random.default_rng(0).integers(0, rows, (20, 40))
    return build(text, '"": 17', table=random(rows, width), gain=gain), samples


def test_a_table_with_its_head_s_codes_reports_their_error():
    model, samples = tied(300, 64)
    errors = {
        each["op"]: each["relative_error"]
        for each in quantize(model, "w4a16", tokens=samples)["quantized"]
    }
    graftwork("dequantize", "out.onnx", "-o", "float.onnx")
    actual, expected = (load_arrays(name)["table"] for name in ("float.onnx", "model.onnx"))
    assert errors["Gather"] == pytest.approx(
        distance(actual if len(actual) == 300 else actual.T, expected), 0.01
    )


def test_smoothing_a_tied_head_reads_it_in_order():
    model, samples = tied(4096, 256)
    np.savez("samples.npz", tokens=samples)
    flags = ["--scheme", "w8a8", "--smoothing", 0.5, "--calibration", "samples.npz"]
    _bytes, calls = bytes_read_by([GRAFTWORK, "quantize", save(model), "-o", "out.onnx", *flags])
    assert calls < 20_000


def test_a_layer_s_error_counts_the_inputs_that_the_runtime_rounds():
    outliers = np.float32(np.where(np.arange(128) % 32 == 0, 100, 1))
    x = random(80, 128) * outliers
    report = quantize(product(random(128, 64) / outliers[:, None]), "w8a16", x=x)
    assert report["quantized"][0]["relative_error"] == pytest.approx(error_of(x=x), 0.3)


CHAIN = """g (float[n, 64] x) => (float[n, 64] y) {
    a = MatMul(x, first)  b = Add(a, spike)  c = MatMul(b, touchy)  y = MatMul(c, last) }"""


def chain():
    """The middle layer gets one huge channel, which it ignores."""
    touchy, spike = weight(64, 64, seed=1), np.zeros(64, np.float32)
    touchy[0], spike[0] = 0, 300
    return build(
        CHAIN, first=weight(64, 64), touchy=touchy, last=weight(64, 64, seed=2), spike=spike
    )


def test_a_budget_spares_the_sensitive_layer_and_the_drawing_shows_it():
    x = random(100, 64)
    assert quantize(chain(), "w8a8", x=x)["output_error"] > 0.1
    report = quantize(chain(), "w8a8", "--max-error", 0.05, x=x)
    assert list(reasons(report)) == ["touchy"] and set(precisions(report)) == {"first", "last"}
    assert error_of(x=x[80:]) == pytest.approx(report["output_error"], 0.01)
    assert report["output_error"] <= 0.05
    graftwork("draw", "out.onnx", "-o", "out.dot")
    drawing = Path("out.dot").read_text()
    assert drawing.count("\\nw8a8\\nerror ") == 2 and drawing.count('\\nfloat32"') == 1


def test_a_budget_gives_4_bit_layers_8_bits_first():
    model, x = transformer_block(), random(40, 5, 128)
    error = quantize(model, "w4a16", x=x)["output_error"]
    report = quantize(model, "w4a16", "--max-error", 0.8 * error, x=x)
    assert set(precisions(report).values()) == {"w4a16/32", "w8a16/32"} and not report["left_dense"]
    assert error_of(x=x[32:]) <= 0.801 * error
    flags = ["--scheme", "w4a16", "--calibration", "samples.npz", "--max-error", 1e-6]
    assert "no layer can be" in refusal("quantize", "model.onnx", "-o", "none.onnx", *flags)


def test_a_result_that_is_not_finite_is_not_written():
    text = "g (float[n, 64] x) => (float[n, 8] y) { h = MatMul(x, w)  y = Log(h) }"
    x = np.abs(random(40, 64))
    x[:, 0], x[::2, 1:] = 1000, 0
    x[::2, :2] = 0, 0.01
    np.savez("samples.npz", x=x)
    path = save(build(text, w=np.abs(random(64, 8))))
    flags = ["--scheme", "w8a8", "--calibration", "samples.npz"]
    assert "not finite" in refusal("quantize", path, "-o", "out.onnx", *flags)
    assert not Path("out.onnx").exists()


NESTED = """g (float[n, 64] x) => (float[n, 64] y, float[3, n, 64] all) {
    y, all = Loop(three, , x) <body = step (int64 i, bool go, float[n, 64] h) =>
            (bool more, float[n, 64] next, float[n, 64] each) {
        more = Identity(go)  is_first = Less(i, one)  never = Less(three, i)
        a = If(is_first) <then_branch = t () => (float[n, 64] u) { s = Abs(h)  u = MatMul(s, w0) },
                          else_branch = e () => (float[n, 64] v) { v = Neg(h) }>
        b = If(never) <then_branch = t () => (float[n, 64] p) {
                r = Abs(a)  p = MatMul(r, unreached) },
                       else_branch = e () => (float[n, 64] q) { q = Tanh(a) }>
        next = Scan(b) <num_scan_inputs = 1, scan_output_axes = [0],
                        body = row (float[64] one_row) => (float[64] z) { z = MatMul(one_row, w1) }>
        each = MatMul(next, w2) }> }"""


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt"])
def test_ranges_are_measured_inside_subgraphs(target):
    matrices = {
        name: weight(64, 64, seed=seed) for seed, name in enumerate(["w0", "w1", "w2", "unreached"])
    }
    model = build(NESTED, three=np.int64(3), one=np.int64(1), **matrices)
    report = quantize(model, "w8a8", "--target", target, x=random(80, 64))
    assert set(precisions(report)) == {"w0", "w1", "w2"}
    assert "do not reach it" in reasons(report)["unreached"]
    assert error_of(x=random(4, 64, seed=1)) < 0.06


@pytest.mark.parametrize("is_turned", [False, True])
def test_padding_does_not_widen_a_range(is_turned):
    """Turned, the padding no longer lies where the mask has it."""
    order = [1, 0, 2] if is_turned else [0, 1, 2]
    text = f"""g (float[n, 6, 64] given, int64[n, 6] attention_mask) => (float[a, b, 8] y) {{
        x = Transpose <perm = {order}> (given)  y = MatMul(x, w) }}"""
    mask = np.arange(6) < np.random.default_rng(0).integers(2, 7, (40, 1))
    given = np.where(mask[..., None], random(40, 6, 64), 1000).astype(np.float32)
    quantize(
        build(text, w=weight(64, 8)), "w8a8", given=given, attention_mask=mask.astype(np.int64)
    )
    assert input_range()[1] == pytest.approx(given[:32][mask[:32]].max(), 0.01)


def test_a_large_bias_beside_tiny_weights_survives():
    text = "g (float[n, 8, 4, 4] x) => (float[n, 2, 4, 4] y) { y = Conv(x, w, b) }"
    kernel = random(2, 8, 1, 1) * np.float32([1e-9, 0.3])[:, None, None, None]
    quantize(build(text, w=kernel, b=np.float32([3, 0])), "w8a8", x=random(20, 8, 4, 4))
    assert run_model("out.onnx", x=random(1, 8, 4, 4))[0][0, 0] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("scheme", ["w4a16", "w8a8", "w8a8 --calibration samples.npz"])
@pytest.mark.parametrize("casts_first", [True, False])
def test_cast_goes_before_or_after(network, scheme, casts_first):
    make, shape = NETWORKS[network]
    np.savez("samples.npz", x=random(80, *shape))
    steps = [["--step", "cast --to fp16"], ["--step", f"quantize --scheme {scheme}"]]
    first, second = steps if casts_first else steps[::-1]
    graftwork("pipeline", save(make()), "-o", "out.onnx", *first, *second)
    assert error_of(x=random(4, *shape, seed=1)) < (0.05 if "samples" in scheme else 0.3)
    if "samples" in scheme:
        assert not FLOAT_KERNELS & set(kernels())


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        ({"z": random(8, 64)}, "no such input"),
        ({"x": random(8, 63)}, "its samples are float32 [8, 63]"),
        ({"x": random(8, 64) * np.float32(np.inf)}, "infinite values among its samples"),
        ({"x": random(1, 64)}, "nothing to hold out"),
    ],
)
def test_bad_samples(samples, words):
    np.savez("samples.npz", **samples)
    command = ["quantize", save(product(weight(64, 8))), "-o", "out.onnx", "--scheme", "w8a8"]
    assert words in refusal(
        *command, "--calibration", "samples.npz", status=2 if "hold" in words else 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_memory_does_not_follow_the_samples(write):
    path, peaks = save(product(weight(4096, 8))), []
    for count in (1000, 10_000):
        write("samples.npz", x=np.resize(random(3, 4096), (count, 4096)))
        flags = ["--scheme", "w8a8", "--calibration", "samples.npz", "--batch-size", 100]
        peaks.append(measure([GRAFTWORK, "quantize", path, "-o", "out.onnx", *flags]).peak_mib)
    assert Path("out.onnx").exists() and peaks[1] < peaks[0] + 16


ON_AVX2 = """
import sys, numpy, onnxruntime
for name in sys.argv[1:]:
    session = onnxruntime.InferenceSession(name)
    numpy.savez(name, *session.run(None, dict(numpy.load("worst.npz"))))"""


@pytest.mark.slow
def test_nothing_saturates_on_avx2():
    """All weights are large and of one sign, and each input gets the largest code."""
    if not shutil.which("qemu-x86_64"):
        assert not os.environ.get("CI")
        pytest.skip("needs qemu-user")
    text = """g (float[n, 32, 6, 6] x) => (float[n, 16, 6, 6] wide, float[n, 16, 5, 5] odd,
                                           float[n, 16] y) {
        wide = Conv(x, point)  three = Slice(x, zero, count, one)  odd = Conv(three, stem)
        flat = Flatten(x)  y = MatMul(flat, w) }"""
    shapes = {"point": (16, 32, 1, 1), "stem": (16, 3, 2, 2), "w": (1152, 16)}
    weights = {name: 4 + random(*shape) / 4 for name, shape in shapes.items()}
    lists = {name: np.array([n]) for name, n in (("zero", 0), ("count", 3), ("one", 1))}
    path, worst = save(build(text, **weights, **lists)), np.ones((2, 32, 6, 6), np.float32)
    np.savez("worst.npz", x=worst)
    x = np.concatenate([worst, np.random.default_rng(0).random((38, 32, 6, 6), np.float32)])
    quantize(path, "w8a8", "--method", "minmax", output="static.onnx", x=x)
    quantize(path, "w8a8", "--method", "minmax", "gptq", output="gptq.onnx", x=x)
    quantize(path, "w8a8", output="dynamic.onnx")
    quantize(path, "w8a16", output="blocks.onnx")
    control = onnx.load("dynamic.onnx")
    (codes,) = (each for each in control.graph.initializer if each.name == "w_quantized")
    codes.raw_data = bytes([127]) * len(codes.raw_data)
    names = ["static.onnx", "gptq.onnx", "dynamic.onnx", "blocks.onnx", save(control, "full.onnx")]
    subprocess.run(
        ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", ON_AVX2, *names],
        check=True,
        capture_output=True,
    )
    expected = run_model(path, x=worst)
    for name in names[:-1]:
        assert max(map(distance, np.load(f"{name}.npz").values(), expected)) < 0.01, name
    assert distance(np.load("full.onnx.npz")["arr_2"] / 2, expected[2]) > 0.3
