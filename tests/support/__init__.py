"""Helpers that the tests and the benchmarks share. Importing them turns telemetry off."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["POLYGRAPHY_AUTOINSTALL_DEPS"] = "0"
