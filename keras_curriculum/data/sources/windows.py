"""Following a plan with a reader that only moves forward, and holds one window of rows."""

from collections.abc import Iterator

import keras
import numpy as np

from keras_curriculum.aliases import Nest, Rows

WINDOW_BYTES = 48 * 2**20
_MAX_SWEEPS = 4


def sweeps(places: np.ndarray, window: int) -> Iterator[slice]:
    """A plan that repeats rows is read in several sweeps, so that the repeats stay apart."""
    length = len(places)
    if length > window:
        repeats = round(length / np.count_nonzero(np.bincount(places)))
        length = -(-length // min(_MAX_SWEEPS, repeats))
    return (slice(start, start + length) for start in range(0, len(places), max(1, length)))


def arrange_in_windows(places: np.ndarray, window: int) -> np.ndarray:
    """Orders a plan so that each window follows the one before it in `places`.

    Within a window the plan keeps its own order.
    """
    parts = []
    for sweep in sweeps(places, window):
        by_place = sweep.start + np.argsort(places[sweep], kind="stable")
        parts += [np.sort(by_place[n : n + window]) for n in range(0, len(by_place), window)]
    return np.concatenate(parts)


class Window:
    """Arrays for some planned rows, which are filled in as the reader passes them."""

    def __init__(self, columns: Nest, planned: Rows) -> None:
        self._columns = columns
        self._order = np.argsort(planned, kind="stable")
        self.wanted = planned[self._order]
        self._leaves = [
            np.empty(len(planned), object)
            if column.varies
            else _aligned((len(planned), *column.shape), column.dtype)
            for column in keras.tree.flatten(columns)
        ]

    def fill(self, first_row: int, leaves: list[np.ndarray]) -> None:
        """Takes what is wanted from consecutive rows of the source."""
        size = len(leaves[0])
        begin, end = np.searchsorted(self.wanted, [first_row, first_row + size])
        offsets = self.wanted[begin:end] - first_row
        is_whole = len(offsets) == size and bool((offsets == np.arange(size)).all())
        for own, leaf in zip(self._leaves, leaves, strict=True):
            own[self._order[begin:end]] = leaf if is_whole else leaf[offsets]

    def block(self) -> Nest:
        return keras.tree.pack_sequence_as(self._columns, self._leaves)


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that begins at a multiple of 64 bytes, so that TensorFlow need not copy it."""
    if dtype.kind == "O":
        return np.empty(shape, dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.empty(size + 64, "uint8")
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
