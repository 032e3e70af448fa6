"""A `tf.data.Dataset` as a source. It can only be read from the start, in its own order."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_curriculum.data import source
from keras_curriculum.data.arrays import Arrays
from keras_curriculum.data.tfrecords import TFRecords

MEMORY_BYTES = 128 * 2**20
_ROWS_READ_TWICE = 2048
_RESHUFFLES = (
    "The data set gives other examples at the same position when it is read again, so a row "
    "number would name no example. Remove its `.shuffle()` (or `shuffle_files=True`, or "
    "`list_files` without `shuffle=False`), and move random augmentation into `transform`. The "
    "curriculum shuffles for you."
)
_FOLDER_RESHUFFLES = (
    "`image_dataset_from_directory` reshuffles on each pass, so a loss could not be traced to its "
    "file. Call `keras_curriculum.sources.ImageFolder` in its place, with the same arguments (or "
    "pass it `shuffle=False`, which is slower)."
)


def looks_batched(dataset: tf.data.Dataset, batch_size: int) -> bool:
    """Decides by the shapes, and refuses to guess where both readings are likely."""
    shapes = [spec.shape for spec in tf.nest.flatten(dataset.element_spec)]
    if any(shape.rank == 0 for shape in shapes):
        return False
    head = map_whole(
        dataset.take(4), lambda parts: [tf.shape(a)[0] for a in tf.nest.flatten(parts)]
    )
    lengths = [set(map(int, element)) for element in head.as_numpy_iterator()]
    if not lengths or any(len(sizes) > 1 for sizes in lengths):
        return False
    sizes = [sizes.pop() for sizes in lengths]
    ranks = {shape.rank for shape in shapes}
    has_label_vector = 1 in ranks and len(ranks) > 1
    if all(shape.rank is None or shape[0] is None for shape in shapes):
        full = sizes if len(sizes) == 4 else sizes[:-1] or sizes
        if len(set(full)) == 1 and (full[0] == batch_size or has_label_vector or len(sizes) == 1):
            return True
    elif has_label_vector == (sizes[0] == batch_size):
        return has_label_vector
    raise ValueError(
        f"Cannot tell whether the data set's elements, shaped {[str(s) for s in shapes]}, are "
        "batches or single examples. Say so: `keras_curriculum.sources.Stream(dataset, "
        "batched=True)`, or `batched=False`."
    )


def _row_hashes(block: Any) -> tf.Tensor:
    parts = [
        tf.fingerprint(tf.cast(leaf, tf.uint8) if leaf.dtype == tf.bool else leaf)
        for leaf in tf.nest.flatten(block)
    ]
    return tf.bitcast(tf.fingerprint(tf.concat(parts, axis=1)), tf.int64)


@source.without_autograph
def map_whole(dataset: tf.data.Dataset, function: Callable[[Any], Any]) -> tf.data.Dataset:
    """tf.data unpacks a tuple into arguments; this hands `function` the element in one piece."""
    is_tuple = type(dataset.element_spec) is tuple
    return dataset.map((lambda *parts: function(parts)) if is_tuple else function)


class Stream(source.Source):
    """Counts the examples in one pass, and then selects from them in bounded memory.

    Args:
        dataset: A finite data set that gives the same examples in the same order on every pass.
        batched: Whether its elements are batches.
    """

    def __init__(self, dataset: tf.data.Dataset, *, batched: bool) -> None:
        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ValueError("The data set never ends. Remove its `.repeat()`.")
        self.examples = dataset.unbatch() if batched else dataset
        self.ids = getattr(dataset, "file_paths", None)
        self.class_names = getattr(dataset, "class_names", None)
        self._packed = self._pack_varying_shapes()
        self.spec = self._packed.element_spec
        self._kept: list[Any] | None = []
        first_hashes = self._hashes_of_first_rows()
        if not len(first_hashes):
            raise ValueError("`data` is empty. Expected at least one example.")
        # A few files in random order repeat an order by chance, hence several looks.
        for _ in range(3):
            self._require_same(first_hashes, self._hashes_of_first_rows())
        self._scan()
        self._require_same(first_hashes, self._hashes[: len(first_hashes)])
        self.fingerprint = source.digest([self._hashes])
        self._window = max(1, source.WINDOW_BYTES // self.bytes_per_example)

    def _pack_varying_shapes(self) -> tf.data.Dataset:
        """Serializes the parts whose shape may vary, so that any examples can be stacked."""
        specs = self.examples.element_spec
        flat = tf.nest.flatten(specs)
        if not all(isinstance(spec, tf.TensorSpec) for spec in flat):
            raise ValueError(
                "The data set must yield dense tensors. Make ragged or sparse ones in "
                f"`batch_transform` instead. Received: {specs}"
            )
        if all(spec.shape.is_fully_defined() for spec in flat):
            return self.examples

        def pack(spec: tf.TensorSpec, leaf: tf.Tensor) -> tf.Tensor:
            return leaf if spec.shape.is_fully_defined() else tf.io.serialize_tensor(leaf)

        def unpack(spec: tf.TensorSpec, leaf: tf.Tensor) -> tf.Tensor:
            return leaf if spec.shape.is_fully_defined() else _parse(spec, leaf)

        self.decode = lambda example: tf.nest.map_structure(unpack, specs, example)
        return map_whole(self.examples, lambda e: tf.nest.map_structure(pack, specs, e))

    def _hashes_of_first_rows(self) -> np.ndarray:
        hashes = map_whole(self._packed.take(_ROWS_READ_TWICE).batch(16), _row_hashes)
        return np.concatenate([np.zeros(0, "int64"), *hashes.as_numpy_iterator()])

    def _require_same(self, first: np.ndarray, second: np.ndarray) -> None:
        if not np.array_equal(first, second):
            raise ValueError(_RESHUFFLES if self.ids is None else _FOLDER_RESHUFFLES)

    def _scan(self) -> None:
        first = tf.nest.flatten(next(self._packed.batch(1).as_numpy_iterator()))
        block_size = min(4096, 1 + source.BLOCK_BYTES // sum(map(source.count_bytes, first)))
        blocks = map_whole(self._packed.batch(block_size), lambda b: (_row_hashes(b), b))
        has_labels = isinstance(self.spec, tuple) and len(self.spec) > 1
        label_specs = tf.nest.flatten(self.spec[1]) if has_labels else []
        keep_labels = has_labels and all(
            spec.shape.num_elements() == 1 and spec.dtype != tf.string for spec in label_specs
        )
        hashes, labels, total_bytes = [], [], 0
        for block_hashes, block in blocks.as_numpy_iterator():
            hashes.append(np.array(block_hashes))
            if keep_labels:
                labels.append(tf.nest.map_structure(np.array, block[1]))
            total_bytes += sum(map(source.count_bytes, tf.nest.flatten(block)))
            if self._kept is not None and total_bytes <= MEMORY_BYTES:
                self._kept.append(block)
            else:
                self._kept = None
        self._hashes = np.concatenate(hashes)
        self.num_examples = len(self._hashes)
        self.bytes_per_example = max(1, total_bytes // self.num_examples)
        self.targets = _concatenate(labels) if labels else None

    def in_memory(self) -> source.Source | None:
        """The same examples with random access, if they were small enough to keep."""
        return self._hand_over(Arrays(_concatenate(self._kept))) if self._kept else None

    def spooled(self) -> source.Source:
        """The same examples with random access, from a temporary file."""
        specs, decode = self.spec, self.decode or (lambda example: example)
        flat = tf.nest.flatten(specs)

        def serialize(example: Any) -> tf.Tensor:
            leaves = [tf.io.serialize_tensor(leaf) for leaf in tf.nest.flatten(example)]
            return tf.io.serialize_tensor(tf.stack(leaves))

        def parse(record: tf.Tensor) -> Any:
            parts = tf.io.parse_tensor(record, tf.string)
            leaves = [_parse(spec, parts[n]) for n, spec in enumerate(flat)]
            return decode(tf.nest.pack_sequence_as(specs, leaves))

        folder = tempfile.TemporaryDirectory(prefix="keras-curriculum-")
        path = Path(folder.name) / "examples.tfrecord"
        examples = self.read(tf.range(self.num_examples, dtype=tf.int64), 1).unbatch()
        with tf.io.TFRecordWriter(str(path)) as writer:
            for record in map_whole(examples, serialize).as_numpy_iterator():
                writer.write(record)
        copy: Any = self._hand_over(TFRecords([path]))
        copy.decode, copy.removed_with_the_source = parse, folder
        return copy

    def _hand_over(self, copy: source.Source) -> source.Source:
        copy.decode, copy.fingerprint = self.decode, self.fingerprint
        copy.ids, copy.class_names, copy.targets = self.ids, self.class_names, self.targets
        return copy

    def arrange(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return source.arrange_in_windows(rows, self._window)

    @source.without_autograph
    def read(self, rows: tf.Tensor, batch_size: int) -> tf.data.Dataset:
        size = tf.size(rows, tf.int64)
        sweeps = source.count_sweeps(size, tf.size(tf.unique(rows).y, tf.int64), _minimum)
        length = tf.where(size <= self._window, size, -(-size // sweeps))
        starts = tf.data.Dataset.range(0, size, length)
        return starts.flat_map(lambda start: self._sweep(rows[start : start + length], batch_size))

    def _expected_hashes(self, rows: np.ndarray) -> np.ndarray:
        return self._hashes[rows]

    def _sweep(self, rows: tf.Tensor, batch_size: int) -> tf.data.Dataset:
        """One pass over the stream. Each window arrives sorted, and leaves in the plan's order."""
        counts = tf.math.bincount(tf.cast(rows, tf.int32), dtype=tf.int64)
        wanted = (
            tf.data.Dataset.zip(tf.data.Dataset.from_tensor_slices(counts), self._packed)
            .filter(lambda count, _: count > 0)
            .flat_map(lambda count, example: tf.data.Dataset.from_tensors(example).repeat(count))
        )

        def reorder(number: tf.Tensor, window: Any) -> tf.data.Dataset:
            planned = rows[number * self._window : (number + 1) * self._window]
            places = tf.math.invert_permutation(tf.argsort(planned, stable=True))
            expected = source.call_python(self._expected_hashes, [planned], tf.int64)
            same = tf.reduce_all(tf.gather(_row_hashes(window), places) == expected)
            with tf.control_dependencies([tf.debugging.Assert(same, [_RESHUFFLES])]):
                parts = tf.data.Dataset.from_tensor_slices(tf.identity(places)).batch(batch_size)
            return parts.map(lambda p: tf.nest.map_structure(lambda a: tf.gather(a, p), window))

        return wanted.batch(self._window).enumerate().prefetch(1).flat_map(reorder)


def _minimum(limit: int, value: tf.Tensor) -> tf.Tensor:
    return tf.minimum(value, limit)


def _parse(spec: tf.TensorSpec, serialized: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.io.parse_tensor(serialized, spec.dtype), spec.shape)


def _concatenate(blocks: list[Any]) -> Any:
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *blocks)
