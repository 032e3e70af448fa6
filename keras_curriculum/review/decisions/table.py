"""The rows of a decisions file or DataFrame, however a spreadsheet has saved them."""

import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from keras_curriculum.files import PathLike

DecisionsLike: TypeAlias = PathLike | pd.DataFrame

# A spreadsheet runs a cell that begins with one of these signs as a formula, so we put an
# apostrophe first. Text that has such apostrophes of its own gets one too, so that it comes back.
FORMULA = r"^'*(?:\s*[=+\-@]|[\t\r])"
_COLUMNS = ("id", "decision", "label", "position", "fingerprint")


def guarded(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and re.match(FORMULA, text) else text


def short_fingerprint(fingerprint: str) -> str:
    """How a file names its data. The letters keep a spreadsheet from taking it for a number."""
    return f"data-{fingerprint[-12:].lower()}" if fingerprint else ""


@dataclass(frozen=True)
class Row:
    """One row's cells. An empty one is ""; only a DataFrame has cells that are not text.

    Attributes:
        place: Where a person finds the row, such as "Row 7 of decisions.csv".
        has_decimal_comma: Whether it is from a file with semicolons, where 1,234 is below 2.
    """

    place: str
    id: Any = ""
    decision: Any = ""
    label: Any = ""
    position: Any = ""
    fingerprint: Any = ""
    has_decimal_comma: bool = False

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.place} (id {self.id!r}) {problem}")


def read_rows(decisions: DecisionsLike) -> list[Row]:
    """The rows that have a decision or a label."""
    if isinstance(decisions, pd.DataFrame):
        rows = _rows_of_frame(decisions)
    elif isinstance(decisions, str | os.PathLike):
        rows = _rows_of_file(Path(decisions))
    else:
        raise ValueError(
            "`decisions` must be the path of a CSV file, or a DataFrame indexed by id. "
            f"Received: a {type(decisions).__name__}"
        )
    return [row for row in rows if str(row.decision).strip() or str(row.label).strip()]


def decided_ids(path: Path) -> set[str]:
    """The ids that a file has decisions about; none if it is no decisions file."""
    try:
        return {row.id for row in _rows_of_file(path) if row.decision.strip()}
    except ValueError:
        return set()


def _tidy(header: Any) -> list[str]:
    return [str(name).lstrip("\ufeff").strip().lower() for name in header]


def _find_columns(header: list[str], where: str) -> dict[str, int]:
    for name in _COLUMNS:
        if header.count(name) > 1:
            raise ValueError(f"{where} has several columns named `{name}`. Keep one.")
    return {name: header.index(name) for name in _COLUMNS if name in header}


def _rows_of_frame(frame: pd.DataFrame) -> Iterator[Row]:
    columns = _find_columns(_tidy(frame.columns), "`decisions`")
    if "decision" not in columns and len(frame):
        raise ValueError(
            "`decisions` needs a column `decision`, with keep, relabel or drop. "
            f"Received the columns {list(frame.columns)}"
        )
    cells = {"id": frame.index.tolist()}
    if origin := frame.attrs.get("fingerprint"):  # Left there by `label_issues`.
        cells["fingerprint"] = [short_fingerprint(origin)] * len(frame)
    cells |= {name: frame.iloc[:, column].tolist() for name, column in columns.items()}
    for number, values in enumerate(zip(*cells.values(), strict=True)):
        found = {name: _cell(value) for name, value in zip(cells, values, strict=True)}
        yield Row(f"Row {number} of `decisions`", **found)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return unguarded(value)
    return "" if pd.isna(value) is True else value


def _rows_of_file(path: Path) -> Iterator[Row]:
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
            if {"id", "decision"} <= set(_tidy(line.replace('"', "").split(separator))):
                table = csv.reader(chain([line], lines), delimiter=separator, strict=True)
                return _rows_of_table(table, number, path)
    raise ValueError(
        f"{path} has no header with the columns `id` and `decision`. From a spreadsheet, save it "
        'as "CSV UTF-8".'
    )


def _rows_of_table(table: Any, number: int, path: Path) -> Iterator[Row]:
    """`table` is a CSV reader that begins with the header, which is row `number` of the file."""
    separator = table.dialect.delimiter
    try:
        header = _tidy(next(table))
        columns = _find_columns(header, str(path))
        for cells in table:
            number += 1
            place = f"Row {number} of {path}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise ValueError(
                    f"{place} has {len(cells)} cells, but the header has {len(header)}. Put "
                    f"quotes around a cell that contains {separator!r}."
                )
            if _tidy(cells) != header:  # Files that were joined repeat it.
                found = {name: _cell(cells[n]) for name, n in columns.items() if n < len(cells)}
                yield Row(place, has_decimal_comma=separator == ";", **found)
    except csv.Error as error:
        raise ValueError(
            f"Row {number + 1} of {path} is not valid CSV ({error}). Look for a stray quote."
        ) from None
