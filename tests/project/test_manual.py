"""Each command in the README, the manual and the help runs, and each link leads somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import transformers
from safetensors.numpy import save_file

from tests.support import real_models
from tests.support.models import build, normal, save
from tests.support.plugins import EXAMPLES
from tests.support.programs import (
    BUILD,
    GRAFTWORK,
    OPENVINO_RUNTIME,
    ROOT,
    TENSORFLOW_PYTHON,
    WITH_STAND_IN,
    WITH_TENSORRT,
    graftwork,
    run,
)

pytestmark = pytest.mark.slow

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = re.findall(
    r"^  (\w+) +(.*)$", run("--help").stdout.split("SUBCOMMANDS:")[1], re.MULTILINE
)
MODEL = """g (float[n, 3, 224, 224] image, int64[n, 128] input_ids) => (float[n, 8] logits) {
    pooled = GlobalAveragePool(image)  mixed = Conv(pooled, kernel)  x = Flatten(mixed)
    y = MatMul(x, w)  gate = Sigmoid(y)  active = Mul(y, gate)
    rows = Gather(table, input_ids)  text = ReduceMean <keepdims = 0> (rows, one)
    ["/layer2/layer2.0/Add"] hidden = Add(active, text)  logits = MatMul(hidden, classifier) }"""


def documented():
    """`make` and `pip` have tests of their own."""
    blocks = [
        block
        for page in PAGES
        for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    return set(re.findall(r"^(?:\$ )?((?:graftwork |build/).*)", "".join(blocks), re.MULTILINE))


def in_the_help():
    for name, summary in COMMANDS:
        for member in summary.split(": ")[1].split(", ") if "group of" in summary else [""]:
            yield run(name, *member.split(), "--help").stdout.split("Example: ")[1].strip()
    for name in re.findall(r"see\s+also\s+`(.*?)`", run("--help").stdout, re.DOTALL):
        yield run(*name.split(), "--help").stdout.split("Example: ")[1].strip()


def write_onnx_files():
    weights = {name: normal(8, 8) / 4 for name in ("w", "classifier", "table")}
    save(build(MODEL, kernel=normal(8, 3, 1, 1), one=np.array([1]), **weights))
    save(build("g (float[2] x) => (float[2] y) { a = Neg(x)  y = Log(a) }"), "failing.onnx")
    Path("loader.py").write_text("import numpy\ndef load_data(): yield numpy.load('samples.npz')\n")
    head = "g (float[n, 8] features) => (float[n, 8] shares) { shares = Softmax(features) }"
    save(build(head), "head.onnx")
    Path("keep.txt").write_text("table\n")
    manual = (ROOT / "docs" / "commands.md").read_text()
    Path("recipe.yaml").write_text(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[0])
    Path("samples").mkdir()
    np.savez("samples.npz", image=normal(8, 3, 224, 224), input_ids=np.ones((8, 128), np.int64))
    shutil.copy("samples.npz", "samples")
    for folder in ("plugins", "examples/plugins"):
        shutil.copytree(EXAMPLES, folder)
    graftwork("fold", "model.onnx", "-o", "folded.onnx")
    graftwork("cast", "model.onnx", "-o", "half.onnx", "--to", "fp16")
    graftwork("quantize", "model.onnx", "-o", "int8.onnx", "--scheme", "w8a8")
    graftwork("prune", "model.onnx", "-o", "pruned.onnx")
    graftwork("strip", "pruned.onnx", "-o", "stripped.onnx")
    graftwork("plugin", "match", "model.onnx", "--plugin-dir", "plugins")
    graftwork("plugin", "replace", "model.onnx", "--plugin-dir", "plugins")
    graftwork(*without_a_gpu(["engine", "build", "model.onnx", "-o", "compiled.onnx"]))
    for name in ("model.engine", "proxy.engine"):
        flags = ["--max-batch-size", 2, "--refittable", *WITH_TENSORRT]
        graftwork(
            "engine", "build", "model.onnx", "-o", name, *flags, env=os.environ | WITH_STAND_IN
        )


def write_checkpoints():
    sizes = {"vocab_size": 32, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    llama = transformers.LlamaConfig(intermediate_size=32, **sizes)
    transformers.LlamaForCausalLM(llama).save_pretrained("llama")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(32)}, "0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.save("llama/tokenizer.json")
    Path("wiki.txt").write_text(" ".join(str(n * n % 31) for n in range(1100)))
    graftwork("convert", "llama", "-o", "llama-onnx/model.onnx")
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).save_pretrained("distilgpt2")
    subprocess.run([BUILD / "examples" / "llama", "llama", "llama.onnx"], check=True)
    np.savez("tokens.npz", input_ids=np.arange(32).reshape(4, 8))
    graftwork("prune", "llama", "-o", "pruned")
    graftwork("quantize", "llama", "-o", "llama-fp8", "--scheme", "fp8-dynamic")
    Path("adapter").mkdir()
    Path("adapter/adapter_config.json").write_text('{"peft_type": "LORA", "lora_alpha": 8}')
    factors = {"lm_head.lora_A.weight": normal(2, 16), "lm_head.lora_B.weight": normal(32, 2)}
    save_file(factors, "adapter/adapter_model.safetensors")
    graftwork("compress", "pruned", "-o", "small")
    shutil.copy("pruned/model.safetensors", "pruned.safetensors")
    graftwork("compress", "pruned.safetensors", "-o", "small.safetensors")


def without_a_gpu(words):
    """OpenVINO stands in for TensorRT's provider, and the tests' stand-in for TensorRT."""
    if "--trt" in words or any(word.endswith(".engine") for word in words):
        return [*words, *WITH_TENSORRT]
    if words[0] == "check" and "tensorrt" in words:
        return [*words, *WITH_TENSORRT, "--provider", "tensorrt-rtx"]
    if words[:2] == ["engine", "build"]:
        return [*words, "--provider", "openvino", *OPENVINO_RUNTIME]
    is_on_provider = words[-2:] == ["--providers", "tensorrt"]
    return [*words[:-1], "openvino", *OPENVINO_RUNTIME] if is_on_provider else words


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_onnx_files()
        write_checkpoints()
        script = ROOT / "tests" / "support" / "manual_files.py"
        subprocess.run([TENSORFLOW_PYTHON, script], check=True, capture_output=True)
        graftwork("freeze", "saved_model", "-o", "frozen.pb")
    return folder


@pytest.mark.parametrize("line", sorted({*documented(), *in_the_help()}))
def test_a_command_runs_and_can_be_quiet(line, workspace):
    shutil.copytree(workspace, ".", copy_function=os.link, dirs_exist_ok=True)
    program, *words = shlex.split(line, comments=True)
    is_ours = program == "graftwork"
    end = words.index("--check") if "--check" in words else len(words)
    quiet = [GRAFTWORK, *without_a_gpu(words[:end]), "--quiet", *words[end:]] if is_ours else []
    command = quiet or [ROOT / program, *words]
    reads_text = any(word in line for word in ("--prompt", "wiki.txt", ".jsonl"))
    programs = (
        GRAFTWORK,
        Path(sys.executable) if reads_text else TENSORFLOW_PYTHON,
        Path(sys.executable),
    )
    path = ":".join([*(str(each.parent) for each in programs), os.environ["PATH"]])
    result = subprocess.run(
        command,
        env=os.environ | WITH_STAND_IN | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    if is_ours:
        assert (result.stderr, bool(result.stdout)) == ("", "--json" in words)


def test_the_example_in_the_readme_prints_what_it_shows():
    shutil.copy(real_models.minilm("model"), "model.onnx")
    shutil.copytree(EXAMPLES, "examples/plugins")
    (session,) = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    for step in session.split("$ graftwork ")[1:]:
        command, *shown = step.splitlines()
        result = run(*command.split())
        assert result.returncode == 0, result.stderr
        assert set(shown) - {"..."} <= set(result.stdout.splitlines())


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("docs/guides/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_page_of_flags_is_todays():
    assert run("flags").stdout == (ROOT / "docs" / "flags.md").read_text()


def test_the_chart_has_todays_figures():
    drawn = subprocess.check_output([sys.executable, ROOT / "scripts" / "draw_chart.py"])
    assert drawn == (ROOT / "docs" / "chart.svg").read_bytes()
