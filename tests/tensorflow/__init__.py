"""Tests whose oracle is TensorFlow. They run in tests/environments/tensorflow.yml."""

import os

os.environ["NO_GCE_CHECK"] = "true"
