"""Nearest neighbours by cosine distance: exact while that is quick, and beyond that by Faiss."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows

MAX_EXACT_PAIRS = 10**10
_MIN_WIDTH_FOR_ANGLES = 4
_BLOCK_VALUES = 2**23
_PROBED_CELLS = 12
_ROUGH_BELOW = 1e-4  # So near, one minus a product of float32 has few right digits.


def blocks(num_rows: int, width: int) -> Iterator[slice]:
    size = max(1, _BLOCK_VALUES // width)
    return (slice(start, start + size) for start in range(0, num_rows, size))


def sample(num_rows: int, size: int) -> Rows:
    """The same random rows each time, in rising order."""
    return np.sort(np.random.default_rng(0).choice(num_rows, min(size, num_rows), replace=False))


def identical_groups(vectors: np.ndarray) -> np.ndarray:
    """A number that identical rows share, counted in the order of their first rows."""
    return pd.factorize(np.array([hash(row.tobytes()) for row in vectors]))[0]


def typical_length(vectors: np.ndarray) -> float:
    lengths = np.linalg.norm(vectors[sample(len(vectors), 2000)].astype("float64"), axis=1)
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0


def lift_for(vectors: np.ndarray, share: float = 0.05) -> float:
    """A `lift` by which length counts a little; or fully, if the angles alone would say little."""
    return typical_length(vectors) * (1 if vectors.shape[1] < _MIN_WIDTH_FOR_ANGLES else share)


def directions(vectors: np.ndarray, lift: float) -> np.ndarray:
    """Vectors of length 1, after each got `lift` as one more value.

    So a vector of zeros has a direction too, and the larger `lift` is, the more length counts.
    """
    found = np.empty((len(vectors), vectors.shape[1] + 1), "float32")
    for block in blocks(*found.shape):
        lifted = np.pad(vectors[block].astype("float64"), ((0, 0), (0, 1)), constant_values=lift)
        found[block] = lifted / np.linalg.norm(lifted, axis=1, keepdims=True)
    return found


class Search:
    """Finds the nearest of `base`, whose rows have length 1.

    Args:
        num_queries: How many will be asked in all, which decides whether an index pays.
    """

    def __init__(self, base: np.ndarray, num_queries: int) -> None:
        self.base = base
        is_exact = len(base) * num_queries <= MAX_EXACT_PAIRS
        self._index = None if is_exact else _make_index(base, num_queries)

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `base` and their distances, each shaped (queries, k), nearest first."""
        rows, distances = (np.empty((len(queries), k), dtype) for dtype in ("int32", "float32"))
        order, find = np.arange(len(queries)), self._exactly
        parts = blocks(len(queries), min(len(self.base), _BLOCK_VALUES // 128))
        if self._index is not None:  # Queries of one cell read the same rows, which stay cached.
            order = np.argsort(self._index.quantizer.search(queries, 1)[1][:, 0], kind="stable")
            find, parts = self._by_index, blocks(len(queries), queries.shape[1] + k)
        for chosen in (order[part] for part in parts):
            rows[chosen], distances[chosen] = self._sorted(find, queries[chosen], k)
        return rows, distances

    def nearest_others(self, own_rows: Rows | slice, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The same for some rows of `base`, none of which is its own neighbour."""
        rows, distances = self.nearest(self.base[own_rows], k + 1)
        is_own = rows == np.arange(len(self.base))[own_rows, None]
        is_own[:, -1] |= ~is_own.any(axis=1)  # Among many identical rows it may not be found.
        tied = np.flatnonzero(~is_own[:, 0])  # Copying all rows would take as much memory again.
        for array in (rows, distances):
            array[tied, 1:] = array[tied][~is_own[tied]].reshape(len(tied), k)
        return rows[:, 1:], distances[:, 1:]

    def _sorted(self, find: Callable[..., Any], queries: np.ndarray, k: int) -> tuple[Any, Any]:
        products, rows = find(queries, k)
        distances = 1 - products
        for column in range(k):
            rough = np.flatnonzero(distances[:, column] < _ROUGH_BELOW)
            steps = queries[rough] - self.base[rows[rough, column]]
            distances[rough, column] = np.square(steps).sum(axis=1) / 2
        order = np.lexsort((rows, distances))
        return np.take_along_axis(rows, order, 1), np.take_along_axis(distances, order, 1)

    def _exactly(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        products = queries @ self.base.T
        rows = np.array([np.argpartition(row, -k)[-k:].copy() for row in products])
        return np.take_along_axis(products, rows, 1), rows

    def _by_index(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        products, rows = self._index.search(queries, k)  # type: ignore[union-attr]
        for query in np.flatnonzero(rows[:, -1] < 0):  # Its cells hold fewer than k rows.
            products[[query]], rows[[query]] = self._exactly(queries[[query]], k)
        return products, rows


def _make_index(base: np.ndarray, num_queries: int) -> Any:
    """Cuts `base` into cells by k-means. A query then reads only the cells nearest to it."""
    try:
        import faiss
    except ModuleNotFoundError:
        raise ImportError(
            f"Searching {len(base):,} vectors for each of {num_queries:,} would take too long "
            "without an index. Install `faiss-cpu`, which is the extra `keras_curriculum[search]`."
        ) from None
    num_cells = max(1, min(int(2 * len(base) ** 0.5), len(base) // 40))
    index: Any = faiss.index_factory(
        base.shape[1], f"IVF{num_cells},Flat", faiss.METRIC_INNER_PRODUCT
    )
    index.train(base[sample(len(base), 64 * num_cells)])
    index.add(base)
    index.nprobe = _PROBED_CELLS
    return index
