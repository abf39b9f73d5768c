"""compress, against compressed-tensors 0.14."""

import itertools
from pathlib import Path

import pytest
import torch
from compressed_tensors.utils.match import match_targets

from tests.support.checkpoints import (
    BITMASK,
    TWO_FOUR,
    assert_same_bytes,
    assert_same_values,
    config_of,
    load,
    oracle,
    random,
    save,
    save_folder,
    two_four,
    unstructured,
)
from tests.support.models import by_name, files_in
from tests.support.programs import graftwork, refusal, run

DTYPES = [
    torch.float64,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.float8_e4m3fn,
    torch.int8,
]
MORE_DTYPES = [torch.float8_e5m2, torch.uint8, torch.int16, torch.int32, torch.int64, torch.bool]
OUT = "out.safetensors"


def assert_equals_the_oracle(dense, sparse_format):
    modules = [name.removesuffix(".weight") for name in dense]
    graftwork("compress", save(dense), "-o", OUT, "--format", sparse_format, "--targets", *modules)
    assert_same_bytes(load(OUT), oracle(sparse_format).compress(dense))
    graftwork("decompress", OUT, "-o", "back.safetensors")
    assert_same_values(load("back.safetensors"), dense)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_two_four_equals_the_oracle(dtype):
    shapes = [(1, 4), (3, 12), (64, 64), (2, 6), (4002, 70), (700, 1000)]
    assert_equals_the_oracle(
        {f"m{n}.weight": two_four(*s, dtype=dtype) for n, s in enumerate(shapes)}, TWO_FOUR
    )


@pytest.mark.parametrize("dtype", DTYPES + MORE_DTYPES, ids=str)
def test_bitmask_equals_the_oracle(dtype):
    shapes = [
        (1, 1),
        (3, 13),
        (64, 64),
        (2001, 333),
        (2, 70001),
        (9,),
        (2, 2, 4),
        (30, 20, 3, 50),
        (0, 8),
        (4, 0),
    ]
    dense = {f"m{n}.weight": unstructured(*shape, dtype=dtype) for n, shape in enumerate(shapes)}
    assert_equals_the_oracle({**dense, "zeros.weight": torch.zeros(5, 9, dtype=dtype)}, BITMASK)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_valid_group_falls_as_in_the_oracle(dtype):
    groups = itertools.product([0.0, -0.0, 1.0, -2.0], repeat=4)
    valid = torch.tensor([group for group in groups if group.count(0) >= 2])
    assert_equals_the_oracle({"m.weight": valid.to(dtype)}, TWO_FOUR)


@pytest.mark.parametrize("sparse_format", [BITMASK, TWO_FOUR])
def test_nan_and_infinity_are_kept_and_negative_zero_is_zero(sparse_format):
    row = torch.tensor([[torch.nan, -0.0, -0.0, -torch.inf]])
    graftwork(
        "compress", save({"m.weight": row}), "-o", OUT, "--format", sparse_format, "--targets", "m"
    )
    graftwork("decompress", OUT, "-o", OUT)
    assert_same_bytes(load(OUT), {"m.weight": torch.tensor([[torch.nan, 0, 0, -torch.inf]])})


def test_int8_minus_128_survives_though_the_oracle_drops_it():
    dense = {"m.weight": torch.tensor([[-128, 0, 5, 0], [0, -128, -128, 0]], dtype=torch.int8)}
    assert -128 not in oracle(TWO_FOUR).compress(dense)["m.compressed"]
    graftwork("compress", save(dense), "-o", OUT, "--format", TWO_FOUR, "--targets", "m")
    assert_same_bytes(dict(oracle(TWO_FOUR).decompress(OUT)), dense)


def mixed():
    return {
        "a.weight": two_four(64, 64, dtype=torch.bfloat16),
        "b.weight": two_four(32, 64, dtype=torch.bfloat16),
        "dense.weight": random(64, 64, dtype=torch.bfloat16),
        "tiny.weight": two_four(1, 4),
        "norm.weight": torch.zeros(4096),
        "a.bias": torch.zeros(64, 64),
    }


def targeted(targets, tensors):
    modules = [name.removesuffix(".weight") for name in tensors]
    return [module for module in modules if match_targets(module, torch.nn.Identity(), targets)]


