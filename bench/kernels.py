"""The vector kernels beside memcpy."""

from __future__ import annotations

import json
import subprocess

from bench.timing import Settings, print_table
from tests.support.programs import BUILD


def run(settings: Settings) -> None:
    command = [
        str(BUILD / "bin" / "kernel_bench"),
        "--benchmark_format=json",
        f"--benchmark_repetitions={max(settings.rounds, 2)}",
        "--benchmark_enable_random_interleaving=true",
    ]
    results = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    medians = [entry for entry in results["benchmarks"] if entry.get("aggregate_name") == "median"]
    medians.sort(key=lambda entry: entry["family_index"])
    speeds = {entry["run_name"].split("/")[0]: entry["bytes_per_second"] for entry in medians}
    rows = [["Kernel", "GB/s", "x memcpy", "x memcpy in pieces"]]
    limits = speeds["memcpy"], speeds["memcpy, in 512 KiB pieces"]
    for name, speed in speeds.items():
        rows.append([name, f"{speed / 1e9:.1f}", *(f"{speed / limit:.2f}" for limit in limits)])
    print_table("Kernels in memory, one thread (higher is better)", rows)
