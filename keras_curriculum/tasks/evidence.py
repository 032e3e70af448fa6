"""What one epoch says about each label, in the same terms for every task."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd


class Recorded(Protocol):
    """The part of a record that evidence is read from."""

    @property
    def labels(self) -> np.ndarray: ...
    @property
    def sample_weights(self) -> np.ndarray: ...
    def values(self, name: str, epoch: int) -> np.ndarray: ...


@dataclass
class Evidence:
    """One value per example in each field.

    Attributes:
        margin: The model's log odds for the label against its rival; NaN if not observed.
        given: The label. In a task with several per example, the weakest of them.
        rival: What the model would put in its place.
        position: Where the weakest label is; None for one class per example.
    """

    margin: np.ndarray
    given: np.ndarray
    rival: np.ndarray
    position: np.ndarray | None = None


def medians(values: np.ndarray, groups: np.ndarray, num_groups: int) -> np.ndarray:
    """The median of each group; 0 for an empty one."""
    found = pd.Series(values).groupby(groups).median()
    return found.reindex(range(num_groups), fill_value=0).to_numpy("float32")
