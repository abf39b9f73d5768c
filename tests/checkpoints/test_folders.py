"""A written folder loads as the model that was written, or not at all."""

import json
from pathlib import Path

import pytest
import torch
import transformers

from tests.support.architectures import assert_same_model
from tests.support.checkpoints import config_of, random, save, save_folder, two_four
from tests.support.models import files_in
from tests.support.programs import graftwork, refusal

LLAMA = {"model_type": "llama"}
COPIES = [
    "pytorch_model.bin",
    "pytorch_model-00001-of-00002.bin",
    "pytorch_model.bin.index.json",
    "model.fp16.safetensors",
    "consolidated.safetensors",
    "tf_model.h5",
    "flax_model.msgpack",
    "rust_model.ot",
    "llama-Q4_K_M.GGUF",
    "onnx/model.onnx",
    "onnx/model.onnx_data",
    "openvino/openvino_model.bin",
    "coreml/text.mlpackage/Data/weights/weight.bin",
    "original/consolidated.00.pth",
    "original/model.safetensors",
    "checkpoint-500/model.safetensors",
]
COMPANIONS = {
    "tokenizer.model": "",
    "training_args.bin": "",
    "spk_dict.pt": "",
    "adapter.eng.safetensors": "",
    "2_Dense/config.json": '{"in_features": 8}',
    "2_Dense/model.safetensors": "",
    "original/config.json": '{"dim": 8}',
    "checkpoint-500/config.json": json.dumps(LLAMA),
}


def with_files(files, path="in"):
    folder = save_folder({"q_proj.weight": two_four(64, 64)}, path=path, config=LLAMA)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def names_in(folder):
    return {str(file.relative_to(folder)) for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize("command", ["prune", "compress", "decompress"])
def test_other_copies_of_the_weights_are_left_out_and_named(command):
    report = graftwork(command, with_files(dict.fromkeys(COPIES, "") | COMPANIONS), "-o", "out")
    assert names_in("out") == {"config.json", "model.safetensors", *COMPANIONS}
    (warning,) = [text for text in report["warnings"] if "left out" in text]
    assert set(warning.split("'")[1::2]) == set(COPIES)


def test_a_copy_in_the_output_folder_is_neither_deleted_nor_left_to_go_stale():
    folder = with_files({"onnx/model.onnx": "the only one"})
    with_files({}, "other")
    before = files_in()
    for command, source in [("prune", folder), ("compress", folder), ("decompress", "other")]:
        assert "'onnx/model.onnx'" in refusal(command, source, "-o", folder, status=2)
    assert files_in() == before
    graftwork("decompress", folder, "-o", folder)
    assert Path("in/onnx/model.onnx").read_text() == "the only one"


def test_the_config_may_name_the_file():
    folder = save_folder(
        {"q_proj.weight": random(8, 8)}, config={"transformers_weights": "mine.safetensors"}
    )
    save({"k_proj.weight": random(8, 8)}, folder / "mine.safetensors")
    assert graftwork("prune", folder, "-o", "out")["pruned"][0]["name"] == "k_proj.weight"
    assert names_in("out") == {"config.json", "mine.safetensors"}


def test_a_choice_between_variants_or_the_models_of_a_pipeline_is_not_guessed():
    for variant in ("fp16", "bf16"):
        save({"q_proj.weight": random(8, 8)}, f"in/model.{variant}.safetensors")
    assert "model.bf16.safetensors, model.fp16.safetensors" in refusal("prune", "in", "-o", "out")
    with_files({}, "in/unet")
    Path("in/model_index.json").write_text("{}")
    assert "the subfolder of one: unet" in refusal("prune", "in", "-o", "out")


def test_a_diffusers_file_is_not_compressed_behind_its_config():
    file = with_files({}) / "diffusion_pytorch_model.fp16.safetensors"
    Path("in/model.safetensors").rename(file)
    assert "give the folders" in refusal("compress", file, "-o", file, status=2)


@pytest.mark.parametrize("file", ["lora.safetensors", "lora/adapter_model.safetensors"])
def test_an_adapter_is_not_compressed(file):
    save({"q_proj.lora_A.weight": two_four(8, 64)}, file)
    assert "adapter" in refusal("compress", Path(file).parts[0], "-o", "out")


def test_a_part_of_a_model_loads_by_itself():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.CLIPConfig(
        text_config={**sizes, "vocab_size": 32}, vision_config={**sizes, "num_attention_heads": 2}
    )
    transformers.CLIPModel(config).save_pretrained("clip")
    graftwork("prune", "clip", "-o", "pruned")
    graftwork("compress", "pruned", "-o", "small")
    for cls in (transformers.CLIPTextModel, transformers.CLIPVisionModel):
        assert_same_model(
            cls.from_pretrained("small", dtype=torch.float32), cls.from_pretrained("pruned")
        )
    graftwork("decompress", "small", "-o", "back")
    assert Path("back/config.json").read_text() == Path("clip/config.json").read_text()


@pytest.mark.parametrize("key", ["quantization_config", "compression_config"])
@pytest.mark.parametrize("group_format", [None, "int-quantized"])
def test_a_quantized_model_still_loads_and_gets_its_config_back(key, group_format):
    config = transformers.LlamaConfig(
        vocab_size=32, hidden_size=64, intermediate_size=64, num_hidden_layers=1
    )
    tensors = transformers.LlamaForCausalLM(config).state_dict()
    module = "model.layers.0.mlp.up_proj"
    codes = tensors[f"{module}.weight"] = two_four(64, 64, dtype=torch.int8)
    tensors[f"{module}.weight_scale"] = torch.full((64, 1), 0.5)
    weights = {"num_bits": 8, "type": "int", "strategy": "channel"}
    quantization = {
        "quant_method": "compressed-tensors",
        "format": "int-quantized",
        "quantization_status": "compressed",
        "config_groups": {"0": {"targets": [module], "weights": weights, "format": group_format}},
    }
    folder = save_folder(tensors, config={**config.to_dict(), key: quantization})
    assert len(graftwork("compress", folder, "-o", "small")["compressed"]) == 1
    model = transformers.LlamaForCausalLM.from_pretrained("small", dtype=torch.float32)
    assert torch.equal(model.get_submodule(module).weight, codes * 0.5)
    graftwork("decompress", "small", "-o", "back")
    assert config_of("back") == config_of(folder)
