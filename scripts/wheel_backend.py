"""The build backend: scikit-build-core, with the C++ dependencies installed and bundled."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import install_onnx
import portable_libraries
from scikit_build_core import build
from scikit_build_core.build import (  # noqa: F401
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

ROOT = Path(__file__).resolve().parent.parent
PREFIX = ROOT / ".deps" / "build"

# What the build runs, and what the user's machine or Python provides.
NOT_BUNDLED = ("cmake", "ninja", "ccache", "gtest", "benchmark", "onnxruntime", "python")


def run_tool(*words: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *words], check=True)


def copy_licences(target: Path, onnx: Path) -> None:
    (target / "onnx").mkdir(parents=True)
    shutil.copy(onnx / "LICENSE", target / "onnx")
    for record in sorted(PREFIX.glob("conda-meta/*.json")):
        package = json.loads(record.read_text(encoding="utf-8"))
        texts = Path(package.get("extracted_package_dir") or "") / "info" / "licenses"
        if texts.is_dir() and not package["name"].startswith(NOT_BUNDLED):
            shutil.copytree(texts, target / package["name"])


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    installer = ROOT / "scripts" / "install_environment.py"
    subprocess.run([sys.executable, installer, ROOT / "environment.yml", PREFIX], check=True)
    with tempfile.TemporaryDirectory() as temporary:
        libraries, extras, raw, repaired = (
            Path(temporary) / name for name in ("libraries", "extras", "raw", "repaired")
        )
        portable_libraries.prepare(PREFIX / "lib", libraries)
        (extras / "lib").mkdir(parents=True)
        shutil.copy(PREFIX / "lib" / "libopenblas.so.0", extras / "lib")
        copy_licences(extras / "licenses", install_onnx.install(PREFIX))

        os.environ.setdefault("CMAKE_EXECUTABLE", str(PREFIX / "bin" / "cmake"))
        os.environ.setdefault("CCACHE_BASEDIR", str(ROOT))
        settings = {
            "cmake.define.CMAKE_CXX_COMPILER_LAUNCHER": str(PREFIX / "bin" / "ccache"),
            "cmake.define.GRAFTWORK_WHEEL_FILES": str(extras),
            **(config_settings or {}),
        }
        name = build.build_wheel(str(raw), settings, metadata_directory)
        os.environ["AUDITWHEEL_LD_LIBRARY_PATH"] = str(libraries)
        run_tool("auditwheel", "repair", "--wheel-dir", repaired, raw / name)
        (wheel,) = repaired.iterdir()
        run_tool("wheel", "unpack", "--dest", raw, wheel)
        (unpacked,) = (path for path in raw.iterdir() if path.is_dir())
        portable_libraries.isolate(unpacked)
        run_tool("wheel", "pack", "--dest-dir", wheel_directory, unpacked)
        return wheel.name
