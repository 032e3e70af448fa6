"""Judges any task whose evidence is one number for each example.

Above their median, the suspicions of right labels thin out exponentially. Wrong labels form a
heap further out, whose logarithm is normal. Both parts and their shares are fitted.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from keras_curriculum.tasks.evidence import Evidence

# In scales of the exponential. Any nearer, a heap could be a part of that. Any farther, a few
# huge errors would draw it away from the rest.
_HEAP_PLACES = (5, 40)
# With this the odds still rise with the suspicion. Only a far heap may be wider, or it would take
# in the heavy tail that real errors have.
_LEAST_WIDTH = 0.35
_FIRST_SHARES, _ROUNDS = (0.02, 0.25, 0.6), 20
_LARGE_HEAP = 0.15
_MOST_VALUES = 2500


class Mixture(NamedTuple):
    """Of the excess over the median. `share` of it is in the heap."""

    scale: float
    share: float
    centre: float
    width: float

    def log_odds(self, excess: np.ndarray) -> np.ndarray:
        # Far below the heap its density means nothing, and only the order is kept.
        logs = np.log(np.maximum(excess, self.scale) / self.scale)
        # Its upper tail is heavy, as a blatant mistake can be of any size.
        heap = -np.square(np.minimum((logs - self.centre) / self.width, 2)) / 2 - logs
        constant = special.logit(self.share) - np.log(self.width * np.sqrt(2 * np.pi))
        return heap + excess / self.scale + float(constant)

    def log_likelihood(self, excess: np.ndarray) -> float:
        right = np.log((1 - self.share) / self.scale) - excess / self.scale
        return float(np.sum(right + np.logaddexp(0, self.log_odds(excess))))


def fit_mixture(excess: np.ndarray, least_scale: float) -> Mixture:
    """Of sorted values. A large heap hides in a wide exponential, so it tries several starts."""
    least = max(least_scale, 1e-3 * float(np.quantile(excess, 0.9)), 1e-30)
    excess = np.minimum(excess, 1e3 * max(least, float(np.median(excess))))
    standing = np.arange(len(excess)) / len(excess)
    fits = [_improved(excess, (standing > 1 - share) * 1.0, least) for share in _FIRST_SHARES]
    return max(fits, key=lambda mixture: mixture.log_likelihood(excess))


def _improved(excess: np.ndarray, is_wrong: np.ndarray, least: float) -> Mixture:
    """By expectation and maximization."""
    nearest, farthest = np.log(_HEAP_PLACES)
    for _ in range(_ROUNDS):
        scale = max(float((1 - is_wrong) @ excess / max((1 - is_wrong).sum(), 1e-9)), least)
        logs = np.log(np.maximum(excess / scale, 1)).clip(max=farthest)
        # One made-up wrong label keeps the heap in place when there is none.
        logs, weights = np.append(logs, (nearest + farthest) / 2), np.append(is_wrong, 1)
        is_large = is_wrong.mean() > _LARGE_HEAP  # Then it shows as a second peak, even if near.
        centre = max(weights @ logs / weights.sum(), nearest - is_large * _LEAST_WIDTH)
        width = np.sqrt(weights @ np.square(logs - centre) / weights.sum())
        width = _LEAST_WIDTH + np.clip(width - _LEAST_WIDTH, 0, max(centre - nearest, 0) / 2)
        mixture = Mixture(scale, weights.sum() / (len(excess) + 20), float(centre), float(width))
        is_wrong = special.expit(mixture.log_odds(excess))
    return mixture


class Tail:
    """The judge of the other tasks. Its arguments are the task's."""

    can_judge = is_proven = True
    noisy_share = 0.05  # Less may be the heavy tail that real errors often have.

    def __init__(self, least_scale: float, prior_log_odds: float | None) -> None:
        self._least_scale, self._prior_log_odds = least_scale, prior_log_odds

    def strength(self, seen: Evidence) -> float:
        """How much wrong labels stand out in an epoch."""
        suspicion = seen.suspicion[~np.isnan(seen.suspicion)].astype(float)
        excess = (suspicion - max(np.median(suspicion), 0)).clip(0, 1e15)
        return float(np.mean(excess**2)) + 1e-12

    def learn(self, epoch: int, seen: Evidence, remembered: Evidence) -> None:
        """The remembered suspicions are all that it needs."""

    def score(self, case: Evidence, sample: np.ndarray) -> np.ndarray:
        """The log odds that each label is wrong."""
        if self._prior_log_odds is not None:
            return case.suspicion + np.float32(self._prior_log_odds)
        some = case.suspicion[sample]
        some = np.sort(some[~np.isnan(some)]).astype(float)
        median = float(np.median(some))
        step = 1 + len(some) // 2 // _MOST_VALUES
        upper_half = some[len(some) // 2 :][step // 2 :: step]
        mixture = fit_mixture(upper_half - median, self._least_scale)
        return (
            mixture.log_odds(case.suspicion.astype(float) - median)
            .clip(-1e30, 1e30)
            .astype("float32")
        )
