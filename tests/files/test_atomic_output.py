"""A failure, a full disk or a kill leaves the input and any earlier output whole."""

import os
import resource
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support.models import files_in, linear, load_arrays, normal, pruned, save
from tests.support.programs import GRAFTWORK, graftwork, refusal, run, with_faults

pytestmark = pytest.mark.slow

WEIGHT = normal(512, 600)
EARLIER = normal(8, 8)


def prepare(target, external):
    """Returns the output's path, and the weight that is there now."""
    shutil.rmtree("work", ignore_errors=True)
    Path("work").mkdir()
    save(linear(WEIGHT), "work/in.onnx", external=external)
    if target == "in place":
        return "work/in.onnx", WEIGHT
    if target == "replacing":
        return save(linear(EARLIER), "work/out.onnx", external=external), EARLIER
    return "work/out.onnx", None


def weight_at(path):
    return load_arrays(path)["w"].tobytes() if Path(path).exists() else None


def weight_after_a_fault(path):
    """Reads a copy, as onnx refuses the second hard link that a stopped run can leave."""
    shutil.rmtree("copy", ignore_errors=True)
    shutil.copytree("work", "copy")
    return weight_at(Path("copy") / Path(path).name)


@pytest.mark.parametrize("plain_fs", ["", "yes"], ids=["", "plain file system"])
@pytest.mark.parametrize("kind", ["kill", "full"])
@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
@pytest.mark.parametrize("target", ["new", "replacing", "in place"])
def test_a_fault_at_each_step(target, external, kind, plain_fs):
    output, _ = prepare(target, external)
    command = ["prune", "work/in.onnx", "-o", output, "--threads", 1]
    graftwork(*command, env=with_faults(log="calls.txt", plain_fs=plain_fs))
    finished = files_in("work")
    steps = len(Path("calls.txt").read_text().split())
    assert steps >= 5

    for step in range(1, steps + 1):
        _, earlier = prepare(target, external)
        before = files_in("work")
        result = run(*command, env=with_faults(at=step, kind=kind, plain_fs=plain_fs))
        old, new = earlier if earlier is None else earlier.tobytes(), pruned(WEIGHT, 0).tobytes()
        found = weight_after_a_fault(output)
        assert found in (old, new), f"step {step}"
        if target != "in place":
            assert weight_at("work/in.onnx") == WEIGHT.tobytes()
        if kind == "kill":
            assert result.returncode == -signal.SIGKILL
        elif result.returncode == 0:
            assert found == new
        else:
            assert "No space left" in result.stderr
            assert found == new or files_in("work") == before

        graftwork(*command, env=with_faults(plain_fs=plain_fs))
        assert files_in("work") == finished, f"litter after step {step}"


@pytest.mark.parametrize(("target", "syncs"), [("new", False), ("replacing", True)])
def test_a_file_is_synced_before_it_replaces_another(target, syncs):
    output, _ = prepare(target, external=False)
    graftwork("prune", "work/in.onnx", "-o", output, env=with_faults(log="calls.txt"))
    calls = Path("calls.txt").read_text().split()
    assert ("fsync" in calls[: calls.index("rename")]) == syncs


def test_a_real_limit_on_file_size():
    output, _ = prepare("replacing", external=True)
    before = files_in("work")

    def limit_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "File too large" in refusal("prune", "work/in.onnx", "-o", output, preexec_fn=limit_size)
    assert files_in("work") == before


def test_an_input_that_shrinks_while_it_is_read():
    output, _ = prepare("new", external=False)
    faults = with_faults(at=2, kind="shrink", file="work/in.onnx")
    assert "changed while" in refusal(
        "prune", "work/in.onnx", "-o", output, "--threads", 1, env=faults
    )
    assert list(files_in("work")) == ["work/in.onnx"]


def test_two_runs_on_one_target_do_not_mix():
    weights = {"a.onnx": WEIGHT, "b.onnx": normal(256, 100)}
    for name, weight in weights.items():
        save(linear(weight), name, external=True)
    for _ in range(10):
        runs = [
            subprocess.Popen([GRAFTWORK, "convert", name, "-o", "out/m.onnx", "-q"])
            for name in weights
        ]
        assert [process.wait() for process in runs] == [0, 0]
        assert weight_at("out/m.onnx") in [weight.tobytes() for weight in weights.values()]
        assert len(files_in("out")) == 2


def test_the_input_never_loses_a_file_to_the_output():
    save(linear(WEIGHT), "model.onnx", external=True)
    Path("model.onnx").rename("original.onnx")
    before = files_in()
    for flags in (
        ["model.onnx"],
        ["model.onnx.data"],
        ["o.onnx", "--save-external-data", "original.onnx"],
    ):
        message = refusal("prune", "original.onnx", "-o", *flags, status=2)
        assert "would destroy" in message and "input" in message
    ignoring = ["strip", "original.onnx", "--ignore-external-data", "-o", "model.onnx.data"]
    assert "would destroy the input" in refusal(*ignoring, status=2)
    assert "would both write it" in refusal(
        "prune", "original.onnx", "-o", "o", "--save-external-data", "o", status=2
    )
    assert files_in() == before


def test_only_a_regular_file_is_replaced():
    save(linear(EARLIER))
    Path("folder").mkdir()
    os.mkfifo("pipe")
    for target in ("folder", "folder/", "pipe"):
        assert "name a file" in refusal("convert", "model.onnx", "-o", target)
    assert "cannot make its folder" in refusal("convert", "model.onnx", "-o", "model.onnx/o.onnx")
    assert stat.S_ISFIFO(Path("pipe").stat().st_mode)


def test_a_replaced_file_keeps_its_permissions():
    path = save(linear(EARLIER))
    path.chmod(0o600)
    graftwork("prune", path, "-o", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_renamed_model_keeps_its_data_file():
    source = save(linear(WEIGHT), external=True)
    graftwork("convert", source, "-o", "out.onnx")
    Path("out.onnx").rename("first.onnx")
    assert "weights of 'first.onnx'" in refusal("prune", source, "-o", "out.onnx", status=2)
    assert (load_arrays("first.onnx")["w"] == WEIGHT).all()
    Path("first.onnx").unlink()
    graftwork("prune", source, "-o", "out.onnx")
    assert (load_arrays("out.onnx")["w"] == pruned(WEIGHT, 0)).all()
