"""Gives each example one decision, out of all that files and a run remember. The newest wins."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from keras_curriculum.errors import warn
from keras_curriculum.record.decisions import Decisions
from keras_curriculum.review.decisions import placing
from keras_curriculum.review.decisions.entries import Entry, Vocabulary
from keras_curriculum.review.decisions.keys import Key, Origin
from keras_curriculum.review.decisions.table import Sheet
from keras_curriculum.tasks.reviewing import WHOLE


@dataclass(frozen=True)
class Decision:
    """All that was decided about one example.

    Attributes:
        word: "keep", "relabel" or "drop"; empty if a decision was taken back.
        corrections: Pairs of a position and its new label, in order.
        time: In milliseconds since 1970.
        is_dated: False if that is only the time of its file.
    """

    word: str
    corrections: tuple[tuple[int, float], ...] = ()
    time: int = field(default=0, compare=False)
    is_dated: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class Stray:
    """A decision that applies to no example of this data. Pages and exports carry it on."""

    id: str
    key: Key
    given: float = field(compare=False)
    decision: Decision


@dataclass(frozen=True)
class Ledger:
    """The decisions by row of the whole data, and those that have no row."""

    by_row: dict[int, Decision]
    strays: list[Stray]

    def as_arrays(self) -> Decisions:
        made = sorted((row, decision) for row, decision in self.by_row.items() if decision.word)
        corrections = [(row, *pair) for row, decision in made for pair in decision.corrections]
        relabelled, positions, labels = np.array(corrections, "float64").reshape(-1, 3).T
        return Decisions(
            kept=np.array([row for row, decision in made if decision.word == "keep"], "int64"),
            dropped=np.array([row for row, decision in made if decision.word == "drop"], "int64"),
            relabelled=relabelled.astype("int64"),
            labels=labels,
            positions=positions.astype("int64"),
            times=np.array([decision.time for _, decision in made], "int64"),
        )


def by_row(decisions: Decisions) -> dict[int, Decision]:
    """The reverse of `Ledger.as_arrays`."""
    corrections = defaultdict(list)
    columns = (decisions.relabelled, decisions.positions, decisions.labels)
    for row, position, label in zip(*(column.tolist() for column in columns), strict=True):
        corrections[row].append((position, label))
    words = dict.fromkeys(decisions.kept.tolist(), "keep")
    words |= dict.fromkeys(decisions.dropped.tolist(), "drop")
    return {
        row: Decision(words.get(row, "relabel"), tuple(corrections[row]), time)
        for row, time in zip(decisions.reviewed.tolist(), decisions.times.tolist(), strict=True)
    }


def read_ledger(
    sheets: Sequence[Sheet],
    origin: Origin,
    vocabulary: Vocabulary,
    labels_of: placing.LabelsOf,
    earlier: Mapping[int, Decision] | None = None,
) -> Ledger:
    """What is unclear is an error that names the row. Decisions without an example get a warning.

    Args:
        earlier: What a run remembers. Of two that are equally new, the later sheet's wins.
    """
    made = dict(earlier or {})
    strays: dict[tuple[str, Key], Stray] = {}
    skipped: dict[int, list[str]] = defaultdict(list)
    for sheet in sheets:
        entries = _with_keys([vocabulary.read(row) for row in sheet.rows])
        has_other_ids = sheet.has_row_numbers not in (None, origin.whole.is_positional)
        if entries and has_other_ids and origin.has_whole_numbers and not entries[0].key.ids:
            raise placing.other_data(entries[0])
        placed, unplaced = defaultdict(list), defaultdict(list)
        rows = placing.place(entries, origin, labels_of).tolist()
        for entry, row in zip(entries, rows, strict=True):
            if row >= 0:
                placed[row].append(entry)
            elif entry.word:
                unplaced[row, str(entry.row.id), entry.key.undated()].append(entry)
        for row, own in placed.items():
            decision = _combined(own, sheet.time)
            if row not in made or decision.time >= made[row].time:
                made[row] = decision
        for (reason, name, key), own in unplaced.items():
            skipped[reason].append(name)
            stray = Stray(name, key, own[0].given, _combined(own, sheet.time))
            if (name, key) not in strays or stray.decision.time >= strays[name, key].decision.time:
                strays[name, key] = stray
    _tell_of(skipped[placing.GONE], "that are not in this data, or cannot be told from a twin")
    _tell_of(skipped[placing.RELABELLED_SINCE], "whose label has changed since the review")
    return Ledger(made, list(strays.values()))


def _tell_of(ids: list[str], which: str) -> None:
    if ids:
        listed = ", ".join(ids[:5]) + (", …" if len(ids) > 5 else "")
        warn(f"Skipped {len(ids):,} of the decisions, about examples {which}: {listed}")


def _with_keys(entries: list[Entry]) -> list[Entry]:
    """A row that was added by hand is about the same data as the others of its file."""
    keys = {str(entry.row.id): entry.key.undated() for entry in entries if entry.key.ids}
    return [
        entry if entry.key.data else replace(entry, key=keys.get(str(entry.row.id), entry.key))
        for entry in entries
    ]


def _combined(entries: Sequence[Entry], file_time: int) -> Decision:
    """One example's rows of one file: the newest, and those that were typed in."""
    newest = max(entry.key.time for entry in entries)
    current = [entry for entry in entries if entry.word and entry.key.time in (0, newest)]
    at: dict[int, Entry] = {}
    for entry in current:
        for position, other in at.items():
            overlaps = entry.position == position or WHOLE in (entry.position, position)
            if overlaps and (entry.word, entry.label) != (other.word, other.label):
                raise entry.row.error(f"contradicts r{other.row.place[1:]}. Delete one of the two.")
        at[entry.position] = entry
    corrections = sorted(
        (n, e.label) for n, e in at.items() if e.label is not None and e.label != e.given
    )
    word = "relabel" if corrections else current[0].word.replace("relabel", "keep") if at else ""
    is_dated = all(entry.key.time for entry in entries)
    return Decision(word, tuple(corrections), newest if is_dated else file_time, is_dated)
