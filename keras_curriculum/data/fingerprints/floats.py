"""Rounding to `float32` in a way that is the same in every thread."""

import numpy as np

_SMALLEST_NORMAL, _SMALLEST = 2.0**-126, 2.0**-149


def as_float32(values: np.ndarray) -> np.ndarray:
    """TensorFlow's threads round the tiniest floats to 0, which would change their fingerprints."""
    try:
        with np.errstate(under="raise" if values.dtype == "float64" else "ignore", over="ignore"):
            return values.astype("float32", copy=False)
    except FloatingPointError:
        is_tiny = np.abs(values) < _SMALLEST_NORMAL
        with np.errstate(under="ignore", over="ignore"):
            rounded = values.astype("float32")
        magnitudes = np.rint(np.abs(values[is_tiny]) / _SMALLEST).astype("uint32")
        rounded.view("uint32")[is_tiny] |= magnitudes  # The sign is there already.
        return rounded
