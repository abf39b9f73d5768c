"""Compressing and decompressing in memory, against compressed-tensors and transformers."""

import tracemalloc

import graftwork as gw
import ml_dtypes
import numpy as np
import pytest
import torch
import transformers

from tests.support.checkpoints import (
    BITMASK,
    TWO_FOUR,
    assert_same_values,
    load,
    oracle,
    random,
    save,
    save_folder,
    two_four,
    unstructured,
)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.int8])
@pytest.mark.parametrize(("sparse_format", "make"), [(TWO_FOUR, two_four), (BITMASK, unstructured)])
def test_either_library_reads_the_others_tensors(sparse_format, make, dtype):
    dense = {
        "a.weight": make(64, 128, dtype=dtype),
        "b.weight": make(128, 64, dtype=dtype).T.contiguous().T,
        "a.bias": random(64),
        "steps": torch.tensor(3),
        "none": torch.ones(0),
    }
    ours = gw.compress_state_dict(dense, format=sparse_format, targets=["a", "b"])
    assert "a.weight" not in ours
    assert ours["a.bias"] is dense["a.bias"]
    assert list(gw.decompress_state_dict(ours)) == list(dense)
    assert dense["a.bias"].untyped_storage().resizable()
    assert_same_values(gw.decompress_state_dict(ours), dense)
    weights = {name: dense[name].contiguous() for name in ("a.weight", "b.weight")}
    theirs = oracle(sparse_format).compress(weights, {"a", "b"})
    assert_same_values(gw.decompress_state_dict(theirs), weights)
    read = dict(oracle(sparse_format).decompress(str(save(ours))))
    assert_same_values({name: read[name] for name in weights}, weights)


@pytest.mark.parametrize("dtype", [np.float16, ">f4", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_numpy_arrays_stay_numpy_arrays(dtype):
    weight = two_four(64, 128).numpy().astype(dtype)
    weight.flags.writeable = False
    stored = gw.compress_state_dict({"a.weight": weight}, format=TWO_FOUR)
    assert stored["a.compressed"].shape == (64, 64)
    restored = gw.decompress_state_dict(stored)["a.weight"]
    assert restored.dtype.name == weight.dtype.name
    np.testing.assert_array_equal(restored.astype(np.float32), weight.astype(np.float32))


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_inputs_are_not_copied_and_a_generator_holds_one_tensor():
    dense = {f"m{index}.weight": two_four(512, 1024).numpy() for index in range(8)}
    each = dense["m0.weight"].nbytes
    assert peak_bytes(lambda: gw.compress_state_dict(dense)) < 5 * each
    gw.compress(
        save_folder({name: torch.from_numpy(array) for name, array in dense.items()}), "small"
    )
    assert (
        peak_bytes(lambda: [name for name, _ in gw.iter_tensors("small", framework="numpy")])
        < 3 * each
    )


def test_a_checkpoint_is_read_to_a_device_without_some_parameters():
    dense = {"a.weight": two_four(8, 64), "a.weight_scale": random(8), "b.weight": two_four(16, 64)}
    gw.compress(save(dense), "small.safetensors")
    assert_same_values(dict(gw.iter_tensors("small.safetensors")), dense)
    placed = gw.load_state_dict("small.safetensors", device="meta", skip=["weight_scale", "b.*"])
    assert {name: tensor.device.type for name, tensor in placed.items()} == {"a.weight": "meta"}
    with pytest.raises(gw.NotFoundError):
        gw.iter_tensors("absent")
    with pytest.raises(gw.InvalidArgumentError, match="has its values"):
        gw.compress_state_dict(placed)
    with pytest.raises(gw.InvalidInputError, match="'a'"):
        gw.decompress_state_dict(
            {"a.compressed": load("small.safetensors")["a.compressed"], "a.bitmask": torch.ones(1)}
        )


def test_a_compressed_folder_feeds_transformers():
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        tie_word_embeddings=True,
    )
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained("llama", max_shard_size="20KB")
    gw.prune("llama", "pruned")
    assert gw.compress("pruned", "small").format == TWO_FOUR
    config = transformers.LlamaConfig(**gw.load_config("small"))
    ours = transformers.LlamaForCausalLM.from_pretrained(
        None, config=config, state_dict=gw.load_state_dict("small"), dtype="auto"
    )
    theirs = transformers.LlamaForCausalLM.from_pretrained("pruned", dtype="auto")
    tokens = torch.tensor([[1, 5, 9]])
    assert torch.equal(ours(tokens).logits, theirs(tokens).logits)
