"""decompress reads what compressed-tensors wrote, and is not fooled where it is."""

from pathlib import Path

import pytest
import torch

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
from tests.support.programs import graftwork, refusal

OUT = "out.safetensors"
DENSE = {"p.weight": unstructured(6, 20) + 0.0}
QUANTIZATION = {
    "quant_method": "compressed-tensors",
    "format": "int-quantized",
    "config_groups": {"g": {}},
}


def parts(**changes):
    stored = oracle(BITMASK).compress(DENSE)
    for part, change in changes.items():
        stored[f"p.{part}"] = change(stored[f"p.{part}"])
    return {name: tensor for name, tensor in stored.items() if tensor is not None}


def decompressed(stored, *flags):
    graftwork("decompress", save(stored), "-o", OUT, *flags)
    return load(OUT)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"compressed": lambda values: values[:-1]}, "bits set"),
        ({"compressed": lambda values: values[:1]}, "but 1 values"),
        ({"compressed": lambda values: values.repeat(2)}, "bits set"),
        ({"bitmask": lambda mask: mask[:, :2]}, "needs uint8 [6, 3]"),
        ({"bitmask": lambda mask: mask.to(torch.int8)}, "needs uint8"),
        ({"shape": lambda shape: shape * 10**12}, "limit"),
        ({"shape": lambda shape: -shape}, "negative"),
        ({"shape": lambda shape: shape.float()}, "int64"),
        ({"shape": lambda _: None}, "has only the parts"),
        ({"compressed": lambda _: None}, "has only the parts"),
    ],
)
def test_parts_that_do_not_fit_each_other(changes, named):
    path = save(parts(**changes))
    for error in (refusal("decompress", path, "-o", OUT), refusal("check", path)):
        assert "in.safetensors: module 'p'" in error
        assert named in error
    assert not Path(OUT).exists()


def test_wrong_row_offsets_and_set_padding_bits_do_no_harm():
    padding = torch.tensor([0, 0, 0xF0], dtype=torch.uint8)
    stored = parts(row_offsets=lambda offsets: offsets * 7, bitmask=lambda mask: mask | padding)
    assert_same_bytes(decompressed(stored), DENSE)


def test_four_and_none_in_a_two_four_mask_decode_as_they_say():
    stored = {
        "p.compressed": torch.tensor([[1.0, 2, 3, 4]]),
        "p.bitmask": torch.tensor([[0x0F]], dtype=torch.uint8),
        "p.shape": torch.tensor([[1], [8]]),
    }
    assert decompressed(stored)["p.weight"].tolist() == [[1, 2, 3, 4, 0, 0, 0, 0]]


def test_unrelated_tensors_with_such_names_pass_through():
    others = {"x.shape": torch.ones(2), "y.bitmask": torch.ones(2), "p.weight_shape": torch.ones(2)}
    assert_same_bytes(decompressed({**parts(), **others}), {**DENSE, **others})


def test_a_module_that_is_stored_twice():
    assert "'p.weight' exists too" in refusal("decompress", save({**parts(), **DENSE}), "-o", OUT)


def test_a_module_split_over_shards():
    graftwork(
        "decompress", save_folder(*({name: part} for name, part in parts().items())), "-o", "out"
    )
    assert_same_bytes(load("out"), DENSE)
    assert len(list(Path("out").glob("*.safetensors"))) == 1


