"""Reads, infers, stitches and writes. Runs in its own environment and never imports QGIS."""

import os

# ONNX Runtime reads this as it loads, which is before its own switch can be called.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
