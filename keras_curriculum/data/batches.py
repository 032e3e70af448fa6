"""Small helpers for nests of NumPy arrays with one row per example."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import scipy.sparse

from keras_curriculum.aliases import Batch, Nest


def split(batch: Batch) -> tuple[Nest, Nest, Nest]:
    """Returns x, y and the sample weight, each None if it is absent."""
    parts = batch if isinstance(batch, tuple | list) else (batch,)
    if len(parts) > 3:
        raise ValueError(
            "Each example must be `x`, `(x, y)` or `(x, y, sample_weight)`. Pass names as `ids`, "
            f"and drop other parts in `transform`. Received: {len(parts)} parts"
        )
    x, y, weight = (*parts, None, None)[:3]
    return x, y, weight


def leaves_of(nest: Nest) -> list[Any]:
    return [leaf for leaf in keras.tree.flatten(nest) if leaf is not None]


def map_leaves(function: Any, nest: Nest) -> Nest:
    return keras.tree.map_structure(lambda leaf: None if leaf is None else function(leaf), nest)


def count_rows(nest: Nest) -> int:
    return leaves_of(nest)[0].shape[0]


def count_bytes(array: Any) -> int:
    if scipy.sparse.issparse(array):
        return 3 * array.data.nbytes  # With their places.
    if array.dtype != object:
        return array.nbytes
    return sum(getattr(value, "nbytes", None) or len(value) + 48 for value in array.flat)


def take(nest: Nest, rows: Any) -> Nest:
    return map_leaves(lambda leaf: leaf[rows], nest)


def concatenate(blocks: list[Nest]) -> Nest:
    if len(blocks) == 1:
        return blocks[0]

    def join(*parts: Any) -> Any:
        is_sparse = scipy.sparse.issparse(parts[0])
        return scipy.sparse.vstack(parts, "csr") if is_sparse else np.concatenate(parts)

    return keras.tree.map_structure(join, *blocks)


def cut(blocks: Iterable[Nest], size: int) -> Iterator[Nest]:
    """The same rows in batches of `size`, of which only the last may be shorter."""
    rest = None
    for block in blocks:
        start, length = 0, count_rows(block)
        if rest is not None:
            start = size - count_rows(rest)
            rest = concatenate([rest, take(block, slice(start))])
            if count_rows(rest) < size:
                continue
            yield rest
        while start + size <= length:
            yield take(block, slice(start, start + size))
            start += size
        rest = take(block, slice(start, None)) if start < length else None
    if rest is not None:
        yield rest


def read_ahead(blocks: Iterator[Nest]) -> Iterator[Nest]:
    """The same blocks, each read in a thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = reader.submit(next, blocks, None)
            yield block


def on_host(leaf: Any) -> Any:
    """A dense tensor as NumPy, and anything else as it is."""
    is_dense = not type(leaf).__name__.startswith(("Ragged", "Sparse", "BCOO"))
    if not (is_dense and keras.ops.is_tensor(leaf)) or getattr(leaf, "is_sparse", False):
        return leaf
    return keras.ops.convert_to_numpy(leaf)


def dense(leaf: Any) -> np.ndarray:
    """A tensor or a SciPy matrix as NumPy. Ragged and sparse ones are filled up with zeros."""
    kind = type(leaf).__name__
    if scipy.sparse.issparse(leaf):
        return leaf.toarray()
    if kind.startswith("Ragged"):
        leaf = leaf.to_tensor()
    elif kind == "SparseTensor":
        import tensorflow as tf

        leaf = tf.sparse.to_dense(tf.sparse.reorder(leaf))
    return np.asarray(leaf)
