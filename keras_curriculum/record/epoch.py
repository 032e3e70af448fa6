"""One epoch of the record, and how observations become one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from keras_curriculum.aliases import Fields, Rows
from keras_curriculum.record import fields


@dataclass
class Epoch:
    """Arrays with one value per example, and what else is known about the epoch.

    Attributes:
        arrays: The recorded fields; see `fields.py`.
        fit_epoch: Its number as `fit` counts it.
        task: The name of the task.
        by_inference: Whether all values come from inference, even those of trained rows.
        progress: The share of training that was done at its end, where that is known.
    """

    arrays: Mapping[str, np.ndarray]
    fit_epoch: int
    task: str
    by_inference: bool = False
    progress: float | None = None
    logs: dict[str, float] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]


class EpochBuilder:
    """Files observations under their rows. The first observation of a row counts.

    Args:
        lasting: The record's lasting fields so far, such as the labels.
    """

    def __init__(self, lasting: Mapping[str, np.ndarray]) -> None:
        self._lasting = lasting
        size = len(lasting["labels"])
        self._arrays = {"loss": fields.missing(size, "float32")}
        self.observed = np.zeros(size, bool)

    def add(self, rows: Rows, values: Fields) -> None:
        """Files `values[name][n]` under `rows[n]`. A NaN loss means that a row has no label."""
        positions = np.arange(len(rows), dtype="int32")
        first_position = np.where(self.observed, np.int32(-1), np.int32(len(rows)))
        np.minimum.at(first_position, rows, positions)
        is_new = first_position.take(rows) == positions
        self.observed[rows] = True
        is_filed = is_new & ~np.isnan(values["loss"])
        # A slice is far faster than an index, and most epochs file every observation.
        chosen = slice(None) if is_filed.all() else np.flatnonzero(is_filed)
        filed_rows = rows[chosen]
        for name, column in values.items():
            self._array(fields.stored_name(name), column)[filed_rows] = column[chosen]

    def _array(self, name: str, like: np.ndarray) -> np.ndarray:
        if name not in self._arrays:
            dtype = "float32" if like.dtype.kind == "f" else "int32"
            known = self._lasting.get(name)
            is_new = known is None
            self._arrays[name] = (
                fields.missing(len(self.observed), dtype) if is_new else np.array(known, dtype)
            )
        return self._arrays[name]

    def build(
        self,
        counts: np.ndarray,
        fit_epoch: int,
        task: str,
        *,
        by_inference: bool = False,
        inferred: np.ndarray | None = None,
    ) -> Epoch:
        """The finished epoch.

        Args:
            counts: How often each example was trained on.
            inferred: Where the values come from inference, if `counts` alone does not tell.
        """
        arrays = {"counts": counts}
        for name, array in self._arrays.items():
            if name not in self._lasting or not np.array_equal(array, self._lasting[name]):
                arrays[name] = array
        if inferred is not None and not np.array_equal(inferred, counts == 0):
            arrays["inferred"] = inferred
        stored = {name: fields.as_stored(name, array) for name, array in arrays.items()}
        return Epoch(stored, fit_epoch, task, by_inference)
