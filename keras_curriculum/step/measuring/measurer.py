"""From what a step showed to the named fields of the record."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_curriculum import tasks
from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data.batches import concatenate, leaves_of, split, take
from keras_curriculum.errors import check_labels
from keras_curriculum.step import backends
from keras_curriculum.step.hooks.watcher import StepCapture, Watcher, squashing_of
from keras_curriculum.step.measuring.heads import Head, LossKind, is_per_position, lined_up
from keras_curriculum.step.measuring.losses import ExampleLosses, LossInputs
from keras_curriculum.step.measuring.readout import Readout
from keras_curriculum.step.measuring.task_choice import TaskChoice, choose_task
from keras_curriculum.tasks.outputs import Observed

_MAX_KEPT_OUTPUTS = 2**23
_MIN_FUSED_OUTPUTS = 256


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


def _run_test_step(model: keras.Model, batch: Batch) -> None:
    groups = (model.trainable_variables, model.non_trainable_variables, model.metrics_variables)
    values = tuple([variable.value for variable in group] for group in groups)
    # In a stateless scope, Keras finds a regularized weight only if the scope was given it.
    with keras.StatelessScope(list(zip(groups[0] + groups[1], values[0] + values[1], strict=True))):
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
        self._keeps_outputs = False
        self._measure_in_step: Callable[[Fields], Fields] = functools.partial(
            self._measure, ops=ops
        )

    @property
    def task(self) -> tasks.Task:
        return self.choice.task if self.choice else tasks.LOSS_ONLY

    @property
    def judged_head(self) -> HeadFacts | None:
        """The head that the task is about."""
        return self.heads[self.choice.head] if self.choice and self.heads else None

    def predict(self, batch: Batch) -> tuple[LossInputs, StepCapture]:
        """A forward pass as `evaluate` makes it. Call it in a `StatelessScope`."""
        model, (x, y, weights) = self.model, split(batch)
        watcher = Watcher(model, self.logit_layers, by_thread=True)
        with watcher.watching() as capture:
            if type(model).test_step is not keras.Model.test_step:
                _run_test_step(model, batch)
            inputs = capture.inputs() or LossInputs(x, y, model(x, training=False), weights)
        return inputs, capture

    def decide(self, inputs: LossInputs, capture: StepCapture, sample: Batch = None) -> None:
        """Looks at the heads and settles the task. `sample` holds some real examples."""
        heads = self.losses(inputs)[1]
        self.heads = [_facts_of(head, inputs) for head in heads]
        self.output_structure = keras.tree.map_structure(lambda _: 0, inputs.y_pred)
        last_layers = [self._squashing_layer(head, capture) for head in heads]
        squashings = ["" if layer is None else squashing_of(layer) for layer in last_layers]
        known = _output_names(self.model, inputs.y_pred)
        names: Any = [() if h.output is None else (known[h.output], h.output) for h in self.heads]
        self.choice = choice = choose_task(heads, squashings, names, self._output, sample)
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
        # Fusing costs a compilation for each shape, which only many outputs of one length repay.
        if self._has_fixed_length(shape) and math.prod(shape[1:]) >= _MIN_FUSED_OUTPUTS:
            self._measure_in_step = backends.current().fused(self._measure_in_step)

    def _squashing_layer(self, head: Head, capture: StepCapture) -> keras.Layer | None:
        """The layer whose softmax or sigmoid gave this head's very predictions."""
        numbers = (n for n, (_, result) in capture.squashed.items() if result is head.y_pred)
        return next((self.logit_layers[n] for n in numbers), None)

    def _has_fixed_length(self, shape: tuple[int, ...]) -> bool:
        declared = [output.shape[1:] for output in getattr(self.model, "outputs", None) or ()]
        return len(shape) == 2 or (None not in shape[1:] and tuple(shape[1:]) in declared)

    def infer(self, batch: Batch) -> Fields:
        return self.observe(*self.predict(batch))

    def observe(self, inputs: LossInputs, capture: StepCapture) -> Fields:
        """A few values per row, on the device. Call it in a `StatelessScope`."""
        if self.choice is None:
            self.decide(inputs, capture)
        assert self.choice is not None
        loss, heads = self.losses(inputs)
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
        logits = capture.squashed[0][0] if self.logit_layers and capture.squashed else None
        readout = Readout(heads[self.choice.head], self.choice.gives_probabilities, logits)
        observed = self.task.read(readout)._asdict()
        return fields | (observed if self._keeps_outputs else self._measure_in_step(observed))

    def _measure(self, observed: Fields, ops: Any) -> Fields:
        outputs, targets, counted = (observed[name] for name in Observed._fields)
        axes = tuple(range(1, len(counted.shape)))
        has_label = ops.any(counted, axis=axes) if axes else counted
        return {"has_label": has_label, **self.task.measure(outputs, targets, counted, ops)}

    def weight_field(self, weights: Nest) -> Fields:
        """The user's weight for each row; with a weight per position, the mean of those above 0."""
        leaves = leaves_of(weights)
        if not leaves:
            return {}
        place = self.judged_head.target if self.judged_head else 0
        weight = ops.cast(leaves[min(place or 0, len(leaves) - 1)], "float32")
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
