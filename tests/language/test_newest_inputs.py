"""Compressed and quantized checkpoints as the input of convert."""

import numpy as np
import onnx
import pytest
import torch

from tests.language.models import Cached, convert, decoder, distance, load, logits_of, save, tokens
from tests.support.programs import graftwork

WIDE = {"hidden_size": 128, "intermediate_size": 256, "moe_intermediate_size": 128}


def wide(case):
    sizes = WIDE | {"num_experts_per_tok": 4} if "moe" in case else dict(list(WIDE.items())[:2])
    return decoder(case, torch.bfloat16, **sizes)


def test_a_sparse_compressed_checkpoint_gives_the_model_of_the_pruned_one():
    graftwork("prune", save(decoder(), max_shard_size="100KB"), "-o", "pruned")
    graftwork("compress", "pruned", "-o", "small")
    convert("small")
    np.testing.assert_allclose(
        Cached()(tokens(1, 9)), logits_of(load("pruned"), tokens(1, 9)), atol=1e-3
    )


@pytest.mark.parametrize("case", ["llama", "phi3 partial", "qwen3"])
@pytest.mark.parametrize(
    ("scheme", "target", "keeps_codes"),
    [
        *(
            (scheme, "onnxruntime", True)
            for scheme in ("w4a16", "w4a16-asym", "w8a16", "w8a8", "fp8-dynamic")
        ),
        *((scheme, "tensorrt", True) for scheme in ("w4a16", "w8a16", "fp8-dynamic")),
        ("w4a16-asym", "tensorrt", False),
        ("mxfp4", "onnxruntime", False),
    ],
)
def test_codes_are_repacked_and_not_rounded_again(case, scheme, target, keeps_codes):
    model = (
        wide(case)
        if "phi3" not in case
        else decoder(
            case, torch.bfloat16, hidden_size=128, intermediate_size=256, num_attention_heads=4
        )
    )
    graftwork("quantize", save(model, dtype=torch.bfloat16), "-o", "small", "--scheme", scheme)
    graftwork("dequantize", "small", "-o", "meant", "--dtype", "fp32")
    report = convert("small", "--target", target, "--dtype", "fp32")
    assert (report["kept_codes"] > 0, not report["warnings"]) == (keeps_codes, keeps_codes)
    expected = logits_of(load("meant"), tokens(1, 9))
    assert distance(Cached()(tokens(1, 9)), expected) < 0.1  # The runtime rounds the inputs.
    graftwork("dequantize", "out/model.onnx", "-o", "float.onnx")
    np.testing.assert_allclose(Cached("float.onnx")(tokens(1, 9)), expected, atol=1e-3)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("scheme", [None, "w4a16", "w8a16"])
def test_experts_in_either_layout_become_one_operator(fused, scheme):
    source = save(wide("qwen3_moe"), dtype=torch.bfloat16, save_original_format=not fused)
    if scheme:
        graftwork("quantize", source, "-o", "small", "--scheme", scheme)
        graftwork("dequantize", "small", "-o", "meant", "--dtype", "fp32")
    assert not convert("small" if scheme else source)["warnings"]
    assert ("QMoE" if scheme else "MoE") in {
        node.op_type for node in onnx.load("out/model.onnx").graph.node
    }
    expected = logits_of(load("meant" if scheme else source), tokens(1, 9))
    assert distance(Cached()(tokens(1, 9)), expected) < (0.08 if scheme else 1e-4)


def test_a_tied_table_is_quantized_once():
    convert(save(decoder("gemma2")), "--quantize", "w4a16")
    stored = onnx.load("out/model.onnx").graph.initializer
    assert sorted(each.name for each in stored if each.dims[:1] == [272]) == [
        "model.embed_tokens.weight_quantized",
        "model.embed_tokens.weight_scale",
    ]


def test_ignore_takes_the_checkpoint_s_names():
    save(decoder("qwen3_moe normalized", tie_word_embeddings=True))
    assert not convert("checkpoint", "--quantize", "w4a16", "--ignore", "lm_head")["warnings"]
    assert "QMoE" in {node.op_type for node in onnx.load("out/model.onnx").graph.node}
    save(decoder())
    convert("checkpoint", "--quantize", "w4a16", "--ignore", "re:.*v_proj", "*.1.mlp.up_proj")
    stored = onnx.load("out/model.onnx").graph.initializer
    floats = {each.name for each in stored if each.name.endswith("proj.weight")}
    layers = ("0.self_attn.v", "1.self_attn.v", "1.mlp.up")
    assert floats == {f"model.layers.{name}_proj.weight" for name in layers}
