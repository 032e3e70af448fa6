"""On TensorFlow the step writes its rows to a variable, which survives XLA and fused steps."""

import contextlib
from collections.abc import Callable, Hashable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data import fingerprints
from keras_curriculum.data.batches import leaves_of, map_leaves
from keras_curriculum.data.fingerprints.on_device import DeviceArithmetic
from keras_curriculum.data.fingerprints.stored import StoredValues
from keras_curriculum.data.tf_data import as_tensor, densified
from keras_curriculum.step import tensorflow_ops
from keras_curriculum.step.backends.base import Backend, Inference
from keras_curriculum.step.backends.iterators import IteratorKeeper
from keras_curriculum.step.backends.packing import Packer
from keras_curriculum.step.hooks.substitution import replaced


def _bits_of(floats: Tensor) -> Tensor:
    return tf.bitcast(floats, tf.int32)


def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def _as_matrix(leaf: Tensor, ops: Any) -> Any:
    """A tensor of known rank; or, of a sparse matrix, only what it stores."""
    if isinstance(leaf, tf.SparseTensor) and leaf.shape.rank == 2:
        rows, columns = leaf.indices[:, 0], ops.cast(leaf.indices[:, 1], "int32")
        return StoredValues(leaf.values, rows, columns, leaf.dense_shape[0])
    leaf = densified(leaf)
    is_known = tf.TensorShape(leaf.shape).rank is not None
    return leaf if is_known else tf.reshape(leaf, [tf.shape(leaf)[0], -1])


def _once_for_all_replicas(function: Callable[[Nest], Any], values: Nest) -> Any:
    """Calls `function` with the replicas' rows joined in the order of the global batch."""
    if not tf.distribute.has_strategy():
        return function(values)

    def merged(strategy: tf.distribute.Strategy, per_replica: Nest) -> Any:
        parts = strategy.experimental_local_results(per_replica)
        return function(tf.nest.map_structure(lambda *leaves: tf.concat(leaves, 0), *parts))

    return tf.distribute.get_replica_context().merge_call(merged, args=(values,))


def _count_rows(values: Nest) -> Tensor:
    return tf.cast(tf.shape(leaves_of(values)[0])[0], tf.int32)


def _first_own_row(values: Nest) -> Any:
    if not tf.distribute.has_strategy():
        return 0
    sizes = _once_for_all_replicas(tf.identity, _count_rows(values)[None])
    return tf.reduce_sum(sizes[: tf.distribute.get_replica_context().replica_id_in_sync_group])


