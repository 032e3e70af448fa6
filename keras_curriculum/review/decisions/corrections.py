"""Labels that a reviewer has changed, put in place as batches pass. The user's data stays."""

from dataclasses import dataclass

import keras
import numpy as np

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data import fingerprints
from keras_curriculum.record.decisions import Decisions
from keras_curriculum.review.decisions.targets import corrected
from keras_curriculum.tasks.reviewing import Reviewing


@dataclass(frozen=True)
class Corrections:
    """New labels for some rows of a source.

    Attributes:
        review: The task's, which knows how a label is put into a target.
        target: Which of the flattened targets they are for.
    """

    decisions: Decisions
    review: Reviewing
    target: int = 0

    @property
    def rows(self) -> Rows:
        return self.decisions.relabelled

    @property
    def digest(self) -> str:
        return fingerprints.digest([self.rows, self.decisions.labels, self.decisions.positions])

    def apply(self, rows: Rows, y: Nest) -> Nest:
        """`y`, which holds the targets of `rows`, with the new labels."""
        leaves = keras.tree.flatten(y)
        leaves[self.target] = self.apply_to_leaf(rows, leaves[self.target])
        return keras.tree.pack_sequence_as(y, leaves)

    def apply_to_leaf(self, rows: Rows, targets: np.ndarray) -> np.ndarray:
        return corrected(targets, rows, self.decisions, self.review)
