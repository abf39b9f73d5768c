"""`quantize` gives llm-compressor's tensors, and `dequantize` those of each format's own reader."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from tests.quantize.models import (
    EXPERTS,
    SCHEMES,
    compressor,
    language_model,
    names_that_differ,
    saved,
    tensors_in,
)
from tests.support.programs import graftwork


def quantize(scheme, source, output):
    name, _, group_size = scheme.partition(":")
    flags = ["--group-size", group_size] if group_size else []
    return graftwork("quantize", source, "-o", output, "--scheme", name, *flags)


def config_in(folder):
    return json.loads(Path(folder, "config.json").read_text())


def awkward_llama(dtype):
    """Its rows are of many magnitudes, and some have only zeros, or one sign."""
    model = language_model(dtype=torch.float32, intermediate_size=640)
    with torch.no_grad():
        for weight in (each for each in model.parameters() if each.ndim == 2):
            weight *= torch.logspace(-5, 1, len(weight))[:, None]
            weight[3], weight[4], weight[5] = 0, weight[4].abs(), -weight[5].abs()
            weight[-1, :128] = -0.0
    return model.to(dtype)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_each_scheme_gives_the_peers_bytes(dtype):
    source = saved(awkward_llama(dtype))
    sharded = saved(awkward_llama(dtype), "sharded", max_shard_size="600KB")
    schemes = [*SCHEMES, "mxfp4a16", "w4a16:32", "w4a16-asym:64"]
    compressor(*((scheme, source, f"theirs-{scheme}") for scheme in schemes))
    differences = {}
    for scheme in schemes:
        quantize(scheme, sharded, scheme)
        differences[scheme] = names_that_differ(tensors_in(scheme), tensors_in(f"theirs-{scheme}"))
    assert differences == {scheme: [] for scheme in schemes}


def test_fused_experts_and_a_last_block_that_is_not_whole():
    model = language_model("qwen3_moe", num_key_value_heads=1, **EXPERTS)
    source = saved(model, save_original_format=False)
    assert any(name.endswith("gate_up_proj") for name in tensors_in(source))
    compressor(*((scheme, source, f"theirs-{scheme}") for scheme in SCHEMES))
    for scheme in SCHEMES:
        quantize(scheme, source, scheme)
        assert names_that_differ(tensors_in(scheme), tensors_in(f"theirs-{scheme}")) == [], scheme


def test_the_peers_folders_dequantize_to_its_own_values():
    source = saved(language_model())
    compressor(
        *((scheme, source, scheme) for scheme in SCHEMES),
        *(("dequantize", scheme, f"theirs-{scheme}") for scheme in SCHEMES),
    )
    for scheme in SCHEMES:
        graftwork("dequantize", scheme, "-o", "ours")
        assert names_that_differ(tensors_in("ours"), tensors_in(f"theirs-{scheme}")) == [], scheme
        assert config_in("ours") == config_in(source)


def foreign_folder(name, tensors, **quantization):
    language_model().config.save_pretrained(name)
    config = config_in(name) | {"dtype": "bfloat16"}
    Path(name, "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))
    save_file(tensors, Path(name, "model.safetensors"), {"format": "pt"})
    return name


def words(*shape):
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def test_block_fp8_and_awq():
    torch.manual_seed(0)
    blocks = {
        "a.proj.weight": torch.randn(200, 384).to(torch.float8_e4m3fn),
        "a.proj.weight_scale_inv": torch.rand(2, 3),
    }
    foreign_folder("fp8", blocks, quant_method="fp8", weight_block_size=[128, 128])
    packed = {"a.qweight": words(256, 5), "a.qzeros": words(2, 5), "a.scales": torch.rand(2, 40)}
    settings = {"bits": 4, "group_size": 128, "version": "gemm", "zero_point": True}
    foreign_folder("awq", packed, quant_method="awq", **settings)
    compressor(
        ("from-fp8", "fp8", "theirs-fp8"),
        ("from-awq", "awq", "repacked"),
        ("dequantize", "repacked", "theirs-awq"),
    )
    for name in ("fp8", "awq"):
        graftwork("dequantize", name, "-o", f"ours-{name}")
        assert names_that_differ(tensors_in(f"ours-{name}"), tensors_in(f"theirs-{name}")) == []


def test_gpt_oss():
    torch.manual_seed(0)
    blocks = torch.randint(0, 256, (3, 10, 4, 16), dtype=torch.uint8)
    scales = torch.randint(115, 135, (3, 10, 4), dtype=torch.uint8)
    tensors = {"mlp.experts.down_proj_blocks": blocks, "mlp.experts.down_proj_scales": scales}
    graftwork("dequantize", foreign_folder("in", tensors, quant_method="mxfp4"), "-o", "out")
    expected = {"mlp.experts.down_proj": convert_moe_packed_tensors(blocks, scales)}
    assert names_that_differ(tensors_in("out"), expected) == []


def fields_of(packed, bits, axis):
    shifts = torch.arange(0, 32, bits).reshape((1, -1, 1) if axis == 0 else (1, 1, -1))
    return ((packed.unsqueeze(axis + 1) >> shifts) & (2**bits - 1)).flatten(axis, axis + 1)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("form", "is_reordered"), [("gptq", False), ("gptq", True), ("gptq_v2", True)]
)
def test_gptq(bits, form, is_reordered):
    """Its own readers need a GPU, so this follows the format's description."""
    torch.manual_seed(0)
    codes, zeros, scales = words(96 * bits // 32, 24), words(3, 24 * bits // 32), torch.rand(3, 24)
    groups = (torch.randperm(96) if is_reordered else torch.arange(96)) // 32
    parts = {"qweight": codes, "qzeros": zeros, "scales": scales.half(), "g_idx": groups.int()}
    settings = {"bits": bits, "group_size": 32, "checkpoint_format": form}
    tensors = {f"a.{name}": part for name, part in parts.items()}
    foreign_folder("in", tensors, quant_method="gptq", **settings)
    graftwork("dequantize", "in", "-o", "out", "--dtype", "fp16")
    offsets = (fields_of(zeros, bits, 1) + (form == "gptq")) % 2**bits
    expected = (fields_of(codes, bits, 0) - offsets[groups]) * scales.half()[groups]
    assert names_that_differ(tensors_in("out"), {"a.weight": expected.T}) == []
