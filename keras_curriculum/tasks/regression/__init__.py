"""One number per example, or a few."""

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position
from keras_curriculum.tasks.fields import NUMBER, WHOLE_NUMBER
from keras_curriculum.tasks.outputs import Observed, Output, OutputFacts
from keras_curriculum.tasks.regression.evidence import read_regression
from keras_curriculum.tasks.regression.review import TargetReview

_MAX_OUTPUTS = 64
_LOSSES = ("error", "huber", "logcosh", "poisson")


class Regression(Task):
    """A target is wrong if it lies far from the prediction.

    Of several outputs, the one with the largest error for its own scale is kept, as `position`.
    """

    name = "regression"
    review = TargetReview()
    evidence = staticmethod(read_regression)
    fields = {"position": WHOLE_NUMBER, "target": NUMBER, "prediction": NUMBER}

    def recognizes(self, output: OutputFacts) -> bool:
        if not output.has_target_per_unit or output.has_chances or output.predicts_its_inputs:
            return False
        is_known = any(word in output.loss_name for word in _LOSSES)
        return (is_known or output.rewards_closeness) and output.shape[0] <= _MAX_OUTPUTS

    def read(self, output: Output) -> Observed:
        return output.as_numbers()

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        errors = ops.where(counted, ops.abs(outputs - targets), 0.0)
        position = ops.argmax(errors / (ops.mean(errors, axis=0) + 1e-30), axis=1)
        return {
            "position": position,
            "target": at_position(targets, position, ops),
            "prediction": at_position(outputs, position, ops),
        }
