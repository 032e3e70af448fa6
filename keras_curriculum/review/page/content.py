"""What the review page's script is given, as values that JSON can hold."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum import plots, tasks
from keras_curriculum.aliases import Data, Rows
from keras_curriculum.review import inputs, previews
from keras_curriculum.review.decisions.spot_check import wilson_interval
from keras_curriculum.review.decisions.table import FORMULA, short_fingerprint
from keras_curriculum.review.page.queues import Queue
from keras_curriculum.review.review import Review

_TRUSTED_PER_CLASS, _TRUSTED_SIDE = 4, 96
_MAX_TRUSTED = 2000  # With more classes than that allows, each gets fewer.
_MAX_EPOCHS = 60  # A longer run is drawn from evenly spaced epochs.


def page_content(
    review: Review, data: Data, queues: Sequence[Queue], scores: pd.DataFrame
) -> dict[str, Any]:
    record, identity = review.record, review.record.run.identity
    rows = np.unique(np.concatenate([queue.rows for queue in queues])).astype(int)
    trusted = _trusted_rows(review, rows)
    shown, shown_small = _previews(review, data, rows, trusted.index.to_numpy())
    losses, median_losses = _losses(review, rows)
    examples = [
        {**described, **shown[row], "losses": _numbers(own), "scores": _numbers(values)}
        for row, described, own, values in zip(
            rows, _describe(review, rows), losses, scores.iloc[rows].to_numpy(float), strict=True
        )
    ]
    tags = [tag for example in examples for tag in example.get("tags", [])]
    num_names = max(review.num_names, 1 + max(tags, default=-1))
    decisions = _decisions(review)
    return {
        "task": review.task.name,
        "key": _storage_key(review),
        "fingerprint": short_fingerprint(identity.fingerprint),
        "idsAreRowNumbers": identity.is_positional,
        "numIds": identity.source_size,
        "wasCorrected": bool(record.run.corrections),
        "formulaPattern": FORMULA,
        "names": [review.name_of(number) for number in range(num_names)],
        "spellings": [review.spelling(number) for number in range(num_names)],
        "numPositions": review.num_positions,
        "examples": examples,
        "queues": [_queue(queue, rows, list(scores)) for queue in queues],
        "trusted": {
            int(label): [shown_small[row] for row in group.index]
            for label, group in trusted.groupby(trusted)
        },
        "scoreNames": list(scores),
        "medianLosses": _numbers(median_losses),
        "lastEpoch": record.num_epochs - 1,
        "spotCheck": _spot_check(review),
        "decisions": decisions,
        "decisionsDigest": _digest(json.dumps(decisions).encode()),
    }


def _numbers(values: Iterable[float], digits: int = 4) -> list[float | None]:
    """JSON has no NaN, and further digits would only make the page larger."""
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in values]


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]


def _storage_key(review: Review) -> str:
    """The same for every run on this data, so that a newer report continues the review."""
    record = review.record
    # Without a fingerprint, only the run itself tells this data from other data.
    content = record.run.identity.fingerprint.encode() or record.values("loss", 0).tobytes()
    ids = pd.util.hash_pandas_object(review.whole_ids).to_numpy().tobytes()
    return _digest(review.task.name.encode(), content, ids)


def _describe(review: Review, rows: Rows) -> list[dict[str, Any]]:
    ids = review.record.ids[rows]
    issues = review.issues.loc[ids]
    given, suggested = (_numbers(issues[name], 7) for name in ("given_label", "suggested_label"))
    return [
        {
            "id": str(name),
            "given": own,
            "suggested": None if other == own else other,
            "position": int(position),
            "disputed": bool(is_disputed),
        }
        for name, own, other, position, is_disputed in zip(
            ids,
            given,
            suggested,
            issues.get("position", [-1] * len(ids)),
            review.verdicts["is_issue"].loc[ids],
            strict=True,
        )
    ]


def _previews(
    review: Review, data: Data, rows: Rows, trusted_rows: Rows
) -> tuple[dict[int, Any], dict[int, Any]]:
    """By row, for the queues and for the trusted examples. The user's data is read once."""
    record, all_rows = review.record, np.union1d(rows, trusted_rows).astype(int)
    has_tags = isinstance(review.task, tasks.Sequences | tasks.MultiLabel)
    targets = inputs.fetch_targets(record, data, all_rows) if has_tags else None
    large, small = dict.fromkeys(rows), dict.fromkeys(trusted_rows)
    for n, value in enumerate(inputs.fetch(record, data, all_rows)):
        row, target = all_rows[n], targets[n] if targets else None
        for found, side in ((large, previews.THUMBNAIL_SIDE), (small, _TRUSTED_SIDE)):
            if row in found:
                found[row] = _preview(review, row, value, target, side)
    return large, small


