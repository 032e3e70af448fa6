"""Each example's loss, taken from Keras's own `compute_loss`.

Only Keras knows how it pairs outputs with targets, losses, sample weights and `loss_weights`,
and the last may even be variables. So `compute_loss` is run once more, while every loss object
returns one value per example in place of its reduced value. Keras then adds those up as always.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.data.batches import leaves_of, map_leaves, take
from keras_curriculum.errors import RecordingError
from keras_curriculum.step.hooks.interception import intercepting
from keras_curriculum.step.hooks.masks import mask_of, with_mask
from keras_curriculum.step.measuring.heads import Head, LossKind, is_per_position


@dataclass
class LossInputs:
    """The arguments of one call of `compute_loss`."""

    x: Nest
    y: Nest
    y_pred: Nest
    sample_weight: Nest = None
    training: bool = False


class ExampleLosses:
    """Measures with `loss`, or else as the model was compiled."""

    def __init__(self, model: keras.Model, loss: Any = None) -> None:
        if loss is not None:
            model = _compiled_with(loss, getattr(model, "output_names", None))
        has_own_method = type(model).compute_loss is not keras.Model.compute_loss
        if not has_own_method and getattr(model, "loss", None) is None:
            raise RecordingError(
                "The model has no loss to record: `add_loss` cannot be taken apart by example. "
                "Compile it with a loss, or pass one, as in `LossRecorder(data, loss='mse')`."
            )
        self._model = model
        self._kinds: dict[int, tuple[Any, LossKind]] = {}
        self._may_have_masks = True
        # Code of the user's around the losses may average over the batch, until shown otherwise.
        compiled = [a for a in keras.tree.flatten(model.loss) if isinstance(a, keras.losses.Loss)]
        has_own_call = any(type(a).__call__ is not keras.losses.Loss.__call__ for a in compiled)
        self.needs_single_rows = has_own_method or has_own_call
        self._compiled_loss_applies = model.loss is not None

    def __call__(self, inputs: LossInputs) -> tuple[Tensor, list[Head]]:
        """One loss per example, and the heads that it was made of."""
        inputs = replace(inputs, sample_weight=_only_padding(inputs.sample_weight))
        if not self.needs_single_rows:
            total, heads = self._run(type(self._model).compute_loss, inputs)
            self._may_have_masks = any(head.has_masks for head in heads)
            return total, heads
        heads = (
            self._run(keras.Model.compute_loss, inputs)[1] if self._compiled_loss_applies else []
        )
        return self._row_by_row(inputs, ops.vectorized_map), heads

    def _run(self, compute_loss: Any, inputs: LossInputs) -> tuple[Tensor, list[Head]]:
        heads: list[Head] = []

        def by_example(loss: Any, y_true: Nest, y_pred: Nest, weights: Tensor) -> Tensor:
            if id(loss) not in self._kinds:
                self._kinds[id(loss)] = loss, LossKind.of(loss)
            kind = self._kinds[id(loss)][1]
            heads.append(Head(loss, kind, y_true, y_pred, weights, self._may_have_masks))
            return heads[-1].mean_by_example()

        arguments = dict(vars(inputs))
        is_keras_own = compute_loss is keras.Model.compute_loss
        if is_keras_own or "training" not in inspect.signature(compute_loss).parameters:
            del arguments["training"]
        try:
            with intercepting(by_example):
                return ops.cast(compute_loss(self._model, **arguments), "float32"), heads
        except ValueError as error:
            if isinstance(error.__cause__, RecordingError):  # Keras has wrapped it.
                raise error.__cause__ from None
            raise

    def _row_by_row(self, inputs: LossInputs, map_rows: Callable[..., Tensor]) -> Tensor:
        """The model's own `compute_loss`, on batches of one."""
        masks = [mask_of(output) for output in keras.tree.flatten(inputs.y_pred)]
        parts = (inputs.x, inputs.y, inputs.y_pred, inputs.sample_weight, masks)

        def one_row(row: list[Tensor]) -> Tensor:
            given = iter(row)
            x, y, y_pred, weights, masks = map_leaves(lambda _: next(given)[None], parts)
            outputs = list(map(with_mask, keras.tree.flatten(y_pred), masks))
            y_pred = keras.tree.pack_sequence_as(y_pred, outputs)
            alone = LossInputs(x, y, y_pred, weights, inputs.training)
            return ops.sum(self._run(type(self._model).compute_loss, alone)[0])

        return map_rows(one_row, leaves_of(parts))

    def try_whole_batches(self, inputs: LossInputs) -> None:
        """On real values: if the user's code keeps rows apart, it need not run row by row."""

        def in_a_loop(function: Any, leaves: list[Tensor]) -> Tensor:
            return ops.stack([function(take(leaves, n)) for n in range(len(leaves[0]))])

        def attempt(compute_loss: Any) -> np.ndarray | None:
            try:
                return ops.convert_to_numpy(self._run(compute_loss, inputs)[0])
            except RecordingError:
                raise
            except Exception:  # The code was written for a scalar, or for other arguments.
                return None

        inputs = replace(inputs, sample_weight=_only_padding(inputs.sample_weight))
        alone = ops.convert_to_numpy(self._row_by_row(inputs, in_a_loop))
        together = attempt(type(self._model).compute_loss)
        if together is not None and together.shape == alone.shape and len(alone) > 1:
            self.needs_single_rows = not np.allclose(together, alone, rtol=1e-4, atol=1e-6)
        if self._compiled_loss_applies:
            self._compiled_loss_applies = attempt(keras.Model.compute_loss) is not None


def _compiled_with(loss: Any, output_names: list[str] | None) -> keras.Model:
    """An empty model, through which Keras pairs `loss` with the real model's outputs."""
    stand_in = keras.Model(name="recorded_loss")
    if output_names:
        stand_in.output_names = list(output_names)
    stand_in.compile(optimizer=None, loss=loss)
    return stand_in


def _only_padding(weights: Nest) -> Nest:
    """Weights do not count in a recorded loss, but a position's weight of 0 marks padding."""
    if not any(map(is_per_position, leaves_of(weights))):
        return None

    def marks(weight: Tensor) -> Tensor:
        return (
            ops.cast(ops.not_equal(weight, 0), "float32")
            if is_per_position(weight)
            else ops.ones_like(weight)
        )

    return map_leaves(marks, weights)
