"""Which labels to doubt, and how many. docs/label-issues.md gives the reasoning."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from keras_curriculum.record.ordering import standing_in_class

if TYPE_CHECKING:
    from keras_curriculum.record.record import Record

_SAMPLE_SIZE = 500_000  # Shares are estimated from at most this many examples.
_SURE_SHARE, _SUREST_SHARE = 0.4, 0.1
_SMALL_CLASS = 300
_RARE_RATIO = 3
_LEARNED_SHARE = 0.2
_MIN_COUNT_PER_PAIR = 20


@dataclass(frozen=True)
class Reading:
    """What one epoch says about the labels as a whole.

    Attributes:
        contradicted: The share of labels that the model contradicts: the noise plus its errors.
        surely_contradicted: The same among its surer predictions of each class.
        surest_contradicted: The same among the very surest.
        class_size: The mean number of examples in a class.
        mean_contradiction: The mean of the negative margins, with 0 for the other examples.
        left_out: Whether the policy left suspects out of this epoch.
        is_first: Whether it began untrained. It then counts only while it is the only one.
    """

    contradicted: float
    surely_contradicted: float
    surest_contradicted: float
    class_size: float
    mean_contradiction: float
    left_out: bool
    is_first: bool

    @property
    def noise(self) -> float:
        """A weighted harmonic mean of the two shares that bracket the truth.

        In a small class a wrong label soon sways its own prediction, so that fewer look sure.
        """
        lower, upper = self.surely_contradicted, self.contradicted
        sway = _SMALL_CLASS / (_SMALL_CLASS + self.class_size)
        return 1 / ((1 - sway) / lower + sway / upper) if lower else 0.0

    @property
    def sharpness(self) -> float:
        """The typical margin against a contradicted label. A handful of them count for little."""
        return self.mean_contradiction / (self.contradicted + 0.02)

    @property
    def weight(self) -> float:
        """Contradictions sharpen while the model learns the task, and fade once it memorizes."""
        return 1e-40 if self.is_first else self.sharpness**16 * self.contradicted**2 + 1e-30

    @property
    def shows_noise(self) -> bool:
        """A model errs where it is unsure, but wrong labels fall on its surest predictions too.

        The weaker the model, the more of those it gets wrong itself, so the more it must show.
        """
        expected = self.contradicted * (0.2 + self.contradicted / 2)
        return self._against_the_surest > expected

    @property
    def is_too_weak(self) -> bool:
        """The model errs often, and on its surest predictions no more than it would by itself."""
        if self.contradicted <= 1 / 3 or self.shows_noise:
            return False
        return self._against_the_surest < 2 * self.contradicted**3

    @property
    def _against_the_surest(self) -> float:
        return self.surest_contradicted * min(self.sharpness, 1)


class Trust:
    """Weighs each epoch's margins as evidence against the labels. Feed it with `add`."""

    def __init__(self, dynamics: "Record") -> None:
        size = dynamics.num_examples
        self._sample = np.random.default_rng(0).choice(size, min(size, _SAMPLE_SIZE), replace=False)
        self._sample.sort()
        # The sample's latest margin, rival and confidence in the prediction, since an epoch may
        # skip rows, and those that it skips are not typical.
        self._latest = np.full((3, len(self._sample)), np.nan)
        self._suspicion, self._weight = np.zeros(size), np.zeros(size)
        self._best_vote = np.zeros(size, "float32")
        self.rival = np.full(size, -1, "int32")
        self.readings: list[Reading] = []

    def add(self, dynamics: "Record", epoch: int) -> None:
        labels, rival = dynamics.labels, dynamics.values("rival", epoch)
        margin = dynamics.values("margin", epoch)
        margin = np.where(np.isfinite(margin) & (labels >= 0), margin, np.nan)
        observed = ~np.isnan(margin)
        if not observed.any():
            return
        num_classes = 1 + max(int(labels.max()), int(rival.max()))
        rows = self._sample
        with np.errstate(over="ignore", invalid="ignore"):
            sureness = dynamics.values("confidence", epoch)[rows] * np.exp(
                np.maximum(-margin[rows], 0.0)
            )
        margin = _fair_to_rare_classes(margin, labels, rival, num_classes)
        self._latest = np.where(observed[rows], [margin[rows], rival[rows], sureness], self._latest)

        known = ~np.isnan(self._latest[0])
        unlearned = _in_unlearned_class(margin, labels, num_classes)
        if not (known & ~unlearned[rows]).any():
            return
        known &= ~unlearned[rows]
        margins, rivals, sureness = self._latest[:, known]
        given, against = labels[rows][known].astype(int), margins < 0
        predicted = np.where(against, rivals.astype(int), given)
        by_class, shares = standing_in_class(np.argsort(-sureness, kind="stable"), predicted)
        standing = np.empty_like(shares)
        standing[by_class] = shares
        reading = Reading(
            contradicted=float(against.mean()),
            surely_contradicted=float(against[standing < _SURE_SHARE].mean()),
            surest_contradicted=float(against[standing < _SUREST_SHARE].mean()),
            class_size=dynamics.num_examples / num_classes,
            mean_contradiction=float(np.clip(-margins, 0, 10).mean()),
            left_out=bool(dynamics.epochs[epoch].logs.get("left_out")),
            is_first=epoch == 0,
        )
        self.readings.append(reading)
        weight = reading.weight

        suspicion = -margin
        if len(given) >= _MIN_COUNT_PER_PAIR * num_classes**2:
            sure = standing < 0.5
            suspicion += _pair_bonus(predicted[sure], given[sure], num_classes)[rival, labels]
        suspicion = np.where(unlearned, np.minimum(suspicion, 0), suspicion)
        self._suspicion += weight * np.where(observed, suspicion, 0).astype("float64")
        self._weight += weight * observed
        vote = np.where(observed, np.float32(np.log(weight) + 100) - margin / 4, 0)
        self.rival = np.where(vote > self._best_vote, rival, self.rival)
        self._best_vote = np.maximum(vote, self._best_vote)

    @property
    def noise(self) -> float:
        """The estimated share of wrong labels."""
        # Leaving suspects out changes what is contradicted, so such epochs measure no noise.
        plain = [reading for reading in self.readings if not reading.left_out]
        weights = [reading.weight * reading.sharpness**16 + 1e-300 for reading in plain]
        return float(np.average([r.noise for r in plain], weights=weights)) if plain else 0.0

    @property
    def can_judge(self) -> bool:
        """False if even the best epoch cannot tell wrong labels from the model's own errors."""
        if any(reading.left_out for reading in self.readings):
            return True
        return bool(self.readings) and not max(self.readings, key=lambda r: r.weight).is_too_weak

    def suspicion(self) -> np.ndarray:
        """Above 0, the evidence speaks for another class. NaN without any evidence."""
        with np.errstate(invalid="ignore"):
            return (self._suspicion / self._weight).astype("float32")

    def verdicts(self, suspicion: np.ndarray) -> np.ndarray:
        """The labels to call wrong: the suspects, if the model is fit to judge."""
        return self.suspects(suspicion) & self.can_judge

    def suspects(self, suspicion: np.ndarray, share: float = 1) -> np.ndarray:
        """The most suspect of the contradicted labels, as many as `share` of the noise."""
        count = round(share * self.noise * np.count_nonzero(self._weight))
        contradicted = suspicion > 0
        if not 0 < count < np.count_nonzero(contradicted):
            return contradicted & (count > 0)
        return suspicion >= np.partition(suspicion[contradicted], -count)[-count]


