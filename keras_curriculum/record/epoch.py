"""One epoch of the record, and how observations become one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from keras_curriculum.aliases import Fields, Rows
from keras_curriculum.tasks import Task, fields


@dataclass
class Epoch:
    """Arrays with one value per example, and what else is known about the epoch.

    Attributes:
        arrays: The recorded fields; a running one only if this epoch changed it.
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


def compact(values: np.ndarray) -> np.ndarray:
    """Whole numbers in two bytes where they fit. Signed, so that differences do not wrap."""
    return values.astype("int16" if values.max(initial=0) < 2**15 else "int32")


class EpochBuilder:
    """Files observations under their rows. The first observation of a row counts.

    Args:
        number: The epoch's place in the record.
        so_far: The record's running fields.
    """

    def __init__(
        self, task: Task, size: int, number: int, so_far: Mapping[str, np.ndarray]
    ) -> None:
        self._task, self._number, self._so_far = task, number, so_far
        self._declared = {**fields.OF_EVERY_TASK, **task.fields}
        self._arrays = {"loss": self._declared["loss"].blank(size)}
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
            array, new = self._array(name, column.shape[1:]), column[chosen]
            merge = self._declared[name].running
            array[filed_rows] = merge(array[filed_rows], new, self._number) if merge else new

    def _array(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in self._arrays:
            field = self._declared.get(name)
            if field is None or not field.admits(shape):
                raise ValueError(
                    f"The task {self._task.name!r} measured {name!r} with the shape {shape}. "
                    "Declare it so in the task's `fields`."
                )
            self._arrays[name] = field.blank(len(self.observed), *shape)
            if name in self._so_far and self._so_far[name].shape[1:] == shape:
                self._arrays[name][:] = self._so_far[name]
        return self._arrays[name]

    def build(
        self,
        counts: np.ndarray,
        fit_epoch: int,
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
            if name not in self._so_far or not np.array_equal(array, self._so_far[name]):
                arrays[name] = array
        if inferred is not None and not np.array_equal(inferred, counts == 0):
            arrays["inferred"] = inferred
        stored = {name: compact(a) if a.dtype.kind == "i" else a for name, a in arrays.items()}
        return Epoch(stored, fit_epoch, self._task.name, by_inference)
