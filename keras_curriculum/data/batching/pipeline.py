"""The tf.data pipeline: blocks in, the user's transforms, batches out."""

import inspect
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_curriculum.aliases import Batch, Nest, Rows, Transform
from keras_curriculum.data import batches
from keras_curriculum.data.batching.preparation import NEEDS_PADDING, Pass, Preparation
from keras_curriculum.data.batching.python_bridge import PythonBridge, unpadded
from keras_curriculum.data.tf_data import lazy_options, without_autograph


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
        self._readers: dict[tuple[int, bool], tf.data.Dataset] = {}
        self._traced: dict[tuple[str, bool], Any] = {}
        self._rows_to_read = np.zeros(0, "int64")

    def _trace(self, name: str, function: Transform, spec: Nest, training: bool) -> Any:
        """Traces a user's function with AutoGraph, which our own pipeline runs without."""
        if (name, training) not in self._traced:
            with tf.init_scope():
                bound = tf.function(lambda element, progress: function(element, progress, training))
                traced = bound.get_concrete_function(spec, tf.TensorSpec((), tf.float32))
            self._traced[name, training] = traced
        return self._traced[name, training]

    def _each(self, packed: Any, progress: tf.Tensor, training: bool) -> Any:
        example = unpadded(self._source.columns, packed)
        if self._source.decode:
            example = _with_tuples(self._source.decode(example))
        transform = self._preparation.transform  # AutoGraph cannot convert `:=`.
        if transform is None:
            return example
        return _call_transform(transform, example, training=training, progress=progress)

    def _together(self, batch: Batch, progress: tf.Tensor, training: bool) -> Any:
        transform: Any = self._preparation.batch_transform
        return _call_transform(transform, batch, training=training, progress=progress)

    def batch_function(self, spec: Nest, training: bool) -> Any:
        """`batch_transform`, traced, as a function of a batch and the progress."""
        return self._trace("batch", self._together, spec, training)

    def _stacked(
        self,
        dataset: tf.data.Dataset,
        batch_size: int,
        training: bool,
        progress: Callable[[Any], Any],
    ) -> tf.data.Dataset:
        """The blocks as batches, before `batch_transform`."""
        preparation = self._preparation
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
            before_batch_transform: Whether to stop there, to see what that function gets.
            steps: The number of batches in a pass, to declare it.
        """
        preparation = self._preparation
        is_changed_here = preparation.needs_tensorflow or preprocess is not None
        bridge = PythonBridge(preparation, open_pass, batch_size, is_final=not is_changed_here)

        def one_pass(_: tf.Tensor) -> tf.data.Dataset:
            number, span = bridge.open()

            def progress(step: tf.Tensor) -> tf.Tensor:
                return span[0] + span[1] * tf.cast(step, tf.float32)

            def finish(step: tf.Tensor, batch: Batch) -> Batch:
                if preparation.needs_tensorflow:
                    batch = preparation.shaped(bridge.corrected(batch, number, step))
                if preprocess is not None:
                    batch = preprocess(*(batch if isinstance(batch, tuple) else (batch,)))
                return bridge.reported(batch, number) if training else batch

            dataset = self._stacked(bridge.blocks(number), batch_size, training, progress)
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
        dataset.bridge = bridge  # The pipeline itself refers to it only weakly.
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
                yield batches.map_leaves(_as_numpy, batch)
        except tf.errors.OpError as error:
            raise _not_batched(error) from error

    def stacked_spec(self, batch_size: int) -> Nest:
        return self._readers[batch_size, True].element_spec


def _as_numpy(leaf: Any) -> Any:
    return leaf.numpy() if isinstance(leaf, tf.Tensor) else leaf


def _not_batched(error: Exception) -> ValueError:
    return ValueError(
        f"Could not make a batch: {getattr(error, 'message', error)}\n"
        "`transform` gets one example, as `(x, y)` or as the data set's element, and "
        f"`batch_transform` a batch. {NEEDS_PADDING}"
    )
