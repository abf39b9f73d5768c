"""Tests whose oracle is TensorFlow. They run on the Python of environment.yml in this folder."""

import os

os.environ["NO_GCE_CHECK"] = "true"
