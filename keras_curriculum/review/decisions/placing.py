"""Finds the example that each decision is about, in data that may have changed since.

In order of trust: the id in the very same data; the input's fingerprint; the id where the ids and
targets are all as they were; an id that is a name. A whole number alone proves nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from keras_curriculum.aliases import Rows
from keras_curriculum.review.decisions import cells
from keras_curriculum.review.decisions.entries import Entry
from keras_curriculum.review.decisions.keys import Origin, id_checksum

GONE, RELABELLED_SINCE = -1, -2
LabelsOf: TypeAlias = Callable[[Rows], np.ndarray]
"""The one label that each of these rising rows has in the user's data; NaN if it is unknown."""

_OTHER_DATA = (
    "was decided on other data, so its id may mean another example here. Pass the data and the "
    "`ids` as they were reviewed. If the ids do correspond, delete the columns `fingerprint` and "
    "`given_label` (for a DataFrame, clear `attrs` too)."
)


def other_data(entry: Entry) -> ValueError:
    return entry.row.error(_OTHER_DATA)


def place(entries: Sequence[Entry], origin: Origin, labels_of: LabelsOf) -> Rows:
    """Each entry's row in the whole data, or `GONE`, or `RELABELLED_SINCE`."""
    by_data = defaultdict(list)
    for number, entry in enumerate(entries):
        by_data[entry.key.data, entry.key.ids, bool(entry.key.input)].append(number)
    rows = np.full(len(entries), GONE)
    for members in by_data.values():
        alike = [entries[number] for number in members]
        found, is_proven = _find(alike, origin)
        rows[members] = _checked(alike, found, is_proven, origin, labels_of)
    decided = [entry for entry in entries if entry.word]
    # Where rows were deleted, it is no surprise that all the dropped ones are gone.
    is_unexpected = any(e.word != "drop" or e.key.ids in ("", origin.ids) for e in decided)
    if (rows == GONE).all() and is_unexpected:
        raise other_data(decided[0])
    return rows


def _find(entries: list[Entry], origin: Origin) -> tuple[Rows, np.ndarray]:
    """The rows for entries from one data set, and where more than the id speaks for them."""
    key, ids = entries[0].key, origin.whole.ids
    is_same_data = bool(key.data) and origin.has_data(key.data)
    by_id = cells.find_examples([entry.row.id for entry in entries], ids, is_same_data)
    nowhere, everywhere = np.zeros(len(entries), bool), np.ones(len(entries), bool)
    can_compare = bool(key.input) and origin.has_inputs
    if is_same_data and key.ids == origin.ids:
        for entry, row in zip(entries, by_id, strict=True):
            if row >= 0 and entry.key.id != id_checksum(ids[row]):
                raise entry.row.error("has the `fingerprint` of another example. Clear that cell.")
        if can_compare and (by_id < 0).any():  # A spreadsheet has changed the ids.
            by_id = np.where(by_id < 0, _by_content(entries, origin), by_id)
        return _all_known(entries, by_id, origin), everywhere
    if not key.data or (is_same_data and not key.ids):
        is_proven = is_same_data and origin.whole.is_positional
        return _all_known(entries, by_id, origin), everywhere if is_proven else nowhere
    is_same_layout = bool(key.layout) and key.layout == origin.layout
    by_content = _by_content(entries, origin) if can_compare else np.full(len(entries), GONE)
    is_found = by_content >= 0
    have_moved = (is_found & (by_id >= 0) & (by_id != by_content)).any()
    recognized = (is_found & ~_has_other_targets(entries, by_content, origin)).mean()
    # Other preprocessing may turn inputs into those of other examples, mostly of other labels.
    if is_same_layout and recognized < (0.9 if have_moved else 0.5):
        return by_id, everywhere
    if not origin.has_whole_numbers:
        # Names that have passed to other examples, as "row 7" does, are no better than numbers.
        is_unnamed = is_found | have_moved | np.isin(by_id, by_content)
        return np.where(is_unnamed, by_content, by_id), is_found
    if not origin.data:  # There is no content to compare, so the labels will have to do.
        has_labels = any(np.isfinite(entry.given) for entry in entries)
        if has_labels and (key.ids in ("", origin.ids) or not origin.whole.is_positional):
            return by_id, nowhere
    return by_content, is_found


