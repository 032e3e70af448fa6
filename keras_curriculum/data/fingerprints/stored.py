"""Sparse rows, and rows of different lengths, as only the values that they hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_curriculum.aliases import Tensor


@dataclass(frozen=True)
class StoredValues:
    """A matrix that is zero but for `values`. It has the fingerprints of the dense matrix."""

    values: Tensor
    rows: Tensor
    columns: Tensor
    num_rows: Any


def of_sparse(matrix: Any) -> StoredValues:
    entries = matrix.tocoo()
    return StoredValues(entries.data, entries.row, entries.col.astype("int32"), matrix.shape[0])


def of_sequences(sequences: np.ndarray) -> StoredValues | None:
    """None if they differ along a later axis, where padding moves their values."""
    if len({row.shape[1:] for row in sequences}) > 1:
        return None
    sizes = np.array([row.size for row in sequences])
    rows = np.repeat(np.arange(len(sizes)), sizes)
    columns = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[rows]
    values = np.concatenate(sequences, axis=None, dtype=sequences[0].dtype, casting="unsafe")
    return StoredValues(values, rows, columns.astype("int32"), len(sizes))
