"""Any number of tags per example."""

import math

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position


class MultiLabel(Task):
    """An example is wrong if a tag is missing or surplus, so the lowest margin's tag is kept.

    `position` is that tag's number, and `given` is 1 if the example has it. If it does,
    `other_position` and `other_margin` are those of the weakest tag that it lacks, and the other
    way round. `num_tags` is how many it has.
    """

    name = "multi_label"

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        has_tag = targets > 0.5
        margins = ops.where(counted, ops.where(has_tag, outputs, -outputs), math.inf)
        position = ops.argmin(margins, axis=1)
        given = at_position(has_tag, position, ops)
        others = ops.where(has_tag == ops.expand_dims(given, 1), math.inf, margins)
        return {
            "position": position,
            "given": ops.where(given, 1, 0),
            "margin": at_position(margins, position, ops),
            "other_position": ops.argmin(others, axis=1),
            "other_margin": ops.min(others, axis=1),
            "num_tags": ops.count_nonzero(ops.logical_and(has_tag, counted), axis=1),
        }
