import importlib.util
import os
import signal
import warnings
from unittest import mock

import pytest

from tests.support.child import Child
from tests.support.real_models import UnavailableError

# Before any test imports ONNX Runtime or a Hugging Face client.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
if "PYTEST_XDIST_WORKER" in os.environ:  # Each core already has a worker.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# Unlike a wheel's, the libraries of this build must be loaded before PyTorch's. Importing the
# package also sets variables, which the tests of the program must not see.
if importlib.util.find_spec("torch") and importlib.util.find_spec("graftwork"):
    with mock.patch.dict(os.environ):
        importlib.import_module("graftwork")


def pytest_configure():
    """A shell's background job ignores Ctrl-C, as do its children, and tests must send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test that needs a download is skipped without a network, but never in CI."""
    try:
        return (yield)
    except UnavailableError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings.filterwarnings("ignore", "invalid value encountered in cast")


@pytest.fixture(scope="session")
def tensorrt():
    """TensorRT-RTX's own parser and builder, with nothing of Graftwork's around them."""
    child = Child("tests.support.tensorrt_host")
    yield child
    child.close()
