"""From the cells of a row to numbers, as the task means them."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keras_curriculum.review.decisions import cells
from keras_curriculum.review.decisions.keys import Key, parse_key
from keras_curriculum.review.decisions.table import Legend, Row
from keras_curriculum.tasks import Task
from keras_curriculum.tasks.reviewing import WHOLE


@dataclass(frozen=True)
class Entry:
    """What one row says.

    Attributes:
        word: "keep", "relabel" or "drop"; empty if a decision was taken back.
        label: The new label; None unless it relabels.
        given: The example's one label when it was reviewed; NaN if that is not known.
    """

    row: Row
    key: Key
    word: str
    position: int
    label: float | None
    given: float


class Vocabulary:
    """Reads rows for some data.

    Args:
        task: None if it is not known yet. Any number is then a label.
        names: Those of the classes or tags.
        count: Their number, if it is known.
        has_several: Whether an example is known to have several labels.
    """

    def __init__(
        self,
        task: Task | None,
        names: Sequence[str] | None,
        count: int | None = None,
        has_several: bool = False,
    ) -> None:
        self.task, self._review = task, task.review if task else None
        self.has_several = has_several or bool(task and task.review.needs_position)
        self._count, self._own = count, cells.Names(names or [], count)
        self._written: dict[Legend | None, cells.Names] = {}

    def read(self, row: Row) -> Entry:
        key = parse_key(row.fingerprint)
        if key is None:
            raise row.error("has a damaged `fingerprint`. Restore that cell, or clear it.")
        if key.answer and key.answer != cells.answer_checksum(row.decision, row.label):
            key = key.undated()
        word = str(row.decision).strip().lower()
        if not word and str(row.label).strip():
            raise row.error("has a label but no decision. Write relabel, or clear the label.")
        if word not in ("keep", "relabel", "drop", ""):
            raise row.error(f"has the decision {row.decision!r}. Write keep, relabel or drop.")
        if word == "relabel" and self.task and row.legend and row.legend.task != self.task.name:
            raise row.error(f"corrects a label of {row.legend.task}, not of {self.task.name}.")
        position = self._position(row, key) if word in ("keep", "relabel") else WHOLE
        label = self._new_label(row, key, position) if word == "relabel" else None
        given = math.nan
        if not self.has_several and position <= 0 and str(row.given_label).strip():
            with contextlib.suppress(ValueError):  # It only serves as a check.
                given = self._label(row, key, row.given_label)
        if given == label and not key.target:  # A table of a corrected run gives the new label.
            given = math.nan
        return Entry(row, key, word, position, label, given)

    def _position(self, row: Row, key: Key) -> int:
        number = cells.whole_number(row.position)
        if not str(row.position).strip() or number == WHOLE:
            return WHOLE
        if self._review and self._review.label and not self._review.position:
            raise row.error("has a position, but each example has just one label. Clear it.")
        if self._kinds(row)[1] == "name":
            return self._find(row, key, row.position)
        if number is None or not 0 <= number < 2**31:
            raise row.error(f"has the position {row.position!r}, but a number from 0 is needed.")
        return number

    def _new_label(self, row: Row, key: Key, position: int) -> float:
        if self._review and not self._review.label:
            raise row.error("relabels, but this task has no label to correct. Keep or drop it.")
        if not str(row.label).strip():
            raise row.error("says relabel, but has no `label`. Give the new one.")
        if self.has_several and position == WHOLE:
            raise row.error("says relabel, but has no `position`. Give the step, tag or output.")
        return self._label(row, key, row.label)

    def _label(self, row: Row, key: Key, cell: Any) -> float:
        kind = self._kinds(row)[0]
        if kind == "name":
            return self._find(row, key, cell)
        number = cells.read_number(row, cell)
        if kind == "yes_no" and number not in (0, 1):
            raise row.error(f"has the label {cell!r}. 1 adds the tag, and 0 removes it.")
        return number

    def _kinds(self, row: Row) -> tuple[str | None, str | None]:
        """What `label` and `position` hold. Without a task, the cells themselves must tell."""
        if self._review:
            return self._review.label, self._review.position
        if str(row.position).strip() and cells.whole_number(row.position) is None:
            return "yes_no", "name"
        is_text = str(row.label).strip() and math.isnan(cells.as_number(row.label))
        return "name" if self._own.names or is_text else "number", "number"

    def _find(self, row: Row, key: Key, cell: Any) -> int:
        """A name means the class that has it now, even if the classes were numbered anew."""
        own, legend = self._own, row.legend
        if legend is None and not key.spelling:
            return own.find(row, cell)
        if legend is None and not own.names and not str(cell).startswith("#"):
            raise row.error("names its class by a number that is a name. Pass `class_names`.")
        if legend not in self._written:
            names = legend.names if legend else own.names
            count = max(len(names), self._count or len(own.names))
            self._written[legend] = cells.Names(names, count, are_written=True)
        written = self._written[legend]
        if not written.named(cell) and math.isnan(cells.as_number(cell)) and own.named(cell):
            is_marked = str(cell).startswith("#") and cells.whole_number(cell[1:]) is not None
            if not is_marked:
                return own.find(row, cell)
        number = written.find(row, cell)
        if number >= len(written.names) or not own.names or own.names == written.names:
            return number
        if len(now := own.named(written.names[number])) == 1:
            return now[0]
        if len(own.names) == len(written.names) and not set(own.names) & set(written.names):
            return number  # The same classes under other names.
        raise row.error(f"has the class {written.names[number]!r}, which `class_names` now lacks.")
