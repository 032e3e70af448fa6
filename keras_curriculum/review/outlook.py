"""What a review has left to find, so that a reviewer knows when to stop."""

from dataclasses import dataclass

import numpy as np

from keras_curriculum.aliases import Rows
from keras_curriculum.trust.lessons import Lessons

NEXT = 100


@dataclass(frozen=True)
class Outlook:
    """Estimates about the undecided labels. They are NaN until enough random ones are decided.

    Attributes:
        undecided: How many there are.
        left, interval: How many of them are wrong, and the 95% interval of that.
        next_found: How many wrong ones the next 100 of the ranking should hold.

    Example:
        >>> print(Outlook(9800, 1512, (1203, 1890), 83.4))  # doctest: +NORMALIZE_WHITESPACE
        About 1,500 of the 9,800 undecided labels are wrong (95% interval: 1,200 to 1,900).
        The next 100 suspects should hold about 83 of them.
    """

    undecided: int
    left: float = np.nan
    interval: tuple[float, float] = (np.nan, np.nan)
    next_found: float = np.nan

    def __str__(self) -> str:
        if not self.undecided:
            return "Every label is decided."
        if np.isnan(self.left):
            return "To estimate how many wrong labels are left, decide more of the spot check."
        left, low, high = (f"{float(f'{n:.2g}'):,.0f}" for n in (self.left, *self.interval))
        return (
            f"About {left} of the {self.undecided:,} undecided labels are wrong (95% interval: "
            f"{low} to {high}). The next {min(NEXT, self.undecided)} suspects should hold about "
            f"{self.next_found:.0f} of them."
        )


def outlook(undecided: Rows, lessons: Lessons | None) -> Outlook:
    """`undecided` has the rows with a score and no decision, most suspect first."""
    if not len(undecided):
        return Outlook(0, 0, (0, 0), 0)
    if lessons is None or not lessons.covers_the_rest:
        return Outlook(len(undecided))
    left, low, high = lessons.wrong_among(undecided)
    return Outlook(len(undecided), left, (low, high), lessons.wrong_among(undecided[:NEXT])[0])