class TensorFlowBackend(Backend):
    def make_train_function(self) -> Callable[..., Any]:
        self.watcher = self.step.make_watcher(by_thread=True)
        # TensorFlow keeps an `int32` variable on the host, where a GPU step cannot write to it.
        self._packer = Packer(tf.bitcast, "uint32")
        self._table: tf.Variable | None = None
        # The rows since the epoch began, and how many of them have been collected.
        self._written, self._collected = (tf.Variable(0, False, dtype=tf.int64) for _ in range(2))
        self._by_layout: dict[Hashable, tuple[Fields, Callable[..., Any]]] = {}
        is_distributed = "Default" not in type(self.model.distribute_strategy).__name__
        self.runs_from_python = self.model.steps_per_execution == 1 and not is_distributed
        self._iterators = IteratorKeeper()

        def train_function(batches: Any) -> Any:
            self._iterators.hold(batches)
            # Keras takes three operations to draw from a tf.data iterator, and `next` takes one.
            return self._function(iter([next(batches)]) if self.runs_from_python else batches)

        return train_function

    def close(self) -> None:
        self._iterators.release()

    def _keras_function(self) -> Callable[..., Any]:
        train_step = self.model.train_step

        def recording_step(batch: Batch) -> Any:
            logs, fields = self.step.run(train_step, batch, self._read_planned(batch), self)
            if fields:
                _once_for_all_replicas(self._write, self._packer.pack(fields))
            return logs

        with replaced(self.model, train_step=recording_step, train_function=None):
            self.model.make_train_function(force=True)
            return self.model.train_function

    def begin_epoch(self, planned: Fields) -> None:
        """As on JAX, the step is traced once for each set of planned values that it meets."""
        for counter in (self._written, self._collected):
            counter.assign(0)
        layout = tuple((name, values.shape) for name, values in planned.items())
        if layout not in self._by_layout:
            variables = {name: tf.Variable(values, False) for name, values in planned.items()}
            self._by_layout[layout] = variables, self._keras_function()
        self._planned, self._function = self._by_layout[layout]
        for name, values in planned.items():
            self._planned[name].assign(values)

    def _read_planned(self, batch: Batch) -> Fields:
        if not self._planned:
            return {}
        start = self._written + tf.cast(_first_own_row(batch), tf.int64)
        positions = tf.minimum(start + tensorflow_ops.arange(_count_rows(batch)), self.capacity - 1)
        return {name: tf.gather(values, positions) for name, values in self._planned.items()}

    def _write(self, rows: Tensor) -> None:
        """Rows beyond the capacity all go to one spare row, and `collect` reports them."""
        if self._table is None:
            with tf.init_scope():
                self._table = tf.Variable(
                    tf.zeros((self.capacity + 1, rows.shape[1]), rows.dtype), False
                )
        size = tf.cast(_count_rows(rows), tf.int64)
        start = self._written.assign_add(size) - size - self._collected
        places = tf.minimum(start + tensorflow_ops.arange(_count_rows(rows)), self.capacity)
        self._table.scatter_update(tf.IndexedSlices(rows, places))

    def collect(self) -> Fields:
        written = int(self._written.numpy())
        size = min(written - int(self._collected.numpy()), self.capacity + 1)
        self._collected.assign(written)
        if self._table is None or not size:
            return {}
        return self._packer.unpack(np.array(self._table[:size]))

    def fingerprints(self, x: Nest, y: Nest, short: bool) -> Tensor:
        ops = tensorflow_ops if has_gpu() and not self.model.jit_compile else keras.ops
        inputs, targets = ([_as_matrix(a, ops) for a in leaves_of(part)] for part in (x, y))
        if self._fingerprints_in_graph([*inputs, *targets], short):
            return DeviceArithmetic(_bits_of, ops).halves_of(inputs, targets, short=short)
        inputs, targets = (list(map(densified, leaves_of(part))) for part in (x, y))
        count = len(inputs)
        halves = tf.numpy_function(
            lambda *leaves: fingerprints.halves_of(leaves[:count], leaves[count:], short=short),
            [*inputs, *targets],
            tf.int32,
            stateful=False,
        )
        halves.set_shape([None, 1 if short else 2])
        return halves

    def _fingerprints_in_graph(self, leaves: list[Tensor], short: bool) -> bool:
        """Or else in NumPy, which takes a sixth of the time of many unfused operations."""
        is_sparse = any(isinstance(leaf, StoredValues) for leaf in leaves)
        dense = (leaf.values if isinstance(leaf, StoredValues) else leaf for leaf in leaves)
        dtypes = {tf.as_dtype(leaf.dtype) for leaf in dense}
        if tf.string in dtypes:
            return False
        if is_sparse or self.model.jit_compile or has_gpu():
            return True
        # Other floats need a cast, in which TensorFlow would round the tiniest to 0.
        return short and all(dtype == tf.float32 or dtype.is_integer for dtype in dtypes)

    def from_all_devices(self, values: Nest) -> tuple[Nest, Any]:
        return _once_for_all_replicas(lambda joined: joined, values), _first_own_row(values)

    def own_share(self, values: Nest, rows: Tensor) -> Nest:
        context = tf.distribute.get_replica_context()
        if context.num_replicas_in_sync > 1:
            share = -(-tf.size(rows) // context.num_replicas_in_sync)
            start = share * context.replica_id_in_sync_group
            rows = rows[start : start + share]
        return map_leaves(lambda leaf: tf.gather(leaf, rows), values)

    outside_tracing = staticmethod(tf.init_scope)

    @staticmethod
    def gradient(model: keras.Model, function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(at)
            total = function(at)
        return tf.convert_to_tensor(tape.gradient(total, at, unconnected_gradients="zero"))

    @staticmethod
    def local_part(batch: Batch) -> Batch:
        def local(leaf: Any) -> Any:
            return leaf.values[0] if isinstance(leaf, tf.distribute.DistributedValues) else leaf

        return tf.nest.map_structure(local, batch)

    @staticmethod
    def as_tensors(batch: Batch) -> Batch:
        return map_leaves(as_tensor, batch)

    @classmethod
    def run_eagerly(cls, model: keras.Model, function: Callable[[Batch], Any], batch: Batch) -> Any:
        # The first call of `compute_loss` may make metrics, which belong in the model's strategy.
        strategy = model.distribute_strategy
        is_in_scope = strategy is tf.distribute.get_strategy()
        with contextlib.nullcontext() if is_in_scope else strategy.scope():
            return super().run_eagerly(model, function, batch)

    @classmethod
    def compile_inference(cls, model: keras.Model, function: Callable[[Batch], Any]) -> Inference:
        @tf.autograph.experimental.do_not_convert
        def stateless(batch: Batch) -> Any:
            with keras.StatelessScope():
                return function(batch)

        compiled = stateless
        if not model.run_eagerly:
            jit_compile = model.jit_compile if model.compiled else None
            compiled = tf.function(
                stateless, reduce_retracing=True, jit_compile=jit_compile or None
            )
        return lambda batch, step_result=None: compiled(cls.as_tensors(batch))


BACKEND = TensorFlowBackend
