"""From the containers that users have to arrays that can be indexed by row."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd
import scipy.sparse

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data.fingerprints.floats import as_float32
from keras_curriculum.data.padding import as_objects
from keras_curriculum.host import on_host


def map_containers(function: Callable[[Any], Any], value: Any) -> Nest:
    """Applies `function` to each array or list of values. Lists of arrays become tuples."""
    if isinstance(value, Mapping):
        return {key: map_containers(function, part) for key, part in value.items()}
    if isinstance(value, list | tuple) and value and _holds_parts(value):
        return tuple(map_containers(function, part) for part in value if part is not None)
    return function(value)


def _holds_parts(values: list[Any] | tuple[Any, ...]) -> bool:
    """Whether these are a model's several inputs, and not the examples of one."""
    if isinstance(values, tuple) or isinstance(values[0], Mapping):
        return True
    is_array = getattr(values[0], "ndim", 0) > 0
    return is_array and len({value.shape[0] for value in values if value is not None}) == 1


def as_array(value: Any) -> Any:
    """A NumPy array, or a sparse or on-disk one as it is."""
    if isinstance(value, str | bytes):  # NumPy's own text types would drop trailing NULs.
        return np.array(value, object)
    if isinstance(value, list) and value:
        if isinstance(value[0], str | bytes):
            return np.array(value, object)
        if np.ndim(value[0]) and len({np.shape(row) for row in value}) > 1:
            return as_objects(value)
        return np.array(value, object if np.asarray(value[0]).dtype.kind in "US" else None)
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_numpy()
    if scipy.sparse.issparse(value):
        return value.tocsr()
    if type(value).__name__ in ("RaggedTensor", "SparseTensor"):
        raise ValueError(
            f"A {type(value).__name__} cannot be indexed by row. Pad it to a dense array, or "
            "make it in `batch_transform`."
        )
    on_disk = hasattr(value, "shape") and hasattr(value, "chunks")  # HDF5 and its kin.
    if isinstance(value, np.ndarray) or (on_disk and hasattr(value, "dtype")):
        return value
    return (
        keras.ops.convert_to_numpy(value)
        if keras.ops.is_tensor(value)
        else np.asarray(on_host(value))
    )


def standardized(array: np.ndarray) -> np.ndarray:
    """Gives the dtypes that `fit` would: floats as `floatx`, and text as objects."""
    if array.dtype.kind in "US":
        return array.astype(object)
    holds_numbers = array.dtype == object and array.size and _is_number(array.flat[0])
    if holds_numbers or array.dtype in ("float32", "float64"):
        floatx = keras.config.floatx()
        return as_float32(array) if floatx == "float32" else array.astype(floatx, copy=False)
    return array


def _is_number(value: Any) -> bool:
    return not isinstance(value, str | bytes | np.ndarray)


def take_rows(array: Any, rows: Rows) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return np.asarray(array[rows])
    if scipy.sparse.issparse(array):
        return array[rows].toarray()
    distinct, back = np.unique(rows, return_inverse=True)  # HDF5 reads in rising order only.
    return np.asarray(array[distinct])[back]


def sparse_rows(matrix: Any, rows: Rows) -> Any:
    taken = matrix[rows]
    taken.sum_duplicates()
    taken.data = standardized(taken.data)
    return taken


def checked_objects(array: np.ndarray, column_names: Any = None) -> np.ndarray:
    """An object array that holds only text, only numbers, or a sequence in each row."""
    if pd.api.types.infer_dtype(array.ravel(), skipna=False) in ("string", "bytes"):
        return array
    if array.ndim == 1 and all(isinstance(row, list | tuple | np.ndarray) for row in array):
        rows = [
            standardized(as_array(list(row) if isinstance(row, tuple) else row)) for row in array
        ]
        dtype = np.result_type(*{row.dtype for row in rows if row.size} or {np.dtype("int32")})
        return as_objects([standardized(row.astype(dtype, copy=False)) for row in rows])
    is_text = np.frompyfunc(lambda value: isinstance(value, str | bytes), 1, 1)(array).astype(bool)
    is_unfit = np.frompyfunc(lambda value: value is pd.NA or np.ndim(value) > 0, 1, 1)(array)
    faulty = np.argwhere(is_unfit.astype(bool) | (is_text != (is_text.mean() >= 0.5)))
    if not len(faulty):
        return array
    place = tuple(faulty[0])
    is_named = column_names is not None and len(place) == 2
    raise ValueError(
        f"An array in `data` must hold only numbers or only text, but row {place[0]} holds "
        f"{array[place]!r:.60}{f' in column {column_names[place[1]]!r}' if is_named else ''}. Fill "
        "in or drop missing values (`fillna`, `dropna`), and pass columns of different kinds as a "
        "dict of arrays."
    )