def pruned_evenly(*shape):
    return random(*shape) * torch.tensor([1, 0, 0, 1]).repeat(shape[1] // 4)


def test_by_default_it_takes_the_matrices_that_fit_and_get_smaller():
    report = graftwork("compress", save(mixed()), "-o", OUT, "--format", TWO_FOUR)
    assert_same_bytes(load(OUT), oracle(TWO_FOUR).compress(mixed(), {"a", "b"}))
    assert list(by_name(report["left_dense"])) == ["dense.weight", "tiny.weight"]
    sizes = [sum(tensor.nbytes for tensor in tensors.values()) for tensors in (mixed(), load(OUT))]
    assert report["bytes_saved"] == sizes[0] - sizes[1] > 0
    assert (
        "saves 5.2 KiB" in run("compress", "in.safetensors", "-o", OUT, "--format", TWO_FOUR).stdout
    )


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        (pruned_evenly(64, 64), TWO_FOUR),
        (pruned_evenly(64, 64).T, BITMASK),
        (pruned_evenly(64, 64) * (random(64, 64) > 1), BITMASK),
        (unstructured(64, 64), BITMASK),
        (random(64, 64), "dense"),
    ],
)
def test_auto_picks_the_best_format(weight, expected):
    assert (
        graftwork("compress", save_folder({"m.weight": weight}), "-o", "out")["format"] == expected
    )
    declared = config_of("out").get("quantization_config", {}).get("sparsity_config", {})
    assert declared.get("format", "dense") == expected
    assert bool(declared) == (expected != "dense")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--targets", "a"], ["a"]),
        (["--ignore", "a"], ["b"]),
        (["--targets", "re:.*", "--ignore", "re:d", "b"], ["a", "tiny"]),
    ],
)
def test_targets_and_ignore(flags, expected):
    graftwork("compress", save_folder(mixed()), "-o", "out", "--format", TWO_FOUR, *flags)
    assert_same_bytes(load("out"), oracle(TWO_FOUR).compress(mixed(), set(expected)))
    targets = config_of("out")["quantization_config"]["sparsity_config"]["targets"]
    assert targeted(targets, mixed()) == expected


@pytest.mark.parametrize(
    ("target", "named"),
    [
        ("dense", "'dense.weight'"),
        ("re:.*", "never prunes"),
        ("norm", "not a matrix"),
        ("Linear", "class names"),
    ],
)
def test_a_target_that_does_not_fit_is_an_error(target, named):
    assert named in refusal(
        "compress", save(mixed()), "-o", OUT, "--format", TWO_FOUR, "--targets", target
    )
    assert not Path(OUT).exists()


@pytest.mark.parametrize("part", ["shape", "bitmask", "compressed", "row_offsets"])
def test_a_name_collision_is_an_error_even_across_shards(part):
    folder = save_folder({"p.weight": two_four(64, 64)}, {f"p.{part}": torch.ones(3)})
    assert f"'p.{part}' is taken" in refusal("compress", folder, "-o", "out")
    graftwork("compress", folder, "-o", "out", "--ignore", "p")
    assert f"p.{part}" in load("out")


def test_a_module_called_weight_is_not_mistaken_for_its_parent():
    dense = {"a.weight.weight": two_four(64, 64)}
    assert "read back as 'a.weight'" in refusal(
        "compress", save(dense), "-o", OUT, "--targets", "a.weight"
    )
    graftwork("compress", "in.safetensors", "-o", OUT)
    assert_same_bytes(load(OUT), dense)


def test_the_dense_format_is_only_a_label():
    graftwork("compress", save_folder(mixed()), "-o", "out", "--format", "dense")
    assert_same_bytes(load("out"), mixed())
    assert config_of("out")["quantization_config"]["sparsity_config"]["format"] == "dense"


def test_compressing_again_changes_nothing_or_changes_the_format():
    dense = {"m.weight": pruned_evenly(64, 64) + 0.0}
    graftwork("compress", save_folder(dense), "-o", "out")
    first = files_in("out")
    graftwork("compress", "out", "-o", "out")
    assert files_in("out") == first
    graftwork("compress", "out", "-o", "out", "--format", BITMASK)
    assert_same_bytes(load("out"), oracle(BITMASK).compress(dense))


@pytest.mark.parametrize(
    ("quantization", "named"),
    [({"quant_method": "gptq"}, "'gptq'"), ({"load_in_8bit": True}, "'bitsandbytes'")],
)
def test_another_quantization_method_is_not_overwritten(quantization, named):
    folder = save_folder(mixed(), config={"quantization_config": quantization})
    assert named in refusal("compress", folder, "-o", "out")


def test_the_configs_targets_match_no_dense_module():
    sparse = ["text.layers.0.q", "text.layers.1.q", "text.layers.0.k", "a+b.c", "v"]
    dense = ["image.layers.0.q", "text.layers.1.k", "aab.c", "deep.v"]
    tensors = {f"{module}.weight": pruned_evenly(64, 64) for module in sparse}
    tensors.update({f"{module}.weight": random(64, 64) for module in dense})
    graftwork("compress", save_folder(tensors), "-o", "out")
    assert (
        targeted(config_of("out")["quantization_config"]["sparsity_config"]["targets"], tensors)
        == sparse
    )


@pytest.mark.parametrize(("tied", "expected"), [(True, []), (False, ["table.weight"])])
def test_a_tied_table_stays_dense(tied, expected):
    config = {"vocab_size": 100, "tie_word_embeddings": tied}
    folder = save_folder({"table.weight": pruned_evenly(100, 64)}, config=config)
    assert list(by_name(graftwork("compress", folder, "-o", "out")["compressed"])) == expected


def test_a_file_of_a_folder_is_not_compressed_behind_its_config():
    file = save_folder(mixed()) / "model.safetensors"
    assert "give the folders" in refusal("compress", file, "-o", file, status=2)
    graftwork("prune", file, "-o", file)
