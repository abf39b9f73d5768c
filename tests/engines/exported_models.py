"""Trained models from both of PyTorch's exporters, with free sizes. build/models keeps them."""

import functools
import warnings

import torch
import transformers

from tests.support.real_models import download_folder, export_once

TOKENS = torch.randint(5, 1000, (2, 7), generator=torch.Generator().manual_seed(0))
TEXT_AXES = {0: "batch", 1: "length"}


class Wrapped(torch.nn.Module):
    def __init__(self, net, compute):
        super().__init__()
        self.net, self.compute = net, compute

    def forward(self, *inputs):
        return self.compute(self.net, *inputs)


def pretrained(kind, repository):
    folder = download_folder(repository, "config.json", "model.safetensors")
    return getattr(transformers, kind).from_pretrained(folder, dtype=torch.float32)


def random(*shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(0))


def encoder(repository):
    net = pretrained("AutoModel", repository)
    inputs = {"ids": (TOKENS, TEXT_AXES), "mask": (torch.ones_like(TOKENS), TEXT_AXES)}
    return Wrapped(net, lambda net, ids, mask: net(ids, mask).last_hidden_state), inputs


def minilm():
    return encoder("sentence-transformers/all-MiniLM-L6-v2")


def bert():
    return encoder("google-bert/bert-base-uncased")


def llama():
    def compute(net, ids, mask):
        return net(ids, mask, use_cache=False).last_hidden_state

    net = pretrained("AutoModel", "HuggingFaceTB/SmolLM2-135M-Instruct")
    net.layers = net.layers[:2]
    inputs = {"ids": (TOKENS, TEXT_AXES), "mask": (torch.ones_like(TOKENS), TEXT_AXES)}
    return Wrapped(net, compute), inputs


def resnet():
    net = pretrained("AutoModelForImageClassification", "microsoft/resnet-50")
    inputs = {"image": (random(2, 3, 224, 224), {0: "batch"})}
    return Wrapped(net, lambda net, image: net(image).logits), inputs


def whisper_encoder():
    net = pretrained("WhisperModel", "openai/whisper-tiny").encoder
    inputs = {"speech": (random(2, 80, 3000), {0: "batch"})}
    return Wrapped(net, lambda net, speech: net(speech).last_hidden_state), inputs


def whisper_decoder():
    def compute(net, ids, speech):
        return net(ids, torch.ones_like(ids), speech, use_cache=False).last_hidden_state

    inputs = {"ids": (TOKENS, TEXT_AXES), "speech": (random(2, 9, 384), {0: "batch", 1: "frames"})}
    return Wrapped(pretrained("WhisperModel", "openai/whisper-tiny").decoder, compute), inputs


def t5():
    def compute(net, ids, mask, answer):
        return net(ids, mask, decoder_input_ids=answer, use_cache=False).logits

    inputs = {
        "ids": (TOKENS, TEXT_AXES),
        "mask": (torch.ones_like(TOKENS), TEXT_AXES),
        "answer": (TOKENS[:, :5].clone(), {0: "batch", 1: "answer_length"}),
    }
    return Wrapped(pretrained("T5ForConditionalGeneration", "google-t5/t5-small"), compute), inputs


def dinov2():
    net = pretrained("AutoModel", "facebook/dinov2-small")
    inputs = {"image": (random(2, 3, 224, 224), {0: "batch"})}
    return Wrapped(net, lambda net, image: net(image).last_hidden_state), inputs


def detr():
    def compute(net, image):
        found = net(image)
        return found.logits, found.pred_boxes

    net = pretrained("DetrForObjectDetection", "facebook/detr-resnet-50")
    return Wrapped(net, compute), {"image": (random(2, 3, 256, 320), {0: "batch"})}


MODELS = {
    make.__name__: make
    for make in (minilm, bert, llama, resnet, whisper_encoder, whisper_decoder, t5, dinov2, detr)
}

#: The opset 23 of the new exporter has Attention and RMSNormalization, which its usual one lacks.
EXPORTERS = {
    "torchscript": {"dynamo": False, "opset_version": 17},
    "dynamo": {"dynamo": True, "opset_version": None, "external_data": False, "verbose": False},
    "dynamo-23": {"dynamo": True, "opset_version": 23, "external_data": False, "verbose": False},
}


@functools.cache
def export(name, exporter):
    """The path, and the inputs that it was exported with."""
    module, inputs = MODELS[name]()
    axes = {port: free for port, (_, free) in inputs.items()}
    free = {"dynamic_axes": axes}
    if EXPORTERS[exporter]["dynamo"]:
        free = {"dynamic_shapes": (tuple(axes.values()),)}
    examples = tuple(example for example, _ in inputs.values())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = export_once(
            f"{name}-{exporter}",
            lambda: (module, examples),
            input_names=list(inputs),
            **free,
            **EXPORTERS[exporter],
        )
    return path, {port: example.numpy() for port, (example, _) in inputs.items()}
