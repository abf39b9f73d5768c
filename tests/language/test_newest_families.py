"""The same, with the configs of the newest transformers and on the newest ONNX Runtime."""

from tests.language.test_families import *  # noqa: F403
