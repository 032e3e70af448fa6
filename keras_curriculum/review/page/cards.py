"""What the page shows of each example."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Data, Rows
from keras_curriculum.review import previews
from keras_curriculum.review.review import Review
from keras_curriculum.tasks.reviewing import WHOLE, Card, Queue

_TRUSTED_PER_CLASS, _TRUSTED_SIDE = 4, 96
_MAX_TRUSTED = 2000  # With more classes than that allows, each gets fewer.


def numbers(values: Iterable[float], digits: int = 4) -> list[float | None]:
    """JSON has no NaN, and further digits would only make the page larger."""
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in values]


def label(value: float) -> float | None:
    """With just the digits that `float32` has, unless it is a whole number."""
    if not np.isfinite(value):
        return None
    return int(value) if value % 1 == 0 else float(str(np.float32(value)))


def position(review: Review, number: int) -> int:
    """One output is the whole example."""
    return WHOLE if review.labels is not None else int(number)


def cards(
    review: Review, data: Data, rows: Rows, queues: Sequence[Queue]
) -> tuple[list[Card], dict[int, list[Card]]]:
    """The cards of rising `rows`, and trusted examples by class. The data is read once."""
    trusted = _trusted_rows(review, rows)
    all_rows = np.union1d(rows, trusted.index).astype(int)
    sides = np.where(np.isin(all_rows, rows), previews.THUMBNAIL_SIDE, _TRUSTED_SIDE).tolist()
    for_task, examples = itertools.tee(review.shown(data, all_rows, sides))
    agreed, drawn = _agreed_labels(review, queues), {}
    for own, shown in zip(review.rules.cards(review.record, for_task), examples, strict=True):
        given, suggested = label(shown.given), agreed.get(shown.row, shown.suggested)
        at = position(review, shown.position)
        suggests = review.rules.label and label(suggested) not in (None, given)
        drawn[shown.row] = {
            "given": given,
            "position": at,
            "suggestion": [[at, float(suggested)]] if suggests else [],
            "preview": shown.preview,
            **own,
        }
    listed = [{**drawn[row], **own} for row, own in zip(rows, _about(review, rows), strict=True)]
    by_class = trusted.groupby(trusted)
    return listed, {int(n): [drawn[row] for row in group.index] for n, group in by_class}


def _about(review: Review, rows: Rows) -> Iterable[dict[str, Any]]:
    ids, whole_rows, trained = review.record.ids[rows], review.in_whole(rows), review.trained
    corrections = defaultdict(list)
    columns = (trained.relabelled, trained.positions, trained.labels, trained.originals)
    for row, at, new, original in zip(*columns, strict=True):
        corrections[row].append([position(review, at), float(new), label(original)])
    is_flagged = review.verdicts["is_issue"].loc[ids].tolist()
    mistakes = review.mistakes.reindex(ids, fill_value="").tolist()
    for n, key in enumerate(review.keys(whole_rows)):
        yield {
            "id": str(ids[n]),
            "key": str(key),
            "isFlagged": is_flagged[n],
            "mistake": mistakes[n],
            "trained": corrections.get(whole_rows[n], []),
        }


def _agreed_labels(review: Review, queues: Sequence[Queue]) -> dict[int, float]:
    """By row, one suggestion for all of a group: that of its least suspect member."""
    agreed: dict[int, float] = {}
    for queue in (q for q in queues if q.needs_one_label and review.labels is not None):
        ids = review.record.ids[queue.rows]
        order = np.argsort(review.verdicts["score"].loc[ids].to_numpy(), kind="stable")
        suggested = pd.Series(review.suggestions.loc[ids].to_numpy(), queue.rows).iloc[order]
        agreed |= suggested.groupby(np.asarray(queue.groups)[order]).transform("first").to_dict()
    return agreed


def _trusted_rows(review: Review, rows: Rows) -> pd.Series:
    """The least suspect rows of each class or tag that the page mentions, with that number."""
    columns, issues = review.rules.named_columns, review.issues
    if not columns:
        return pd.Series([], dtype=int)
    mentioned = np.unique(issues.loc[review.record.ids[rows], columns])
    agreed = issues[issues["score"].notna() & (issues["given_label"] == issues["suggested_label"])]
    if "decision" in agreed:
        agreed = agreed[agreed["decision"].isin(["", "keep"])].sort_values("score", ascending=False)
    if review.rules.label == "yes_no":
        agreed = agreed[agreed["given_label"] == 1]
    labels = agreed[columns[0]].iloc[::-1]
    each = int(np.clip(_MAX_TRUSTED // max(len(mentioned), 1), 1, _TRUSTED_PER_CLASS))
    labels = labels[labels.isin(mentioned) & (labels >= 0)]
    labels = labels.groupby(labels).head(each)
    return pd.Series(labels.to_numpy(), review.record.ids.get_indexer(labels.index))
