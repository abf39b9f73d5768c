"""Pruning from sample inputs, against the papers' algorithms in NumPy."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import transformers

from tests.support import pruning, real_models
from tests.support.calibration import assert_like_the_paper, correlated, prune
from tests.support.checkpoints import TWO_FOUR, load
from tests.support.models import build, by_name, is_two_four, load_arrays, normal, run_model, save
from tests.support.programs import BUILD, GRAFTWORK, graftwork, measure, refusal

pytestmark = pytest.mark.slow

METHODS = pytest.mark.parametrize("method", ["magnitude", "wanda", "sparsegpt"])


@METHODS
@pytest.mark.parametrize(
    ("nodes", "as_stored", "sums_rows"),
    [
        ("y = MatMul(x, w)", np.transpose, False),
        ("t = Transpose(w)  y = MatMul(x, t)", np.asarray, False),
        ("y = Gemm <transB = 1> (x, w)", np.asarray, False),
        ("u = Transpose(x)  y = Gemm <transA = 1, transB = 1> (u, w)", np.asarray, False),
        ("u = Transpose(x)  y = MatMul(w, u)", np.asarray, True),
        (
            "s = Constant <value_ints = [24, 300]> ()  r = Reshape(w, s) "
            "u = Transpose(x)  y = Gemm(r, u)",
            np.ravel,
            True,
        ),
    ],
)
def test_a_matrix_product(method, nodes, as_stored, sums_rows):
    dense, x = normal(24, 300), correlated(500, 300)
    model = build(
        f"g (float[n, 300] x) => (float[{'24, n' if sums_rows else 'n, 24'}] y) {{ {nodes} }}",
        w=as_stored(dense),
    )
    report, arrays = prune(model, method, "--batch-size", 64, x=x)
    sparse = arrays["w"].T if as_stored is np.transpose else arrays["w"].reshape(24, 300)
    assert_like_the_paper(method, dense, sparse, x, report["pruned"][0]["error"])
    assert (report["samples"], report["sparse_share"]) == (500, 1)


@pytest.mark.parametrize("method", ["wanda", "sparsegpt"])
@pytest.mark.parametrize(
    ("kernel", "groups", "settings"),
    [
        ([3, 2], 1, "pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2]"),
        ([3, 3], 2, 'auto_pad = "SAME_LOWER", strides = [2, 2]'),
        ([4], 4, 'auto_pad = "SAME_UPPER"'),
        ([2, 1, 2], 1, 'auto_pad = "VALID"'),
    ],
)
def test_a_convolution(method, kernel, groups, settings):
    width, free = 16 // groups, ", ?" * len(kernel)
    x = np.moveaxis(correlated(10, *[8, 7, 3][: len(kernel)], 16), -1, 1).cumsum(2)

    def convolution(weight):
        return build(
            f"g (float[n, 16{free}] x) => (float[n, ?{free}] y) "
            f"{{ y = Conv <group = {groups}, {settings}> (x, w) }}",
            w=weight,
        )

    def as_matrix(weight):
        return np.moveaxis(weight, 1, -1).reshape(groups, len(weight) // groups, -1)

    # With each feature as a filter, ONNX Runtime itself gives the patches.
    features = width * int(np.prod(kernel))
    picker = np.moveaxis(
        np.tile(np.eye(features, dtype=np.float32), (groups, 1)).reshape(-1, *kernel, width), -1, 1
    )
    (picked,) = run_model(save(convolution(picker)), x=x)
    patches = np.moveaxis(picked, 1, 0).reshape(groups, features, -1)
    dense = normal(32, width, *kernel)
    sparse = prune(convolution(dense), method, x=x)[1]["w"]
    assert is_two_four(sparse, 1)
    for before, after, seen in zip(as_matrix(dense), as_matrix(sparse), patches, strict=True):
        assert_like_the_paper(method, before, after, seen.T)


def mlp(second=None):
    text = """g (float[n, 32] x) => (float[n, 32] y) {
        h = MatMul(x, a)  r = Relu(h)  pieces = SplitToSequence <axis = 1> (x)  o = MatMul(r, b)
        same = ConcatFromSequence <axis = 1> (pieces)  s = Add(o, same)  y = MatMul(s, c) }"""
    return build(
        text,
        a=normal(32, 64) / 8,
        b=normal(64, 32) / 8 if second is None else second,
        c=normal(32, 32),
    )


def test_later_layers_see_the_pruned_earlier_ones():
    x = correlated(200, 32)
    report, new = prune(mlp(), "sparsegpt", x=x)
    hidden, errors = np.maximum(x @ new["a"], 0), by_name(report["pruned"])
    assert_like_the_paper(
        "sparsegpt", normal(64, 32).T / 8, new["b"].T, hidden, errors["b"]["error"]
    )
    assert_like_the_paper(
        "sparsegpt", normal(32, 32).T, new["c"].T, hidden @ new["b"] + x, errors["c"]["error"]
    )


def test_a_folder_of_files_with_other_lengths_and_a_fixed_batch():
    model = build(
        "g (float[2, length, 16] x) => (float[2, length, 8] y) { y = MatMul(x, w) }",
        w=normal(16, 8),
    )
    Path("set").mkdir()
    np.savez("set/a.npz", x=correlated(5, 9, 16))
    np.savez_compressed("set/B.NPZ", x=correlated(2, 30, 16))
    Path("set/B.NPZ.npz").rename("set/B.NPZ")
    report = graftwork(
        "prune", save(model), "-o", "out.onnx", "--method", "wanda", "--calibration", "set"
    )
    used = np.concatenate(
        [correlated(5, 9, 16)[:4].reshape(-1, 16), correlated(2, 30, 16).reshape(-1, 16)]
    )
    assert_like_the_paper(
        "wanda", normal(16, 8).T, load_arrays("out.onnx")["w"].T, used, report["pruned"][0]["error"]
    )
    assert "1 sample did not fill" in report["warnings"][0]


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_dead_channels_and_singular_statistics(scale):
    x = np.tile(correlated(3, 16), (1, 2)) * np.float32(scale)
    x[:, :7] = 0
    model = build("g (float[n, 32] x) => (float[n, 8] y) { y = MatMul(x, w) }", w=normal(32, 8))
    report, arrays = prune(model, "sparsegpt", x=x)
    assert is_two_four(arrays["w"], 0)
    assert report["pruned"][0]["error"] < 0.05
    assert np.count_nonzero(arrays["w"]) == 32 * 8 / 2  # What the samples never reach is kept.
    report, arrays = prune(model, "sparsegpt", x=0 * x)
    assert "by magnitude" in report["warnings"][0]
    np.testing.assert_array_equal(arrays["w"].T, pruning.magnitude(normal(32, 8).T, None))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision(precision):
    model = build(
        "g (float[n, 32] x) => (float[n, 32] y) { h = MatMul(x, a)  y = MatMul(h, b) }",
        a=normal(32, 16),
        b=normal(16, 32),
    )
    graftwork("cast", save(model), "-o", "half.onnx", "--to", precision)
    half, full = (
        prune(path, "sparsegpt", x=correlated(99, 32))[0]["pruned"]
        for path in (Path("half.onnx"), model)
    )
    assert [each["error"] for each in half] == pytest.approx(
        [each["error"] for each in full], rel=0.1
    )


def test_max_error_leaves_the_most_sensitive_layers_dense():
    x = correlated(100, 32)
    model = mlp(second=normal(64, 32) / 800)  # What goes through a and b hardly counts.
    report, arrays = prune(model, "sparsegpt", "--max-error", 0.01, x=x)
    assert [(each["name"], each["obstacle"]) for each in report["skipped"]] == [
        ("c", "too_sensitive")
    ]
    np.testing.assert_array_equal(arrays["c"], normal(32, 32))
    (expected,), (actual,) = (run_model(path, x=x[80:]) for path in ("model.onnx", "out.onnx"))
    assert (
        0
        < report["output_error"]
        == pytest.approx(np.linalg.norm(actual - expected) / np.linalg.norm(expected), rel=1e-2)
    )
    assert (report["samples"], report["held_out_samples"], report["sparse_share"]) == (80, 20, 0.8)
    assert not prune(model, "wanda", "--max-error", 0, x=x)[0]["pruned"]
    assert not prune(model, "wanda", "--max-error", 9, "--held-out", "samples.npz", x=x)[0][
        "skipped"
    ]


def test_weights_that_calibration_cannot_reach_stay_dense():
    text = """g (float[n, 8] x) => (float[n, 8] y) {
        h = Einsum <equation = "ni,io->no"> (x, a)  f = local.Layer(h, b)  y = MatMul(f, c) }
        <domain: "local", opset_import: ["": 21]> Layer (x, w) => (y) { y = MatMul(x, w) }"""
    report, arrays = prune(
        build(text, a=normal(8, 8), b=normal(8, 8), c=normal(8, 8)), "wanda", x=normal(9, 8)
    )
    assert {each["name"]: each["obstacle"] for each in report["skipped"]} == {
        "a": "not_calibrated",
        "b": "not_calibrated",
    }
    assert [is_two_four(arrays[name], 0) for name in "abc"] == [False, False, True]


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        ({"ix": normal(4, 8), "mask": normal(4)}, "input 'ix': is among the samples, but"),
        ({"x": normal(4, 8)}, "input 'mask': has no array"),
        (
            {"x": normal(4, 9), "mask": normal(4)},
            "input 'x': is float32 [n, 8], but its samples are float32 [4, 9]",
        ),
        (
            {"x": normal(4, 8), "mask": np.ones(4)},
            "input 'mask': is float32 [n], but its samples are float64",
        ),
        ({"x": normal(4, 8), "mask": normal(3)}, "input 'mask': has 3 samples, but 'x' has 4"),
        ({"x": normal(4, 8), "mask": np.float32([1, np.nan, 1, 1])}, "input 'mask': has 1 NaN"),
        ({"x": normal(0, 8), "mask": normal(0)}, "do not fill one batch"),
        ({"x": normal(4, 8), "mask": normal(4)}, "gets NaN, infinite or huge values"),
    ],
)
def test_bad_samples(samples, words):
    model = build(
        "g (float[n, 8] x, float[n] mask) => (float[n, 8] y) { r = Sqrt(x)  y = MatMul(r, w) }",
        w=normal(8, 8),
    )
    np.savez("samples.npz", **samples)
    assert words in refusal(
        "prune", save(model), "-o", "out.onnx", "--method", "wanda", "--calibration", "samples.npz"
    )
    assert not Path("out.onnx").exists()


def test_flags_that_do_not_go_together():
    command = ["prune", save(mlp()), "-o", "out.onnx"]
    assert "need --calibration" in refusal(*command, "--method", "wanda", status=2)
    assert "not built from a checkpoint" in refusal(*command, "--save-checkpoint", "out")


def test_memory_follows_one_layer_and_not_the_model_or_the_samples():
    def peak(layers, samples):
        nodes = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(layers))
        weights = {f"w{n}": normal(1024, 1024) / 32 for n in range(layers)}
        save(build(f"g (float[n, 1024] x0) => (float[n, 1024] x{layers}) {{ {nodes} }}", **weights))
        np.savez("samples.npz", x0=normal(samples, 1024))
        result = measure(
            [
                GRAFTWORK,
                "prune",
                "model.onnx",
                "-o",
                "out.onnx",
                "--method",
                "wanda",
                "--calibration",
                "samples.npz",
                "--batch-size",
                64,
            ]
        )
        assert result.status == 0, result.errors
        return result.peak_mib

    assert peak(30, 1024) < peak(3, 64) + 30


def test_a_trained_layer_of_minilm():
    model = onnx.load(real_models.minilm("model"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        real_models.download_folder(
            "Xenova/all-MiniLM-L6-v2", "tokenizer_config.json", "config.json", "tokenizer.json"
        )
    )
    words = (Path(__file__).parents[2] / "LICENSE").read_text().split()
    texts = [" ".join(words[start : start + 10 + start // 30]) for start in range(0, 1440, 60)]
    samples = dict(
        tokenizer(texts, max_length=48, truncation=True, padding=True, return_tensors="np")
    )
    layer = next(
        node for node in model.graph.node if node.name.endswith("layer.3/output/dense/MatMul")
    )
    model.graph.output.add(name=layer.input[0])
    x = run_model(save(model, "probed.onnx"), **samples)[-1][samples["attention_mask"] == 1]
    dense = load_arrays("probed.onnx")[layer.input[1]].T
    for method in ("wanda", "sparsegpt"):
        arrays = prune(real_models.minilm("model"), method, "--include", layer.input[1], **samples)[
            1
        ]
        assert_like_the_paper(method, dense, arrays[layer.input[1]].T, x)


def test_a_checkpoint_comes_back_ready_to_compress():
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained("llama")
    subprocess.run([BUILD / "examples" / "llama", "llama", "llama.onnx"], check=True)
    tokens = np.random.default_rng(0).integers(0, 64, (16, 20))
    _, arrays = prune(
        Path("llama.onnx"), "sparsegpt", "--save-checkpoint", "pruned", input_ids=tokens
    )
    assert sorted(load("pruned")) == sorted(load("llama"))
    assert all(
        torch.equal(tensor, torch.tensor(arrays[name]).bfloat16())
        for name, tensor in load("pruned").items()
    )
    report = graftwork("compress", "pruned", "-o", "small")
    assert (report["format"], len(report["compressed"])) == (TWO_FOUR, 14)
    loaded = transformers.AutoModelForCausalLM.from_pretrained("pruned", dtype=torch.float32)
    np.testing.assert_allclose(
        loaded(torch.tensor(tokens)).logits.detach(),
        run_model("out.onnx", input_ids=tokens)[0],
        atol=5e-3,
    )
    graftwork("fold", "llama.onnx", "-o", "folded.onnx")
    assert "before folding" in refusal(
        "prune", "folded.onnx", "-o", "x.onnx", "--save-checkpoint", "x"
    )


def test_sparsity_says_which_layers_are_likely_to_gain():
    text = """g (float[1, 512, 8, 8] x) => (float[] y) {
        a = Conv(x, wide)  b = Conv <group = 2> (a, grouped)
        c = Conv(b, thin)  y = Conv(c, last) }"""
    shapes = {
        "wide": (512, 512, 1, 1),
        "grouped": (512, 256, 1, 1),
        "thin": (64, 512, 1, 1),
        "last": (256, 64, 3, 3),
    }
    save(build(text, **{name: normal(*shape) for name, shape in shapes.items()}))
    graftwork("prune", "model.onnx", "-o", "full.onnx", "--exclude", "last")
    graftwork("cast", "full.onnx", "-o", "half.onnx", "--to", "fp16")
    assert "float32" in by_name(graftwork("sparsity", "full.onnx")["weights"])["wide"]["hindrance"]
    weights = by_name(graftwork("sparsity", "half.onnx")["weights"])
    assert [name for name, weight in weights.items() if weight["likely_to_gain"]] == ["wide"]
    assert "grouped" in weights["grouped"]["hindrance"]
    assert "64 outputs" in weights["thin"]["hindrance"]
    assert weights["last"]["hindrance"] == "it is not 2:4"


@pytest.mark.parametrize("rows", [1, 6, 8])
def test_a_function_may_name_a_constant_like_a_weight(rows):
    values = ", ".join(map(str, normal(64)))
    text = f"""g (float[n, 8] x, float[n, {rows}] z) => (float[n, 8] y) {{
        h = local.F(x)  k = MatMul(z, w)  y = Add(h, k) }}
        <domain: "local", opset_import: ["" : 21]> F (p) => (q) {{
        w = Constant <value = float[8, 8] {{{values}}}> ()  q = MatMul(p, w) }}"""
    w = normal(rows, 8)
    report, arrays = prune(build(text, w=w), "wanda", x=normal(16, 8), z=normal(16, rows))
    assert len(report["pruned"]) == (rows == 8)
    assert is_two_four(arrays["w"], 0) if rows == 8 else np.array_equal(arrays["w"], w)


@pytest.mark.parametrize("method", ["wanda", "sparsegpt"])
@pytest.mark.parametrize(
    "second", ["b = MatMul(r, w)", "t = Transpose(w)  b = Gemm <transB = 1> (r, t)"]
)
def test_each_use_of_a_shared_weight_counts(method, second):
    text = f"""g (float[n, 32] x) => (float[n, 32] y) {{
        a = MatMul(x, w)  h = MatMul(a, v)  r = Relu(h)  {second}  y = MatMul(b, u) }}"""
    x, w, v, u = (
        correlated(200, 32),
        normal(32, 32) / 4,
        normal(32, 33)[:, 1:] / 6,
        normal(33, 32)[1:],
    )
    report, new = prune(build(text, w=w, v=v, u=u), method, x=x)
    assert (report["sparse_share"], report["warnings"]) == (1, [])
    seen = np.concatenate([x, np.maximum(x @ w @ v, 0)])
    assert_like_the_paper(method, w.T, new["w"].T, seen, by_name(report["pruned"])["w"]["error"])
    # What ran ahead with dense weights is not what the later layers see.
    assert_like_the_paper(method, v.T, new["v"].T, x @ new["w"])
    assert_like_the_paper(
        method, u.T, new["u"].T, np.maximum(x @ new["w"] @ new["v"], 0) @ new["w"]
    )


def test_towers_that_share_their_weights_are_pruned_side_by_side():
    text = """g (float[n, 32] x, float[n, 32] z) => (float[n, 32] y) {
        a = MatMul(x, w)  b = MatMul(a, v)  c = MatMul(z, w)  d = MatMul(c, v)  y = Add(b, d) }"""
    x, z, w, v = correlated(90, 32), normal(90, 32), normal(32, 32), normal(33, 32)[1:]
    _, new = prune(build(text, w=w, v=v), "sparsegpt", x=x, z=z)
    assert_like_the_paper("sparsegpt", w.T, new["w"].T, np.concatenate([x, z]))
    assert_like_the_paper("sparsegpt", v.T, new["v"].T, np.concatenate([x, z]) @ new["w"])


def test_a_weight_with_a_use_that_calibration_cannot_see_stays_dense():
    text = """g (float[n, 8] x) => (float[n, 8] y) {
        a = MatMul(x, w)  y = Einsum <equation = "ni,io->no"> (a, w) }"""
    report, arrays = prune(build(text, w=normal(8, 8)), "sparsegpt", x=normal(16, 8))
    assert [each["obstacle"] for each in report["skipped"]] == ["not_calibrated"]
    np.testing.assert_array_equal(arrays["w"], normal(8, 8))


@pytest.mark.parametrize(
    ("last", "output", "width", "is_head"),
    [
        ("y = MatMul(r, w)", "y", 40, True),  # It has a score for each row of the table.
        ("p = MatMul(r, w)  logits = Neg(p)", "logits", 4, True),
        ("p = MatMul(r, w)  y = Softmax(p)", "y", 4, True),
        ('["/fc/MatMul"] y = MatMul(r, w)', "y", 4, True),
        ('["/mlp/fc2/MatMul"] p = MatMul(r, w)  y = Add(p, r)', "y", 8, False),
        ("p = MatMul(r, w)  s = Softmax(p)  t = Transpose(table)  y = MatMul(s, t)", "y", 8, False),
    ],
)
def test_the_output_head_stays_dense(last, output, width, is_head):
    text = f"""g (int64[n] ids) => (float[n, ?] {output}) {{
        e = Gather(table, ids)  h = MatMul(e, v)  r = Relu(h)  {last} }}"""
    model = build(text, table=normal(40, 8), v=normal(9, 8)[1:], w=normal(8, width))
    for flags, spares in (
        ([], is_head),
        (["--include", "*"], is_head),
        (["--include", "*", "w"], False),
    ):
        report, new = prune(model, "wanda", *flags, ids=np.arange(40))
        assert (is_two_four(new["v"], 0), is_two_four(new["w"], 0)) == (True, not spares)
        assert not spares or by_name(report["skipped"])["w"]["obstacle"] == "output_head"


def test_a_budget_needs_something_to_measure():
    text = """g (float[n, 8] x) => (int64[n, 1] label, float[n, 8] y) {
        a = MatMul(x, w)  label = ArgMax <axis = 1> (a)  y = Log(x) }"""
    model, x = build(text, w=normal(8, 8)), np.abs(normal(40, 8))
    report, _ = prune(model, "wanda", "--max-error", 0, "--include", "w", x=x)
    assert [each["obstacle"] for each in report["skipped"]] == ["too_sensitive"]
    np.savez("negative.npz", x=-x)
    command = ["prune", "model.onnx", "-o", "o.onnx", "--calibration", "negative.npz"]
    assert "no finite value" in refusal(*command, "--max-error", 1)
    assert "--max-error" in refusal(*command, "--max-error", "", status=2)
