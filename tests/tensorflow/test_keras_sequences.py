"""Recurrent layers, attention, and the masks that they share."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.keras_oracle import assert_converts, both_versions, side_by_side
from tests.tensorflow.oracle import normal

# Padded at the end, at the start, with holes, not at all, and wholly.
TOKENS = np.array(
    [[3, 1, 4, 0, 0], [0, 0, 2, 7, 1], [5, 0, 6, 0, 2], [1, 2, 3, 4, 5], [0, 0, 0, 0, 0]], np.int32
)
EVERYTHING = {"return_sequences": True, "return_state": True}


def masked_steps(features):
    return normal(*TOKENS.shape, features) * (TOKENS != 0)[..., None].astype(np.float32)


def operators(model):
    return {node.op_type for node in model.graph.node}


@both_versions
@pytest.mark.parametrize("is_masked", [False, True], ids=["plain", "masked"])
@pytest.mark.parametrize("kind", ["SimpleRNN", "GRU", "LSTM"])
def test_recurrent(k, kind, is_masked):
    ly, make = k.layers, getattr(k.layers, kind)
    x, start = k.Input((None, 4)), k.Input((3,))
    steps = ly.Masking()(x) if is_masked else x
    states = [start, ly.Dense(3)(start)][: 2 if kind == "LSTM" else 1]
    layers = [
        make(3),
        make(3, activation="relu", use_bias=False, go_backwards=True, **EVERYTHING),
        make(3, activation="hard_sigmoid", zero_output_for_mask=True),
        ly.RNN(getattr(ly, kind + "Cell")(2), return_sequences=True),
        ly.Bidirectional(make(2, **EVERYTHING)),
        ly.Bidirectional(make(2), "ave"),
    ]
    if kind != "SimpleRNN":
        layers += [make(3, activation="relu", recurrent_activation="hard_sigmoid", **EVERYTHING)]
    if kind == "GRU":
        layers += [make(3, reset_after=False, **EVERYTHING)]
    outputs = [layer(steps) for layer in layers]
    outputs += [make(3, **EVERYTHING)(steps, initial_state=states)]
    model = k.Model([x, start], tf.nest.flatten(outputs))
    converted = assert_converts(model, masked_steps(4), normal(5, 3), opsets=(13, 23))
    assert ("Scan" in operators(converted)) == is_masked


@both_versions
def test_other_activations_and_directions(k):
    ly = k.layers
    x, start = k.Input((5, 4)), k.Input((2,))
    backward = ly.GRU(2, go_backwards=True, return_sequences=True)
    forward = ly.SimpleRNN(2, return_sequences=True)
    outputs = [
        ly.LSTM(3, activation="gelu", go_backwards=True, **EVERYTHING)(x),
        ly.GRU(3, activation="linear", unroll=True)(ly.Masking()(x)),
        ly.Bidirectional(forward, "sum", backward_layer=backward)(x),
        ly.Bidirectional(ly.GRU(2, return_sequences=True), None)(x),
        ly.Bidirectional(ly.GRU(2), "mul")(x, initial_state=[start, ly.Dense(2)(start)]),
    ]
    assert_converts(k.Model([x, start], tf.nest.flatten(outputs)), masked_steps(4), normal(5, 2))


@both_versions
def test_where_masks_go(k):
    """A recurrent layer after each shows which mask, if any, came through."""
    ly = k.layers
    first, second = k.Input((5,), dtype="int32"), k.Input((5,), dtype="float32")
    embed = ly.Embedding(8, 4, mask_zero=True)
    a, b, unmasked = embed(first), embed(second), ly.Embedding(8, 4)(first)
    layers = [
        *(ly.Dense(4), ly.Dropout(0.1), ly.ReLU(), ly.PReLU(), ly.Identity(), ly.Rescaling(2.0)),
        *(ly.BatchNormalization(), ly.LayerNormalization(), ly.UnitNormalization()),
        *(ly.Conv1D(4, 1), ly.Reshape((5, 4)), ly.EinsumDense("abc,cd->abd", (5, 4))),
        ly.Normalization(mean=1.0, variance=2.0),
        ly.TimeDistributed(ly.Dense(4)),
        ly.GRU(4, return_sequences=True, go_backwards=True),
        k.Sequential([ly.Dense(4)]),
        lambda x: x * 2.0,
    ]
    results = [layer(a) for layer in layers]
    for kind in (ly.Add, ly.Multiply, ly.Maximum, ly.Concatenate):
        results += [kind()([a, b]), kind()([unmasked, a])]
    results += [ly.Concatenate(1)([a, b])]
    outputs = [ly.SimpleRNN(2)(result) for result in results]
    outputs += [*results[-9:], ly.GlobalAveragePooling1D()(a)]
    assert_converts(k.Model([first, second], outputs), TOKENS, TOKENS[::-1].astype(np.float32))


@both_versions
def test_a_mask_given_as_an_argument(k):
    x, mask = k.Input((None, 4)), k.Input((None,), dtype="bool")
    model = k.Model([x, mask], k.layers.LSTM(3, return_sequences=True)(x, mask=mask))
    assert_converts(model, normal(5, 5, 4), TOKENS != 0)


@both_versions
@pytest.mark.parametrize("is_masked", [False, True], ids=["plain", "masked"])
def test_attention(k, is_masked):
    ly = k.layers
    inputs = [k.Input((None, 4)), k.Input((None, 4)), k.Input((None, None), dtype="bool")]

    def operands():
        return [ly.Masking()(each) if is_masked else each for each in inputs[:2]]

    def multi_head(call=None, **options):
        query, value = operands()
        return ly.MultiHeadAttention(2, 3, **options)(query, value, **(call or {}))

    outputs = [
        multi_head(),
        multi_head({"use_causal_mask": True}, use_bias=False, output_shape=(2, 3)),
        multi_head({"attention_mask": inputs[2], "return_attention_scores": True}, value_dim=5),
        multi_head({"attention_mask": inputs[2], "key": ly.Dense(6)(inputs[1])}, dropout=0.1),
        ly.Attention()(operands()),
        ly.Attention(use_scale=True)(operands(), use_causal_mask=True),
        ly.Attention(True, "concat")(operands(), return_attention_scores=True),
        ly.AdditiveAttention()([*operands(), ly.Dense(4)(inputs[1])]),
    ]
    steps = masked_steps(4)
    arrays = [steps[::-1, :4].copy(), steps, normal(5, 4, 5) > 0]
    assert_converts(k.Model(inputs, tf.nest.flatten(outputs)), *arrays, opsets=(13, 23))


def test_keras3_attention_takes_the_mask_from_layers_that_run_later():
    ly = keras.layers

    def branch(before, after):
        def build(x):
            embedded = ly.Embedding(8, 4, mask_zero=True)(x)
            query = ly.Dropout(0.1)(embedded)
            attended = ly.MultiHeadAttention(1, 2)(query, query)
            beside = ly.SimpleRNN(4, return_sequences=True)(embedded)
            for _ in range(before):
                beside = ly.Dense(4)(beside)
            for _ in range(after):
                attended = ly.Dense(4)(attended)
            return [beside, attended] if before == 2 else [attended, beside]

        return build

    branches = [branch(*depths) for depths in [(0, 0), (1, 0), (0, 1), (2, 2), (2, 0)]]
    assert_converts(side_by_side(keras, (5,), branches, "int32"), TOKENS)


@both_versions
def test_an_lstm_classifier(k):
    ly = k.layers
    model = k.Sequential(
        [
            k.Input((None,), dtype="int32"),
            ly.Embedding(100, 32, mask_zero=True),
            ly.Bidirectional(ly.LSTM(48, return_sequences=True)),
            ly.LSTM(24, dropout=0.2),
            ly.Dense(4, "softmax"),
        ]
    )
    assert_converts(model, np.tile(TOKENS * 13, 6))


@both_versions
def test_a_transformer(k):
    ly = k.layers
    tokens, places = k.Input((None,), dtype="int32"), k.Input((None,), dtype="int64")
    x = ly.Add()([ly.Embedding(100, 32, mask_zero=True)(tokens), ly.Embedding(20, 32)(places)])
    for _ in range(2):
        attended = ly.MultiHeadAttention(4, 8, dropout=0.1)(x, x, use_causal_mask=True)
        x = ly.LayerNormalization(epsilon=1e-6)(ly.Add()([x, attended]))
        x = ly.LayerNormalization(epsilon=1e-6)(x + ly.Dense(32)(ly.Dense(64, "gelu")(x)))
    model = k.Model([tokens, places], ly.Dense(10)(ly.GlobalAveragePooling1D()(x)))
    assert_converts(model, np.tile(TOKENS * 13, 4), np.tile(np.arange(20), (5, 1)))
