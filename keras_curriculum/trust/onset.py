"""When wrong labels begin to do harm, so that it is time to stop training on them.

Until then a flagged label may be a right one that is learned late. Witnesses tell the two apart:
they pass through the step at weight 0, so they gain only from what carries over.
"""

import numpy as np

from keras_curriculum.aliases import Rows
from keras_curriculum.record.record import Record
from keras_curriculum.trust.hidden_class import HiddenClass
from keras_curriculum.trust.mistakes import Mistakes
from keras_curriculum.trust.model import Trust
from keras_curriculum.trust.teaching import Reviewed

_LEAST_GAP, _LEAST_FALL = 0.08, 0.01  # Shares of the loss.
_STANDARD_ERRORS = 2.5
_SAMPLE_SIZE = 200_000


class Onset:
    """Get it from `record.running(Onset)`.

    Attributes:
        epoch: The first epoch to weight by trust, once that is known.
        mistakes: How a classifier's labels went wrong, as known at that time.
        watched: The examples that were flagged when the labels began to show noise.
        memorizes_at_once: Whether one epoch has put the model ahead on all that it trained on.
    """

    def __init__(self, record: Record) -> None:
        self.epoch: int | None = None
        self.mistakes: Mistakes | None = None
        self.memorizes_at_once = self._does_harm = False
        self._watch(np.zeros(0, "int64"), 0)

    def _watch(self, rows: Rows, since: int) -> None:
        self.watched, self._since = rows, since
        self._is_witness = np.zeros(len(rows), bool)

    def add(self, record: Record, epoch: int) -> None:
        if epoch == 0 or self.epoch is not None:
            return
        if epoch == 1:
            # The first witnesses sat out one epoch, and this one measured them before it trained.
            losses = record.values("loss", 0), record.values("loss", 1)
            self.memorizes_at_once = _have_fallen_behind(record.values("weight", 0) == 0, *losses)
            self._does_harm = self.memorizes_at_once
        self._does_harm = (
            self._does_harm
            or self._is_memorizing(record, epoch)
            or (record.task.harms_at_once and _has_stalled(record, epoch))
        )
        trust = record.running(Trust, epochs=epoch + 1)
        if not trust.shows_noise or not record.task.may_leave_out(trust.case.take(trust.verdicts)):
            self._watch(self.watched[:0], 0)
        elif self._does_harm:
            self.epoch = epoch + 1
            self.mistakes = trust.judge.mistakes if isinstance(trust.judge, HiddenClass) else None
        elif not len(self.watched):
            flagged = np.flatnonzero(trust.verdicts)
            self._watch(np.setdiff1d(flagged, Reviewed.of(record).rows), epoch + 1)

    def _is_memorizing(self, record: Record, epoch: int) -> bool:
        """Whether the flagged labels that are trained on have pulled ahead of those held out."""
        if not len(self.watched):
            return False
        self._is_witness |= record.values("weight", epoch)[self.watched] == 0
        if epoch <= self._since:
            return False
        first, recent, now = (
            record.values("loss", number)[self.watched]
            for number in (self._since, max(epoch - 2, self._since), epoch)
        )
        with np.errstate(invalid="ignore"):
            gain, unseen_gain, _ = _means(recent - now, self._is_witness)
        return _have_fallen_behind(self._is_witness, first, now) and unseen_gain < gain / 2


def _have_fallen_behind(is_witness: np.ndarray, before: np.ndarray, now: np.ndarray) -> bool:
    """Whether the witnesses' losses are above those of trained examples that began alike."""
    is_sampled = np.arange(len(now)) % (1 + len(now) // _SAMPLE_SIZE) == 0
    rows = np.flatnonzero((is_witness | is_sampled) & np.isfinite(before) & np.isfinite(now))
    if not len(rows):
        return False
    start, loss = before[rows].astype(float), now[rows].astype(float)
    # Most of the spread was there before. A cubic in the earlier loss takes it out.
    powers = np.vander((start - start.mean()) / (start.std() or 1), 4)
    excess = loss - powers @ np.linalg.lstsq(powers, loss, rcond=None)[0]
    trained, unseen, error = _means(excess, is_witness[rows])
    return bool(unseen - trained > max(_LEAST_GAP * abs(loss.mean()), _STANDARD_ERRORS * error))


def _has_stalled(record: Record, epoch: int) -> bool:
    """Whether the loss has all but stopped falling, so that large errors are there to stay."""
    before, now = (record.values("loss", number) for number in (epoch - 1, epoch))
    known = np.isfinite(before) & np.isfinite(now)
    before_sum, now_sum = (loss.sum(where=known, dtype=float) for loss in (before, now))
    return bool(before_sum - now_sum < _LEAST_FALL * abs(before_sum))


def _means(values: np.ndarray, is_witness: np.ndarray) -> tuple[float, float, float]:
    """The mean of the trained examples, that of the witnesses, and the latter's standard error."""
    known = np.isfinite(values)
    trained, unseen = known & ~is_witness, values[known & is_witness]
    if len(unseen) < 2 or not trained.any():
        return np.nan, np.nan, np.nan
    error = unseen.std(ddof=1) / np.sqrt(len(unseen))
    return float(values.mean(where=trained, dtype=float)), float(unseen.mean()), float(error)
