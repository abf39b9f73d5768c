"""The patterns in examples/plugins, on real exports."""

import onnx
import pytest
import torch
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm, eager_attention_forward

from tests.support import real_models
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

    def build():
        torch.manual_seed(0)
        norm = LlamaRMSNorm(16)
        torch.nn.init.normal_(norm.weight)
        feed_forward = LlamaMLP(LlamaConfig(hidden_size=16, intermediate_size=32))
        parts = [norm, feed_forward, torch.nn.GELU(approximate="tanh"), Attention()]
        return torch.nn.Sequential(*parts), torch.ones(1, 4, 16)

    graftwork(
        "fold",
        real_models.export_once(f"layers-{opset}", build, opset_version=opset),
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


LAYERS = {"attention": 1, "gelu_tanh": 1, "rms_norm": 1, "silu": 1}
CASES = {
    "bert": (lambda: real_models.bert("float32"), {"attention": 12, "gelu_erf": 12}),
    "bert float16": (lambda: real_models.bert("float16"), {"attention": 12, "gelu_erf": 12}),
    "bert with sdpa": (
        lambda: real_models.bert("float32", "sdpa"),
        {"attention": 12, "gelu_erf": 12},
    ),
    "minilm": (
        lambda: real_models.minilm("model"),
        {"attention": 6, "gelu_erf": 6, "layer_norm": 13},
    ),
    "gpt2": (real_models.gpt2_with_cache, {"gelu_tanh": 6}),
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
