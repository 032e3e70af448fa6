"""How labels of one class per example go wrong, read from the model's surer predictions."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from keras_curriculum.record.ordering import standing_in_class

LEAST_NOISE = 0.01
"""The share of wrong labels to expect where none is seen, so that a blatant one is flagged."""

# For the odds of a label.
_MAX_SHARPNESS, _FEW = 8, 10
_PRIOR_EXAMPLES_PER_PAIR = 5
_LEARNED_SHARE = 0.1
# People err more on the examples that the model is unsure of, and those are the ones to decide.
_MISTAKES_WHEN_UNSURE = 4

# For telling wrong labels from chance.
_LEAST_PROVEN_NOISE = 0.015
_NUM_BINS, _STANDARD_ERRORS = 20, 4
_MUCH_NOISE, _CLEARLY_BEATS_GUESSING, _LEVEL_LEAD = 0.07, 0.7, 0.72


@dataclass
class Predictions:
    """A sample of the examples, each with its label, the predicted class and its probability."""

    given: np.ndarray
    predicted: np.ndarray
    sureness: np.ndarray

    def __post_init__(self) -> None:
        self.given, self.predicted = self.given.astype(int), self.predicted.astype(int)
        self.contradicted = self.given != self.predicted
        # Within each class, or the easy classes would speak for all.
        by_class, shares = standing_in_class(
            np.argsort(-self.sureness, kind="stable"), self.predicted
        )
        self._standing = np.empty_like(shares)
        self._standing[by_class] = shares

    def surest(self, share: float) -> np.ndarray:
        """A mask of that share of the predictions of each class."""
        return self._standing < share

    @property
    def errors_over_guessing(self) -> float:
        """The contradicted share, relative to that of always predicting the commonest label."""
        guessing = 1 - np.bincount(self.given).max() / len(self.given)
        return float(self.contradicted.mean() / guessing) if guessing else np.inf

    def contradicted_among_surest(self, share: float) -> float:
        return float(self.contradicted[self.surest(share)].mean())


def log_odds(
    margin: np.ndarray, given: np.ndarray, rival: np.ndarray, sample: Predictions, num_classes: int
) -> np.ndarray:
    """That each label is right, and not its rival: Bayes's rule on the margin and the mistakes."""
    sizes = np.bincount(given[given >= 0], minlength=num_classes)
    log_sizes = np.log(sizes + 1, dtype="float32")
    # A rare class has low odds wherever it lies. That is not held against its labels.
    rarity = np.maximum(log_sizes[rival] - log_sizes[given], 0)
    table = Table(sample, num_classes)
    log_kept = np.log(table.kept / np.float32(_MISTAKES_WHEN_UNSURE))
    prior = log_kept[given] - np.log(table.confused(rival, given))
    odds = sharpness(sample) * (margin + rarity) + prior

    # A model that has not learned a class cannot judge its labels.
    seen = np.bincount(given[~np.isnan(margin)], minlength=num_classes)
    agreed = np.bincount(given[margin >= 0], minlength=num_classes)
    return np.maximum(odds, 0, out=odds, where=(agreed < _LEARNED_SHARE * seen)[given])


def sharpness(sample: Predictions) -> float:
    """The factor on the margins: 1 if all contradictions are the model's own errors.

    Wrong labels make a model hedge. The more of its contradictions they explain, the more it
    knows beyond what it says.
    """
    overall = (sample.contradicted.sum() + _FEW) / len(sample.given)  # A few explain nothing.
    explained = sample.contradicted_among_surest(0.5) / overall
    return float(1 / max(max(1 - explained, 0) ** 2, 1 / _MAX_SHARPNESS))


class Table:
    """P(label | true class), counted on the surer half of each class, which is taken to be true."""

    def __init__(self, sample: Predictions, num_classes: int) -> None:
        sure = sample.surest(0.5)
        noise = np.clip(sample.contradicted_among_surest(0.5), LEAST_NOISE, 1 - LEAST_NOISE)
        # Each class starts from made-up examples whose mistakes fall evenly on the other classes.
        made_up = _PRIOR_EXAMPLES_PER_PAIR * num_classes
        true, labelled = sample.predicted[sure], sample.given[sure]
        self._totals = (np.bincount(true, minlength=num_classes) + made_up).astype("float32")
        kept = np.bincount(true[true == labelled], minlength=num_classes) + made_up * (1 - noise)
        self.kept = (kept / self._totals).astype("float32")
        self._evenly = np.float32(made_up * noise / max(num_classes - 1, 1))
        # Sparse, as all pairs would not fit with tens of thousands of classes.
        ones = np.ones(len(true), "float32")
        self._pairs = sparse.csr_array((ones, (true, labelled)), (num_classes,) * 2)

    def confused(self, true: np.ndarray, label: np.ndarray) -> np.ndarray:
        return (self._pairs[true, label] + self._evenly) / self._totals[true]

    def dense(self) -> np.ndarray:
        """One row for each true class."""
        table = (self._pairs.toarray() + self._evenly) / self._totals[:, None]
        np.fill_diagonal(table, self.kept)
        return table


def show_noise(sample: Predictions) -> bool:
    """Whether the contradictions look like wrong labels, and not like chance or a weak model.

    Those two fade away as the model grows surer. Wrong labels do not.
    """
    if sample.contradicted_among_surest(0.2) < _LEAST_PROVEN_NOISE:
        return False
    return _levels_off(sample) or _is_level(sample)


def _levels_off(sample: Predictions) -> bool:
    """Under chance, the log odds of agreeing rise in a line with those that the model claims."""
    claimed = special.logit(sample.sureness.astype(float).clip(1e-6, 1 - 1e-6))
    if len(claimed) < _NUM_BINS:
        return False
    bins = np.array_split(np.argsort(claimed, kind="stable"), _NUM_BINS)
    x = np.array([claimed[rows[len(rows) // 2]] for rows in bins])
    against = np.array([sample.contradicted[rows].sum() for rows in bins]) + 0.5
    agreed = np.array([len(rows) for rows in bins]) + 1 - against
    # A parabola by weighted least squares; the weights are the inverse standard errors.
    weights = np.sqrt(agreed * against / (agreed + against))
    solver = np.linalg.pinv(np.vander(x - x.mean(), 3) * weights[:, None])
    curvature = solver[0] @ (np.log(agreed / against) * weights)
    return bool(-curvature > _STANDARD_ERRORS * np.linalg.norm(solver[0]) > 0)


def _is_level(sample: Predictions) -> bool:
    """A model that has learned the rate of the noise is about as sure of every example.

    So it errs often on its surest fifth, and yet beats guessing by nearly as much overall as it
    does there. Under chance the overall lead is about half of that.
    """
    surest = sample.contradicted[sample.surest(0.2)]
    errs_often = surest.mean() - surest.std() / np.sqrt(len(surest)) > _MUCH_NOISE
    if not errs_often or sample.errors_over_guessing > _CLEARLY_BEATS_GUESSING:
        return False
    overall = sample.contradicted.mean()
    guessing = overall / sample.errors_over_guessing
    return bool(guessing - overall > _LEVEL_LEAD * (guessing - surest.mean()))
