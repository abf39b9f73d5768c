"""Calibration leaves the padding of its samples out."""

import numpy as np
import pytest

from tests.support import pruning
from tests.support.calibration import assert_like_the_paper, correlated, prune
from tests.support.models import build, normal
from tests.support.programs import refusal

pytestmark = pytest.mark.slow


def padded(count=8, length=4):
    """Sequences with large values in their padding, on either side, and their mask."""
    mask = (normal(count, length) > -0.3) | (np.arange(length) == 1)
    x = correlated(count, length, 16)
    return np.where(mask[..., None], x, 30 * normal(count, length, 16)), mask.astype(np.int64)


@pytest.mark.parametrize("sizes", ["n, length", "4, 4"])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = MatMul(x, w)",
        "t = Transpose <perm = [1, 0, 2]> (x)  f = Flatten <axis = 2> (t)  y = Gemm(f, w)",
        "t = Transpose <perm = [0, 2, 1]> (x)  u = Transpose(w)  y = MatMul(u, t)",
        "t = Transpose <perm = [0, 2, 1]> (x)  u = Transpose(w)  s = Constant <value_ints = [2]> ()"
        "k = Unsqueeze(u, s)  y = Conv(t, k)",
    ],
)
def test_padding_is_ignored_wherever_the_model_moves_it(nodes, sizes):
    (x, mask), w = padded(), normal(16, 8)
    ports = f"float[{sizes}, 16] x, int64[{sizes}] attention_mask"
    model = build(f"g ({ports}) => (float[] y) {{ {nodes} }}", w=w)
    report, new = prune(model, "sparsegpt", x=x, attention_mask=mask)
    assert_like_the_paper("sparsegpt", w.T, new["w"].T, x[mask == 1], report["pruned"][0]["error"])
    assert (report["padding_share"], report["warnings"]) == (1 - mask.mean(), [])


def sequence_model(nodes="y = MatMul(x, w)", ports=""):
    text = f"g (float[n, length, 16] x{ports}) => (float[] y) {{ {nodes} }}"
    return build(text, w=normal(16, 8))


def test_a_mask_of_another_name_that_the_model_does_not_take():
    (x, mask), w = padded(), normal(16, 8)
    new = prune(sequence_model(), "sparsegpt", "--padding-mask", "real", x=x, real=mask == 1)[1]
    assert_like_the_paper("sparsegpt", w.T, new["w"].T, x[mask == 1])
    np.savez("samples.npz", x=x)
    command = ["prune", "model.onnx", "-o", "o.onnx", "--calibration", "samples.npz"]
    assert "'real' is not among" in refusal(*command, "--padding-mask", "real", status=2)


def test_padding_counts_on_request_and_with_a_warning_where_it_cannot_be_found():
    (x, mask), w = padded(), normal(16, 8)
    model = sequence_model(ports=", int64[n, ?] attention_mask")
    report, new = prune(model, "sparsegpt", "--keep-padding", x=x, attention_mask=mask)
    assert_like_the_paper("sparsegpt", w.T, new["w"].T, x.reshape(-1, 16))
    for misfit in (mask[:, :3], mask - 1):
        assert (
            "padding counts" in prune(model, "wanda", x=x, attention_mask=misfit)[0]["warnings"][0]
        )
    leaking = sequence_model("s = Softmax <axis = 1> (x)  y = MatMul(s, w)")
    report, _ = prune(leaking, "wanda", x=x / 30, attention_mask=mask * (np.arange(4) < 3))
    assert "changes their real positions" in report["warnings"][0]


def test_an_encoders_mask_says_nothing_of_the_decoders_positions():
    (x, mask), z, w = padded(), normal(8, 4, 16), normal(16, 8)
    model = sequence_model(
        "s = Concat <axis = 1> (x, decoder_x)  y = MatMul(s, w)", ", float[n, length, 16] decoder_x"
    )
    new = prune(model, "sparsegpt", x=x, decoder_x=z, attention_mask=mask)[1]
    assert_like_the_paper("sparsegpt", w.T, new["w"].T, np.concatenate([x[mask == 1], *z]))


def test_the_output_error_leaves_the_padding_out():
    x, mask = padded()
    report, new = prune(
        sequence_model(), "wanda", "--held-out", "samples.npz", x=x, attention_mask=mask
    )
    error = pruning.layer_error(normal(16, 8).T, new["w"].T, x[mask == 1])
    assert report["output_error"] == pytest.approx(error, rel=1e-3)
