"""The patterns in examples/plugins, on real exports."""

import numpy as np
import onnx
import pytest
import torch
from transformers import DetrConfig, DetrModel, LlamaConfig, ResNetConfig
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm, eager_attention_forward

from tests.support import real_models
from tests.support.models import build, normal, run_model, save
from tests.support.plugins import EXAMPLES
from tests.support.programs import graftwork
from tests.support.surgery import operators

pytestmark = pytest.mark.slow


class Attention(torch.nn.Module):
    def forward(self, x):
        heads = x.view(1, 4, 2, 8).transpose(1, 2)
        return torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)


def layers(opset):
    """Llama's norm and feed-forward block, and PyTorch's own layers, folded."""

    def make():
        torch.manual_seed(0)
        norm = LlamaRMSNorm(16)
        torch.nn.init.normal_(norm.weight)
        feed_forward = LlamaMLP(LlamaConfig(hidden_size=16, intermediate_size=32))
        parts = [norm, feed_forward, torch.nn.GELU(approximate="tanh"), Attention()]
        return torch.nn.Sequential(*parts), torch.ones(1, 4, 16)

    graftwork(
        "fold",
        real_models.export_once(f"layers-{opset}", make, opset_version=opset),
        "-o",
        "f.onnx",
    )
    return "f.onnx"


class HalfLlama(torch.nn.Module):
    num_key_value_groups = 1

    def __init__(self):
        super().__init__()
        self.norm = LlamaRMSNorm(16)

    def forward(self, x, mask):
        heads = self.norm(x).view(1, 4, 2, 8).transpose(1, 2)
        return eager_attention_forward(self, heads, heads, heads, mask, 0.35)[0]


def half_llama():
    examples = torch.ones(1, 4, 16).half(), torch.ones(1, 1, 4, 4).half()
    path = real_models.export_once("half-llama", lambda: (HalfLlama().half(), examples))
    graftwork("fold", path, "-o", "f.onnx")
    return "f.onnx"


class Detr(torch.nn.Module):
    """With all of its 18 attention blocks, but narrow."""

    def __init__(self):
        super().__init__()
        backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
        own_backbone = {
            "use_timm_backbone": False,
            "use_pretrained_backbone": False,
            "backbone": None,
        }
        sizes = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_queries": 5}
        self.net = DetrModel(DetrConfig(backbone_config=backbone, **own_backbone, **sizes))

    def forward(self, image):
        return self.net(image).last_hidden_state


def detr():
    free = {"input_names": ["image"], "dynamic_axes": {"image": {0: "batch"}}}
    return real_models.export_once(
        "narrow-detr", lambda: (Detr(), torch.ones(2, 3, 32, 32)), **free
    )


BERT = {"attention": 12, "gelu_erf": 12, "layer_norm": 25}
LAYERS = {"attention": 1, "gelu_tanh": 1, "rms_norm": 1, "silu": 1}
CASES = {
    "bert": (lambda: real_models.bert("float32"), BERT),
    "bert float16": (lambda: real_models.bert("float16"), BERT),
    "bert with sdpa": (lambda: real_models.bert("float32", "sdpa"), BERT),
    "minilm": (
        lambda: real_models.minilm("model"),
        {"attention": 6, "gelu_erf": 6, "layer_norm": 13},
    ),
    "gpt2": (real_models.gpt2_with_cache, {"gelu_tanh": 6, "layer_norm": 13}),
    "detr": (detr, {"attention": 18, "layer_norm": 31}),
    "llama float16": (half_llama, {"attention": 1, "rms_norm": 1}),
    "layers, opset 17": (lambda: layers(17), LAYERS),
    "layers, opset 18": (lambda: layers(18), LAYERS),
}


@pytest.mark.parametrize("case", CASES)
def test_every_block_is_replaced_and_verified(case):
    get_model, counts = CASES[case]
    words = [get_model(), "--plugin-dir", EXAMPLES]
    graftwork("plugin", "match", *words, "-o", "c.yaml")
    report = graftwork(
        "plugin", "replace", *words, "--config", "c.yaml", "-o", "o.onnx", "--verify"
    )
    assert (report["replaced"], report["skipped"]) == (counts, [])
    assert graftwork("check", "o.onnx")["valid"]
    assert not {"Erf", "ReduceMean", "Sigmoid"} & set(operators(onnx.load("o.onnx")))


@pytest.mark.parametrize(
    ("plugin", "nodes"),
    [
        ("gelu_erf", "y = Gelu(x)"),
        ("gelu_tanh", 'y = Gelu <approximate = "tanh"> (x)'),
        ("layer_norm", "y = LayerNormalization <epsilon = 0.5, axis = 3> (x, w, w)"),
        ("layer_norm", "y = LayerNormalization(x, w)"),
        ("rms_norm", "y = RMSNormalization <epsilon = 0.5> (x, w)"),
        ("attention", "y = Attention(x, x, x)"),
        ("attention", "y = Attention <scale = 2.0, is_causal = 1> (x, x, x)"),
        ("attention", "y = Attention <scale = 2.0> (x, x, x, mask)"),
        ("attention", "a, k, v = Attention(x, x, x, longer, x, x)  y = Attention(a, k, v)"),
        (None, "y = Attention <softcap = 0.5> (x, x, x)"),
        (None, "y = LayerNormalization <axis = 2> (x, mask)"),
    ],
)
def test_the_standard_operators_are_replaced(plugin, nodes):
    text = f"g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) {{ {nodes} }}"
    model = save(build(text, '"": 23', w=normal(4), mask=normal(4, 4), longer=normal(4, 8)))
    graftwork("plugin", "match", model, "--plugin-dir", EXAMPLES)
    report = graftwork("plugin", "replace", model, "--plugin-dir", EXAMPLES)
    assert report["replaced"] == ({plugin: nodes.count("(")} if plugin else {})
    x = normal(1, 2, 4, 4)
    np.testing.assert_allclose(run_model("replaced.onnx", x=x), run_model(model, x=x), 1e-5, 1e-6)
