"""Which tensors of a checkpoint prune takes, and along which axis."""

import pytest
import torch
import torchvision
import transformers
from torch import nn

from tests.support.architectures import is_pruned_along
from tests.support.checkpoints import load, random, save, save_folder
from tests.support.models import by_name
from tests.support.programs import graftwork, refusal

Q = "model.layers.0.self_attn.q_proj"


def prune(source, *flags):
    """The axis of each pruned tensor, or why it was left. The output and `sparsity` must agree."""
    output = "out" if source.is_dir() else "out.safetensors"
    report = graftwork("prune", source, "-o", output, *flags)
    axes = {entry["name"]: entry["axis"] for entry in report["pruned"]}
    before, after = load(source), load(output)
    for name, tensor in before.items():
        old, new = tensor.double(), after[name].double()
        if name not in axes:
            assert torch.equal(old, new), name
        elif old.all():
            assert is_pruned_along(axes[name], old, new), name
    measured = graftwork("sparsity", output)["weights"]
    assert {entry["name"]: entry["axis"] for entry in measured if entry["is_2_4"]} == axes
    outcomes = {**{entry["name"]: entry["obstacle"] for entry in report["skipped"]}, **axes}
    return {name.removesuffix(".weight"): outcome for name, outcome in outcomes.items()}


def pruned_in(outcomes):
    return {name for name, outcome in outcomes.items() if isinstance(outcome, int)}


SPARED = [
    "model.embed_tokens",
    "bert.embeddings.word_embeddings",
    "transformer.wte",
    "wpe",
    "shared",
    "tok_emb",
    "decoder.embed_positions",
    "lm_head",
    "gpt_neox.embed_out",
    "output",
    "cls.predictions.decoder",
    "fc",
    "blocks.0.norm1",
]
KNOWN = ["layer.0.attention.output.dense", "layers.0.mlp.up_proj", "member.proj", "attn.proj_out"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], KNOWN),
        (["--include", "*"], [*KNOWN, "h.0.strange"]),
        (["--include", "*lm_head*", "member.proj"], ["lm_head", "member.proj"]),
        (["--exclude", "re:layer", "member.proj.weight"], KNOWN[3:]),
    ],
)
def test_embeddings_norms_the_head_and_the_unknown_are_left_alone_by_default(flags, expected):
    dense = {f"{module}.weight": random(8, 8) for module in [*SPARED, *KNOWN, "h.0.strange"]}
    assert pruned_in(prune(save(dense), *flags)) == set(expected)


@pytest.mark.parametrize(
    ("shape", "config", "axis"),
    [((8, 32), None, 0), ((32, 8), None, 1), ((8, 8), {"model_type": "gpt2"}, 0)],
)
def test_gpt2s_layout_is_known_by_config_or_by_shape(shape, config, axis):
    dense = {"h.0.mlp.c_fc.weight": random(*shape), "h.0.attn.c_proj.weight": random(8, 8)}
    assert list(prune(save_folder(dense, config=config)).values()) == [axis, axis]


def test_a_table_is_known_by_its_size_and_a_router_by_its_experts():
    modules = ["net.proj", "h.0.moe.gate", "h.0.moe.experts.0.up_proj", "h.0.mlp.gate_proj"]
    dense = {f"{module}.weight": random(12, 8) for module in modules}
    assert pruned_in(prune(save_folder(dense, config={"vocab_size": 12}))) == set(modules[2:])


def test_in_an_unknown_model_only_a_bias_tells_the_layout():
    layers = {
        "widen": nn.Linear(8, 12),
        "square": nn.Linear(8, 8),
        "bare": nn.Linear(8, 12, bias=False),
        "cls_row": nn.Embedding(1, 8),
        "shrink": nn.Conv2d(8, 12, 3),
        "grow": nn.ConvTranspose2d(8, 12, 2),
        "either": nn.ConvTranspose2d(8, 8, 2),
    }
    stack = {"stack.weight": random(4, 8, 12), "token": random(1, 4, 8)}
    stack["experts.weight"] = random(4, 8, 8)
    source = save({**nn.ModuleDict(layers).state_dict(), **stack})
    unknown = dict.fromkeys(
        ["bare", "cls_row", "either", "stack", "experts", "token"], "unknown_axis"
    )
    assert prune(source) == {"widen": 1, "square": 1, "shrink": 1, "grow": 0, **unknown}
    assert pruned_in(prune(source, "--include", "*")).isdisjoint({"either", "stack", "token"})
    assert pruned_in(prune(source, "--include", "stack", "experts", "bare")) == {"stack", "bare"}


