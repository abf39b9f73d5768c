"""Cross-compile the kernels and their tests for Arm's NEON, and run them under QEMU.

It needs Debian's g++-aarch64-linux-gnu, googletest and qemu-user. The other dependencies are used
as headers alone, so no library for Arm is installed.
"""

from __future__ import annotations

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-arm"
DEPENDENCIES = ROOT / ".deps" / "build"
GTEST = Path("/usr/src/googletest/googletest")
COMPILER = "aarch64-linux-gnu-g++"
FLAGS = [
    *("-std=c++20", "-DNDEBUG", "-Wno-psabi", "-w"),
    *("-DFMT_HEADER_ONLY", "-DHWY_HEADER_ONLY", "-DHWY_COMPILE_ONLY_STATIC", "-DXXH_INLINE_ALL"),
    *(f"-I{folder}" for folder in (GTEST, GTEST / "include", ROOT / "include", ROOT / "src")),
    *("-idirafter", str(DEPENDENCIES / "include")),
]
TESTS = ("floats", "quantize", "random", "sparse", "two_four", "view")
BASE = ("bytes", "error", "execution", "linux")
# These need code that is not built. The linker leaves their symbols open.
LEFT_OUT = "Compress.*:View.*:*.Refuses*"


def compile_together(name: str, flags: str, sources: list[Path]) -> Path:
    unit, result = BUILD / f"{name}.cpp", BUILD / f"{name}.o"
    unit.write_text("".join(f'#include "{os.path.relpath(each, BUILD)}"\n' for each in sources))
    command: list[str | Path] = [
        DEPENDENCIES / "bin" / "ccache",
        COMPILER,
        *flags.split(),
        *FLAGS,
        "-c",
        unit,
    ]
    subprocess.run(
        [*command, "-o", result], check=True, env=os.environ | {"CCACHE_BASEDIR": str(ROOT)}
    )
    return result


def main() -> None:
    BUILD.mkdir(exist_ok=True)
    source = ROOT / "src"
    below = [
        *(source / "base" / f"{name}.cpp" for name in BASE),
        *sorted(source.glob("tensor/*.cpp")),
    ]
    units = [
        (
            "tests",
            "-Og -ffp-contract=off",
            [ROOT / "tests" / "unit" / f"{name}_test.cpp" for name in TESTS],
        ),
        ("kernels", "-O2 -ffp-contract=off", [source / "kernels" / "kernels.cpp"]),
        ("tensor", "-Og", below),
        ("gtest", "-O0", [GTEST / "src" / "gtest-all.cc", GTEST / "src" / "gtest_main.cc"]),
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(lambda unit: compile_together(*unit), units))
    program = BUILD / "kernel_tests"
    link = [COMPILER, "-static", "-Wl,--unresolved-symbols=ignore-all,--no-warnings"]
    subprocess.run([*link, *objects, "-o", program], check=True)
    subprocess.run(
        ["qemu-aarch64", program, "--gtest_brief=1", f"--gtest_filter=-{LEFT_OUT}"], check=True
    )


if __name__ == "__main__":
    main()
