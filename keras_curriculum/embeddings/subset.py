"""Which examples are worth keeping."""

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows
from keras_curriculum.record.record import Record
from keras_curriculum.trust import label_issues


def worth_keeping(record: Record, share: float, seed: int) -> Rows:
    """Draws rows without replacement, each class in proportion. They come in rising order."""
    record.require_epochs()
    is_flagged = label_issues.table(record)["is_issue"].reindex(record.ids).to_numpy()
    rows = np.flatnonzero(~is_flagged)
    # Sorting by an exponential variate over the weight is a draw by that weight.
    waits = np.random.default_rng(seed).exponential(size=len(rows)) / _worth(record)[rows]
    rows = rows[np.argsort(waits)]
    by_class = pd.Series(rows).groupby(record.labels[rows])
    turn = by_class.cumcount().to_numpy() / by_class.transform("size").to_numpy()
    if (groups := record.run.input_groups) is not None:  # An exact copy adds nothing.
        pairs = pd.DataFrame({"input": groups[rows], "label": record.labels[rows]})
        turn = turn + (pairs.duplicated().to_numpy() & (groups[rows] >= 0))
    size = max(1, round(share * record.num_examples))
    return np.sort(rows[np.argsort(turn, kind="stable")[:size]])


def _worth(record: Record) -> np.ndarray:
    """The variance of being right, c (1 - c), where c is the label's mean probability."""
    if "confidence" not in record.task.scored_values:
        return np.ones(record.num_examples)
    confidence = record.scores(["confidence"])["confidence"].to_numpy("float64")
    worth = confidence * (1 - confidence)
    worth = np.where(np.isnan(worth), np.nanmean(worth), worth)
    return worth + 1e-12
