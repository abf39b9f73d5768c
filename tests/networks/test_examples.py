"""The GPT-2 and Llama examples, against transformers."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config, GPT2Model, LlamaConfig, LlamaForCausalLM

from tests.support import real_models
from tests.support.models import run_model
from tests.support.programs import BUILD, graftwork, measure
from tests.support.surgery import operators, shape_of

pytestmark = pytest.mark.slow

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}


def example(name, *arguments):
    result = measure([BUILD / "examples" / name, *arguments])
    assert result.status == 0, result.errors
    return result


def assert_same_logits(path, folder):
    reference = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    for shape in [(1, 1), (3, 37)]:
        tokens = np.random.default_rng(0).integers(reference.config.vocab_size, size=shape)
        with torch.no_grad():
            expected = reference(torch.from_numpy(tokens)).logits.numpy()
        np.testing.assert_allclose(run_model(path, input_ids=tokens)[0], expected, 0, 1e-3)


def small_llama(dtype=torch.float32, **settings):
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=96,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.2,
        **settings,
    )
    model = LlamaForCausalLM(config)
    for parameter in model.parameters():
        if parameter.ndim == 1:
            torch.nn.init.normal_(parameter, 1, 0.2)
    model.to(dtype).save_pretrained("llama", max_shard_size="100KB")
    return "llama"


def test_distilgpt2():
    folder = real_models.download_folder(
        "distilbert/distilgpt2", "config.json", "model.safetensors"
    )
    assert example("gpt2", folder, "gpt2.onnx").peak_mib < 100
    onnx.checker.check_model("gpt2.onnx", full_check=True)
    assert shape_of(onnx.load("gpt2.onnx").graph.output[0]) == ["batch", "length", 50257]
    assert Path("gpt2.onnx").stat().st_size < (folder / "model.safetensors").stat().st_size
    assert_same_logits("gpt2.onnx", folder)
    assert (
        "--maxShapes=input_ids:8x1024" in graftwork("inspect", "gpt2.onnx")["profiles"]["trtexec"]
    )


def test_gpt2_of_another_geometry_saved_without_its_head():
    settings = {
        "n_inner": 24,
        "scale_attn_by_inverse_layer_idx": True,
        "activation_function": "gelu",
    }
    config = GPT2Config(
        vocab_size=50, n_embd=32, n_layer=3, n_head=2, initializer_range=0.3, **settings
    )
    GPT2Model(config).save_pretrained("gpt2")
    example("gpt2", "gpt2", "m.onnx")
    assert_same_logits("m.onnx", "gpt2")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"num_key_value_heads": 2, "head_dim": 8, "rope_scaling": LLAMA3, "rope_theta": 500.0},
        {"tie_word_embeddings": True, "attention_bias": True, "dtype": torch.bfloat16},
    ],
)
def test_llama(settings):
    example("llama", small_llama(**settings), "m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    assert_same_logits("m.onnx", "llama")


def test_a_compressed_checkpoint_with_plugins_and_in_half_precision():
    graftwork("prune", small_llama(), "-o", "pruned")
    graftwork("compress", "pruned", "-o", "small")
    example("llama", "small", "m.onnx", "float32", "RMSNorm", "ScaledDotProductAttention")
    counts = operators(onnx.load("m.onnx"))
    assert (counts["RMSNorm"], counts["ScaledDotProductAttention"], counts["Sigmoid"]) == (5, 2, 2)
    assert_same_logits("m.onnx", "pruned")
    example("llama", "small", "half.onnx", "float16")
    graftwork("compare", "m.onnx", "half.onnx", "--atol", "0.1")


def test_a_checkpoint_that_does_not_fit_its_config_is_named():
    config = Path(small_llama(), "config.json")
    config.write_text(json.dumps({**json.loads(config.read_text()), "intermediate_size": 100}))
    command = [BUILD / "examples" / "llama", "llama", "m.onnx"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "parameter 'model.layers.0.mlp.gate_proj.weight': is float32 [100, 64]" in result.stderr
    assert not Path("m.onnx").exists()
