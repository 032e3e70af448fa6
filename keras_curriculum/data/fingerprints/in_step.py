"""The fingerprints that rows have when they arrive in the training step."""

import keras
import numpy as np

from keras_curriculum.aliases import Nest
from keras_curriculum.data import batches, fingerprints


def _cast_as_backend(leaf: np.ndarray) -> np.ndarray:
    """On JAX and PyTorch, 64-bit integers may be cut to 32 bits on their way into the step."""
    if not fingerprints.has_wide_integers(leaf):
        return leaf
    arrived = keras.ops.convert_to_tensor(np.zeros(1, leaf.dtype))
    return leaf.astype(keras.backend.standardize_dtype(arrived.dtype), copy=False)


def fingerprints_in_step(x: Nest, y: Nest, *, short: bool = False) -> np.ndarray:
    parts = ([_cast_as_backend(batches.dense(a)) for a in batches.leaves_of(p)] for p in (x, y))
    return fingerprints.joined(fingerprints.halves_of(*parts, short=short))
