import os
import signal
import warnings

import pytest

from tests.support.real_models import UnavailableError

# Before any test imports ONNX Runtime or a Hugging Face client.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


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
