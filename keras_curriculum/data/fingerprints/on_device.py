"""The same fingerprints as on the host, computed where the batch is."""

import math
from collections.abc import Callable

import keras

from keras_curriculum.aliases import Nest, Ops, Tensor
from keras_curriculum.data.batches import leaves_of
from keras_curriculum.data.fingerprints import Arithmetic
from keras_curriculum.data.fingerprints.stored import StoredValues


class DeviceArithmetic(Arithmetic):
    """The same arithmetic in `keras.ops`. Words may be wider, since their low 32 bits agree.

    Args:
        bits_of: Reads a `float32` tensor as `int32`, which `keras.ops` cannot.
        ops: `keras.ops`, or a stand-in that makes `int64` of `int32`.
    """

    def __init__(self, bits_of: Callable[[Tensor], Tensor], ops: Ops = keras.ops) -> None:
        self._bits_of, self._ops = bits_of, ops

    def words(self, leaf: Tensor) -> list[Tensor]:
        ops = self._ops
        leaf = ops.convert_to_tensor(leaf, sparse=False)
        # With a known width, the keys are constants.
        row = tuple(leaf.shape)[1:]
        flat = ops.reshape(leaf, (ops.shape(leaf)[0], -1 if None in row else math.prod(row)))
        dtype = keras.backend.standardize_dtype(leaf.dtype)
        if "float" in dtype:
            return [ops.cast(self._bits_of(ops.cast(flat, "float32")), "int32")]
        if not dtype.endswith("64"):
            return [ops.cast(flat, "int32")]
        wide = ops.cast(flat, "int64")
        high = wide // 2**32 + ops.cast(wide < 0, "int64")
        return [ops.cast(wide, "int32"), ops.cast(high, "int32")]

    def folded(self, words: Tensor) -> Tensor:
        ops = self._ops
        return ops.bitwise_xor(words, ops.bitwise_and(ops.right_shift(words, 16), 0xFFFF))

    def row_sums(self, words: Tensor, weights: Tensor = None) -> Tensor:
        sums = self._ops.sum(words if weights is None else words * weights, axis=1)
        return self._ops.cast(sums, "int32")

    def segment_sums(self, terms: Tensor, leaf: StoredValues) -> Tensor:
        return self._ops.segment_sum(terms, leaf.rows, leaf.num_rows)

    def keys(self, words: Tensor, salt: int) -> Tensor:
        return self.keys_at(self._ops.arange(self._ops.shape(words)[1], dtype="int32"), salt)

    def halves_of(self, x: Nest, y: Nest, *, short: bool = False) -> Tensor:
        return self._ops.stack(self.halves(leaves_of(x), leaves_of(y), short), axis=1)
