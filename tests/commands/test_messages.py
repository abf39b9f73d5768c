"""A message names an option as its reader writes it, and offers none that the command lacks."""

import json
import re
from pathlib import Path

import graftwork as gw
import pytest

from tests.support.models import build, int64, linear, normal, save
from tests.support.programs import ROOT, graftwork, refusal

# These print the flags of other programs.
NOT_OURS = {"src/network/profile_formats.cpp"}


def texts_of(path):
    """The string literals, with those that a line break splits put together."""
    source = re.sub(r"(^ *#|(^| )//).*", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    source = re.sub(r'"\s*\n\s*"', "", source)
    return re.findall(r'"((?:[^"\\\n]|\\.)*)"', source)


def sources():
    paths = [path for top in ("src", "python") for path in (ROOT / top).rglob("*")]
    return [path for path in paths if path.suffix in (".cpp", ".h", ".py")]


def test_no_message_of_the_library_names_a_flag():
    for path in sources():
        name = path.relative_to(ROOT).as_posix()
        for text in texts_of(path) if name not in NOT_OURS and "src/cli" not in name else ():
            is_declared = name.startswith("src/commands") and re.match(r"-\S+$|graftwork ", text)
            assert is_declared or not re.search(r"(?<![\w-])--[a-z]", text), (name, text)


def test_each_option_that_a_message_names_exists():
    commands = json.loads(gw._core.describe_commands()).values()
    known = {option["keyword"] for command in commands for option in command["options"]}
    texts = "\n".join(text for path in sources() for text in texts_of(path))
    named = set(re.findall(r"the option `([\w-]+)", texts))
    assert "input_shapes" in named
    assert named <= known


def test_an_error_offers_only_what_the_command_has():
    save(linear(normal(64, 64)), external=True)
    Path("model.onnx.data").unlink()
    assert refusal("check", "model.onnx").endswith("name its folder with --external-data-dir\n")
    assert refusal("diff", "model.onnx", "model.onnx").endswith("is missing; put it there\n")
    with pytest.raises(gw.NotFoundError, match=r"name its folder with external_data_dir=$"):
        gw.check("model.onnx")
    with pytest.raises(gw.NotFoundError, match=r"put it there$"):
        gw.diff("model.onnx", "model.onnx")


def test_a_step_offers_its_own_options_and_those_of_its_pipeline():
    save(linear(normal(8, 8)))
    command = ["model.onnx", "-o", "out.onnx", "--seed", 2]
    assert "--override-input-shapes" in refusal("fold", *command, status=2)
    assert refusal("pipeline", *command, "--step", "fold", status=2).endswith("need --verify\n")
    with pytest.raises(gw.InvalidArgumentError, match=r"keep_fp32= and .* \(step 1, cast\)"):
        gw.pipeline("model.onnx", steps=gw.steps.cast("fp32", keep_fp32="Mul"))


def test_warnings_and_reasons_are_spelled_too():
    text = "g (float[1] x) => (float[999, 999] y) { e = Expand(c, s)  y = Add(x, e) }"
    model = build(text, c=normal(1), s=int64(999, 999))
    save(model)
    (left,) = graftwork("fold", "model.onnx", "-o", "out.onnx")["left"]
    assert left["reason"].endswith("see --fold-size-threshold")
    report = gw.pipeline("model.onnx", steps="fold")
    assert report.steps[0]["left"][0]["reason"].endswith("see fold_size_threshold=")
    assert "fold_size_threshold=" in str(report)

    cast = ["cast", "model.onnx", "-o", "out.onnx", "--to", "fp16", "--onnxruntime-lib", "none"]
    assert any("; --onnxruntime-lib names" in each for each in graftwork(*cast)["warnings"])
    with pytest.warns(gw.GraftworkWarning, match="; onnxruntime_lib= names"):
        gw.cast("model.onnx", to="fp16", onnxruntime_lib="none")
