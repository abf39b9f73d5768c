"""Whatever befalls a command that writes, its input and the earlier output stay whole."""

import ctypes
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.models import files_in, linear, normal, save
from tests.support.programs import GRAFTWORK, graftwork, refusal, run, with_faults
from tests.support.writers import JOBS, content, restore

pytestmark = pytest.mark.slow

EACH_JOB = pytest.mark.parametrize("job", JOBS, ids=str)


class Scene:
    """An input, and at the target the output for an earlier input."""

    def __init__(self, job):
        for folder in ("old", "in", "out", "tmp"):
            Path(folder).mkdir()
        self.target = Path("out") / job.output
        self.earlier_command = job.command(job.make_input(Path("old"), 0), self.target)
        self.source = job.make_input(Path("in"), 1)
        self.command = job.command(self.source, self.target)
        graftwork(*self.earlier_command)
        self.earlier = content(self.target)
        shutil.copytree("out", "saved")
        graftwork(*self.command, env=with_faults(log="calls.txt"))
        self.steps = len(Path("calls.txt").read_text().split())
        self.new, self.names, self.inputs = content(self.target), self.listing(), files_in("in")
        assert self.new != self.earlier
        restore("saved", "out")

    @staticmethod
    def listing():
        return sorted([*Path("out").rglob("*"), *Path("tmp").rglob("*")])

    def assert_whole(self):
        assert content(self.target) in (self.earlier, self.new)
        assert files_in("in") == self.inputs

    def assert_the_next_run_cleans_up(self):
        graftwork(*self.command)
        assert (content(self.target), self.listing()) == (self.new, self.names)
        restore("saved", "out")


@pytest.fixture
def scene(job, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path("tmp").resolve()))
    return Scene(job)


@EACH_JOB
def test_a_kill_ctrl_c_or_a_full_disk_at_each_step(scene):
    for step in range(1, scene.steps + 1):
        result = run(*scene.command, env=with_faults(at=step, kind="full"))
        scene.assert_whole()
        if result.returncode == 0:
            assert content(scene.target) == scene.new
        else:
            assert (result.returncode, "No space left" in result.stderr) == (1, True)
        restore("saved", "out")

        kind, number = [("kill", signal.SIGKILL), ("interrupt", signal.SIGINT)][step % 2]
        assert run(*scene.command, env=with_faults(at=step, kind=kind)).returncode == -number
        scene.assert_whole()
        scene.assert_the_next_run_cleans_up()


def obey_permissions():
    drop_from_bounding_set, override_permissions = 24, 1
    ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)  # For root.


@EACH_JOB
def test_a_read_only_folder(scene):
    before = files_in("out")
    folders = list(Path("out").glob("**"))
    for folder in folders:
        folder.chmod(0o555)
    assert "Permission denied" in refusal(*scene.command, preexec_fn=obey_permissions)
    for folder in folders:
        folder.chmod(0o755)
    assert files_in("out") == before


@EACH_JOB
def test_an_input_that_shrinks(scene):
    files = [*scene.source.parent.glob("in.onnx.data"), *scene.source.glob("*.safetensors")]
    victim = files[-1] if files else scene.source
    result = run(*scene.command, env=with_faults(at=1, kind="shrink", file=victim))
    assert victim.stat().st_size == 100
    assert (result.returncode, content(scene.target)) in [(0, scene.new), (1, scene.earlier)]


@EACH_JOB
def test_two_runs_on_one_target(scene):
    for _ in range(3):
        runs = [
            subprocess.Popen([GRAFTWORK, *words, "-q"])
            for words in (scene.command, scene.earlier_command)
        ]
        assert [process.wait() for process in runs] == [0, 0]
        scene.assert_whole()
        assert scene.listing() == scene.names


@EACH_JOB
def test_output_over_the_input(job, scene):
    """It is replaced by its own kind of thing, and by nothing else. Two joined models are not."""
    result = run(*job.command(scene.source, scene.source))
    if scene.source.suffix == scene.target.suffix and str(job) != "merge to out.onnx":
        assert (result.returncode, content(scene.source)) == (0, scene.new)
    elif scene.source.suffix == ".pbtxt" and scene.target.suffix:
        assert (result.returncode, graftwork("inspect", scene.source)["nodes"]) == (0, 3)
    else:
        assert result.returncode in (1, 2)
        assert files_in("in") == scene.inputs


def test_kills_at_random_moments():
    save(linear(normal(2048, 2048)), "in.onnx", external=True)
    command = [GRAFTWORK, "prune", "in.onnx", "-o", "out/m.onnx", "-q"]
    start = time.monotonic()
    subprocess.run(command, check=True)
    duration, new = time.monotonic() - start, content("out/m.onnx")
    graftwork("convert", "in.onnx", "-o", "out/m.onnx")
    earlier, moments = content("out/m.onnx"), random.Random(0)
    for _ in range(20):
        process = subprocess.Popen(command)
        time.sleep(moments.uniform(0, 2 * duration))
        process.kill()
        process.wait()
        assert content("out/m.onnx") in (earlier, new)
        graftwork("convert", "in.onnx", "-o", "out/m.onnx")
        assert sorted(files_in("out")) == ["out/m.onnx", "out/m.onnx.data"]
