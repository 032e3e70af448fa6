"""Arrays as a source: NumPy, memory-mapped, pandas, SciPy sparse or HDF5. None is copied whole."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd
import scipy.sparse
import tensorflow as tf

from keras_curriculum.data.source import BLOCK_BYTES, RandomAccessSource, digest, spaced_rows
from keras_curriculum.errors import RecordingError

_MAX_DIGESTED_BYTES = 2**27


def nest_of_arrays(value: Any) -> Any:
    """Turns lists of arrays into tuples, as tf.data needs, and lists of values into arrays."""
    if isinstance(value, Mapping):
        return {key: nest_of_arrays(part) for key, part in value.items()}
    if isinstance(value, list | tuple) and value:
        first = value[0]
        is_array = getattr(first, "ndim", 0) > 0
        if isinstance(value, tuple) or isinstance(first, Mapping) or is_array:
            return tuple(nest_of_arrays(part) for part in value if part is not None)
        return np.array(value, dtype=object if isinstance(first, str | bytes) else None)
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_numpy()
    if scipy.sparse.issparse(value):
        return value.tocsr()
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        raise ValueError(
            f"A {type(value).__name__} cannot be indexed by row. Pad it to a dense array, or "
            "make it in `batch_transform`."
        )
    on_disk = hasattr(value, "shape") and hasattr(value, "chunks")  # HDF5 and its kin.
    if isinstance(value, np.ndarray) or on_disk:
        return value
    return keras.ops.convert_to_numpy(value) if keras.ops.is_tensor(value) else np.asarray(value)


def standardized(array: np.ndarray) -> np.ndarray:
    """Gives the dtypes that `fit` would: floats as `floatx`, and text as objects."""
    if array.dtype.kind in "US":
        return array.astype(object)
    if array.dtype == object and array.size and not isinstance(array.flat[0], str | bytes):
        return array.astype(keras.config.floatx())
    return array.astype(keras.config.floatx()) if array.dtype == "float64" else array


def _take(array: Any, rows: np.ndarray) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return np.asarray(array[rows])
    if scipy.sparse.issparse(array):
        return array[rows].toarray()
    distinct, back = np.unique(rows, return_inverse=True)  # HDF5 reads in rising order only.
    return np.asarray(array[distinct])[back]


def _check_objects(array: np.ndarray) -> None:
    kind = pd.api.types.infer_dtype(array.ravel(), skipna=False)
    if kind in ("string", "bytes"):
        return
    for position, value in enumerate(array.flat):
        if np.ndim(value) or isinstance(value, str) != isinstance(array.flat[0], str):
            row = position // (array.size // len(array))
            raise ValueError(
                "An array in `data` must hold only numbers or only text, but row "
                f"{row} holds {value!r:.60}. Fill in missing values, pad sequences to one length, "
                "and pass columns of different kinds as a dict of arrays."
            )


class Arrays(RandomAccessSource):
    def __init__(self, data: Any) -> None:
        structure = nest_of_arrays(data)
        self._leaves = tf.nest.flatten(structure)
        lengths = [leaf.shape[0] if leaf.shape else None for leaf in self._leaves]
        if len(set(lengths)) != 1 or not lengths[0]:
            raise ValueError(
                "`data` must be `(x, y)` or `(x, y, sample_weight)`: arrays with one row per "
                f"example, and at least one example. Received: arrays of lengths {lengths}"
            )
        self.num_examples = lengths[0]
        for leaf in self._leaves:
            if leaf.dtype == object:
                _check_objects(leaf)
        self.describe(structure, self.fetch(np.arange(1)))
        sample_size = min(1024, 1 + BLOCK_BYTES // self.bytes_per_example)
        sample = self.fetch(spaced_rows(self.num_examples, sample_size))
        self.describe(structure, sample)
        if isinstance(structure, tuple) and len(structure) > 1:
            self.targets = structure[1]
        narrow = [leaf for leaf in self._leaves if leaf.ndim == 1 and leaf.dtype != object]
        wide = [leaf for leaf in self._small_targets() if leaf.ndim > 1]
        self.fingerprint = digest([np.array(lengths), *sample, *map(np.asarray, narrow), *wide])
        self._target_digest = digest(self._small_targets())
        self.ids = _pandas_index(data)

    def _small_targets(self) -> list[np.ndarray]:
        arrays = [leaf for leaf in tf.nest.flatten(self.targets) if isinstance(leaf, np.ndarray)]
        return [a for a in arrays if a.ndim <= 2 and a.nbytes <= _MAX_DIGESTED_BYTES]

    def require_unchanged(self) -> None:
        if digest(self._small_targets()) != self._target_digest:
            raise RecordingError(
                "The labels have changed since this callback was made, and one record cannot hold "
                "both the old and the new. Make a new callback for the changed data."
            )

    def fetch(self, rows: np.ndarray) -> list[np.ndarray]:
        return [standardized(_take(leaf, rows)) for leaf in self._leaves]


def _pandas_index(data: Any) -> pd.Index | None:
    """A table's index names its rows, so it serves as the ids."""
    tables = [t for t in tf.nest.flatten(data) if isinstance(t, pd.DataFrame | pd.Series)]
    for index in (table.index for table in tables):
        # Repeated integers go on to be refused: row numbers in their place would join wrongly.
        usable = index.inferred_type == "integer" or (
            index.inferred_type == "string" and index.is_unique
        )
        if usable and not index.equals(pd.RangeIndex(len(index))):
            return index
    return None
