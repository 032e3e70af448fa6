"""From what a step showed to the named fields of the record."""

import contextlib
import functools
import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_curriculum import tasks
from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data.batches import concatenate, split, take
from keras_curriculum.errors import RecordingError, check_labels
from keras_curriculum.step.device_ops import ops
from keras_curriculum.step.hooks.watcher import Logits, StepCapture, Watcher, squashing_of
from keras_curriculum.step.measuring.heads import Head, LossKind, is_per_position, lined_up
from keras_curriculum.step.measuring.loss_trials import needs_other_rows
from keras_curriculum.step.measuring.losses import ExampleLosses, LossInputs, has_own_compute_loss
from keras_curriculum.step.measuring.readout import Readout
from keras_curriculum.step.measuring.task_choice import TaskChoice, choose_task
from keras_curriculum.step.measuring.usage import used_outputs
from keras_curriculum.tasks.outputs import Observed

_MAX_KEPT_OUTPUTS = 2**23


@dataclass(frozen=True)
class HeadFacts:
    """What is remembered of a head from the first sight of it.

    Attributes:
        output, target: Its place among the flattened outputs and targets, if it is one of them.
        num_classes: If its targets are class numbers, how many classes the model has.
    """

    kind: LossKind
    reduction: str | None
    loss_shape: tuple[int | None, ...]
    output: int | None
    target: int | None
    output_rank: int
    num_classes: int | None


def _nested_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    for inner in layer.layers if isinstance(layer, keras.Model) else ():
        yield inner
        yield from _nested_layers(inner)


def _place(tensor: Tensor, nest: Nest) -> int | None:
    return next((n for n, leaf in enumerate(keras.tree.flatten(nest)) if leaf is tensor), None)


def _facts_of(head: Head, inputs: LossInputs) -> HeadFacts:
    shape = keras.tree.flatten(head.y_pred)[0].shape
    return HeadFacts(
        kind=head.kind,
        reduction=head.loss.reduction,
        loss_shape=tuple(head.values.shape),
        output=_place(head.y_pred, inputs.y_pred),
        target=_place(head.y_true, inputs.y),
        output_rank=len(shape),
        num_classes=shape[-1] if head.kind.is_categorical and head.is_sparse else None,
    )


def _state(model: keras.Model) -> tuple[list[keras.Variable], ...]:
    return model.trainable_variables, model.non_trainable_variables, model.metrics_variables


def _scope_with_penalties(model: keras.Model) -> keras.StatelessScope:
    """In a stateless scope, Keras finds a regularized weight only if the scope was given it."""
    values = [(variable, variable.value) for group in _state(model) for variable in group]
    return keras.StatelessScope(values, collect_losses=True)


def _run_test_step(model: keras.Model, batch: Batch) -> None:
    values = tuple([variable.value for variable in group] for group in _state(model))
    model.test_step(*([values] if keras.backend.backend() == "jax" else []), batch)


