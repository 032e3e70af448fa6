"""What a row's cells mean: its example, its class, its number."""

import difflib
import math
import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows
from keras_curriculum.review.decisions.table import Row

# pandas writes whole numbers as 12.0 in a column with gaps. In some countries 12.000 is 12000.
_WHOLE = re.compile(r"([+-]?\d+)(?:[.,]00?)?")
_DECIMAL = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
# What a spreadsheet makes of ids: long numbers are rounded, 007 is 7, and 3-4 is a date.
_NUMBER_OR_DATE = re.compile(
    r"[\d\s.,:/+%e-]+|\d+[-. /][a-z]{3}.*|[a-z]{3}[-. /]\d+", re.IGNORECASE
)


def whole_number(cell: Any) -> int | None:
    if isinstance(cell, str):
        match = _WHOLE.fullmatch(cell.strip())
        return int(match[1]) if match else None
    if isinstance(cell, float):  # Beyond 2**53 a float has lost digits.
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else None
    return int(cell) if isinstance(cell, int | np.integer) else None


def find_examples(rows: Sequence[Row], ids: pd.Index) -> Rows:
    """Each row's place among `ids`."""
    cells = [row.id for row in rows]
    if ids.inferred_type == "integer":
        found = _look_up(ids, [whole_number(cell) for cell in cells])
    else:
        texts = [str(cell) for cell in cells]
        found = np.full(len(rows), -1)
        for spelled in _spellings(ids):
            for wanted in (texts, [text.strip() for text in texts]):
                found = np.where(found < 0, _look_up(spelled, wanted), found)
        if (found < 0).any():  # macOS and Windows spell é with different code points.
            composed = _spellings(ids)[0].str.normalize("NFC")
            wanted = [normalize("NFC", text.strip()) for text in texts]
            found = (
                np.where(found < 0, _look_up(composed, wanted), found)
                if composed.is_unique
                else found
            )
    if (unknown := np.flatnonzero(found < 0)).size:
        raise _unknown_id(rows[unknown[0]], len(unknown) - 1, ids)
    return found


def _spellings(ids: pd.Index) -> list[pd.Index]:
    """The ids as text. pandas writes a date with or without its time of day."""
    return [ids] if ids.inferred_type == "string" else [ids.astype(str), ids.map(str)]


def _look_up(ids: pd.Index, wanted: list[Any]) -> Rows:
    """Looks up one at a time, since in an array large integers may turn into floats."""
    return np.array([ids.get_loc(value) if value in ids else -1 for value in wanted], "int64")


def _unknown_id(row: Row, num_others: int, ids: pd.Index) -> ValueError:
    text = str(row.id).strip()
    problem = f"names no example of this data, whose ids begin {ids[:3].tolist()}."
    if num_others:
        problem += f" Nor do {num_others} more rows."
    is_intact = ids.inferred_type == "integer" and whole_number(row.id) is not None
    if "\ufffd" in text:
        return row.error(f'{problem} The file is not UTF-8; save it as "CSV UTF-8".')
    if _NUMBER_OR_DATE.fullmatch(text) and not (is_intact and len(text) <= 15):
        return row.error(
            f"{problem} A spreadsheet may have changed the id into a number or a date. Import "
            "the exported file again with the id column as text."
        )
    return row.error(f"{problem} Pass the data and the `ids` that were reviewed.")


def _as_digits(cell: Any) -> str:
    text = str(cell).strip().replace("\N{MINUS SIGN}", "-")
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def is_number(cell: Any) -> bool:
    return bool(_DECIMAL.fullmatch(_as_digits(cell)))


def read_number(row: Row) -> float:
    """The row's label as a finite number."""
    text = _as_digits(row.label)
    grouped = _MAYBE_THOUSANDS.fullmatch(text)
    if grouped and (grouped[1] == ",") != row.has_decimal_comma and isinstance(row.label, str):
        raise row.error(
            f"has the label {text!r}, which may have a thousands separator. Write it without "
            "one, or with a fourth decimal."
        )
    number = float(text.replace(",", ".")) if is_number(text) else math.nan
    if not math.isfinite(number):
        raise row.error(f"has the label {row.label!r}, but a plain number is needed.")
    return number


def looks_like_another_number(names: Sequence[str]) -> bool:
    """Whether a bare number could mean either a name or a place in the list, as in 1 to 5 stars."""
    return any(whole_number(name) not in (None, place) for place, name in enumerate(names))


def _loose(name: str) -> str:
    return normalize("NFC", name.strip().casefold())


class Names:
    """Finds classes or tags by name or by number. "#2" is always the number."""

    def __init__(self, noun: str, names: Sequence[str] | None, count: int | None) -> None:
        self._noun = noun
        self._names = [str(name) for name in ([] if names is None else names)]
        self._count = count or len(self._names) or None
        self._is_ambiguous = looks_like_another_number(self._names)
        self._exactly: dict[str, list[int]] = {}
        self._loosely: dict[str, list[int]] = {}
        for number, name in enumerate(self._names):
            self._exactly.setdefault(name, []).append(number)
            self._loosely.setdefault(_loose(name), []).append(number)

    def _named(self, cell: Any) -> list[int]:
        text = str(whole_number(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        return self._exactly.get(text) or self._loosely.get(_loose(text), [])

    def find(self, row: Row, cell: Any) -> int:
        text, named = str(cell).strip(), self._named(cell)
        is_marked = text.startswith("#")
        number = whole_number(text[1:] if is_marked else cell)
        is_valid = number is not None and 0 <= number < (self._count or math.inf)
        # In a DataFrame, a number may be from `label_issues`, or a name that pandas has parsed.
        if len(named) == 1 and (isinstance(cell, str) or not is_valid or named == [number]):
            return named[0]
        if len(named) > 1:
            raise row.error(f"has the {self._noun} {cell!r}, a name shared by {named}. Use one.")
        if number is None or not is_valid:
            raise row.error(f"has the unknown {self._noun} {cell!r}. {self._advice(text)}")
        if self._is_ambiguous and not is_marked:
            raise row.error(
                f"has the {self._noun} {cell!r}, which could be a name or a number, as the names "
                f"begin {self._names[:3]}. Give a name as text, or the number as '#{number}'."
            )
        return number

    def _advice(self, text: str) -> str:
        numbers = f"a number from 0 to {self._count - 1}" if self._count else "a number from 0"
        if "\ufffd" in text:
            return 'The file is not UTF-8; save it as "CSV UTF-8".'
        if not self._names:
            return f"Give {numbers}, or pass `class_names` so that names can be read."
        closest = difflib.get_close_matches(text, self._names, cutoff=0)
        return f"Give {numbers}, or a name such as {closest}."
