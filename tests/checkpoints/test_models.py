"""prune, compress and decompress on whole models, with transformers loading the results."""

from pathlib import Path

import pytest
import torch
import transformers

from tests.support import models, real_models
from tests.support.checkpoints import (
    BITMASK,
    TWO_FOUR,
    assert_same_bytes,
    load,
    oracle,
)
from tests.support.large_models import write_checkpoint
from tests.support.models import files_in
from tests.support.programs import GRAFTWORK, graftwork, measure

pytestmark = pytest.mark.slow

TOKENS = torch.tensor([[1, 5, 9, 200, 31, 7]])


def pruned(tensor, axis):
    return torch.from_numpy(models.pruned(tensor.float().numpy(), axis).copy()).to(tensor.dtype)


def logits_of(folder):
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype="auto", output_loading_info=True
    )
    assert not loading["missing_keys"]
    with torch.no_grad():
        return model(TOKENS).logits


def run_the_main_job(source, is_matrix, axis, sparse_format):
    graftwork("prune", source, "-o", "pruned")
    expected = {name: pruned(t, axis) if is_matrix(name) else t for name, t in load(source).items()}
    assert_same_bytes(load("pruned"), expected)
    matrices = set(filter(is_matrix, expected))

    assert graftwork("compress", "pruned", "-o", "small")["format"] == sparse_format
    modules = {name.removesuffix(".weight") for name in matrices}
    assert_same_bytes(load("small"), oracle(sparse_format).compress(expected, modules))
    assert_same_bytes(dict(oracle(sparse_format).decompress("small")), expected)
    assert graftwork("check", "small")["valid"]
    assert {
        entry["name"] for entry in graftwork("sparsity", "small")["weights"] if entry["is_2_4"]
    } == matrices

    graftwork("decompress", "small", "-o", "back")
    assert list(map(files_in("back").get, sorted(files_in("back")))) == list(
        map(files_in("pruned").get, sorted(files_in("pruned")))
    )
    assert torch.isfinite(logits_of("back")).all()
    return len(matrices)


def test_a_sharded_llama():
    config = transformers.LlamaConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=176,
        num_hidden_layers=3,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(
        "llama", max_shard_size="100KB"
    )
    assert len(list(Path("llama").glob("*.safetensors"))) >= 4

    assert run_the_main_job("llama", lambda name: name.endswith("_proj.weight"), 1, TWO_FOUR) == 21
    assert torch.equal(logits_of("small"), logits_of("pruned"))
    assert not torch.equal(logits_of("llama"), logits_of("pruned"))

    # Loaded as the bare model, every module loses the "model." before its name.
    bare = [
        transformers.AutoModel.from_pretrained(folder, dtype="auto")
        for folder in ("small", "pruned")
    ]
    assert_same_bytes(bare[0].state_dict(), bare[1].state_dict())


def test_distilgpt2_as_the_cache_lays_it_out():
    source = real_models.download_folder(
        "distilbert/distilgpt2", "config.json", "tokenizer.json", "model.safetensors"
    )
    layers = ("c_attn.weight", "c_proj.weight", "c_fc.weight")
    # Its matrices are stored transposed, so the stored rows are not 2:4.
    assert run_the_main_job(source, lambda name: name.endswith(layers), 0, BITMASK) == 24
    assert Path("back/tokenizer.json").read_bytes() == (source / "tokenizer.json").read_bytes()


def test_memory_does_not_grow_with_the_checkpoint():
    peaks = []
    for width in (512, 4096):
        write_checkpoint(Path(f"dense{width}"), layers=1, vocabulary=8, shards=1, width=width)
        steps = [("prune", f"dense{width}"), ("compress", "prune"), ("decompress", "compress")]
        results = [
            measure([GRAFTWORK, command, source, "-o", command]) for command, source in steps
        ]
        assert [result.status for result in results] == [0, 0, 0]
        peaks.append(max(result.peak_mib for result in results))
    assert peaks[1] < min(peaks[0] + 8, 100)
