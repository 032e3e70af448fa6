"""One output of a model, as Keras hands it to its loss."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.data.batches import leaves_of, map_leaves
from keras_curriculum.step.device_ops import ops
from keras_curriculum.step.hooks.masks import mask_of


@dataclass(frozen=True)
class LossKind:
    """What is known of a loss without running it.

    Attributes:
        builtin: The lower-case name of the Keras loss that it is or derives from; else empty.
        from_logits, ignore_class: As in its config, if it has them.
        is_keras_own: False for a loss of the user's, also for one that derives from Keras's.
    """

    builtin: str
    from_logits: bool | None = None
    ignore_class: int | None = None
    has_classes_last: bool = True
    is_keras_own: bool = False

    @classmethod
    def of(cls, loss: keras.losses.Loss) -> "LossKind":
        names = [k.__name__ for k in type(loss).__mro__ if k.__module__.startswith("keras.")]
        if names[0] == "LossFunctionWrapper":  # Keras wraps names and functions in it.
            function = loss.fn
            is_builtin = getattr(function, "__module__", "").startswith("keras.")
            name = getattr(function, "__name__", "") if is_builtin else ""
            return cls(name.replace("_", ""), False if name else None, is_keras_own=is_builtin)
        if names[0] == "Loss":
            return cls("")
        config = loss.get_config()
        is_last = config.get("axis", -1) == -1
        options = config.get("from_logits"), config.get("ignore_class"), is_last
        return cls(names[0].lower(), *options, type(loss).__module__.startswith("keras."))

    @property
    def is_categorical(self) -> bool:
        return "categorical" in self.builtin and self.has_classes_last

    @property
    def is_binary(self) -> bool:
        return "binary" in self.builtin


def is_per_position(weights: Tensor | None) -> bool:
    return weights is not None and any(size != 1 for size in weights.shape[1:])


def lined_up(values: Tensor, rank: int) -> Tensor:
    """Adds or removes trailing axes, so that the leading ones line up with a tensor of `rank`."""
    if len(values.shape) > rank:  # Those of size 1, or those that the loss has reduced itself.
        is_mask = keras.backend.standardize_dtype(values.dtype) == "bool"
        return (ops.any if is_mask else ops.max)(values, axis=tuple(range(rank, len(values.shape))))
    return (
        values[(..., *[None] * (rank - len(values.shape)))] if len(values.shape) < rank else values
    )


def for_each_row(function: Callable[[Nest], Tensor], nest: Nest, map_rows: Any = None) -> Tensor:
    """Stacks what `function` gives for batches of one row."""

    def one_row(leaves: list[Tensor]) -> Tensor:
        given = iter(leaves)
        return function(map_leaves(lambda _: next(given)[None], nest))

    return (map_rows or ops.vectorized_map)(one_row, leaves_of(nest))


def has_one_unit(y_pred: Tensor) -> bool:
    return len(y_pred.shape) == 1 or y_pred.shape[-1] == 1


def _is_sparse(y_true: Tensor, y_pred: Tensor) -> bool:
    """Whether the targets are class numbers, and not one value per class."""
    rank = len(y_true.shape)
    return rank == 1 or rank < len(y_pred.shape) or y_true.shape[-1] == 1


def given_classes(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """The given class at each position, if the targets are classes."""
    if not _is_sparse(y_true, y_pred):
        return ops.cast(ops.argmax(y_true, axis=-1), "int32")
    labels = y_true[..., 0] if len(y_true.shape) > max(1, len(y_pred.shape) - 1) else y_true
    if "float" in keras.backend.standardize_dtype(labels.dtype):
        labels = ops.where(ops.isnan(labels), -1.0, ops.round(labels))
    return ops.cast(labels, "int32")


class Head:
    """Runs one loss without its reduction.

    Attributes:
        values: The loss at each position; an example's loss is their mean where `counted`.
        counted: False for padding, however it is marked, and where there is no label. None if
            everything counts.
        is_by_batch: Whether the loss itself gives no value per example.
    """

    def __init__(
        self,
        loss: keras.losses.Loss,
        kind: LossKind,
        y_true: Nest,
        y_pred: Nest,
        weights: Tensor | None,
        may_have_masks: bool,
        used: Tensor | None = None,
    ) -> None:
        self.loss, self.kind, self.y_true, self.y_pred = loss, kind, y_true, y_pred
        values = self._by_row()
        masks = [mask_of(y_pred), mask_of(values)] if may_have_masks else []
        self.has_masks = any(mask is not None for mask in masks)
        self.values = ops.cast(values, "float32")
        if is_per_position(weights):
            masks.append(ops.not_equal(weights, 0))
        if kind.is_categorical:
            masks.append(self.has_class)
        self.masks = [mask for mask in (*masks, used) if mask is not None]
        self.counted = self.counted_at(len(values.shape))

    def counted_at(self, rank: int) -> Tensor | None:
        """`counted`, for a tensor with that many axes."""
        masks = [lined_up(mask, rank) for mask in self.masks]
        return functools.reduce(operator.and_, masks) if masks else None

    def _by_row(self) -> Tensor:
        """A loss that gives one number for the batch, as Dice does, gets each row by itself."""
        pair = map_leaves(
            lambda leaf: ops.convert_to_tensor(leaf, dtype=self.loss.dtype),
            (self.y_true, self.y_pred),
        )
        values = self.loss.call(*pair)
        size = keras.tree.flatten(self.y_pred)[0].shape[0]
        self.is_by_batch = not len(values.shape) or (
            None not in (size, values.shape[0]) and values.shape[0] != size
        )
        if not self.is_by_batch:
            return values
        return for_each_row(lambda row: ops.mean(self.loss.call(*row)), pair)

    def mean_by_example(self) -> Tensor:
        """0 for an example in which nothing counts."""
        axes = tuple(range(1, len(self.values.shape)))
        if self.counted is None:
            return ops.mean(self.values, axis=axes) if axes else self.values
        total = ops.where(self.counted, self.values, 0.0)
        if not axes:
            return total
        count = ops.sum(ops.where(self.counted, ops.ones_like(total), 0.0), axis=axes)
        return ops.sum(total, axis=axes) / ops.maximum(count, 1.0)

    @property
    def is_sparse(self) -> bool:
        return _is_sparse(self.y_true, self.y_pred)

    @functools.cached_property
    def classes(self) -> Tensor:
        return given_classes(self.y_true, self.y_pred)

    @functools.cached_property
    def has_class(self) -> Tensor:
        """False for a negative class, the loss's `ignore_class`, and a one-hot row of zeros."""
        if not self.is_sparse:
            return ops.max(ops.cast(self.y_true, "float32"), axis=-1) > 0
        if self.kind.ignore_class is None:
            return self.classes >= 0
        return (self.classes >= 0) & ops.not_equal(self.classes, self.kind.ignore_class)
