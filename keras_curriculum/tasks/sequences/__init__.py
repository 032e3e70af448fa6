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
        is_given = ops.expand_dims(targets, -1) == ops.arange(outputs.shape[-1], dtype="int32")
        own = ops.take_along_axis(outputs, ops.expand_dims(targets, -1), axis=-1)[..., 0]
        margins = own - ops.max(ops.where(is_given, -math.inf, outputs), axis=-1)
        position = ops.argmin(ops.where(counted, margins, math.inf), axis=1)
        # The other values take exponentials, which are dear, so only this position gets them.
        logits = ops.take_along_axis(outputs, ops.reshape(position, (-1, 1, 1)), axis=1)[:, 0]
        given = at_position(targets, position, ops)
        values = class_values(logits, given, ops)
        return {
            "position": position,
            "length": ops.count_nonzero(counted, axis=1),
            "given": given,
            **{name: values[name] for name in ("rival", "margin", "confidence")},
        }
