"""What a row's cells mean: its example, its class, its number."""

import difflib
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows
from keras_curriculum.review.decisions.keys import id_checksum
from keras_curriculum.review.decisions.table import Row

# pandas writes whole numbers as 12.0 in a column with gaps. In some countries 12.000 is 12000.
WHOLE_NUMBER = r"([+-]?\d+)(?:[.,]00?)?"
DECIMAL = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
MAYBE_THOUSANDS = r"[+-]?[1-9]\d{0,2}([.,])\d{3}"
# What a spreadsheet makes of text: long numbers are rounded, 007 is 7, and 3-4 is a date.
NUMBER_OR_DATE = re.compile(r"[\d\s.,:/+%e-]+|\d+[-. /][a-z]{3}.*|[a-z]{3}[-. /]\d+", re.IGNORECASE)


def whole_number(cell: Any) -> int | None:
    if isinstance(cell, str):
        match = re.fullmatch(WHOLE_NUMBER, cell.strip())
        return int(match[1]) if match else None
    if isinstance(cell, float):  # Beyond 2**53 a float has lost digits.
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else None
    return int(cell) if isinstance(cell, int | np.integer) else None


def _composed(text: str) -> str:
    """macOS and Windows spell é with different code points."""
    return normalize("NFC", text.strip())


def _end_of_path(text: str) -> str:
    """An image's class folder and name, which stay when the folder is moved."""
    return "/".join(re.split(r"[/\\]", _composed(text))[-2:])


def find_examples(cells: Sequence[Any], ids: pd.Index, may_have_moved: bool = False) -> Rows:
    """Each cell's place among `ids`, or -1. A path may be spelled in another way."""
    if ids.inferred_type == "integer":
        return _look_up(ids, [whole_number(cell) for cell in cells])
    # pandas writes a date with or without its time of day.
    spellings = [ids] if ids.inferred_type == "string" else [ids.astype(str), ids.map(str)]
    texts, found = np.array([str(cell) for cell in cells], object), np.full(len(cells), -1)
    tidyings: list[Callable[[str], str]] = [str, _composed]
    if any("/" in text or "\\" in text for text in texts):
        tidyings.append(_end_of_path if may_have_moved else os.path.abspath)
    for tidy in tidyings:
        for spelled in spellings:
            if (unknown := found < 0).any():
                known = spelled if tidy is str else spelled.map(tidy)
                found[unknown] = _look_up(known, [tidy(text) for text in texts[unknown]])
    return found


def _look_up(ids: pd.Index, wanted: list[Any]) -> Rows:
    """Looks up one at a time, since in an array large integers may turn into floats."""
    places = (ids.get_loc(value) if value in ids else -1 for value in wanted)
    return np.array([n if isinstance(n, int | np.integer) else -1 for n in places], "int64")


def unknown_id(row: Row, num_others: int, ids: pd.Index) -> ValueError:
    text = str(row.id).strip()
    problem = f"names no example of this data, whose ids begin {ids[:3].tolist()}."
    if num_others:
        problem += f" Nor do {num_others} more rows."
    is_intact = ids.inferred_type == "integer" and whole_number(row.id) is not None
    if "\ufffd" in text:
        return row.error(f'{problem} The file is not UTF-8; save it as "CSV UTF-8".')
    if NUMBER_OR_DATE.fullmatch(text) and not (is_intact and len(text) <= 15):
        return row.error(
            f"{problem} A spreadsheet may have changed the id into a number or a date. Import "
            "the exported file again with the id column as text."
        )
    return row.error(f"{problem} Pass the data and the `ids` that were reviewed.")


def _as_digits(cell: Any) -> str:
    text = str(cell).strip().replace("\N{MINUS SIGN}", "-")
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def as_number(cell: Any) -> float:
    """NaN if it is none."""
    text = _as_digits(cell)
    return float(text.replace(",", ".")) if re.fullmatch(DECIMAL, text) else math.nan


def answer_checksum(word: Any, label: Any) -> str:
    """The same however a spreadsheet spells them."""
    number = as_number(label)
    text = math.floor(1000 * number + 0.5) if abs(number) < 1e12 else _composed(str(label))
    return id_checksum(f"{str(word).strip()} {text}".lower())[:4]


def read_number(row: Row, cell: Any) -> float:
    grouped = re.fullmatch(MAYBE_THOUSANDS, _as_digits(cell))
    if grouped and (grouped[1] == ",") != row.has_decimal_comma and isinstance(cell, str):
        raise row.error(
            f"has the label {cell!r}, which may have a thousands separator. Write it without "
            "one, or with a fourth decimal."
        )
    if not math.isfinite(number := as_number(cell)):
        raise row.error(f"has the label {cell!r}, but a plain number is needed.")
    return number


def looks_like_another_number(names: Sequence[str]) -> bool:
    """Whether a bare number could mean either a name or a place in the list, as in 1 to 5 stars."""
    return any(whole_number(name) not in (None, place) for place, name in enumerate(names))


class Names:
    """Finds classes or tags by name or by number. "#2" is always the number.

    Args:
        are_written: Whether the file is known to spell them by name. Then 1 is the name "01",
            as a spreadsheet has saved it.
    """

    def __init__(self, names: Sequence[str], count: int | None, are_written: bool = False) -> None:
        self.names, self._are_written = list(names), are_written
        self._count = count or len(names) or None
        self._is_ambiguous = looks_like_another_number(names)
        self._exactly: dict[str, list[int]] = {}
        self._loosely: dict[str | float, list[int]] = {}
        for number, name in enumerate(names):
            self._exactly.setdefault(name, []).append(number)
            self._loosely.setdefault(_composed(name).lower(), []).append(number)
            if are_written and math.isfinite(value := as_number(name)):
                self._loosely.setdefault(value, []).append(number)

    def named(self, cell: Any) -> list[int]:
        text = str(whole_number(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        loosely = self._loosely.get(_composed(text).lower()) or self._loosely.get(as_number(text))
        return self._exactly.get(text) or loosely or []

    def find(self, row: Row, cell: Any) -> int:
        text = str(cell).strip()
        is_marked = text.startswith("#")
        number = whole_number(text[1:] if is_marked else cell)
        is_valid = number is not None and 0 <= number < (self._count or math.inf)
        named = [] if is_marked and is_valid and self._are_written else self.named(cell)
        # In a DataFrame, a number may be from `label_issues`, or a name that pandas has parsed.
        is_name = isinstance(cell, str) or self._are_written or not is_valid or named == [number]
        if len(named) == 1 and is_name:
            return named[0]
        if len(named) > 1:
            raise row.error(f"has {cell!r}, a name shared by {named}. Write '#{named[0]}' for one.")
        if number is None or not is_valid:
            raise row.error(f"has the unknown class or tag {cell!r}. {self._advice(text)}")
        if self._is_ambiguous and not is_marked:
            raise row.error(
                f"has {cell!r}, which could be a name or a number, as the names begin "
                f"{self.names[:3]}. Give a name as text, or the number as '#{number}'."
            )
        return number

    def _advice(self, text: str) -> str:
        numbers = f"a number from 0 to {self._count - 1}" if self._count else "a number from 0"
        if "\ufffd" in text:
            return 'The file is not UTF-8; save it as "CSV UTF-8".'
        if not self.names:
            return f"Give {numbers}, or pass `class_names` so that names can be read."
        closest = difflib.get_close_matches(text, self.names, cutoff=0)
        return f"Give {numbers}, or a name such as {closest}."
