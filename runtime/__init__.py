"""Rows, turned into verdicts: forests, networks, the cascade, and the bundles that carry them."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports to its maker unless this is set before its import
