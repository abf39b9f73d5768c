import contextlib
import importlib

# The package must be loaded before PyTorch. The tests of the program run without it.
with contextlib.suppress(ImportError):
    importlib.import_module("tests.python.conftest")
