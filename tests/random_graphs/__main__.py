"""Checks every rewriting command on many random graphs, against this Python's ONNX Runtime."""

import argparse
import functools
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.random_graphs.campaign import Results, check_seeds
from tests.random_graphs.checks import CHECKS

SEEDS_PER_TASK = 250


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.random_graphs", description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave each seed's files there")
    arguments = parser.parse_args()

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    job = functools.partial(check_seeds, names=arguments.only, keep=arguments.keep)
    size = min(SEEDS_PER_TASK, math.ceil(len(seeds) / arguments.jobs))
    results = Results()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for part in pool.map(job, [seeds[n : n + size] for n in range(0, len(seeds), size)]):
            results.add(part)
            print(part.describe_failures(), end="")
            print(f"{results.tally['graphs']} graphs, {len(results.failures)} failures", flush=True)
    for what, count in [*sorted(results.tally.items()), ("failures", len(results.failures))]:
        print(f"{count:8}  {what}")
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
