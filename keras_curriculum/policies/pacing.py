"""Pacing functions: from training progress in [0, 1] to the share of the data that is open.

Any such callable serves. The first six are those of Wu et al. (2021): with u = progress / full_at,
the share is min(1, start + (1 - start) f(u)).

Each takes `epochs`, its length. It then follows its formula exactly, whatever `fit` is given.
Without one it spans `fit`'s epochs, but jumps to its end once validation stops improving.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from keras_curriculum.errors import check_share

__all__ = ["Exponential", "Linear", "Logarithmic", "Quadratic", "Root", "Staircase", "Step"]

Pacing = Callable[[float], float]


def check_length(epochs: float | None) -> float | None:
    if epochs is not None and not epochs > 0:
        raise ValueError(f"`epochs` must be above 0, or None. Received: epochs={epochs!r}")
    return epochs


@dataclass(frozen=True)
class _Curve:
    start: float = 0.2
    full_at: float = 0.8
    epochs: float | None = None

    def __post_init__(self) -> None:
        check_length(self.epochs)
        check_share("start", self.start, allow_zero=True)
        if not 0 < self.full_at <= 2:
            raise ValueError(
                "`full_at` is a share of training, in (0, 2]; for 80% pass 0.8. Above 1, the "
                f"data never opens fully. Received: full_at={self.full_at!r}"
            )

    def __call__(self, progress: float) -> float:
        u = progress / self.full_at
        return 1.0 if u >= 1 else min(1.0, self.start + (1 - self.start) * self._f(u))

    def _f(self, u: float) -> float:
        raise NotImplementedError


class Linear(_Curve):
    """f(u) = u

    Args:
        start: The share of the data that is open at first.
        full_at: The progress at which all of it is.
        epochs: The epochs in which progress goes from 0 to 1. By default, those of `fit`.

    Example:
        >>> [Linear(start=0.5, full_at=0.5)(t) for t in (0, 0.25, 1)]
        [0.5, 0.75, 1.0]
    """

    def _f(self, u: float) -> float:
        return u


class Quadratic(_Curve):
    """f(u) = u². It takes the arguments of `Linear`.

    Example:
        >>> round(Quadratic(start=0, full_at=1)(0.5), 2)
        0.25
    """

    def _f(self, u: float) -> float:
        return u * u


class Root(_Curve):
    """f(u) = √u. It takes the arguments of `Linear`.

    Example:
        >>> round(Root(start=0, full_at=1)(0.5), 2)
        0.71
    """

    def _f(self, u: float) -> float:
        return math.sqrt(u)


class Exponential(_Curve):
    """f(u) = (exp(10u) - 1) / (exp(10) - 1). It takes the arguments of `Linear`.

    Example:
        >>> round(Exponential(start=0, full_at=1)(0.5), 2)
        0.01
    """

    def _f(self, u: float) -> float:
        return math.expm1(10 * u) / math.expm1(10)


class Logarithmic(_Curve):
    """f(u) = 1 + ln(u + exp(-10)) / 10. It takes the arguments of `Linear`.

    Example:
        >>> round(Logarithmic(start=0, full_at=1)(0.5), 2)
        0.93
    """

    def _f(self, u: float) -> float:
        return max(0.0, 1 + math.log(u + math.exp(-10)) / 10)


class Step(_Curve):
    """`start` until `full_at`, then everything. It takes the arguments of `Linear`.

    Example:
        >>> round(Step(start=0, full_at=1)(0.5), 2)
        0.0
    """

    def _f(self, u: float) -> float:
        return 0.0


@dataclass(frozen=True)
class Staircase:
    """Hacohen and Weinshall (2019): min(1, start * growth^k) on the k-th stair.

    Args:
        start: The share of the data that is open on the first stair.
        growth: The factor from one stair to the next.
        stair_length: The length of a stair, as a share of training.
        epochs: The epochs in which progress goes from 0 to 1. By default, those of `fit`.

    Example:
        >>> [Staircase(start=0.25, growth=2, stair_length=0.1)(t) for t in (0, 0.1, 1)]
        [0.25, 0.5, 1.0]
    """

    start: float = 0.04
    growth: float = 1.9
    stair_length: float = 0.1
    epochs: float | None = None

    def __post_init__(self) -> None:
        check_length(self.epochs)
        check_share("start", self.start)
        check_share("stair_length", self.stair_length)
        if not self.growth > 1:
            raise ValueError(f"`growth` must be above 1. Received: growth={self.growth!r}")

    def __call__(self, progress: float) -> float:
        stair = math.floor(progress / self.stair_length + 1e-9)
        if stair >= math.log(1 / self.start, self.growth):
            return 1.0
        return self.start * self.growth**stair
