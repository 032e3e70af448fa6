"""Multiplies the user's sample weights, class weights and the plan's weights, once each."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import tensorflow as tf

from keras_curriculum.data.examples import split
from keras_curriculum.data.labels import class_labels


def _times(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """A product that lines up the leading axes."""
    rank = max(first.shape.rank, second.shape.rank)
    first, second = (
        tf.cast(w, tf.float32)[(..., *[None] * (rank - w.shape.rank))] for w in (first, second)
    )
    return first * second


def _weight_rank(y: tf.Tensor) -> int:
    """Keras lines a weight up with the loss's last axes, so sequences need axes of size 1."""
    per_example = y.shape.rank == 1 or y.shape[1:] == [1] or class_labels(y.numpy()) is not None
    return 1 if per_example else y.shape.rank


class Weigher:
    def __init__(self, probe: Any, class_weight: Mapping[int, float] | None) -> None:
        y = split(probe)[1]
        if y is None:
            raise ValueError(
                "Weights need examples of the form `(x, y)`, but the data has no `y`. For an "
                "autoencoder, pass `(x, x)`."
            )
        self._ranks = tf.nest.map_structure(_weight_rank, y)
        if len(distinct := set(tf.nest.flatten(self._ranks))) == 1:
            self._ranks = distinct.pop()
        self._class_weight = class_weight
        if not class_weight:
            return
        if tf.nest.is_nested(y):
            raise ValueError("`class_weight` needs a single output. Use sample weights instead.")
        if not all(isinstance(key, Integral) and key >= 0 for key in class_weight):
            raise ValueError(
                "`class_weight` must map class numbers to weights, as in {0: 1.0, 1: 5.0}. "
                f"Received: class_weight={class_weight}"
            )
        if self._ranks == 2 and (y.dtype.is_floating or y.numpy().max() <= 1):
            raise ValueError(
                "`class_weight` needs one class per example or position, which these labels "
                f"(shape {y.shape}) do not give. Use sample weights instead."
            )
        self._is_one_hot = y.shape.rank > 1 and y.shape[-1] > 1
        self._is_one_hot &= self._ranks == 1 or y.dtype.is_floating

    def __call__(self, batch: Any, row_weights: tf.Tensor) -> tuple[Any, Any, Any]:
        x, y, given = split(batch)
        if self._class_weight:
            row_weights = _times(row_weights, self._class_weights(y, self._class_weight))

        def for_head(rank: int) -> tf.Tensor:
            return _times(row_weights, tf.ones([1] * rank))

        if given is None:
            return x, y, tf.nest.map_structure(for_head, self._ranks)
        if tf.nest.is_nested(given):
            return x, y, tf.nest.map_structure(lambda own: _times(own, row_weights), given)
        return x, y, tf.nest.map_structure(lambda rank: _times(given, for_head(rank)), self._ranks)

    def _class_weights(self, y: tf.Tensor, class_weight: Mapping[int, float]) -> tf.Tensor:
        if self._is_one_hot:
            y = tf.argmax(y, axis=-1)
        elif y.shape.rank > 1 and y.shape[-1] == 1:
            y = y[..., 0]
        classes = tf.cast(tf.round(tf.cast(y, tf.float32)), tf.int32)
        # One entry at each end serves the classes that were given no weight.
        table = [float(class_weight.get(c, 1.0)) for c in range(-1, max(class_weight) + 2)]
        return tf.gather(table, tf.clip_by_value(classes + 1, 0, len(table) - 1))
