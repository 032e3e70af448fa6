"""Each example's loss, taken from Keras's own `compute_loss`.

Only Keras knows how it pairs outputs with targets, losses, sample weights and `loss_weights`,
and the last may even be variables. So `compute_loss` is run once more, while every loss object
returns one value per example in place of its reduced value. Keras then adds those up as always.
"""

import functools
import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.data.batches import leaves_of, map_leaves, take
from keras_curriculum.errors import RecordingError
from keras_curriculum.step.hooks.interception import Handler, intercepting, keras_call
from keras_curriculum.step.hooks.masks import mask_of, with_mask
from keras_curriculum.step.measuring.heads import Head, LossKind, for_each_row, is_per_position


@dataclass
class LossInputs:
    """The arguments of one call of `compute_loss`, and the length of `model.losses` in it."""

    x: Nest
    y: Nest
    y_pred: Nest
    sample_weight: Nest = None
    training: bool = False
    num_penalties: int = 0


def has_own_compute_loss(model: keras.Model) -> bool:
    return type(model).compute_loss is not keras.Model.compute_loss


class ExampleLosses:
    """Measures with `loss`, or else as the model was compiled."""

    def __init__(self, model: keras.Model, loss: Any = None) -> None:
        self._is_trained_on = loss is None
        if loss is not None:
            model = _compiled_with(loss, getattr(model, "output_names", None))
        if not has_own_compute_loss(model) and getattr(model, "loss", None) is None:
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
        self.needs_single_rows = self._has_own_code = has_own_compute_loss(model) or has_own_call

    def __call__(
        self, inputs: LossInputs, used: Mapping[int, Tensor] | None = None
    ) -> tuple[Tensor, list[Head]]:
        """One loss per example, and the heads that it was made of.

        Args:
            used: By the number of a head, the outputs that its loss uses.
        """
        inputs = self._checked(inputs)
        total, heads = self._run(inputs, used or {}, by_example=not self.needs_single_rows)
        self._may_have_masks = any(head.has_masks for head in heads)
        return self._row_by_row(inputs) if self.needs_single_rows else total, heads

    @property
    def depends_only_on_values(self) -> bool:
        """False with code of the user's, masks, or `loss_weights` that may change."""
        return not (self._has_own_code or self._may_have_masks or self._may_have_variables)

    @functools.cached_property
    def _may_have_variables(self) -> bool:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # About saving lambdas, which is not what we do.
                self._model.get_compile_config()
        except (TypeError, NotImplementedError):  # A variable has no config.
            return True
        return False

    def heads(self, inputs: LossInputs) -> list[Head]:
        return self._run(self._checked(inputs), {}, by_example=not self.needs_single_rows)[1]

    def _checked(self, inputs: LossInputs) -> LossInputs:
        if inputs.y is None and not self._has_own_code:
            raise ValueError(
                "The examples have no labels, and the model's loss needs them. Pass `(x, y)`."
            )
        return replace(inputs, sample_weight=_only_padding(inputs.sample_weight))

    def _run(
        self, inputs: LossInputs, used: Mapping[int, Tensor], *, by_example: bool = False
    ) -> tuple[Tensor, list[Head]]:
        """Each loss gives its examples' mean, or `by_example` their values."""
        heads: list[Head] = []

        def handler(loss: Any, y_true: Nest, y_pred: Nest, weights: Tensor) -> Tensor:
            if id(loss) not in self._kinds:
                self._kinds[id(loss)] = loss, LossKind.of(loss)
            kind, is_used = self._kinds[id(loss)][1], used.get(len(heads))
            heads.append(Head(loss, kind, y_true, y_pred, weights, self._may_have_masks, is_used))
            if self._has_own_code and loss.reduction in (None, "none"):
                return keras_call(loss, y_true, y_pred, weights)
            values = heads[-1].mean_by_example()
            return values if by_example else ops.mean(values)

        # Keras could not add a penalty, which is one number, to a value per example.
        return self._compute_loss(
            replace(inputs, num_penalties=0) if by_example else inputs, handler
        ), heads

    def _compute_loss(self, inputs: LossInputs, handler: Handler) -> Tensor:
        arguments, method = dict(vars(inputs)), type(self._model).compute_loss
        if method is keras.Model.compute_loss or "training" not in signature(method).parameters:
            del arguments["training"]
        with intercepting(handler, arguments.pop("num_penalties")):
            return ops.cast(method(self._model, **arguments), "float32")

    def _row_by_row(self, inputs: LossInputs, map_rows: Any = None) -> Tensor:
        """The model's own `compute_loss`, on batches of one."""

        def one_row(row: Nest) -> Tensor:
            x, y, y_pred, weights, masks = row
            outputs = list(map(with_mask, keras.tree.flatten(y_pred), masks))
            y_pred = keras.tree.pack_sequence_as(y_pred, outputs)
            alone = replace(inputs, x=x, y=y, y_pred=y_pred, sample_weight=weights)
            return ops.mean(self._run(alone, {})[0])

        masks = [mask_of(output) for output in keras.tree.flatten(inputs.y_pred)]
        parts = (inputs.x, inputs.y, inputs.y_pred, inputs.sample_weight, masks)
        return for_each_row(one_row, parts, map_rows)

    def may_skip_outputs(self, head: Head) -> bool:
        """Keras's own losses skip nothing but the padding that a `Head` knows of."""
        return self._is_trained_on and (self._has_own_code or not head.kind.is_keras_own)

    def total_with(self, inputs: LossInputs, number: int, y_pred: Tensor) -> Tensor:
        """The batch's loss if that head had these predictions."""
        calls = itertools.count()

        def exchanged(loss: Any, y_true: Nest, real: Nest, weights: Tensor) -> Tensor:
            return keras_call(loss, y_true, y_pred if next(calls) == number else real, weights)

        return ops.sum(self._compute_loss(self._checked(inputs), exchanged))

    def try_whole_batches(self, inputs: LossInputs) -> None:
        """On real values: if the user's code keeps rows apart, it need not run row by row."""

        def in_a_loop(function: Any, leaves: list[Tensor]) -> Tensor:
            return ops.stack([function(take(leaves, n)) for n in range(len(leaves[0]))])

        inputs = self._checked(inputs)
        alone = ops.convert_to_numpy(self._row_by_row(inputs, in_a_loop))
        try:
            together = ops.convert_to_numpy(self._run(inputs, {}, by_example=True)[0])
        except Exception:  # The code was written for a scalar.
            return
        if together.shape == alone.shape and len(alone) > 1:
            self.needs_single_rows = not np.allclose(together, alone, rtol=1e-4, atol=1e-6)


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
