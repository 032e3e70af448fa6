"""The model of trust: the odds that each label is wrong."""

import numpy as np
from scipy import special

from keras_curriculum.record.record import Record
from keras_curriculum.tasks.classes.evidence import sample_size
from keras_curriculum.tasks.evidence import Evidence, sample_rows
from keras_curriculum.trust.hidden_class import HiddenClass
from keras_curriculum.trust.memory import Memory, say_of
from keras_curriculum.trust.tail import Tail


def has_verdicts(record: Record) -> bool:
    """Whether the record holds what it takes to judge its labels."""
    return record.task.evidence is not None


class Trust:
    """Get it from `record.running(Trust)`, for a record that `has_verdicts`.

    Attributes:
        judge: Turns the evidence into odds. None until a label was observed.
    """

    def __init__(self, record: Record) -> None:
        self._task = record.task
        self.sample = np.arange(0)
        self._memory: Memory | None = None
        self.judge: HiddenClass | Tail | None = None
        self._is_biased = False
        self._score: np.ndarray | None = None
        self._size = record.num_examples

    def add(self, record: Record, epoch: int) -> None:
        if record.epochs[epoch].task != self._task.name:
            return
        seen: Evidence = self._task.evidence(record, epoch)
        seen.suspicion = seen.suspicion.astype("float32")
        seen.suspicion[np.isinf(seen.suspicion)] = np.nan
        self._memory = self._memory or Memory(seen)
        if self.judge is None:
            self.sample = sample_rows(self._size, sample_size(record.labels))
        some = seen.take(self.sample)
        if np.isnan(some.suspicion).all():
            return
        judge = self.judge = self.judge or self._judge_for(seen)
        strength, self._score = judge.strength(some), None
        self._memory.add(seen, say_of(strength, epoch))
        if not self._is_biased and (strength or epoch == 0):
            judge.learn(epoch, some, self.case.take(self.sample))
        self._is_biased = self._is_biased or _neglects_suspects(record, epoch, self.sample, some)

    def _judge_for(self, seen: Evidence) -> HiddenClass | Tail:
        if seen.other_classes is None:
            return Tail(self._task.least_scale, self._task.prior_log_odds)
        return HiddenClass()

    @property
    def case(self) -> Evidence:
        """The evidence of all epochs together."""
        assert self._memory is not None
        return self._memory.case

    @property
    def score(self) -> np.ndarray:
        """The log odds that each label is wrong; NaN without evidence."""
        if self.judge is None:
            return np.full(self._size, np.nan, "float32")
        if self._score is None:
            self._score = self.judge.score(self.case, self.sample)
        return self._score

    @property
    def can_judge(self) -> bool:
        """False if the model errs so often that what it holds against labels may be its errors."""
        return self.judge is not None and self.judge.can_judge

    @property
    def verdicts(self) -> np.ndarray:
        """The labels that are more likely wrong than right."""
        return (self.score > 0) & self.can_judge

    @property
    def noise(self) -> float:
        """The share of wrong labels that the run shows; NaN if it cannot tell."""
        if not self.can_judge:
            return np.nan
        return float(np.nanmean(special.expit(self.score[self.sample])))

    @property
    def shows_noise(self) -> bool:
        """Whether so many labels are wrong that a model may be better off without them."""
        judge = self.judge
        return judge is not None and judge.is_proven and self.noise > judge.noisy_share


def _neglects_suspects(record: Record, epoch: int, rows: np.ndarray, seen: Evidence) -> bool:
    """Whether an epoch trained on other targets, or far less on the suspects than on the rest.

    The model then turns against those labels, right or wrong, and later epochs overstate the noise.
    """
    if record.epochs[epoch].logs.get("retargeted", 0) > 0:
        return True
    effort = record.values("weight", epoch)[rows] * record.values("counts", epoch)[rows]
    is_seen = ~np.isnan(seen.suspicion)
    effort, suspicion = effort[is_seen], seen.suspicion[is_seen]
    return bool(effort[suspicion >= np.quantile(suspicion, 0.98)].mean() < effort.mean() / 2)
