"""Multiplies the user's sample weights, class weights and the plan's weights, once each.

This happens inside the step, since only there is it known what shape each loss gives.
"""

from collections.abc import Mapping

import keras

from keras_curriculum.aliases import Batch, Nest, Tensor
from keras_curriculum.data.batches import leaves_of, split
from keras_curriculum.step.device_ops import ops
from keras_curriculum.step.measuring.heads import is_per_position, lined_up
from keras_curriculum.step.measuring.measurer import HeadFacts, Measurer


def checked_class_weight(class_weight: Mapping[int, float] | None, y: Nest) -> dict[int, float]:
    if not class_weight:
        return {}
    if y is None or keras.tree.is_nested(y):
        raise ValueError("`class_weight` needs a single output. Use sample weights instead.")
    if not isinstance(class_weight, Mapping) or not all(str(key).isdigit() for key in class_weight):
        raise ValueError(
            "`class_weight` must map class numbers to weights, as in {0: 1.0, 1: 5.0}. "
            f"Received: class_weight={class_weight}"
        )
    return {int(key): float(weight) for key, weight in class_weight.items()}


def _times(first: Tensor, second: Tensor) -> Tensor:
    """A product that lines up the leading axes."""
    rank = max(len(first.shape), len(second.shape))
    return lined_up(ops.cast(first, "float32"), rank) * lined_up(second, rank)


class Weigher:
    """Gives a batch its weights, going by what the `Measurer` has seen of the model's losses."""

    def __init__(self, measurer: Measurer, class_weight: Mapping[int, float]) -> None:
        self._measurer = measurer
        # One entry at each end serves the classes that were given no weight.
        classes = range(-1, max(class_weight) + 2) if class_weight else ()
        self._class_weights = [class_weight.get(number, 1.0) for number in classes]

    def with_own_weights(self, batch: Batch) -> Batch:
        """The batch with the user's weights, of classes too, in the shape that each loss needs."""
        x, y, weights = split(batch)
        if self._class_weights:
            by_class = self._by_class(y)
            weights = by_class if weights is None else _times(weights, by_class)
        return batch if weights is None else (x, y, self._for_heads(weights, y, None))

    def with_plan_weights(self, batch: Batch, by_row: Tensor) -> Batch:
        x, y, weights = split(batch)
        if y is None:
            raise ValueError(
                "A policy's weights need examples of the form `(x, y)`, but the data has no `y`. "
                "For an autoencoder, pass `(x, x)`."
            )
        return x, y, self._for_heads(weights, y, by_row)

    def _by_class(self, y: Tensor) -> Tensor:
        heads = self._measurer.heads
        has_class_axis = len(y.shape) > 1 and (not heads or len(y.shape) == heads[0].output_rank)
        if has_class_axis:
            y = y[..., 0] if y.shape[-1] == 1 else ops.argmax(y, axis=-1)
        classes = ops.cast(ops.round(ops.cast(y, "float32")), "int32")
        places = ops.clip(classes + 1, 0, len(self._class_weights) - 1)
        return ops.take(ops.convert_to_tensor(self._class_weights, "float32"), places)

    def _for_heads(self, weights: Nest, y: Nest, by_row: Tensor | None) -> Nest:
        """One tensor if it suits every loss, and else one for each output."""
        heads, targets = self._measurer.heads, keras.tree.flatten(y)

        def for_head(own: Tensor | None, head: HeadFacts | None) -> Tensor:
            product = by_row if own is None else own
            if own is not None and by_row is not None:
                product = _times(own, by_row)
            if product is None or is_per_position(product):
                return product
            product = lined_up(product, len(head.loss_shape) if head else 1)
            if head is None or head.target is None:
                return product
            if own is None and head.reduction == "mean_with_sample_weight":
                # Without weights Keras would divide by the number of positions.
                like = lined_up(targets[head.target], len(head.loss_shape))
                product = product * ops.ones_like(like, dtype="float32")
            return product

        if keras.tree.is_nested(weights):
            leaves = keras.tree.flatten(weights)
            by_target = {head.target: head for head in heads} if len(leaves) == len(targets) else {}
            fitted = [for_head(own, by_target.get(n)) for n, own in enumerate(leaves)]
            return keras.tree.pack_sequence_as(weights, fitted)
        by_output = {head.output: head for head in heads if head.output is not None}
        if len({(h.loss_shape[1:], h.reduction) for h in by_output.values()}) <= 1:
            return for_head(weights, heads[0] if heads else None)
        structure = self._measurer.output_structure
        fitted = [for_head(weights, by_output.get(n)) for n in range(len(leaves_of(structure)))]
        return keras.tree.pack_sequence_as(structure, fitted)
