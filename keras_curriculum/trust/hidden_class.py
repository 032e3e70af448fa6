"""Judges one class per example, with the true class as a hidden variable.

Bayes's rule needs the model's odds, sharpened, and the rates of mistakes. Memorizing hides
mistakes, so their number comes from the early epochs, and their order from all.
"""

import numpy as np
from scipy import optimize, special

from keras_curriculum.chunks import in_chunks
from keras_curriculum.tasks.classes.evidence import stand_ins
from keras_curriculum.tasks.evidence import Evidence
from keras_curriculum.trust.confusions import Predictions
from keras_curriculum.trust.mistakes import Mistakes, count_mistakes
from keras_curriculum.trust.slips import Likelihood, Slips, odds_of_other_classes

_LEAST_AGREEMENT = 0.1  # Below it, the model has not learned a class.
_LEAST_SLIPS = 1e-5
_WEAK_ERROR_RATE = 1 / 3
_LEAST_GAIN = 8  # In nats: four standard errors.


class HiddenClass:
    """The judge of a classifier's labels."""

    noisy_share = 0.01

    def __init__(self) -> None:
        self._num_classes, self._most_agreed, self._next_fit = 2, 0.0, 0
        self._slips = Slips()
        self._before: Evidence | None = None
        self._unbiased = Evidence(np.zeros(0))
        self._mistakes: Mistakes | None = None

    def strength(self, seen: Evidence) -> float:
        """How much wrong labels stand out in an epoch; 0 if its training has blown up."""
        agreed = _agreement(seen)
        self._most_agreed = max(self._most_agreed, agreed)
        has_blown_up = agreed < self._most_agreed / 2
        return 0 if has_blown_up else float(np.nanmean(seen.suspicion.clip(0) ** 2)) + 1e-4

    def learn(self, epoch: int, seen: Evidence, remembered: Evidence) -> None:
        """Takes in a sample of an epoch, up to which training has favoured no label."""
        self._count_classes(seen)
        self._unbiased, self._mistakes = remembered, None
        before, self._before = self._before, seen
        if epoch < self._next_fit:
            return
        # The first epoch mixes an untrained model with a trained one, so two are averaged. The
        # clearest two win: in earlier ones the model is weak, and later it has memorized.
        agreed = _agreement(seen)
        if before is not None and _agreement(before) > agreed / 2:
            seen, agreed = before.mean_with(seen), min(agreed, _agreement(before))
        likelihood = self._likelihood(seen)
        slips = Slips() if likelihood is None else likelihood.slips(most=1 - agreed)
        if self._next_fit <= 1 or slips.gain > self._slips.gain:
            self._slips = slips
        self._next_fit = max(epoch + 1, int(epoch * 1.7))  # A long run pays for only a few fits.

    def _count_classes(self, seen: Evidence) -> None:
        assert seen.given is not None and seen.suggested is not None
        highest = max(int(seen.given.max()), int(seen.suggested.max()))
        self._num_classes = max(self._num_classes, highest + 1)

    def _likelihood(self, seen: Evidence) -> Likelihood | None:
        """Of the classes that the model has learned. Its word against the others shows nothing."""
        rows = self._is_learned(seen)[seen.observed().given]
        if not rows.any():
            return None
        return Likelihood(seen.observed().take(rows), stand_ins(seen)[rows], self._sizes(seen))

    def _sizes(self, seen: Evidence) -> np.ndarray:
        assert seen.given is not None
        return np.bincount(seen.given[seen.given >= 0], minlength=self._num_classes)

    def _is_learned(self, seen: Evidence) -> np.ndarray:
        return Predictions.of(seen.observed()).agreement(self._num_classes) >= _LEAST_AGREEMENT

    @property
    def mistakes(self) -> Mistakes:
        if self._mistakes is None:
            seen = self._unbiased.observed()
            self._mistakes = count_mistakes(
                seen, self._slips.rates(self._sizes(self._unbiased)), self._slips.share
            )
        return self._mistakes

    @property
    def is_proven(self) -> bool:
        """Whether some labels are wrong beyond doubt: no chance or weak model explains them."""
        return self._slips.gain > _LEAST_GAIN or self.mistakes.learned > self.noisy_share

    @property
    def can_judge(self) -> bool:
        return self.is_proven or self.mistakes.contradicted <= _WEAK_ERROR_RATE

    def score(self, case: Evidence, sample: np.ndarray) -> np.ndarray:
        """The log odds that each label is wrong."""
        assert case.given is not None
        mistakes, some = self.mistakes, case.take(sample)
        self._count_classes(case)
        sharpness, score = self.sharpness(some), np.empty(len(case.suspicion), "float32")
        # Even where none was found, a label may have slipped.
        rates = self._slips.rates(self._sizes(case)) + _LEAST_SLIPS / self._num_classes

        def judge(rows: slice) -> None:
            score[rows] = self._bayes_rule(case.take(rows), sharpness, rates)

        in_chunks(judge, len(score))
        is_learned = self._is_learned(some)
        judged = score[sample][is_learned[some.given]]
        if len(judged := judged[~np.isnan(judged)]):
            score += np.float32(shift_to_share(judged, mistakes.share))
        return _spare_unlearned(score, case.given, is_learned, mistakes.share)

    def sharpness(self, some: Evidence) -> float:
        """The factor on the logits that gives the odds of the true classes."""
        if (likelihood := self._likelihood(some)) is None:
            return 1.0
        fitted = likelihood.sharpness(self._slips, self.mistakes.confused(likelihood.seen))
        # Memorizing lowers that, and hides how much the model hedges.
        return max(fitted, self._slips.hedging * likelihood.sharpness(Slips()))

    def _bayes_rule(self, case: Evidence, sharpness: float, rates: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        mistakes = self.mistakes
        rival, rest = odds_of_other_classes(case, sharpness, self._num_classes)
        slip = rates.astype("float32")[case.given]
        rival += np.log(slip + mistakes.confused(case))
        with np.errstate(invalid="ignore"):  # An example that was never observed.
            return np.logaddexp(rival, rest + np.log(slip)) + mistakes.lopsidedness(case)


def shift_to_share(log_odds: np.ndarray, share: float) -> float:
    """What to add to log odds, so that their mean probability is `share`.

    >>> round(shift_to_share(np.zeros(3), 0.1), 2)
    -2.2
    """

    def surplus(shift: float) -> float:
        return special.expit(log_odds + shift).mean(dtype=float) - np.clip(share, 1e-7, 0.99)

    reach = float(np.abs(log_odds).max()) + 20
    return optimize.brentq(surplus, -reach, reach, xtol=1e-3)


def _spare_unlearned(
    score: np.ndarray, given: np.ndarray, is_learned: np.ndarray, share: float
) -> np.ndarray:
    """In a class that the model has not learned, no more labels are wrong than elsewhere."""
    rows = np.flatnonzero(~is_learned[given] & ~np.isnan(score))
    chance, labels = special.expit(score[rows].astype(float)), given[rows]
    mean = np.bincount(labels, chance)[labels] / np.bincount(labels)[labels]
    factor = (share + 1e-9) / np.maximum(mean, 1e-30)
    score[rows[factor < 1]] = special.logit((chance * factor)[factor < 1].clip(1e-300))
    return score


def _agreement(seen: Evidence) -> float:
    return np.count_nonzero(seen.suspicion <= 0) / np.count_nonzero(~np.isnan(seen.suspicion))
