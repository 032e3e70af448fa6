"""Which examples the review page lists, and why."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Data
from keras_curriculum.review.reranking import is_open
from keras_curriculum.review.review import Review
from keras_curriculum.tasks.reviewing import Queue

_UNFLAGGED = 500  # So many of the next most suspect follow the flagged examples.
_PAGE_SIZE, _RANDOM_PER_PAGE = 48, 12


def suspects(review: Review, limit: int) -> Queue:
    issues = review.issues
    flagged = np.flatnonzero(issues["is_issue"])
    room = min(_UNFLAGGED, max(0, limit - len(flagged)))
    others = np.flatnonzero(is_open(issues) & ~issues["is_issue"])[:room]
    ranks = np.sort(np.concatenate([flagged[:limit], others]))
    rows = review.record.ids.get_indexer(issues.index[ranks])
    if not review.has_verdicts:
        about = f"The first {len(rows):,} examples {review.rules.ranking}."
        return Queue("Suspects", about, rows, "mean_loss")
    still = "" if review.decisions is None else " that are still undecided"
    if len(flagged) > limit:
        about = (
            f"Only the first {limit:,} of {len(flagged):,} flagged labels{still} are on this "
            "page. For more, raise the report's limit, or write it again with your decisions."
        )
    elif len(flagged):
        about = f"All {len(flagged):,} flagged labels{still}"
        about += f", and the {len(others):,} next most suspect." if len(others) else "."
    else:
        about = f"There are no flagged labels{still}. These are the most suspect of the rest."
    if review.decisions is not None:
        about += " They are ranked by what your decisions reveal."
    return Queue("Suspects", about, rows)


def with_random(review: Review, queue: Queue) -> Queue:
    """Ends each page with examples of the spot check, which speak for the unsuspected labels."""
    drawn = review.issues.reindex(review.usual_check.ids)
    random = review.record.ids.get_indexer(
        drawn.index[is_open(drawn) & drawn["is_issue"].eq(False)]
    )
    ranked, step = queue.rows, _PAGE_SIZE - _RANDOM_PER_PAGE
    random = random[~np.isin(random, ranked[:step])][: len(ranked) // step * _RANDOM_PER_PAGE]
    ranked = ranked[~np.isin(ranked, random)]
    if not len(random):
        return queue
    places = np.minimum(step * (1 + np.arange(len(random)) // _RANDOM_PER_PAGE), len(ranked))
    about = " Pages end with random examples, which show how many wrong labels are left."
    rows = np.insert(ranked, places, random)
    return replace(queue, about=queue.about + about, rows=rows, random=random.tolist())


def spot_check(review: Review) -> Queue:
    rows = review.record.ids.get_indexer(review.usual_check.ids)
    about = (
        "Examples drawn at random, without the model's opinion. Decide them in order. "
        "Relabelled and dropped ones count as wrong."
    )
    return Queue("Spot check", about, rows[rows >= 0], is_blind=True)


def decided(review: Review, limit: int) -> Queue:
    ids = review.issues.index[review.issues["decision"] != ""]
    about = "The decisions that this report was written with."
    if len(ids) > limit:
        about += f" The first {limit:,} of {len(ids):,} are shown; all are saved again."
    return Queue("Decided earlier", about, review.record.ids.get_indexer(ids[:limit]))


def conflicting_duplicates(review: Review, data: Data) -> pd.Series:
    """By row, the group of identical inputs whose labels still differ after the decisions."""
    groups, made = review.record.run.input_groups, review.ledger.as_arrays()
    if groups is None or not review.has_verdicts:
        return pd.Series([], dtype=int)
    rows = np.flatnonzero(groups >= 0)
    rows = rows[~np.isin(review.in_whole(rows), made.dropped)]
    if review.labels is not None:
        labels = pd.Series(review.labels_in_data(review.in_whole(rows)), review.in_whole(rows))
        labels.update(pd.Series(made.labels, made.relabelled).groupby(level=0).last())
        labels = labels.astype("float32").set_axis(rows).dropna()
    elif targets := review.targets(data, rows, made):
        labels = pd.Series([target.tobytes() for target in targets], rows)
    else:
        return pd.Series([], dtype=int)
    own = pd.Series(groups[labels.index], labels.index)
    return own[labels.groupby(own).transform("nunique") > 1].sort_values(kind="stable")


def duplicates(groups: pd.Series, limit: int) -> Queue:
    about = "Identical inputs with different labels. Give each group one label, or drop some."
    if len(groups) > limit:
        about += f" The first {limit:,} of {len(groups):,} are shown."
    shown = groups.iloc[:limit]
    return Queue(
        "Conflicting duplicates",
        about,
        shown.index.to_numpy(),
        groups=shown.to_numpy(),
        needs_one_label=True,
    )


def by_score(review: Review, scores: pd.DataFrame, extra: Mapping[str, np.ndarray]) -> list[Queue]:
    def highest(title: str, about: str, name: str, eligible: np.ndarray | bool = True) -> Queue:
        values = pd.Series(np.where(eligible, scores[name], np.nan)).dropna()
        return Queue(title, about, values.nlargest(_PAGE_SIZE).index.to_numpy(), name)

    queues = []
    if review.has_verdicts:
        trusted = ~review.verdicts["is_issue"].reindex(review.record.ids).to_numpy()
        about = "The highest mean loss among the labels that are not flagged."
        queues.append(highest("Hardest", about, "mean_loss", trusted))
    if "forgetting_events" in scores:
        forgotten = scores["forgetting_events"].to_numpy() > 0
        about = "Predicted right, and wrong the next time."
        queues.append(highest("Most forgotten", about, "forgetting_events", forgotten))
    return queues + [highest(f"Highest {name}", "", name) for name in extra]
