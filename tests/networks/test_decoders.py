"""A family of one's own, from the layers for a cache."""

import graftwork as gw
import numpy as np
import pytest
import torch
from graftwork import layers

from tests.support.models import run_model


def attention_layer(window, soft_cap):
    network = gw.Network()
    query = network.input("query", "float32", ["batch_size", "length", 32])
    key, value = (network.input(name, "float32", ["batch_size", "length", 16]) for name in "kv")
    padding = network.input("padding", "int64", ["batch_size", "total"])
    past = layers.past_input(network, 0, key_heads=2, head_size=8)
    mask = layers.decoder_mask(padding, query, window=window)
    output, present = layers.cached_attention(
        query, key, value, past, heads=4, key_heads=2, mask=mask, soft_cap=soft_cap
    )
    network.mark_output(output, "y")
    network.mark_output(layers.token_positions(padding, query), "positions")
    layers.mark_present(present, 0)
    network.save("model.onnx")


def by_torch(query, key, value, window, soft_cap):
    query, key, value = (
        torch.tensor(x).unflatten(-1, (-1, 8)).transpose(0, 1) for x in (query, key, value)
    )
    scores = query @ key.repeat_interleave(2, 0).mT / 8**0.5
    scores = soft_cap * torch.tanh(scores / soft_cap) if soft_cap else scores
    seen = torch.ones_like(scores).tril().triu(1 - (window or 99)).bool()
    shares = scores.masked_fill(~seen, -torch.inf).softmax(-1)
    return (shares @ value.repeat_interleave(2, 0)).transpose(0, 1).flatten(1).numpy()


@pytest.mark.parametrize(("window", "soft_cap"), [(0, 0), (3, 0.5)])
def test_two_calls_with_a_cache_equal_one_without_the_padding(window, soft_cap):
    attention_layer(window, soft_cap)
    rng = np.random.default_rng(0)
    query, key, value = (rng.standard_normal((1, 9, size), np.float32) for size in (32, 16, 16))
    padding = np.array([[0, 1, 1, 0, 1, 1, 1, 1, 1]])
    cache, outputs, positions = 2 * [np.zeros((1, 2, 0, 8), np.float32)], [], []
    for part in (slice(0, 6), slice(6, 9)):
        feed = {"query": query[:, part], "k": key[:, part], "v": value[:, part]}
        feed |= {"past_key_values.0.key": cache[0], "past_key_values.0.value": cache[1]}
        output, places, *cache = run_model("model.onnx", padding=padding[:, : part.stop], **feed)
        outputs.append(output)
        positions.append(places)
    is_real = padding == 1
    expected = by_torch(query[is_real], key[is_real], value[is_real], window, soft_cap)
    np.testing.assert_allclose(np.concatenate(outputs, 1)[is_real], expected, atol=1e-5)
    assert np.concatenate(positions, 1)[is_real].tolist() == list(range(7))
