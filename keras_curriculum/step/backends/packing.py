"""Named fields as one matrix of 32-bit words, since each separate output of a step costs time."""

import math
from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from keras_curriculum.aliases import Fields, Tensor


class Packer:
    """Floats travel as their bits, so every value comes back exactly.

    Args:
        bitcast: The backend's function that reads a tensor's bits as another dtype.
        dtype: Of the words.
    """

    def __init__(self, bitcast: Callable[[Tensor, str], Tensor], dtype: str) -> None:
        self._bitcast, self._dtype = bitcast, dtype
        self._layout: dict[str, tuple[str, tuple[int, ...]]] = {}

    def pack(self, fields: Fields) -> Tensor:
        columns = []
        for name, values in fields.items():
            dtype, shape = keras.backend.standardize_dtype(values.dtype), tuple(values.shape[1:])
            self._layout[name] = dtype, shape
            is_float = "float" in dtype
            words = (
                self._bitcast(ops.cast(values, "float32"), self._dtype)
                if is_float
                else ops.cast(values, self._dtype)
            )
            columns.append(words if len(shape) == 1 else ops.reshape(words, (-1, math.prod(shape))))
        return ops.concatenate(columns, axis=1)

    def unpack(self, table: np.ndarray) -> Fields:
        fields, start = {}, 0
        by_column = np.asfortranarray(table.view("int32"))  # Reducing a short last axis is slow.
        for name, (dtype, shape) in self._layout.items():
            words = by_column[:, start : start + math.prod(shape)].reshape(len(table), *shape)
            fields[name] = (
                words.view("float32")
                if "float" in dtype
                else words != 0
                if dtype == "bool"
                else words
            )
            start += math.prod(shape)
        return fields
