"""The model of trust: the odds that each label is right. docs/label-issues.md derives it."""

import math

import numpy as np
from scipy import special

from keras_curriculum import tasks
from keras_curriculum.record.record import Record
from keras_curriculum.tasks.evidence import Evidence
from keras_curriculum.trust import mistakes

_SAMPLE_SIZE = 200_000  # Shares are estimated from at most this many examples.
_NOISE_TEST_SIZE = 50_000  # With more, the slightest miscalibration would be significant.
_SAY_POWER, _NO_SAY = 8, 1e-200
_LARGEST_MARGIN = 1e4
_WEAK_ERROR_RATE = 1 / 3
_NOISY_SHARE = 0.05
_MAX_CLASSES_IN_TABLE = 2048


def has_verdicts(record: Record) -> bool:
    """Whether the record holds what it takes to judge its labels."""
    return record.task.evidence is not None


class Trust:
    """Remembers the evidence of all epochs. Get it from `record.running(Trust)`.

    Attributes:
        case: The remembered margins, each with the rival that the model was surest of.
    """

    def __init__(self, record: Record) -> None:
        size = record.num_examples
        self._is_classifier = record.is_classifier
        self._task = record.task
        self._sample = np.random.default_rng(0).choice(size, min(size, _SAMPLE_SIZE), replace=False)
        dtype = "float32" if isinstance(self._task, tasks.Regression) else "int32"
        given, rival = np.full((2, size), np.nan if dtype == "float32" else -1, dtype)
        position = None if self._is_classifier else np.full(size, -1, "int32")
        self.case = Evidence(np.full(size, np.nan, "float32"), given, rival, position)
        self._classes_showed_noise = False
        self._most_agreed = 0
        self._say = np.zeros(size)  # In `float64`, as it spans hundreds of powers of ten.
        self._best_vote = np.full(size, -np.inf, "float32")
        # For the sample. An epoch may skip rows, and those that it skips are not typical.
        self._latest_margin = np.full(len(self._sample), np.nan, "float32")
        self._latest_rival = np.full(len(self._sample), -1, "int32")
        self._latest_sureness = np.zeros(len(self._sample), "float32")
        self._sureness = np.zeros(len(self._sample), "float32")
        self._log_odds: np.ndarray | None = None
        self._predictions: mistakes.Predictions | None = None

    def add(self, record: Record, epoch: int) -> None:
        if record.epochs[epoch].task != self._task.name:
            return
        seen = self._task.evidence(record, epoch)
        observed = np.isfinite(seen.margin)
        if not observed[self._sample].any():
            return
        self._log_odds = self._predictions = None
        self._note_sample(record, epoch, seen, observed)
        say = self._say_of(epoch)

        # A running weighted mean.
        np.add(self._say, say, out=self._say, where=observed)
        share = np.divide(say, self._say, out=np.zeros_like(seen.margin), where=observed)
        margin, mean = seen.margin.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN), self.case.margin
        np.copyto(mean, margin, where=share == 1)
        np.add(mean, share * (margin - mean), out=mean, where=observed)
        self._sureness += share[self._sample] * (self._latest_sureness - self._sureness)

        # The rival comes from the epoch that had both much say and a low margin.
        vote = math.log(say) - margin / 2
        wins = np.flatnonzero(observed & (vote > self._best_vote))
        self._best_vote[wins] = vote[wins]
        self.case.rival[wins], self.case.given[wins] = seen.rival[wins], seen.given[wins]
        if self.case.position is not None and seen.position is not None:
            self.case.position[wins] = seen.position[wins]

    def _note_sample(
        self, record: Record, epoch: int, seen: Evidence, observed: np.ndarray
    ) -> None:
        is_new = observed[self._sample]
        rows = self._sample[is_new]
        self._latest_margin[is_new] = seen.margin[rows]
        if not self._is_classifier:
            return
        self._latest_rival[is_new] = seen.rival[rows]
        self._latest_sureness[is_new] = _sureness(record, epoch, rows, seen.margin[rows])
        if epoch > 0 and not self._classes_showed_noise:
            known = np.flatnonzero(~np.isnan(self._latest_margin))[:_NOISE_TEST_SIZE]
            given = seen.given[self._sample[known]]
            predicted = np.where(self._latest_margin[known] < 0, self._latest_rival[known], given)
            latest = mistakes.Predictions(given, predicted, self._latest_sureness[known])
            self._classes_showed_noise = mistakes.show_noise(latest)

    def _say_of(self, epoch: int) -> float:
        """How much an epoch counts.

        Contradictions grow while the model learns the task, and fade once it memorizes, so the
        epochs with the strongest ones decide. Among equals the later one knows more. The first
        begins untrained, and counts only where there is no other; so does one in which training
        has blown up.
        """
        agreed = int(np.count_nonzero(self._latest_margin >= 0))
        self._most_agreed = max(self._most_agreed, agreed)
        has_blown_up = self._is_classifier and agreed < self._most_agreed / 2
        if epoch == 0 or has_blown_up:
            return _NO_SAY
        against = np.minimum(self._latest_margin, 0).clip(-_LARGEST_MARGIN)
        strength = np.nanmean(np.square(against)) + 1e-4
        return float(strength) ** _SAY_POWER * (epoch + 1)

    def predictions(self) -> mistakes.Predictions:
        """What a classifier has predicted for the sample, over all epochs."""
        if self._predictions is None:
            rows, case = self._known_rows, self.case
            predicted = np.where(case.margin[rows] < 0, case.rival[rows], case.given[rows])
            sureness = self._sureness[~np.isnan(self._latest_margin)]
            self._predictions = mistakes.Predictions(case.given[rows], predicted, sureness)
        return self._predictions

    def table_of_mistakes(self) -> np.ndarray | None:
        """How often each class is given each label. None for other tasks, and for a vocabulary."""
        if not self._is_classifier or self._num_classes > _MAX_CLASSES_IN_TABLE:
            return None
        return mistakes.Table(self.predictions(), self._num_classes).dense()

    @property
    def _num_classes(self) -> int:
        return 1 + max(int(self.case.given.max()), int(self.case.rival.max()))

    @property
    def _has_evidence(self) -> bool:
        return not np.isnan(self._latest_margin).all()

    @property
    def log_odds(self) -> np.ndarray:
        """That each label is right; NaN without evidence."""
        if self._log_odds is None:
            case = self.case
            if not self._has_evidence:
                self._log_odds = case.margin
            elif self._is_classifier:
                self._log_odds = mistakes.log_odds(
                    case.margin, case.given, case.rival, self.predictions(), self._num_classes
                )
            else:
                self._log_odds = case.margin + np.float32(self._prior_log_odds())
        return self._log_odds

    def _prior_log_odds(self) -> float:
        """For the tasks whose record is too thin to show a pattern of mistakes."""
        noise = mistakes.LEAST_NOISE
        if not isinstance(self._task, tasks.Sequences):
            return -special.logit(noise)
        # A wrong tag is any of the others. The mistakes that are plain even so set the rate.
        choices = np.log(max(self._num_classes - 1, 1))
        plain = self.case.margin[self._known_rows] + choices - special.logit(noise) < 0
        return choices - special.logit(np.clip(plain.mean(), noise, 0.5))

    @property
    def _known_rows(self) -> np.ndarray:
        return self._sample[~np.isnan(self._latest_margin)]

    @property
    def shows_noise(self) -> bool:
        """Whether so many labels are wrong that a model may be better off without them."""
        if self._is_classifier or not self.can_judge:
            return self._classes_showed_noise
        rows = self._known_rows
        doubted = rows[self.log_odds[rows] < 0]
        if len(doubted) < _NOISY_SHARE * len(rows):
            return False
        if not isinstance(self._task, tasks.Regression):
            return True
        # Far targets on one side only may be a long tail, and the mean needs those.
        above = np.mean(self.case.given[doubted] > self.case.rival[doubted])
        return bool(1 / 3 < above < 2 / 3)

    @property
    def can_judge(self) -> bool:
        """False if the model errs so often that its contradictions may all be its own errors."""
        if not self._has_evidence:
            return False
        if self._is_classifier:
            is_strong = self.predictions().contradicted.mean() <= _WEAK_ERROR_RATE
            return bool(self._classes_showed_noise or is_strong)
        if isinstance(self._task, tasks.Regression):
            return True  # Its margins are measured in the model's own typical error.
        contradicted = self.case.margin[self._known_rows] < 0
        # The weakest of several labels is contradicted more often than a single one.
        return bool(contradicted.mean() <= 1 - _WEAK_ERROR_RATE)

    @property
    def verdicts(self) -> np.ndarray:
        """The labels that are more likely wrong than right."""
        return (self.log_odds < 0) & self.can_judge


def _sureness(record: Record, epoch: int, rows: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """The probability of the predicted class, with `margin` in place of the recorded one."""
    own = record.values("confidence", epoch)[rows].astype(float)
    recorded = record.values("margin", epoch)[rows].astype(float)
    top_two = np.minimum(own * (1 + np.exp(-recorded.clip(-80))), 1)
    top_two[recorded < -80] = 1  # Too small for float32: the rival has it all.
    return top_two * special.expit(np.abs(margin))
