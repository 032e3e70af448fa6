"""The fingerprints of `data/fingerprints.py`, computed where the batch is."""

import math
from collections.abc import Callable

import keras
from keras import ops

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.data.batches import leaves_of
from keras_curriculum.data.fingerprints import Arithmetic


class DeviceArithmetic(Arithmetic):
    """The same arithmetic in `keras.ops`.

    Args:
        bits_of: Reads a `float32` tensor as `int32`, which `keras.ops` cannot.
    """

    def __init__(self, bits_of: Callable[[Tensor], Tensor]) -> None:
        self._bits_of = bits_of

    def words(self, leaf: Tensor) -> list[Tensor]:
        leaf = ops.convert_to_tensor(leaf, sparse=False)
        # With a known width, the keys are constants.
        row = tuple(leaf.shape)[1:]
        flat = ops.reshape(leaf, (ops.shape(leaf)[0], -1 if None in row else math.prod(row)))
        dtype = keras.backend.standardize_dtype(leaf.dtype)
        if "float" in dtype:
            return [self._bits_of(ops.cast(flat, "float32"))]
        if not dtype.endswith("64"):
            return [ops.cast(flat, "int32")]
        wide = ops.cast(flat, "int64")
        high = wide // 2**32 + ops.cast(wide < 0, "int64")
        return [ops.cast(wide, "int32"), ops.cast(high, "int32")]

    def folded(self, words: Tensor) -> Tensor:
        return ops.bitwise_xor(words, ops.bitwise_and(ops.right_shift(words, 16), 0xFFFF))

    def row_sums(self, words: Tensor, weights: Tensor = None) -> Tensor:
        return ops.cast(ops.sum(words if weights is None else words * weights, axis=1), "int32")

    def keys(self, words: Tensor, salt: int) -> Tensor:
        return self.keys_at(ops.arange(ops.shape(words)[1], dtype="int32"), salt)

    def halves_of(self, x: Nest, y: Nest, *, short: bool = False) -> Tensor:
        return ops.stack(self.halves(leaves_of(x), leaves_of(y), short), axis=1)
