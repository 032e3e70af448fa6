"""The compiled loss, unreduced: one float32 per example."""

from typing import Any

import keras
from keras import ops

from keras_curriculum.errors import RecordingError
from keras_curriculum.recording.heads import Head

NAN, INFINITY = float("nan"), float("inf")


class _MaskReader(keras.losses.Loss):
    """Keras multiplies a loss by its input's mask, so a loss of 1 comes back as that mask."""

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return ops.ones((), "float32")


_MASK_READER = _MaskReader(name="mask_reader", reduction=None, dtype="float32")


def mask_of(tensor: Any) -> Any:
    """The tensor's Keras mask as floats, or None."""
    if "float" not in keras.backend.standardize_dtype(tensor.dtype):
        return None
    mask = _MASK_READER(0.0, tensor)
    return mask if len(mask.shape) else None


def _same_rank(first: Any, second: Any) -> tuple[Any, Any]:
    """Keras's rule for labels shaped (B,) against (B, 1), and (B, T) against (B, T, 1)."""
    if len(first.shape) < len(second.shape):
        return _same_rank(second, first)[::-1]
    if len(first.shape) != len(second.shape) + 1 or first.shape[-1] != 1:
        return first, second
    if len(second.shape) == 1:
        return first, ops.expand_dims(second, -1)
    return ops.squeeze(first, -1), second


def _unreduced(head: Head) -> Any:
    y_pred = ops.cast(head.y_pred, "float32") if _is_reduced_precision(head.y_pred) else head.y_pred
    y_true = head.y_true if head.y_true is None else ops.cast(head.y_true, y_pred.dtype)
    if not isinstance(head.loss, keras.losses.Loss):
        return head.loss(*((None, y_pred) if y_true is None else _same_rank(y_true, y_pred)))
    if type(head.loss).call is keras.losses.Loss.call:  # It overrides `__call__` instead.
        return head.loss(y_true, y_pred)
    return head.loss.call(y_true, y_pred)


def _is_reduced_precision(tensor: Any) -> bool:
    return keras.backend.standardize_dtype(tensor.dtype) not in ("float32", "float64")


def head_loss(head: Head) -> tuple[Any, Any]:
    """The mean over each row's unmasked positions, and whether it has any (None: always)."""
    values = _unreduced(head)
    rows = (values.shape[0], head.y_pred.shape[0]) if len(values.shape) else None
    if rows is None or (None not in rows and rows[0] != rows[1]):
        raise RecordingError(
            f"The loss of output '{head.name}' returns shape {tuple(values.shape)} and not one "
            "value per example. Let it reduce over the other axes only (`axis=-1`; for Dice, "
            "`axis=(1, 2, 3)`), or pass a per-example loss to record as `loss=`."
        )
    masks = [mask for mask in (head.mask, mask_of(values)) if mask is not None]
    values = ops.cast(values, "float32")
    if not masks:
        return (ops.mean(values, axis=_other_axes(values)) if _other_axes(values) else values), None
    counted = ops.ones_like(values)
    for mask in masks:
        if len(mask.shape) > len(values.shape):  # The loss has reduced these axes itself.
            mask = ops.max(mask, axis=tuple(range(len(values.shape), len(mask.shape))))
        counted = counted * mask[(..., *[None] * (len(values.shape) - len(mask.shape)))]
    total = ops.where(counted > 0, values, 0.0)
    if axes := _other_axes(values):
        total, counted = ops.sum(total, axis=axes), ops.sum(counted, axis=axes)
    return total / ops.maximum(counted, 1.0), counted > 0


def _other_axes(values: Any) -> tuple[int, ...]:
    return tuple(range(1, len(values.shape)))


def combine(heads: list[Head], losses: list[tuple[Any, Any]]) -> Any:
    """The weighted total. NaN means fully masked, so a loss that is NaN becomes infinite."""
    terms = [v if h.weight == 1 else h.weight * v for h, (v, _) in zip(heads, losses, strict=True)]
    total = not_nan(sum(terms[1:], terms[0]))
    present = [is_present for _, is_present in losses]
    if any(is_present is None for is_present in present):
        return total
    return ops.where(ops.any(ops.stack(present), axis=0), total, NAN)


def not_nan(loss: Any) -> Any:
    return ops.where(ops.isnan(loss), INFINITY, loss)


def row_by_row(model: keras.Model, x: Any, y: Any, y_pred: Any, masks: list[Any]) -> Any:
    """For a model with no compiled loss: its own `compute_loss`, on batches of one."""
    overridden = type(model).compute_loss is not keras.Model.compute_loss
    if not overridden or model.losses or any(mask is not None for mask in masks):
        raise RecordingError(
            "The model has no compiled loss, and no `compute_loss` that can be taken apart by "
            "example (masks, regularizers and `add_loss` cannot). Compile it with a loss, or pass "
            "one to record, as in `LossRecorder(data, loss='mse')`."
        )
    parts = (x, y, y_pred)
    leaves = keras.tree.flatten(parts)

    def one_row(row: list[Any]) -> Any:
        given = iter(row)
        batch = [None if leaf is None else next(given)[None] for leaf in leaves]
        loss = type(model).compute_loss(model, *keras.tree.pack_sequence_as(parts, batch))
        return ops.cast(ops.sum(loss), "float32")

    with keras.StatelessScope():  # It may update metrics, which the real call has done already.
        return not_nan(ops.vectorized_map(one_row, [leaf for leaf in leaves if leaf is not None]))
