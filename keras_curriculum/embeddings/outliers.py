"""Examples that do not belong: alone, or in a clump that the rest of the data does not reach."""

import numpy as np
import pandas as pd
import scipy.sparse

from keras_curriculum.embeddings import search

_NEAR, _FAR = 10, 60  # Ranks of neighbours. A clump is smaller than `_FAR`, and a class larger.
_REFERENCE_SIZE = 4096
_MAX_COPIES = 20
_LINKS, _WALK_STEPS, _WALK_PROBES = 4, 16, 256
_MIN_DISTINCT = 10


def find(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row's score, and the cut above which it is an outlier.

    Four signs are each measured against their own spread in this data, and then joined.
    """
    groups = search.identical_groups(vectors)
    if groups.max() + 1 < _MIN_DISTINCT:  # Too few to show what is usual.
        return np.zeros(len(vectors)), np.inf
    # A heap of identical rows stays a clump, but one small enough to see beyond.
    kept = np.flatnonzero(pd.Series(groups).groupby(groups).cumcount() < _MAX_COPIES)
    first_rows = np.unique(groups[kept], return_index=True)[1]
    centred = vectors[kept]
    centred -= np.median(centred[first_rows[search.sample(len(first_rows), 4096)]], axis=0)
    signs = _signs(centred)[first_rows]
    median, high = np.quantile(signs, [0.5, 0.95], axis=0)
    score = np.linalg.norm(np.maximum(signs - median, 0) / (high - median + 1e-6), axis=1)
    # Tails fall off about exponentially, so some 0.1% of ordinary examples pass this.
    lower, upper = np.quantile(score, [0.8, 0.95])
    return score[groups], max(2.0, upper + 3 * (upper - lower))


def _signs(centred: np.ndarray) -> np.ndarray:
    """For each row: how far the data beyond any clump is, how much farther that is than its near
    neighbours, and how much longer and more enclosed the row is than that data."""
    typical = search.typical_length(centred)
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred, dtype="float64"))
    directions = search.directions(centred, search.lift_for(centred))
    traits = np.column_stack([np.log1p(lengths / typical), _enclosure(directions)])
    reference = search.sample(len(centred), _REFERENCE_SIZE)
    index, k = search.Search(directions[reference], 0), min(_FAR, len(reference) // 4)
    signs = np.empty((len(centred), 4))
    for block in search.blocks(len(centred), 4 * k):
        rows, distances = index.nearest(directions[block], k + 1)  # The first may be itself.
        near, far = distances[:, 1 : 1 + min(_NEAR, k // 2)].mean(axis=1), distances[:, k]
        contrast = traits[block] - traits[reference[rows[:, k // 2 :]]].mean(axis=1)
        signs[block] = np.column_stack([far, np.log((far + 1e-9) / (near + 1e-9)), contrast])
    return signs


def _enclosure(directions: np.ndarray) -> np.ndarray:
    """The log of the chance that two random walks from a row, by neighbours, end on the same row.

    From an ordinary example they spread over hundreds of others. In a clump they stay.
    """
    size = len(directions)
    rows = search.Search(directions, size).nearest_others(slice(None), _LINKS)[0].ravel()
    ends = np.arange(size).repeat(_LINKS), rows
    links = scipy.sparse.csr_array((np.ones(len(rows), "float32"), ends), (size, size))
    links = links + links.T
    step = scipy.sparse.csr_array(links.multiply(1 / links.sum(axis=1)[:, None]))
    # That chance is the squared length of a row of a power of `step`, which random signs estimate.
    rng, total = np.random.default_rng(0), np.zeros(size)
    for _ in range(_WALK_PROBES // 32):
        probes = rng.integers(2, size=(size, 32), dtype="int8") * np.float32(2) - 1
        for _ in range(_WALK_STEPS):
            probes = step @ probes
        total += np.square(probes).sum(axis=1)
    return np.log(total / _WALK_PROBES)
