"""Brings a head's predictions into the forms that tasks take."""

from collections.abc import Mapping
from dataclasses import dataclass

import keras

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.step.device_ops import ops
from keras_curriculum.step.measuring.heads import Head, has_one_unit, lined_up
from keras_curriculum.tasks.outputs import Observed


@dataclass(frozen=True)
class Readout:
    """A `tasks.outputs.Output`.

    Attributes:
        gives_probabilities: None if only the values can tell.
        logits: What went into the head's softmax or sigmoid, if that is known.
        weights: The user's weight for each row. A label at weight 0 is a placeholder.
    """

    head: Head
    x: Nest
    gives_probabilities: bool | None
    logits: Tensor | None
    weights: Tensor | None

    def as_classes(self) -> Observed:
        head = self.head
        logits = class_logits(head.y_pred, self.gives_probabilities, self.logits)
        return self._observed(logits, head.classes, head.has_class)

    def as_tags(self) -> Observed:
        logits = _logits(self.head.y_pred, self.gives_probabilities, self.logits, is_softmax=False)
        targets = self._targets_like(logits)
        return self._observed(logits, targets, targets >= 0)

    def as_numbers(self) -> Observed:
        outputs = _as_columns(self.head.y_pred)
        targets = self._targets_like(outputs)
        return self._observed(outputs, targets, ~ops.isnan(targets))

    def as_token_losses(self) -> Observed:
        head = self.head
        losses = head.values  # A second pass over a large vocabulary would be dear.
        if len(losses.shape) != 2:
            logits = class_logits(head.y_pred, self.gives_probabilities, self.logits)
            given = ops.clip(head.classes, 0, logits.shape[-1] - 1)[..., None]
            losses = (
                ops.logsumexp(logits, axis=-1) - ops.take_along_axis(logits, given, axis=-1)[..., 0]
            )
        steps = ops.cumsum(ops.ones_like(losses), axis=1) - 1
        if isinstance(self.x, Mapping) and "mask_positions" in self.x:  # KerasHub's masked models.
            steps = ops.cast(self.x["mask_positions"], "float32")
        return self._observed(ops.stack([losses, steps], axis=-1), head.classes, head.has_class)

    def _targets_like(self, outputs: Tensor) -> Tensor:
        return ops.reshape(ops.cast(self.head.y_true, "float32"), (-1, outputs.shape[1]))

    def _observed(self, outputs: Tensor, targets: Tensor, counted: Tensor) -> Observed:
        if (unmasked := self.head.counted_at(len(counted.shape))) is not None:
            counted = counted & unmasked
        if self.weights is not None:
            counted = counted & lined_up(ops.not_equal(self.weights, 0), len(counted.shape))
        return Observed(outputs, targets, counted)


def class_logits(y_pred: Tensor, are_probabilities: bool | None, known: Tensor = None) -> Tensor:
    """A logit for each class, also where one unit stands for two classes."""
    logits = _logits(y_pred, are_probabilities, known, is_softmax=not has_one_unit(y_pred))
    if has_one_unit(y_pred):
        return ops.concatenate([ops.zeros_like(logits), logits], axis=-1)
    return logits


def _as_columns(values: Tensor) -> Tensor:
    values = ops.cast(values, "float32")
    return values[:, None] if len(values.shape) == 1 else values


def _logits(
    y_pred: Tensor, are_probabilities: bool | None, known: Tensor | None, *, is_softmax: bool
) -> Tensor:
    """Log-probabilities serve, as they have the same margins.

    A probability that was rounded to 0 or 1 is read as the nearest that its dtype can hold, so
    that no margin is overstated.
    """
    outputs = _as_columns(y_pred if known is None else known)
    if known is not None or are_probabilities is False:
        return outputs
    name = keras.backend.standardize_dtype(y_pred.dtype)
    log_p = ops.log(ops.maximum(outputs, 2**-24 if name == "float16" else 1e-37))
    if is_softmax:
        logits, looks_right = log_p, ops.abs(ops.sum(outputs, axis=-1, keepdims=True) - 1) < 1e-2
    else:
        gap_below_one = {"float16": 2**-11, "bfloat16": 2**-8}.get(name, 2**-24)
        logits, looks_right = log_p - ops.log(ops.maximum(1 - outputs, gap_below_one)), True
    if are_probabilities:
        return logits
    return ops.where((ops.min(outputs, axis=-1, keepdims=True) >= 0) & looks_right, logits, outputs)
