"""Decides, once, which output of a model is judged, and lets a task claim it."""

from dataclasses import dataclass

import keras
from scipy.sparse import issparse

from keras_curriculum import tasks
from keras_curriculum.aliases import Batch
from keras_curriculum.data.batches import dense, leaves_of, split
from keras_curriculum.errors import RecordingError
from keras_curriculum.step.measuring.heads import Head, has_one_unit
from keras_curriculum.step.measuring.loss_trials import rewards_closeness, rewards_the_given_class
from keras_curriculum.tasks.outputs import OutputFacts


@dataclass(frozen=True)
class TaskChoice:
    """A model's task, and how to read its output.

    Attributes:
        head: The number of the head that the task is about.
        gives_probabilities: None if only the values can tell.
        gives_numbers: Whether the output aims at the target itself, and not at its chance.
    """

    task: tasks.Task
    head: int = 0
    gives_probabilities: bool | None = None
    gives_numbers: bool = False


def _classifies(head: Head, squashing: str) -> bool:
    """Whether each position has one class."""
    kind = head.kind
    if kind.builtin in ("dice", "tversky"):
        return len(head.y_pred.shape) > 2 and squashing == (
            "sigmoid" if has_one_unit(head.y_pred) else "softmax"
        )
    if has_one_unit(head.y_pred):
        return kind.is_binary if kind.builtin else squashing == "sigmoid"
    if kind.builtin:
        return kind.is_categorical or (kind.is_binary and squashing == "softmax")
    has_whole_labels = "int" in keras.backend.standardize_dtype(head.y_true.dtype)
    may_be_logits = head.is_sparse and has_whole_labels
    return squashing == "softmax" or (may_be_logits and rewards_the_given_class(head))


def _describe(head: Head, squashing: str, sample: Batch, model: keras.Model) -> OutputFacts | None:
    """None for an output that no task could read."""
    if head.y_true is None or any(map(keras.tree.is_nested, (head.y_true, head.y_pred))):
        return None
    shape, target_shape = (tuple(a.shape)[1:] or (1,) for a in (head.y_pred, head.y_true))
    if shape[-1] is None or len(target_shape) > len(shape):
        return None
    is_custom, has_classes = not head.kind.builtin, _classifies(head, squashing)
    inputs, targets = (
        [dense(leaf) for leaf in leaves_of(part) if not issparse(leaf)]
        for part in split(sample)[:2]
    )
    return OutputFacts(
        shape,
        target_shape,
        head.kind.builtin,
        has_classes,
        has_chances=head.kind.is_binary or (is_custom and squashing == "sigmoid"),
        rewards_closeness=is_custom and not has_classes and rewards_closeness(head),
        embedding_sizes=[w.shape[0] for w in model.weights if w.name == "embeddings"],
        inputs=inputs,
        targets=targets,
    )


def choose_task(
    heads: list[Head],
    squashings: list[str],
    names: list[tuple[str | int, ...]],
    output: str | int | None,
    sample: Batch,
    model: keras.Model,
) -> TaskChoice:
    """The task of the only output, of the only one that classifies, or of the user's choice.

    Args:
        squashings: For each head, "softmax" or "sigmoid" if it ends in one.
        names: For each head, the name and the position of its output.
        output: The user's choice among them.
        sample: Some real examples, or None.
    """
    facts = [_describe(*pair, sample, model) for pair in zip(heads, squashings, strict=True)]
    found = list(map(tasks.recognize, facts))
    usable = [n for n, task in enumerate(found) if task.fields]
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
        chosen = outputs if len(outputs) == 1 else [n for n in outputs if found[n].is_primary]
    if len(chosen) != 1:
        return TaskChoice(tasks.LOSS_ONLY)
    number = chosen[0]
    from_logits = heads[number].kind.from_logits
    is_known = from_logits is not None and "entropy" in heads[number].kind.builtin
    gives_probabilities = True if squashings[number] else not from_logits if is_known else None
    own = facts[number]
    gives_numbers = own is not None and own.has_target_per_unit and not own.has_chances
    return TaskChoice(found[number], number, gives_probabilities, gives_numbers)
