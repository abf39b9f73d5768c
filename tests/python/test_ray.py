"""Checkpoint jobs on a real Ray cluster, on loopback."""

import os
import signal
import tempfile
from pathlib import Path
from unittest import mock

import graftwork as gw
import pytest

from tests.support.checkpoints import random, save, save_folder
from tests.support.models import files_in

pytestmark = pytest.mark.slow

# Read when Ray is imported. The first keeps every address at 127.0.0.1.
PRIVACY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@pytest.fixture(scope="module")
def cluster():
    variables = {**PRIVACY, "PYTHONPATH": str(Path(gw.__file__).parents[1])}
    with mock.patch.dict(os.environ, variables), tempfile.TemporaryDirectory() as folder:
        import graftwork.ray
        import ray

        # Even with the dashboard and the statistics off, that server asks the clouds' metadata
        # addresses. Ray does so too for a TPU that it detects.
        with mock.patch("ray._private.node.Node.start_api_server"):
            ray.init(
                "local",
                num_cpus=2,
                num_gpus=0,
                resources={"TPU": 0},
                include_dashboard=False,
                object_store_memory=100 << 20,
                _temp_dir=folder,
            )
        try:
            assert ray.util.get_node_ip_address() == "127.0.0.1"
            yield graftwork.ray
        finally:
            ray.shutdown()


def dense():
    return save_folder(
        *(
            {f"layers.{n}.up.weight": random(64 + n, 256), f"layers.{n}.up.bias": random(4)}
            for n in range(4)
        )
    )


def contents(folder):
    return {Path(name).relative_to(folder): data for name, data in files_in(folder).items()}


def test_the_bytes_are_those_of_a_local_run(cluster):
    source = dense()
    for job in ("prune", "compress", "decompress"):
        seen = []
        report = getattr(cluster, job)(
            source, job, progress=lambda *step, seen=seen: seen.append(step)
        )
        assert dict(report) | {"output": 0} == dict(getattr(gw, job)(source, "local")) | {
            "output": 0
        }
        assert contents(job) == contents("local")
        assert ("shards", 4, 4) in seen
        source = job


def test_quantizing_and_the_chores_give_the_bytes_and_reports_of_a_local_run(cluster):
    factors = {
        "layers.2.up.lora_A.weight": random(2, 256),
        "layers.2.up.lora_B.weight": random(66, 2),
    }
    Path("adapter").mkdir()
    save(factors, "adapter/adapter_model.safetensors")
    Path("adapter/adapter_config.json").write_text('{"peft_type": "LORA", "lora_alpha": 4}')
    source = dense()
    for job, options in [
        ("merge", {"other": "adapter"}),
        ("cast", {"to": "bf16"}),
        ("quantize", {"scheme": "nvfp4a16"}),
        ("convert", {"max_shard_size": "25K"}),
        ("dequantize", {}),
    ]:
        remote = getattr(cluster, job)(source, output=job, **options)
        local = getattr(gw, job)(source, output=f"local-{job}", **options)
        assert dict(remote) | {"output": 0} == dict(local) | {"output": 0}
        assert contents(job) == contents(f"local-{job}")
        source = job


def test_a_pipeline_gives_the_bytes_of_its_commands(cluster):
    seen = []
    steps = [gw.steps.prune(), gw.steps.compress()]
    cluster.pipeline(dense(), "out", steps, progress=lambda *step: seen.append(step))
    gw.prune("in", "pruned")
    gw.compress("pruned", "local")
    assert contents("out") == contents("local")
    assert ("shards", 4, 4) in seen


def with_deaths(monkeypatch, cluster, count):
    """The first `count` workers to finish a task are killed before they answer. Returns the log."""
    log, run_task, output = Path("deaths").resolve(), cluster._run_task, Path("out").resolve()
    log.mkdir()

    def mortal(task, threads):
        result = run_task(task, threads)
        assert not output.exists()
        for number in range(count):
            try:
                (log / str(number)).touch(exist_ok=False)
            except FileExistsError:
                continue
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    monkeypatch.setattr(cluster, "_run_task", mortal)
    return log


def test_a_lost_workers_shard_is_retried(cluster, monkeypatch):
    deaths = with_deaths(monkeypatch, cluster, 1)
    cluster.prune(dense(), "out")
    gw.prune("in", "local")
    assert len(list(deaths.iterdir())) == 1
    assert contents("out") == contents("local")


def test_nothing_is_left_if_a_shard_fails_for_good(cluster, monkeypatch):
    with_deaths(monkeypatch, cluster, 1)
    with pytest.raises(gw.IoError, match="nothing was written"):
        cluster.prune(dense(), "out", task_options={"max_retries": 0})
    assert sorted(path.name for path in Path().iterdir()) == ["deaths", "in"]


def test_a_worker_that_sees_other_files_says_so(cluster, monkeypatch):
    shard, run_task = next(dense().glob("*.safetensors")).resolve(), cluster._run_task
    monkeypatch.setattr(
        cluster, "_run_task", lambda *task: (os.utime(shard, (0, 0)), run_task(*task))
    )
    with pytest.raises(gw.IoError, match="same files"):
        cluster.compress("in", "out")
