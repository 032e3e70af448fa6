"""The likely true class of every example, for a run that trains on a review.

The lessons are fitted on the reviewed rows and used on the others, so the run must have treated
both alike until then. That is why it begins on the labels from before the review.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from keras_curriculum.aliases import Rows
from keras_curriculum.record.record import Record
from keras_curriculum.tasks.evidence import Evidence, pairs
from keras_curriculum.trust.confusions import Predictions
from keras_curriculum.trust.lessons import LEAST_RANDOM, Lessons, count_random, is_drawn_at_random
from keras_curriculum.trust.model import Trust

_LEAST_REVIEWED, _LEAST_WRONG = 20, 5
_READY_ERRORS, _LONGEST_WAIT = 0.5, 5  # Relative to the errors of guessing; in epochs.
_PRIOR_LOG_ODDS = -3
# Teaching pays only if the review proves this much noise, and far more than the run shows alone.
_LEAST_NOISE, _LEAST_SURPLUS = 0.015, 2.5
_LEAST_CHANCE = 0.15  # To hedge against less costs more than it gains.
_NUM_HABITS = 2
WIDTH = 2 + _NUM_HABITS  # The label, its rival and its usual corrections.


@dataclass(frozen=True)
class Reviewed:
    """The kept and the relabelled rows of a record, with their labels before the review."""

    rows: Rows
    originals: np.ndarray
    is_wrong: np.ndarray

    @classmethod
    def of(cls, record: Record) -> "Reviewed":
        decisions, source_rows = record.run.decisions, record.run.identity.source_rows
        if decisions is None:
            return cls(np.zeros(0, "int64"), np.zeros(0), np.zeros(0, bool))
        relabelled, first = np.unique(decisions.relabelled, return_index=True)
        rows = np.r_[decisions.kept, relabelled]
        originals = np.r_[np.full(len(decisions.kept), np.nan), decisions.originals[first]]
        if source_rows is not None:
            rows = pd.Index(source_rows).get_indexer(rows)
        is_wrong = np.arange(len(rows)) >= len(decisions.kept)
        return cls(*(values[rows >= 0] for values in (rows, originals, is_wrong)))

    @property
    def corrections(self) -> tuple[Rows, np.ndarray]:
        """The rows that had another class before, and that class."""
        had_class = self.is_wrong & (self.originals >= 0)
        return self.rows[had_class], self.originals[had_class].astype("int32")


class Teaching:
    """Get it from `record.running(Teaching)`.

    Attributes:
        is_waiting: Whether the reviewed rows are still to be treated like the others.
        classes, shares: For each row a few classes, its label first, and the probability of each.
            None while waiting, and if the review shows no more than the run does by itself.
    """

    def __init__(self, record: Record) -> None:
        self.reviewed = reviewed = Reviewed.of(record)
        is_enough = (
            len(reviewed.rows) >= _LEAST_REVIEWED and reviewed.is_wrong.sum() >= _LEAST_WRONG
        )
        self.is_waiting = bool(is_enough)
        self.classes: np.ndarray | None = None
        self.shares: np.ndarray | None = None
        self._before: Evidence | None = None

    def add(self, record: Record, epoch: int) -> None:
        if not self.is_waiting and self._before is None:
            return
        if not record.task.takes_targets:
            self.is_waiting = False
            return
        seen = record.task.evidence(record, epoch)
        _restore(seen, *self.reviewed.corrections)
        before, self._before = self._before, None
        if before is not None:
            # This epoch measured each row before it trained on it, so it is the last to be alike.
            seen = before.mean_with(seen)
        elif not _is_ready(seen.observed(), epoch):
            return
        self.is_waiting = False
        least = self._teach(record, seen) / len(seen.observed().suspicion)
        shown_by_run = np.nan_to_num(record.running(Trust, epochs=epoch + 1).noise)
        if least <= max(_LEAST_SURPLUS * shown_by_run, _LEAST_NOISE):
            self.classes = self.shares = None
        elif before is None:
            self._before = seen

    def _teach(self, record: Record, seen: Evidence) -> float:
        """Returns how many of the other labels are wrong at least; 0 if no row was random."""
        reviewed, is_seen = self.reviewed, ~np.isnan(seen.suspicion)
        known = is_seen[reviewed.rows]
        kinds, odds = record.task.kinds_of_mistake(seen), seen.suspicion + _PRIOR_LOG_ODDS
        rows, is_wrong = reviewed.rows[known], reviewed.is_wrong[known]
        assert record.run.decisions is not None
        is_random = is_drawn_at_random(record, record.run.decisions, rows)
        if is_random.sum() < LEAST_RANDOM:  # The user may have drawn another sample.
            if count_random(odds, rows[~is_wrong]) < max(LEAST_RANDOM, len(rows) / 5):
                return 0
            is_random = odds[rows] <= np.nanmedian(odds)
        lessons = Lessons(odds, [odds], kinds, rows, is_wrong, is_random.sum(), ~is_random)
        chance = np.nan_to_num(special.expit(lessons.score))[:, None]
        chance[reviewed.rows] = 0
        chance[chance < _LEAST_CHANCE] = 0
        others, shares = _if_wrong(seen, rows[is_wrong], record.labels[rows[is_wrong]])
        self.classes = np.c_[record.labels, others].clip(0)
        self.shares = np.c_[1 - chance, chance * np.nan_to_num(shares)].astype("float32")
        is_seen[reviewed.rows] = False
        return lessons.wrong_among(np.flatnonzero(is_seen))[1]


def _is_ready(seen: Evidence, epoch: int) -> bool:
    """Whether the model has learned enough for its predictions to tell kinds of mistake apart."""
    if not len(seen.suspicion):
        return False
    return epoch >= _LONGEST_WAIT or Predictions.of(seen).errors_over_guessing < _READY_ERRORS


def _restore(seen: Evidence, rows: Rows, originals: np.ndarray) -> None:
    """Makes the evidence on corrected rows what it would be for their original labels."""
    assert seen.given is not None and seen.suggested is not None and seen.other_classes is not None
    true, rival, odds = seen.given[rows], seen.suggested[rows], seen.suspicion[rows]
    rest, third = seen.other_classes[:, rows]
    was_rival = rival == originals
    # Otherwise it is taken to be the third class, as the model has trained on it.
    own = np.where(was_rival, odds, np.minimum(third, odds) - np.log(1.5))
    loser = np.where(was_rival, -np.inf, np.minimum(odds, 0))
    seen.given, seen.suggested = seen.given.astype("int32"), seen.suggested.astype("int32")
    seen.given[rows] = originals
    seen.suggested[rows] = np.where(was_rival | (odds < 0), true, rival)
    seen.suspicion[rows] = np.where(was_rival, 0, np.maximum(odds, 0)) - own
    with np.errstate(invalid="ignore"):  # A row that was not observed.
        seen.other_classes[:, rows] = np.logaddexp(loser, [rest, third]) - own


def _if_wrong(seen: Evidence, rows: Rows, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each example, the classes that it may have instead, and the probability of each.

    They are the rival, and the classes that its label was most often corrected to in `rows`.
    """
    assert seen.given is not None and seen.suggested is not None and seen.other_classes is not None
    num_classes = 1 + max(int(seen.given.max()), int(seen.suggested.max()))
    counts = pd.Series(pairs(seen.given[rows], true)).value_counts()
    label, new = np.divmod(counts.index.to_numpy(), 2**32)
    place = pd.Series(label).groupby(label).cumcount().to_numpy()
    habits = np.tile(np.arange(num_classes, dtype="int32")[:, None], _NUM_HABITS)
    is_common = place < _NUM_HABITS
    habits[label[is_common], place[is_common]] = new[is_common]

    given, classes = seen.given[:, None], np.c_[seen.suggested, habits[seen.given]]
    found = counts.index.get_indexer(pairs(given, classes).ravel()).reshape(classes.shape)
    weights = 1 + np.append(counts.to_numpy("float32"), np.float32(0))[found]
    # Against the rival, each of the other classes has an even part of the remaining odds.
    odds = np.exp(seen.other_classes[0] - seen.suspicion) / max(num_classes - 2, 1)
    is_new = (classes[:, 1:] != classes[:, :1]) & (classes[:, 1:] != given)
    weights[:, 1:] *= is_new * np.sqrt(odds.clip(max=1))[:, None]
    return classes, weights / weights.sum(axis=1, keepdims=True)
