"""A batch that the exporter baked in is freed, and gives what the samples give in turn."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import real_models
from tests.support.models import build, int64, normal, run_model, save
from tests.support.programs import graftwork, refusal
from tests.support.surgery import edit, shape_of

FLAT = '<domain: "local", opset_import: ["": 21]> Flat (a, s) => (b) { b = Reshape(a, s) }'


def exported(nodes, batch, rank):
    """As an exporter writes it for that batch."""
    each = np.ones((batch, 1, 1, 1), np.float32)
    arrays = {
        "flat": int64(batch, 128),
        "rest": int64(batch, -1),
        "heads": int64(batch * 8, 4, 4),
        "same": int64(batch, 8, 4, 4),
        "large": int64(batch, 8, 8, 8),
        "steps": int64(8, batch, 16),
        "rows": int64(8 * batch, 16),
        "shared": int64(8, batch * 4, 4),
        "zero": int64(0),
        "all": int64(batch),
        "first": np.int64(0),
        "token": normal(1, 1, 4, 4) * each,
        "mask": np.tile(normal(8, 4, 4), (batch, 1, 1)),
        "matrix": normal(16, 16),
        "gates": normal(1, 6, 16),
        "loops": normal(1, 6, 2),
        "state": normal(1, 1, 2) * each[None, :, 0, 0],
        "places": np.arange(batch)[:, None] * 128 + int64(3, 50),
        "line": int64(-1),
        "one": int64(1),
        "two": int64(2),
        "planes": int64(-1, 4, 4),
        "starts": np.arange(batch) * 8,
        "samples": np.arange(batch)[:, None],
        "corners": np.stack([np.arange(batch), np.full(batch, 5)], -1),
        "blank": np.zeros((batch, 8, 4, 4), np.float32),
        "inner": int64(2, 3),
        "five": np.int64(5),
    }
    free = ",".join("?" * rank)
    return build(
        f"g (float[{batch}, 8, 4, 4] x) => (float[{free}] y) {{ {nodes} }}\n{FLAT}", **arrays
    )


BEST = "m = ReduceMax <keepdims = 0> (x, inner)  b = ArgMax <axis = 1, keepdims = 0> (m)"
STEPS_FIRST = "t = Transpose <perm = [1, 0, 2, 3]> (x)  s = Reshape(t, steps)"


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    ("nodes", "rank", "axis"),
    [
        ("r = Reshape(x, flat)  y = Softmax(r)", 2, 0),
        ("r = Reshape(x, rest)  y = Softmax(r)", 2, 0),
        ("y = local.Flat(x, flat)", 2, 0),
        ("u = com.microsoft.Gelu(x)  y = Reshape(u, flat)", 2, 0),
        ("h = Reshape(x, heads)  m = Add(h, mask)  y = Reshape(m, same)", 4, 0),
        ("y = Concat <axis = 1> (token, x)", 4, 0),
        ("y = Resize(x, , , large)", 4, 0),
        ("m = ReduceMax(x, line)  e = Expand(m, same)  y = Reshape(e, flat)", 2, 0),
        ("s = Slice(x, zero, all, zero)  y = Reshape(s, flat)", 2, 0),
        ("l = Reshape(x, line)  y = Gather(l, places)", 2, 0),
        (f"{BEST}  i = Add(b, starts)  p = Reshape(x, planes)  y = Gather(p, i)", 3, 0),
        (
            f"{BEST}  u = Unsqueeze(b, one)  i = Concat <axis=1> (samples, u)  y = GatherND(x, i)",
            3,
            0,
        ),
        ("u = ReduceMax <keepdims = 0> (x, one)  y = ScatterND(x, corners, u)", 4, 0),
        ("u = Gather <axis = 1> (x, five)  y = ScatterND(blank, corners, u)", 4, 0),
        (
            f"""{STEPS_FIRST}  n = Shape <end = 1> (x)  all_ = Concat <axis = 0> (one, n, two)
                h = Expand(state, all_)  y = GRU <hidden_size = 2> (s, gates, loops, , , h)""",
            4,
            2,
        ),
        (f"{STEPS_FIRST}  y = GRU <hidden_size = 2> (s, gates, loops, , , state)", 4, 2),
        (
            f"""{STEPS_FIRST}  r = Reshape(s, rows)  p = MatMul(r, matrix)  h = Reshape(p, shared)
                m = Softmax <axis = 0> (h)  y = Reshape(m, steps)""",
            3,
            1,
        ),
    ],
)
@pytest.mark.slow
def test_any_batch_gives_what_the_old_one_gives_in_turn(nodes, rank, axis, batch):
    flags = ("--override-input-shapes", "x:[batch,8,4,4]")
    report, result = edit("fold", exported(nodes, batch, rank), *flags)
    assert report["freed_batch"]["proved"]
    assert not isinstance(shape_of(result.graph.output[0])[axis], int)
    x = normal(10, 8, 4, 4)
    parts = [run_model("model.onnx", x=each)[0] for each in np.split(x, 10 // batch)]
    for count in (10, 5, 1):
        expected = np.concatenate(parts, axis).take(range(count), axis)
        np.testing.assert_allclose(run_model("out.onnx", x=x[:count])[0], expected, 1e-4, 1e-5)


@pytest.mark.parametrize("command", ["sanitize", "optimize"])
def test_another_fixed_batch(command):
    model = exported("r = Reshape(x, rest)  y = Softmax(r)", 1, 2)
    _, result = edit(command, model, "--override-input-shapes", "x:[4,8,4,4]")
    assert shape_of(result.graph.output[0]) == [4, 128]
    x = normal(4, 8, 4, 4)
    np.testing.assert_allclose(
        run_model("out.onnx", x=x)[0][3:], run_model("model.onnx", x=x[3:])[0], 1e-5
    )


@pytest.mark.parametrize(
    ("nodes", "rank", "message"),
    [
        ("r = Reshape(x, flat)  y = Gather(r, first)", 1, "Gather node that makes 'y'"),
        ("r = Reshape(x, flat)  y = Softmax <axis = 0> (r)", 2, "three batches at once"),
        ("r = Reshape(x, flat)  m = ReduceMean(r)  y = Sub(r, m)", 2, "ReduceMean node"),
        ("y = Softmax <axis = 0> (x)", 4, "three batches at once"),
        ("m = ReduceMax(x)  y = Div(x, m)", 4, "ReduceMax node"),
        ("y = Gather(x, first)", 3, "Gather node"),
        ("y = Squeeze(x)", 3, "'y'"),
        ("f = Flatten <axis = 0> (x)  y = Softmax(f)", 2, "three batches at once"),
        ("s = Slice(x, zero, all, zero)  y = Softmax <axis = 0> (s)", 4, "three batches at once"),
    ],
)
@pytest.mark.parametrize("size", ["batch", "-1"])
def test_a_model_that_mixes_its_samples_is_refused(nodes, rank, message, size):
    flags = ("--override-input-shapes", f"x:[{size},8,4,4]")
    assert message in refusal("fold", save(exported(nodes, 1, rank)), "-o", "out.onnx", *flags)
    assert not Path("out.onnx").exists()


def test_a_first_axis_that_is_no_batch_is_freed_with_a_warning():
    model = build("g (float[5, 2] x) => (float[5, 2] y) { y = Softmax <axis = 0> (x) }")
    report, _ = edit("fold", model, "--override-input-shapes", "x:[time,2]")
    assert "is no batch" in report["warnings"][0]
    np.testing.assert_allclose(run_model("out.onnx", x=normal(7, 2))[0].sum(0), 1, 1e-6)


def test_a_model_that_no_run_can_judge_is_not_rewritten():
    flags = ("--override-input-shapes", "x:[batch,8,4,4]")
    noise = "r = RandomNormalLike(x)  s = Add(x, r)"
    report, _ = edit("fold", exported(f"{noise}  y = Abs(s)", 1, 4), *flags)
    assert "cannot be proved" in report["warnings"][0]
    path = save(exported(f"{noise}  y = Reshape(s, flat)", 1, 2))
    assert "cannot be proved" in refusal("fold", path, "-o", "other.onnx", *flags)


@pytest.mark.slow
def test_a_real_encoder_that_was_folded_for_one_sentence():
    names = ("input_ids", "attention_mask", "token_type_ids")
    source = real_models.minilm("model")
    for path, batch in (("static.onnx", 1), ("out.onnx", "batch")):
        shapes = [f"{name}:[{batch},6]" for name in names]
        graftwork("fold", source, "-o", path, "--override-input-shapes", *shapes)
        source = path
    ids = np.random.default_rng(0).integers(1000, 9000, (4, 6))
    mask = (np.arange(6) < int64(6, 2, 4, 5)[:, None]).astype(np.int64)
    feed = dict(zip(names, (ids, mask, ids * 0), strict=True))
    expected = run_model(real_models.minilm("model"), **feed)[0]
    np.testing.assert_allclose(run_model("out.onnx", **feed)[0], expected, atol=1e-4)
