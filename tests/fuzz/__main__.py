"""Runs each fuzz target: a short seeded pass, or a search that keeps what it learns."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.fuzz.seeds import LARGEST, MAKERS, write_seeds
from tests.support.programs import ROOT

BUILD = ROOT / "build-sanitize"
SEEDS = BUILD / "seeds"
FINDINGS = BUILD / "findings"
SHORT_PASS = 500

# The libraries that we load are not instrumented, and keep their tables until the end.
ENVIRONMENT = {
    "ASAN_OPTIONS": "detect_container_overflow=0:detect_leaks=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "LD_LIBRARY_PATH": str(ROOT / ".deps" / "build" / "lib"),
}


def fuzz(target, *flags):
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            BUILD / "bin" / "fuzz",
            f"--target={target}",
            f"--scratch={scratch}",
            f"--weights={SEEDS / 'made'}",
            f"-artifact_prefix={FINDINGS}/{target}-",
            f"-max_len={LARGEST}",
            "-timeout=60",
            "-rss_limit_mb=4096",
            *flags,
            SEEDS / target,
        ]
        return subprocess.run(
            command, env=os.environ | ENVIRONMENT, capture_output=True, check=False
        )


def report(target, result):
    log = result.stderr.decode(errors="replace")
    shown = log.splitlines()[-80 if result.returncode else -1 :]
    print(f"{target}:", *shown, sep="\n  ", flush=True)
    return result.returncode == 0


def short_pass(target):
    runs = len(list((SEEDS / target).iterdir())) + SHORT_PASS
    with tempfile.TemporaryDirectory() as forgotten:
        return report(target, fuzz(target, "-seed=1", f"-runs={runs}", forgotten))


def search(target, seconds):
    learned, end = BUILD / "learned" / target, time.monotonic() + seconds
    learned.mkdir(parents=True, exist_ok=True)
    while (left := int(end - time.monotonic())) > 0:
        if not report(target, fuzz(target, f"-max_total_time={left}", learned)):
            return False
    return True


def main():
    parser = argparse.ArgumentParser(prog="make fuzz FUZZ_FLAGS=...", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(MAKERS), default=list(MAKERS))
    parser.add_argument("--seconds", type=int, help="for each target; default: the short pass")
    arguments = parser.parse_args()
    write_seeds(SEEDS)
    FINDINGS.mkdir(exist_ok=True)
    passes = partial(search, seconds=arguments.seconds) if arguments.seconds else short_pass
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, arguments.only))
    sys.exit(None if all(results) else f"The inputs that failed are in {FINDINGS}")


if __name__ == "__main__":
    main()
