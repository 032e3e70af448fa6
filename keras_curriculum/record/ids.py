"""Users' names for examples, and joining per-example values to them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows
from keras_curriculum.host import on_host

_PLAIN_KINDS = ("integer", "string")
_FROM_PANDAS = "If they come from a pandas index, call `reset_index(drop=True)` or pass `ids=`."


def make_index(ids: Iterable[Any] | None, num_examples: int) -> pd.Index:
    """Checks `ids`: one distinct name per example. `None` means row numbers."""
    if ids is None:
        return pd.RangeIndex(num_examples, name="id")
    values = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    if len(values) != num_examples:
        raise ValueError(
            f"`ids` must name each of the {num_examples} examples once. Received: {len(values)} ids"
        )
    index = pd.Index(values, name="id", tupleize_cols=False)
    if index.inferred_type not in _PLAIN_KINDS and not _survives_as_text(index):
        for value in values:
            if not isinstance(value, str | bytes | os.PathLike):
                raise ValueError(
                    "`ids` must be all strings, all numbers or all times, with none missing. "
                    f"{_FROM_PANDAS} Received an id of type {type(value).__name__}: {value!r}"
                )
        index = pd.Index([os.fsdecode(value) for value in values], name="id")
    if index.has_duplicates:
        repeated = index[index.duplicated()]
        raise ValueError(
            f"`ids` must be unique, but {len(repeated)} repeat an earlier one, such as "
            f"{repeated[:3].tolist()}. Make them distinct. {_FROM_PANDAS}"
        )
    return index


def to_stored(index: pd.Index) -> tuple[list[Any], str | None]:
    """The ids as JSON values, and the dtype that restores them if they are floats or times."""
    if index.inferred_type in _PLAIN_KINDS:
        return index.tolist(), None
    return index.astype(str).tolist(), str(index.dtype)


def from_stored(values: list[Any], dtype: str | None) -> Any:
    return values if dtype is None else pd.Index(values).astype(dtype)


def _survives_as_text(index: pd.Index) -> bool:
    if index.dtype == object or index.hasnans:
        return False
    try:
        return bool(from_stored(*to_stored(index)).equals(index))
    except (TypeError, ValueError):
        return False


class Marks(NamedTuple):
    """What each example is known by, wherever it moves.

    Attributes:
        inputs: The `int64` fingerprint of its input. All are 0 if the inputs vary at random.
        targets: 16 bits of that of its targets, before any correction.
    """

    inputs: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True)
class Identity:
    """Which examples a record is about.

    Attributes:
        fingerprint: A digest of the content of the user's whole data.
        source: The identity of that whole, if these examples are only the `source_rows` of it.
        other_fingerprint: Gives another digest by which stored files may know the same data.
        marks: Those of the whole data's rows. A part has them in its `source`.
    """

    ids: pd.Index
    fingerprint: str = ""
    source: "Identity | None" = None
    source_rows: Rows | None = None
    other_fingerprint: Callable[[], str] | None = field(default=None, repr=False)
    marks: Marks | None = field(default=None, repr=False)

    def subset(self, rows: Rows) -> "Identity":
        ids = self.ids.take(rows)
        return Identity(ids, self.fingerprint, self, rows, self.other_fingerprint)

    @property
    def is_positional(self) -> bool:
        """Whether the ids are row numbers in the user's data."""
        return isinstance((self.source or self).ids, pd.RangeIndex)

    def in_whole(self, rows: Any) -> Any:
        """These examples' rows as the user's whole data counts them."""
        return rows if self.source_rows is None else self.source_rows[rows]

    @property
    def source_size(self) -> int:
        return len((self.source or self).ids)

    @property
    def omitted_ids(self) -> pd.Index:
        """The examples of the user's data that were dropped or held out."""
        return self.source.ids.delete(self.source_rows) if self.source else self.ids[:0]

    def has_content(self, fingerprint: str) -> bool:
        """Whether a stored fingerprint is of this data."""
        older = self.other_fingerprint
        return fingerprint == self.fingerprint or (older is not None and fingerprint == older())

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
            array = np.asarray(on_host(values), dtype="float64")
        except (TypeError, ValueError) as error:
            raise ValueError(f"`{name}` must hold one number per example: {error}") from None
        if self.source and array.shape == (self.source_size,):
            return array[self.source_rows]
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
        has_our_size = len(series) in (len(self.ids), self.source_size)
        if has_our_size:
            self._refuse_mixed_numbering(series, positions, name)
        origin = series.attrs.get("fingerprint")
        is_ours = has_our_size if origin is None else self.has_content(origin)
        if self.is_positional and not is_ours:
            raise ValueError(
                f"`{name}` has {len(series)} values from other data than these {len(self.ids)} "
                "examples, and row numbers cannot join the two. Pass the same `ids` to both, or "
                f"pass `{name}.to_numpy()` if the rows do correspond."
            )
        return series.to_numpy("float64", na_value=np.nan)[positions]

    def _refuse_mixed_numbering(self, series: pd.Series, positions: np.ndarray, name: str) -> None:
        """A shuffled table's index holds the same integers as row numbers, for other examples."""
        is_mixed = series.attrs.get("given_ids" if self.is_positional else "fingerprint")
        if is_mixed and (np.diff(positions) < 0).any():
            raise ValueError(
                f"Cannot join `{name}` to these examples: one side has row numbers, and the other "
                "integer ids in another order, such as a shuffled pandas index. Pass the same "
                f"`ids` to both, or pass `{name}.to_numpy()` if the rows do correspond."
            )
