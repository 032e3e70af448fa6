"""The rows of a decisions file or DataFrame, however a spreadsheet has saved them.

The page's reading.js reads the same format. tests/review/vectors.py holds both to one result.
"""

import csv
import io
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from keras_curriculum.files import PathLike
from keras_curriculum.review.decisions.keys import DATED, data_digest

DecisionsLike: TypeAlias = PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame]

# A spreadsheet runs a cell that begins with one of these signs as a formula, so we put an
# apostrophe first. Text that has such apostrophes of its own gets one too, so that it comes back.
FORMULA = r"^'*(?:\s*[=+\-@]|[\t\r])"
LEGEND = r"task[ _](\w+):\s*(\[.*\])"
COLUMNS = ("id", "decision", "label", "position", "given_label", "fingerprint")
_LONGEST_CELL = 32_000  # Excel holds no more.


def guarded(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and re.match(FORMULA, text) else text


class Legend(NamedTuple):
    """The task and the names that a file was written with.

    It is the header of an empty column, where it outlasts sorting and deleting rows.
    """

    task: str
    names: tuple[str, ...]

    def __str__(self) -> str:
        return f"task {self.task}: {json.dumps(self.names, ensure_ascii=False)}"

    def fitting(self) -> "Legend":
        """Without the names, if they are too many for a cell."""
        return self if len(str(self)) <= _LONGEST_CELL else Legend(self.task, ())


@dataclass(frozen=True)
class Row:
    """One row's cells. An empty one is ""; only a DataFrame has cells that are not text.

    Attributes:
        place: Where a person finds the row, such as "Row 7 of decisions.csv".
        has_decimal_comma: Whether it is from a file with semicolons, where 1,234 is below 2.
        others: The cells of all further columns, by name, if they were asked for.
    """

    place: str
    id: Any = ""
    decision: Any = ""
    label: Any = ""
    position: Any = ""
    given_label: Any = ""
    fingerprint: Any = ""
    legend: Legend | None = None
    has_decimal_comma: bool = False
    others: dict[str, str] | None = None

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.place} (id {self.id!r}) {problem}")


@dataclass(frozen=True)
class Sheet:
    """The rows of one file or DataFrame that have a decision, or once had.

    Attributes:
        time: When it was last changed, which dates the rows that were typed in.
        has_row_numbers: Whether the ids are such, where a table from `label_issues` tells.
    """

    rows: list[Row]
    time: int
    has_row_numbers: bool | None = None


def read_sheets(decisions: DecisionsLike) -> list[Sheet]:
    several = decisions if isinstance(decisions, list | tuple) else [decisions]
    return [_read_sheet(one) for one in several]


def legend_of(sheets: Iterable[Sheet]) -> Legend | None:
    return next((row.legend for sheet in sheets for row in sheet.rows if row.legend), None)


def _read_sheet(source: Any) -> Sheet:
    if isinstance(source, pd.DataFrame):
        told = {"fingerprint": True, "given_ids": False}
        has_row_numbers = next((told[name] for name in told if name in source.attrs), None)
        return Sheet(_answered(_rows_of_frame(source)), int(1000 * time.time()), has_row_numbers)
    if isinstance(source, str | os.PathLike):
        rows = _answered(rows_of_file(Path(source)))
        return Sheet(rows, int(1000 * os.path.getmtime(source)))
    raise ValueError(
        "`decisions` must be the path of a CSV file, a DataFrame indexed by id, or a list of "
        f"those. Received: a {type(source).__name__}"
    )


def _answered(rows: Iterable[Row]) -> list[Row]:
    """A row without an answer whose key ends in a time is a decision that was taken back."""
    return [
        row
        for row in rows
        if f"{row.decision}{row.label}".strip() or re.fullmatch(DATED, str(row.fingerprint))
    ]


def _tidy(header: Any) -> list[str]:
    return [str(name).lstrip("\ufeff").strip().lower().replace(" ", "_") for name in header]


