"""What a custom loss rewards, found by trying it on a few made-up predictions.

Shapes alone would take an embedding for logits, or logits for a regression.
"""

import keras
import numpy as np
from keras import ops

from keras_curriculum.aliases import Tensor
from keras_curriculum.step import backends
from keras_curriculum.step.measuring.heads import Head


def _try(head: Head, targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """The loss of each row, whose values are repeated along any axes of positions."""

    def shaped_like(values: np.ndarray, real: Tensor) -> np.ndarray:
        shape = [size or 1 for size in real.shape[1:]]
        rows = values.reshape(len(values), *[1] * (len(shape) - values.ndim + 1), *values.shape[1:])
        return np.broadcast_to(rows, (len(values), *shape)).astype("float32")

    with backends.current().outside_tracing():
        pair = shaped_like(targets, head.y_true), shaped_like(predictions, head.y_pred)
        try:
            rows = (
                [ops.convert_to_tensor(a[n : n + 1]) for a in pair] for n in range(len(targets))
            )
            return np.array([ops.convert_to_numpy(head.loss.call(*row)).mean() for row in rows])
        except Exception:  # It was written for other values, so it is of some other kind.
            return np.full(len(targets), np.nan)


def rewards_the_given_class(head: Head) -> bool:
    """Whether raising the label's own output lowers the loss more than raising another."""
    width = head.y_pred.shape[-1]
    labels = np.unique([0, 1, width // 2, width - 1])  # It may skip some as padding.
    one_hot = labels[:, None] == np.arange(width)
    others = np.roll(one_hot, 1, axis=0)
    right, wrong = (_try(head, labels, 0.1 + 0.8 * raised) for raised in (one_hot, others))
    return bool((right < wrong).mean() >= 0.5 and not (right > wrong).any())


def rewards_closeness(head: Head) -> bool:
    """Whether the loss is lowest where the prediction equals the target."""
    targets = np.array([0.5, 1.0])
    exact, *off = (_try(head, targets, targets * factor) for factor in (1, 0.2, 5))
    return bool(((exact <= np.minimum(*off)) & (exact < np.maximum(*off))).all())


def needs_other_rows(head: Head) -> bool:
    """Whether a loss for the whole batch says nothing of one row alone, as a contrastive one."""
    if (
        not head.is_by_batch
        or head.y_true is None
        or any(map(keras.tree.is_nested, (head.y_true, head.y_pred)))
    ):
        return False
    width = (head.y_pred.shape[-1] or 1) if len(head.y_pred.shape) > 1 else None
    predictions = np.random.default_rng(0).uniform(0.1, 0.9, (4, width) if width else 4)
    losses = _try(head, np.array([0, 0, 1, 1]), predictions)
    return not (np.abs(losses[::2] - losses[1::2]) > 1e-6).any()
