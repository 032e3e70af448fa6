"""Trains on a plan's targets, through a loss that knows only the given label."""

import keras

from keras_curriculum.aliases import Fields, Nest, Tensor
from keras_curriculum.step.device_ops import ops
from keras_curriculum.step.measuring.heads import given_classes, has_one_unit
from keras_curriculum.step.measuring.losses import has_own_compute_loss
from keras_curriculum.step.measuring.measurer import Measurer
from keras_curriculum.step.measuring.readout import class_logits


def can_take_targets(measurer: Measurer) -> bool:
    """Only with one of Keras's cross-entropies, and no `compute_loss` of the model's own."""
    head = measurer.judged_head
    return (
        head is not None
        and measurer.task.takes_targets
        and "crossentropy" in head.kind.builtin
        and None not in (head.output, head.target)
        and not has_own_compute_loss(measurer.model)
    )


def towards_targets(measurer: Measurer, planned: Fields, y: Nest, y_pred: Nest) -> Nest:
    """Predictions whose loss on the given label is the real ones' loss on the planned target.

    A sparse loss takes no soft target. But its value is minus the label's log probability, so it
    is enough to put the target's mean log probability there. Keras then weights and reduces it.
    """
    head, choice, outputs = measurer.judged_head, measurer.choice, keras.tree.flatten(y_pred)
    assert head and choice and head.output is not None and head.target is not None
    output = outputs[head.output]
    log_p = ops.log_softmax(class_logits(output, choice.gives_probabilities))
    num_classes, shares = log_p.shape[1], planned["target_shares"]
    named = ops.take_along_axis(log_p, ops.cast(planned["target_classes"], "int32"), axis=1)
    rest = 1 - ops.sum(shares, axis=1)
    own = (ops.sum(shares * named, axis=1) + rest * ops.mean(log_p, axis=1))[:, None]
    others = ops.log(-ops.expm1(ops.minimum(own, -1e-6)) / (num_classes - 1))
    labels = given_classes(keras.tree.flatten(y)[head.target], output)
    log_p = ops.where(labels[:, None] == ops.arange(num_classes, dtype="int32"), own, others)

    outputs[head.output] = _like(output, log_p, bool(head.kind.from_logits))
    return keras.tree.pack_sequence_as(y_pred, outputs)


def _like(output: Tensor, log_p: Tensor, wants_logits: bool) -> Tensor:
    """Log probabilities of all classes, in the form that the loss expects."""
    if not has_one_unit(output):
        return log_p if wants_logits else ops.exp(log_p)
    one_unit = log_p[:, 1] - log_p[:, 0] if wants_logits else ops.exp(log_p[:, 1])
    return one_unit if len(output.shape) == 1 else one_unit[:, None]