def _read_header(header: Sequence[Any], where: str) -> tuple[dict[str, int], Legend | None]:
    names = _tidy(header)
    for name in COLUMNS:
        if names.count(name) > 1:
            raise ValueError(f"{where} has several columns named `{name}`. Keep one.")
    matches = (re.fullmatch(LEGEND, str(cell).strip(), re.IGNORECASE) for cell in header)
    try:
        legends = {Legend(m[1].lower(), tuple(map(str, json.loads(m[2])))) for m in matches if m}
    except json.JSONDecodeError:
        raise ValueError(
            f"{where} has a damaged header `task …`. Delete that column, and pass `class_names`."
        ) from None
    if len(legends) > 1:
        raise ValueError(f"{where} joins files with other class names. Pass them as a list.")
    return {name: names.index(name) for name in COLUMNS if name in names}, min(
        legends, default=None
    )


def _rows_of_frame(frame: pd.DataFrame) -> Iterator[Row]:
    columns, legend = _read_header(list(frame.columns), "`decisions`")
    if "decision" not in columns and len(frame):
        raise ValueError(
            "`decisions` needs a column `decision`, with keep, relabel or drop. "
            f"Received the columns {list(frame.columns)}"
        )
    cells = {"id": frame.index.tolist()}
    if origin := frame.attrs.get("fingerprint"):  # Left there by `label_issues`.
        cells["fingerprint"] = [f"data-{data_digest(origin)}"] * len(frame)
    cells |= {name: frame.iloc[:, column].tolist() for name, column in columns.items()}
    for number, values in enumerate(zip(*cells.values(), strict=True)):
        found = {name: _cell(value) for name, value in zip(cells, values, strict=True)}
        yield Row(f"Row {number} of `decisions`", legend=legend, **found)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return unguarded(value)
    return "" if pd.isna(value) is True else value


def rows_of_file(path: Path, *, with_others: bool = False) -> Iterator[Row]:
    if not path.is_file():
        raise ValueError(
            f"`decisions` must be a CSV file, but there is none at {path.absolute()}. The review "
            "page saves decisions.csv to the browser's downloads folder."
        )
    # Bytes that are not UTF-8 do no harm in a column that is not read. In an id or a label, the
    # replacement character makes it unknown, which is an error.
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    lines = io.StringIO(text, newline="")
    for number, line in enumerate(lines, start=1):  # A title may stand above the header.
        for separator in ",;\t|":
            if _is_header(line.replace('"', "").split(separator)):
                table = csv.reader(chain([line], lines), delimiter=separator, strict=True)
                return _rows_of_table(table, number - 1, path, with_others)
    raise ValueError(
        f"{path} has no header with the columns `id` and `decision`. From a spreadsheet, save it "
        'as "CSV UTF-8".'
    )


def _is_header(cells: list[str]) -> bool:
    return {"id", "decision"} <= set(_tidy(cells))


def _rows_of_table(table: Any, number: int, path: Path, with_others: bool) -> Iterator[Row]:
    """`table` is a CSV reader that begins with the header, after `number` rows of the file."""
    separator = table.dialect.delimiter
    header: list[str] = []
    try:
        for cells in table:
            number += 1
            if not header or _is_header(cells[: len(COLUMNS)]) or _tidy(cells) == _tidy(header):
                header = cells  # Files that were joined repeat it.
                columns, legend = _read_header(header, str(path))
                further = [n for n in range(len(header)) if n not in columns.values()]
                continue
            place = f"Row {number} of {path}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise ValueError(
                    f"{place} has {len(cells)} cells, but the header has {len(header)}. Put "
                    f"quotes around a cell that contains {separator!r}."
                )
            found = {name: _cell(cells[n]) for name, n in columns.items() if n < len(cells)}
            if with_others:
                filled = (n for n in further if n < len(cells) and cells[n])
                found["others"] = {unguarded(header[n]): unguarded(cells[n]) for n in filled}
            yield Row(place, legend=legend, has_decimal_comma=separator == ";", **found)
    except csv.Error as error:
        raise ValueError(
            f"Row {number + 1} of {path} is not valid CSV ({error}). Look for a stray quote."
        ) from None