class Measurer:
    """Measures in two stages: `observe` on the device, batch by batch, and `finish` on the host.

    A task's fields take many small operations, which a small step feels. So where the outputs for
    `num_rows` rows fit in memory, they are kept, and the task measures them all at once.

    Attributes:
        choice: The task. It is None until `decide` has run, which it does only once.
        logit_layers: The layers whose logits a `Watcher` should keep.
    """

    def __init__(
        self, model: keras.Model, loss: Any, output: str | int | None, num_rows: int
    ) -> None:
        self.model, self.losses = model, ExampleLosses(model, loss)
        self._output, self._num_rows = output, num_rows
        self.choice: TaskChoice | None = None
        self.heads: list[HeadFacts] = []
        self.output_structure: Nest = None
        self.logit_layers = list(filter(squashing_of, dict.fromkeys(_nested_layers(model))))
        self._keeps_outputs = self._may_skip_outputs = False

    @property
    def task(self) -> tasks.Task:
        return self.choice.task if self.choice else tasks.LOSS_ONLY

    @property
    def judged_head(self) -> HeadFacts | None:
        """The head that the task is about."""
        return self.heads[self.choice.head] if self.choice and self.heads else None

    @property
    def can_measure_later(self) -> bool:
        """Whether the rows of several steps may be measured as one batch, after those steps."""
        are_keras_own = all(head.kind.is_keras_own for head in self.heads)
        return bool(self.heads) and are_keras_own and self.losses.depends_only_on_values

    def predict(self, batch: Batch) -> tuple[LossInputs, StepCapture]:
        """A forward pass as `evaluate` makes it. Call it in a `StatelessScope`."""
        model, (x, y, weights) = self.model, split(batch)
        watcher = Watcher(model, self.logit_layers, by_thread=True)
        has_own_step = type(model).test_step is not keras.Model.test_step
        reads_penalties = has_own_step or has_own_compute_loss(model)
        scope = _scope_with_penalties(model) if reads_penalties else contextlib.nullcontext()
        with scope, watcher.watching() as capture:
            if has_own_step:
                _run_test_step(model, batch)
            if (inputs := capture.inputs()) is None:
                capture.note_predictions(model, y_pred := model(x, training=False))
                inputs = LossInputs(x, y, y_pred, weights, num_penalties=capture.num_penalties)
        return inputs, capture

    def decide(self, inputs: LossInputs, capture: StepCapture, sample: Batch = None) -> None:
        """Looks at the heads and settles the task. `sample` holds some real examples."""
        heads = self.losses.heads(inputs)
        self.heads = [_facts_of(head, inputs) for head in heads]
        self.output_structure = keras.tree.map_structure(lambda _: 0, inputs.y_pred)
        for head in filter(needs_other_rows, heads):
            raise RecordingError(
                f"The loss '{head.loss.name}' gives one value for the batch, and none for an "
                "example alone. Let it return one value per example, or pass such a loss to record "
                "as `loss=`."
            )
        last_layers = [capture.last_layers.get(facts.output) for facts in self.heads]
        squashings = ["" if layer is None else squashing_of(layer) for layer in last_layers]
        known = _output_names(self.model, inputs.y_pred)
        names: Any = [() if h.output is None else (known[h.output], h.output) for h in self.heads]
        self.choice = choice = choose_task(
            heads, squashings, names, self._output, sample, self.model
        )
        self.logit_layers = []
        if not choice.task.fields:
            return
        # A step that is already running watches other layers than those that would be listed now.
        if sample is not None and last_layers[choice.head] is not None:
            self.logit_layers = [last_layers[choice.head]]
        shape = heads[choice.head].y_pred.shape
        self._keeps_outputs = (
            len(shape) <= 2 and math.prod(shape[1:]) * self._num_rows <= _MAX_KEPT_OUTPUTS
        )
        self._may_skip_outputs = self.losses.may_skip_outputs(heads[choice.head])

    def _used(self, inputs: LossInputs) -> dict[int, Tensor]:
        """The outputs that the judged head's loss uses, if only trying it can tell."""
        if not (self.choice and self._may_skip_outputs):
            return {}
        number = self.choice.head
        head = self.losses.heads(inputs)[number]
        total = functools.partial(self.losses.total_with, inputs, number)
        return {number: used_outputs(self.model, total, head, self.choice.gives_numbers)}

    def infer(self, batch: Batch) -> Fields:
        inputs, capture = self.predict(batch)
        return self.observe(inputs, capture.logits)

    def observe(self, inputs: LossInputs, logits: Logits) -> Fields:
        """A few values per row, on the device. Call it in a `StatelessScope`."""
        if self.choice is None:
            self.decide(inputs, StepCapture())
        assert self.choice is not None
        loss, heads = self.losses(inputs, self._used(inputs))
        fields = {"loss": loss}
        if heads and all(head.counted is not None for head in heads):
            present = [lined_up(head.counted, 1) for head in heads]
            fields["has_loss"] = functools.reduce(operator.or_, present)
        # For the check of the labels. Those of a head whose outputs are kept are all kept too.
        for number, (head, facts) in enumerate(zip(heads, self.heads, strict=True)):
            if facts.num_classes and not (self._keeps_outputs and number == self.choice.head):
                given = ops.where(lined_up(head.counted, len(head.classes.shape)), head.classes, -1)
                fields[f"highest_label_{number}"] = lined_up(given, 1)
        if not self.task.fields:
            return fields
        observed = self._read(inputs, logits, heads)
        return fields | (observed if self._keeps_outputs else self._measure(observed, ops))

    def read(self, batch: Batch) -> Fields:
        """What the task would measure, in full. Call it in a `StatelessScope`."""
        inputs, capture = self.predict(batch)
        return self._read(inputs, capture.logits, self.losses(inputs, self._used(inputs))[1])

    def _read(self, inputs: LossInputs, logits: Logits, heads: list[Head]) -> Fields:
        assert self.choice is not None
        head, weights = heads[self.choice.head], self._own_weights(inputs.sample_weight)
        # A `compute_loss` of the user's may have changed the predictions on their way to the loss.
        known = logits.get(_place(head.y_pred, inputs.y_pred))
        readout = Readout(head, inputs.x, self.choice.gives_probabilities, known, weights)
        return self.task.read(readout)._asdict()

    def _measure(self, observed: Fields, ops: Any) -> Fields:
        outputs, targets, counted = (observed[name] for name in Observed._fields)
        axes = tuple(range(1, len(counted.shape)))
        has_label = ops.any(counted, axis=axes) if axes else counted
        return {"has_label": has_label, **self.task.measure(outputs, targets, counted, ops)}

    def _own_weights(self, weights: Nest) -> Tensor | None:
        """Those of the judged output."""
        leaves = keras.tree.flatten(weights)
        place = self.judged_head.target if self.judged_head else 0
        return leaves[min(place or 0, len(leaves) - 1)]

    def weight_field(self, weights: Nest) -> Fields:
        """The user's weight for each row; with a weight per position, the mean of those above 0."""
        if (weight := self._own_weights(weights)) is None:
            return {}
        weight = ops.cast(weight, "float32")
        if not is_per_position(weight):
            return {"sample_weights": ops.reshape(weight, (-1,))}
        axes = tuple(range(1, len(weight.shape)))
        count = ops.sum(ops.cast(ops.not_equal(weight, 0), "float32"), axis=axes)
        return {"sample_weights": ops.sum(weight, axis=axes) / ops.maximum(count, 1.0)}

    def finish(self, observed: Fields) -> Fields:
        """The fields to record, from what `observe` gave, as NumPy arrays.

        A loss that is not a number becomes infinite, since NaN means that a row has no label.
        """
        fields = dict(observed)
        loss = fields.pop("loss")
        loss = np.where(np.isnan(loss), np.float32(np.inf), loss)
        loss = np.where(fields.pop("has_loss", True), loss, np.float32(np.nan))
        for number, head in enumerate(self.heads):
            if (highest := fields.pop(f"highest_label_{number}", None)) is not None:
                check_labels(highest, head.num_classes or 0)
        weights = {name: fields.pop(name) for name in ["sample_weights"] if name in fields}
        if "outputs" in fields:
            if fields["targets"].dtype.kind == "i":
                check_labels(fields["targets"][fields["counted"]], fields["outputs"].shape[1])
            with np.errstate(invalid="ignore", over="ignore"):  # A model that has diverged.
                fields = self._measure(fields, np)
        if not (has_label := fields.pop("has_label", np.True_)).all():
            fields = {
                name: np.where(has_label, values.T, np.nan if values.dtype.kind == "f" else -1).T
                for name, values in fields.items()
            }
        return {"loss": loss, **weights, **fields}

    def finish_together(self, first: Fields, second: Fields) -> tuple[Fields, Fields]:
        """`finish` for two parts of an epoch, which the task sees as one. Either may be empty."""
        if "outputs" not in first or "outputs" not in second:
            return first and self.finish(first), second and self.finish(second)
        size, shared = len(first["loss"]), [name for name in first if name in second]
        fields = self.finish(
            concatenate([{name: part[name] for name in shared} for part in (first, second)])
        )
        rest = {name: values for name, values in first.items() if name == "sample_weights"}
        return take(fields, slice(size)) | rest, take(fields, slice(size, None))

    @property
    def class_target(self) -> int | None:
        """Which of the flattened targets gives each example its class, if one is judged so."""
        head = self.judged_head
        return head.target if head and "labels" in self.task.fields else None


def _output_names(model: keras.Model, y_pred: Nest) -> list[str]:
    count = len(keras.tree.flatten(y_pred))
    names = sorted(y_pred) if isinstance(y_pred, Mapping) else getattr(model, "output_names", None)
    return list(names) if names and len(names) == count else [str(n) for n in range(count)]
