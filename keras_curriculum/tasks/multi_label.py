"""Any number of tags per example."""

import math

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position


class MultiLabel(Task):
    """An example is wrong if a tag is missing or surplus, so the lowest margin's tag is kept.

    `position` is that tag's number, and `given` is 1 if the example has it.
    """

    name = "multi_label"

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        has_tag = targets > 0.5
        margins = ops.where(has_tag, outputs, -outputs)
        position = ops.argmin(ops.where(counted, margins, math.inf), axis=1)
        return {
            "position": position,
            "given": at_position(ops.where(has_tag, 1, 0), position, ops),
            "margin": at_position(margins, position, ops),
        }
