"""The fingerprints that rows have when they arrive in the training step."""

from typing import Any

import keras
import numpy as np
import scipy.sparse

from keras_curriculum.aliases import Nest
from keras_curriculum.data import batches, fingerprints


def _cast_as_backend(leaf: np.ndarray) -> np.ndarray:
    """On JAX and PyTorch, 64-bit integers may be cut to 32 bits on their way into the step."""
    if not fingerprints.has_wide_integers(leaf):
        return leaf
    arrived = keras.ops.convert_to_tensor(np.zeros(1, leaf.dtype))
    return leaf.astype(keras.backend.standardize_dtype(arrived.dtype), copy=False)


def _on_host(leaf: Any) -> Any:
    """A sparse matrix of any library stays sparse."""
    kind, shape = type(leaf).__name__, tuple(leaf.shape)
    if kind in ("SparseTensor", "BCOO") and len(shape) == 2:
        values = np.asarray(leaf.data if kind == "BCOO" else leaf.values)
        return scipy.sparse.coo_array((values, tuple(np.asarray(leaf.indices).T)), shape)
    return leaf if scipy.sparse.issparse(leaf) else batches.dense(leaf)


def fingerprints_in_step(x: Nest, y: Nest, *, short: bool = False) -> np.ndarray:
    parts = ([_cast_as_backend(_on_host(a)) for a in batches.leaves_of(p)] for p in (x, y))
    return fingerprints.joined(fingerprints.halves_of(*parts, short=short))
