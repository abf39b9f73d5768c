"""Shared storage, container images, and few open files."""

import os
import resource
import signal
import subprocess
import uuid
from collections import ChainMap
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support import checkpoints, writers
from tests.support.models import build, files_in, run_model
from tests.support.programs import GRAFTWORK, graftwork, run, with_faults
from tests.support.writers import content

pytestmark = pytest.mark.slow

FILE_OR_FOLDER = pytest.mark.parametrize(
    "make_input", [writers.tensor_file, writers.shards], ids=["file", "folder"]
)


def machine(name):
    """The faults of a machine that has the folder over NFS."""
    Path(name).write_text(str(uuid.uuid5(uuid.NAMESPACE_DNS, name)))
    return {"machine": Path(name).resolve(), "plain_fs": "yes"}


def server():
    return {"plain_fs": "yes"}


def staged():
    return list(Path("shared").glob(".graftwork-partial-*"))


@FILE_OR_FOLDER
@pytest.mark.parametrize("pair", ["two clients", "client, then server", "server, then client"])
def test_a_job_leaves_another_machines_staging_alone(make_input, pair):
    first, second = {
        "two clients": (machine("one"), machine("two")),
        "client, then server": (machine("one"), server()),
        "server, then client": (server(), machine("two")),
    }[pair]
    source = make_input(Path(), 0)
    command = [GRAFTWORK, "compress", source, "-o", f"shared/a{source.suffix}", "-q"]
    paused = subprocess.Popen(command, env=with_faults(at=2, kind="stop", **first))
    try:
        assert os.WIFSTOPPED(os.waitpid(paused.pid, os.WUNTRACED)[1])
        (staging,) = staged()
        graftwork("compress", source, "-o", f"shared/b{source.suffix}", env=with_faults(**second))
        assert staged() == [staging]
    finally:
        paused.send_signal(signal.SIGCONT)
        status = paused.wait()
    assert (status, staged()) == (0, [])
    assert content(f"shared/a{source.suffix}") == content(f"shared/b{source.suffix}")


@FILE_OR_FOLDER
def test_what_a_kill_left_is_removed_by_its_own_machine(make_input):
    source = make_input(Path(), 0)
    command = ["compress", source, "-o", f"shared/out{source.suffix}"]
    run(*command, env=with_faults(at=2, kind="kill", **machine("one")))
    (left,) = staged()
    graftwork(*command, env=with_faults(**machine("two")))
    assert staged() == [left]
    graftwork(*command, env=with_faults(**machine("one")))
    assert staged() == []


def test_a_folder_of_a_container_image_is_replaced():
    source = writers.shards(Path(), 0)
    (source / "README.md").write_text("kept")
    graftwork("compress", source, "-o", "expected")
    graftwork("compress", source, "-o", source, env=with_faults(overlay="yes"))
    assert content(source) == content("expected")
    assert sorted(Path().iterdir()) == [Path("expected"), source]


def test_a_kill_while_such_a_folder_is_replaced_leaves_one_whole():
    Path("old").mkdir()
    graftwork("compress", writers.shards(Path("old"), 0), "-o", "saved/out")
    command = ["compress", writers.shards(Path(), 1), "-o", "work/out"]
    writers.restore("saved", "work")
    graftwork(*command, env=with_faults(overlay="yes", log="calls.txt"))
    versions = [content("saved/out"), content("work/out")]
    for step in range(1, len(Path("calls.txt").read_text().split()) + 1):
        writers.restore("saved", "work")
        run(*command, env=with_faults(overlay="yes", at=step, kind="kill"))
        found = [content(folder) for folder in Path("work").glob("out*")]
        assert found and all(each in versions for each in found), step


def few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))


def test_more_data_files_than_the_process_may_open():
    count = 100
    nodes = " ".join(f"x{index + 1} = Add(x{index}, w{index})" for index in range(count))
    weights = {f"w{index}": np.full(512, index, np.float32) for index in range(count)}
    model = build(f"g (float[512] x0) => (float[512] x{count}) {{ {nodes} }}", **weights)
    onnx.save(model, "in.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    assert len(files_in()) == count + 1
    graftwork("convert", "in.onnx", "-o", "out.onnx", "--verify", preexec_fn=few_files)
    (total,) = run_model("out.onnx", x0=np.zeros(512, np.float32))
    assert (total == sum(range(count))).all()


def test_more_shards_than_the_process_may_open():
    shards = [{f"fc{index}.weight": checkpoints.two_four(8, 8)} for index in range(100)]
    source = checkpoints.save_folder(*shards)
    graftwork("compress", source, "-o", "small", preexec_fn=few_files)
    graftwork("decompress", "small", "-o", "out", preexec_fn=few_files)
    checkpoints.assert_same_values(checkpoints.load("out"), dict(ChainMap(*shards)))
