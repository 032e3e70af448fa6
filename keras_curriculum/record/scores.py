"""Every score that a record allows: a recorded value, folded over the epochs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from keras_curriculum.errors import check_choice
from keras_curriculum.record import over_epochs
from keras_curriculum.tasks import Task


class Recorded(Protocol):
    """The part of a record that scores are read from."""

    @property
    def task(self) -> Task: ...
    @property
    def num_examples(self) -> int: ...
    @property
    def num_epochs(self) -> int: ...
    def values(self, name: str, epoch: int) -> np.ndarray: ...


@dataclass(frozen=True)
class Score:
    value: str
    fold: type[over_epochs.Fold]
    higher_is_harder: bool = True


SCORES = {
    "last_loss": Score("loss", over_epochs.Last),
    "mean_loss": Score("loss", over_epochs.Mean),
    "early_loss": Score("loss", over_epochs.Early),
    "loss_drop": Score("loss", over_epochs.Drop, higher_is_harder=False),
    "time_to_learn": Score("loss", over_epochs.FirstBelow),
    "learned_epoch": Score("correct", over_epochs.LearnedEpoch),
    "forgetting_events": Score("correct", over_epochs.ForgettingEvents),
    "forgetting_score": Score("correct", over_epochs.ForgettingScore),
    "confidence": Score("confidence", over_epochs.Mean, higher_is_harder=False),
    "variability": Score("confidence", over_epochs.Deviation),
    "correctness": Score("correct", over_epochs.Mean, higher_is_harder=False),
    "aum": Score("margin", over_epochs.Mean, higher_is_harder=False),
    "el2n": Score("el2n", over_epochs.Early),
}


NEEDS_CLASSES = (
    "Class scores are recorded only for models that give each example one class (binary or "
    "multi-class). If the model has several classifying heads, choose one with `output=`."
)


def available(dynamics: Recorded) -> list[str]:
    return [n for n, score in SCORES.items() if score.value in dynamics.task.scored_values]


class RunningScore:
    """One score, to which epochs are added as they come."""

    def __init__(self, dynamics: Recorded, name: str, threshold: float | None = None) -> None:
        self._name, self._score = name, SCORES[check_choice("score", name, SCORES)]
        if dynamics.num_epochs and name not in available(dynamics):
            raise ValueError(
                f"{NEEDS_CLASSES} Use a loss score, such as 'mean_loss', not {name!r}."
            )
        self.fold = self._score.fold(dynamics.num_examples)
        if self._score.fold is over_epochs.FirstBelow:
            threshold = dynamics.task.learned_loss if threshold is None else threshold
            self.fold = over_epochs.FirstBelow(dynamics.num_examples, threshold)

    def add(self, dynamics: Recorded, epoch: int) -> None:
        self.fold.add(epoch, dynamics.values(self._score.value, epoch))

    def difficulty(self) -> np.ndarray:
        return as_difficulty(self._name, self.fold.result())


def compute(
    dynamics: Recorded, names: Sequence[str], epochs: Sequence[int], threshold: float | None = None
) -> dict[str, np.ndarray]:
    """Each recorded value is read once, for all the scores that are made of it."""
    for name in names:
        check_choice("score", name, SCORES)
    results: dict[str, np.ndarray] = {}
    for value in dict.fromkeys(SCORES[name].value for name in names):
        running = {
            n: RunningScore(dynamics, n, threshold) for n in names if SCORES[n].value == value
        }
        for epoch in epochs:
            values = dynamics.values(value, epoch)
            for score in running.values():
                score.fold.add(epoch, values)
        results |= {name: running.pop(name).fold.result() for name in list(running)}
    return {name: results[name] for name in names}


def as_difficulty(name: str, values: np.ndarray) -> np.ndarray:
    return values if SCORES[name].higher_is_harder else -values
