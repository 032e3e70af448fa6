"""Which examples the review page lists, and why."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_curriculum import tasks
from keras_curriculum.aliases import Data, Rows
from keras_curriculum.review import inputs
from keras_curriculum.review.review import Review

_UNDISPUTED = 500  # So many of the next most suspect follow the disputed examples.
_HIGHEST = 48  # One page.


@dataclass(frozen=True)
class Queue:
    """A list of examples to review.

    Attributes:
        rows: Row numbers of the record, in the order to review them.
        score: The name of a score to show on each card.
        is_blind: Whether the model's opinion is hidden.
    """

    title: str
    about: str
    rows: Rows
    score: str | None = None
    is_blind: bool = False


def suspects(review: Review, limit: int) -> Queue:
    issues = review.issues
    is_open = issues["score"].notna() & (issues.get("decision", "") == "")
    disputed = np.flatnonzero(issues["is_issue"])
    room = min(_UNDISPUTED, max(0, limit - len(disputed)))
    others = np.flatnonzero(is_open & ~issues["is_issue"])[:room]
    ranks = np.sort(np.concatenate([disputed[:limit], others]))
    rows = review.record.ids.get_indexer(issues.index[ranks])
    if not review.has_labels:
        about = f"The {len(rows):,} examples with the highest mean loss."
        return Queue("Suspects", about, rows, "mean_loss")
    still = "" if review.decisions is None else " that are still undecided"
    if len(disputed) > limit:
        about = (
            f"Only the first {limit:,} of {len(disputed):,} disputed labels{still} are on this "
            "page. For more, raise the report's limit, or write it again with your decisions."
        )
    elif len(disputed):
        about = f"All {len(disputed):,} disputed labels{still}"
        about += f", and the {len(others):,} next most suspect." if len(others) else "."
    else:
        about = f"There are no disputed labels{still}. These are the most suspect of the rest."
    if review.decisions is not None:
        about += " They are ranked by what your decisions reveal."
    return Queue("Suspects", about, rows)


def spot_check(review: Review) -> Queue:
    rows = review.record.ids.get_indexer(review.spot_check().ids)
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
    """The group of each row whose input is identical to one with another label, by row."""
    record = review.record
    groups = record.run.input_groups
    rows = np.zeros(0, int) if groups is None else np.flatnonzero(groups >= 0)
    labels: np.ndarray | list[bytes] = []
    if record.is_classifier:
        rows = rows[record.labels[rows] >= 0]
        labels = record.labels[rows]
    elif review.has_labels and (targets := inputs.fetch_targets(record, data, rows)):
        labels = [target.tobytes() for target in targets]
    elif isinstance(review.task, tasks.Regression) and review.num_positions <= 1:
        labels = review.verdicts["given_label"].reindex(record.ids[rows]).to_numpy()
    if groups is None or not len(labels):
        return pd.Series([], dtype=int)
    conflicts = pd.Series(labels, rows).groupby(groups[rows]).transform("nunique") > 1
    return pd.Series(groups[rows], rows)[conflicts].sort_values(kind="stable")


def duplicates(groups: pd.Series, limit: int) -> Queue:
    about = "Identical inputs with different labels, side by side."
    if len(groups) > limit:
        about += f" The first {limit:,} of {len(groups):,} are shown."
    return Queue("Conflicting duplicates", about, groups.index.to_numpy()[:limit])


def by_score(review: Review, scores: pd.DataFrame, extra: Mapping[str, np.ndarray]) -> list[Queue]:
    def highest(title: str, about: str, name: str, eligible: np.ndarray | bool = True) -> Queue:
        values = pd.Series(np.where(eligible, scores[name], np.nan)).dropna()
        return Queue(title, about, values.nlargest(_HIGHEST).index.to_numpy(), name)

    queues = []
    if review.has_labels:
        trusted = ~review.verdicts["is_issue"].reindex(review.record.ids).to_numpy()
        about = "The highest mean loss among the labels that are not disputed."
        queues.append(highest("Hardest", about, "mean_loss", trusted))
    if "forgetting_events" in scores:
        forgotten = scores["forgetting_events"].to_numpy() > 0
        about = "Predicted right, and wrong the next time."
        queues.append(highest("Most forgotten", about, "forgetting_events", forgotten))
    return queues + [highest(f"Highest {name}", "", name) for name in extra]
