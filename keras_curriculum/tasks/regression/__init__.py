"""One number per example, or a few."""

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position


class Regression(Task):
    """A target is wrong if it lies far from the prediction.

    Of several outputs, the one with the largest error for its own scale is kept, as `position`.
    """

    name = "regression"

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        errors = ops.where(counted, ops.abs(outputs - targets), 0.0)
        position = ops.argmax(errors / (ops.mean(errors, axis=0) + 1e-30), axis=1)
        return {
            "position": position,
            "target": at_position(targets, position, ops),
            "prediction": at_position(outputs, position, ops),
        }
