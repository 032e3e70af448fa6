"""What one pass over all the examples finds out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from keras_curriculum.aliases import Batch
from keras_curriculum.data import fingerprints
from keras_curriculum.data.batches import count_rows, leaves_of
from keras_curriculum.data.fingerprints.stored import StoredValues
from keras_curriculum.record.ids import Marks


@dataclass(frozen=True)
class Survey:
    """The fingerprints of all rows, in two parts, each as rows of two `int32`.

    Attributes:
        short: Each row's short fingerprint.
        digest: One name for the whole content, sample weights included.
        has_wide_integers: Whether JAX or PyTorch may change a value on its way into the step.
        nan_rows: The rows with a NaN among its inputs.
    """

    inputs: np.ndarray
    targets: np.ndarray
    short: np.ndarray
    digest: str
    has_wide_integers: bool
    nan_rows: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """Each row's whole fingerprint, as the step computes it."""
        return fingerprints.joined(self.inputs + self.targets)

    @property
    def marks(self) -> Marks:
        return Marks(fingerprints.joined(self.inputs), (self.targets[:, 0] >> 16).astype("uint16"))


def survey(blocks: Iterable[Batch]) -> Survey:
    """Reads blocks of NumPy arrays. A part that is None is passed over."""
    # Small arrays kept between large blocks would stop the blocks' memory from being reused.
    found, short = [bytearray(), bytearray(), bytearray()], bytearray()
    has_wide_integers, nan_rows, start = False, [np.zeros(0, "int64")], 0
    for block in blocks:
        x, y, *rest = (*block, None) if isinstance(block, tuple) else (block, None)
        size = count_rows(block)
        x_numbers, y_numbers = (list(map(fingerprints.as_numbers, leaves_of(p))) for p in (x, y))
        parts = (x_numbers, None), (None, y_numbers), (rest, None)
        for halves, part in zip(found, parts, strict=True):
            is_absent = not leaves_of(part)
            new = np.zeros((size, 2), "int32") if is_absent else fingerprints.halves_of(*part)
            halves.extend(new.tobytes())
        if x_numbers or y_numbers:
            short.extend(fingerprints.halves_of(x_numbers, y_numbers, short=True).tobytes())
        has_wide_integers |= any(map(fingerprints.has_wide_integers, leaves_of((x, y))))
        nan_rows += [start + rows for rows in map(_rows_with_nan, x_numbers) if len(rows)]
        start += size
    inputs, targets, others = (np.frombuffer(part, "int32").reshape(-1, 2) for part in found)
    digest = fingerprints.digest([inputs, targets, others])
    return Survey(
        inputs,
        targets,
        np.frombuffer(short, "int32"),
        digest,
        has_wide_integers,
        np.unique(np.concatenate(nan_rows)),
    )


def _rows_with_nan(leaf: np.ndarray | StoredValues) -> np.ndarray:
    if isinstance(leaf, StoredValues):
        return leaf.rows[_rows_with_nan(leaf.values)]
    if leaf.dtype.kind != "f" or not np.isnan(leaf.max(initial=0)):
        return np.zeros(0, "int64")
    return np.flatnonzero(np.isnan(leaf).reshape(len(leaf), -1).any(axis=1))
