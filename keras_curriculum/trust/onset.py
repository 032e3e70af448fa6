"""When wrong labels begin to do harm, so that it is time to stop training on them.

Until then a doubted label may be a right one that is learned late.
"""

import numpy as np

from keras_curriculum import tasks
from keras_curriculum.record.record import Record

# Both are shares of the loss.
_LEAST_GAP = 0.05
_LEAST_FALL = 0.01


def witnesses(num_examples: int, seed: int) -> np.ndarray:
    """A mask of the examples to pass through the step at weight 0, for a held-out loss.

    They are 5 √N, and a tenth at most: enough to measure, and too few to be missed.
    """
    count = min(num_examples // 10, int(5 * np.sqrt(num_examples)))
    mask = np.zeros(num_examples, bool)
    mask[np.random.default_rng(seed).choice(num_examples, count, replace=False)] = True
    return mask


class Onset:
    """Get it from `record.running(Onset, seed)`.

    Attributes:
        has_come: Whether it is time. Once true, it stays so.
    """

    def __init__(self, record: Record, seed: int) -> None:
        self._witnesses = witnesses(record.num_examples, seed)
        self.has_come = False

    def add(self, record: Record, epoch: int) -> None:
        self.has_come = (
            self.has_come
            or is_memorizing(record, epoch, self._witnesses)
            # Far targets pull a regression away without being memorized.
            or (isinstance(record.task, tasks.Regression) and _has_stalled(record, epoch))
        )


def _has_stalled(record: Record, epoch: int) -> bool:
    """Whether the loss has all but stopped falling, so that large errors are there to stay."""
    if epoch == 0:
        return False
    before, now = (record.values("loss", number) for number in (epoch - 1, epoch))
    known = np.isfinite(before) & np.isfinite(now)
    before_sum, now_sum = (loss.sum(where=known, dtype=float) for loss in (before, now))
    return bool(before_sum - now_sum < _LEAST_FALL * abs(before_sum))


def is_memorizing(record: Record, epoch: int, witnesses: np.ndarray) -> bool:
    """Whether the trained examples have pulled ahead, by learning what does not carry over."""
    if epoch == 0:
        return False
    loss = record.values("loss", epoch)
    least_gap = _LEAST_GAP * abs(_means(loss, witnesses)[0])
    if epoch == 1:
        # The first epoch's losses are no baseline. Unpaired losses vary more, so ask for more.
        trained, unseen, error = _means(loss, witnesses)
        return unseen - trained - 2 * error > least_gap
    with np.errstate(invalid="ignore"):
        trained, unseen, error = _means(record.values("loss", 1) - loss, witnesses)
        recent_fall = record.values("loss", max(epoch - 2, 1)) - loss
    trained_lately, unseen_lately, _ = _means(recent_fall, witnesses)
    return trained - unseen - error > least_gap and unseen_lately < trained_lately / 2


def _means(values: np.ndarray, witnesses: np.ndarray) -> tuple[float, float, float]:
    """The mean of the trained examples, that of the witnesses, and the latter's standard error."""
    known = np.isfinite(values)
    trained, unseen = known & ~witnesses, values[known & witnesses]
    if len(unseen) < 2 or not trained.any():
        return np.nan, np.nan, np.nan
    error = unseen.std(ddof=1) / np.sqrt(len(unseen))
    return float(values.mean(where=trained, dtype=float)), float(unseen.mean()), float(error)
