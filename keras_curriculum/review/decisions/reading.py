"""Checks a reviewer's decisions against the data, and turns them into row numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows
from keras_curriculum.record.ids import Identity
from keras_curriculum.review.decisions import cells
from keras_curriculum.review.decisions.table import DecisionsLike, Row, read_rows, short_fingerprint
from keras_curriculum.tasks import Task

_NO_POSITION = -1


@dataclass(frozen=True)
class Decisions:
    """Decisions by row number, in rising order. An example is kept, dropped or relabelled.

    Attributes:
        relabelled: A row for each correction. It repeats if several positions were corrected.
        labels: Each correction's class number, regression target, or 0 or 1 for a tag.
        positions: Each correction's step, tag or output; -1 if it names none.
    """

    kept: Rows
    dropped: Rows
    relabelled: Rows
    labels: np.ndarray
    positions: np.ndarray

    def by_row(self, size: int) -> np.ndarray:
        """The word "keep", "relabel" or "drop" for each of `size` rows; "" if undecided."""
        words = np.full(size, "", "U7")
        words[self.kept], words[self.relabelled], words[self.dropped] = "keep", "relabel", "drop"
        return words


def read_decisions(
    decisions: DecisionsLike,
    ids: pd.Index,
    class_names: Sequence[str] | None,
    task: Task | None,
    num_classes: int | None = None,
    fingerprint: str = "",
) -> Decisions:
    """Reads a CSV file or a DataFrame. What is unclear is an error that names the row.

    Args:
        decisions: A table with `id`, `decision` and, to relabel, `label` and perhaps `position`.
        ids: The ids of the whole data, which the returned row numbers count.
        class_names: The names of the classes or tags.
        task: None if it is not known yet; any number is then a label.
        num_classes: The number of classes or tags, if known.
        fingerprint: The data's. If the ids are row numbers, decisions on other data are refused.

    Example:
        >>> rows = pd.DataFrame({"decision": ["drop", "relabel"], "label": ["", "dog"]}, ["c", "a"])
        >>> found = read_decisions(rows, pd.Index(["a", "b", "c"]), ["cat", "dog"], None)
        >>> found.dropped, found.relabelled, found.labels
        (array([2]), array([0]), array([1.]))
    """
    return decisions_about(Identity(ids, fingerprint), decisions, class_names, task, num_classes)


def decisions_about(
    identity: Identity,
    decisions: DecisionsLike,
    class_names: Sequence[str] | None,
    task: Task | None,
    num_classes: int | None = None,
) -> Decisions:
    """As `read_decisions`, with rows counted in the whole data that `identity` is a part of."""
    rows = read_rows(decisions)
    _refuse_other_data(rows, identity)
    examples = cells.find_examples(rows, (identity.source or identity).ids)
    reader = _CorrectionReader(task, class_names, num_classes)

    # By example, then by position: the decision with its label, and the row that made it.
    made: dict[int, dict[int, tuple[tuple[str, float | None], Row]]] = {}
    for row, example in zip(rows, examples.tolist(), strict=True):
        word = _read_decision(row)
        position = _NO_POSITION if word == "drop" else reader.position(row)
        decision = word, reader.label(row, position) if word == "relabel" else None
        earlier = made.setdefault(example, {})
        for other_position, (other, other_row) in earlier.items():
            overlaps = position == other_position or _NO_POSITION in (position, other_position)
            if overlaps and decision != other:
                raise row.error(f"contradicts r{other_row.place[1:]}. Delete one of the two.")
        earlier[position] = decision, row

    words = {example: {word for (word, _), _ in at.values()} for example, at in made.items()}
    corrections = [
        (example, position, label)
        for example, at in made.items()
        for position, ((_, label), _) in at.items()
        if label is not None
    ]
    relabelled, positions, labels = np.array(sorted(corrections), "float64").reshape(-1, 3).T
    return Decisions(
        kept=np.array(sorted(n for n in words if words[n] == {"keep"}), "int64"),
        dropped=np.array(sorted(n for n in words if words[n] == {"drop"}), "int64"),
        relabelled=relabelled.astype("int64"),
        labels=labels,
        positions=positions.astype("int64"),
    )


def _refuse_other_data(rows: Sequence[Row], identity: Identity) -> None:
    """Examples with names of their own keep them when the data changes; row numbers do not."""
    if not identity.is_positional or not identity.fingerprint:
        return
    ours = {"", short_fingerprint(identity.fingerprint)}
    for row in rows:
        theirs = str(row.fingerprint).strip().lower()
        if theirs not in ours and identity.other_fingerprint:
            ours.add(short_fingerprint(identity.other_fingerprint()))
        if theirs not in ours and theirs.startswith("data-"):
            raise row.error(
                "was decided on other data, so its row number may mean another example here. Pass "
                "the data as it was reviewed. If only its preprocessing has changed and the rows "
                "do correspond, delete the `fingerprint` column (for a DataFrame, clear `attrs`)."
            )


def _read_decision(row: Row) -> str:
    word = str(row.decision).strip().lower()
    if not word:
        raise row.error("has a label but no decision. Write relabel, or clear the label.")
    if word not in ("keep", "relabel", "drop"):
        raise row.error(f"has the decision {row.decision!r}. Write keep, relabel or drop.")
    return word


class _CorrectionReader:
    """Reads `position` and `label` as the task means them."""

    def __init__(self, task: Task | None, names: Sequence[str] | None, count: int | None) -> None:
        self._task = task.name if task else None
        self._classes = cells.Names("class", names, count)
        self._tags = cells.Names("tag", names, count)
        self._has_names = names is not None and len(names) > 0

    def position(self, row: Row) -> int:
        if not str(row.position).strip() or cells.whole_number(row.position) == _NO_POSITION:
            return _NO_POSITION
        if self._task == "classes":
            raise row.error("has a position, but each example has just one label. Clear it.")
        if self._is_about_a_tag(row):
            return self._tags.find(row, row.position)
        position = cells.whole_number(row.position)
        if position is None or not 0 <= position < 2**31:
            raise row.error(f"has the position {row.position!r}, but a number from 0 is needed.")
        return position

    def label(self, row: Row, position: int) -> float:
        if self._task == "loss_only":
            raise row.error("relabels, but this task has no label to correct. Keep or drop it.")
        if not str(row.label).strip():
            raise row.error("says relabel, but has no `label`. Give the new one.")
        if self._task in ("sequences", "multi_label") and position == _NO_POSITION:
            raise row.error("says relabel, but has no `position`. Give the step or tag to change.")
        if self._is_about_a_tag(row):
            if (label := cells.read_number(row)) not in (0, 1):
                raise row.error(f"has the label {row.label!r}. 1 adds the tag, and 0 removes it.")
            return label
        if self._is_about_a_class(row):
            return self._classes.find(row, row.label)
        return cells.read_number(row)

    def _is_about_a_tag(self, row: Row) -> bool:
        if self._task is None:  # Steps and outputs have no names.
            return bool(str(row.position).strip()) and cells.whole_number(row.position) is None
        return self._task == "multi_label"

    def _is_about_a_class(self, row: Row) -> bool:
        if self._task is None:
            return self._has_names or not cells.is_number(row.label)
        return self._task in ("classes", "sequences")
