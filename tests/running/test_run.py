"""run: its inputs, its outputs, its files and its runtime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.support.models import build, by_name, normal, run_model, save
from tests.support.programs import graftwork, polygraphy, refusal, run


@pytest.fixture
def dense():
    text = "g (float[n, 400] x) => (float[n, 4] y) { a = MatMul(x, w)  y = Tanh(a) }"
    return save(build(text, w=normal(400, 4) / 20))


def test_saved_outputs_are_those_of_the_saved_inputs(dense):
    flags = [
        "--input-shapes",
        "x:[5,400]",
        "--val-range",
        "[-3,-2]",
        "--warm-up",
        1,
        "--iterations",
        3,
    ]
    report = graftwork("run", dense, *flags, "--save-inputs", "i.npz", "--save-outputs", "o.npz")
    inputs, outputs = np.load("i.npz"), np.load("o.npz")
    for index in range(3):
        x = inputs[f"{index}/x"]
        assert x.shape == (5, 400)
        assert -3 <= x.min() < -2.9 and -2.1 < x.max() <= -2
        np.testing.assert_allclose(outputs[f"{index}/y"], run_model(dense, x=x)[0], 1e-5, 1e-5)
    assert not np.array_equal(inputs["0/x"], inputs["1/x"])
    assert 0 < report["latency_ms"]["min"] <= report["latency_ms"]["median"]
    assert (
        graftwork("run", dense, "--load-inputs", "i.npz", "--load-outputs", "o.npz")["iterations"]
        == 3
    )


def test_the_seed_decides_the_inputs(dense):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        graftwork("run", dense, "--seed", seed, "--save-inputs", f"{name}.npz")
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes() != Path("c.npz").read_bytes()


@pytest.mark.slow
def test_polygraphy_reads_our_files_and_we_read_its(dense):
    saving = ["--iterations", 2, "--save-inputs", "i.json", "--save-outputs", "o.json"]
    loading = ["--onnxrt", "--load-inputs", "i.json", "--load-outputs", "o.json"]
    graftwork("run", dense, *saving)
    assert "All outputs matched" in polygraphy("run", dense, *loading)
    polygraphy("run", dense, "--onnxrt", *saving)
    assert graftwork("run", dense, *loading)["matches"]
    result = run("run", dense, "--load-outputs", "o.json", "--json")
    assert (result.returncode, json.loads(result.stdout)["matches"]) == (1, False)
    Path("i.json").write_text(Path("i.json").read_text().replace("\n", "\r\n"), encoding="utf-16")
    assert graftwork("run", dense, *loading)["matches"]


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float64, lambda x: x.astype(">f4")])
def test_any_layout_of_an_array_is_read(dense, convert):
    np.savez_compressed("i.npz", x=convert(normal(3, 400)))
    graftwork("run", dense, "--load-inputs", "i.npz", "--save-inputs", "again.npz")
    np.testing.assert_array_equal(np.load("again.npz")["x"], normal(3, 400), strict=True)


@pytest.mark.parametrize(
    ("arrays", "named"),
    [
        ({"z": normal(1, 400)}, "has no input 'z'; it has 'x'"),
        ({"x": normal(400)}, "which [400] does not fit"),
        ({"x": np.array([["a"] * 400])}, "cannot hold the string values"),
        ({"x": np.array([{}])}, "Python objects"),
    ],
)
def test_inputs_that_do_not_fit_are_named(dense, arrays, named):
    np.savez("i.npz", **arrays)
    assert named in refusal("run", dense, "--load-inputs", "i.npz")


def test_damaged_files_are_refused(dense):
    np.savez("i.npz", x=normal(1, 400))
    whole = Path("i.npz").read_bytes()
    for content in (
        whole[:-30],
        whole[:500] + b"?" + whole[501:],
        b"",
        b"[{}",
        b'{"a": 1}',
        b"[3]",
    ):
        Path("bad.npz").write_bytes(content)
        assert "bad.npz" in refusal("run", dense, "--load-inputs", "bad.npz")


@pytest.mark.parametrize(
    "flag",
    [
        "--input-shapes x",
        "--input-shapes x:[n,400]",
        "--val-range [2,1]",
        "--atol -1",
        "--save-outputs o.txt",
        "--tf",
    ],
)
def test_bad_flags_are_wrong_usage(dense, flag):
    refusal("run", dense, *flag.split(), status=2)


def test_random_tokens_masks_indices_and_lengths_are_valid():
    model = build(
        """g (int64[b, s] ids, int32[b, s] places, int64[b, total_length] attention_mask,
              float[b, past_length] cache, int64[1] k) => (float[b, s] y, float[b, ?] z) {
             e = Gather(words, ids)  c = Cast <to = 7> (places)  shifted = Add(c, two)
             p = Gather(positions, shifted)  sum = Add(e, p)  whole = Concat <axis = 1> (cache, sum)
             m = Cast <to = 1> (attention_mask)  masked = Mul(whole, m)  z, at = TopK(masked, k)
             y = Identity(sum) }""",
        words=normal(1000),
        positions=normal(5),
        two=np.int64(2),
    )
    graftwork("run", save(model), "--input-shapes", "ids:[3,200]", "--save-inputs", "i.npz")
    inputs = np.load("i.npz")
    assert 900 < inputs["ids"].max() < 1000
    assert set(inputs["places"].flat) == {0, 1, 2}
    assert inputs["attention_mask"].shape == (3, 201)
    assert inputs["attention_mask"][:, :-1].all()
    assert inputs["k"].tolist() == [1]


def test_any_tensor_can_be_an_output(dense):
    assert list(by_name(graftwork("run", dense, "--onnx-outputs", "mark", "all")["outputs"])) == [
        "a",
        "y",
    ]
    assert list(by_name(graftwork("run", dense, "--outputs", "a")["outputs"])) == ["a"]


def test_strings_and_sequences_come_through():
    text = """g (string[2] s) => (string[2] t, seq(string) l) {
                t = Identity(s)  l = SequenceConstruct(s, s) }"""
    np.savez("i.npz", s=np.array(["naïve 😀", ""]))
    graftwork("run", save(build(text)), "--load-inputs", "i.npz", "--save-outputs", "o.npz")
    assert {name: array.tolist() for name, array in np.load("o.npz").items()} == {
        name: ["naïve 😀", ""] for name in ("t", "l/0", "l/1")
    }


@pytest.mark.parametrize(("span", "named"), [("[-2,-1]", "2 NaN"), ("[0,0]", "2 infinite")])
def test_validate_finds_nan_and_infinity(span, named):
    path = save(build("g (float[2] x) => (float[2] y) { y = Log(x) }"))
    graftwork("run", path, "--val-range", span)
    assert named in refusal("run", path, "--val-range", span, "--validate")


def test_a_users_own_runtime_is_loaded(dense, monkeypatch):
    folder = Path(onnxruntime.__file__).parent / "capi"
    assert (
        graftwork("run", dense, "--onnxruntime-lib", folder)["onnxruntime"]
        == onnxruntime.__version__
    )
    monkeypatch.setenv("GRAFTWORK_ONNXRUNTIME_LIB", str(next(folder.glob("libonnxruntime.so*"))))
    assert graftwork("run", dense, "--providers", "CPU")["onnxruntime"] == onnxruntime.__version__
    assert "cannot load ONNX Runtime" in refusal("run", dense, "--onnxruntime-lib", dense)
    assert "no provider 'cuda'" in refusal("run", dense, "--providers", "cuda")


def test_models_that_cannot_run_say_why(dense):
    graftwork("strip", dense, "-o", "s.onnx")
    assert "graftwork reconstruct" in refusal("run", "s.onnx")
    assert "Mine" in refusal(
        "run", save(build("g (float[2] x) => (float[2] y) { y = trt.Mine(x) }"))
    )


def test_a_range_that_feeds_a_gather_can_be_an_output():
    text = """net (float[n] x) => (int64[n] steps, float[n] y)
        <int64 zero = {0}, int64 one = {1}> {
        size = Size(x)
        steps = Range(zero, size, one)
        y = Gather(x, steps)
    }"""
    graftwork("run", save(build(text)), "--input-shapes", "x:[3]", "--save-outputs", "o.npz")
    assert np.load("o.npz")["steps"].tolist() == [0, 1, 2]
