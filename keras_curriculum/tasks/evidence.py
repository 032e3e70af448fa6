"""What one epoch says about each label, in the same terms for every task."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd


class Recorded(Protocol):
    """The part of a record that evidence is read from."""

    @property
    def labels(self) -> np.ndarray: ...
    def values(self, name: str, epoch: int) -> np.ndarray: ...


@dataclass
class Evidence:
    """One value per example in each array. Only `suspicion` is needed.

    Attributes:
        suspicion: Higher is more suspect, in any unit; NaN if not observed. `trust/` fits how it
            is spread among right labels, and finds the wrong ones in what lies beyond.
        given: The label. In a task with several per example, the most suspect of them.
        suggested: What the model would put in its place.
        places: Further columns of `label_issues()` that say where, such as `position`.
        other_classes: Only for one class per example, where `suspicion` is the log odds of the
            suggested class against the label. Two rows: the same for all the remaining classes
            together, and a bound on it for the likeliest of them.
    """

    suspicion: np.ndarray
    given: np.ndarray | None = None
    suggested: np.ndarray | None = None
    places: dict[str, np.ndarray] = field(default_factory=dict)
    other_classes: np.ndarray | None = None

    def take(self, rows: Any) -> "Evidence":
        given, suggested, other_classes = (
            None if values is None else values[..., rows]
            for values in (self.given, self.suggested, self.other_classes)
        )
        places = {name: values[rows] for name, values in self.places.items()}
        return Evidence(self.suspicion[rows], given, suggested, places, other_classes)

    def observed(self) -> "Evidence":
        return self.take(~np.isnan(self.suspicion))

    def mean_with(self, later: "Evidence") -> "Evidence":
        """Of two epochs of one class per example. The later names the rival, where it saw one."""

        def mean(a: Any, b: Any) -> np.ndarray:
            return np.where(np.isnan(a), b, np.where(np.isnan(b), a, (a + b) / 2))

        assert self.suggested is not None and later.suggested is not None
        return replace(
            later,
            suspicion=mean(self.suspicion, later.suspicion),
            suggested=np.where(np.isnan(later.suspicion), self.suggested, later.suggested),
            other_classes=mean(self.other_classes, later.other_classes),
        )


def sample_rows(size: int, most: int) -> np.ndarray:
    """Rows to estimate from, in rising order. They are random, as data may be sorted by class."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(size, most, replace=False, shuffle=False))


def dot(first: np.ndarray, second: np.ndarray) -> float:
    """`@` would wake a pool of threads, which costs more than it saves beside a training run."""
    return float(np.einsum("i,i", first, second))


def pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One number for each pair of whole numbers."""
    return (first.astype("int64") << 32) + second.astype("int64")


def medians(values: np.ndarray, groups: np.ndarray, num_groups: int) -> np.ndarray:
    """The median of each group; 0 for an empty one."""
    found = pd.Series(values).groupby(groups).median()
    return found.reindex(range(num_groups), fill_value=0).to_numpy("float32")
