"""The share of wrong labels, estimated from decisions about a random sample."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum.record.decisions import Decisions, spot_check_order
from keras_curriculum.record.ids import Identity

SIZE = 100
MINIMUM = 20  # Fewer give an interval too wide to be of use.
_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations.


def wilson_interval(wrong: Any, checked: Any) -> tuple[Any, Any]:
    """Wilson's 95% interval for a share, which holds up for shares near 0.

    >>> np.round(wilson_interval(20, 100), 3).tolist()
    [0.133, 0.289]
    """
    centre = (wrong + _Z**2 / 2) / (checked + _Z**2)
    spread = _Z * np.sqrt(wrong * (checked - wrong) / np.maximum(checked, 1) + _Z**2 / 4)
    half = spread / (checked + _Z**2)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


@dataclass(frozen=True)
class SpotCheck:
    """A random sample to review, and what the decisions about it say of all labels.

    Attributes:
        ids: The sample, in the order in which to review it.
        checked: How many are decided, counted from the first up to the first gap. Decisions
            after a gap may have been made because the example was suspect, so they do not count.
        wrong: How many of those were relabelled or dropped.

    Example:
        >>> print(SpotCheck(pd.RangeIndex(100), checked=100, wrong=20))
        20 of 100 random labels were wrong, so about 20% of all are (95% interval: 13% to 29%).
    """

    ids: pd.Index = field(repr=False)
    checked: int
    wrong: int

    @property
    def minimum(self) -> int:
        """The number of decisions that an estimate needs."""
        return min(MINIMUM, len(self.ids)) or 1

    @property
    def share(self) -> float:
        """The estimated share of wrong labels; NaN until `minimum` are checked."""
        return self.wrong / self.checked if self.checked >= self.minimum else np.nan

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of that share."""
        low, high = wilson_interval(self.wrong, self.checked)
        return float(low), float(high)

    def __str__(self) -> str:
        if self.checked < self.minimum:
            return f"To estimate it, decide at least {self.minimum} examples of the spot check."
        low, high = self.interval
        return (
            f"{self.wrong} of {self.checked} random labels were wrong, so about {self.share:.0%} "
            f"of all are (95% interval: {low:.0%} to {high:.0%})."
        )


def spot_check(
    identity: Identity,
    is_labelled: np.ndarray,
    decisions: Decisions | None,
    size: int = SIZE,
    seed: int = 0,
) -> SpotCheck:
    """Draws from the whole data, so that every run on it has the same sample.

    `is_labelled` is about the examples of `identity`. Those that it omits count only if they
    were dropped, since leaving them out would hide wrong labels.
    """
    whole = identity.source or identity
    made = decisions or Decisions(*[np.zeros(0, "int64")] * 5)
    is_eligible = np.zeros(len(whole.ids), bool)
    is_eligible[identity.source_rows if identity.source else slice(None)] = is_labelled
    if identity.source:
        is_omitted = np.ones(len(whole.ids), bool)
        is_omitted[identity.source_rows] = False
        is_eligible[made.dropped[is_omitted[made.dropped]]] = True
    order = spot_check_order(len(whole.ids), seed)
    sample = order[is_eligible[order]][:size]
    checked = sample[np.logical_and.accumulate(np.isin(sample, made.reviewed))]
    return SpotCheck(whole.ids[sample], len(checked), int((~np.isin(checked, made.kept)).sum()))
