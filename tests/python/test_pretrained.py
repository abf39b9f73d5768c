"""from_pretrained. These tests run under transformers 5 too."""

import tempfile
from pathlib import Path

import graftwork as gw
import pytest
import torch
import transformers

from tests.support.architectures import assert_same_model, prune_small
from tests.support.checkpoints import BITMASK, TWO_FOUR

AUTO = transformers.AutoModelForCausalLM


@pytest.mark.filterwarnings("ignore::graftwork.GraftworkWarning")
@pytest.mark.parametrize(
    ("package", "sparse_format"),
    [("llama", TWO_FOUR), ("llama", BITMASK), ("gpt2", BITMASK), ("mixtral", TWO_FOUR)]
    + [(package, "auto") for package in ("llama4", "modernbert")],
)
def test_both_formats_load(package, sparse_format):
    _, pruned = prune_small(package)
    assert gw.compress("pruned", "small", format=sparse_format).compressed
    assert_same_model(gw.from_pretrained(type(pruned), "small"), pruned)


def test_options_variants_and_the_other_files_reach_the_loader(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").resolve()))
    _, pruned = prune_small("llama")
    pruned.generation_config.max_length = 17
    pruned.half().save_pretrained("half", variant="fp16", max_shard_size="40KB")
    gw.compress("half", "models/small")
    assert Path("models/small/model.safetensors.index.fp16.json").exists()

    model, loading = gw.from_pretrained(
        AUTO, "models", subfolder="small", variant="fp16", dtype="auto", output_loading_info=True
    )
    assert not loading["missing_keys"]
    assert_same_model(model, AUTO.from_pretrained("half", variant="fp16", dtype="auto"))
    assert (model.dtype, model.generation_config.max_length) == (torch.float16, 17)
    assert model.name_or_path == model.config.name_or_path == "models/small"
    assert not list(Path("temporary").iterdir())


def test_weights_that_are_offloaded_to_disk_stay_readable():
    _, pruned = prune_small("llama")
    gw.compress("pruned", "small")
    places = dict.fromkeys(
        ["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"], "cpu"
    )
    places["model.layers"] = "disk"
    model = gw.from_pretrained(AUTO, "small", device_map=places, offload_folder="offload")
    tokens = torch.tensor([[1, 5, 9]])
    assert torch.equal(model(tokens).logits, pruned(tokens).logits)


def test_a_dense_folder_loads_too_and_a_file_is_refused():
    _, pruned = prune_small("llama")
    assert_same_model(gw.from_pretrained(AUTO, Path("pruned")), pruned)
    with pytest.raises(gw.InvalidArgumentError, match="name its folder"):
        gw.from_pretrained(AUTO, "pruned/model.safetensors")
    with pytest.raises(gw.NotFoundError):
        gw.from_pretrained(AUTO, "absent")