def _fair_to_rare_classes(
    margin: np.ndarray, labels: np.ndarray, rival: np.ndarray, num_classes: int
) -> np.ndarray:
    """Takes out what the model holds against a label only because its class is rare."""
    sizes = np.bincount(labels[labels >= 0], minlength=num_classes)
    log_sizes = np.log(sizes + 1, dtype="float32")
    if np.ptp(log_sizes) <= np.log(_RARE_RATIO):
        return margin
    return margin + np.maximum(log_sizes[rival] - log_sizes[labels] - math.log(_RARE_RATIO), 0)


def _in_unlearned_class(margin: np.ndarray, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """A model that has not learned a class cannot judge its labels."""
    seen, agreed = (
        np.bincount(labels[rows], minlength=num_classes)
        for rows in (~np.isnan(margin), margin >= 0)
    )
    return (agreed < _LEARNED_SHARE * seen)[labels]


def _pair_bonus(predicted: np.ndarray, given: np.ndarray, num_classes: int) -> np.ndarray:
    """By true and given class: half the log of how much likelier than usual that mistake is."""
    pairs = np.bincount(predicted * num_classes + given, minlength=num_classes**2)
    counts = pairs.reshape(num_classes, num_classes) * (1 - np.eye(num_classes))
    usual = counts.sum(axis=1, keepdims=True) / (num_classes - 1)
    smoothing = 10 + 0.3 * usual
    return (0.5 * np.log((counts + smoothing) / (usual + smoothing))).astype("float32")
