"""Decides, once, which task a model has, and brings its output into the form that tasks take."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from keras_curriculum import tasks
from keras_curriculum.aliases import Batch, Fields, Tensor
from keras_curriculum.data.batches import dense, leaves_of, split
from keras_curriculum.errors import RecordingError
from keras_curriculum.step.measuring.heads import Head, lined_up
from keras_curriculum.step.measuring.loss_trials import rewards_closeness, rewards_the_given_class

_MAX_TAGS_PER_POSITION = 512  # Beyond that the classes are a vocabulary.
_MAX_REGRESSION_OUTPUTS = 64
_REGRESSION_LOSSES = ("error", "huber", "logcosh", "poisson")


@dataclass(frozen=True)
class TaskChoice:
    """A model's task, and how to read its output.

    Attributes:
        head: The number of the head that the task is about.
        gives_probabilities: None if only the values can tell.
    """

    task: tasks.Task
    head: int = 0
    gives_probabilities: bool | None = None

    def read(self, y_pred: Tensor, logits: Tensor | None = None) -> Tensor:
        """An output in `float32`: a logit for each class or tag, or a regression's values."""
        outputs = ops.cast(y_pred if logits is None else logits, "float32")
        outputs = outputs[:, None] if len(outputs.shape) == 1 else outputs
        has_one_unit = outputs.shape[-1] == 1
        if logits is None and not isinstance(self.task, tasks.Regression):
            is_softmax = self._is_per_class and not has_one_unit
            outputs = _as_logits(outputs, self.gives_probabilities, is_softmax, y_pred.dtype)
        if self._is_per_class and has_one_unit:
            return ops.concatenate([ops.zeros_like(outputs), outputs], axis=-1)
        return outputs

    @property
    def _is_per_class(self) -> bool:
        return isinstance(self.task, tasks.Classes | tasks.Sequences)

    def prepare(self, head: Head, logits: Tensor | None) -> Fields:
        """The arguments of `Task.measure`. `logits` went into the head's squashing, if known."""
        outputs = self.read(head.y_pred, logits)
        if self._is_per_class:
            targets, counted = head.classes, head.has_class
        else:
            targets = ops.reshape(ops.cast(head.y_true, "float32"), (-1, outputs.shape[1]))
            is_regression = isinstance(self.task, tasks.Regression)
            counted = ~ops.isnan(targets) if is_regression else targets >= 0
        if head.counted is not None:
            counted = counted & lined_up(head.counted, len(counted.shape))
        return {"outputs": outputs, "targets": targets, "counted": counted}


def _as_logits(
    outputs: Tensor, are_probabilities: bool | None, is_softmax: bool, dtype: str
) -> Tensor:
    """Log-probabilities serve, as they have the same margins.

    A probability that was rounded to 0 or 1 is read as the nearest that its dtype can hold, so
    that no margin is overstated.
    """
    if are_probabilities is False:
        return outputs
    name = keras.backend.standardize_dtype(dtype)
    log_p = ops.log(ops.maximum(outputs, 2**-24 if name == "float16" else 1e-37))
    if is_softmax:
        logits, looks_right = log_p, ops.abs(ops.sum(outputs, axis=-1, keepdims=True) - 1) < 1e-2
    else:
        gap_below_one = {"float16": 2**-11, "bfloat16": 2**-8}.get(name, 2**-24)
        logits, looks_right = log_p - ops.log(ops.maximum(1 - outputs, gap_below_one)), True
    if are_probabilities:
        return logits
    return ops.where((ops.min(outputs, axis=-1, keepdims=True) >= 0) & looks_right, logits, outputs)


def _classifies(head: Head, squashing: str) -> bool:
    """Whether each position has one class."""
    kind = head.kind
    if head.has_one_unit:
        return kind.is_binary if kind.builtin else squashing == "sigmoid"
    if kind.builtin:
        return kind.is_categorical or (kind.is_binary and squashing == "softmax")
    has_whole_labels = "int" in keras.backend.standardize_dtype(head.y_true.dtype)
    may_be_logits = head.is_sparse and has_whole_labels
    return squashing == "softmax" or (may_be_logits and rewards_the_given_class(head))


