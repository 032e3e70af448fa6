"""Shuffling and sorting millions of rows, overall and within their classes.

At that size, jumping around in memory costs more than NumPy's sort of plain integers. So a row
rides in the low bits of its key, and the keys are sorted.
"""

import numpy as np

from keras_curriculum.record.epoch import compact

CACHED_ROWS = 2**20  # Up to here an ordinary shuffle stays in the cache, and is as fast.


def shuffled(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`rng.permutation` for an array of row numbers."""
    if len(rows) <= CACHED_ROWS:
        return rng.permutation(rows)
    keys = rng.integers(2**64, size=len(rows), dtype="uint64").view("int64")
    return _sorted_by(keys, rows, int(rows.max()).bit_length())


def rising_order(keys: np.ndarray) -> np.ndarray:
    """A stable `np.argsort` for keys without NaN. NumPy's fast one breaks ties by the processor.

    >>> rising_order(np.array([0.0, -2, np.inf, -0.0, -3], "float32")).tolist()
    [4, 1, 0, 3, 2]
    """
    with np.errstate(over="ignore"):
        bits = np.add(keys, 0, dtype="float32").view("int32")  # The sum turns -0 into 0.
    np.bitwise_xor(bits, 0x7FFFFFFF, out=bits, where=bits < 0)  # They now rise as the floats do.
    order = _stable_order(bits)
    if keys.dtype == "float32":
        return order
    return order.take(np.argsort(keys.take(order), kind="stable"))  # Quick, as they nearly rise.


def standing_in_class(order: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Groups ordered rows by class, and gives for each the share of its class that precedes it.

    >>> [a.tolist() for a in standing_in_class(np.array([2, 1, 0]), np.array([0, 1, 0]))]
    [[2, 0, 1], [0.0, 0.5, 0.0]]
    """
    classes = compact(labels.astype("int32") + 1).take(order)
    sizes = np.bincount(classes).astype("int32")
    standing = np.arange(len(order), dtype="float64")
    standing -= np.repeat(np.cumsum(sizes, dtype="int32") - sizes, sizes)
    standing /= np.repeat(sizes, sizes)
    return order.take(_stable_order(classes)), standing


def _stable_order(integers: np.ndarray) -> np.ndarray:
    return _sorted_by(integers.astype("int64"), np.arange(len(integers), dtype="uint32"), 32)


def _sorted_by(keys: np.ndarray, rows: np.ndarray, row_bits: int) -> np.ndarray:
    """Overwrites `keys`, of which the highest `row_bits` bits are lost."""
    keys <<= row_bits
    keys |= rows
    keys.sort()
    keys &= 2**row_bits - 1
    return keys
