"""Casting, resharding and merging checkpoints, judged by transformers and PEFT."""

import json
from pathlib import Path

import graftwork as gw
import peft
import pytest
import torch
import transformers

from tests.quantize.models import TOKENS, language_model, names_that_differ, saved, tensors_in
from tests.support.programs import graftwork, refusal

load = transformers.AutoModelForCausalLM.from_pretrained


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
def test_a_cast_gives_pytorchs_values_and_loads_in_that_type(to):
    model = language_model(dtype=torch.float32)
    source = saved(model)
    graftwork("cast", source, "-o", "out", "--to", to, "--verify")
    expected = model.to(getattr(torch, to)).state_dict()
    assert names_that_differ(load("out").state_dict(), expected) == []
    assert names_that_differ(gw.cast_state_dict(tensors_in(source), to), expected) == []


def test_a_cast_never_overflows_and_keeps_what_is_float32_on_purpose():
    model = language_model()
    model.model.norm.float()
    model.lm_head.weight.data[5, 5] = 70000
    command = ("cast", saved(model), "-o", "out", "--to", "fp16")
    assert "'lm_head.weight': has values that are too large" in refusal(*command)
    assert not Path("out").exists()
    report = graftwork(*command, "--keep-fp32", "lm_head")
    assert report["kept"] == ["lm_head.weight", "model.norm.weight"]


@pytest.mark.parametrize("variant", [None, "fp16"])
def test_resharding_there_and_back(variant):
    model = language_model()
    source = saved(model, variant=variant)
    shards = graftwork("convert", source, "-o", "out", "--max-shard-size", "500KB")["shards"]
    sizes = [file.stat().st_size for file in Path("out").glob("*.safetensors")]
    assert len(sizes) == shards > 3 and max(sizes) < 502_000
    assert names_that_differ(load("out", variant=variant).state_dict(), model.state_dict()) == []
    graftwork("convert", "out", "-o", "out", "--max-shard-size", "1G")
    assert {file.name for file in Path("out").iterdir()} == {file.name for file in source.iterdir()}
    assert names_that_differ(tensors_in("out"), tensors_in(source)) == []


def adapted(model, **settings):
    wrapped = peft.get_peft_model(model, peft.LoraConfig(r=4, lora_alpha=12, **settings))
    for parameter in (each for each in wrapped.parameters() if each.requires_grad):
        parameter.data = torch.randn_like(parameter) / 8
    wrapped.save_pretrained("adapter")
    return wrapped


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"target_modules": "all-linear"}),
        (
            "llama",
            {
                "use_rslora": True,
                "rank_pattern": {"v_proj": 9},
                "alpha_pattern": {"1.self_attn.q_proj": 3},
            },
        ),
        ("llama", {"target_modules": ["embed_tokens", "o_proj"], "modules_to_save": ["lm_head"]}),
        ("gpt2", {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True, "bias": "all"}),
    ],
)
def test_a_merged_adapter_gives_pefts_weights(kind, settings):
    model = language_model(kind, torch.float32)
    source = saved(model, max_shard_size="1MB")
    expected = adapted(model, **settings).merge_and_unload()
    graftwork("merge", source, "adapter", "-o", "out")
    actual = load("out")
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())
    torch.testing.assert_close(
        actual(TOKENS).logits, expected.eval()(TOKENS).logits, atol=1e-3, rtol=0
    )
    index = "model.safetensors.index.json"
    assert json.loads(Path("out", index).read_text()) == json.loads((source / index).read_text())
    config = json.loads(Path("adapter/adapter_config.json").read_text())
    in_memory = gw.merge_state_dict(tensors_in(source), tensors_in("adapter"), config)
    assert names_that_differ(in_memory, tensors_in("out")) == []


@pytest.mark.parametrize(
    ("base", "settings", "words"),
    [
        ({}, {"use_dora": True}, "use_dora=true"),
        ({}, {"init_lora_weights": "pissa"}, 'init_lora_weights="pissa"'),
        ({}, {"trainable_token_indices": [1]}, "trainable_token_indices"),
        ({"tie_word_embeddings": True}, {"target_modules": ["embed_tokens"]}, "untie"),
    ],
)
def test_an_adapter_that_plain_merging_would_get_wrong_is_refused(base, settings, words):
    model = language_model(dtype=torch.float32, **base)
    source = saved(model)
    adapted(model, **settings)
    assert words in refusal("merge", source, "adapter", "-o", "out")


@pytest.mark.parametrize(
    ("other", "words"), [({"num_hidden_layers": 1}, "has no"), ({"head_dim": 32}, "does not fit")]
)
def test_an_adapter_for_another_model_is_refused(other, words):
    adapted(language_model())
    assert words in refusal("merge", saved(language_model(**other)), "adapter", "-o", "out")


def test_an_adapter_that_was_trained_without_the_head():
    model = language_model("gpt2", torch.float32)
    source = saved(model)
    expected = adapted(model.transformer, target_modules=["c_attn"], fan_in_fan_out=True)
    graftwork("merge", source, "adapter", "-o", "out")
    actual = load("out").transformer
    torch.testing.assert_close(actual.state_dict(), expected.merge_and_unload().state_dict())
