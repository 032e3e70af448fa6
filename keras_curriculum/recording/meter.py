"""Turns one forward pass into a small table with a row per example."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_curriculum.errors import RecordingError
from keras_curriculum.recording import classes, losses
from keras_curriculum.recording.heads import Head, find_heads, read_loss_weights
from keras_curriculum.signature import signature
from keras_curriculum.tasks.classes import class_values

_CLASS_COLUMNS = ("label", "margin", "confidence", "el2n", "rival")
COLUMNS = ("loss", *_CLASS_COLUMNS, "x_signature", "y_signature")
_MAX_KEPT_LOGITS = 2**23


def masks_of(y_pred: Any) -> list[Any]:
    return [losses.mask_of(output) for output in keras.tree.flatten(y_pred)]


def unpack(batch: Any) -> tuple[Any, Any, Any]:
    return keras.utils.unpack_x_y_sample_weight(batch)


def _count_logit_columns(model: keras.Model, loss: Any, num_rows: int) -> int:
    """The columns of logits to keep: 0 unless their number is certain, and all rows' fit."""
    outputs = getattr(model, "outputs", None) or []
    if len(outputs) != 1 or type(model).train_step is not keras.Model.train_step:
        return 0
    shape = outputs[0].shape
    if len(shape) != 2 or shape[1] is None or not classes.may_classify(loss):
        return 0
    width = max(shape[1], 2)
    return width if 0 < width * num_rows <= _MAX_KEPT_LOGITS else 0


class Meter:
    """Measures with `loss`, or else the compiled loss. `output` is the head for class scores.

    Class scores take many small operations, which a small step feels. So where the logits of
    `num_rows` rows fit, they follow the `COLUMNS`, and `columns` scores them all at once.
    """

    def __init__(
        self,
        model: keras.Model,
        loss: Any = None,
        output: str | int | None = None,
        num_rows: int = 0,
    ) -> None:
        if loss is None and not model.compiled:
            raise ValueError("The model has no loss to record. Call `model.compile(loss=...)`.")
        self.model, self.output = model, output
        self.loss = model.loss if loss is None else loss
        self._loss_weights = read_loss_weights(model) if loss is None else None
        self._is_classifier = self._keeps_logits = False
        self._logit_columns = _count_logit_columns(model, self.loss, num_rows)
        self.width = len(COLUMNS) + self._logit_columns

    def table(self, x: Any, y: Any, y_pred: Any, masks: list[Any], sent: Any = None) -> Any:
        """`width` values per row. `sent` is the `(x, y)` to take signatures of, if any."""
        values = self._values(x, y, y_pred, masks)
        if sent is not None:
            size = ops.shape(values["loss"])[0]
            for name, part in zip(COLUMNS[-2:], sent, strict=True):
                values[name] = signature(keras.tree.flatten(part), size, ops)
        table = ops.stack([values.get(name, values["loss"]) for name in COLUMNS], axis=1)
        if "logits" in values:
            return ops.concatenate([table, values["logits"]], axis=1)
        return ops.pad(table, [(0, 0), (0, self._logit_columns)]) if self._logit_columns else table

    def columns(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that apply to this model, by name."""
        names = ("loss", *_CLASS_COLUMNS) if self._is_classifier else ("loss",)
        values = {name: table[:, COLUMNS.index(name)] for name in names}
        values |= {n: values[n].astype("int32") for n in ("label", "rival") if n in values}
        if self._keeps_logits:
            logits = table[:, len(COLUMNS) : self.width]
            values |= class_values(logits, values["label"].clip(0, logits.shape[1] - 1), np)
        return values

    @property
    def task(self) -> str:
        return "classes" if self._is_classifier else "loss_only"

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
            label = classes.labels(head.y_true)
            logits = classes.logits(head.y_pred, classes.gives_probabilities(self.model, head))
            # A custom layer may have declared another width than it gives.
            self._keeps_logits = logits.shape[1] == self._logit_columns
            values |= (
                {"logits": logits} if self._keeps_logits else classes.class_values(label, logits)
            )
            values["label"] = label if present is None else ops.where(present, label, -1.0)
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
