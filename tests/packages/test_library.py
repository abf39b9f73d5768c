"""Other C++ projects use the library."""

import os
from pathlib import Path

import numpy as np

from tests.packages.conftest import call
from tests.support.models import linear, load_arrays, normal, pruned, save
from tests.support.programs import BUILD, ROOT

TOOLS = ROOT / ".deps" / "build" / "bin"


# Compiles from one folder below the fetched sources, as this checkout does, so that ccache has
# every object.
LAUNCHER = f"""#!/bin/bash
for word; do
  [[ $previous == -o || $previous == -MF ]] && word=$PWD/$word
  words+=("$word") previous=$word
done
cd _deps/graftwork-src/build && CCACHE_BASEDIR=$(dirname "$PWD") exec {TOOLS}/ccache "${{words[@]}}"
"""


def build_and_run_consumer(*settings):
    source, ninja = Path(__file__).parent / "consumer", f"-DCMAKE_MAKE_PROGRAM={TOOLS / 'ninja'}"
    call(TOOLS / "cmake", "-S", source, "-B", "build", "-GNinja", ninja, *settings)
    call(TOOLS / "cmake", "--build", "build", "--parallel", len(os.sched_getaffinity(0)))
    save(linear(normal(16, 8)))
    assert call("build/consumer") == "y\n"
    np.testing.assert_array_equal(load_arrays("pruned.onnx")["w"], pruned(normal(16, 8), 0))
    assert str(ROOT) not in call("ldd", "build/consumer")


def test_find_package_after_the_installation_has_moved():
    call(TOOLS / "cmake", "--install", BUILD, "--prefix", Path("first").resolve())
    prefix = Path("first").rename("moved").resolve()
    build_and_run_consumer(f"-DCMAKE_PREFIX_PATH={prefix}")
    call(prefix / "bin" / "graftwork", "fold", "model.onnx", "-o", "folded.onnx", "--verify")
    assert str(ROOT) not in call("ldd", prefix / "bin" / "graftwork")


def test_fetch_content(repository):
    launcher = Path("launcher").resolve()
    launcher.write_text(LAUNCHER)
    launcher.chmod(0o755)
    build_and_run_consumer(
        f"-DGRAFTWORK_URL={repository}",
        f"-DGRAFTWORK_WARNINGS_AS_ERRORS={os.environ.get('CI', 'OFF')}",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={launcher}",
        "-DCMAKE_CXX_FLAGS=-O2 -DNDEBUG",
    )
