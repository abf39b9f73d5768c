"""Steps on a checkpoint chain into one job."""

from pathlib import Path

import graftwork as gw
import pytest
import torch
import transformers

from tests.support import writers
from tests.support.checkpoints import random, save_folder
from tests.support.models import pruned
from tests.support.programs import graftwork, refusal


def dense():
    return save_folder(*({f"layers.{n}.up.weight": random(64 + n, 256)} for n in range(2)))


@pytest.mark.parametrize(
    "steps",
    [
        ["prune", "compress"],
        ["prune --exclude layers.0.*", "compress --format sparse-bitmask"],
        ["prune", "compress", "decompress --skip layers.1.up.weight"],
    ],
    ids=" | ".join,
)
def test_the_bytes_are_those_of_the_commands_in_turn(steps):
    source = dense()
    words = [word for step in steps for word in ("--step", step)]
    report = graftwork("pipeline", source, "-o", "piped", *words, "--verify")
    for index, step in enumerate(steps):
        name, *flags = step.split()
        graftwork(name, source, "-o", f"turn{index}", *flags)
        source = f"turn{index}"
    assert writers.content("piped") == writers.content(source)
    assert (report["verified"], report["steps"][0]["verified"]) == ({"method": "read"}, None)


@pytest.mark.slow
def test_transformers_computes_what_the_pruned_weights_give():
    sizes = {"vocab_size": 32, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(intermediate_size=64, **sizes))
    model.save_pretrained("llama")
    gw.pipeline("llama", "small", [gw.steps.prune(), gw.steps.compress()])
    for name, weight in model.state_dict().items():
        if name.endswith("proj.weight"):
            weight.copy_(torch.from_numpy(pruned(weight.numpy(), 1)))
    loaded = gw.from_pretrained(transformers.AutoModelForCausalLM, "small")
    tokens = torch.arange(8)[None]
    assert graftwork("inspect", "small")["compressed"] == {"sparse-24-bitmask": 7}
    assert torch.equal(loaded(tokens).logits, model(tokens).logits)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--step", "fold"], 1, "needs a model with a graph (step 2, fold)"),
        (["--step", "prune --save-checkpoint saved"], 2, "is for an ONNX model"),
        (["--seed", "3"], 2, "--seed does not apply to a checkpoint"),
        (["--inline"], 2, "only to ONNX models"),
    ],
)
def test_what_needs_a_graph_is_refused(words, status, message):
    command = ["pipeline", dense(), "-o", "out", "--step", "compress", *words]
    assert message in refusal(*command, status=status)
    assert not Path("out").exists()
