"""Flags that would harm a file or each other, or do nothing, are refused before any change."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import writers
from tests.support.models import files_in, normal
from tests.support.plugins import EXAMPLES
from tests.support.programs import graftwork, refusal, run


@pytest.fixture(autouse=True)
def files(in_temporary_folder):
    writers.matched(Path(), 0)
    writers.graph(Path(), 0)
    writers.shards(Path(), 0)
    writers.built(Path(), 0, "built.onnx")
    shutil.copytree(EXAMPLES / "silu", "plugins/silu")
    np.savez("samples.npz", x=normal(2, 8))
    Path("keep").write_text("w\n")
    graftwork("prune", "built.onnx", "-o", "pruned.onnx", "--save-checkpoint", "saved")
    Path("saved/model.safetensors").write_text("earlier")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("strip in.onnx --exclude-list keep -o keep", 2, "destroy what --exclude-list reads"),
        ("prune in.onnx --method wanda --calibration samples.npz -o samples.npz", 2, "destroy"),
        ("strip in.onnx --exclude-list keep -o o.onnx --save-external-data keep", 2, "destroy"),
        ("run in.onnx --load-inputs samples.npz --save-outputs ./samples.npz", 2, "destroy"),
        ("plugin replace in.onnx --plugin-dir plugins -o config.yaml", 2, "end it in .onnx"),
        ("plugin match in.onnx --plugin-dir plugins -o plugins/silu/pattern.onnxtxt", 2, ".yaml"),
        ("convert in.onnx -o out.pbtxt", 2, "another kind of file"),
        ("convert in.pbtxt -o out.onnx --save-pb out.onnx", 2, "both write"),
        ("prune built.onnx -o saved/model.onnx --save-checkpoint saved", 2, "inside the folder"),
        ("prune built.onnx -o plugins --save-checkpoint saved", 1, "is a folder"),
        ("convert in.pbtxt -o o.onnx --verify --tensorflow-lib none --save-pb o.pb", 1, "none"),
        ("freeze in.pbtxt -o out.pb --save-tensorboard keep", 1, "keep"),
        ("convert in.onnx -o out.onnx --input-shapes x:[2,8]", 2, "need --verify"),
        ("fold in.onnx -o out.onnx --input-shapes x:[2,8]", 2, "--override-input-shapes"),
        ("cast in.onnx -o out.onnx --to fp16 --seed 3", 2, "need --verify"),
        ("prune in.onnx -o out.onnx --batch-size 9", 2, "need --calibration"),
        ("inspect in --save-tensorboard board", 2, "need a graph"),
        ("convert in.pbtxt -o out.onnx --opset 0", 2, "opset"),
        ("strip in -o out.onnx", 1, "the file of an ONNX model"),
    ],
)
def test_it_is_refused_and_no_file_changes(command, status, message):
    before = files_in(".")
    assert message in refusal(*command.split(), status=status)
    assert files_in(".") == before


def test_ports_have_one_form_in_every_report():
    port = [{"name": "x", "dtype": "float32", "shape": [2, 8]}]
    assert graftwork("inspect", "in.onnx")["inputs"] == port
    assert graftwork("extract", "in.onnx", "-o", "out.onnx", "--outputs", "h")["inputs"] == port


def test_upper_case_extensions_inside_folders():
    Path("plugins/silu/pattern.onnxtxt").rename("plugins/silu/pattern.ONNXTXT")
    assert graftwork("plugin", "list", "in.onnx", "--plugin-dir", "plugins")["plugins"] == {
        "silu": 1
    }
    Path("upper").mkdir()
    writers.tensor_file(Path(), 0).rename("upper/model.SAFETENSORS")
    assert len(graftwork("compress", "upper", "-o", "upper")["compressed"]) == 1
    assert graftwork("inspect", "upper")["shards"] == ["model.SAFETENSORS"]


def test_the_help_lists_the_choices():
    assert "--to {fp16,bf16,fp32,float16,bfloat16,float32}" in run("cast", "--help").stdout
