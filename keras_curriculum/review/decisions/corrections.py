"""Labels that a reviewer has changed, put in place as batches pass. The user's data stays."""

from dataclasses import dataclass

import keras
import numpy as np

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data import fingerprints


@dataclass(frozen=True)
class Corrections:
    """New labels for some rows of a source.

    Attributes:
        rows: In rising order. A row may come several times, with different positions.
        positions: The step, tag or output that each label is for; -1 for the whole example.
        target: Which of the flattened targets they are for.
    """

    rows: Rows
    labels: np.ndarray
    positions: np.ndarray
    target: int = 0

    @property
    def digest(self) -> str:
        return fingerprints.digest([self.rows, self.labels, self.positions])

    def apply(self, rows: Rows, y: Nest) -> Nest:
        """`y`, which holds the targets of `rows`, with the new labels."""
        leaves = keras.tree.flatten(y)
        leaves[self.target] = self.apply_to_leaf(rows, leaves[self.target])
        return keras.tree.pack_sequence_as(y, leaves)

    def apply_to_leaf(self, rows: Rows, targets: np.ndarray) -> np.ndarray:
        begins, ends = (np.searchsorted(self.rows, rows, side) for side in ("left", "right"))
        targets = np.array(targets)
        for place in np.flatnonzero(ends > begins):
            for n in range(begins[place], ends[place]):
                self._put(targets[place : place + 1], n)
        return targets

    def _put(self, target: np.ndarray, n: int) -> None:
        """Changes `target`, which is a view of one row."""
        label, position = self.labels[n], self.positions[n]
        if position >= (target.shape[1] if target.ndim > 1 else 1):
            raise self._misfit(n, f"its target has no position {position}")
        if position >= 0 and target.ndim > 1:
            target = target[:, position]
        if target.size == 1:
            if target.dtype.kind != "f" and label != int(label):
                raise self._misfit(n, "the targets are whole numbers")
            target[...] = label
            return
        values = target.reshape(-1)
        is_one_hot = target.ndim == 2 and values.min() >= 0 and round(values.sum(), 2) in (0, 1)
        if not is_one_hot:
            raise self._misfit(n, "its target has several values, and no `position` says which")
        if label != int(label) or not 0 <= label < len(values):
            raise self._misfit(n, f"the targets have the classes 0 to {len(values) - 1}")
        # Swapping keeps any label smoothing.
        highest = values.max() or 1
        values[values.argmax()] = values[int(label)]
        values[int(label)] = highest

    def _misfit(self, n: int, reason: str) -> ValueError:
        return ValueError(
            f"`decisions` gives the example in row {self.rows[n]} of the data the label "
            f"{self.labels[n]:g}, but {reason}. Correct that decision."
        )
