"""Compressed folders under the releases that no longer know the sparse formats."""

from pathlib import Path

import diffusers
import graftwork as gw
import peft
import pytest
import torch
import transformers

from tests.support.architectures import assert_pruned_by_module_type, assert_same_model, prune_small
from tests.support.checkpoints import BITMASK, TWO_FOUR
from tests.support.programs import graftwork, refusal


@pytest.mark.parametrize("sparse_format", [TWO_FOUR, BITMASK])
@pytest.mark.parametrize("package", ["llama", "mixtral"])
def test_the_loader_refuses_and_says_what_to_do(package, sparse_format):
    dense, _ = prune_small(package)
    graftwork("compress", "pruned", "-o", "small", "--format", sparse_format)
    with pytest.raises(ValueError, match=r"needs graftwork\.from_pretrained"):
        type(dense).from_pretrained("small")


def test_experts_are_pruned_alike_whether_they_are_saved_fused_or_apart():
    dense, pruned = prune_small("mixtral")
    dense.save_pretrained("fused", save_original_format=False)
    assert 2 in {entry["axis"] for entry in graftwork("prune", "fused", "-o", "out")["pruned"]}
    assert_same_model(type(dense).from_pretrained("out"), pruned)


def test_an_adapter_is_neither_pruned_nor_compressed():
    dense, _ = prune_small("llama")
    peft.get_peft_model(dense, peft.LoraConfig(target_modules=["q_proj"])).save_pretrained("lora")
    for command in ("prune", "compress"):
        assert "adapter" in refusal(command, "lora", "-o", "out")


@pytest.mark.parametrize("shard_size", ["1GB", "300KB"])
def test_a_model_of_diffusers(shard_size):
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(32, 32),
        layers_per_block=1,
        cross_attention_dim=32,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    )
    for parameter in unet.parameters():
        parameter.data.uniform_(1, 2)
    cls = type(unet)
    unet.save_pretrained("unet", variant="fp16", max_shard_size=shard_size)
    graftwork("prune", "unet", "-o", "pruned")
    pruned = cls.from_pretrained("pruned", variant="fp16")
    assert_pruned_by_module_type(unet, pruned)

    (warning,) = graftwork("compress", "pruned", "-o", "small")["warnings"]
    assert "graftwork.from_pretrained" in warning
    with pytest.raises(ValueError, match="compressed-tensors"):
        cls.from_pretrained("small", variant="fp16")
    assert_same_model(gw.from_pretrained(cls, "small", variant="fp16"), pruned)

    unet.save_pretrained("unet", max_shard_size=shard_size)
    assert "fp16" in graftwork("prune", "unet", "-o", "both")["warnings"][0]
    assert not list(Path("both").glob("*fp16*"))
    assert_same_model(cls.from_pretrained("both"), pruned)


def test_a_folder_that_the_first_release_compressed_loads():
    dense, pruned = prune_small("llama")
    graftwork("compress", "pruned", "-o", "small")
    config = transformers.AutoConfig.from_pretrained("small")
    del config.quantization_config["config_groups"]
    config.save_pretrained("small")
    assert_same_model(gw.from_pretrained(type(dense), "small", dtype=torch.float32), pruned)
    graftwork("compress", "small", "-o", "small")
    with pytest.raises(ValueError, match="from_pretrained"):
        type(dense).from_pretrained("small")
