"""What convert will not guess at."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.language.models import change_config, convert, decoder, save
from tests.support.programs import refusal


def refused(*flags, status=1):
    message = refusal("convert", "checkpoint", "-o", "out/model.onnx", *flags, status=status)
    assert not list(Path("out").glob("*"))
    return message


@pytest.mark.parametrize(
    ("case", "changes", "words"),
    [
        ("llama", {"model_type": "mamba"}, "'mamba', and none of the decoders"),
        ("llama", {"hidden_act": "xielu"}, "'hidden_act' is 'xielu'"),
        ("llama", {"rope_scaling": {"rope_type": "mrope", "factor": 2}}, "'mrope'"),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 2, "warp": 3}}, "warp"),
        ("llama", {"rope_scaling": {"type": "linear"}}, "factor' is missing"),
        ("llama", {"attn_logit_softcapping": 30}, "would change the arithmetic"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"hidden_size": "wide"}, "'hidden_size' is of the wrong type"),
        ("llama", {"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ("llama", {"num_hidden_layers": 3}, "model.layers.2."),
        ("llama", {"num_hidden_layers": 1}, "model.layers.1."),
        ("llama", {"intermediate_size": 128}, "_proj.weight': is float32 [64, 128]"),
        ("llama", {"mlp_bias": False}, "down_proj.bias"),
        ("qwen2", {"layer_types": ["linear_attention"] * 2}, "linear_attention"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
    ],
)
def test_a_config_that_it_cannot_follow(case, changes, words):
    change_config(save(decoder(case)), **changes)
    assert words in refused()


def test_a_tensor_that_is_left_over_is_named():
    path = save(decoder()) / "model.safetensors"
    save_file(load_file(path) | {"model.layers.0.self_attn.sinks": torch.ones(4)}, path)
    assert "'model.layers.0.self_attn.sinks'" in refused()


def test_an_unknown_setting_is_named():
    change_config(save(decoder()), favourite_colour="teal")
    assert "favourite_colour" in convert("checkpoint")["warnings"][0]


@pytest.mark.parametrize(
    ("case", "flags", "words"),
    [
        ("gemma3_text", "--dtype fp16", "overflow float16"),
        ("llama", "--enable-plugins RMSNorm", "--target"),
        ("llama", "--target tensorrt --enable-plugins Nope", "'Nope'"),
        ("llama", "--group-size 32", "--quantize"),
        ("llama", "--quantize w3", "'w3'"),
        ("llama", "--quantize w8a8", "outliers"),
        ("llama", "--verify", "graftwork compare"),
    ],
)
def test_options_that_do_not_fit(case, flags, words):
    save(decoder(case))
    assert words in refused(*flags.split(), status=2)


def test_another_checkpoint_s_tokenizer_is_not_replaced():
    save(decoder())
    (save(decoder(), "other") / "tokenizer.json").write_text("{}")
    assert "another model's" in refusal("convert", "checkpoint", "-o", "other/model.onnx", status=2)
    assert not Path("other/model.onnx").exists()
    convert("checkpoint", output="checkpoint/model.onnx")


def test_a_converted_model_s_tokenizer_is_replaced_only_with_it():
    convert(save(decoder()))
    (save(decoder(), "other") / "tokenizer.json").write_text("{}")
    assert "another model's" in refusal("convert", "other", "-o", "out/second.onnx", status=2)
    assert "genai_config.json" in convert("other", "--target", "tensorrt")["warnings"][0]
    assert Path("out/tokenizer.json").read_text() == "{}"


def test_no_way_casts_gemma_3_to_float16():
    convert(save(decoder("gemma3_text")), "--target", "tensorrt", output="wide/model.onnx")
    assert "overflow float16" in refused("--fp-to-fp16")
    assert "overflow float16" in refusal(
        "cast", "wide/model.onnx", "-o", "half.onnx", "--to", "fp16"
    )


def test_a_bias_of_zeros_is_passed_over():
    path = save(decoder("mistral")) / "model.safetensors"
    save_file(load_file(path) | {"model.layers.0.mlp.up_proj.bias": torch.zeros(96)}, path)
    assert not convert("checkpoint")["warnings"]
