"""Sorting millions of rows, overall and within their classes."""

import numpy as np

from keras_curriculum.dynamics.epoch import compact


def rising_order(keys: np.ndarray) -> np.ndarray:
    """`np.argsort` for keys without NaN. For float32 it is stable, and several times faster.

    >>> rising_order(np.array([0.0, -2, np.inf, -0.0, -3], "float32")).tolist()
    [4, 1, 0, 3, 2]
    """
    if keys.dtype != "float32":
        return np.argsort(keys)
    bits = (keys + np.float32(0)).view("int32")  # The sum turns -0 into 0.
    bits ^= (bits >> 31) & 0x7FFFFFFF  # These integers now rise as the floats do.
    keys_and_rows = bits.astype("int64") << 32
    keys_and_rows |= np.arange(len(keys))
    keys_and_rows.sort()
    return np.bitwise_and(keys_and_rows, 0xFFFFFFFF, out=keys_and_rows)


def standing_in_class(order: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Groups ordered rows by class, and gives for each the share of its class that precedes it.

    >>> [a.tolist() for a in standing_in_class(np.array([2, 1, 0]), np.array([0, 1, 0]))]
    [[2, 0, 1], [0.0, 0.5, 0.0]]
    """
    classes = compact(labels.astype("int32") + 1)[order]
    sizes = np.bincount(classes)
    places = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return order[rising_order(classes.astype("float32"))], places / np.repeat(sizes, sizes)
