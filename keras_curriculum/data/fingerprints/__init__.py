"""One exact fingerprint per row: 64 bits that depend on every value in it.

It tells which row `LossRecorder` has met, whether resumed data is the same, and which inputs are
duplicates. The training step must be able to compute it on any device, so it uses nothing but
32-bit integer arithmetic:

1. Each value becomes a word: a float's `float32` bits, or an integer's own.
2. Each word is scrambled with a key for its position, reversibly, so that no change is lost.
3. The scrambled words are summed twice, with different weights.

A zero adds nothing, so padding a row with zeros leaves its fingerprint as it is.

A *short* fingerprint is one weighted sum of the words, unscrambled, and a fraction of the work.
Any one changed value shows in it, but two rows may share it, so it cannot name a row. It proves
that the step saw the planned rows, since there a whole epoch of them must agree.
"""

import functools
import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.data.batches import leaves_of
from keras_curriculum.data.fingerprints.floats import as_float32
from keras_curriculum.data.fingerprints.stored import StoredValues, of_sequences, of_sparse
from keras_curriculum.data.padding import padded

_SCRAMBLER = 0x45D9F3B  # An odd number whose multiples spread bits well.
_TARGETS = 2**20  # Added to the salt of targets, so that they never pass for inputs.
_VALUES_IN_CACHE = 2**17


class Arithmetic:
    """The few operations that differ between NumPy, which is here, and the step's device."""

    def words(self, leaf: Tensor) -> list[Tensor]:
        """One `int32` matrix of rows by values; for 64-bit values, a second with their rest."""
        flat = leaf.reshape(len(leaf), math.prod(leaf.shape[1:]))
        if flat.dtype.kind not in "biu":
            return [as_float32(flat).view("int32")]
        if not has_wide_integers(flat):
            return [flat.astype("int32", copy=False)]
        wide = flat.astype("int64", copy=False)
        return [wide.astype("int32"), ((wide >> 32) - (wide >> 63)).astype("int32")]

    def folded(self, words: Tensor) -> Tensor:
        """Mixes the high half of each word into the low half."""
        mixed = (words.view("uint32") >> 16).view("int32")
        mixed ^= words
        return mixed

    def row_sums(self, words: Tensor, weights: Tensor = None) -> Tensor:
        return (
            np.einsum("ij->i", words) if weights is None else np.einsum("ij,j->i", words, weights)
        )

    def keys(self, words: Tensor, salt: int) -> Tensor:
        return _host_keys(words.shape[1], salt)

    def keys_at(self, positions: Tensor, salt: int) -> Tensor:
        """An odd number for each position, which looks random."""
        keys = self.folded((positions + 1) * _SCRAMBLER) + salt
        return self.folded(self.folded(keys * _SCRAMBLER) * _SCRAMBLER) * 2 + 1

    def segment_sums(self, terms: Tensor, leaf: StoredValues) -> Tensor:
        sums = np.zeros(leaf.num_rows, "int32")
        np.add.at(sums, leaf.rows, terms)
        return sums

    def scrambled(self, words: Tensor, keys: Tensor) -> Tensor:
        mixed = self.folded(words)
        mixed *= keys
        return self.folded(mixed)

    def sums(self, leaf: Tensor, first_salt: int, short: bool) -> Iterator[list[Tensor]]:
        """What each of the leaf's matrices of words adds to the halves."""
        is_stored = isinstance(leaf, StoredValues)
        for part, words in enumerate(self.words(leaf.values[:, None] if is_stored else leaf)):
            salt = first_salt + 2 * part
            if is_stored:
                words, keys = words[:, 0], functools.partial(self.keys_at, leaf.columns)
            else:
                keys = functools.partial(self.keys, words)
            if short:
                terms = [(words, keys(salt))]
            else:
                words = self.scrambled(words, keys(salt))
                terms = [(words, None), (words, keys(salt + 1))]
            yield [
                self.segment_sums(a if b is None else a * b, leaf)
                if is_stored
                else self.row_sums(a, b)
                for a, b in terms
            ]

    def halves(self, x: list[Tensor], y: list[Tensor], short: bool) -> list[Tensor]:
        """The two 32-bit halves of each row's fingerprint. A short one has only one."""
        parts = [
            sums
            for first_salt, leaves in ((0, x), (_TARGETS, y))
            for number, leaf in enumerate(leaves)
            for sums in self.sums(leaf, first_salt + 4 * number, short)
        ]
        return [sum(half[1:], half[0]) for half in zip(*parts, strict=True)]


_ON_HOST = Arithmetic()


@functools.lru_cache(maxsize=64)
def _host_keys(width: int, salt: int) -> np.ndarray:
    return _ON_HOST.keys_at(np.arange(width, dtype="int32"), salt)


def has_wide_integers(array: np.ndarray) -> bool:
    if array.dtype.kind not in "iu" or array.dtype.itemsize < 8 or not array.size:
        return False
    return bool(array.max() >= 2**32 or array.min() < -(2**32))


def as_numbers(leaf: Any) -> Any:
    """Texts as their hashes, and sparse rows or those of different lengths as `StoredValues`."""
    if isinstance(leaf, StoredValues):
        return leaf
    if scipy.sparse.issparse(leaf):
        return of_sparse(leaf)
    if leaf.dtype.kind not in "OUS":
        return leaf
    if not (leaf.size and isinstance(leaf.flat[0], np.ndarray)):
        return _hash_texts(leaf)
    stored = of_sequences(leaf)
    return (
        replace(stored, values=as_numbers(stored.values)) if stored else as_numbers(padded(leaf, 0))
    )


def _hash_texts(texts: np.ndarray) -> np.ndarray:
    encoded = (t.encode(errors="surrogatepass") if isinstance(t, str) else t for t in texts.flat)
    digests = b"".join(hashlib.sha256(text).digest()[:8] if text else bytes(8) for text in encoded)
    return np.frombuffer(digests, "int64").reshape(texts.shape)


def joined(halves: np.ndarray) -> np.ndarray:
    """Each row of `int32` halves as one integer."""
    return np.ascontiguousarray(halves).view(f"int{32 * halves.shape[1]}")[:, 0]


def halves_of(x: Nest, y: Nest = None, *, short: bool = False) -> np.ndarray:
    """The fingerprint of each row of NumPy arrays, with a column for each half."""
    parts = [list(map(as_numbers, leaves_of(part))) for part in (x, y)]
    leaves = [*parts[0], *parts[1]]
    if any(isinstance(leaf, StoredValues) for leaf in leaves):
        return np.stack(_ON_HOST.halves(parts[0], parts[1], short), axis=1)
    size = len(leaves[0])
    step = max(1, _VALUES_IN_CACHE * size // max(1, *(leaf.size for leaf in leaves)))
    halves = np.empty((size, 1 if short else 2), "int32")
    for start in range(0, size, step):
        rows = slice(start, start + step)
        some_x, some_y = ([leaf[rows] for leaf in part] for part in parts)
        halves[rows].T[:] = _ON_HOST.halves(some_x, some_y, short)
    return halves


def digest(arrays: Iterable[np.ndarray]) -> str:
    """One short name for the content of numeric arrays."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:32]


def shared_groups(fingerprints: np.ndarray) -> np.ndarray | None:
    """A number that equal rows share, and -1 for all others. None if no two are equal."""
    ordered = np.sort(fingerprints)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    return find(repeated, fingerprints).astype("int32") if len(repeated) else None


def find(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted value stands in a sorted array; -1 if it does not."""
    places = np.searchsorted(ordered, wanted).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == wanted, places, -1)
