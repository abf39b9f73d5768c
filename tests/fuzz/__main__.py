"""Runs each fuzz target: a short seeded pass, or a search that keeps what it learns."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from tests.fuzz.seeds import LARGEST, MAKERS, write_seeds
from tests.support.programs import ROOT

BUILD = ROOT / "build-sanitize"
SEEDS = BUILD / "seeds"
SHORT_PASS = 500

# The libraries that we load are not instrumented, and keep their tables until the end.
ENVIRONMENT = {
    "ASAN_OPTIONS": "detect_container_overflow=0:detect_leaks=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "LD_LIBRARY_PATH": str(ROOT / ".deps" / "build" / "lib"),
}


def passes(target, seconds):
    findings, learned = BUILD / "findings", BUILD / "learned" / target
    for folder in (findings, learned):
        folder.mkdir(parents=True, exist_ok=True)
    runs = len(list((SEEDS / target).iterdir())) + SHORT_PASS
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as forgotten:
        command = [
            BUILD / "bin" / "fuzz",
            f"--target={target}",
            f"--scratch={scratch}",
            f"--weights={SEEDS / 'made'}",
            f"-artifact_prefix={findings}/{target}-",
            f"-max_len={LARGEST}",
            "-timeout=60",
            "-rss_limit_mb=4096",
            *([f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={runs}"]),
            learned if seconds else forgotten,
            SEEDS / target,
        ]
        result = subprocess.run(
            command, env=os.environ | ENVIRONMENT, capture_output=True, check=False
        )
    lines = result.stderr.decode(errors="replace").splitlines()
    print(f"{target}:", *lines[-80 if result.returncode else -1 :], sep="\n  ", flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="make fuzz FUZZ_FLAGS=...", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(MAKERS), default=list(MAKERS))
    parser.add_argument("--seconds", type=int, help="for each target; default: the short pass")
    arguments = parser.parse_args()
    write_seeds(SEEDS)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda target: passes(target, arguments.seconds), arguments.only))
    sys.exit(None if all(results) else f"The inputs that failed are in {BUILD / 'findings'}")


if __name__ == "__main__":
    main()
