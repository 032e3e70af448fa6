"""Anything with `len` and `[]` as a source: a `PyDataset`, or a TFDS `data_source`."""

import threading
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_curriculum.data.arrays import nest_of_arrays, standardized
from keras_curriculum.data.source import (
    WINDOW_BYTES,
    RandomAccessSource,
    arrange_in_windows,
    digest,
    spaced_rows,
)

_RESHUFFLES = (
    "The data set gives other examples at the same index when it is read again, so a row number "
    "would name no example. Turn its own shuffling off (also in `on_epoch_end`), and move random "
    "changes to labels into `transform`. The curriculum shuffles for you."
)


class Items(RandomAccessSource):
    """Each item is one example."""

    def __init__(self, items: Any, num_items: int) -> None:
        self._items = items
        self._lock = threading.Lock()  # Users' readers are seldom safe across threads.
        self._num_items = num_items
        if not self._num_items:
            raise ValueError("`data` is empty. Expected at least one example.")
        self.num_examples = self._num_items
        self._probed = spaced_rows(self._num_items, 8).tolist()
        self._steady = self._find_steady_leaves()
        content = [leaf for item in self._probed for leaf in self._steady_part(self._load(item))]
        self.fingerprint = digest([np.array(self._num_items), *content])
        self.describe(self._structure(0), self._checked(0))

    def _structure(self, item: int) -> Any:
        with self._lock:
            return nest_of_arrays(self._items[item])

    def _load(self, item: int) -> list[np.ndarray]:
        return [standardized(np.asarray(a))[None] for a in tf.nest.flatten(self._structure(item))]

    def _find_steady_leaves(self) -> list[bool]:
        """Inputs may be augmented at random, but the labels must stay."""
        steady = np.ones(len(self._load(0)), bool)
        for item in self._probed:
            pairs = zip(self._load(item), self._load(item), strict=True)
            steady &= [digest([first]) == digest([second]) for first, second in pairs]
        structure = self._structure(0)
        has_labels = isinstance(structure, tuple) and len(structure) > 1
        labels = steady[len(tf.nest.flatten(structure[0])) :] if has_labels else steady
        if not labels.any():
            raise ValueError(_RESHUFFLES)
        return steady.tolist()

    def _steady_part(self, leaves: list[np.ndarray]) -> list[np.ndarray]:
        return [leaf for leaf, steady in zip(leaves, self._steady, strict=True) if steady]

    def _checked(self, item: int) -> list[np.ndarray]:
        return self._load(item)

    def fetch(self, rows: np.ndarray) -> list[np.ndarray]:
        return self._join([self._checked(row) for row in rows.tolist()])

    def _join(self, parts: list[list[np.ndarray]]) -> list[np.ndarray]:
        specs = tf.nest.flatten(self.spec)
        for part in parts:
            for leaf, spec in zip(part, specs, strict=True):
                if leaf.shape[1:] != tuple(spec.shape):
                    raise ValueError(
                        f"Examples must all have one shape, but {leaf.shape[1:]} follows "
                        f"{spec.shape}. Pad or resize them, or pass a `tf.data.Dataset` with "
                        "`padding=`."
                    )
        return [
            np.concatenate(leaves).astype(spec.dtype.as_numpy_dtype, copy=False)
            for leaves, spec in zip(zip(*parts, strict=True), specs, strict=True)
        ]


class Batches(Items):
    """A `PyDataset`, whose items are batches. One row costs a whole batch, so it reads windows."""

    def __init__(self, items: keras.utils.PyDataset) -> None:
        if not items.num_batches:
            raise ValueError(
                "A `PyDataset` must hold a fixed set of examples, so it must be neither empty nor "
                f"endless. Define its `__len__`. Received: num_batches={items.num_batches}"
            )
        self._rows_per_item = len(tf.nest.flatten(nest_of_arrays(items[0]))[0])
        self._digests: dict[int, str] = {}
        super().__init__(items, items.num_batches)
        last = self._num_items - 1
        self.num_examples = last * self._rows_per_item + len(self._load(last)[0])
        self._window = max(self._rows_per_item, 2 * WINDOW_BYTES // self.bytes_per_example)
        self._join([self._checked(item) for item in self._probed])
        items.on_epoch_end()
        items.on_epoch_begin()
        for item in self._probed:
            self._checked(item)

    def _load(self, item: int) -> list[np.ndarray]:
        return [leaf[0] for leaf in super()._load(item)]

    def _checked(self, item: int) -> list[np.ndarray]:
        leaves = self._load(item)
        size, is_last = len(leaves[0]), item == self._num_items - 1
        if size > self._rows_per_item or (size < self._rows_per_item and not is_last):
            raise ValueError(
                f"Batch {item} of the `PyDataset` has {size} rows and the first has "
                f"{self._rows_per_item}. Only the last batch may be shorter."
            )
        # The last steady leaf is the label, which is cheap to hash and which no augmentation moves.
        current = digest(self._steady_part(leaves)[-1:])
        if self._digests.setdefault(item, current) != current:
            raise ValueError(_RESHUFFLES)
        return leaves

    def block_size(self, batch_size: int) -> int:
        return self._window

    def arrange(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        item, offset = np.divmod(rows, self._rows_per_item)
        places = rng.permutation(self._num_items)[item] * self._rows_per_item + offset
        return arrange_in_windows(places, self._window)

    def fetch(self, rows: np.ndarray) -> list[np.ndarray]:
        item, offset = np.divmod(rows, self._rows_per_item)
        by_item = np.argsort(item, kind="stable")
        groups = np.split(by_item, np.flatnonzero(np.diff(item[by_item])) + 1)
        parts = [[leaf[offset[g]] for leaf in self._checked(int(item[g[0]]))] for g in groups]
        return [leaf[np.argsort(by_item)] for leaf in self._join(parts)]
