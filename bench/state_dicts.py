"""Compressing and decompressing PyTorch tensors in memory, beside compressed-tensors."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.timing import Settings, print_table
from tests.support.large_models import write_checkpoint
from tests.support.programs import BUILD


def median_seconds(job: Callable[[], object], rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
        del result
    return statistics.median(seconds)


def run(settings: Settings) -> None:
    """In a new process: this build's package must be imported before PyTorch."""
    arguments = [str(settings.folder), str(settings.rounds), str(settings.peer_seconds)]
    subprocess.run([sys.executable, "-m", __name__, *arguments], check=True)


def measure(settings: Settings) -> None:
    sys.path.insert(0, str(BUILD / "python"))
    import graftwork

    from tests.support.checkpoints import TWO_FOUR, oracle

    folder, peer = settings.folder / "llama", oracle(TWO_FOUR)
    write_checkpoint(folder, layers=11, vocabulary=64, shards=1)
    graftwork.prune(folder, folder)
    dense = {
        name: tensor
        for name, tensor in graftwork.load_state_dict(folder).items()
        if "_proj" in name
    }
    modules = {name.removesuffix(".weight") for name in dense}
    stored = graftwork.compress_state_dict(dense)
    jobs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "compress": (
            lambda: graftwork.compress_state_dict(dense),
            lambda: peer.compress(dense, modules),
        ),
        "decompress": (
            lambda: graftwork.decompress_state_dict(stored),
            lambda: dict(peer.decompress_from_state_dict(stored)),
        ),
    }
    rows = [["", "Seconds", "compressed-tensors", "Ratio"]]
    for name, (ours, theirs) in jobs.items():
        seconds = median_seconds(ours, settings.rounds)
        rows.append([name, f"{seconds:.3f}", "", ""])
        if settings.peer_seconds:
            other = median_seconds(theirs, 1)
            rows[-1][2:] = f"{other:.1f}", f"{other / seconds:.0f}"
    gigabytes = sum(tensor.nbytes for tensor in dense.values()) / 1e9
    print_table(f"A state dict of {gigabytes:.2f} GB in bfloat16", rows)


if __name__ == "__main__":
    measure(Settings(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