def test_a_bias_that_contradicts_the_table_leaves_the_weight_alone():
    dense = {f"{Q}.weight": random(8, 12), f"{Q}.bias": random(12), "k_proj.weight": random(8, 8)}
    folder = save_folder(dense, config={"model_type": "llama"})
    assert prune(folder) == {Q: "unknown_axis", "k_proj": 1}


def test_a_file_without_a_config_is_known_by_its_names():
    resnet = torchvision.models.resnet18()
    convolutions = {name for name, each in resnet.named_modules() if isinstance(each, nn.Conv2d)}
    outcomes = prune(save({name: random(*t.shape) for name, t in resnet.named_parameters()}))
    assert outcomes == {
        **dict.fromkeys(convolutions, 1),
        "conv1": "axis_length",
        "fc": "output_head",
    }


def test_the_language_model_inside_another_has_its_own_layout():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(intermediate_size=32, **sizes),
        transformers.GPT2Config(vocab_size=32, **sizes),
    )
    model = transformers.VisionEncoderDecoderModel(config)
    folder = save_folder(model.state_dict(), config=config.to_dict())
    outcomes = prune(folder)
    assert outcomes["decoder.transformer.h.0.crossattention.q_attn"] == 0
    assert outcomes["encoder.encoder.layer.0.attention.attention.query"] == 1


@pytest.mark.parametrize("model_type", ["qwen3_vl_moe", "of_the_future"])
@pytest.mark.parametrize(("hidden", "inner"), [(16, 12), (16, 16), (16, 8)])
@pytest.mark.parametrize("axis", [1, 2])
def test_fused_experts_are_stored_either_way_round(model_type, hidden, inner, axis):
    shapes = {"gate_up_proj": (4, 2 * inner, hidden), "down_proj": (4, hidden, inner)}
    dense = {
        f"layers.0.mlp.experts.{name}": random(*shape).movedim(2, axis)
        for name, shape in shapes.items()
    }
    assert prune(save_folder(dense, config={"model_type": model_type})) == dict.fromkeys(
        dense, axis
    )
    left = by_name(graftwork("compress", "out", "-o", "small")["left_dense"])
    assert left.keys() == dense.keys()


@pytest.mark.parametrize(
    ("dtype", "method", "scale", "outcome"),
    [
        (torch.int8, "compressed-tensors", ("weight_scale", torch.float16), 1),
        (torch.int8, None, ("weight_scale", torch.float16), 1),
        (torch.float8_e4m3fn, "fp8", ("weight_scale_inv", torch.float32), 1),
        (torch.int8, "fp8", ("scale", torch.uint8), "dtype"),
        (torch.int8, None, ("scale", torch.float32), "dtype"),
        (torch.int8, None, ("weight_scale", torch.uint8), "dtype"),
        (torch.int8, "eetq", ("weight_scales", torch.float16), "dtype"),
        (torch.uint8, "modelopt", ("weight_scale", torch.float8_e4m3fn), "dtype"),
    ],
)
def test_integers_are_pruned_only_if_each_is_known_to_be_one_value(dtype, method, scale, outcome):
    dense = {
        f"{Q}.weight": random(8, 16, dtype=dtype),
        f"{Q}.{scale[0]}": torch.ones(8, 1).to(scale[1]),
        "k_proj.weight": random(8, 8),
    }
    config = {"model_type": "llama", "quantization_config": {"quant_method": method}}
    assert prune(save_folder(dense, config=config), "--include", "*") == {Q: outcome, "k_proj": 1}


def test_what_cannot_be_pruned_is_reported():
    dense = {
        "q_proj.weight": random(8, 8),
        "k_proj.weight": random(8, 6),
        "v_proj.weight": random(8, 8, dtype=torch.float64),
        "o_proj.weight": random(8, 8, dtype=torch.int8),
        "o_proj.weight_zero_point": torch.ones(8, 1, dtype=torch.int8),
        "q_proj.lora_A.weight": random(8, 8),
    }
    assert prune(save(dense)) == {
        "q_proj": 1,
        "k_proj": "axis_length",
        "v_proj": "dtype",
        "o_proj": "zero_point",
        "q_proj.lora_A": "other_use",
    }


def test_a_checkpoint_of_which_nothing_is_known_is_refused():
    error = refusal("prune", save({"strange.weight": random(8, 8)}), "-o", "out.safetensors")
    assert "'strange.weight'" in error
    assert "--include" in error
