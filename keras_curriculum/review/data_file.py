"""A table of examples in a file that the user names on the command line."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Data
from keras_curriculum.files import atomic_write
from keras_curriculum.review.decisions.cells import find_examples


def read_data_file(
    path: Path, ids: pd.Index, columns: Sequence[str] | None, id_column: str | None
) -> Data:
    """The file's examples, in its own order or, with `id_column`, in that of `ids`."""
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise ValueError(f"Could not read {path} as a NumPy array: {error}") from None
    table = read_table(path, [*(columns or []), *([id_column] if id_column else [])])
    if id_column:
        name = column_named(table, id_column, path)
        table = _in_order_of(ids, table, name, path)
        table = table if columns else table.drop(columns=name)
    return table[[column_named(table, name, path) for name in columns]] if columns else table


def column_named(table: pd.DataFrame, name: str, path: Path) -> str:
    alike = [column for column in table if _tidy(column) == _tidy(name)]
    if name not in alike and len(alike) != 1:
        raise ValueError(f"{path} has no column {name!r}, only {list(table.columns)}.")
    return name if name in alike else alike[0]


def _tidy(name: object) -> str:
    return str(name).strip().lower()


def read_table(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """A CSV file's cells stay text, so that 007 and "NA" remain as they were written.

    Args:
        wanted: Some of its columns, by which the header is found below a title.
    """
    suffix = path.suffix.lower()
    try:
        if suffix in (".csv", ".tsv"):
            return _read_separated(path, wanted)
        if suffix == ".jsonl":
            with path.open(encoding="utf-8-sig") as file:
                return pd.DataFrame([json.loads(row) for row in file if row.strip()], dtype=object)
        if suffix == ".parquet":
            return pd.read_parquet(path)
        if suffix == ".txt":
            lines = path.read_text("utf-8-sig").removesuffix("\n").split("\n")
            return pd.DataFrame({"text": lines})
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Could not read {path} as a UTF-8 table: {error}") from None
    raise ValueError(f"The name of {path} must end in .csv, .tsv, .jsonl, .parquet, .txt or .npy.")


def _read_separated(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    csv.field_size_limit(2**31 - 1)
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = file.readlines()
    filled = [n for n, line in enumerate(lines[:100]) if line.strip(",;| \t\r\n")]
    if not filled:
        raise ValueError("it is empty.")

    def separator_of(line: str) -> str:
        return max("\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|", key=line.count)

    def is_header(line: str) -> bool:
        names = map(_tidy, line.replace('"', "").split(separator_of(line)))
        return not line.lower().startswith("sep=") and set(map(_tidy, wanted)) <= set(names)

    start = next((n for n in filled if is_header(lines[n])), filled[0])
    dialect = {"delimiter": separator_of(lines[start]), "quoting": csv.QUOTE_MINIMAL}
    try:
        header, *rows = csv.reader(lines[start:], strict=True, **dialect)  # type: ignore[arg-type]
    except csv.Error:
        if dialect["delimiter"] != "\t":
            raise
        dialect["quoting"] = csv.QUOTE_NONE  # Most programs write tabs without quoting.
        header, *rows = csv.reader(lines[start:], **dialect)  # type: ignore[arg-type]
    for number, row in enumerate(rows, start + 2):
        if any(row[len(header) :]):
            raise ValueError(f"row {number} has {len(row)} cells, but the header {len(header)}.")
    # In a single column, a quoted empty cell is an example's empty text.
    rows = [r for r in rows if r != header and ("".join(r).strip() or len(r) == len(header) == 1)]
    cells = [row[: len(header)] + [""] * (len(header) - len(row)) for row in rows]
    table = pd.DataFrame(cells, columns=[name.strip() for name in header], dtype=object)
    table = table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]
    if table.columns.has_duplicates:
        raise ValueError(
            f"several columns are named {table.columns[table.columns.duplicated()][0]!r}."
        )
    table.attrs["separator"] = dialect["delimiter"]
    return table


def write_table(table: pd.DataFrame, path: Path) -> None:
    """In the format that the file's name asks for."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".jsonl", ".parquet"):
        raise ValueError(f"The name of {path} must end in .csv, .tsv, .jsonl or .parquet.")
    with atomic_write(path) as file:
        if suffix == ".parquet":
            table.to_parquet(file)
        elif suffix == ".jsonl":
            for row in table.to_dict("records"):  # NaN stands for a key that the line lacked.
                present = {name: value for name, value in row.items() if value == value}
                file.write(f"{json.dumps(present, ensure_ascii=False, default=str)}\n".encode())
        else:
            separator = "\t" if suffix == ".tsv" else table.attrs.get("separator", ",")
            table.to_csv(file, sep=separator, index=False)


def _in_order_of(ids: pd.Index, table: pd.DataFrame, column: str, path: Path) -> pd.DataFrame:
    found = pd.Series(find_examples(table[column].tolist(), ids))
    if (repeats := found.duplicated() & (found >= 0)).any():
        name = table[column].iloc[repeats.argmax()]
        raise ValueError(f"The column {column!r} of {path} repeats {name!r}.")
    places = np.full(len(ids), -1)
    places[found[found >= 0]] = found.index[found >= 0]
    if (places < 0).any():
        raise ValueError(
            f"The column {column!r} of {path} lacks {np.sum(places < 0)} of the record's ids, "
            f"such as {ids[places < 0][:3].tolist()}."
        )
    return table.iloc[places].set_axis(ids)