def _preview(review: Review, row: int, value: Any, target: Any, side: int) -> dict[str, Any]:
    has_tags = target is not None and target.dtype.kind in "biuf"
    if isinstance(review.task, tasks.Sequences) and (tokens := previews.as_tokens(value)):
        position = review.verdicts.at[review.record.ids[row], "position"]
        shown = {"tokens": tokens, "position": int(position)}
        return {**shown, "tags": _tag_of_each_step(target)} if has_tags else shown
    shown = dict(previews.preview(value, side))
    if isinstance(review.task, tasks.MultiLabel) and has_tags:
        shown["tags"] = np.flatnonzero(target > 0.5).tolist()
    return shown


def _tag_of_each_step(target: np.ndarray) -> list[int]:
    is_one_hot = target.ndim == 2 and target.shape[1] > 1
    return (target.argmax(axis=1) if is_one_hot else target.ravel()).astype(int).tolist()


def _trusted_rows(review: Review, rows: Rows) -> pd.Series:
    """The least suspect rows of each class or tag that the page mentions, with that number."""
    if not review.named_columns:
        return pd.Series([], dtype=int)
    issues = review.issues
    mentioned = np.unique(issues.loc[review.record.ids[rows], review.named_columns])
    agreed = issues[issues["score"].notna() & (issues["given_label"] == issues["suggested_label"])]
    if "decision" in agreed:
        agreed = agreed[agreed["decision"].isin(["", "keep"])].sort_values("score", ascending=False)
    if isinstance(review.task, tasks.MultiLabel):
        agreed = agreed[agreed["given_label"] == 1]
    labels = agreed[review.named_columns[0]].iloc[::-1]
    each = int(np.clip(_MAX_TRUSTED // max(len(mentioned), 1), 1, _TRUSTED_PER_CLASS))
    labels = labels[labels.isin(mentioned) & (labels >= 0)]
    labels = labels.groupby(labels).head(each)
    return pd.Series(labels.to_numpy(), review.record.ids.get_indexer(labels.index))


def _losses(review: Review, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The losses of `rows`, examples by epochs, and the median loss of each epoch."""
    record = review.record
    epochs = np.linspace(0, record.num_epochs - 1, min(record.num_epochs, _MAX_EPOCHS)).round()
    sample = plots.sample_rows(record.num_examples)
    own, medians = [], []
    for epoch in epochs:
        losses = record.values("loss", int(epoch))
        own.append(losses[rows])
        medians.append(pd.Series(losses[sample]).dropna().median())
    return np.transpose(own), np.array(medians)


def _queue(queue: Queue, rows: Rows, score_names: list[str]) -> dict[str, Any]:
    return {
        "title": queue.title,
        "about": queue.about,
        "examples": np.searchsorted(rows, queue.rows).tolist(),
        "score": queue.score and str(score_names.index(queue.score)),
        "isBlind": queue.is_blind,
    }


def _spot_check(review: Review) -> dict[str, Any]:
    """With the interval in percent for every outcome, by examples checked and found wrong."""
    check = review.spot_check()
    intervals = [
        np.rint(100 * np.transpose(wilson_interval(np.arange(checked + 1), checked))).astype(int)
        for checked in range(len(check.ids) + 1)
    ]
    return {
        "ids": [str(name) for name in check.ids],
        "minimum": check.minimum,
        "intervals": [interval.tolist() for interval in intervals],
    }


def _decisions(review: Review) -> list[tuple[str, dict[str, Any]]] | None:
    """In the form of store.js."""
    if review.decisions is None:
        return None
    made: dict[str, dict[str, Any]] = {}
    for row, word, position, label in review.decision_rows():
        decision = made.setdefault(str(review.whole_ids[row]), {"decision": word})
        if label is not None:
            decision.setdefault("corrections", []).append([position, label])
    return list(made.items())
