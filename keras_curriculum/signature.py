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
        width: Any = 1
        for axis, size in enumerate(leaf.shape[1:], start=1):
            width = width * (ops.shape(leaf)[axis] if size is None else size)
        stride = width // _VALUES_PER_ROW + 1
        sample = ops.cast(ops.reshape(leaf, (num_rows, width))[:, ::stride], "float32")
        weights = 1 + 0.173 * ops.cast(ops.arange((width + stride - 1) // stride), "float32")
        # No term is negative, so rounding stays relative; the offset tells -1 from 1.
        part = ops.sum(ops.abs(sample + 0.37) * weights, axis=1)
        total = part if total is None else total + part
    return ops.zeros((num_rows,)) if total is None else total


def agree(seen: np.ndarray, sent: np.ndarray) -> bool:
    """Whether the step saw the rows that were sent, allowing for rounding between devices."""
    sent = sent[: len(seen)]
    if seen.shape != sent.shape:
        return False
    differ = seen != sent
    return bool(np.allclose(seen[differ], sent[differ], rtol=4e-6, atol=0, equal_nan=True))
