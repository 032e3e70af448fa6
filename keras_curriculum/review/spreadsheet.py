"""The label issues as a table for people, and as a CSV file to review in a spreadsheet."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from keras_curriculum.aliases import Data
from keras_curriculum.files import PathLike, atomic_write
from keras_curriculum.review import previews
from keras_curriculum.review.decisions import table as files
from keras_curriculum.review.decisions.cells import answer_checksum
from keras_curriculum.review.decisions.keys import Key, parse_key
from keras_curriculum.review.decisions.reading import Decision, read_ledger
from keras_curriculum.review.review import Review
from keras_curriculum.tasks.reviewing import WHOLE

# Columns that an export makes anew. One of the user's data with such a name gets a prefix.
_OURS = {
    *files.COLUMNS,
    "suggested_label",
    "score",
    "is_issue",
    "mean_loss",
    "spot_check",
    "meaning",
}


def readable(review: Review, issues: pd.DataFrame, data: Data = None) -> pd.DataFrame:
    """Some or all of the issues, with names for numbers, and the examples' texts or columns."""
    table = issues.drop(columns="decision", errors="ignore")
    table = table.assign(suggested_label=review.suggestions.loc[table.index])
    if not review.has_verdicts:
        table = table[[*review.rules.named_columns, "mean_loss"]]
    for column in review.rules.named_columns:
        names = {number: review.name_of(int(number)) for number in table[column].unique()}
        table = table.assign(**{column: table[column].map(names)})
    if data is None:
        return table
    rows = np.sort(review.record.ids.get_indexer(table.index))
    for_task, examples = itertools.tee(review.shown(data, rows))
    pairs = zip(review.rules.cells(review.record, for_task), examples, strict=True)
    cells = [{**own, **_cells(example.input, {*_OURS, *table, *own})} for own, example in pairs]
    return pd.concat([table, pd.DataFrame(cells, review.record.ids[rows]).loc[table.index]], axis=1)


def _cells(value: Any, taken: set[str]) -> dict[str, Any]:
    """Numbers stay numbers, so that a spreadsheet can sort them. Pixels are left out."""
    parts = value if isinstance(value, Mapping) else {"text": value}
    return {
        f"data_{name}" if str(name).strip().lower().replace(" ", "_") in taken else str(name): (
            part if isinstance(part, int | float | np.number) else previews.as_text(part)
        )
        for name, part in parts.items()
        if getattr(part, "ndim", 0) < 2 and not isinstance(part, Image.Image)
    }


def write_issues(review: Review, path: PathLike, data: Data = None) -> None:
    path = Path(path)
    is_there = path.is_file() and path.stat().st_size > 0
    if is_there:
        _refuse_to_lose_decisions(review, path)
    table = _with_decisions(review, readable(review, review.issues, data))
    if is_there:
        table = _with_notes(table, path)
    table[str(review.legend)] = ""
    table = table.rename(columns=files.guarded)
    for number, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = table.iloc[:, number].tolist()
            safe = [files.guarded(cell) if isinstance(cell, str) else cell for cell in cells]
            table.isetitem(number, np.array(safe, object))
    with atomic_write(path) as file:
        # Excel takes a file for UTF-8 only if it has the byte order mark.
        table.to_csv(
            file, index=False, encoding="utf-8-sig", float_format="%.7g", lineterminator="\r\n"
        )


def _refuse_to_lose_decisions(review: Review, path: Path) -> None:
    try:
        sheets = files.read_sheets(path)
        there = read_ledger(sheets, review.origin, review.vocabulary, review.labels_in_data)
    except ValueError as error:
        raise ValueError(
            f"{path} may hold decisions, so it was left as it is. Choose another path. {error}"
        ) from None
    carried = review.ledger
    lost = [
        str(review.whole_ids[row])
        for row, own in there.by_row.items()
        if own.word and not _is_carried(own, carried.by_row.get(row))
    ]
    lost += [stray.id for stray in there.strays if stray not in carried.strays]
    if lost:
        raise ValueError(
            f"{path} holds decisions that writing it again would lose, about {lost[:3]}. Add it "
            "to `decisions` to carry them on, or choose another path."
        )


def _is_carried(own: Decision, carried: Decision | None) -> bool:
    """Or replaced by one that is known to be newer."""
    if carried is None:
        return False
    return own == carried or (own.is_dated and carried.is_dated and carried.time > own.time)


