"""What one epoch says about a class."""

from typing import Any

import numpy as np
from scipy import optimize, special

from keras_curriculum.chunks import in_chunks
from keras_curriculum.tasks.evidence import Evidence, Recorded, dot, pairs, sample_rows

_LARGEST_MARGIN = 30  # Beyond that, float32 holds nothing of the other classes.
_RESOLUTION = 1e-5  # Of a probability that is found by subtracting from 1.
_TILT_VARIANCE = _CHANCE_CHI_SQUARE = 4
_CLOSE_MATCH = 6  # In log odds. A result that was never in doubt shows no tilt.
_MOST_AGREEMENT_LOST = 0.03
_FLUKE = 0.01  # The chance of any result, as the label may be wrong.


def sample_size(labels: np.ndarray) -> int:
    """Enough examples to fit a number for each class."""
    return int(np.clip(40 * (int(labels.max()) + 1), 20_000, 200_000))


def read_classes(record: Recorded, epoch: int) -> Evidence:
    """The odds of the other classes against the label, without whatever has tilted them."""
    given, rival = record.labels, record.values("rival", epoch)
    margin, confidence, el2n = (record.values(n, epoch) for n in ("margin", "confidence", "el2n"))

    def read(rows: Any) -> Evidence:
        suspicion = -margin[rows].clip(-_LARGEST_MARGIN, _LARGEST_MARGIN)
        suspicion[given[rows] < 0] = np.nan
        others = _other_classes(confidence[rows], el2n[rows], suspicion)
        return Evidence(suspicion, given[rows], rival[rows], other_classes=others)

    num_classes = 1 + max(int(given.max()), int(rival.max()), 0)
    tilt = _tilt(read(sample_rows(len(given), sample_size(given))), num_classes)
    suspicion, others = np.empty(len(given), "float32"), np.empty((2, len(given)), "float32")

    def untilt(rows: slice) -> None:
        seen, of_label = read(rows), tilt.take(given[rows])
        suspicion[rows] = seen.suspicion + (of_label - tilt.take(rival[rows]))
        others[:, rows] = seen.other_classes + of_label

    in_chunks(untilt, len(given))
    return Evidence(suspicion, given, rival, other_classes=others)


def _other_classes(confidence: np.ndarray, el2n: np.ndarray, suspicion: np.ndarray) -> np.ndarray:
    """The record holds the sum of the probabilities, which is 1, and that of their squares."""
    own = np.maximum(confidence, np.exp(np.float32(-_LARGEST_MARGIN)))
    rival = np.minimum(own * np.exp(suspicion), 1)
    rest = 1 - own - rival
    rest = np.where(rest > _RESOLUTION, rest, np.minimum(np.minimum(own, rival), _RESOLUTION) / 2)
    squares = np.square(el2n) - np.square(1 - own) - np.square(rival)
    third = np.where(squares > _RESOLUTION, np.sqrt(np.abs(squares)), rest)
    with np.errstate(divide="ignore"):
        odds = np.log(np.stack([rest, np.minimum(third, rest)]) / own)
    return odds.clip(-2 * _LARGEST_MARGIN).astype("float32")


def is_in_top_two(seen: Evidence) -> np.ndarray:
    """Whether the label and its rival are the two likeliest classes. Ties in doubt count."""
    assert seen.other_classes is not None
    return seen.other_classes[1] < np.minimum(seen.suspicion, 0) + np.log(1.5)


def stand_ins(seen: Evidence) -> np.ndarray:
    """How many labels of its class each observed one stands for, as resampling skips some."""
    assert seen.given is not None
    is_seen = ~np.isnan(seen.suspicion)
    sizes, met = (np.bincount(seen.given[rows]) for rows in (seen.given >= 0, is_seen))
    return sizes[seen.given[is_seen]] / met[seen.given[is_seen]]


def _tilt(seen: Evidence, num_classes: int) -> np.ndarray:
    """How much too high each class's logit is: from class weights, resampling or the loss.

    Each example is a match between the two likeliest classes, which the label wins. Without a
    tilt, each class wins as often as the model expects (Bradley and Terry's model).
    """
    weights, seen = stand_ins(seen), seen.observed()
    assert seen.given is not None and seen.suggested is not None
    is_match = is_in_top_two(seen) & (np.abs(seen.suspicion) < _CLOSE_MATCH)
    tilt = _bradley_terry(seen.take(is_match), weights[is_match], num_classes)
    # Where few matches are close, it can turn whole classes against their labels.
    untilted = seen.suspicion + tilt[seen.given] - tilt[seen.suggested]
    lost = (
        np.average((untilted > 0) * 1.0 - (seen.suspicion > 0), weights=weights)
        if len(weights)
        else 0
    )
    return tilt * np.float32(lost < _MOST_AGREEMENT_LOST)


def _bradley_terry(seen: Evidence, weights: np.ndarray, num_classes: int) -> np.ndarray:
    assert seen.given is not None and seen.suggested is not None
    winner, loser, odds = seen.given.astype(int), seen.suggested.astype(int), seen.suspicion
    # Steps of about a standard error let the optimizer finish in a few.
    steps = 1 / np.sqrt(1 + np.r_[len(odds), np.bincount(winner, minlength=num_classes)] / 10)

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        log_sharpness, tilt = (point * steps)[0], (point * steps)[1:]
        sharpened = np.exp(log_sharpness) * odds.astype(float)
        upset = sharpened + tilt[winner] - tilt[loser]
        wins = special.expit(-upset)
        error = weights * wins * (1 - wins) / (wins + _FLUKE)
        by_class = np.bincount(winner, error, num_classes) - np.bincount(loser, error, num_classes)
        prior = log_sharpness**2 + tilt @ tilt / _TILT_VARIANCE
        slopes = np.r_[dot(error, sharpened) + log_sharpness, by_class + tilt / _TILT_VARIANCE]
        return prior / 2 - dot(weights, np.log(wins + _FLUKE)), slopes * steps

    start = np.zeros(num_classes + 1)
    bounds = optimize.Bounds(np.r_[0, start[1:] - np.inf], np.inf)
    best = optimize.minimize(cost, start, jac=True, bounds=bounds, tol=1e-6)
    if best.fun > weights.sum() * np.log(2):  # A coin explains these matches better.
        return np.zeros(num_classes, "float32")
    # A tilt that a few examples could show by chance shrinks to none.
    chi_square = 2 * (cost(np.r_[best.x[0], start[1:]])[0] - best.fun)
    shrinkage = max(1 - _CHANCE_CHI_SQUARE / max(chi_square, 1e-9), 0)
    log_sharpness, tilt = (best.x * steps)[0], (best.x * steps)[1:]
    return (shrinkage * tilt / np.exp(log_sharpness)).astype("float32")


def class_kinds(case: Evidence) -> list[np.ndarray]:
    assert case.given is not None and case.suggested is not None
    # If one class often takes another's examples, the other seldom takes its.
    both = np.stack([case.given, case.suggested])
    return [case.given, both, pairs(both, both[::-1])]
