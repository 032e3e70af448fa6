"""Decisions against arrays of targets, where no model says what the task is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_curriculum import tasks
from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.record.decisions import Decisions
from keras_curriculum.review.decisions.entries import Vocabulary
from keras_curriculum.review.decisions.table import Sheet, legend_of
from keras_curriculum.tasks.reviewing import WHOLE, Reviewing


def target_number(y: Nest, output: str | int | None) -> int | None:
    """Which of the flattened targets the decisions are about, if that is clear."""
    if not isinstance(y, Mapping | tuple | list):
        return None if y is None else 0
    keys: list[Any] = sorted(y) if isinstance(y, Mapping) else list(range(len(y)))
    return 0 if len(keys) == 1 else keys.index(output) if output in keys else None


def unknown_target(output: str | int | None) -> ValueError:
    return ValueError(
        "`decisions` changes labels, so the data must be `(x, y)`. If `y` has several targets, say "
        f"which with `output=`: its key, or its position. Received: output={output!r}"
    )


def vocabulary_for(
    sheets: Sequence[Sheet], targets: np.ndarray | None, names: Sequence[str] | None
) -> Vocabulary:
    """The file names its task, or else the targets may show it."""
    if legend := legend_of(sheets):
        return Vocabulary(tasks.named(legend.task), names)
    if targets is None or targets.dtype.kind not in "biuf":
        return Vocabulary(None, names)
    task = next((task for task in tasks.ALL if task.review.claims(targets, names or [])), None)
    has_several = any(t.size > 1 and t.any() and np.isnan(_whole_label(t)) for t in targets[:4096])
    return Vocabulary(task, names, has_several=has_several)


def review_of(vocabulary: Vocabulary) -> Reviewing:
    return vocabulary.task.review if vocabulary.task else Reviewing()


def _whole_label(target: np.ndarray) -> float:
    return Reviewing().label_at(np.atleast_1d(target), WHOLE)


def whole_labels(targets: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """NaN where an example has several labels."""
    return np.array([_whole_label(target) for target in targets], "float64")


def corrected(
    targets: np.ndarray, rows: Rows, decisions: Decisions, review: Reviewing
) -> np.ndarray:
    """A copy of `targets`, which are those of `rows`, with the new labels."""
    begins, ends = (np.searchsorted(decisions.relabelled, rows, side) for side in ("left", "right"))
    targets = np.array(targets)
    for place in np.flatnonzero(ends > begins):
        if targets.dtype == object:  # Sequences of different lengths, which the copy still shares.
            targets[place] = np.array(targets[place])
        is_one_number = targets.ndim == 1 and targets.dtype != object
        target = targets[place : place + 1] if is_one_number else targets[place]
        for n in range(begins[place], ends[place]):
            try:
                review.put(target, decisions.positions[n], decisions.labels[n])
            except ValueError as reason:
                raise ValueError(
                    f"`decisions` gives the example in row {rows[place]} of the data the label "
                    f"{decisions.labels[n]:.10g}, but {reason}. Correct that decision."
                ) from None
    return targets
