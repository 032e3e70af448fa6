"""Arrays as a source: NumPy, memory-mapped, pandas, SciPy sparse, HDF5, or lists."""

import copy
import functools
from typing import Any

import keras
import numpy as np
import pandas as pd
import scipy.sparse

from keras_curriculum.aliases import Data, Nest, Rows
from keras_curriculum.data import fingerprints
from keras_curriculum.data.sources import conversion
from keras_curriculum.data.sources.base import Column, Source, bytes_per_row, spaced_rows
from keras_curriculum.errors import RecordingError

_MAX_WATCHED_BYTES = 2**27


def _indexable(container: Any) -> Any:
    array = conversion.as_array(container)
    if array.dtype == object and array.ndim:
        array = conversion.checked_objects(array, getattr(container, "columns", None))
    if isinstance(container, pd.DataFrame):  # It lies by column, and rows would be slow to gather.
        return np.ascontiguousarray(conversion.standardized(array))
    return array


def _column(leaf: Any, sample: np.ndarray) -> Column:
    if sample.dtype != object or not isinstance(sample.flat[0], np.ndarray):
        return Column(sample.shape[1:], sample.dtype)
    first = Column((None, *sample[0].shape[1:]), sample[0].dtype)
    return functools.reduce(Column.widened, {row.shape for row in leaf}, first)


class Arrays(Source):
    """Reads rows in place. Only a DataFrame is copied, once, as `fit` would copy it."""

    _kept_sparse: tuple[int, ...] = ()

    def __init__(self, data: Data) -> None:
        self._data = data
        self._containers: list[Any] = []
        arrays = conversion.map_containers(self._convert, data)
        self._leaves = keras.tree.flatten(arrays)
        lengths = [leaf.shape[0] if leaf.shape else None for leaf in self._leaves]
        if len(set(lengths)) != 1 or not lengths[0]:
            raise ValueError(
                "`data` must be `(x, y)` or `(x, y, sample_weight)`: arrays with one row per "
                f"example, and at least one example. Received: arrays of lengths {lengths}"
            )
        self.num_examples, self.columns = lengths[0], arrays
        sample = self.fetch(spaced_rows(self.num_examples, 16))
        self.columns = keras.tree.map_structure(_column, arrays, sample)
        self.bytes_per_example = bytes_per_row(sample)
        self.from_series = conversion.map_containers(lambda c: isinstance(c, pd.Series), data)
        if isinstance(arrays, tuple) and len(arrays) > 1:
            self.targets = arrays[1]
        self._target_digest = self._digest_targets()

    def _convert(self, container: Any) -> Any:
        self._containers.append(container)
        return _indexable(container)

    def fetch(self, rows: Rows) -> Nest:
        leaves = [
            conversion.sparse_rows(leaf, rows)
            if number in self._kept_sparse
            else conversion.standardized(conversion.take_rows(leaf, rows))
            for number, leaf in enumerate(self._leaves)
        ]
        return keras.tree.pack_sequence_as(self.columns, leaves)

    def with_sparse_inputs(self) -> Source:
        x = self.columns[0] if isinstance(self.columns, tuple) else self.columns
        inputs = self._leaves[: len(keras.tree.flatten(x))]
        if not any(map(scipy.sparse.issparse, inputs)) or self._kept_sparse:
            return self
        twin = copy.copy(self)
        twin._kept_sparse = tuple(np.flatnonzero(list(map(scipy.sparse.issparse, inputs))))
        twin.bytes_per_example = bytes_per_row(twin.fetch(spaced_rows(self.num_examples, 16)))
        return twin

    def default_ids(self) -> pd.Index | None:
        """A table's index names its rows, so it serves as the ids."""
        tables = [t for t in self._containers if isinstance(t, pd.DataFrame | pd.Series)]
        named = [t.index for t in tables if not t.index.equals(pd.RangeIndex(len(t)))]
        if any(not index.equals(named[0]) for index in named):
            raise ValueError(
                "The tables in `data` have different indexes, so no index names an example. `fit` "
                "pairs their rows by position: if that is right, pass one index as `ids=`; if "
                "not, align them, as in `y.loc[x.index]`."
            )
        return named[0] if named else None

    def _digest_targets(self) -> str:
        arrays = [leaf for leaf in keras.tree.flatten(self.targets) if type(leaf) is np.ndarray]
        small = [a for a in arrays if a.nbytes <= _MAX_WATCHED_BYTES and a.dtype != object]
        return fingerprints.digest([fingerprints.halves_of(small)] if small else [])

    def require_unchanged(self) -> None:
        if self._digest_targets() != self._target_digest:
            raise RecordingError(
                "The labels have changed since this callback was made, and one record cannot hold "
                "both the old and the new. Make a new callback for the changed data."
            )

    def describe_nan(self, row: int) -> str:
        for table in self._containers:
            if isinstance(table, pd.DataFrame) and (gaps := table.iloc[row].isna()).any():
                return f"column {gaps.idxmax()!r}"
        return super().describe_nan(row)
