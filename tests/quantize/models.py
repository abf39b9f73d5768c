"""Small language models, and the peer that quantizes them."""

import subprocess
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

from tests.support.programs import COMPRESSOR_PYTHON

SCHEMES = ["fp8-dynamic", "fp8-block", "w8a8", "w8a16", "w4a16", "w4a16-asym", "nvfp4a16", "mxfp4"]
SIZES = {
    "vocab_size": 96,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
TOKENS = torch.arange(5, 45).reshape(2, 20)


def language_model(kind="llama", dtype=torch.bfloat16, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | settings)
    return transformers.AutoModelForCausalLM.from_config(config).to(dtype).eval()


def saved(model, folder="dense", **options):
    model.save_pretrained(folder, **options)
    return Path(folder)


def tensors_in(folder):
    files = sorted(Path(folder).glob("*.safetensors"))
    return {name: tensor for file in files for name, tensor in load_file(file).items()}


def names_that_differ(actual, expected):
    def described(tensor):
        return tensor.dtype, tensor.shape, tensor.contiguous().view(torch.uint8).numpy().tobytes()

    return sorted(
        name
        for name in actual.keys() | expected.keys()
        if name not in actual
        or name not in expected
        or described(actual[name]) != described(expected[name])
    )


def compressor(*jobs):
    """Each job is a tool, a source and an output. See compressor_job.py."""
    words = [str(word) for job in jobs for word in job]
    script = Path(__file__).with_name("compressor_job.py")
    result = subprocess.run(
        [COMPRESSOR_PYTHON, script, *words], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr[-3000:]


def relative_error(actual, expected):
    return float((actual.double() - expected.double()).norm() / expected.double().norm())