def _has_only_tags(sample: Batch, width: int) -> bool:
    """False if the targets of that width are shares, such as the pixels of an image."""
    targets = [dense(leaf) for leaf in leaves_of(split(sample)[1])] if sample is not None else []
    return not any(((y > 0) & (y < 1)).any() for y in targets if y.shape[1:] == (width,))


def _predicts_its_inputs(sample: Batch) -> bool:
    """True of autoencoders and of language models, whose targets are nobody's labels."""
    inputs, targets = ([dense(leaf) for leaf in leaves_of(part)] for part in split(sample)[:2])
    for x, y in ((x, y) for x in inputs for y in targets if x.shape == y.shape and x.ndim == 2):
        is_token = x[:, 1:] != 0
        is_shifted = is_token.any() and np.array_equal(x[:, 1:][is_token], y[:, :-1][is_token])
        if is_shifted or (x.shape[1] > 1 and np.array_equal(x, y)):
            return True
    return False


def _task_of(head: Head, squashing: str, sample: Batch) -> tasks.Task:
    if head.y_true is None or any(map(keras.tree.is_nested, (head.y_true, head.y_pred))):
        return tasks.LossOnly()
    rank = len(head.y_pred.shape)
    width = head.y_pred.shape[-1] if rank > 1 else 1
    if width is None or len(head.y_true.shape) > max(rank, 2):
        return tasks.LossOnly()
    if _classifies(head, squashing) and rank <= 2:
        return tasks.Classes()
    if sample is not None and _predicts_its_inputs(sample):
        return tasks.LossOnly()
    if _classifies(head, squashing):
        has_tag_per_step = rank == 3 and head.y_true.shape[1:2] == head.y_pred.shape[1:2]
        is_tagging = has_tag_per_step and width <= _MAX_TAGS_PER_POSITION
        return tasks.Sequences() if is_tagging else tasks.LossOnly()
    builtin = head.kind.builtin
    if rank > 2 or width != (head.y_true.shape[-1] if len(head.y_true.shape) > 1 else 1):
        return tasks.LossOnly()
    if head.kind.is_binary or (not builtin and squashing == "sigmoid"):
        return tasks.MultiLabel() if _has_only_tags(sample, width) else tasks.LossOnly()
    is_known = any(word in builtin for word in _REGRESSION_LOSSES)
    is_regression = is_known or (not builtin and rewards_closeness(head))
    return (
        tasks.Regression()
        if is_regression and width <= _MAX_REGRESSION_OUTPUTS
        else tasks.LossOnly()
    )


def choose_task(
    heads: list[Head],
    squashings: list[str],
    names: list[tuple[str | int, ...]],
    output: str | int | None,
    sample: Batch,
) -> TaskChoice:
    """The task of the only output, of the only one that classifies, or of the user's choice.

    Args:
        squashings: For each head, "softmax" or "sigmoid" if it ends in one.
        names: For each head, the name and the position of its output.
        output: The user's choice among them.
        sample: Some real examples, or None.
    """
    found = [_task_of(*pair, sample) for pair in zip(heads, squashings, strict=True)]
    usable = [n for n, task in enumerate(found) if not isinstance(task, tasks.LossOnly)]
    if output is not None:
        chosen = [n for n in usable if output in names[n]]
        if not chosen:
            raise RecordingError(
                "`output` must name an output whose labels can be judged: one of "
                f"{[names[n][0] for n in usable if names[n]]}. Received: output={output!r}"
            )
    else:
        # A head that is no output of the model is a step inside the user's `compute_loss`.
        outputs = [n for n in range(len(heads)) if names[n]] or list(range(len(heads)))
        classifying = [n for n in outputs if isinstance(found[n], tasks.Classes)]
        chosen = outputs if len(outputs) == 1 else classifying
    if len(chosen) != 1:
        return TaskChoice(tasks.LossOnly())
    number = chosen[0]
    from_logits = heads[number].kind.from_logits
    is_known = from_logits is not None and "entropy" in heads[number].kind.builtin
    gives_probabilities = True if squashings[number] else not from_logits if is_known else None
    return TaskChoice(found[number], number, gives_probabilities)
