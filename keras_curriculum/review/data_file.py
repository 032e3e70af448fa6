"""The examples that the command line shows, from a file that the user names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Data


def read_data_file(
    path: Path, ids: pd.Index, columns: Sequence[str] | None, id_column: str | None
) -> Data:
    """The file's examples, in its own order or, with `id_column`, in that of `ids`."""
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r", allow_pickle=False)
    try:
        table = _read_table(path)
    except ValueError as error:
        raise ValueError(f"Could not read {path} as a UTF-8 table: {error}") from None
    wanted = [*(columns or []), *([id_column] if id_column else [])]
    if missing := [name for name in wanted if name not in table]:
        raise ValueError(f"{path} has no column {missing[0]!r}, only {list(table.columns)}.")
    if id_column:
        table = _in_order_of(ids, table, id_column, path)
    return table[list(columns)] if columns else table.drop(columns=id_column or [])


def _read_table(path: Path) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        with path.open(encoding="utf-8-sig") as file:
            separator = max(",;\t", key=file.readline().count)
        # As text, so that 007 and "NA" are shown as they were written.
        return pd.read_csv(path, sep=separator, dtype=str, na_filter=False, index_col=False)
    if suffix == ".jsonl":
        return pd.read_json(path, lines=True, dtype=False)
    if suffix == ".parquet":
        return pd.read_parquet(path)
    if suffix == ".txt":
        return pd.DataFrame({"text": path.read_text("utf-8-sig").removesuffix("\n").split("\n")})
    raise ValueError("its name must end in .csv, .tsv, .jsonl, .parquet, .txt or .npy.")


def _in_order_of(ids: pd.Index, table: pd.DataFrame, column: str, path: Path) -> pd.DataFrame:
    names = pd.Index(table[column]).astype(str)
    if names.has_duplicates:
        raise ValueError(
            f"The column {column!r} of {path} repeats {names[names.duplicated()][0]!r}."
        )
    places = names.get_indexer(ids.astype(str))
    if (places < 0).any():
        raise ValueError(
            f"The column {column!r} of {path} lacks {np.sum(places < 0)} of the record's ids, "
            f"such as {ids[places < 0][:3].tolist()}."
        )
    return table.iloc[places].set_axis(ids)
