"""Random valid graphs, on which ONNX Runtime judges every command that rewrites a model."""

import tests.support  # noqa: F401  Turns telemetry off.
