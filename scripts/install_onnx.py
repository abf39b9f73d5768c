"""Build libonnx from onnx's source package, against the protobuf of an installed environment.

conda-forge's libonnx lags behind the files that onnx writes. The result is a static library in a
folder beside the environment.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from install_environment import find_pip

VERSION = "1.24.0"
SHA256 = "71c1e22aaca5228f64475bdc6b0ae95b71156967fcc0a0792df23ec186d46350"

SETTINGS = (
    # Lite messages enter no table of the process, where another copy of onnx would clash with them.
    "-DONNX_USE_LITE_PROTO=ON",
    "-DONNX_USE_PROTOBUF_SHARED_LIBS=ON",
    "-DONNX_ML=ON",
    "-DONNX_USE_UNITY_BUILD=ON",
    "-DCMAKE_UNITY_BUILD_BATCH_SIZE=16",
    "-DCMAKE_BUILD_TYPE=Release",
    # Most of the code fills the table of operators, once. Their documentation would slow that.
    "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG -D__ONNX_NO_DOC_STRINGS -w",
    "-DCMAKE_INSTALL_LIBDIR=lib",
)


def run(*command: str | Path, **variables: str) -> None:
    """Print the command's output only if it fails."""
    result = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if result.returncode != 0:
        sys.stderr.buffer.write(result.stdout)
        sys.exit(f"error: could not build libonnx {VERSION}; the cause is printed above.")


def download(scratch: Path) -> Path:
    requirements = scratch / "requirements.txt"
    requirements.write_text(f"onnx=={VERSION} --hash=sha256:{SHA256}\n")
    # Only the C++ code is used, so the Python that the package asks for does not matter.
    flags = ("--no-deps", "--no-binary", "onnx", "--ignore-requires-python", "--require-hashes")
    run(*find_pip(scratch / "pip"), "download", *flags, "-r", requirements, "--dest", scratch)
    return scratch / f"onnx-{VERSION}.tar.gz"


def build(archive: Path, environment: Path, prefix: Path) -> None:
    tools, scratch = environment / "bin", archive.parent
    cmake, source, objects = tools / "cmake", scratch / f"onnx-{VERSION}", scratch / "build"
    run(cmake, "-E", "chdir", scratch, cmake, "-E", "tar", "xf", archive)
    places = (
        f"-DCMAKE_PREFIX_PATH={environment}",
        f"-DCMAKE_INSTALL_PREFIX={prefix}",
        f"-DCMAKE_MAKE_PROGRAM={tools / 'ninja'}",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={tools / 'ccache'}",
        f"-DONNX_CUSTOM_PROTOC_EXECUTABLE={tools / 'protoc'}",
        f"-DPython3_EXECUTABLE={sys.executable}",
        "-DFETCHCONTENT_FULLY_DISCONNECTED=ON",
    )
    run(cmake, "-S", source, "-B", objects, "-GNinja", *SETTINGS, *places)
    jobs = str(len(os.sched_getaffinity(0)))
    install = ("--build", objects, "--target", "install", "--parallel", jobs)
    run(cmake, *install, CCACHE_BASEDIR=str(environment.parent))
    shutil.copy(source / "LICENSE", prefix)


def install(environment: Path) -> Path:
    """Return the folder that has libonnx, which is built unless it is up to date."""
    environment = environment.absolute()
    prefix = environment.with_name(f"{environment.name}-onnx")
    linked = sorted(
        record.stem
        for package in ("libprotobuf", "libabseil")
        for record in environment.glob(f"conda-meta/{package}-*.json")
    )
    stamp, wanted = prefix / ".installed", repr((VERSION, SETTINGS, linked))
    if stamp.is_file() and stamp.read_text() == wanted:
        return prefix

    print(f"Building libonnx {VERSION} into {prefix}", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    scratch = prefix / "scratch"
    scratch.mkdir(parents=True)
    build(download(scratch), environment, prefix)
    shutil.rmtree(scratch)
    stamp.write_text(wanted)
    return prefix


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    install(parser.parse_args().environment)
