"""A near duplicate lies far nearer to one example than to that example's usual neighbours."""

from collections.abc import Callable

import numpy as np

from keras_curriculum.embeddings import search

_NEIGHBOURS = 30
_MAX_WHITENED_WIDTH = 2048
_SHRINKAGE = 0.01
# The cut in many dimensions, and how fast it falls as there are fewer. See `_fit`.
_HIGHEST_CUT, _CUT_DECAY = 0.675, 3.0


def find(own: np.ndarray, other: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, float]:
    """Each row's nearest row, its relative distance, and the cut below which it is a duplicate."""
    vectors = own if other is None else other
    # Identical rows count once, or they would crowd out the usual neighbours.
    groups = search.identical_groups(vectors)
    first_rows = np.unique(groups, return_index=True)[1]
    whiten = _fit_whitening(vectors[first_rows[search.sample(len(first_rows), 10_000)]])
    index = search.Search(
        whiten(vectors, first_rows), len(own if other is not None else first_rows)
    )
    least_usual, cut = _fit(index)
    if other is not None:
        queries = whiten(own, np.arange(len(own)))
        rows, distances = index.nearest(queries, min(_NEIGHBOURS, len(first_rows)))
        return first_rows[rows[:, 0]], _relative(distances, least_usual), cut

    nearest, relative = np.zeros(len(own), int), np.zeros(len(own), "float32")
    if len(first_rows) > 1:
        rows, distances = index.nearest_others(slice(None), min(_NEIGHBOURS, len(first_rows) - 1))
        nearest, relative = first_rows[rows[groups, 0]], _relative(distances, least_usual)[groups]
    copies = np.flatnonzero(first_rows[groups] != np.arange(len(own)))
    originals = first_rows[groups[copies]]
    nearest[copies], nearest[originals[::-1]] = originals, copies[::-1]
    relative[copies] = relative[originals] = 0
    return nearest, relative, cut


def _fit_whitening(some: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Gives all directions a like variance, and returns that as a function of some rows.

    A classifier spends most of its variance on the class, and what tells one shirt from another
    is in the rest. Few rows cannot show which directions are which, so they are whitened less.
    """
    lift = search.lift_for(some)
    some = search.directions(some, lift).astype("float64")
    (size, width), centre, matrix = some.shape, some.mean(axis=0), None
    if size <= 2:
        centre *= 0
    elif width <= min(_MAX_WHITENED_WIDTH + 1, 10 * size):
        variances, axes = np.linalg.eigh(np.cov(some.T))
        added = (_SHRINKAGE + (width / size) ** 2) * variances.mean() + 1e-30
        matrix = (axes / np.sqrt(variances.clip(0) + added)).astype("float32")

    def whiten(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), width), "float32")
        for block in search.blocks(*found.shape):
            part = search.directions(vectors[rows[block]], lift) - centre.astype("float32")
            part = part if matrix is None else part @ matrix
            found[block] = part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-30)
        return found

    return whiten


def _fit(index: search.Search) -> tuple[float, float]:
    """The least that a usual distance is taken to be, and the cut.

    The fewer dimensions the data fills, the faster distances grow from one neighbour to the next,
    and the nearer two unrelated examples come by chance: for evenly spread points, the logarithm
    of a cut with a fixed rate of false flags is proportional to that growth.
    """
    size = len(index.base)
    if size < 8:  # Too few to show what is usual.
        return 1.0, 0.02
    distances = index.nearest_others(search.sample(size, 2000), min(_NEIGHBOURS, size - 1))[1]
    first = min(5, distances.shape[1] // 2)
    steps = np.diff(np.log(distances[:, first - 1 :] + 1e-20))
    # A step that doubles the distance leads out of a clump of copies.
    growth = np.median(np.where(steps < np.log(2), steps, 0).sum(axis=1))
    growth *= np.log(_NEIGHBOURS / 5) / np.log(distances.shape[1] / first)
    # In a large clump all neighbours are copies. What is usual then comes from the other examples
    # or, if most are in clumps, from how far apart such evenly spread points would be.
    evenly = min(1, _NEIGHBOURS / 2 / size) ** (growth / np.log(_NEIGHBOURS / 5))
    least_usual = float(max(np.median(distances[:, 1:].mean(axis=1)) / 1.5, evenly / 10))
    return least_usual, _HIGHEST_CUT * float(np.exp(-_CUT_DECAY * growth))


def _relative(distances: np.ndarray, least_usual: float) -> np.ndarray:
    usual = distances[:, 1:].sum(axis=1) / max(1, distances.shape[1] - 1)
    return distances[:, 0] / np.maximum(usual, least_usual)
