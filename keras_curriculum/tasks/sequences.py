"""One class per position, as in token tagging."""

import math

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position
from keras_curriculum.tasks.classes import class_values


class Sequences(Task):
    """A sequence is wrong if one of its tags is, so the position with the lowest margin is kept.

    `given` is the tag there, and `length` is the number of positions that are not padding.
    """

    name = "sequences"

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        values = {"given": targets, **class_values(outputs, targets, ops)}
        position = ops.argmin(ops.where(counted, values["margin"], math.inf), axis=1)
        kept = ("given", "rival", "margin", "confidence")
        return {
            "position": position,
            "length": ops.count_nonzero(counted, axis=1),
            **{name: at_position(values[name], position, ops) for name in kept},
        }
