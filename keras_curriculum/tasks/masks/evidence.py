"""What one epoch says about a mask."""

import numpy as np

from keras_curriculum.tasks.evidence import Evidence, Recorded, pairs

_LEAST_EXCESS = 0.01  # A hundredth of the image, with a lead of 1. Edges alone give that much.


def read_masks(record: Recorded, epoch: int) -> Evidence:
    """Each region is measured against what is usual for its two classes.

    A model confuses some pairs in every image, such as poles and buildings. So a small region of a
    pair that it otherwise tells apart says more than a large one of those.
    """
    excess, given, rival = (record.values(name, epoch) for name in ("excess", "given", "rival"))
    is_seen = np.isfinite(excess).all(axis=1)
    typical = max(float(np.median(excess[is_seen, 0])) if is_seen.any() else 0, _LEAST_EXCESS)
    kinds = np.unique(pairs(given, rival), return_inverse=True)[1].reshape(excess.shape)
    # Spoilt masks must not set what is usual, and a pair that is seldom seen is still allowed some.
    capped = np.where(is_seen[:, None], np.minimum(excess, 3 * typical), 0)
    usual = np.bincount(kinds.ravel(), capped.ravel()) / max(is_seen.sum(), 1) + typical / 4
    relative = excess / usual[kinds]
    worst = np.arange(len(excess)), np.nan_to_num(relative).argmax(axis=1)
    places = {name: record.values(name, epoch)[worst] for name in ("row", "column")}
    return Evidence(np.linalg.norm(relative, axis=1), given[worst], rival[worst], places)
