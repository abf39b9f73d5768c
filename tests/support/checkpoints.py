"""Checkpoints written and read by the real safetensors, and compressed-tensors as the oracle."""

import json
from pathlib import Path

import torch
from compressed_tensors import BaseCompressor, SparsityCompressionConfig
from safetensors.torch import load_file, save_file

BITMASK, TWO_FOUR = "sparse-bitmask", "sparse-24-bitmask"
INDEX = "model.safetensors.index.json"


def random(*shape, dtype=torch.float32):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))
    return (values if dtype.is_floating_point else (values * 30).clamp(-127, 127)).to(dtype)


def with_zeros(tensor, keep):
    """Zeroes by multiplying, as PyTorch's pruners do, which leaves negative zeros."""
    return (tensor.double() * keep).to(tensor.dtype)


def two_four(*shape, dtype=torch.float32):
    """Valid 2:4 with every pattern, groups with three and four zeros included."""
    draws = random(*shape).roll(1).reshape(-1, 4)
    keep = (draws.argsort(1).argsort(1) >= 2) & (draws > 0)
    return with_zeros(random(*shape, dtype=dtype), keep.reshape(shape))


def unstructured(*shape, dtype=torch.float32):
    return with_zeros(random(*shape, dtype=dtype), random(*shape).roll(1) > 0.3)


def oracle(sparse_format: str) -> BaseCompressor:
    structure = "2:4" if sparse_format == TWO_FOUR else "unstructured"
    config = SparsityCompressionConfig.load_from_registry(
        sparse_format, sparsity_structure=structure
    )
    return BaseCompressor.load_from_registry(sparse_format, config=config)


def save(tensors, path="in.safetensors", metadata=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    save_file(
        {name: tensor.clone().contiguous() for name, tensor in tensors.items()}, path, metadata
    )
    return Path(path)


def save_folder(*shards, path="in", config=None):
    folder = Path(path)
    names = [f"model-{n + 1:05}-of-{len(shards):05}.safetensors" for n in range(len(shards))]
    if len(shards) == 1:
        names = ["model.safetensors"]
    for name, tensors in zip(names, shards, strict=True):
        save(tensors, folder / name, {"format": "pt"})
    if len(shards) > 1:
        weight_map = {key: name for name, shard in zip(names, shards, strict=True) for key in shard}
        index = {"metadata": {"total_size": 0, "note": "kept"}, "weight_map": weight_map}
        (folder / INDEX).write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(config or {"model_type": "test"}, indent=2))
    return folder


def load(path):
    """Every tensor of a file or a folder. A folder's index must be exactly right."""
    path = Path(path)
    if path.is_file():
        return load_file(path)
    shards = {file.name: load_file(file) for file in path.glob("model*.safetensors")}
    tensors = {name: tensor for shard in shards.values() for name, tensor in shard.items()}
    if (path / INDEX).exists():
        index = json.loads((path / INDEX).read_text())
        assert index["weight_map"] == {name: file for file in shards for name in shards[file]}
        assert index["metadata"]["total_size"] == sum(tensor.nbytes for tensor in tensors.values())
    return tensors


def config_of(folder):
    return json.loads((Path(folder) / "config.json").read_text())


def assert_same_bytes(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        if tensor.numel():
            as_bytes = [
                t.contiguous().reshape(-1).view(torch.uint8) for t in (actual[name], tensor)
            ]
            assert torch.equal(*as_bytes), name


def assert_same_values(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        assert actual[name].dtype == tensor.dtype, name
        assert torch.equal(actual[name].double(), tensor.double()), name
