"""On TensorFlow the step writes its rows to a variable, which survives XLA and fused steps."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from keras_curriculum.recording.capture import Capture, replaced
from keras_curriculum.recording.tap import Choice, Tap, measure_by_inference, with_chosen


def _across_replicas(function: Callable[[Any], Any], values: Any) -> Any:
    """Calls `function` once, with the replicas' rows joined in the order of the global batch."""
    context = tf.distribute.get_replica_context()
    if not tf.distribute.has_strategy():
        return function(values)

    def merged(strategy: tf.distribute.Strategy, per_replica: Any) -> Any:
        parts = strategy.experimental_local_results(per_replica)
        return function(tf.nest.map_structure(lambda *leaves: tf.concat(leaves, 0), *parts))

    return context.merge_call(merged, args=(values,))


def _own_share(batch: Any) -> Any:
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return batch
    share = -(-tf.shape(tf.nest.flatten(batch)[0])[0] // context.num_replicas_in_sync)
    start = share * context.replica_id_in_sync_group
    return tf.nest.map_structure(lambda leaf: leaf[start : start + share], batch)


class TensorFlowTap(Tap):
    def make_train_function(self) -> Callable[..., Any]:
        # The spare last row takes whatever exceeds the plan; the cursor then gives that away.
        shape = (self.capacity + 1, self.meter.width + bool(self.choice))
        self._buffer = tf.Variable(tf.zeros(shape), trainable=False)
        self._cursor = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._irreducible = tf.Variable(tf.zeros(shape[0] if self.choice else 1), trainable=False)
        model, choice, train_step = self.model, self.choice, self.model.train_step
        capture = Capture(self.meter)

        def recording_step(batch: Any) -> Any:
            with capture.watching():
                logs = train_step(batch)
                table = capture.table(batch)
            _across_replicas(self._write, table)
            return logs

        def choosing_step(batch: Any) -> Any:
            assert choice is not None
            table = measure_by_inference(self.meter, batch, signed=True)
            chosen = _across_replicas(lambda parts: self._choose(choice, *parts), (table, batch))
            return train_step(_own_share(chosen))

        with replaced(model, train_step=choosing_step if choice else recording_step):
            model.make_train_function(force=True)
        return model.train_function

    def _advance(self, table: tf.Tensor) -> tf.Tensor:
        size = tf.shape(table, tf.int64)[0]
        start = self._cursor.assign_add(size) - size
        return tf.minimum(start + tf.range(size), self.capacity)

    def _write(self, table: tf.Tensor) -> None:
        self._buffer.scatter_update(tf.IndexedSlices(table, self._advance(table)))

    def _choose(self, choice: Choice, table: tf.Tensor, batch: Any) -> Any:
        positions = self._advance(table)
        best = choice.best(table, tf.gather(self._irreducible, positions))
        self._buffer.scatter_update(tf.IndexedSlices(with_chosen(table, best), positions))
        return tf.nest.map_structure(lambda leaf: tf.gather(leaf, best), batch)

    def begin_epoch(self, irreducible: np.ndarray | None) -> None:
        self._cursor.assign(0)
        if irreducible is not None:
            self._irreducible.assign(np.append(irreducible, np.float32(0)))

    def collect(self) -> np.ndarray:
        size = min(int(self._cursor.numpy()), self.capacity + 1)
        return np.asarray(self._buffer.read_value())[:size]

    @cached_property
    def _score(self) -> Callable[[Any], tf.Tensor]:
        @tf.autograph.experimental.do_not_convert
        def score(batch: Any) -> tf.Tensor:
            return measure_by_inference(self.meter, batch)

        if self.model.run_eagerly:
            return score
        return tf.function(score, reduce_retracing=True, jit_compile=self.model.jit_compile or None)

    def score(self, batch: Any, step_result: Any = None) -> Any:
        return self._score(batch)
