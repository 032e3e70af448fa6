"""Two numbers per row that tell whether a batch is the one that was planned.

Ids cannot ride in a Keras batch, so recorded rows are joined to the plan by position. The selector
and the training step each compute these numbers, and a difference means that the join is wrong.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

_VALUES_PER_ROW = 32
_NOT_DENSE = ("Ragged", "Sparse", "BCOO")


def signature(leaves: Sequence[Any], num_rows: Any, ops: Any) -> Any:
    """A weighted sum of evenly spaced values of each row. `ops` is shaped like `keras.ops`."""
    total = None
    for leaf in leaves:
        if leaf is None or any(kind in type(leaf).__name__ for kind in _NOT_DENSE):
            continue
        if getattr(leaf.dtype, "name", "") == "string":
            import tensorflow as tf

            leaf = tf.strings.to_hash_bucket_fast(leaf, 1009)
        part = _weighted_sum(leaf, num_rows, ops) if len(leaf.shape) > 1 else _positive(leaf, ops)
        total = part if total is None else total + part
    return ops.zeros((num_rows,)) if total is None else total


def _positive(values: Any, ops: Any) -> Any:
    """No term is negative, so rounding stays relative; the offset tells -1 from 1."""
    return ops.abs(ops.cast(values, "float32") + 0.37)


def _weighted_sum(leaf: Any, num_rows: Any, ops: Any) -> Any:
    width: Any = 1
    for axis, size in enumerate(leaf.shape[1:], start=1):
        width = width * (ops.shape(leaf)[axis] if size is None else size)
    stride = width // _VALUES_PER_ROW + 1
    flat = leaf if len(leaf.shape) == 2 else ops.reshape(leaf, (num_rows, width))
    weights = 1 + 0.173 * ops.cast(ops.arange((width + stride - 1) // stride), "float32")
    return ops.sum(_positive(flat[:, ::stride], ops) * weights, axis=1)


def agree(seen: np.ndarray, sent: np.ndarray) -> bool:
    """Whether the step saw the rows that were sent, allowing for rounding between devices."""
    sent = sent[: len(seen)]
    if seen.shape != sent.shape:
        return False
    differ = seen != sent
    return bool(np.allclose(seen[differ], sent[differ], rtol=4e-6, atol=0, equal_nan=True))
