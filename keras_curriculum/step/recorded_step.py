"""One training step with all that we add to it, written once for every backend."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import keras

from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data.batches import leaves_of, split
from keras_curriculum.errors import RecordingError
from keras_curriculum.policies.base import StepRule
from keras_curriculum.step.backends.base import Backend
from keras_curriculum.step.device_ops import ops
from keras_curriculum.step.hooks.watcher import Logits, Watcher
from keras_curriculum.step.measuring.losses import LossInputs
from keras_curriculum.step.measuring.measurer import Measurer
from keras_curriculum.step.targets import towards_targets
from keras_curriculum.step.weights import Weigher

Variables = Sequence[tuple[keras.Variable, Tensor]]


class Seen(NamedTuple):
    """A step's batch with the user's weights, and what its loss got."""

    x: Nest
    y: Nest
    weights: Nest
    inputs: LossInputs
    logits: Logits


@dataclass(frozen=True)
class Selection:
    """A step rule at work: of every `candidates` rows, the step trains on `keep`."""

    rule: StepRule
    keep: int
    candidates: int

    def best(self, loss: Tensor, planned: Fields) -> Tensor:
        """The positions with the highest priority, highest first. A short batch keeps its share."""
        priority = self.rule.priority(loss, planned)
        priority = ops.where(ops.isnan(priority), -math.inf, priority)
        count = (ops.shape(loss)[0] * self.keep + self.candidates - 1) // self.candidates
        return ops.top_k(priority, count)[1]


@dataclass
class RecordedStep:
    """Weights a batch, trains on it with the model's own step, and measures its rows.

    Attributes:
        weigher: None leaves every batch as it is.
        is_required: Whether a step that shows no predictions is an error, or just not recorded.
        short_fingerprints: They are enough where the rows' order is known.
    """

    measurer: Measurer
    weigher: Weigher | None = None
    selection: Selection | None = None
    is_required: bool = True
    short_fingerprints: bool = False

    def run(
        self,
        train: Callable[[Batch], Any],
        batch: Batch,
        planned: Fields,
        backend: Backend,
        variables: Variables = (),
    ) -> tuple[Any, Fields]:
        """Returns what `train` returns, and the fields for the rows of `batch`.

        Args:
            planned: The plan's values for these rows, such as their `weight`.
            variables: The model's values, on a backend whose variables are empty during `fit`.
        """
        if not self.selection:
            result, seen = self.watch(train, batch, planned, backend)
            return result, self.measure(seen, backend, variables) if seen else {}
        x, y, _ = split(batch)
        batch = self.weigher.with_own_weights(batch) if self.weigher else batch
        with keras.StatelessScope(variables), backend.without_gradients():
            fields = self.measurer.infer(batch) | self._about_rows(x, y, split(batch)[2], backend)
            fields["trained"], batch, planned = self._choose(fields, batch, planned, backend)
        return self._train(train, batch, planned), fields

    def watch(
        self, train: Callable[[Batch], Any], batch: Batch, planned: Fields, backend: Backend
    ) -> tuple[Any, Seen | None]:
        """The first half of `run` without a selection: it trains, and notes what the loss got."""
        x, y, _ = split(batch)
        batch = self.weigher.with_own_weights(batch) if self.weigher else batch
        own_weights = split(batch)[2]
        with backend.watcher.watching() as capture:
            if "target_shares" in planned:
                capture.for_loss = functools.partial(towards_targets, self.measurer, planned)
            result = self._train(train, batch, planned)
        inputs = capture.inputs(from_loss=backend.sees_loss_inputs)
        if inputs is None:
            if self.is_required:
                raise _no_predictions(backend)
            return result, None
        if "weight" in planned:  # The plan's weight of 0 marks no padding.
            inputs = replace(inputs, sample_weight=own_weights)
        # Labels that a custom step has blended or reordered must not pass for the sent ones.
        if _shapes(inputs.y) == _shapes(y) and type(inputs.y) is type(y):
            y = inputs.y
        return result, Seen(x, y, own_weights, replace(inputs, training=True), capture.logits)

    def measure(self, seen: Seen, backend: Backend, variables: Variables = ()) -> Fields:
        with keras.StatelessScope(variables), backend.without_gradients():
            fields = self.measurer.observe(seen.inputs, seen.logits)
        return fields | self._about_rows(seen.x, seen.y, seen.weights, backend)

    def _about_rows(self, x: Nest, y: Nest, weights: Nest, backend: Backend) -> Fields:
        fingerprints = backend.fingerprints(x, y, self.short_fingerprints)
        return {**self.measurer.weight_field(weights), "fingerprint": fingerprints}

    def make_watcher(self, *, keeps_logits: bool = True, **options: bool) -> Watcher:
        layers = self.measurer.logit_layers if keeps_logits else []
        return Watcher(self.measurer.model, layers, **options)

    def _train(self, train: Callable[[Batch], Any], batch: Batch, planned: Fields) -> Any:
        if self.weigher and "weight" in planned:
            batch = self.weigher.with_plan_weights(batch, planned["weight"])
        try:
            return train(batch)
        except ValueError as error:
            if "too many values to unpack" not in str(error) or split(batch)[2] is None:
                raise
            raise RecordingError(
                "The batches have weights, from the policy or from `class_weight`, but the model's "
                "`train_step` unpacks only `x, y`. Use `x, y, sample_weight = "
                "keras.utils.unpack_x_y_sample_weight(data)`, and pass the weights to the loss."
            ) from error

    def _choose(
        self, fields: Fields, batch: Batch, planned: Fields, backend: Backend
    ) -> tuple[Tensor, Batch, Fields]:
        """Which of these rows are chosen, and this device's share of all the chosen rows."""
        assert self.selection is not None
        loss = fields["loss"]
        if "has_loss" in fields:
            loss = ops.where(fields["has_loss"], loss, math.nan)
        (all_losses, batch, planned), start = backend.from_all_devices((loss, batch, planned))
        best = self.selection.best(all_losses, planned)
        own = ops.arange(ops.shape(loss)[0], dtype="int32") + ops.cast(start, "int32")
        is_chosen = ops.any(own[:, None] == best, axis=1)
        return is_chosen, *backend.own_share((batch, planned), best)


def _no_predictions(backend: Backend) -> RecordingError:
    hooks = "`compute_loss` or " * backend.sees_loss_inputs + "`compute_metrics`"
    return RecordingError(
        f"The model's `train_step` does not call {hooks}, so its predictions cannot be seen. Call "
        "it there, or keep your `fit` input and record with `LossRecorder`."
    )


def _shapes(nest: Nest) -> list[tuple[int | None, ...]]:
    return [tuple(leaf.shape)[1:] for leaf in leaves_of(nest)]
