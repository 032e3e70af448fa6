"""What every task offers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.evidence import Evidence
from keras_curriculum.tasks.fields import Field
from keras_curriculum.tasks.outputs import Observed, Output, OutputFacts
from keras_curriculum.tasks.reviewing import Reviewing


class Task:
    """All that differs between kinds of label. The rest of the package asks it, and not its name.

    Attributes:
        name: Records keep it.
        review: What a decision means, and what the review page shows.
        fields: What `measure` returns, less the fields that every task has.
        scored_values: The recorded values from which difficulty scores may be made.
        learned_loss: The loss below which an example counts as learned, if that is known.
        is_primary: Whether it is the one to judge among a model's several outputs.
        takes_targets: Whether a plan's targets apply.
        evidence: A function from the record and an epoch to `Evidence`, as a `staticmethod`.
            None if the task has no verdicts.
        least_scale: Differences in suspicion below this mean nothing.
        prior_log_odds: That a label is wrong. Give it only if the suspicion is a log odds that
            needs no fitting; their sum is then the score.
        harms_at_once: Whether a wrong label misleads a model even before it is memorized.
    """

    name: str
    review: Reviewing = Reviewing()
    fields: Mapping[str, Field] = {}
    scored_values: tuple[str, ...] = ("loss",)
    learned_loss: float | None = None
    is_primary = takes_targets = harms_at_once = False
    evidence: Any = None
    least_scale = 0.0
    prior_log_odds: float | None = None

    def recognizes(self, output: OutputFacts) -> bool:
        return False

    def read(self, output: Output) -> Observed:
        """Picks the form that `measure` gets."""
        raise NotImplementedError

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        """The fields for some examples. A row with nothing counted is recorded as missing.

        It gets a whole epoch at once with `ops=numpy` where that fits in memory. Otherwise it runs
        inside the step on each batch, with `keras.ops`.
        """
        raise NotImplementedError

    def kinds_of_mistake(self, case: Evidence) -> list[np.ndarray]:
        """Ways to group the examples, as a number for each. Decisions show which groups err.

        An array may have a second row: the group whose mistakes speak for an example's label.
        """
        return []

    def may_leave_out(self, flagged: Evidence) -> bool:
        """Whether `Auto` may take the weight off these examples."""
        return True


def at_position(values: Tensor, position: Tensor, ops: Ops) -> Tensor:
    """Each row's value at its own position along the second axis."""
    return ops.take_along_axis(values, ops.expand_dims(position, 1), axis=1)[:, 0]
