"""A small random decoder of each family, and the means to run its conversion."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
import torch
import transformers

from tests.support.programs import graftwork

CONTEXT = 16
SIZES = {
    "vocab_size": 272,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
WINDOW = {"sliding_window": 5}
USED_WINDOW = WINDOW | {"use_sliding_window": True, "max_window_layers": 1}
GEMMA = WINDOW | {"head_dim": 32, "query_pre_attn_scalar": 24}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
STRETCHED = {"factor": 4.0, "original_max_position_embeddings": CONTEXT}


def long_rope(pairs):
    factors = {"short_factor": np.linspace(1, 1.5, pairs), "long_factor": np.linspace(1, 9, pairs)}
    return {
        "original_max_position_embeddings": CONTEXT,
        "rope_scaling": {"type": "longrope"} | {k: v.tolist() for k, v in factors.items()},
    }


def rope(kind, **settings):
    return {"rope_scaling": {"rope_type": kind, **settings}, "rope_theta": 300.0}


#: A name starts with the family. Each is set as far from Llama as it goes.
CASES = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "llama tied, with odd heads": {"tie_word_embeddings": True, "head_dim": 12},
    "llama linear": rope("linear", factor=3.0),
    "llama dynamic": rope("dynamic", factor=3.0) | {"max_position_embeddings": CONTEXT},
    "llama llama3": rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, **STRETCHED),
    "llama yarn": rope("yarn", **STRETCHED),
    "llama yarn in full": rope(
        "yarn", beta_fast=4, beta_slow=0.5, attention_factor=1.3, **STRETCHED
    ),
    "mistral": WINDOW | {"head_dim": 32},
    "qwen2": USED_WINDOW,
    "qwen3": USED_WINDOW | {"head_dim": 32, "attention_bias": True},
    "qwen3_moe": EXPERTS | USED_WINDOW | {"mlp_only_layers": [0]},
    "qwen3_moe normalized": EXPERTS | {"norm_topk_prob": True},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA
    | {"num_hidden_layers": 7, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "phi3": WINDOW | long_rope(8),
    "phi3 partial": long_rope(8) | {"num_attention_heads": 2, "partial_rotary_factor": 0.5},
    "smollm3": {"no_rope_layer_interval": 2},
    "granite": {
        "embedding_multiplier": 3,
        "residual_multiplier": 0.4,
        "attention_multiplier": 0.2,
        "logits_scaling": 2,
    },
    "olmo2": {},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
}
FAMILIES = [name for name in CASES if " " not in name]
WITH_TOKENIZERS = ("--python", sys.executable)


def decoder(case="llama", dtype=torch.float32, **more):
    """No norm or bias is left at its neutral start, and the scores are sharp enough to matter."""
    torch.manual_seed(0)
    family = case.split()[0]
    settings = SIZES | CASES.get(case, {}) | more
    if family == "gpt2":
        del settings["num_key_value_heads"], settings["intermediate_size"]
    config = transformers.AutoConfig.for_model(family, **json.loads(json.dumps(settings)))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.15 * torch.randn_like(parameter)
            parameter.copy_(parameter.to(dtype))
    return model.eval()


def save(model, folder="checkpoint", dtype=torch.float32, **options):
    """With a tokenizer of bytes. The model itself stays in float32."""
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    model.to(dtype).save_pretrained(folder, **options)
    for name, buffer in model.float().named_buffers():
        buffer.copy_(buffers[name])
    letters = ["<pad>", "<s>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({k: v for v, k in enumerate(letters)}, [])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(f"{folder}/tokenizer.json")
    return Path(folder)


def load(folder):
    options = {"dtype": torch.float32, "attn_implementation": "eager", "output_loading_info": True}
    model, info = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
    assert not any(info.values()), info
    return model.eval()


def change_config(folder, **changes):
    path = Path(folder) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def convert(folder, *flags, output="out/model.onnx"):
    return graftwork("convert", folder, "-o", output, *flags)


def tokens(*shape):
    return np.random.default_rng(shape).integers(3, SIZES["vocab_size"], shape)


def logits_of(model, ids):
    with torch.no_grad():
        return model(torch.tensor(ids)).logits.float().numpy()


def distance(actual, expected):
    return float(np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(expected))


class Cached:
    """A converted model in a default session, which keeps its cache from call to call."""

    def __init__(self, path="out/model.onnx"):
        self.session = onnxruntime.InferenceSession(str(path))
        self.ports = [port for port in self.session.get_inputs() if port.name.startswith("past")]
        self.feed = None

    def inputs(self, ids, mask=None):
        mask = np.ones_like(ids) if mask is None else mask
        if self.feed is not None:
            whole = np.concatenate([self.feed["attention_mask"], mask], axis=1)
            return self.feed | {"input_ids": ids, "attention_mask": whole}
        kind = np.float16 if "float16" in self.ports[0].type else np.float32
        empty = {p.name: np.zeros((len(ids), p.shape[1], 0, p.shape[3]), kind) for p in self.ports}
        return empty | {"input_ids": ids, "attention_mask": mask}

    def __call__(self, ids, mask=None):
        feed = self.inputs(ids, mask)
        names = [port.name.replace("past_key_values", "present") for port in self.ports]
        logits, *cache = self.session.run(["logits", *names], feed)
        self.feed = feed | {port.name: part for port, part in zip(self.ports, cache, strict=True)}
        return logits
