"""What a reviewer decided, by row number. A run keeps the decisions that it trained on."""

from dataclasses import dataclass, field

import numpy as np

from keras_curriculum.aliases import Rows


def _empty(dtype: str = "int64") -> np.ndarray:
    return np.zeros(0, dtype)


@dataclass(frozen=True)
class Decisions:
    """Rows count in the user's whole data, in rising order. Each is kept, dropped or relabelled.

    Attributes:
        relabelled: A row for each correction. It repeats if several positions were corrected.
        labels: Each correction's class number, regression target, or 0 or 1 for a tag.
        positions: Each correction's step, tag or output; -1 if it names none.
        originals: The label that each correction replaced. Only a run's own decisions have them.
        times: When each of `reviewed` was decided, in milliseconds since 1970.
    """

    kept: Rows
    dropped: Rows
    relabelled: Rows
    labels: np.ndarray
    positions: np.ndarray
    originals: np.ndarray = field(default_factory=lambda: _empty("float64"))
    times: np.ndarray = field(default_factory=_empty)

    @property
    def reviewed(self) -> Rows:
        """Every row that has a decision."""
        return np.unique(np.concatenate([self.kept, self.dropped, self.relabelled]))

    def drawn_at_random(self, size: int) -> Rows:
        """The reviewed rows of the usual spot check, as far as most of it has been decided."""
        order = spot_check_order(size, 0)
        is_reviewed = np.isin(order[: 2 * len(self.reviewed)], self.reviewed)
        lead = np.cumsum(np.r_[0, np.where(is_reviewed, 1, -1)])
        return order[np.flatnonzero(is_reviewed[: lead.argmax()])]


def spot_check_order(size: int, seed: int) -> Rows:
    return np.random.default_rng(seed).permutation(size)
