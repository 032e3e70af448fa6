"""Turns one forward pass into a small table with a row per example."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_curriculum.errors import RecordingError
from keras_curriculum.recording import classes, losses
from keras_curriculum.recording.heads import Head, find_heads, read_loss_weights
from keras_curriculum.signature import signature

_CLASS_COLUMNS = ("label", "margin", "confidence", "el2n", "rival")
COLUMNS = ("loss", *_CLASS_COLUMNS, "x_signature", "y_signature")


def masks_of(y_pred: Any) -> list[Any]:
    return [losses.mask_of(output) for output in keras.tree.flatten(y_pred)]


def unpack(batch: Any) -> tuple[Any, Any, Any]:
    return keras.utils.unpack_x_y_sample_weight(batch)


class Meter:
    """Measures with `loss`, or else the compiled loss. `output` is the head for class scores."""

    def __init__(self, model: keras.Model, loss: Any = None, output: str | int | None = None):
        if loss is None and not model.compiled:
            raise ValueError("The model has no loss to record. Call `model.compile(loss=...)`.")
        self.model, self.output = model, output
        self.loss = model.loss if loss is None else loss
        self._loss_weights = read_loss_weights(model) if loss is None else None
        self._is_classifier = False

    def table(self, x: Any, y: Any, y_pred: Any, masks: list[Any], sent: Any = None) -> Any:
        """The values of `COLUMNS`. `sent` is the `(x, y)` to take signatures of, if any."""
        values = self._values(x, y, y_pred, masks)
        if sent is not None:
            size = ops.shape(values["loss"])[0]
            for name, part in zip(COLUMNS[-2:], sent, strict=True):
                values[name] = signature(keras.tree.flatten(part), size, ops)
        return ops.stack([values.get(name, values["loss"]) for name in COLUMNS], axis=1)

    def columns(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that apply to this model, by name."""
        names = ("loss", *_CLASS_COLUMNS) if self._is_classifier else ("loss",)
        return {name: table[:, COLUMNS.index(name)] for name in names}

    def heads(self, y: Any, y_pred: Any, masks: list[Any]) -> list[Head]:
        return find_heads(self.model, self.loss, self._loss_weights, y, y_pred, masks)

    def _values(self, x: Any, y: Any, y_pred: Any, masks: list[Any]) -> dict[str, Any]:
        if self.loss is None:
            return {"loss": losses.row_by_row(self.model, x, y, y_pred, masks)}
        heads = self.heads(y, y_pred, masks)
        per_head = [losses.head_loss(head) for head in heads]
        values = {"loss": losses.combine(heads, per_head)}
        if (chosen := self._choose_classifier(heads)) is not None:
            self._is_classifier = True
            head, present = heads[chosen], per_head[chosen][1]
            are_probabilities = classes.gives_probabilities(self.model, head)
            values.update(classes.class_values(head.y_true, head.y_pred, are_probabilities))
            if present is not None:
                values["label"] = ops.where(present, values["label"], -1.0)
        return values

    def _choose_classifier(self, heads: list[Head]) -> int | None:
        found = [n for n, head in enumerate(heads) if classes.is_classifier(self.model, head)]
        if self.output is None:
            return found[0] if len(found) == 1 else None
        for n in found:
            if self.output in (heads[n].name, heads[n].position):
                return n
        raise RecordingError(
            "`output` must name an output that gives each example one class: one of "
            f"{[heads[n].name for n in found]}. Received: output={self.output!r}"
        )
