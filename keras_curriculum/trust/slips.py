"""The likelihood of the labels when the true class is hidden.

    P(true class | input) = softmax(sharpness * logits)
    P(label | true class) = 1 - the rest if they agree, else slips + confusions

A model's own errors fade as it grows surer, and wrong labels do not. That tells them apart.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from keras_curriculum.tasks.evidence import Evidence, dot

_LOG_SHARPNESS = (-4, 4)
_MOST_SLIPS = 0.7


class Slips(NamedTuple):
    """Mistakes that befall any example alike.

    Attributes:
        share: Of all labels.
        by_size: 0 if they fall on all classes alike, and 1 if in proportion to their sizes.
        gain: How much likelier the labels are with them than without, in nats.
        hedging: By what factor they have shrunk the logits.
    """

    share: float = 0.0
    by_size: float = 0.0
    gain: float = -np.inf
    hedging: float = 1.0

    def rates(self, sizes: np.ndarray) -> np.ndarray:
        """For each label, the chance that an example of another class is given it.

        >>> Slips(0.1, by_size=0).rates(np.array([80, 10, 10])).round(3).tolist()
        [0.05, 0.05, 0.05]
        """
        pull = np.where(sizes > 0, sizes.astype(float) ** self.by_size, 0)
        return self.share * pull / max(pull @ (1 - sizes / sizes.sum()), 1e-9)


def odds_of_other_classes(case: Evidence, sharpness: float, num_classes: int) -> np.ndarray:
    """The log odds of the rival, and of the remaining classes, against the label: two rows.

    Of the remaining logits only two moments are known, so they are taken to be normal.
    """
    assert case.other_classes is not None
    rest, third = case.other_classes
    if num_classes <= 2:
        return np.stack([sharpness * case.suspicion, np.full_like(rest, -np.inf)])
    log_count = float(np.log(num_classes - 2))
    variance = np.clip(log_count + 2 * (third - rest), 0, log_count)
    # Above 2, the largest of them is all that counts.
    growth = (sharpness - 1) * min(sharpness / 2, 1)
    rest = log_count + sharpness * (rest - log_count) + growth * variance
    return np.stack([sharpness * case.suspicion, rest])


class Likelihood:
    """Of some observed labels, each of which stands for `weights` examples.

    Args:
        sizes: The number of labels of each class.
    """

    def __init__(self, seen: Evidence, weights: np.ndarray, sizes: np.ndarray) -> None:
        self.seen, self._weights, self._sizes = seen, weights / weights.mean(), sizes
        self._last: tuple[float, np.ndarray] = np.nan, np.zeros(0)

    def _chances(self, log_sharpness: float) -> np.ndarray:
        """That the true class is the label, and that it is the rival."""
        if log_sharpness != self._last[0]:  # The optimizer asks for each more than once.
            logs = odds_of_other_classes(self.seen, float(np.exp(log_sharpness)), len(self._sizes))
            rival, rest = np.exp(logs.clip(max=80))
            own = 1 / (1 + rival.astype(float) + rest)
            self._last = log_sharpness, np.stack([own, own * rival])
        return self._last[1]

    def _cost(self, log_sharpness: float, slips: Slips, confused: np.ndarray | float = 0) -> float:
        own, rival = self._chances(log_sharpness)
        rates = slips.rates(self._sizes)
        kept = np.maximum(1 - (rates.sum() - rates) - np.mean(confused), 1 - _MOST_SLIPS)
        chance = rates[self.seen.given] + own * (kept - rates)[self.seen.given] + confused * rival
        return -dot(self._weights, np.log(chance + 1e-12))

    def sharpness(self, slips: Slips, confused: np.ndarray | float = 0) -> float:
        """The likeliest, at these rates of mistakes."""
        found = optimize.minimize_scalar(
            self._cost, bounds=_LOG_SHARPNESS, args=(slips, confused), options={"xatol": 0.01}
        )
        return float(np.exp(found.x))

    def slips(self, most: float) -> Slips:
        """Wrong labels make a model hedge, so with them the sharpness can only be higher."""
        plain, scale = np.log(self.sharpness(Slips())), len(self._weights) / 10

        def cost(point: np.ndarray) -> float:
            log_odds, by_size, log_hedging = point
            prior = (log_hedging**2 + by_size**2) / 2
            slips = Slips(special.expit(log_odds), by_size)
            return (self._cost(plain + log_hedging, slips) + prior) / scale

        most = np.clip(min(most, 1 - 1 / len(self._sizes)), 1e-6, _MOST_SLIPS)
        bounds = [(-14, special.logit(most)), (0, 1), (0, _LOG_SHARPNESS[1])]
        options = {"eps": 1e-3, "ftol": 1e-6}
        best = optimize.minimize(cost, [-3, 0, 0.4], bounds=bounds, options=options)
        gain = self._cost(plain, Slips()) - best.fun * scale
        return Slips(special.expit(best.x[0]), best.x[1], gain, float(np.exp(best.x[2])))
