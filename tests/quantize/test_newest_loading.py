"""The newest transformers loads what `quantize` writes, with the weights that were meant."""

import graftwork as gw
import pytest
import torch
import transformers

from tests.quantize.models import (
    EXPERTS,
    SCHEMES,
    SIZES,
    TOKENS,
    language_model,
    relative_error,
    saved,
)
from tests.support.programs import graftwork, refusal

NOT_AS_EXPERTS = ["fp8-block", "w8a8", "w4a16-asym", "nvfp4a16"]


def loaded(cls, folder):
    model, info = cls.from_pretrained(folder, output_loading_info=True)
    assert not any(info.values()), info
    return model


def assert_loads_as_meant(model, scheme, *, saving=None, **inputs):
    """The results are those of the dequantized folder, less what rounding the inputs does."""
    source = saved(model, **(saving or {}))
    report = graftwork("quantize", source, "-o", "out", "--scheme", scheme)
    graftwork("dequantize", "out", "-o", "back")
    inputs = inputs or {"input_ids": TOKENS}
    with torch.no_grad():
        original, meant, actual = (
            each(**inputs).logits
            for each in (model, loaded(type(model), "back"), loaded(type(model), "out"))
        )
    rounding = {"mxfp4": 0.35, "fp8-dynamic": 0.1, "fp8-block": 0.1, "w8a8": 0.05}.get(
        scheme, 0.005
    )
    assert relative_error(actual, meant) < rounding
    assert 0 < relative_error(meant, original) < 4 * report["quantized"][0]["relative_error"] + 0.06
    return report


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_dense_model_with_a_tied_head(scheme):
    report = assert_loads_as_meant(language_model(tie_word_embeddings=True), scheme)
    assert len(report["quantized"]) == 14


def mixture(kind="qwen3_moe"):
    """With all experts chosen, no rounding changes the choice."""
    return language_model(kind, **EXPERTS | {"num_experts_per_tok": 4})


@pytest.mark.parametrize("scheme", [each for each in SCHEMES if each not in NOT_AS_EXPERTS])
def test_a_mixture_of_experts(scheme):
    report = assert_loads_as_meant(mixture(), scheme, saving={"save_original_format": False})
    assert (len(report["quantized"]), report["warnings"]) == (2 * (4 + 3 * 4), [])


@pytest.mark.parametrize("scheme", NOT_AS_EXPERTS)
def test_experts_that_transformers_cannot_decode_are_refused_by_it_and_loaded_by_us(scheme):
    model = mixture()
    report = graftwork("quantize", saved(model), "-o", "out", "--scheme", scheme)
    assert "dequantize=True" in report["warnings"][0]
    with pytest.raises(RuntimeError):
        type(model).from_pretrained("out")
    dense = gw.from_pretrained(type(model), "out", dequantize=True)
    with torch.no_grad():
        error = relative_error(dense(TOKENS).logits, model(TOKENS).logits)
    assert 0 < error < 4 * report["quantized"][0]["relative_error"] + 0.06


def test_a_router_that_the_loader_renames():
    model = language_model("phimoe", num_local_experts=2, num_experts_per_tok=2)
    graftwork("quantize", saved(model), "-o", "out", "--scheme", "w8a16")
    router = loaded(type(model), "out").model.layers[0].mlp.router
    assert torch.equal(router.weight, model.model.layers[0].mlp.router.weight)


def test_an_architecture_that_transformers_misreads_is_refused():
    """Once transformers finds the scales, take the architecture off the list."""
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2}
    config = transformers.IBertConfig(vocab_size=64, num_hidden_layers=1, **sizes)
    flags = (saved(transformers.IBertModel(config)), "-o", "out", "--scheme", "fp8-dynamic")
    assert "quantized 'ibert' with wrong weights" in refusal("quantize", *flags)
    assert "wrong weights" in graftwork("quantize", *flags, "--targets", "Linear")["warnings"][0]
    _, info = transformers.IBertModel.from_pretrained("out", output_loading_info=True)
    assert any(name.endswith("weight_scale") for name in info["unexpected_keys"])


def test_a_layers_experts_are_quantized_all_or_none():
    flags = (saved(mixture()), "-o", "out", "--scheme", "w8a16", "--ignore")
    assert "take all of 'model.layers.0.mlp.experts'" in refusal("quantize", *flags, "*down_proj")
    assert "dequantize=True" in graftwork("quantize", *flags, "*.experts.*")["warnings"][0]


def test_experts_that_are_stored_transposed():
    sizes = {"num_local_experts": 2, "num_experts_per_tok": 2, "intermediate_size_mlp": 128}
    model = language_model("llama4_text", **sizes)
    graftwork("quantize", saved(model), "-o", "out", "--scheme", "w8a16")
    with torch.no_grad():
        actual = loaded(type(model), "out")(TOKENS).logits
        assert relative_error(actual, model(TOKENS).logits) < 0.05


def test_experts_that_load_only_fused_stay_so_unless_they_are_named():
    sizes = {"enable_moe_block": True, "top_k_experts": 4, "hidden_size_per_layer_input": 0}
    model = language_model("gemma4_text", **EXPERTS | sizes)
    report = assert_loads_as_meant(model, "w8a16")
    assert "only fused" in report["warnings"][0]
    flags = ("--scheme", "w8a16", "--targets", "Linear", "*.experts.*")
    more = graftwork("quantize", "dense", "-o", "all", *flags)
    assert len(more["quantized"]) == len(report["quantized"]) + 2 * 3 * 4


@pytest.mark.parametrize("is_fused", [False, True])
@pytest.mark.parametrize("scheme", ["fp8-dynamic", "w4a16"])
def test_experts_of_other_names(scheme, is_fused):
    model = language_model("mixtral", num_local_experts=2, num_experts_per_tok=2)
    assert_loads_as_meant(model, scheme, saving={"save_original_format": not is_fused})


def test_a_vision_tower_is_spared():
    vision = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config={"num_hidden_layers": 2, "image_size": 16, "patch_size": 8, **vision},
        text_config=SIZES,
        image_token_index=1,
    )
    model = transformers.LlavaForConditionalGeneration(config).bfloat16().eval()
    tokens = torch.cat([torch.ones(2, 4, dtype=torch.int64), TOKENS], 1)
    pictures = torch.rand(2, 3, 16, 16).bfloat16()
    report = assert_loads_as_meant(model, "w4a16", input_ids=tokens, pixel_values=pictures)
    assert len(report["quantized"]) == 14


def test_a_tied_head_of_another_name():
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 128, "max_source_positions": 8}
    sizes |= {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes)).eval()
    speech = torch.rand(2, 80, 16)
    assert_loads_as_meant(model, "w8a16", input_features=speech, decoder_input_ids=TOKENS)
