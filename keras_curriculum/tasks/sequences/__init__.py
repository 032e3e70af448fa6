"""One class per position, as in token tagging."""

import math

import numpy as np

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position
from keras_curriculum.tasks.classes import class_values
from keras_curriculum.tasks.classes.evidence import class_kinds
from keras_curriculum.tasks.evidence import Evidence
from keras_curriculum.tasks.fields import NUMBER, WHOLE_NUMBER
from keras_curriculum.tasks.outputs import Observed, Output, OutputFacts
from keras_curriculum.tasks.sequences.evidence import read_sequences
from keras_curriculum.tasks.sequences.review import TokenReview

_MAX_TAGS = 512  # Beyond that the classes are a vocabulary.


class Sequences(Task):
    """A sequence is wrong if one of its tags is, so the position with the lowest margin is kept.

    `given` is the tag there, and `length` is the number of positions that are not padding.
    """

    name = "sequences"
    review = TokenReview()
    evidence = staticmethod(read_sequences)
    least_scale = 1.0
    fields = {
        **dict.fromkeys(("position", "length", "given", "rival"), WHOLE_NUMBER),
        **dict.fromkeys(("margin", "confidence"), NUMBER),
    }

    def recognizes(self, output: OutputFacts) -> bool:
        shape = output.shape
        has_tag_per_step = len(shape) == 2 and shape[0] == output.target_shape[0]
        is_tagging = output.has_classes and has_tag_per_step and shape[1] <= _MAX_TAGS
        return is_tagging and not output.predicts_its_inputs

    def read(self, output: Output) -> Observed:
        return output.as_classes()

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        targets = ops.clip(targets, 0, outputs.shape[-1] - 1)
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

    def kinds_of_mistake(self, case: Evidence) -> list[np.ndarray]:
        return class_kinds(case)
