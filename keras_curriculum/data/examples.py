"""The user's data with its ids and transforms: any rows in, batches for the model out."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_curriculum.data import labels as label_reading
from keras_curriculum.data.source import Source, call_python, spaced_rows, without_autograph
from keras_curriculum.data.sources import as_source
from keras_curriculum.data.stream import Stream
from keras_curriculum.errors import check_batch_size
from keras_curriculum.record.ids import Identity, make_index

Transform = Callable[..., Any]


def call_transform(transform: Transform, element: Any, **offered: Any) -> Any:
    """Calls it as `Dataset.map` would, with those of `training` and `progress` that it names."""
    named = inspect.signature(transform).parameters
    options = {name: value for name, value in offered.items() if name in named}
    result = transform(*(element if isinstance(element, tuple) else (element,)), **options)
    return _with_tuples(result)


def _with_tuples(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_tuples(part) for key, part in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value


def split(batch: Any) -> tuple[Any, Any, Any]:
    """Returns x, y and the sample weight, each None if it is absent."""
    parts = batch if isinstance(batch, tuple | list) else (batch,)
    if len(parts) > 3:
        raise ValueError(
            "Each example must be `x`, `(x, y)` or `(x, y, sample_weight)`. Pass names as `ids`, "
            f"and drop other parts in `transform`. Received: {len(parts)} parts"
        )
    x, y, weight = (*parts, None, None)[:3]
    return x, y, weight


def finished(step: Any) -> tf.Tensor:
    """The progress that transforms are given outside training."""
    return tf.constant(1.0)


class Examples:
    def __init__(
        self,
        data: Any,
        batch_size: int,
        *,
        ids: Any = None,
        transform: Transform | None = None,
        batch_transform: Transform | None = None,
        padding: Any = None,
    ) -> None:
        self.batch_size = check_batch_size(batch_size)
        self.transform, self.batch_transform, self.padding = transform, batch_transform, padding
        self.source: Source = as_source(data, batch_size)
        self.num_examples = self.source.num_examples
        self._readers: dict[int, tf.data.Dataset] = {}
        self._labels: dict[Any, np.ndarray | None] = {}
        if callable(ids):
            ids = self._read_ids(ids)
        index = make_index(self.source.ids if ids is None else ids, self.num_examples)
        self.identity = Identity(index, self.source.fingerprint)
        if isinstance(self.source, Stream):
            self.source = self.source.in_memory() or self.source
        self.traced: dict[tuple[str, bool], Any] = {}
        self.probe = self._read_probe()

    def mix_well(self) -> None:
        """A long stream that is sorted by class cannot be mixed in windows: copy it to disk."""
        if isinstance(self.source, Stream):
            labels = self.labels()
            if labels is not None and label_reading.is_grouped(labels):
                self.source = self.source.spooled()
                self._readers.clear()
                self._trace()

    def _read_ids(self, read_id: Transform) -> np.ndarray:
        rows = tf.range(self.num_examples, dtype=tf.int64)
        examples = without_autograph(self.source.read)(rows, self.batch_size).unbatch()
        ids = examples.enumerate().map(lambda _, raw: call_transform(read_id, self._decoded(raw)))
        return np.concatenate(list(ids.batch(4096).as_numpy_iterator()))

    def _decoded(self, raw: Any) -> Any:
        return _with_tuples(self.source.decode(raw)) if self.source.decode else raw

    def _read_probe(self) -> Any:
        """One real batch, so that a faulty transform fails now and not inside `fit`."""
        # Rows from the far end of a stream would cost a whole pass.
        reach = 64 if isinstance(self.source, Stream) else self.num_examples
        self.probe_rows = spaced_rows(min(reach, self.num_examples), 16)
        try:
            self._trace()
            probe = next(iter(self.read(self.probe_rows, len(self.probe_rows))))
        except (tf.errors.OpError, TypeError, ValueError) as error:
            raise ValueError(
                f"Could not make a batch: {getattr(error, 'message', error)}\n"
                "`transform` gets one example, as `(x, y)` or as the data set's element, and "
                "`batch_transform` a batch. Examples of different lengths need `padding=`."
            ) from error
        split(probe)
        for leaf in tf.nest.flatten(probe):
            if not leaf.shape or leaf.shape[0] != len(self.probe_rows):
                raise ValueError(
                    "`batch_transform` must return one row for each row that it gets. Received: "
                    f"shape {leaf.shape} for {len(self.probe_rows)} rows"
                )
        return probe

    def _trace(self) -> None:
        """Traces the user's functions here, with AutoGraph, which our own pipeline runs without."""

        def each(raw: Any, progress: tf.Tensor, training: bool) -> Any:
            example = self._decoded(raw)
            if self.transform is None:
                return example
            return call_transform(self.transform, example, training=training, progress=progress)

        def together(batch: Any, progress: tf.Tensor, training: bool) -> Any:
            assert self.batch_transform is not None
            return call_transform(self.batch_transform, batch, training=training, progress=progress)

        def trace(function: Transform, spec: Any, training: bool) -> Any:
            bound = tf.function(lambda element, progress: function(element, progress, training))
            return bound.get_concrete_function(spec, tf.TensorSpec((), tf.float32))

        for training in (True, False):
            if self.source.decode or self.transform:
                self.traced["each", training] = trace(each, self.source.spec, training)
            if self.batch_transform:
                spec = self.stacked(tf.zeros(1, tf.int64), 1, training, finished)[0].element_spec
                self.traced["together", training] = trace(together, spec, training)

    @without_autograph
    def stacked(
        self, rows: tf.Tensor, batch_size: int, training: bool, progress: Callable[[Any], Any]
    ) -> tuple[tf.data.Dataset, bool]:
        """The rows before `batch_transform`, and whether they are cut into batches already."""
        dataset, each = self.source.read(rows, batch_size), self.traced.get(("each", training))
        if each is None:
            return dataset, False
        dataset = dataset.unbatch().enumerate()
        # Without the tuner, `AUTOTUNE` would use 16 cores at most.
        dataset = dataset.map(lambda n, raw: each(raw, progress(n // batch_size)), os.cpu_count())
        if self.padding is None:
            return dataset.batch(batch_size), True
        specs, padding = dataset.element_spec, self.padding
        if not tf.nest.is_nested(padding):
            padding = tf.nest.map_structure(lambda _: self.padding, specs)
        values = tf.nest.map_structure(
            lambda spec, value: "" if spec.dtype == tf.string else tf.cast(value, spec.dtype),
            specs,
            padding,
        )
        return dataset.padded_batch(batch_size, padding_values=values), True

    def blocks(
        self, rows: tf.Tensor, batch_size: int, training: bool, progress: Callable[[Any], Any]
    ) -> tuple[tf.data.Dataset, bool]:
        """The rows with all transforms, and whether they are cut into batches already.

        `progress` gives the training progress for a batch's number.
        """
        dataset, is_cut = self.stacked(rows, batch_size, training, progress)
        together = self.traced.get(("together", training))
        if together is None:
            return dataset, is_cut
        dataset = (dataset if is_cut else dataset.rebatch(batch_size)).enumerate()
        return dataset.map(lambda n, batch: together(batch, progress(n)), tf.data.AUTOTUNE), True

    def read(self, rows: np.ndarray, batch_size: int) -> Iterator[Any]:
        """Batches for inference, of rows in rising order. One reading at a time."""
        self._rows_to_read = rows.astype("int64")
        if batch_size not in self._readers:

            @without_autograph
            def open_rows(_: tf.Tensor) -> tf.data.Dataset:
                rows = tf.ensure_shape(call_python(self._next_rows, [], tf.int64), [None])
                dataset, is_cut = self.blocks(rows, batch_size, False, finished)
                return dataset if is_cut else dataset.rebatch(batch_size)

            reader = tf.data.Dataset.range(1).flat_map(open_rows).prefetch(2)
            self._readers[batch_size] = reader.with_options(self.lazy_options())
        yield from self._readers[batch_size]

    def lazy_options(self) -> tf.data.Options:
        """Nothing is read until it is asked for, and order is kept."""
        options = tf.data.Options()
        options.deterministic = True
        options.experimental_warm_start = False
        options.experimental_optimization.inject_prefetch = False
        options.experimental_optimization.map_parallelization = False  # It reads ahead.
        # A pass can end with seconds of waiting for the tuner. Only a user's own pipeline needs it.
        options.autotune.enabled = isinstance(self.source, Stream)
        return options

    def _next_rows(self) -> np.ndarray:
        return self._rows_to_read

    def labels(self, head: str | int | None = None) -> np.ndarray | None:
        """Each example's class, or None. `head` picks among several targets."""
        if head not in self._labels:
            self._labels[head] = self._find_labels(head)
        return self._labels[head]

    def _find_labels(self, head: Any) -> np.ndarray | None:
        def classes(y: Any) -> np.ndarray | None:
            heads = tf.nest.flatten(y[head] if head is not None and tf.nest.is_nested(y) else y)
            arrays = [leaf.numpy() if isinstance(leaf, tf.Tensor) else leaf for leaf in heads]
            found = [c for c in map(label_reading.class_labels, arrays) if c is not None]
            return found[0] if len(found) == 1 else None

        expected = classes(split(self.probe)[1])
        if expected is None:
            return None
        targets = self.source.targets
        same_nesting = tf.nest.is_nested(targets) == tf.nest.is_nested(split(self.probe)[1])
        labels = classes(targets) if same_nesting else None
        if labels is None or not np.array_equal(labels[self.probe_rows], expected):
            # The labels come out of a transform, so all examples must pass through it once.
            batches = self.read(np.arange(self.num_examples), self.batch_size)
            parts: list[Any] = [classes(split(batch)[1]) for batch in batches]
            labels = None if any(part is None for part in parts) else np.concatenate(parts)
        if labels is None or np.count_nonzero(np.bincount(labels + 1)) > max(2, len(labels) // 2):
            return None  # Whole numbers that hardly repeat are amounts, not classes.
        return labels
