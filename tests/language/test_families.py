"""Each family's conversion beside transformers. test_newest_families.py repeats these."""

import numpy as np
import onnx
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from tests.language.models import (
    CASES,
    CONTEXT,
    FAMILIES,
    Cached,
    change_config,
    convert,
    decoder,
    distance,
    load,
    logits_of,
    save,
    tokens,
)

TARGETS = ["onnxruntime", "tensorrt"]


def steps_of(model, ids, cuts):
    """Long and dynamic rope leave cached keys as they are, so transformers takes the steps too."""
    cache, results = None, []
    with torch.no_grad():
        for part in np.split(ids, cuts, axis=1):
            result = model(torch.tensor(part), past_key_values=cache, use_cache=True)
            cache = result.past_key_values
            results.append(result.logits.numpy())
    return results


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_prompts_and_steps_match_beyond_the_window_and_the_original_context(case, target):
    model = decoder(case)
    assert not convert(save(model), "--target", target)["warnings"]
    onnx.checker.check_model("out/model.onnx", full_check=True)
    ids = tokens(2, 2 * CONTEXT)
    cuts = list(range(CONTEXT - 6, CONTEXT + 6))
    cached = Cached()
    for part, expected in zip(
        np.split(ids[:1], cuts, axis=1), steps_of(model, ids[:1], cuts), strict=True
    ):
        np.testing.assert_allclose(cached(part), expected, atol=1e-3)
    np.testing.assert_allclose(Cached()(ids), logits_of(model, ids), atol=1e-3)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", ["llama", "llama tied, with odd heads", "gemma2", "gpt2"])
@pytest.mark.parametrize("side", ["left", "right", "middle"])
@pytest.mark.slow
def test_a_padded_batch_is_right_or_fails(case, target, side):
    model = decoder(case)
    convert(save(model), "--target", target)
    ids, mask = tokens(2, 12), np.ones((2, 12), np.int64)
    mask[1, {"left": slice(4), "right": slice(5, 9), "middle": slice(2, 6)}[side]] = 0
    cached = Cached()
    if (target, side) != ("onnxruntime", "right") and target != "tensorrt" and "odd" not in case:
        with pytest.raises((Fail, InvalidArgument), match="pad the prompt on the right"):
            cached(ids[:, :9], mask[:, :9])
        return
    parts = [cached(ids[:, :9], mask[:, :9]), *(cached(ids[:, [at]]) for at in (9, 10, 11))]
    for logits, row, is_real in zip(np.concatenate(parts, axis=1), ids, mask == 1, strict=True):
        np.testing.assert_allclose(
            logits[is_real], logits_of(model, row[None, is_real])[0], atol=1e-3
        )


@pytest.mark.parametrize("past", [[0, 0, 1, 1, 1], [1, 0, 1, 0, 1]])
def test_a_past_that_no_padded_prompt_leaves_fails(past):
    convert(save(decoder()))
    cached = Cached()
    cached(tokens(1, 5))
    cached.feed["attention_mask"] = np.array([past])
    with pytest.raises((Fail, InvalidArgument), match="pad the prompt on the right"):
        cached(tokens(1, 1))


def test_mistral_with_a_window_in_some_layers():
    change_config(save(decoder("mistral")), layer_types=["full_attention", "sliding_attention"])
    convert("checkpoint")
    np.testing.assert_allclose(
        Cached()(tokens(1, 12)), logits_of(load("checkpoint"), tokens(1, 12)), atol=1e-3
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_bfloat16_checkpoint_keeps_its_size_and_computes_in_float32(family):
    model = decoder(family, torch.bfloat16)
    convert(save(model, dtype=torch.bfloat16))
    ids = tokens(1, 12)
    np.testing.assert_allclose(Cached()(ids), logits_of(model, ids), atol=1e-3)
    stored = onnx.load("out/model.onnx").graph.initializer
    matrices = [each for each in stored if len(each.dims) == 2 and each.name.endswith(".weight")]
    assert {each.data_type for each in matrices} == {onnx.TensorProto.BFLOAT16}
    tables = [each for each in matrices if each.dims[0] == model.config.vocab_size]
    assert len(tables) == (1 if model.config.tie_word_embeddings else 2)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("flags", "limit"), [("--dtype fp16", 0.02), ("--quantize w8a16", 0.1)])
@pytest.mark.slow
def test_fewer_bits_stay_close(family, target, flags, limit):
    if (family, flags) == ("gemma3_text", "--dtype fp16"):
        return  # Refused: see test_refusals.py.
    model = decoder(family, **({"num_experts_per_tok": 4} if "moe" in family else {}))
    convert(save(model), "--target", target, *flags.split())
    ids, cached = tokens(1, 12), Cached()
    actual = np.concatenate([cached(ids[:, :11]), cached(ids[:, 11:])], axis=1)
    assert 0 < distance(actual, logits_of(model, ids)) < limit
