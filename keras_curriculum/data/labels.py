"""Reading classes off the targets, before any model has seen them."""

from typing import Any

import numpy as np

from keras_curriculum.aliases import Batch, Nest
from keras_curriculum.data.batches import leaves_of, map_leaves


def class_labels(y: Any) -> np.ndarray | None:
    """Each example's class, from sparse or one-hot targets; None if these are not classes.

    An example without a label gets -1.
    """
    if not isinstance(y, np.ndarray) or y.ndim > 2 or y.dtype.kind not in "biuf":
        return None
    if y.ndim == 2 and y.shape[1] > 1:
        totals = y.sum(axis=1, dtype="float64")
        is_one_hot = y.min() >= 0 and np.allclose(totals[totals != 0], 1, atol=1e-3)
        return np.where(totals == 0, -1, y.argmax(axis=1)).astype("int32") if is_one_hot else None
    y = y.ravel()
    if y.dtype.kind == "f" and not (np.isfinite(y).all() and np.array_equal(y, np.round(y))):
        return None
    return np.maximum(y.astype("int32"), -1) if y.max() < 2**24 else None


def small_labels(block: Batch) -> Nest:
    """A copy of a block's targets if each is one number, so that all can be kept; else None."""
    y = block[1] if isinstance(block, tuple) and len(block) > 1 else None
    is_small = all(leaf.size == len(leaf) and leaf.dtype != object for leaf in leaves_of(y))
    return map_leaves(np.array, y) if is_small else None


def is_grouped(labels: np.ndarray) -> bool:
    """Whether neighbours share a class far more often than in shuffled data."""
    chance = np.sum((np.bincount(labels + 1) / len(labels)) ** 2)
    return bool(np.mean(labels[1:] == labels[:-1]) - chance > 0.2 * (1 - chance))
