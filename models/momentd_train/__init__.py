"""Trains and exports model bundles for momentd."""

import os

# Recent ONNX Runtime builds report to their maker unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# NumPy's products here are tiny: threads slow them, and change the order of their sums.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
