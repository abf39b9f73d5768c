import importlib
import os
from unittest import mock

# Unlike a wheel's, the libraries of this build must be loaded before PyTorch's. Importing the
# package also sets variables, which the tests of the program must not see.
with mock.patch.dict(os.environ):
    importlib.import_module("graftwork")
