"""One class per example."""

import math

import numpy as np

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task
from keras_curriculum.tasks.classes.evidence import class_kinds, read_classes
from keras_curriculum.tasks.classes.review import ClassReview
from keras_curriculum.tasks.evidence import Evidence
from keras_curriculum.tasks.fields import NUMBER, WHOLE_NUMBER, Field, latest
from keras_curriculum.tasks.outputs import Observed, Output, OutputFacts


def class_values(logits: Tensor, labels: Tensor, ops: Ops) -> Fields:
    """What every class score is made of. The classes lie on the last axis of `logits`.

    `rival` is the likeliest class other than the label, and `margin` is the label's logit minus
    the rival's. `confidence` is the label's probability, and `el2n` the distance of all the
    probabilities from the one-hot label.

    >>> import numpy as np
    >>> values = class_values(np.log([[0.1, 0.6, 0.3]]), np.array([1]), np)
    >>> {name: round(float(value[0]), 3) for name, value in values.items()}
    {'margin': 0.693, 'confidence': 0.6, 'el2n': 0.51, 'rival': 2.0}
    """
    is_given = ops.expand_dims(labels, -1) == ops.arange(logits.shape[-1], dtype="int32")
    others = ops.where(is_given, -math.inf, logits)
    own = ops.take_along_axis(logits, ops.expand_dims(labels, -1), axis=-1)[..., 0]
    highest_other = ops.max(others, axis=-1)
    # Measuring from the highest logit keeps the exponentials from overflowing.
    highest = ops.maximum(own, highest_other)
    own_odds = ops.exp(own - highest)
    other_odds = ops.exp(others - ops.expand_dims(highest, -1))
    all_others = ops.sum(other_odds, axis=-1)
    squared_error = ops.square(all_others) + ops.sum(ops.square(other_odds), axis=-1)
    return {
        "margin": own - highest_other,
        "confidence": own_odds / (own_odds + all_others),
        "el2n": ops.sqrt(squared_error) / (own_odds + all_others),
        "rival": ops.argmax(others, axis=-1),
    }


class Classes(Task):
    """Binary or multi-class. A label is wrong if the example belongs to another class."""

    name = "classes"
    review = ClassReview()
    evidence = staticmethod(read_classes)
    fields = {
        "labels": Field("int32", running=latest),
        "rival": WHOLE_NUMBER,
        "margin": NUMBER,
        "confidence": NUMBER,
        "el2n": NUMBER,
    }
    scored_values = ("loss", "correct", "confidence", "margin", "el2n")
    learned_loss = math.log(2)  # The given label is more likely than not.
    is_primary = takes_targets = True

    def recognizes(self, output: OutputFacts) -> bool:
        return output.has_classes and len(output.shape) == 1

    def read(self, output: Output) -> Observed:
        return output.as_classes()

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        targets = ops.clip(targets, 0, outputs.shape[-1] - 1)
        return {"labels": targets, **class_values(outputs, targets, ops)}

    def kinds_of_mistake(self, case: Evidence) -> list[np.ndarray]:
        return class_kinds(case)
