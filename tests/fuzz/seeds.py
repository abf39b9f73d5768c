"""Small sound files for each fuzz target to start from."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy

from tests.support import node_tests
from tests.support.large_models import llama_shapes
from tests.support.models import integers, normal, pruned
from tests.support.programs import ROOT, TENSORFLOW_PYTHON, graftwork

CORPUS = ROOT.parent / "shared" / "corpus" / "tensorflow"
SEPARATOR = b"\n--next--\n"
LARGEST = 24_000


def onnx_files(_):
    """Every other one has constants for inputs, so that it folds."""
    for index, folder in enumerate(sorted(node_tests.FOLDER.iterdir())):
        model = onnx.load(folder / "model.onnx")
        for slot, port in enumerate(list(model.graph.input)):
            if index % 2 or slot:
                node_tests.as_constant(
                    port, folder / "test_data_set_0" / f"input_{slot}.pb", model.graph
                )
                model.graph.input.remove(port)
        if model.ByteSize() < 2000:
            yield model.SerializeToString()


def safetensors_files(_):
    for dtype in (np.float32, np.float16, np.int64, np.bool_):
        arrays = {"a": np.ones((2, 4), dtype), "b.c": np.ones((), dtype), "d": np.ones(0, dtype)}
        yield safetensors.numpy.save(arrays, {"format": "pt"})


def sparse_files(folder):
    for weight in (normal(3, 16), normal(2, 12, dtype=np.float16), integers(4, 24)):
        safetensors.numpy.save_file({"fc.weight": pruned(weight, 1)}, folder / "dense")
        for name in ("sparse-24-bitmask", "sparse-bitmask"):
            graftwork("compress", folder / "dense", "-o", folder / "small", "--format", name)
            yield (folder / "small").read_bytes()


def quantized_files(folder):
    safetensors.numpy.save_file({"up_proj.weight": normal(3, 32)}, folder / "dense")
    for scheme in (["w8a8"], ["nvfp4a16"], ["mxfp4"], ["w4a16-asym", "--group-size", "16"]):
        graftwork("quantize", folder / "dense", "-o", folder / "small", "--scheme", *scheme)
        yield (folder / "small").read_bytes()
    for shape in ((2, 8), (16, 1)):  # GPTQ and AWQ.
        words = {"qweight": shape, "qzeros": (2, 1), "g_idx": (16,)}
        parts = {f"up_proj.{name}": np.ones(sizes, np.int32) for name, sizes in words.items()}
        yield safetensors.numpy.save(parts | {"up_proj.scales": normal(2, 8)})
    blocks = {
        "w_blocks": np.ones((2, 2, 1, 16), np.uint8),
        "w_scales": np.ones((2, 2, 1), np.uint8),
    }
    yield safetensors.numpy.save(blocks)


def corpus_files(*patterns):
    return [path.read_bytes() for pattern in patterns for path in sorted(CORPUS.rglob(pattern))]


def graphs(_):
    return corpus_files("*.pb", "*.pbtxt", "*.meta")


def tables(folder):
    for index in sorted([*CORPUS.rglob("*.index"), *folder.glob("*.index")]):
        data = index.with_suffix(".data-00000-of-00001")
        if data.exists():
            yield index.read_bytes() + SEPARATOR + data.read_bytes()
    yield (folder / "first-version").read_bytes()


def keras_files(folder):
    for path in sorted(folder.glob("*.json")):
        yield bytes([int(path.stem)]) + json.dumps(json.loads(path.read_text())).encode()
    yield from corpus_files("*.h5")
    yield (folder / "0.keras").read_bytes()


def decoders(folder):
    shapes = llama_shapes(layers=1, vocabulary=16, width=16)
    tensors = {name: normal(*shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, folder / "decoder.safetensors")
    sizes = {"vocab_size": 16, "hidden_size": 16, "intermediate_size": 44, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 8, "num_key_value_heads": 1, "max_position_embeddings": 32}
    scaled = {"factor": 2.0, "original_max_position_embeddings": 16}
    for family, settings in [
        ("llama", {"rope_scaling": {"rope_type": "yarn", "beta_fast": 8, **scaled}}),
        (
            "llama",
            {
                "rope_parameters": {
                    "rope_type": "longrope",
                    "short_factor": [1],
                    "long_factor": [2],
                    **scaled,
                }
            },
        ),
        ("mistral", {"sliding_window": 4, "head_dim": 2, "rope_theta": 1e4}),
        ("smollm3", {"no_rope_layers": [1], "layer_types": ["full_attention"]}),
        ("granite", {"logits_scaling": 2.0, "attention_multiplier": 0.5}),
    ]:
        config = json.dumps({"model_type": family, **sizes, **settings})
        yield config.encode() + SEPARATOR + b'{"eos_token_id": [1, 2], "top_k": 5}'


def samples(folder):
    arrays = {"0/x": normal(2, 3).T, "0/s": np.array(["a", "bc"]), "1/x": np.ones(2, ">i2")}
    for write in (np.savez, np.savez_compressed):
        buffer = io.BytesIO()
        write(buffer, **arrays)
        yield buffer.getvalue()
    model = node_tests.FOLDER / "test_relu" / "model.onnx"
    saving = [
        "--save-inputs",
        folder / "in.samples.json",
        "--save-outputs",
        folder / "out.samples.json",
    ]
    graftwork("run", model, *saving)
    for path in saving[1::2]:
        yield path.read_bytes()
        path.unlink()


def patterns(_):
    yield from (path.read_bytes() for path in sorted(ROOT.glob("examples/plugins/*/*.onnxtxt")))
    yield b"""<domain: "trt.plugins", opset_import: ["" : 17]>
        Leaky <alpha, scale> (x) => (y) { r = LeakyRelu <alpha: float = @alpha> (x)
        k = Constant <value_float: float = @scale> ()  y = Mul (r, k) }"""


def configs(_):
    yield (ROOT / "tests" / "compatibility" / "0.1" / "config.yaml").read_bytes()
    yield b"""name: &n a\nop: "B"\ninstances:\n- inputs: [x, '', *n]\n  outputs:\n  - y
  attributes: {f: 1.5e-3, i: [1, -0x2], t: "\\u00e9", b: true, n: .nan}\n---\n"""


def recipes(_):
    yield b"steps:\n- fold\n- cast --to fp16 --keep-fp32 'a b' \"re:c.*\"\n- prune: --exclude=[0]\n"
    yield b"""- fold: {override_input_shapes: {x: [1, n, ~, '?']}, fold-size-threshold: 1.5K}
