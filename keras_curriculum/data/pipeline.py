"""The tf.data pipeline: blocks from Python in, the user's transforms, batches out."""

import inspect
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_curriculum.aliases import Batch, Nest, Rows, Transform
from keras_curriculum.data import batches
from keras_curriculum.data.padding import padded, shapes_of
from keras_curriculum.data.preparation import NEEDS_PADDING, Pass, Preparation
from keras_curriculum.data.source import Column
from keras_curriculum.data.tf_data import call_python, lazy_options, without_autograph

_OPEN_PASSES = 4  # A peek leaves a pass unfinished, so only the latest few are kept.


@dataclass
class _Feed:
    """What one data set reads.

    Attributes:
        is_final: Whether the blocks go out unchanged, so that Python can report them as sent.
        passes: The numbers of its latest passes.
    """

    open_pass: Callable[[], Pass]
    batch_size: int
    is_final: bool
    passes: list[int] = field(default_factory=list)


def _call_transform(transform: Transform, element: Any, **offered: Any) -> Any:
    """Calls it as `Dataset.map` would, with those of `training` and `progress` that it names."""
    named = inspect.signature(transform).parameters
    options = {name: value for name, value in offered.items() if name in named}
    result = transform(*(element if isinstance(element, tuple) else (element,)), **options)
    return _with_tuples(result)


