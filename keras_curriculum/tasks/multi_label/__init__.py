"""Any number of tags per example."""

import math

import numpy as np

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position
from keras_curriculum.tasks.evidence import Evidence, pairs
from keras_curriculum.tasks.fields import NUMBER, WHOLE_NUMBER
from keras_curriculum.tasks.multi_label.evidence import read_tags
from keras_curriculum.tasks.multi_label.review import TagReview
from keras_curriculum.tasks.outputs import Observed, Output, OutputFacts


class MultiLabel(Task):
    """An example is wrong if a tag is missing or surplus, so the lowest margin's tag is kept.

    `position` is that tag's number, and `given` is 1 if the example has it. If it does,
    `other_position` and `other_margin` are those of the weakest tag that it lacks, and the other
    way round. `num_tags` is how many it has.
    """

    name = "multi_label"
    review = TagReview()
    evidence = staticmethod(read_tags)
    # Examples with an unusual number of tags form a heap, right or wrong, which misleads a fit.
    prior_log_odds = math.log(1 / 199)
    fields = {
        **dict.fromkeys(("position", "given", "other_position", "num_tags"), WHOLE_NUMBER),
        **dict.fromkeys(("margin", "other_margin"), NUMBER),
    }

    def recognizes(self, output: OutputFacts) -> bool:
        own = [y for y in output.targets if y.shape[1:] == output.shape]
        has_shares = any(((y > 0) & (y < 1)).any() for y in own)  # Such as an image's pixels.
        has_tags = output.has_target_per_unit and output.has_chances and not has_shares
        return has_tags and not output.predicts_its_inputs

    def read(self, output: Output) -> Observed:
        return output.as_tags()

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

    def kinds_of_mistake(self, case: Evidence) -> list[np.ndarray]:
        assert case.given is not None
        return [case.given, case.places["position"], pairs(case.places["position"], case.given)]
