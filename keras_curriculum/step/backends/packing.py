"""Named fields as one `int32` matrix, since each separate output of a step costs time."""

import math
from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from keras_curriculum.aliases import Fields, Tensor


class Packer:
    """Floats travel as their bits, so every value comes back exactly.

    Args:
        bits_of: Reads a `float32` tensor as `int32`.
    """

    def __init__(self, bits_of: Callable[[Tensor], Tensor]) -> None:
        self._bits_of = bits_of
        self._layout: dict[str, tuple[str, tuple[int, ...]]] = {}

    def pack(self, fields: Fields) -> Tensor:
        columns = []
        for name, values in fields.items():
            dtype, shape = keras.backend.standardize_dtype(values.dtype), tuple(values.shape[1:])
            self._layout[name] = dtype, shape
            is_float = "float" in dtype
            words = (
                self._bits_of(ops.cast(values, "float32"))
                if is_float
                else ops.cast(values, "int32")
            )
            columns.append(words if len(shape) == 1 else ops.reshape(words, (-1, math.prod(shape))))
        return ops.concatenate(columns, axis=1)

    def unpack(self, table: np.ndarray) -> Fields:
        fields, start = {}, 0
        by_column = np.asfortranarray(table)  # NumPy is slow to reduce along a short last axis.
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
