"""How the named values of an epoch are kept (docs/format.md).

A field needs no entry here. Any that a task measures is stored by its type.
"""

import numpy as np

LASTING = {"labels": np.int16(-1), "sample_weights": np.float32(1)}
"""Facts about the examples, and their values until seen. An epoch holds one only if it changed."""

_STEP_NAMES = {"label": "labels", "sample_weight": "sample_weights"}


def stored_name(name: str) -> str:
    return _STEP_NAMES.get(name, name)


def missing(size: int, dtype: str) -> np.ndarray:
    """A field in which no example was observed: NaN, or -1 for whole numbers."""
    return np.full(size, np.nan if dtype == "float32" else -1, dtype)


def compact(values: np.ndarray) -> np.ndarray:
    """Whole numbers in two bytes where they fit. Signed, so that differences do not wrap."""
    return values.astype("int16" if values.max(initial=0) < 2**15 else "int32")


def as_stored(name: str, values: np.ndarray) -> np.ndarray:
    if name == "weight":  # Three digits of the plan's weight are plenty.
        return values.astype("float16")
    return compact(values) if values.dtype.kind == "i" else values
