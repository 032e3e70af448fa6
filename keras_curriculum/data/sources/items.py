"""Anything with `len` and `[]` as a source: a `PyDataset`, or a TFDS `data_source`."""

import collections
import itertools
import random
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data import batches, fingerprints
from keras_curriculum.data.fingerprints.survey import survey
from keras_curriculum.data.labels import small_labels
from keras_curriculum.data.padding import as_objects
from keras_curriculum.data.sources import conversion, windows
from keras_curriculum.data.sources.base import (
    BLOCK_BYTES,
    Column,
    Source,
    bytes_per_row,
    columns_of,
    spaced_rows,
)

_RESHUFFLES = (
    "The data set gives other examples at the same index when it is read again, so a row number "
    "would name no example. Turn its own shuffling off (also in `on_epoch_end`), and move random "
    "changes to labels into `transform`. `Curriculum` shuffles for you; with `LossRecorder`, `fit` "
    "may keep the shuffling one if the recorder is given another that does not shuffle."
)
_PROBED_ROWS = 64
_NUM_WINDOWS, _LEAST_ITEMS_TO_MIX = 16, 32
_items_of_worker: Any = None


class Items(Source):
    """Each item is one example. All are read once at the start, to fingerprint them."""

    is_surveyed_as_read = False  # Inputs may be augmented at random.

    def __init__(self, items: Any, num_items: int) -> None:
        if not num_items:
            raise ValueError("`data` is empty. Expected at least one example.")
        self._items, self._num_items = items, num_items
        self._lock = threading.Lock()  # Users' readers are seldom safe across threads.
        first = self._as_rows(self._items[0])
        self.columns, self.bytes_per_example = columns_of(first), bytes_per_row(first)
        self._is_steady = self._find_steady_leaves(
            max(8, _PROBED_ROWS // batches.count_rows(first))
        )
        self._sizes: list[int] = []
        self._labels: list[Nest] = []
        self.survey = survey(self._first_pass())
        self._starts = np.cumsum([0, *self._sizes])
        self.num_examples = int(self._starts[-1])
        if sum(map(batches.count_rows, self._labels)) == self.num_examples:
            self.targets = batches.concatenate(self._labels)

    def _as_rows(self, item: Any) -> Nest:
        return batches.map_leaves(lambda leaf: leaf[None], _as_arrays(item))

    def _read(self, numbers: Iterable[int]) -> Iterator[Nest]:
        for number in numbers:
            with self._lock:
                item = self._items[number]
            yield self._as_rows(item)

    def _find_steady_leaves(self, num_probed: int) -> list[bool]:
        """Inputs may be augmented at random, but the labels must stay."""
        probed = spaced_rows(self._num_items, num_probed).tolist()
        before = [list(map(_content, keras.tree.flatten(item))) for item in self._read(probed)]
        self._between_epochs()
        after = [list(map(_content, keras.tree.flatten(item))) for item in self._read(probed)]
        is_steady = (np.array(before) == np.array(after)).all(axis=0).tolist()
        has_labels = isinstance(self.columns, tuple) and len(self.columns) > 1
        if not any(is_steady[len(keras.tree.flatten(self.columns[0])) if has_labels else 0 :]):
            raise ValueError(_RESHUFFLES)
        return is_steady

    def _between_epochs(self) -> None:
        """Lets the data set do what it would between two epochs of `fit`."""

    def _first_pass(self) -> Iterator[Nest]:
        """Notes sizes, shapes and labels, and yields the steady parts of all the examples."""
        waiting: list[Nest] = []
        for number, item in enumerate(self._read(range(self._num_items))):
            self._sizes.append(batches.count_rows(item))
            if waiting and columns_of(item) != columns_of(waiting[0]):
                yield self._noted(waiting)
            waiting.append(item)
            is_full = len(waiting) * self._sizes[-1] * self.bytes_per_example > BLOCK_BYTES
            if is_full or number == self._num_items - 1:
                yield self._noted(waiting)

    def _noted(self, waiting: list[Nest]) -> Nest:
        block = batches.concatenate(waiting)
        waiting.clear()
        self.columns = keras.tree.map_structure(_admitting, self.columns, block)
        if (labels := small_labels(block)) is not None:
            self._labels.append(labels)
        leaves = zip(keras.tree.flatten(block), self._is_steady, strict=True)
        return keras.tree.pack_sequence_as(block, [a if steady else None for a, steady in leaves])

    def _fitted(self, item: Nest) -> list[np.ndarray]:
        """The item's arrays as the columns have them."""
        leaves = []
        for leaf, column in zip(*map(keras.tree.flatten, (item, self.columns)), strict=True):
            if column.widened(leaf.shape[1:]) != column:
                raise ValueError(
                    f"An example has the shape {leaf.shape[1:]}, but all had {column.shape} when "
                    "they were first read. Move random changes of shape into `transform`."
                )
            leaf = leaf.astype(column.dtype, copy=False)
            leaves.append(as_objects(list(leaf)) if column.varies else leaf)
        return leaves

    def fetch(self, rows: Rows) -> Nest:
        items = [self._fitted(item) for item in self._read(rows.tolist())]
        leaves = [np.concatenate(parts) for parts in zip(*items, strict=True)]
        return keras.tree.pack_sequence_as(self.columns, leaves)


class Batches(Items):
    """A `PyDataset`, whose items are batches. One row costs a whole batch, so it reads windows."""

    def __init__(self, items: keras.utils.PyDataset) -> None:
        if not items.num_batches:
            raise ValueError(
                "A `PyDataset` must hold a fixed set of examples, so it must be neither empty nor "
                f"endless. Define its `__len__`. Received: num_batches={items.num_batches}"
            )
        self._label_digests: dict[int, str] = {}
        super().__init__(items, items.num_batches)
        self._window = max(*self._sizes, 2 * windows.WINDOW_BYTES // self.bytes_per_example)
        if self._window < self.num_examples:  # Training waits for the first, so keep it short.
            short = max(_LEAST_ITEMS_TO_MIX * max(self._sizes), self.num_examples // _NUM_WINDOWS)
            self._window = min(self._window, short)

    def _as_rows(self, item: Any) -> Nest:
        return _as_arrays(item)

    def _between_epochs(self) -> None:
        self._items.on_epoch_end()
        self._items.on_epoch_begin()

    def _read(self, numbers: Iterable[int]) -> Iterator[Nest]:
        workers = getattr(self._items, "workers", 1)
        if workers <= 1:
            yield from super()._read(numbers)
            return
        pool: Executor
        if self._items.use_multiprocessing:
            pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(self._items,))
            read = _read_in_worker
        else:
            pool, read = ThreadPoolExecutor(workers), self._items.__getitem__
        with pool:
            pending: collections.deque[Any] = collections.deque()
            for number in numbers:
                pending.append(pool.submit(read, number))
                if len(pending) > 2 * workers:
                    yield _as_arrays(pending.popleft().result())
            yield from (_as_arrays(item.result()) for item in pending)

    def _item_of(self, rows: Rows) -> np.ndarray:
        return np.searchsorted(self._starts, rows, side="right") - 1

    def arrange(self, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        item = self._item_of(rows)
        shuffled_start = rng.permutation(self._num_items)[item] * max(self._sizes)
        return windows.arrange_in_windows(shuffled_start + rows - self._starts[item], self._window)

    def blocks(self, rows: Rows, batch_size: int) -> Iterator[Nest]:
        parts = [
            rows[sweep][start : start + self._window]
            for sweep in windows.sweeps(rows, self._window)
            for start in range(0, len(rows[sweep]), self._window)
        ]
        numbers = [np.unique(self._item_of(part)).tolist() for part in parts]
        # One reading for all windows, so that the workers start once and never run dry.
        items = self._read(itertools.chain.from_iterable(numbers))
        for part, needed in zip(parts, numbers, strict=True):
            window = windows.Window(self.columns, part)
            for number, item in zip(needed, items, strict=False):
                leaves = self._fitted(item)
                self._require_same_labels(number, leaves)
                window.fill(self._starts[number], leaves)
            yield window.block()

    def _require_same_labels(self, number: int, leaves: list[np.ndarray]) -> None:
        # The last steady array is the label, which is cheap to hash and which stays when augmented.
        current = _content(list(itertools.compress(leaves, self._is_steady))[-1])
        is_same = self._label_digests.setdefault(number, current) == current
        if not is_same or len(leaves[0]) != self._sizes[number]:
            raise ValueError(_RESHUFFLES)


def _admitting(column: Column, leaf: np.ndarray) -> Column:
    """An item's 1 must not turn a later item's 1.5 into a whole number."""
    dtype = conversion.standardized(np.zeros(0, np.result_type(column.dtype, leaf.dtype))).dtype
    return Column(column.widened(leaf.shape[1:]).shape, dtype)


def _as_arrays(item: Any) -> Nest:
    def as_numpy(value: Any) -> np.ndarray:
        array = conversion.as_array(value)
        return conversion.standardized(array.toarray() if hasattr(array, "toarray") else array)

    return conversion.map_containers(as_numpy, item)


def _content(leaf: np.ndarray) -> str:
    return fingerprints.digest([fingerprints.halves_of(leaf) if leaf.dtype == object else leaf])


def _start_worker(items: Any) -> None:
    global _items_of_worker
    _items_of_worker = items
    # A forked worker inherits its parent's random state, and all would augment alike.
    np.random.seed()
    random.seed()


def _read_in_worker(number: int) -> Any:
    return _items_of_worker[number]
