"""The `tf.data.Dataset` that serves the current plan, and remembers what it sent."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from keras_curriculum import signature
from keras_curriculum.data.examples import Examples, split
from keras_curriculum.data.source import call_python, without_autograph
from keras_curriculum.data.weights import Weigher
from keras_curriculum.errors import RecordingError, warn

_TF_OPS = SimpleNamespace(
    abs=tf.abs,
    arange=tf.range,
    cast=tf.cast,
    reshape=tf.reshape,
    shape=tf.shape,
    sum=tf.reduce_sum,
    zeros=tf.zeros,
)
_MISPLACED = {
    "cache": "Call it on the data that you give to `Curriculum`.",
    "filter": "Call it on the data that you give to `Curriculum`.",
    "repeat": "Remove it, and `steps_per_epoch` too: `fit` starts each epoch afresh.",
    "shuffle": "Remove it: the policy shuffles.",
}


@dataclass
class Serving:
    """An epoch's rows in the order in which they are served, and the signatures sent per pass."""

    rows: np.ndarray
    weights: np.ndarray
    progress: tuple[float, float]
    passes: dict[int, list[np.ndarray]] = field(default_factory=dict)

    def was_seen(self, seen: np.ndarray) -> bool:
        """Other passes than `fit`'s may run, a peek for one, so any pass may match."""
        sent = [list(blocks) for blocks in list(self.passes.values())]
        return any(signature.agree(seen, np.concatenate(blocks)) for blocks in sent if blocks)


class Selector:
    """Each pass over `dataset` asks for the plan when its first batch is drawn, and no sooner.

    With `pad`, the last batch is filled up with rows of weight 0, for devices that must share
    every batch equally.
    """

    def __init__(
        self,
        examples: Examples,
        batch_size: int,
        size: int,
        *,
        weighted: bool,
        class_weight: Mapping[int, float] | None,
        seed: int,
        pad: bool,
    ) -> None:
        self._examples, self._batch_size, self._seed, self._pad = examples, batch_size, seed, pad
        self._size = size
        self.steps = math.ceil(size / batch_size)
        self.served_size = self.steps * batch_size if pad else size
        self.serving: Serving | None = None
        self._pass_numbers = itertools.count()
        needs_weights = weighted or pad or class_weight or split(examples.probe)[2] is not None
        self._weigher = Weigher(examples.probe, class_weight) if needs_weights else None
        self.dataset = self._build()

    def prepare(
        self,
        rows: np.ndarray,
        weights: np.ndarray | None,
        progress: tuple[float, float],
        rng: np.random.Generator,
    ) -> Serving:
        order = self._examples.source.arrange(rows, rng)
        if weights is None:
            weights = np.ones(len(rows) if self._weigher else 0, "float32")
        rows, weights = rows[order], weights[order] if self._weigher else weights
        if extra := self.served_size - self._size:
            real = self._batch_size - extra
            # Keras divides by the batch size, padding included.
            last = weights[-real:] * np.float32(self._batch_size / real)
            weights = np.concatenate([weights[:-real], last, np.zeros(extra, "float32")])
        return Serving(rows, weights, progress)

    def _open_pass(self) -> tuple[Any, ...]:
        number, serving = next(self._pass_numbers), self.serving
        if serving is None:  # Outside `fit`, this is an ordinary shuffled data set.
            rng = np.random.default_rng([self._seed, number])
            rows = np.resize(rng.permutation(self._examples.num_examples), self._size)
            serving = self.prepare(rows, None, (1.0, 1.0), rng)
        serving.passes[number] = []
        return (
            np.int64(number),
            serving.rows,
            serving.weights,
            np.array(serving.progress, "float32"),
        )

    def _note_sent(self, number: np.ndarray, signatures: np.ndarray) -> bool:
        if (serving := self.serving) and int(number) in serving.passes:
            serving.passes[int(number)].append(signatures.copy())
        return True

    def _note_last_batch(self) -> np.int64:
        if self.serving is None and self.steps > 1:
            warn(
                "`curriculum.dataset` was read to its end without its callback: it served a plain "
                "shuffle, and nothing was recorded. Pass `callbacks=[curriculum]` to `fit`."
            )
        return np.int64(0)

    def _one_pass(self, _: tf.Tensor) -> tf.data.Dataset:
        dtypes = [tf.int64, tf.int64, tf.float32, tf.float32]
        number, rows, weights, span = call_python(self._open_pass, [], dtypes)
        for tensor in (rows, weights, span):
            tensor.set_shape([None])

        def progress(step: tf.Tensor) -> tf.Tensor:
            return span[0] + (span[1] - span[0]) * tf.cast(step, tf.float32) / self.steps

        def send(start: tf.Tensor, block: Any) -> tuple[tf.Tensor, Any]:
            x, y, _ = split(block)
            size = _count_rows(x)
            sent = [signature.signature(tf.nest.flatten(part), size, _TF_OPS) for part in (x, y)]
            noted = call_python(self._note_sent, [number, tf.stack(sent, axis=1)], tf.bool)
            if self._weigher:
                block = self._weigher(block, weights[start : start + size])
            with tf.control_dependencies([noted]):
                return start + size, block

        dataset, is_cut = self._examples.blocks(rows, self._batch_size, True, progress)
        if self._pad:
            dataset, is_cut = dataset if is_cut else dataset.rebatch(self._batch_size), True
            dataset = dataset.enumerate().map(lambda _, b: tf.nest.map_structure(self._filled, b))
        dataset = dataset.scan(0, send)
        # Whole blocks wait here, so that reading the next one overlaps with training.
        return dataset if is_cut else dataset.prefetch(1).rebatch(self._batch_size)

    def _filled(self, leaf: tf.Tensor) -> tf.Tensor:
        return tf.gather(leaf, tf.range(self._batch_size) % tf.shape(leaf)[0])

    @without_autograph
    def _build(self) -> tf.data.Dataset:
        batches = tf.data.Dataset.range(1).flat_map(self._one_pass).prefetch(2)
        if self._pad:
            static = lambda leaf: tf.ensure_shape(leaf, [self._batch_size, *leaf.shape[1:]])  # noqa: E731
            batches = batches.enumerate().map(lambda _, b: tf.nest.map_structure(static, b))
        # This comes after the prefetch, so it runs only when the last batch is really taken.
        last = tf.data.Dataset.range(1).map(
            lambda _: tf.ensure_shape(call_python(self._note_last_batch, [], tf.int64), [])
        )
        ticks = tf.data.Dataset.range(self.steps - 1).concatenate(last)
        dataset = (
            tf.data.Dataset.zip(batches, ticks)
            .map(lambda batch, _: batch)
            .apply(tf.data.experimental.assert_cardinality(self.steps))
            .with_options(self._examples.lazy_options())
        )
        dataset.selector = self  # The pipeline itself refers to us only weakly.
        for method in _MISPLACED:
            setattr(dataset, method, lambda *_, method=method, **__: _refuse(method))
        return dataset


def _count_rows(x: Any) -> tf.Tensor:
    return tf.cast(tf.shape(tf.nest.flatten(x)[0])[0], tf.int32)


def _refuse(method: str) -> NoReturn:
    raise RecordingError(
        f"`.{method}()` on `curriculum.dataset` would make an epoch differ from its plan. "
        + _MISPLACED[method]
    )
