"""A task's part in the review: what a decision means, how it is applied, and what a card shows.

A task's folder may also hold `page.js` and `page.css`, which the page inlines. The script replaces
members of `task`; review/page/assets/task.js has them all.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows
from keras_curriculum.tasks.evidence import Recorded
from keras_curriculum.tasks.outputs import Observed

WHOLE = -1  # The position of a label that is about the whole example.
Card = dict[str, Any]
Namer = Callable[[int], str]


@dataclass(frozen=True)
class Queue:
    """A list of examples to review.

    Attributes:
        rows: Row numbers of the record, in the order to review them.
        score: The name of a score to show on each card.
        is_blind: Whether the model's opinion is hidden.
        groups: For each row, a number that it shares with the neighbours that it belongs with.
        needs_one_label: Whether a group is settled only once its labels agree.
        random: Those of `rows` that were drawn at random. They are shown without the opinion.
    """

    title: str
    about: str
    rows: Rows
    score: str | None = None
    is_blind: bool = False
    groups: np.ndarray | None = None
    needs_one_label: bool = False
    random: Sequence[int] = ()


@dataclass(frozen=True)
class Shown:
    """An example that goes on the page or into the spreadsheet.

    Attributes:
        row: Its place in the record.
        given, suggested, position: As in `label_issues()`.
        input: What the user's `data` has for it, or None.
        target: All its labels as the run trained on them, or None if `data` has no targets.
        preview: The input as the page would draw it; see review/previews.py.
        places: Its further columns in `label_issues()`, such as `row` and `column`.
        name_of: Gives a class's name, or a token's text.
        model_input, seen: What the report's `model` got, and what the loss then saw. They are None
            without a model, or unless the task `shows_outputs`.
    """

    row: int
    given: float
    suggested: float
    position: int
    input: Any
    target: np.ndarray | None
    preview: Card
    places: Mapping[str, int]
    name_of: Namer
    model_input: Any = None
    seen: Observed | None = None


class Reviewing:
    """As it stands, examples are kept or dropped. For class-like labels, set `label = "name"`.

    Attributes:
        label: What the file's column of that name holds: a class's name, a number, or 0 or 1.
            None if nothing can be relabelled.
        position: The same for `position`. None if an example has one label.
        needs_position: Whether a correction must say where, even if just one place is known.
        shows_outputs: Whether its cards use what the report's `model` gives.
        flagged: What the headline says that the model flags.
        ranking: How the examples are ranked, if the task has no verdicts.
    """

    label: Literal["name", "number", "yes_no"] | None = None
    position: Literal["name", "number"] | None = None
    needs_position = shows_outputs = False
    flagged = "the label"
    ranking = "by mean loss. Only the loss is recorded for this task, so no label is judged"

    @property
    def named_columns(self) -> list[str]:
        """The columns of the issues whose numbers stand for names."""
        labels = ["given_label", "suggested_label"] if self.label == "name" else []
        return labels + (["position"] if self.position == "name" else [])

    def claims(self, targets: np.ndarray, names: Sequence[str]) -> bool:
        """Whether such targets can only be this task's. It is asked before there is a model."""
        return False

    def whole_labels(self, record: Recorded) -> np.ndarray | None:
        """Each example's one label, NaN if unknown. None if the record holds only a part."""
        return np.where(record.labels < 0, np.nan, record.labels) if self.label == "name" else None

    def label_at(self, target: np.ndarray, position: int) -> float:
        """The label in one example's target; NaN if there is none at this position."""
        values = _values_at(target, position)
        if values.size == 1:
            return float(values.item())
        return float(values.argmax()) if _is_one_hot(values) and values.any() else np.nan

    def put(self, target: np.ndarray, position: int, label: float) -> None:
        """Changes one example's target in place, or raises a `ValueError` that says why not."""
        values = _values_at(target, position)
        if not values.size:
            raise ValueError(f"its target has no position {position}")
        if values.size == 1:
            if values.dtype.kind != "f" and np.array(label).astype(values.dtype) != label:
                raise ValueError(f"the targets are whole numbers of the type {values.dtype}")
            values[...] = label
            return
        if not _is_one_hot(values):
            raise ValueError("its target has several values, and no `position` says which")
        if label != int(label) or not 0 <= label < len(values):
            raise ValueError(f"the targets have the classes 0 to {len(values) - 1}")
        # Swapping keeps any label smoothing.
        highest = values.max() or 1
        values[values.argmax()] = values[int(label)]
        values[int(label)] = highest

    def suggestions(self, issues: pd.DataFrame) -> pd.Series:
        """`suggested_label`, as a reviewer is to see and accept it."""
        return issues["suggested_label"]

    def mistake(self, given: float, suggested: float, position: int, name_of: Namer) -> str:
        """The kind of a flagged label, for the findings and the page's filter."""
        if "given_label" not in self.named_columns:
            return ""
        return f"{name_of(int(given))} → {name_of(int(suggested))}"

    def readable_input(self, value: Any, name_of: Callable[[int], str]) -> Any:
        """What to show of an example that has no card of its own, such as a neighbour."""
        return value

    def cards(self, record: Recorded, examples: Iterable[Shown]) -> Iterable[Card]:
        """For each example, values that JSON can hold, which add to or replace the page's own.

        The page knows `preview`, `suggestion` (a list of [position, label]) and `labels` (the
        label at each position). The task's own script may use any others.
        """
        return ({} for _ in examples)

    def cells(self, record: Recorded, examples: Iterable[Shown]) -> Iterable[Card]:
        """For each example, further cells of the spreadsheet, by column."""
        return ({} for _ in examples)

    def queues(self, record: Recorded, issues: pd.DataFrame) -> list[Queue]:
        """Further queues. `issues` is in the order of the record's rows."""
        return []

    def findings(self, record: Recorded) -> list[str]:
        """Further sentences for the top of the page."""
        return []

    def asset(self, name: str) -> str:
        """The text of `page.js` or `page.css` in the task's folder, or else in its parent's."""
        owners = (owner for owner in type(self).__mro__[:-1] if owner.__module__ != "__main__")
        paths = (Path(inspect.getfile(owner)).with_name(name) for owner in owners)
        return next((path.read_text("utf-8") for path in paths if path.is_file()), "")


def _values_at(target: np.ndarray, position: int) -> np.ndarray:
    """A view of one number, or of the row that may be one-hot. It is empty beyond the end."""
    if position == WHOLE:
        return target
    return target[position] if target.ndim > 1 and position < len(target) else target[position:][:1]


def _is_one_hot(values: np.ndarray) -> bool:
    is_row = values.ndim == 1 and len(values) > 1
    return is_row and values.min() >= 0 and round(float(values.sum()), 2) in (0, 1)
