"""Checkpoint jobs with one task a shard, on a Ray cluster whose machines share the storage.

Call `ray.init` first. `task_options` go to Ray's `options`, such as `num_cpus` or `max_retries`.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from graftwork import _core
from graftwork._types import Steps, StrPath
from graftwork.errors import GraftworkError, InvalidArgumentError, IoError
from graftwork.model import call
from graftwork.progress import Progress, watching
from graftwork.report import Report

try:
    import ray
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("this needs Ray: pip install 'graftwork[ray]'") from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from graftwork import options as takes

TaskOptions = Mapping[str, Any] | None


def _run_task(task: bytes, threads: int) -> bytes:
    return _core.run_task(task, threads)


def _wait(results: list[Any], progress: Progress) -> None:
    """Raises as soon as one task has failed for good."""
    pending = results
    with watching(progress) as watcher:
        while pending:
            finished, pending = ray.wait(pending)
            ray.get(finished)
            done = len(results) - len(pending)
            if watcher is not None:
                watcher("shards", done, len(results), f"{done} of {len(results)} shards")


def _run_tasks(options: Mapping[str, Any], progress: Progress, tasks: list[bytes]) -> list[bytes]:
    threads = max(1, int(options.get("num_cpus", 1)))
    remote = ray.remote(_run_task).options(**options)
    results = [remote.remote(task, threads) for task in tasks]
    try:
        _wait(results, progress)
    except BaseException as error:
        # No task may write on while the unfinished folder is removed. But Ray can abort this
        # process if a task is cancelled just as it ends, as those that fail together do.
        _, running = ray.wait(results, num_returns=len(results), timeout=2)
        for result in running:
            ray.cancel(result, force=True)
        ray.wait(results, num_returns=len(results), timeout=30)
        if isinstance(cause := getattr(error, "cause", None), GraftworkError):
            raise cause from None
        if isinstance(error, ray.exceptions.RayError):
            raise IoError(f"a shard's task failed, so nothing was written: {error}") from error
        raise
    return ray.get(results)


def _on_cluster(
    command: str,
    model: StrPath,
    output: StrPath,
    task_options: TaskOptions,
    options: Mapping[str, Any],
    **named: Any,
) -> Report:
    if not ray.is_initialized():
        raise InvalidArgumentError("no Ray cluster is connected; call ray.init first")
    task_options = {"num_cpus": options.get("threads") or 1, **(task_options or {})}
    run_tasks = functools.partial(_run_tasks, task_options, options.get("progress"))
    return call(command, options, run_tasks, model=model, output=output, **named)


def prune(
    model: StrPath,
    output: StrPath,
    *,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Prune],
) -> Report:
    return _on_cluster("prune", model, output, task_options, options)


def compress(
    model: StrPath,
    output: StrPath,
    *,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Compress],
) -> Report:
    return _on_cluster("compress", model, output, task_options, options)


def decompress(
    model: StrPath,
    output: StrPath,
    *,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Decompress],
) -> Report:
    return _on_cluster("decompress", model, output, task_options, options)


def quantize(
    model: StrPath,
    output: StrPath,
    *,
    scheme: str,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Quantize],
) -> Report:
    return _on_cluster("quantize", model, output, task_options, options, scheme=scheme)


def dequantize(
    model: StrPath,
    output: StrPath,
    *,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Dequantize],
) -> Report:
    return _on_cluster("dequantize", model, output, task_options, options)


def cast(
    model: StrPath,
    output: StrPath,
    *,
    to: str,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Cast],
) -> Report:
    return _on_cluster("cast", model, output, task_options, options, to=to)


def merge(
    model: StrPath,
    other: StrPath,
    output: StrPath,
    *,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Merge],
) -> Report:
    return _on_cluster("merge", model, output, task_options, options, other=other)


def convert(
    model: StrPath,
    output: StrPath,
    *,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Convert],
) -> Report:
    return _on_cluster("convert", model, output, task_options, options)


def pipeline(
    model: StrPath,
    output: StrPath,
    steps: Steps | None = None,
    *,
    task_options: TaskOptions = None,
    **options: Unpack[takes.Pipeline],
) -> Report:
    return _on_cluster("pipeline", model, output, task_options, options, step=steps)
