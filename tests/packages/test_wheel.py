"""pip builds the package from a repository, and it works once pip's copy of that is gone."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.packages.conftest import call
from tests.packages.imports import IMPORT_ORDERS, assert_works_beside
from tests.support import real_models
from tests.support.models import is_two_four, load_arrays
from tests.support.programs import ROOT, TENSORFLOW_PYTHON

VERSION = "import sys; print(sys.version_info[:2])"


@pytest.fixture(scope="module")
def programs(repository, tmp_path_factory):
    """The bin folder of a new environment. The machine's Python has the older C++ runtime."""
    folder, own = tmp_path_factory.mktemp("environment"), shutil.which("python3")
    is_alike = call(own, "-c", VERSION) == call(sys.executable, "-c", VERSION)
    has_pip = "None" not in call(
        own, "-c", "import importlib.util as u; print(u.find_spec('ensurepip'))"
    )
    call(own if is_alike and has_pip else sys.executable, "-m", "venv", folder)
    # With the flags of this checkout's build, ccache has every object.
    strict = f"cmake.define.GRAFTWORK_WARNINGS_AS_ERRORS={os.environ.get('CI', 'OFF')}"
    call(
        folder / "bin" / "pip",
        "install",
        f"git+{repository}",
        "--config-settings",
        strict,
        env={"CXX": "c++"},
    )
    return folder / "bin"


def test_the_example_in_the_readme(programs):
    shutil.copy(real_models.minilm("model"), "model.onnx")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    Path("example.py").write_text(example)
    call(programs / "python", "example.py")
    matrices = [
        array for array in load_arrays("deployed.onnx").values() if array.shape == (384, 384)
    ]
    assert len(matrices) == 24
    assert all(array.dtype == "float16" and is_two_four(array, 0) for array in matrices)


def test_the_command_converts_folds_and_runs(programs):
    export = (
        "import keras; keras.Sequential([keras.Input([4]), keras.layers.Dense(2)]).save('m.keras')"
    )
    call(TENSORFLOW_PYTHON, "-c", export, env={"NO_GCE_CHECK": "true"})
    for command in (
        "convert m.keras -o m.onnx",
        "fold m.onnx -o folded.onnx --verify",
        "run m.onnx",
    ):
        call(programs / "graftwork", *command.split(), env={"PATH": "/nonexistent"})
    call(programs / "python", "-c", "import graftwork; graftwork.run('m.keras')")
    package = next(programs.parent.glob("lib/*/site-packages/graftwork"))
    assert (package / "_core.pyi").is_file()
    for binary in (
        package / "bin" / "graftwork",
        package / "bin" / "graftwork-hdf5-worker",
        package / "bin" / "graftwork-onnxruntime-worker",
        *package.glob("_core*.so"),
    ):
        found = re.findall(r"=> (\S+)", call("ldd", binary))
        assert all(path.startswith((str(programs.parent), "/lib", "/usr/lib")) for path in found), (
            found
        )


@pytest.mark.parametrize("is_first", IMPORT_ORDERS)
def test_it_works_beside_tensorflow(programs, is_first):
    (packages,) = TENSORFLOW_PYTHON.parents[1].glob("lib/python3.11/site-packages")
    assert_works_beside(
        programs / "python", ["tensorflow", "onnx", "onnxruntime"], is_first, packages
    )


@pytest.mark.parametrize("is_first", IMPORT_ORDERS)
def test_it_works_beside_pytorch(programs, is_first):
    (packages,) = programs.parent.glob("lib/*/site-packages")
    assert_works_beside(sys.executable, ["torch", "onnx", "onnxruntime"], is_first, packages)


def test_a_saved_model_is_frozen_and_converted_in_memory(programs):
    (packages,) = TENSORFLOW_PYTHON.parents[1].glob("lib/python3.11/site-packages")
    variables = {"PYTHONPATH": str(packages), "NO_GCE_CHECK": "true"}
    call(programs / "python", Path(__file__).with_name("with_tensorflow.py"), env=variables)