- insert: {op: A, inputs: &x [x, ''], outputs: *x, attrs: {a: 1, b: [0.5, 2], c: "t", d: true}}
- extract:
    inputs: ['x:[1,2]:float32', {y: [3]}]
- engine build: --trt-min-shapes x:[1] --fp16
- plugin replace: {plugin_dir: ../p, tolerance: 1e-3, no_fallback: yes}\n"""


MAKERS = {
    "onnx": onnx_files,
    "safetensors": safetensors_files,
    "sparse": sparse_files,
    "quantized": quantized_files,
    "graphdef": graphs,
    "tables": tables,
    "keras": keras_files,
    "decoder": decoders,
    "npz": samples,
    "patterns": patterns,
    "config": configs,
    "recipe": recipes,
}


def write_seeds(root: Path) -> None:
    made = root / "made"
    made.mkdir(parents=True, exist_ok=True)
    script = Path(__file__).with_name("tensorflow_seeds.py")
    subprocess.run([TENSORFLOW_PYTHON, script], cwd=made, check=True, capture_output=True)
    for target, make in MAKERS.items():
        (root / target).mkdir(exist_ok=True)
        for index, seed in enumerate(make(made)):
            if len(seed) <= LARGEST:
                (root / target / str(index)).write_bytes(seed)
