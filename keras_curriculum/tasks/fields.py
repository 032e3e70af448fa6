"""How a value that is measured for each example is kept."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Field:
    """One named value of the record.

    Attributes:
        dtype: "float32", "float16", or "int32", which is stored in two bytes where that fits.
        shape: Of one example's value. None is a size that depends on the model.
        running: None keeps every epoch. Otherwise one value is kept for the whole run, and this
            makes it from the value so far, the new one, and the number of the epoch. It gets only
            the examples that the epoch observed.
        unseen: The value until an example is observed; by default NaN, or -1 for whole numbers.
    """

    dtype: str = "float32"
    shape: tuple[int | None, ...] = ()
    running: Callable[[np.ndarray, np.ndarray, int], np.ndarray] | None = None
    unseen: float | None = None

    def admits(self, shape: tuple[int, ...]) -> bool:
        sizes = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(own in (None, size) for own, size in sizes)

    def blank(self, *shape: int) -> np.ndarray:
        unseen = -1 if self.dtype == "int32" else np.nan
        return np.full(shape, unseen if self.unseen is None else self.unseen, self.dtype)


def latest(so_far: np.ndarray, new: np.ndarray, epoch: int) -> np.ndarray:
    return new


NUMBER, WHOLE_NUMBER = Field("float32"), Field("int32")

OF_EVERY_TASK = {
    "loss": NUMBER,
    "weight": Field("float16"),  # Three digits of the plan's weight are plenty.
    "sample_weights": Field(running=latest, unseen=1),
}
