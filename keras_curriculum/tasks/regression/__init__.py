"""One number per example, or a few."""

import numpy as np

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position
from keras_curriculum.tasks.evidence import Evidence, pairs
from keras_curriculum.tasks.fields import NUMBER, WHOLE_NUMBER
from keras_curriculum.tasks.outputs import Observed, Output, OutputFacts
from keras_curriculum.tasks.regression.evidence import is_too_high, read_regression
from keras_curriculum.tasks.regression.review import TargetReview

_MAX_OUTPUTS = 64
_LOSSES = ("error", "huber", "logcosh", "poisson")


def _in_own_scale(errors: Tensor, counted: Tensor, ops: Ops) -> Tensor:
    """The size of each error among its output's; -1 where it is not counted.

    A trimmed mean of square roots keeps huge errors from setting the scale, and costs far less
    than a median. The centre is not 0 under a quantile loss.
    """
    errors = ops.where(counted, errors, 0.0)
    if errors.shape[1] == 1:
        return errors
    used = ops.where(counted, ops.ones_like(errors), 0.0)

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return ops.sum(weights * values, axis=0) / (ops.sum(weights, axis=0) + 1e-15)

    def scale(values: Tensor) -> Tensor:
        roots = ops.sqrt(ops.abs(values))
        usual = ops.where(roots <= 2 * mean(roots, used), used, 0.0)
        return ops.square(mean(roots, usual)) + 1e-15

    weights = used / (1 + ops.abs(errors) / scale(errors))
    # One made-up error of 0 keeps the centre of a tiny batch off its own examples.
    errors = errors - ops.sum(weights * errors, axis=0) / (ops.sum(weights, axis=0) + 1)
    return ops.where(counted, ops.abs(errors) / scale(errors), -1.0)


class Regression(Task):
    """A target is wrong if it lies far from the prediction.

    Of several outputs, the one with the largest error for its own scale is kept, as `position`.
    """

    name = "regression"
    review = TargetReview()
    evidence = staticmethod(read_regression)
    least_scale = 0.25
    harms_at_once = True  # A far target pulls the fit towards it.
    fields = {"position": WHOLE_NUMBER, "target": NUMBER, "prediction": NUMBER}

    def recognizes(self, output: OutputFacts) -> bool:
        if not output.has_target_per_unit or output.has_chances or output.predicts_its_inputs:
            return False
        is_known = any(word in output.loss_name for word in _LOSSES)
        return (is_known or output.rewards_closeness) and output.shape[0] <= _MAX_OUTPUTS

    def read(self, output: Output) -> Observed:
        return output.as_numbers()

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        position = ops.argmax(_in_own_scale(outputs - targets, counted, ops), axis=1)
        return {
            "position": position,
            "target": at_position(targets, position, ops),
            "prediction": at_position(outputs, position, ops),
        }

    def kinds_of_mistake(self, case: Evidence) -> list[np.ndarray]:
        is_high, output = is_too_high(case), case.places["position"]
        return [is_high, output, pairs(output, is_high)]

    def may_leave_out(self, flagged: Evidence) -> bool:
        """Far targets on one side only may be a long tail, and the mean needs those."""
        return bool(1 / 3 < is_too_high(flagged).mean() < 2 / 3)
