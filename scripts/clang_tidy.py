"""Run clang-tidy on each unit of the build, passing over those that have passed unchanged before.

A unit counts as unchanged while the project files that it reaches, its flags, the checks and the
installed packages are the same. The record is shared by all checkouts of one user.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "graftwork" / "clang-tidy"
QUOTED_INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


def project_files_reached(source: Path) -> list[Path]:
    reached = [source]
    for path in reached:
        for name in QUOTED_INCLUDE.findall(path.read_text(encoding="utf-8")):
            candidates = (folder / name for folder in (path.parent, ROOT / "include", ROOT / "src"))
            found = next((file for file in candidates if file.is_file()), None)
            if found and found not in reached and ROOT / ".deps" not in found.parents:
                reached.append(found)
    return reached


@functools.cache
def setup_digest() -> bytes:
    packages = sorted(
        path.name
        for prefix in ("build", "lint")
        for path in ROOT.glob(f".deps/{prefix}/conda-meta/*")
    )
    settings = (ROOT / ".clang-tidy").read_text() + Path(__file__).read_text()
    return hashlib.sha256((settings + repr(packages)).encode()).digest()


@functools.cache
def clang_tidy_command() -> list[str]:
    # The standard library must be the system compiler's, not that of conda's own target.
    machine = subprocess.check_output(["c++", "-dumpmachine"], text=True).strip()
    # One Highway target is enough: the others are the same source again.
    extra = [f"--target={machine}", "--sysroot=/", "-DHWY_COMPILE_ONLY_STATIC", "-Wno-error"]
    extra.append("-Qunused-arguments")  # GCC's own.
    program = ROOT / ".deps" / "lint" / "bin" / "clang-tidy"
    return [str(program), "--quiet", "-p", "build", *(f"--extra-arg={flag}" for flag in extra)]


def passes(entry: dict[str, str]) -> bool:
    digest = hashlib.sha256(setup_digest())
    digest.update(entry["command"].replace(str(ROOT), "").replace(" -Werror", "").encode())
    for path in project_files_reached(Path(entry["file"])):
        digest.update(path.read_bytes().replace(bytes(ROOT), b""))
    record = PASSED / digest.hexdigest()
    if record.exists():
        return True
    command = [*clang_tidy_command(), entry["file"]]
    if "unit_tests.dir" in entry["file"]:  # A test may well throw on an empty optional.
        command.append("--checks=-bugprone-unchecked-optional-access")
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    record.touch()
    return True


def main() -> None:
    entries = json.loads((ROOT / "build" / "compile_commands.json").read_text())
    entries = [entry for entry in entries if "nanobind-static.dir" not in entry["command"]]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, entries)).count(False)
    sys.exit(f"clang-tidy found faults in {failures} files" if failures else None)


if __name__ == "__main__":
    main()
