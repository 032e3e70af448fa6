"""Users' names for examples, and joining per-example values to them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


def make_index(ids: Iterable[Any] | None, num_examples: int) -> pd.Index:
    """Checks `ids`: one distinct string or integer per example. `None` means row numbers."""
    if ids is None:
        return pd.RangeIndex(num_examples, name="id")
    values = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    if len(values) != num_examples:
        raise ValueError(
            f"`ids` must name each of the {num_examples} examples once. Received: {len(values)} ids"
        )
    index = pd.Index(values, name="id", tupleize_cols=False)
    if index.inferred_type not in ("integer", "string"):
        for value in values:
            if not isinstance(value, str | bytes | os.PathLike):
                raise ValueError(
                    "`ids` must be all strings or all integers; convert them with `str`. "
                    f"Received an id of type {type(value).__name__}: {value!r}"
                )
        index = pd.Index([os.fsdecode(value) for value in values], name="id")
    if index.has_duplicates:
        repeated = index[index.duplicated()]
        raise ValueError(
            f"`ids` must be unique, but {len(repeated)} repeat an earlier one, such as "
            f"{repeated[:3].tolist()}. Make them distinct. If they come from a pandas index, call "
            "`reset_index(drop=True)` on the data."
        )
    return index


@dataclass(frozen=True)
class Identity:
    """Which examples a record is about. `fingerprint` is a digest of their content."""

    ids: pd.Index
    fingerprint: str = ""

    @property
    def is_positional(self) -> bool:
        return isinstance(self.ids, pd.RangeIndex)

    def tag(self, table: Any) -> Any:
        """Marks a Series or DataFrame, since row numbers alone do not say which data it is from."""
        if not self.is_positional:
            table.attrs["given_ids"] = True
        elif self.fingerprint:
            table.attrs["fingerprint"] = self.fingerprint
        return table

    def series(self, values: np.ndarray, name: str) -> pd.Series:
        return self.tag(pd.Series(values, index=self.ids, name=name))

    def align(self, values: Any, name: str) -> np.ndarray:
        """Returns one number per example, in row order. A Series or dict is joined by id."""
        if isinstance(values, dict):
            values = pd.Series(values)
        if isinstance(values, pd.Series):
            values = self._join(values, name)
        try:
            array = np.asarray(values, dtype="float64")
        except (TypeError, ValueError) as error:
            raise ValueError(f"`{name}` must hold one number per example: {error}") from None
        if array.shape != (len(self.ids),):
            raise ValueError(
                f"`{name}` must hold one number for each of the {len(self.ids)} examples, or be a "
                f"pandas Series indexed by id. Received: shape {array.shape}"
            )
        return array

    def _join(self, series: pd.Series, name: str) -> np.ndarray:
        if series.index.has_duplicates:
            raise ValueError(
                f"`{name}` repeats {series.index.duplicated().sum()} ids. Keep one value per id."
            )
        positions = series.index.get_indexer(self.ids)
        missing = self.ids[positions < 0]
        if len(missing):
            raise ValueError(
                f"`{name}` has {len(series)} values, but none for {len(missing)} of the "
                f"{len(self.ids)} examples, such as {missing[:3].tolist()} (its own ids begin "
                f"{series.index[:3].tolist()}). Compute it on this data, with the same `ids`."
            )
        self._refuse_mixed_numbering(series, positions, name)
        origin = series.attrs.get("fingerprint", self.fingerprint)
        if self.is_positional and (len(series) != len(self.ids) or origin != self.fingerprint):
            raise ValueError(
                f"`{name}` has {len(series)} values from other data than these {len(self.ids)} "
                "examples, and row numbers cannot join the two. Pass the same `ids` to both, or "
                f"pass `{name}.to_numpy()` if the rows do correspond."
            )
        return series.to_numpy("float64", na_value=np.nan)[positions]

    def _refuse_mixed_numbering(self, series: pd.Series, positions: np.ndarray, name: str) -> None:
        """A shuffled table's index holds the same integers as row numbers, for other examples."""
        is_mixed = series.attrs.get("given_ids" if self.is_positional else "fingerprint")
        if is_mixed and len(series) == len(self.ids) and (np.diff(positions) < 0).any():
            raise ValueError(
                f"Cannot join `{name}` to these examples: one side has row numbers, and the other "
                "integer ids in another order, such as a shuffled pandas index. Pass the same "
                f"`ids` to both, or pass `{name}.to_numpy()` if the rows do correspond."
            )
