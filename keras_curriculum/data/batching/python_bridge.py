"""Hands blocks from Python to tf.data, pass by pass."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_curriculum.aliases import Batch, Nest
from keras_curriculum.data import batches
from keras_curriculum.data.batching.preparation import Pass, Preparation
from keras_curriculum.data.padding import padded, shapes_of
from keras_curriculum.data.sources.base import Column
from keras_curriculum.data.tf_data import call_python, densified

_OPEN_PASSES = 4  # A peek leaves a pass unfinished, so only the latest few are kept.


def _spec(column: Column, added_axes: int = 0) -> tf.TensorSpec:
    dtype = tf.string if column.dtype.kind == "O" else tf.as_dtype(column.dtype)
    return tf.TensorSpec((None, *column.shape, *[1] * added_axes), dtype)


def _no_rows(shape: Any, dtype: Any) -> np.ndarray:
    return np.zeros([0, *(size or 1 for size in shape)], dtype)


def _has_rows(*block: Nest) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(block)[0])[0] > 0


def unpadded(columns: Nest, packed: Nest) -> Nest:
    """One example from a block for `transform`, with its own length again."""
    example, shapes = packed[0], iter(packed[1])

    def cut(column: Column, leaf: tf.Tensor) -> tf.Tensor:
        if not column.varies:
            return leaf
        shape = next(shapes)
        return tf.ensure_shape(tf.slice(leaf, tf.zeros_like(shape), shape), column.shape)

    return tf.nest.map_structure(cut, columns, example)


class PythonBridge:
    """Inside tf.data, a pass is known by the number that `open` gives it.

    Args:
        is_final: Whether the blocks go out as they are, so that Python can report them as sent.
    """

    def __init__(
        self,
        preparation: Preparation,
        open_pass: Callable[[], Pass],
        batch_size: int,
        is_final: bool,
    ) -> None:
        self._preparation, self._open_pass = preparation, open_pass
        self._batch_size, self._is_final = batch_size, is_final
        self._passes: dict[int, tuple[Pass, Iterator[Nest]]] = {}
        self._numbers = itertools.count()
        self._block_spec = self._find_block_spec()

    def _find_block_spec(self) -> Nest:
        preparation, columns = self._preparation, self._preparation.source.columns
        specs = keras.tree.map_structure(_spec, columns)
        if preparation.works_by_example:  # Each example of varying length comes with its shape.
            ranks = [len(column.shape) for column in keras.tree.flatten(columns) if column.varies]
            return specs, tuple(tf.TensorSpec((None, rank), tf.int64) for rank in ranks)
        if preparation.needs_tensorflow:
            return specs
        empty = keras.tree.map_structure(lambda c: _no_rows(c.shape, c.dtype), columns)
        return keras.tree.map_structure(
            lambda column, before, after: _spec(column, after.ndim - before.ndim),
            columns,
            empty,
            preparation.shaped(empty),
        )

    def _read(self, one_pass: Pass) -> Iterator[Nest]:
        preparation, size = self._preparation, self._batch_size
        if preparation.works_by_example:
            return map(self._with_shapes, preparation.source_blocks(one_pass, size))
        if preparation.needs_tensorflow:
            return preparation.padded_blocks(one_pass, size)
        return preparation.blocks(one_pass, size, is_final=self._is_final)

    def _with_shapes(self, block: Nest) -> Nest:
        columns = keras.tree.flatten(self._preparation.source.columns)
        pairs = list(zip(keras.tree.flatten(block), columns, strict=True))
        dense = [padded(leaf, 0) if column.varies else leaf for leaf, column in pairs]
        return dense, [shapes_of(leaf) for leaf, column in pairs if column.varies]

    def open(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Begins a pass. Gives its number, and its progress at the start and per batch."""
        number, progress = call_python(self._open, [], [tf.int64, tf.float32])
        return number, tf.ensure_shape(progress, [2])

    def _open(self) -> tuple[np.int64, np.ndarray]:
        number, one_pass = next(self._numbers), self._open_pass()
        self._passes[number] = one_pass, self._read(one_pass)
        self._passes.pop(number - _OPEN_PASSES, None)
        return np.int64(number), np.array(one_pass.progress or (1, 0), "float32")

    def blocks(self, number: tf.Tensor) -> tf.data.Dataset:
        specs = keras.tree.flatten(self._block_spec)

        def next_block(_: tf.Tensor) -> Nest:
            arrays = call_python(self._next_block, [number], [spec.dtype for spec in specs])
            leaves = tf.nest.flatten(arrays)
            for leaf, spec in zip(leaves, specs, strict=True):
                leaf.set_shape(spec.shape)
            return keras.tree.pack_sequence_as(self._block_spec, leaves)

        # Whole blocks wait here, so that reading the next one overlaps with training.
        return tf.data.Dataset.range(2**62).map(next_block).take_while(_has_rows).prefetch(1)

    def _next_block(self, number: np.ndarray) -> list[np.ndarray]:
        """The next block's arrays, which have no rows once the pass is over."""
        if int(number) not in self._passes:
            raise RuntimeError(f"At most {_OPEN_PASSES} passes over one data set can run at once.")
        block = next(self._passes[int(number)][1], None)
        if block is not None:
            return keras.tree.flatten(block)
        specs = keras.tree.flatten(self._block_spec)
        return [_no_rows(spec.shape[1:], spec.dtype.as_numpy_dtype) for spec in specs]

    def corrected(self, batch: Batch, number: tf.Tensor, step: tf.Tensor) -> Batch:
        """The batch with a reviewer's labels."""
        if (corrections := self._preparation.corrections) is None:
            return batch
        leaves = tf.nest.flatten(batch[1])
        old = leaves[corrections.target]
        new = call_python(self._correct, [number, step * self._batch_size, old], old.dtype)
        leaves[corrections.target] = tf.ensure_shape(new, old.shape)
        return (batch[0], tf.nest.pack_sequence_as(batch[1], leaves), *batch[2:])

    def _correct(self, number: np.ndarray, start: np.ndarray, targets: np.ndarray) -> np.ndarray:
        assert self._preparation.corrections is not None
        rows = self._passes[int(number)][0].rows[start : start + len(targets)]
        return self._preparation.corrections.apply_to_leaf(rows, targets)

    def reported(self, batch: Batch, number: tf.Tensor) -> Batch:
        """The same batch, once it has been reported as sent."""
        x, y = (list(map(densified, batches.leaves_of(part))) for part in batches.split(batch)[:2])
        report = call_python(self._report, [number, len(x), *x, *y], tf.bool)
        with tf.control_dependencies([report]):
            return batches.map_leaves(tf.identity, batch)

    def _report(self, number: np.ndarray, num_inputs: np.ndarray, *leaves: np.ndarray) -> bool:
        if on_sent := self._passes[int(number)][0].on_sent:
            on_sent(leaves[:num_inputs], leaves[num_inputs:])
        return True
