"""Mistakes between particular classes. A model learns those, so the likelihood misses them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from keras_curriculum.tasks.classes.evidence import is_in_top_two
from keras_curriculum.tasks.evidence import Evidence

_STANDARD_ERRORS, _POOLED_ERRORS = 3, 2.5  # The first is asked of many pairs.
_LEAST_AGREEMENT = 1 / 3


@dataclass
class Predictions:
    """What the model says of some observed examples. The label has no part in `sureness`."""

    given: np.ndarray
    predicted: np.ndarray
    sureness: np.ndarray

    @classmethod
    def of(cls, seen: Evidence) -> "Predictions":
        assert seen.given is not None and seen.suggested is not None
        assert seen.other_classes is not None
        against = np.logaddexp(np.minimum(seen.suspicion, 0), seen.other_classes[0])
        predicted = np.where(seen.suspicion > 0, seen.suggested, seen.given)
        return cls(seen.given.astype(int), predicted.astype(int), seen.suspicion.clip(0) - against)

    @property
    def is_contradicted(self) -> np.ndarray:
        return self.given != self.predicted

    def contradictions(self, num_classes: int, *, only_sure: bool = False) -> sparse.csr_array:
        """Their number by predicted class and label; if asked, in the surer half of each class."""
        rows = self.is_contradicted
        if only_sure:
            rows = rows & _is_in_surer_half(self.sureness, self.predicted)
        return _table(np.ones(rows.sum()), self.predicted[rows], self.given[rows], num_classes)

    def agreement(self, num_classes: int) -> np.ndarray:
        """For each class, the share of its labels that the model agrees with."""
        agreed = np.bincount(self.given, ~self.is_contradicted, num_classes)
        return agreed / np.maximum(np.bincount(self.given, minlength=num_classes), 1)

    @property
    def errors_over_guessing(self) -> float:
        """The contradicted share, relative to that of always predicting the commonest label."""
        guessing = 1 - np.bincount(self.given).max() / len(self.given)
        return float(self.is_contradicted.mean() / guessing) if guessing else np.inf


def _is_in_surer_half(sureness: np.ndarray, groups: np.ndarray) -> np.ndarray:
    order = np.argsort(sureness)
    order = order[np.argsort(groups[order], kind="stable")]
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    is_surer = np.empty(len(order), bool)
    is_surer[order] = np.arange(len(order)) >= np.repeat(starts + sizes // 2, sizes)
    return is_surer


def learned_confusions(
    seen: Evidence, said: Predictions, slip_rates: np.ndarray
) -> sparse.csr_array:
    """By pair of true class and label, the number of mistakes whose rate the model has learned.

    Take the examples on which the model hesitates between the same two classes. If the labels are
    chance or the model is weak, the log odds of agreeing are about four times as high in their
    surer half as in the other. If one class is often labelled as the other, the two are level.
    """
    assert seen.suggested is not None
    num_classes = len(slip_rates)
    second = np.where(said.is_contradicted, said.given, seen.suggested)
    # The rate of a class that the model cannot find is level too, and means nothing.
    rows = is_in_top_two(seen) & (said.agreement(num_classes)[second] > _LEAST_AGREEMENT)
    names, group = np.unique((said.predicted * num_classes + second)[rows], return_inverse=True)
    cell = 4 * group + 2 * _is_in_surer_half(abs(seen.suspicion[rows]), group)
    counts = np.bincount(cell + said.is_contradicted[rows], minlength=4 * len(names))
    agreed, against = counts.reshape(-1, 2, 2).T
    unsure, sure = np.log((agreed + 0.5) / (against + 0.5))
    variances = 1 / (agreed + 0.5) + 1 / (against + 0.5)

    def standard_scores(ratio: float) -> np.ndarray:
        return (unsure - ratio * sure) / np.sqrt(variances[0] + ratio**2 * variances[1])

    is_level = standard_scores(1 / 2) > _STANDARD_ERRORS
    # A few hard pairs can be nearly level by nature. Many together need less proof.
    weights, scores = against.sum(axis=0), standard_scores(1 / 3)
    weights *= weights >= 10
    is_spread = weights.max(initial=0) < weights.sum() / 4
    if is_spread and weights @ scores > _POOLED_ERRORS * np.linalg.norm(weights):
        is_level = (scores > 0) & (weights > 0)
    true, label = np.divmod(names[is_level], num_classes)
    slipped = slip_rates[label] * np.bincount(said.predicted)[true]  # Those are level too.
    return _table(np.maximum(2 * against[1, is_level] - slipped, 0), true, label, num_classes)


def _table(counts: np.ndarray, true: np.ndarray, label: np.ndarray, size: int) -> sparse.csr_array:
    """Sparse, as all pairs would not fit with tens of thousands of classes."""
    return sparse.csr_array((counts, (true, label)), (size, size))
