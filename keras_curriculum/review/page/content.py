"""What the review page's script is given, as values that JSON can hold."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum import plots
from keras_curriculum.aliases import Data, Rows
from keras_curriculum.review import inputs
from keras_curriculum.review.decisions import cells, keys, table
from keras_curriculum.review.decisions.reading import Decision
from keras_curriculum.review.decisions.spot_check import wilson_interval
from keras_curriculum.review.page import cards
from keras_curriculum.review.page.likeness import Likeness
from keras_curriculum.review.review import Review
from keras_curriculum.tasks.reviewing import Queue

_MAX_EPOCHS = 60  # A longer run is drawn from evenly spaced epochs.
_MAX_LISTED_IDS = 200_000

_SCORE_MEANINGS = {
    "last_loss": "its loss in the last epoch",
    "mean_loss": "its loss, averaged over the epochs",
    "early_loss": "its loss in the first epochs",
    "loss_drop": "how far its loss fell",
    "time_to_learn": "the first epoch with a low loss",
    "learned_epoch": "the epoch from which its label was always predicted",
    "forgetting_events": "how often it went from predicted right to wrong",
    "forgetting_score": "the same, and highest if it was never learned",
    "confidence": "the mean probability of its label",
    "variability": "how much that probability varied",
    "correctness": "the share of epochs that predicted its label",
    "aum": "area under the margin: its label's mean lead over the next class; low is suspect",
    "el2n": "how far the early probabilities were from its label; high is hard",
}


def page_content(
    review: Review,
    data: Data,
    queues: Sequence[Queue],
    scores: pd.DataFrame,
    likeness: Likeness | None,
) -> dict[str, Any]:
    record, rules = review.record, review.rules
    rows = np.unique(np.concatenate([queue.rows for queue in queues])).astype(int)
    examples, trusted = cards.cards(review, data, rows, queues)
    losses, median_losses = _losses(review, rows)
    scores = _scores_of(review, rows, scores)
    for card, own, values in zip(examples, losses, scores.to_numpy(float), strict=True):
        card |= {"losses": cards.numbers(own), "scores": cards.numbers(values)}
    neighbours: list[dict[str, Any]] = []
    if likeness and len(rows):
        places, neighbours = likeness.neighbours(review, data, rows)
        for card, own_places in zip(examples, places, strict=True):
            card["neighbours"] = own_places
    num_names = max([review.num_names, *(card.get("numNames", 0) for card in examples)])
    has_several = review.vocabulary.has_several
    return {
        "task": review.task.name,
        "labelKind": rules.label,
        "positionKind": rules.position,
        "hasSeveral": has_several,
        "hasVerdicts": review.has_verdicts,
        "numPositions": 1 + int(review.verdicts["position"].max()) if has_several else 0,
        "positionNames": review.class_names or inputs.target_names(record, data),
        "names": [review.name_of(number) for number in range(num_names)],
        "hasNames": bool(review.class_names),
        "countsNames": "labels" in review.task.fields or bool(review.class_names),
        "storageKey": _storage_key(review),
        "file": _file_format(review, num_names),
        "examples": examples,
        "queues": [_queue(queue, rows, list(scores)) for queue in queues],
        "trusted": trusted,
        "neighbours": neighbours,
        "hasTrainingSet": bool(likeness and likeness.training),
        "scoreNames": list(scores),
        "scoreMeanings": [_SCORE_MEANINGS.get(name, "") for name in scores],
        "medianLosses": cards.numbers(median_losses),
        "lastEpoch": record.num_epochs - 1,
        "spotCheck": _spot_check(review),
        "decisions": list(_decisions(review)),
    }


def _scores_of(review: Review, rows: Rows, known: pd.DataFrame) -> pd.DataFrame:
    """Every score of `rows`. Those in `known` may depend on the other examples."""
    own = review.record.take(rows).scores()
    return own.assign(**{name: known[name].to_numpy()[rows] for name in known})


def _storage_key(review: Review) -> str:
    """The same for every run on this data, so that a newer report continues the review."""
    record = review.record
    # Without a fingerprint, only the run itself tells this data from other data.
    content = record.run.identity.fingerprint.encode() or record.values("loss", 0).tobytes()
    parts = review.task.name.encode(), content, review.origin.id_hashes.tobytes()
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]


def _file_format(review: Review, num_names: int) -> dict[str, Any]:
    """What the page needs to read and write a decisions file as decisions/ does."""
    origin, ids = review.origin, review.whole_ids
    lists_ids = not origin.whole.is_positional and len(ids) <= _MAX_LISTED_IDS
    return {
        "patterns": {
            "formula": table.FORMULA,
            "legend": table.LEGEND,
            "key": keys.KEY,
            "dated": keys.DATED,
            "whole": cells.WHOLE_NUMBER,
            "decimal": cells.DECIMAL,
            "thousands": cells.MAYBE_THOUSANDS,
        },
        "columns": table.COLUMNS,
        "legend": str(review.legend),
        "spellings": [review.spelling(number) for number in range(num_names)],
        "spelling": review.key_spelling,
        "origin": {"data": origin.data, "ids": origin.ids, "layout": origin.layout},
        "hasWholeNumbers": origin.has_whole_numbers,
        "numRows": len(ids) if origin.whole.is_positional else 0,
        "idChecksums": "".join(map(keys.id_checksum, ids)) if lists_ids else "",
    }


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
        "random": np.searchsorted(rows, queue.random).tolist(),
        "needsOneLabel": queue.needs_one_label,
        "groups": None if queue.groups is None else queue.groups.tolist(),
    }


def _spot_check(review: Review) -> dict[str, Any]:
    """With the share and its interval in percent, by examples checked and found wrong."""
    check = review.usual_check

    def percents(checked: int) -> Any:
        wrong = np.arange(checked + 1)
        shares = [wrong / max(checked, 1), *wilson_interval(wrong, checked)]
        return np.rint(100 * np.transpose(shares)).astype(int).tolist()

    return {
        "ids": [str(name) for name in check.ids],
        "minimum": check.minimum,
        "percents": [percents(checked) for checked in range(len(check.ids) + 1)],
    }


def _decisions(review: Review) -> Iterator[dict[str, Any]]:
    """In the form of store.js."""

    def entry(name: Any, key: keys.Key, given: float, made: Decision) -> dict[str, Any]:
        return {
            "id": str(name),
            "key": str(key),
            "given": cards.label(given),
            "decision": made.word,
            "corrections": [[cards.position(review, at), new] for at, new in made.corrections],
            "time": made.time,
            "isDated": made.is_dated,
        }

    made = review.ledger.by_row
    rows = np.array(list(made), "int64")
    columns = (review.whole_ids[rows], review.keys(rows), review.labels_in_data(rows))
    yield from map(entry, *columns, made.values())
    for stray in review.ledger.strays:
        yield {**entry(stray.id, stray.key, stray.given, stray.decision), "isStray": True}