def _with_notes(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Keeps the columns that someone has added to the file."""

    def example(name: Any, key: Any) -> tuple[str, str]:
        return str(name), (parse_key(key) or Key()).input

    rows, written = [], _OURS | set(table)
    for row in files.rows_of_file(path, with_others=True):
        notes = {n: cell for n, cell in (row.others or {}).items() if n.strip() not in written}
        if notes:
            rows.append((row, notes))
    if not rows:
        return table
    places: dict[Any, int] = {}
    for number, pair in enumerate(map(example, table["id"], table["fingerprint"])):
        for name in (pair, (pair[0], ""), pair[1]):
            places.setdefault(name, number)
    kept: dict[int, dict[str, str]] = {}
    for row, notes in rows:
        pair = example(row.id, row.fingerprint)
        place = places.get(pair, places.get(pair[1] or None))
        if place is None:
            raise row.error(f"has {list(notes)}, which would be lost. Choose another path.")
        for name, cell in notes.items():
            earlier = kept.setdefault(place, {}).get(name, cell)
            kept[place][name] = cell if earlier == cell else f"{earlier}; {cell}"
    added = pd.DataFrame.from_dict(kept, orient="index")
    return table.join(added.rename(columns=lambda name: re.sub("^$", "notes", name)))


def _with_decisions(review: Review, table: pd.DataFrame) -> pd.DataFrame:
    """The undecided rows, then a row for each decision, even on an example that the run omits."""
    rows = review.in_whole(review.record.ids.get_indexer(table.index))
    table = table.assign(decision="", label="")
    if review.labels is not None and len(review.trained.relabelled):
        before = pd.Series(review.labels_in_data(rows), table.index)
        table["given_label"] = [_given(review, label) for label in before]
    if review.has_verdicts:
        sample = review.usual_check.ids
        places = pd.Series(range(1, len(sample) + 1), sample, dtype="Int64")
        table["spot_check"] = places.reindex(table.index).array
    table["fingerprint"] = list(map(str, review.keys(rows)))
    table = table.rename_axis("id").reset_index().set_axis(rows)
    if table["id"].dtype.kind not in "iu":  # They must not be rounded.
        table["id"] = table["id"].map(str)
    made = review.ledger.by_row
    if not made and not review.ledger.strays:
        return table.reset_index(drop=True)
    is_decided = table.index.isin(list(made))
    own = dict(zip(rows[is_decided], table[is_decided].to_dict("records"), strict=True))
    lines = []
    for row, key in zip(made, review.keys(np.array(list(made), "int64")), strict=True):
        name = review.whole_ids[row]
        cells = own.get(row, {"id": name if review.origin.has_whole_numbers else str(name)})
        lines += [{**cells, **line} for line in _lines(review, key, made[row], cells)]
    for stray in review.ledger.strays:
        cells = {"id": stray.id, "given_label": _given(review, stray.given)}
        key = stray.key._replace(spelling=review.key_spelling)
        lines += [{**cells, **line} for line in _lines(review, key, stray.decision, cells)]
    decided = pd.DataFrame(lines, dtype=object).sort_values("decision", kind="stable")
    return pd.concat(
        [table[~is_decided].astype(object), decided], ignore_index=True
    ).infer_objects()


def _lines(
    review: Review, key: Key, decision: Decision, cells: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    def answered(label: Any) -> dict[str, Any]:
        dated = key._replace(answer=answer_checksum(decision.word, label), time=decision.time)
        return {"decision": decision.word, "label": label, "fingerprint": str(dated)}

    if not decision.corrections:
        yield answered("")
    for position, label in decision.corrections:
        line = answered(_spelled(review, review.rules.label, label))
        if position != WHOLE:
            line["position"] = _spelled(review, review.rules.position, position)
        if review.labels is None:  # The record knows the labels at just one position.
            line |= {
                name: "" for name in ("given_label", "suggested_label", "token") if name in cells
            }
        yield line


def _given(review: Review, label: float) -> Any:
    if np.isnan(label):
        return ""
    return review.name_of(int(label)) if review.rules.label == "name" else float(f"{label:.7g}")


def _spelled(review: Review, kind: str | None, number: float) -> Any:
    if kind == "name":
        return review.spelling(int(number))
    return int(number) if float(number).is_integer() else number
