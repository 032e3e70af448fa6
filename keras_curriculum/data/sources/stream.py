"""A `tf.data.Dataset` as a source. It can only be read from the start, in its own order."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data import batches, fingerprints
from keras_curriculum.data.fingerprints.survey import survey
from keras_curriculum.data.labels import is_grouped, small_labels
from keras_curriculum.data.sources import conversion, windows
from keras_curriculum.data.sources.base import (
    BLOCK_BYTES,
    Source,
    bytes_per_row,
    columns_of,
    spaced_rows,
)
from keras_curriculum.data.sources.stream_copy import StreamCopy, spool
from keras_curriculum.data.tf_data import map_whole, with_own_threads

MEMORY_BYTES = 128 * 2**20
_ROWS_READ_TWICE = 2048
_MAX_CHUNK_ROWS = 4096
_MAX_LOOSE_PARTS = 32  # Each small array that is kept can stop a chunk's memory from being reused.
_RESHUFFLES = (
    "The data set gives other examples at the same position when it is read again, so a row "
    "number would name no example. Remove its `.shuffle()` (or `shuffle_files=True`, or "
    "`list_files` without `shuffle=False`), and move random augmentation into `transform`. "
    "`Curriculum` shuffles for you; with `LossRecorder`, `fit` may keep the shuffled data set."
)
_FOLDER_RESHUFFLES = (
    "`image_dataset_from_directory` reshuffles on each pass, so a loss could not be traced to its "
    "file. Pass `keras_curriculum.sources.ImageFolder` here in its place, with the same arguments "
    "(or give it `shuffle=False`, which is slower)."
)


def looks_batched(dataset: tf.data.Dataset, batch_size: int | None) -> bool:
    """Decides by the shapes, and refuses to guess where both readings are likely."""
    shapes = [spec.shape for spec in tf.nest.flatten(dataset.element_spec)]
    if (
        any(shape.rank == 0 for shape in shapes)
        or dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    ):
        return False
    measured = map_whole(dataset, lambda parts: [tf.shape(a) for a in tf.nest.flatten(parts)])
    head = list(measured.take(4).as_numpy_iterator())
    if not head or any(len({shape[0] for shape in element}) > 1 for element in head):
        return False
    sizes = [element[0][0] for element in head]
    ranks = {shape.rank for shape in shapes}
    has_label_vector = 1 in ranks and len(ranks) > 1
    if all(shape.rank is None or shape[0] is None for shape in shapes):
        full = sizes if len(sizes) == 4 else sizes[:-1] or sizes
        is_likely = full[0] == batch_size or has_label_vector or len(sizes) == 1
        if len(set(full)) == 1 and (is_likely or _has_horizon(head[0]) or _ends_short(measured)):
            return True
    elif has_label_vector == (sizes[0] == batch_size):
        return has_label_vector
    raise ValueError(
        f"Cannot tell whether the data set's elements, shaped {[str(s) for s in shapes]}, are "
        "batches or single examples. Say so: `keras_curriculum.sources.Stream(dataset, "
        "batched=True)`, or `batched=False`."
    )


def _has_horizon(shapes: Sequence[np.ndarray]) -> bool:
    """Windows and their targets differ in length. An image and its mask would not."""
    return max(map(len, shapes)) > 2 and len({tuple(shape[:2]) for shape in shapes}) > 1


def _ends_short(shapes: tf.data.Dataset) -> bool:
    """Whether all elements have one length, but for a shorter last one."""
    *sizes, last = (element[0][0] for element in shapes.as_numpy_iterator())
    return len(set(sizes)) == 1 and last < sizes[0]


class Stream(Source):
    """A `tf.data.Dataset`, for when its shapes do not tell whether it is batched.

    It counts the examples in one pass, and then selects from them in bounded memory.

    Args:
        dataset: A finite data set that gives the same examples in the same order on every pass.
        batched: Whether its elements are batches.

    Example:
        >>> Stream(tf.data.Dataset.range(10).batch(4), batched=True).num_examples
        10
    """

    def __init__(self, dataset: tf.data.Dataset, *, batched: bool) -> None:
        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ValueError("The data set never ends. Remove its `.repeat()`.")
        self._file_paths = getattr(dataset, "file_paths", None)
        self.class_names = getattr(dataset, "class_names", None)
        self._examples = self._pack_varying_shapes(dataset.unbatch() if batched else dataset)
        first = next(self._examples.batch(1).as_numpy_iterator(), None)
        if first is None:
            raise ValueError("`data` is empty. Expected at least one example.")
        size = min(_MAX_CHUNK_ROWS, 1 + BLOCK_BYTES // bytes_per_row(first))
        # Joining whole batches is far faster than taking them apart by example.
        is_joinable = batched and self.decode is None
        chunks = dataset.rebatch(size) if is_joinable else self._examples.batch(size)
        options = tf.data.Options()
        options.autotune.enabled = False  # The tuner would buffer a gigabyte of our large chunks.
        self._chunks = with_own_threads(chunks.prefetch(1).with_options(options))
        self._chunk_size = size
        self._begun_pass: Iterator[Nest] | None = None
        # A few files in random order repeat an order by chance, hence several looks.
        head = self._chunks.take(-(-_ROWS_READ_TWICE // size))
        first_rows = survey(self._read(head)).rows
        for _ in range(3):
            self._require_same(first_rows, survey(self._read(head)).rows)
        self._scan()
        self._require_same(first_rows, self._row_prints[: len(first_rows)])
        self._window = max(1, windows.WINDOW_BYTES // self.bytes_per_example)

    def _pack_varying_shapes(self, examples: tf.data.Dataset) -> tf.data.Dataset:
        """Serializes the parts whose shape may vary, so that any examples can be stacked."""
        specs = examples.element_spec
        flat = tf.nest.flatten(specs)
        if not all(isinstance(spec, tf.TensorSpec) for spec in flat):
            raise ValueError(
                "The data set must yield dense tensors. Make ragged or sparse ones in "
                f"`batch_transform` instead. Received: {specs}"
            )
        if all(spec.shape.is_fully_defined() for spec in flat):
            return examples

        def pack(spec: tf.TensorSpec, leaf: tf.Tensor) -> tf.Tensor:
            return leaf if spec.shape.is_fully_defined() else tf.io.serialize_tensor(leaf)

        def unpack(spec: tf.TensorSpec, leaf: tf.Tensor) -> tf.Tensor:
            if spec.shape.is_fully_defined():
                return leaf
            return tf.ensure_shape(tf.io.parse_tensor(leaf, spec.dtype), spec.shape)

        self.decode = lambda example: tf.nest.map_structure(unpack, specs, example)
        return map_whole(examples, lambda example: tf.nest.map_structure(pack, specs, example))

    def _read(self, chunks: tf.data.Dataset) -> Iterator[Nest]:
        try:
            for chunk in chunks.as_numpy_iterator():
                yield batches.map_leaves(conversion.standardized, chunk)
        except tf.errors.DataLossError as error:
            raise ValueError(
                f"A file behind the data set is damaged: {error.message} To learn which, pass the "
                "files to `keras_curriculum.sources.TFRecords`."
            ) from error

    def _require_same(self, first: Any, second: Any) -> None:
        if not np.array_equal(first, second):
            raise ValueError(_RESHUFFLES if self._file_paths is None else _FOLDER_RESHUFFLES)

    def _scan(self) -> None:
        kept: list[Nest] = []
        labels: list[Nest] = []
        sizes: list[int] = []

        def chunks() -> Iterator[Nest]:
            total = 0
            for chunk in self._read(self._chunks):
                self.columns = columns_of(chunk)
                sizes.append(bytes_per_row(chunk) * batches.count_rows(chunk))
                total += sizes[-1]
                kept[:] = [*kept, chunk] if total <= MEMORY_BYTES else []
                if (own_labels := small_labels(chunk)) is not None:
                    labels.append(own_labels)
                if len(labels) > _MAX_LOOSE_PARTS:
                    labels[:] = [batches.concatenate(labels)]
                yield chunk

        self.survey = survey(chunks())
        self._row_prints = self.survey.rows
        self.num_examples = len(self._row_prints)
        self.bytes_per_example = max(1, sum(sizes) // self.num_examples)
        self.targets = batches.concatenate(labels) if labels else None
        self._in_memory = batches.concatenate(kept) if kept else None

    def default_ids(self) -> Any:
        return self._file_paths

    def probe_rows(self, count: int) -> Rows:
        # Rows from the far end would cost a whole pass.
        return spaced_rows(min(64, self.num_examples), count)

    def for_reading(self) -> Source:
        return self if self._in_memory is None else StreamCopy(self, self._in_memory)

    def for_training(self, read_labels: Callable[[], np.ndarray | None]) -> Source:
        """A long stream that is sorted by class cannot be mixed in windows, so it is copied."""
        labels = read_labels()
        return spool(self) if labels is not None and is_grouped(labels) else self

    def arrange(self, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        return windows.arrange_in_windows(rows, self._window)

    def blocks(self, rows: Rows, batch_size: int, is_checked_later: bool = False) -> Iterator[Nest]:
        for sweep in windows.sweeps(rows, self._window):
            yield from self._sweep(rows[sweep], is_checked_later)

    def training_blocks(
        self, rows: Rows, batch_size: int, is_checked_later: bool
    ) -> Iterator[Nest]:
        yield from self.blocks(rows, batch_size, is_checked_later)
        # While the last window is trained on, the next epoch's first can be read.
        chunks = self._read(self._chunks)
        head = list(itertools.islice(chunks, -(-self._window // self._chunk_size)))
        self._begun_pass = itertools.chain((head.pop(0) for _ in range(len(head))), chunks)

    def _sweep(self, rows: Rows, is_checked_later: bool) -> Iterator[Nest]:
        """One pass. Each window is filled in the stream's order, and leaves in the plan's."""
        chunks = self._numbered_chunks(is_checked_later)
        first_row, leaves = next(chunks)
        for start in range(0, len(rows), self._window):
            window = windows.Window(self.columns, rows[start : start + self._window])
            window.fill(first_row, leaves)
            while first_row + len(leaves[0]) <= window.wanted[-1]:
                first_row, leaves = next(chunks)
                window.fill(first_row, leaves)
            yield window.block()

    def _numbered_chunks(self, is_checked_later: bool) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each chunk, after the row at which it begins. The first is always checked."""
        chunks, self._begun_pass = self._begun_pass or self._read(self._chunks), None
        first_row = 0
        for chunk in chunks:
            size = batches.count_rows(chunk)
            if first_row == 0 or not is_checked_later:
                x, y = (*chunk, None)[:2] if isinstance(chunk, tuple) else (chunk, None)
                seen = fingerprints.joined(fingerprints.halves_of(x, y))
                self._require_same(seen, self._row_prints[first_row : first_row + size])
            yield first_row, keras.tree.flatten(chunk)
            first_row += size
        raise ValueError(_RESHUFFLES)  # Only a stream that has shrunk is read past its end.
