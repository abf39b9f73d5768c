"""One small job for each command that writes, to be struck by faults or given odd paths."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import torch

from tests.support import checkpoints
from tests.support.large_models import llama_shapes, write_adapter
from tests.support.models import build, normal, pruned, save
from tests.support.plugins import EXAMPLES
from tests.support.programs import (
    OPENVINO_RUNTIME,
    ROOT,
    TENSORFLOW_PYTHON,
    WITH_TENSORRT,
    graftwork,
)

BUILT = ROOT / "tests" / "compatibility" / "0.1" / "built.onnx"


def weight(seed):
    return pruned(normal(8, 8) + seed, 1)


def model(folder, seed, name="in.onnx"):
    """Both its nodes and its weights depend on the seed."""
    text = f"""g (float[2, 8] x) => (float[2, 8] y) {{ [n{seed}] h = MatMul(x, w)
        s{seed} = Sigmoid(h)  a{seed} = Mul(h, s{seed})  y = Add(a{seed}, b) }}"""
    return save(build(text, w=weight(seed), b=normal(2, 8)), folder / name, external=True)


def made_by(*words):
    def make(folder, seed):
        graftwork(*words, model(folder, seed, "first.onnx"), "-o", folder / "in.onnx")
        return folder / "in.onnx"

    return make


def matched(folder, seed):
    path = model(folder, seed)
    graftwork("plugin", "match", path, "--plugin-dir", EXAMPLES)
    return path


def built(folder, seed, name="in.onnx"):
    """It records the checkpoint that it was built from."""
    graftwork("strip", BUILT, "-o", folder / name)
    graftwork("reconstruct", folder / name, "-o", folder / name, "--seed", seed)
    return folder / name


def with_engine(folder, seed):
    text = f"""g (float[2] x) => (float[2] y) {{
        y = com.microsoft.EPContext <ep_cache_context = "{200 * str(seed)}"> (x) }}"""
    return save(build(text), folder / "in.onnx")


def tensor_file(folder, seed):
    safetensors.numpy.save_file({"fc.weight": weight(seed)}, folder / "in.safetensors")
    return folder / "in.safetensors"


def shards(folder, seed):
    tensors = [{f"{name}_proj.weight": checkpoints.two_four(8, 8) * (1 + seed)} for name in "qk"]
    return checkpoints.save_folder(*tensors, path=folder / "in")


def compressed(folder, seed):
    path = shards(folder, seed)
    graftwork("compress", path, "-o", path)
    return path


def quantized(folder, seed):
    path = shards(folder, seed)
    graftwork("quantize", path, "-o", path, "--scheme", "w8a8")
    return path


def with_adapter(folder, seed):
    write_adapter(Path("adapter"), {"q_proj": (8, 8)})
    return shards(folder, seed)


def decoder(folder, seed):
    sizes = {"vocab_size": 16, "hidden_size": 16, "intermediate_size": 44, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 1}
    shapes = llama_shapes(layers=1, vocabulary=16, width=16)
    tensors = {name: torch.tensor(normal(*shape) + seed) for name, shape in shapes.items()}
    path = checkpoints.save_folder(tensors, path=folder / "in")
    (path / "config.json").write_text(json.dumps({"model_type": "llama", **sizes, **heads}))
    (path / "tokenizer.json").write_text("{}")
    return path


def graph(folder, seed):
    typed = 'attr { key: "%s" value { type: DT_FLOAT } }'
    (folder / "in.pbtxt").write_text(f"""
        node {{ name: "x" op: "Placeholder" {typed % "dtype"}
                attr {{ key: "shape" value {{ shape {{ dim {{ size: 2 }} }} }} }} }}
        node {{ name: "w" op: "Const" {typed % "dtype"} attr {{ key: "value" value {{
                tensor {{ dtype: DT_FLOAT tensor_shape {{}} float_val: {seed + 2} }} }} }} }}
        node {{ name: "y" op: "Mul" input: "x" input: "w" {typed % "T"} }}""")
    return folder / "in.pbtxt"


@cache
def keras_archives():
    script = """if True:
        import keras
        for seed in range(2):
            keras.utils.set_random_seed(seed)
            keras.Sequential([keras.Input([8]), keras.layers.Dense(8)]).save(f"{seed}.keras")"""
    with tempfile.TemporaryDirectory() as folder:
        command = [TENSORFLOW_PYTHON, "-c", script]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return [path.read_bytes() for path in sorted(Path(folder).iterdir())]


def keras_archive(folder, seed):
    (folder / "in.keras").write_bytes(keras_archives()[seed])
    return folder / "in.keras"


def growing_input(folder, seed):
    text = f"g (float[{seed + 1}, 8] x) => (float[{seed + 1}, 8] y) {{ y = Relu(x) }}"
    return save(build(text), folder / "in.onnx")


def giving_nan(folder, seed):
    text = "g (float[2, 8] x) => (float[2, 8] y) { a = Exp(x)  b = Pow(w, a)  y = Neg(b) }"
    return save(build(text, w=normal(2, 8) - 9 - seed), folder / "in.onnx", external=True)


def arrays(folder, seed):
    np.savez(folder / "in.npz", x=normal(8) + seed)
    return folder / "in.npz"


@dataclass(frozen=True)
class Job:
    name: str
    make_input: object
    output: str
    flags: tuple = ("-o",)

    def command(self, source, target):
        return [*self.name.split(), source, *self.flags, target]

    def __str__(self):
        return f"{self.name} to {self.output}"


JOBS = [
    Job("prune", model, "out.onnx"),
    Job("strip", model, "out.onnx"),
    Job("reconstruct", made_by("strip"), "out.onnx"),
    Job("convert", model, "out.onnx"),
    Job("fold", model, "out.onnx"),
    Job("sanitize", model, "out.onnx", ("--fold-constants", "-o")),
    Job("optimize", model, "out.onnx", ("--target", "tensorrt", "-o")),
    Job("cast", model, "out.onnx", ("--to", "fp16", "-o")),
    Job("quantize", model, "out.onnx", ("--scheme", "w4a16", "-o")),
    Job("dequantize", made_by("quantize", "--scheme", "w8a8"), "out.onnx"),
    Job("extract", model, "out.onnx", ("--outputs", "h", "-o")),
    Job("insert", model, "out.onnx", ("--op", "Relu", "--inputs", "h", "--outputs", "h", "-o")),
    Job("rename", model, "out.onnx", ("--names", "x=h", "-o")),
    Job("merge", model, "out.onnx", (BUILT, "-o")),
    Job("pipeline", model, "out.onnx", ("--step", "fold", "--step", "cast --to fp16", "-o")),
    Job("plugin match", model, "out.yaml", ("--plugin-dir", EXAMPLES, "-o")),
    Job("plugin replace", matched, "out.onnx", ("--plugin-dir", EXAMPLES, "-o")),
    Job("draw", model, "out.dot"),
    Job("run", model, "out.npz", ("--save-outputs",)),
    Job("run", growing_input, "inputs.json", ("--save-inputs",)),
    Job("run", growing_input, "inputs", ("--save-inputs",)),
    Job("reduce", giving_nan, "out.onnx", ("--nan", "-o")),
    Job("check lint", model, "out.json"),
    Job("data merge", arrays, "out.json"),
    Job("partition", model, "parts", ("--save-segments",)),
    Job("engine build", model, "out.onnx", ("--provider", "openvino", *OPENVINO_RUNTIME, "-o")),
    Job("engine build", model, "out.engine", (*WITH_TENSORRT, "-o")),
    Job("engine extract", with_engine, "engines"),
    Job("prune", shards, "out"),
    Job("compress", tensor_file, "out.safetensors"),
    Job("compress", shards, "out"),
    Job("pipeline", shards, "out", ("--step", "prune", "--step", "compress", "-o")),
    Job("quantize", shards, "out", ("--scheme", "w8a8", "-o")),
    Job("dequantize", quantized, "out"),
    Job("merge", with_adapter, "out", ("adapter", "-o")),
    Job("cast", shards, "out", ("--to", "bf16", "-o")),
    Job("convert", shards, "out", ("--max-shard-size", "1K", "-o")),
    Job("decompress", compressed, "out"),
    Job("convert", decoder, "decoder.onnx"),
    Job("freeze", graph, "out.pb"),
    Job("convert", graph, "converted.onnx"),
    Job("convert", graph, "beside.pb", ("-o", "main.onnx", "--save-pb")),
    Job("convert", keras_archive, "from-keras.onnx"),
    Job("inspect", graph, "board", ("--save-tensorboard",)),
    Job("prune", built, "checkpoint", ("-o", "main.onnx", "--save-checkpoint")),
]


def content(path):
    """What a reader gets from an output, whatever its files are called."""
    path = Path(path)
    if path.is_dir():
        return {file.name: content(file) for file in path.glob("[!.]*")}
    if path.suffix.lower() == ".npz":
        return {name: array.tobytes() for name, array in np.load(path).items()}
    if path.suffix.lower() == ".dot":
        return path.read_bytes().split(b"\n", 1)[1]  # The title is the input's name.
    if path.suffix.lower() != ".onnx":
        return path.read_bytes()
    loaded = onnx.load(path, format="protobuf", load_external_data=False)
    for tensor in loaded.graph.initializer:
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            data = (path.parent / place["location"]).read_bytes()
            tensor.raw_data = data[int(place["offset"]) :][: int(place["length"])]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return loaded.SerializeToString()


def restore(saved, folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(saved, folder)
