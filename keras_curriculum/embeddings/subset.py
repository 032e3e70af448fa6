"""Which examples are worth keeping."""

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows
from keras_curriculum.record.record import Record
from keras_curriculum.trust import label_issues

_LEAST_WORTH = (
    0.01  # Of the mean. A large subset then leaves out the hardest and the easiest alike.
)


def worth_keeping(record: Record, share: float, seed: int) -> Rows:
    """Draws rows that are not flagged, by their worth. They come in rising order."""
    record.require_epochs()
    is_flagged = label_issues.table(record)["is_issue"].reindex(record.ids).to_numpy()
    size, rng = max(1, round(share * record.num_examples)), np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(~is_flagged))
    if size >= len(rows):
        return np.sort(rows)
    worth = np.ones(record.num_examples)
    if "confidence" in record.task.scored_values:
        worth = _worth(record)
        # Examples of one class that are mistaken for the same others are alike. Side by side, an
        # even draw takes some of every kind.
        rivals = (record.values("rival", epoch) for epoch in (record.num_epochs // 3, -1))
        rows = rows[np.lexsort([key[rows] for key in (worth, *rivals, record.labels)])]
    table = pd.DataFrame({"worth": worth[rows], "label": record.labels[rows]})
    if (groups := record.run.input_groups) is not None:  # An exact copy adds nothing.
        is_copy = table.assign(input=groups[rows]).duplicated(["input", "label"])
        table.loc[is_copy & (groups[rows] >= 0), "worth"] *= 1e-6
    # However easy or hard a class is, it keeps about half of its share, and an example.
    by_class = table.groupby("label")["worth"]
    own = by_class.transform("sum") / table["worth"].sum()
    least = np.maximum(by_class.transform("size") / len(rows) / 2, 2 / size)
    weights = (table["worth"] * np.maximum(least / own, 1)).to_numpy()
    return np.sort(rows[_draw_evenly(weights, size, rng)])


def _worth(record: Record) -> np.ndarray:
    """Highest for an example that the model is unsure of, yet gets right after the first epoch.

    One that it is sure of teaches little, and one that it gets wrong may have a wrong label.
    """
    later = range(min(1, record.num_epochs - 1), record.num_epochs)
    confidence = record.scores(["confidence"])["confidence"].astype("float64")
    correctness = record.scores(["correctness"], epochs=later)["correctness"]
    worth = confidence**3 * (1 - confidence) ** 2 * correctness**4
    mean = worth.mean() if worth.mean() > 0 else 1
    return worth.fillna(mean).to_numpy() + _LEAST_WORTH * mean


def _draw_evenly(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling: distinct places, at equal steps along the summed weights."""
    is_sure = np.zeros(len(weights), bool)
    while True:
        rest, left = np.flatnonzero(~is_sure), size - is_sure.sum()
        chances = weights[rest] * left / weights[rest].sum()
        if chances.max() < 1:
            break
        is_sure[rest[chances >= 1]] = True
    drawn = np.searchsorted(np.cumsum(chances)[:-1], np.arange(left) + rng.random())
    return np.concatenate([np.flatnonzero(is_sure), rest[drawn]])