def _with_tuples(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_tuples(part) for key, part in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value


def _spec(column: Column, *leading: int | None) -> tf.TensorSpec:
    dtype = tf.string if column.dtype.kind == "O" else tf.as_dtype(column.dtype)
    return tf.TensorSpec((*leading, *column.shape), dtype)


def _parallel_calls(function: Any) -> int | None:
    """Seeded random numbers repeat only if they are drawn in order, so then nothing overlaps."""
    graph = function.graph.as_graph_def()
    nodes = itertools.chain(graph.node, *(inner.node_def for inner in graph.library.function))
    for node in nodes:
        is_seeded = any(name in node.attr and node.attr[name].i for name in ("seed", "seed2"))
        if is_seeded or node.op in ("AssignVariableOp", "RngReadAndSkip"):
            return None
    return os.cpu_count()


class Pipeline:
    """Makes data sets that ask for their rows anew on every pass."""

    def __init__(self, preparation: Preparation) -> None:
        self._preparation, self._source = preparation, preparation.source
        self._passes: dict[int, tuple[Pass, Iterator[Nest]]] = {}
        self._pass_numbers = itertools.count()
        self._feeds: list[_Feed] = []
        self._readers: dict[tuple[int, bool], tf.data.Dataset] = {}
        self._traced: dict[tuple[str, bool], Any] = {}
        self._rows_to_read = np.zeros(0, "int64")
        self._block_spec = self._find_block_spec()

    def _find_block_spec(self) -> Nest:
        """What Python hands over."""
        preparation, columns = self._preparation, self._source.columns
        specs = keras.tree.map_structure(lambda column: _spec(column, None), columns)
        if preparation.works_by_example:  # Each example of varying length comes with its shape.
            varying = [c for c in keras.tree.flatten(columns) if c.varies]
            return specs, tuple(tf.TensorSpec((None, len(c.shape)), tf.int64) for c in varying)
        if preparation.needs_tensorflow:
            return specs
        sizes = keras.tree.map_structure(
            lambda c: np.zeros([0, *[1] * len(c.shape)], c.dtype), columns
        )
        return keras.tree.map_structure(
            lambda spec, leaf: tf.TensorSpec(
                [*spec.shape, *[1] * leaf.ndim][: leaf.ndim], spec.dtype
            ),
            specs,
            preparation.shaped(sizes),
        )

    def _blocks(self, one_pass: Pass, feed: _Feed) -> Iterator[Nest]:
        batch_size = feed.batch_size
        preparation, columns = self._preparation, keras.tree.flatten(self._source.columns)
        if preparation.works_by_example:
            for block in preparation.source_blocks(one_pass, batch_size):
                leaves = list(zip(keras.tree.flatten(block), columns, strict=True))
                shapes = [shapes_of(leaf) for leaf, column in leaves if column.varies]
                yield (
                    [padded(leaf, 0) if column.varies else leaf for leaf, column in leaves],
                    shapes,
                )
        elif preparation.needs_tensorflow:
            yield from preparation.padded_blocks(one_pass, batch_size)
        else:
            yield from preparation.blocks(one_pass, batch_size, is_final=feed.is_final)

    def _open(self, feed_number: np.ndarray) -> tuple[np.int64, np.ndarray]:
        feed = self._feeds[int(feed_number)]
        number, one_pass = next(self._pass_numbers), feed.open_pass()
        self._passes[number] = one_pass, self._blocks(one_pass, feed)
        feed.passes.append(number)
        if len(feed.passes) > _OPEN_PASSES:
            del self._passes[feed.passes.pop(0)]
        return np.int64(number), np.array(one_pass.progress or (1, 0), "float32")

    def _next_block(self, number: np.ndarray) -> list[np.ndarray]:
        """The next block's arrays, which have no rows once the pass is over."""
        if int(number) not in self._passes:
            raise RuntimeError(f"At most {_OPEN_PASSES} passes over one data set can run at once.")
        block = next(self._passes[int(number)][1], None)
        if block is not None:
            return keras.tree.flatten(block)
        specs = keras.tree.flatten(self._block_spec)
        return [
            np.zeros([0, *(n or 0 for n in s.shape[1:])], s.dtype.as_numpy_dtype) for s in specs
        ]

    def _fed_blocks(self, number: tf.Tensor) -> tf.data.Dataset:
        specs = keras.tree.flatten(self._block_spec)

        def next_block(_: tf.Tensor) -> Any:
            leaves = tf.nest.flatten(
                call_python(self._next_block, [number], [s.dtype for s in specs])
            )
            for leaf, spec in zip(leaves, specs, strict=True):
                leaf.set_shape(spec.shape)
            return keras.tree.pack_sequence_as(self._block_spec, leaves)

        blocks = tf.data.Dataset.range(2**62).map(next_block)
        has_rows = lambda *block: tf.shape(tf.nest.flatten(block)[0])[0] > 0  # noqa: E731
        # Whole blocks wait here, so that reading the next one overlaps with training.
        return blocks.take_while(has_rows).prefetch(1)

    def _trace(self, name: str, function: Transform, spec: Nest, training: bool) -> Any:
        """Traces a user's function with AutoGraph, which our own pipeline runs without."""
        if (name, training) not in self._traced:
            with tf.init_scope():
                bound = tf.function(lambda element, progress: function(element, progress, training))
                traced = bound.get_concrete_function(spec, tf.TensorSpec((), tf.float32))
            self._traced[name, training] = traced
        return self._traced[name, training]

    def _each(self, packed: Any, progress: tf.Tensor, training: bool) -> Any:
        example, shapes = packed[0], iter(packed[1])

        def unpadded(column: Column, leaf: tf.Tensor) -> tf.Tensor:
            if not column.varies:
                return leaf
            return tf.ensure_shape(
                tf.slice(leaf, [0] * len(column.shape), tf.cast(next(shapes), tf.int32)),
                column.shape,
            )

        example = tf.nest.map_structure(unpadded, self._source.columns, example)
        if self._source.decode:
            example = _with_tuples(self._source.decode(example))
        if (transform := self._preparation.transform) is None:
            return example
        return _call_transform(transform, example, training=training, progress=progress)

    def _together(self, batch: Batch, progress: tf.Tensor, training: bool) -> Any:
        transform: Any = self._preparation.batch_transform
        return _call_transform(transform, batch, training=training, progress=progress)

    def batch_function(self, spec: Nest, training: bool) -> Any:
        """`batch_transform`, traced, as a function of a batch and the progress."""
        return self._trace("batch", self._together, spec, training)

    def _stacked(
        self, number: tf.Tensor, batch_size: int, training: bool, progress: Callable[[Any], Any]
    ) -> tf.data.Dataset:
        """The batches before `batch_transform`."""
        preparation, dataset = self._preparation, self._fed_blocks(number)
        if not preparation.works_by_example:
            return dataset if preparation.lengths_vary else dataset.rebatch(batch_size)
        dataset = dataset.unbatch()
        each = self._trace("each", self._each, dataset.element_spec, training)
        dataset = dataset.enumerate().map(
            lambda n, packed: each(packed, progress(n // batch_size)), _parallel_calls(each)
        )
        if preparation.padding is None:
            return dataset.batch(batch_size)
        values = tf.nest.map_structure(
            lambda spec, value: "" if spec.dtype == tf.string else tf.cast(value, spec.dtype),
            dataset.element_spec,
            preparation.padding_like(dataset.element_spec),
        )
        return dataset.padded_batch(batch_size, padding_values=values)

    def _correct(self, number: np.ndarray, start: np.ndarray, targets: np.ndarray) -> np.ndarray:
        rows = self._passes[int(number)][0].rows[start : start + len(targets)]
        corrections: Any = self._preparation.corrections
        return corrections.apply_to_leaf(rows, targets)

    def _corrected(self, batch: Batch, number: tf.Tensor, start: tf.Tensor) -> Batch:
        if (corrections := self._preparation.corrections) is None:
            return batch
        leaves = tf.nest.flatten(batch[1])
        old = leaves[corrections.target]
        new = call_python(self._correct, [number, start, old], old.dtype)
        leaves[corrections.target] = tf.ensure_shape(new, old.shape)
        return (batch[0], tf.nest.pack_sequence_as(batch[1], leaves), *batch[2:])

    def _note_sent(self, number: np.ndarray, num_inputs: np.ndarray, *leaves: np.ndarray) -> bool:
        if on_sent := self._passes[int(number)][0].on_sent:
            on_sent(leaves[:num_inputs], leaves[num_inputs:])
        return True

    def _noted(self, batch: Batch, number: tf.Tensor) -> Batch:
        x, y = (list(map(densified, batches.leaves_of(p))) for p in batches.split(batch)[:2])
        with tf.control_dependencies(
            [call_python(self._note_sent, [number, len(x), *x, *y], tf.bool)]
        ):
            return tf.nest.map_structure(lambda a: a if a is None else tf.identity(a), batch)

    @without_autograph
    def dataset(
        self,
        open_pass: Callable[[], Pass],
        batch_size: int,
        *,
        training: bool,
        preprocess: Transform | None = None,
        before_batch_transform: bool = False,
        steps: int | None = None,
    ) -> tf.data.Dataset:
        """Batches of the rows that `open_pass` gives when a pass's first batch is drawn.

        Args:
            preprocess: The model's own last step, a function of `x`, `y` and the weights.
            steps: The number of batches in a pass, to declare it.
        """
        preparation = self._preparation
        is_changed_here = preparation.needs_tensorflow or preprocess is not None
        self._feeds.append(_Feed(open_pass, batch_size, not is_changed_here))
        feed_number = len(self._feeds) - 1

        def one_pass(_: tf.Tensor) -> tf.data.Dataset:
            number, span = call_python(self._open, [feed_number], [tf.int64, tf.float32])
            span.set_shape([2])

            def progress(step: tf.Tensor) -> tf.Tensor:
                return span[0] + span[1] * tf.cast(step, tf.float32)

            def finish(step: tf.Tensor, batch: Batch) -> Batch:
                if preparation.needs_tensorflow:
                    batch = preparation.shaped(self._corrected(batch, number, step * batch_size))
                if preprocess is not None:
                    batch = preprocess(*(batch if isinstance(batch, tuple) else (batch,)))
                return self._noted(batch, number) if training else batch

            dataset = self._stacked(number, batch_size, training, progress)
            if before_batch_transform or not is_changed_here:
                return dataset
            if preparation.batch_transform:
                together = self.batch_function(dataset.element_spec, training)
                dataset = dataset.enumerate().map(
                    lambda step, batch: together(batch, progress(step)), _parallel_calls(together)
                )
            return dataset.prefetch(1).enumerate().map(finish)

        try:
            dataset = tf.data.Dataset.range(1).flat_map(one_pass)
        except (TypeError, ValueError) as error:
            raise _not_batched(error) from error
        options = lazy_options()
        # Rewriting so plain a pipeline, on every pass, takes longer than it saves.
        options.experimental_optimization.apply_default_optimizations = preparation.works_by_example
        dataset = dataset.prefetch(2).with_options(options)
        if steps is not None:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
        dataset.pipeline = self  # The data set itself refers to us only weakly.
        return dataset

    def _next_reading(self) -> Pass:
        return Pass(self._rows_to_read)

    def read(self, rows: Rows, batch_size: int, *, for_blending: bool = False) -> Iterator[Batch]:
        """Batches for inference, as NumPy unless ragged or sparse. One reading at a time."""
        key = batch_size, for_blending
        if key not in self._readers:
            options = {"training": for_blending, "before_batch_transform": for_blending}
            self._readers[key] = self.dataset(self._next_reading, batch_size, **options)
        self._rows_to_read = rows
        try:
            for batch in self._readers[key]:
                yield batches.map_leaves(
                    lambda a: a.numpy() if isinstance(a, tf.Tensor) else a, batch
                )
        except tf.errors.OpError as error:
            raise _not_batched(error) from error

    def stacked_spec(self, batch_size: int) -> Nest:
        return self._readers[batch_size, True].element_spec


def densified(leaf: Any) -> tf.Tensor:
    if isinstance(leaf, tf.SparseTensor):
        return tf.sparse.to_dense(tf.sparse.reorder(leaf))
    return leaf.to_tensor() if isinstance(leaf, tf.RaggedTensor) else leaf


def _not_batched(error: Exception) -> ValueError:
    return ValueError(
        f"Could not make a batch: {getattr(error, 'message', error)}\n"
        "`transform` gets one example, as `(x, y)` or as the data set's element, and "
        f"`batch_transform` a batch. {NEEDS_PADDING}"
    )