def _all_known(entries: list[Entry], rows: Rows, origin: Origin) -> Rows:
    if (unknown := np.flatnonzero(rows < 0)).size:
        raise cells.unknown_id(entries[unknown[0]].row, len(unknown) - 1, origin.whole.ids)
    return rows


def _by_content(entries: list[Entry], origin: Origin) -> Rows:
    assert origin.marks is not None
    wanted = np.array([int(entry.key.input, 16) for entry in entries], "uint64").view("int64")
    rows = origin.rows_with(wanted)
    with_input, with_marks, by_checksum = defaultdict(list), defaultdict(list), {}
    marks = (marks[rows].tolist() for marks in origin.marks)
    for row, name, own, target in zip(rows.tolist(), origin.whole.ids[rows], *marks, strict=True):
        with_input[own].append(row)
        with_marks[own, f"{target:04x}"].append(row)
        by_checksum[own, id_checksum(name)] = row
    keys = list(zip(wanted.tolist(), (entry.key for entry in entries), strict=True))
    single = [(own, key.id) for own, key in keys if not key.twins and own in with_input]
    ids_hold = all(pair in by_checksum for pair in single)
    are_names = not origin.has_whole_numbers

    found = np.full(len(entries), GONE)
    for number, (own, key) in enumerate(keys):
        same, namesake = with_marks[own, key.target], by_checksum.get((own, key.id))
        if namesake is not None and ids_hold and are_names and (namesake in same or not same):
            found[number] = namesake
        elif len(same) >= max(key.twins, 1):  # Training cannot tell these apart.
            found[number] = same[min(key.twin, len(same) - 1)]
        elif not key.twins and len(with_input.get(own, ())) == 1:
            found[number] = with_input[own][0]
    return _with_own_ids(found, keys, with_marks, by_checksum) if ids_hold else found


def _with_own_ids(found: Rows, keys: list, with_marks: dict, by_checksum: dict) -> Rows:
    """Among identical examples, each decision takes its own id, if all of them can."""
    groups = defaultdict(list)
    for number, (own, key) in enumerate(keys):
        if found[number] >= 0:
            groups[own, key.target].append((number, by_checksum.get((own, key.id))))
    for marks, members in groups.items():
        if {row for _, row in members} <= set(with_marks[marks]):
            for number, row in members:
                found[number] = row
    return found


def _has_other_targets(entries: list[Entry], rows: Rows, origin: Origin) -> np.ndarray:
    if origin.marks is None:
        return np.zeros(len(rows), bool)
    pairs = zip(entries, origin.marks.targets[rows].tolist(), strict=True)
    return np.array([entry.key.target not in ("", f"{now:04x}") for entry, now in pairs])


def _checked(
    entries: list[Entry], rows: Rows, is_proven: np.ndarray, origin: Origin, labels_of: LabelsOf
) -> Rows:
    """Sets aside the decisions whose example no longer has the label that the reviewer saw."""
    has_changed = _has_other_targets(entries, rows, origin)
    given = np.array([entry.given for entry in entries])
    chosen = np.array([entry.label for entry in entries], float)
    is_asked = (rows >= 0) & (has_changed | ~is_proven) & np.isfinite(given)
    labels = np.full(len(rows), np.nan)
    if is_asked.any():
        distinct, back = np.unique(rows[is_asked], return_inverse=True)
        labels[is_asked] = labels_of(distinct)[back]
    is_known = np.isfinite(labels)
    differs = is_known & ~np.isclose(labels, given, 1e-5, 0) & ~np.isclose(labels, chosen, 1e-5, 0)
    speaks_against = differs[is_known & ~is_proven]
    if speaks_against.any() and (origin.has_whole_numbers or speaks_against.mean() > 0.5):
        raise other_data(entries[np.argmax(differs & ~is_proven)])
    words = np.array([entry.word for entry in entries])
    # A correction at one position holds whatever became of the others, unless they may have moved.
    is_stale = differs | (has_changed & ~is_known & ((words == "keep") | ~is_proven))
    return np.where(is_stale & (rows >= 0) & (words != "drop"), RELABELLED_SINCE, rows)
