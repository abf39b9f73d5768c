"""An output that is a pipe, a device or a stream is refused, and is still there afterwards."""

import os
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support import writers
from tests.support.programs import GRAFTWORK, graftwork, refusal

pytestmark = pytest.mark.slow

REFUSED = "is a pipe, a device or a stream"


@pytest.fixture
def terminal():
    ends = os.openpty()
    yield os.ttyname(ends[1])
    for end in ends:
        os.close(end)


def entries():
    return {path: (path.lstat().st_ino, path.lstat().st_mode) for path in Path().rglob("*")}


@pytest.mark.parametrize("job", writers.JOBS, ids=str)
def test_every_output(job, terminal):
    Path("in").mkdir()
    source = job.make_input(Path("in"), 0)
    pipe, *links = (Path(f"{name}-{job.output}") for name in ("pipe", "to-pipe", "to-device"))
    os.mkfifo(pipe)
    links[0].symlink_to(pipe)
    links[1].symlink_to(terminal)
    before = entries()
    for target in (pipe, *links, "-"):
        assert REFUSED in refusal(*job.command(source, target))
    assert entries() == before


@pytest.mark.parametrize("route", ["/proc/self/fd/1", "descriptors/1"])
def test_a_link_to_standard_output_while_that_is_a_file(route):
    source = writers.model(Path(), 0)
    Path("descriptors").symlink_to("/proc/self/fd")
    Path("stdout").symlink_to(route)
    with Path("result").open("w") as result:
        command = [GRAFTWORK, "fold", source, "-o", "stdout"]
        ended = subprocess.run(command, stdout=result, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, REFUSED in ended.stderr) == (1, True)
    assert Path("stdout").is_symlink()


@pytest.mark.parametrize(
    ("pipe", "flags"),
    [
        ("out.onnx.data", []),
        ("weights", ["--save-external-data", "weights", "--external-data-size-threshold", 1]),
    ],
)
def test_a_data_file(pipe, flags):
    source = writers.model(Path(), 0)
    os.mkfifo(pipe)
    before = entries()
    assert REFUSED in refusal("convert", source, "-o", "out.onnx", *flags)
    assert entries() == before


def test_an_output_with_a_default_name():
    source = writers.model(Path(), 0)
    os.mkfifo("config.yaml")
    assert REFUSED in refusal("plugin", "match", source, "--plugin-dir", writers.EXAMPLES)


def test_pipes_inside_a_folder_that_is_replaced():
    source = writers.shards(Path(), 0)
    graftwork("compress", source, "-o", "out")
    os.mkfifo("out/log")
    graftwork("compress", source, "-o", "out")
    assert stat.S_ISFIFO(Path("out/log").lstat().st_mode)

    Path("out/config.json").unlink()
    os.mkfifo("out/config.json")
    before = entries()
    assert "pipe" in refusal("compress", source, "-o", "out")
    assert entries() == before


def test_a_file_can_still_be_called_dash():
    graftwork("convert", writers.model(Path(), 0), "-o", "./-")
    assert graftwork("check", "./-")["valid"]
