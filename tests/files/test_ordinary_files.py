"""Odd paths, and text as Windows editors save it, give what clean ones give."""

import codecs
import shutil
from pathlib import Path

import pytest

from tests.support import writers
from tests.support.plugins import EXAMPLES
from tests.support.programs import graftwork
from tests.support.writers import JOBS, content

pytestmark = pytest.mark.slow

ODD = "my mödels 模型 (1) [a] 100% 'x'"


def result_of(job, source, target):
    graftwork(*job.command(source, target))
    return content(target)


@pytest.mark.parametrize("job", JOBS, ids=str)
def test_spaces_accents_upper_case_and_links(job):
    Path("plain").mkdir()
    source = job.make_input(Path("plain"), 0)
    expected = result_of(job, source, job.output)

    shutil.copytree("plain", ODD)
    renamed = Path(ODD, source.name).rename(Path(ODD, ODD + source.suffix.upper()))
    assert result_of(job, renamed, Path(ODD, ODD + job.output.upper())) == expected

    Path("links").mkdir()
    for file in Path("plain").iterdir():
        Path("links", file.name).symlink_to(file.resolve())
    Path("linked").symlink_to("links")
    assert result_of(job, Path("linked", source.name), Path("linked", job.output)) == expected


def edited(kind):
    """A file that people edit, and a command that reads it."""
    here = Path()
    model = writers.matched(here, 0)
    shutil.copytree(EXAMPLES / "silu", "plugins/silu")
    Path("keep.txt").write_text("b\nw\n")
    Path("table.txt").write_text("# mine\nMatMul none\nAdd float32\n")
    folder = writers.shards(here, 0)
    plugins = ["--plugin-dir", "plugins"]
    return {
        "name list": ("keep.txt", ["strip", model, "--exclude-list", "keep.txt", "-o", "o.onnx"]),
        "operator table": ("table.txt", ["partition", model, "--operators", "table.txt"]),
        "pattern": ("plugins/silu/pattern.onnxtxt", ["plugin", "list", model, *plugins]),
        "config": ("config.yaml", ["plugin", "replace", model, *plugins]),
        "pbtxt": (writers.graph(here, 0), ["convert", "in.pbtxt", "-o", "o.onnx"]),
        "config.json": (folder / "config.json", ["sparsity", folder]),
        "index": (folder / "model.safetensors.index.json", ["sparsity", folder]),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["name list", "operator table", "pattern", "config", "pbtxt", "config.json", "index"]
)
def test_text_as_windows_saves_it(kind):
    path, command = edited(kind)
    expected = graftwork(*command)
    text = (Path(path).read_text() + "\n").replace("\n", " \r\n")
    for saved in (text.encode(), codecs.BOM_UTF8 + text.encode(), text.encode("utf-16")):
        Path(path).write_bytes(saved)
        assert graftwork(*command) == expected
