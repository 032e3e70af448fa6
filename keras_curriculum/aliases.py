"""Names for the types that Keras and its backends leave open."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Tensor: TypeAlias = Any
"""An array of NumPy or of the Keras backend."""
Nest: TypeAlias = Any
"""A tensor, or tuples and dicts of them."""
Batch: TypeAlias = Any
"""`x`, `(x, y)` or `(x, y, sample_weight)`, each part a `Nest`."""
Data: TypeAlias = Any
"""Anything that `Curriculum` takes as `data`."""
Ops: TypeAlias = Any
"""`numpy` or `keras.ops`, for code that uses only what the two have in common."""
Rows: TypeAlias = np.ndarray
"""Row numbers."""
Fields: TypeAlias = dict[str, Tensor]
"""Named values, each with one entry per example along its first axis."""
Transform: TypeAlias = Callable[..., Any]
"""A user's function of one example or one batch, as `Dataset.map` takes it."""