def test_the_older_naming():
    dense = {
        **DENSE,
        "p.bias": unstructured(6),
        "c.weight": unstructured(2, 3, 5),
        "r.inv_freq": random(4),
    }
    stored = {}
    for name, tensor in dense.items():
        for part, value in oracle(BITMASK).compress({"m.weight": tensor}).items():
            stored[name + part.removeprefix("m")] = value
    config = {"compression_config": {"sparsity_config": {"format": BITMASK}}, "kept": 1}
    graftwork("decompress", save_folder(stored, config=config), "-o", "out")
    assert_same_values(load("out"), dense)
    assert config_of("out") == {"kept": 1}


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float8_e4m3fnuz, torch.uint16], ids=str)
def test_values_of_any_width(dtype):
    width = {8: torch.int64, 2: torch.int16, 1: torch.int8}[dtype.itemsize]
    dense = unstructured(5, 24, dtype=width)
    stored = oracle(BITMASK).compress({"p.weight": dense})
    stored["p.compressed"] = stored["p.compressed"].view(dtype)
    assert_same_bytes(decompressed(stored), {"p.weight": dense.view(dtype)})


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn], ids=str)
def test_quantization_stacked_with_sparsity_stays(dtype):
    dense = {"p.weight": two_four(64, 64, dtype=dtype), "p.weight_scale": random(64, 1)}
    config = {"quantization_config": {**QUANTIZATION, "sparsity_config": {"format": TWO_FOUR}}}
    graftwork(
        "decompress", save_folder(oracle(TWO_FOUR).compress(dense), config=config), "-o", "out"
    )
    assert_same_values(load("out"), dense)
    assert config_of("out") == {"quantization_config": QUANTIZATION}

    graftwork("compress", "out", "-o", "again", "--format", TWO_FOUR)
    stacked = config_of("again")["quantization_config"]
    assert stacked.pop("sparsity_config")["format"] == TWO_FOUR
    (guard,) = stacked["config_groups"].keys() - QUANTIZATION["config_groups"].keys()
    assert stacked["config_groups"].pop(guard)["targets"] == []
    assert stacked == QUANTIZATION


@pytest.mark.parametrize(
    ("quantization", "label"),
    [("pack-quantized", TWO_FOUR), ("pack-quantized", "dense"), ("marlin-24", "dense")],
)
def test_a_leftover_label_is_cleared(quantization, label):
    tensors = {
        "p.weight_packed": random(8, 8, dtype=torch.int32),
        "p.weight_shape": torch.tensor([8, 64]),
    }
    kept = {**QUANTIZATION, "format": quantization}
    folder = save_folder(
        tensors, config={"quantization_config": {**kept, "sparsity_config": {"format": label}}}
    )
    report = graftwork("decompress", folder, "-o", "out")
    assert_same_bytes(load("out"), tensors)
    assert config_of("out") == {"quantization_config": kept}
    assert any("marlin-24" in warning for warning in report["warnings"]) == (
        quantization == "marlin-24"
    )


def test_an_unknown_format_is_refused():
    config = {"quantization_config": {"sparsity_config": {"format": "plugin.py:Loader"}}}
    error = refusal("decompress", save_folder(parts(), config=config), "-o", "out")
    assert "config.json: names the unknown sparse format" in error


def test_check_sees_compression_that_the_config_does_not_declare():
    assert "does not declare" in refusal("check", save_folder(parts()))


def test_check_sees_what_the_config_declares_and_the_tensors_lack():
    config = {
        "quantization_config": {"sparsity_config": {"format": BITMASK, "targets": ["p", "q.r"]}}
    }
    assert "'q.r', whose tensors are missing" in refusal(
        "check", save_folder(parts(), config=config)
    )
    assert "no tensor is stored so" in refusal("check", save_folder(DENSE, config=config))


def test_a_label_inside_the_text_config_is_cleared():
    labelled = {"quantization_config": {**QUANTIZATION, "sparsity_config": {"format": "dense"}}}
    graftwork("decompress", save_folder(DENSE, config={"text_config": labelled}), "-o", "out")
    assert config_of("out") == {"text_config": {"quantization_config": QUANTIZATION}}


@pytest.mark.parametrize(
    ("skip", "dropped"),
    [
        ("weight", []),
        ("p.weight", ["p.weight"]),
        ("weight_scale", ["p.weight_scale"]),
        ("re:norm", ["norm.weight"]),
    ],
)
def test_skip_never_matches_by_substring(skip, dropped):
    others = {"norm.weight": random(4), "p.weight_scale": random(6), "p.weight_scale_2": random(1)}
    assert set(decompressed({**parts(), **others}, "--skip", skip)) == {*DENSE, *others} - set(
        dropped
    )
