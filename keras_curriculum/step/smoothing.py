"""Label smoothing by a table, for a loss that knows only the given label."""

import keras
import numpy as np
from keras import ops

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.step.measuring.heads import given_classes
from keras_curriculum.step.measuring.measurer import Measurer


def can_smooth(measurer: Measurer) -> bool:
    """Only a classifier with one of Keras's cross-entropies, and no `compute_loss` of its own."""
    head = measurer.judged_head
    return (
        head is not None
        and measurer.is_classifier
        and "crossentropy" in head.kind.builtin
        and None not in (head.output, head.target)
        and type(measurer.model).compute_loss is keras.Model.compute_loss
    )


def smoothed(measurer: Measurer, table: np.ndarray, y: Nest, y_pred: Nest) -> Nest:
    """Predictions whose loss on label c is the real ones' loss on the target `table[c]`.

    A sparse loss takes no soft target. But its value is minus the label's log probability, so it
    is enough to put the target's mean log probability there. Keras then weights and reduces it.
    """
    head, choice, outputs = measurer.judged_head, measurer.choice, keras.tree.flatten(y_pred)
    assert head and choice and head.output is not None and head.target is not None
    output = outputs[head.output]
    logits = choice.read(output)
    num_classes = logits.shape[1]
    labels = ops.clip(given_classes(keras.tree.flatten(y)[head.target], output), 0, len(table) - 1)
    targets = ops.take(ops.convert_to_tensor(table), labels, axis=0)
    own = ops.sum(targets * ops.log_softmax(logits)[:, : len(table)], axis=1, keepdims=True)
    others = ops.log(-ops.expm1(ops.minimum(own, -1e-6)) / (num_classes - 1))
    log_p = ops.where(labels[:, None] == ops.arange(num_classes, dtype="int32"), own, others)

    outputs[head.output] = _like(output, log_p, bool(head.kind.from_logits))
    return keras.tree.pack_sequence_as(y_pred, outputs)


def _like(output: Tensor, log_p: Tensor, wants_logits: bool) -> Tensor:
    """Log probabilities of all classes, in the form that the loss expects."""
    if len(output.shape) == 2 and output.shape[1] > 1:
        return log_p if wants_logits else ops.exp(log_p)
    one_unit = log_p[:, 1] - log_p[:, 0] if wants_logits else ops.exp(log_p[:, 1])
    return one_unit if len(output.shape) == 1 else one_unit[:, None]
