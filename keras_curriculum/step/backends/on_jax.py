"""On JAX the step returns its rows among its logs, and they are taken out before Keras looks."""

from collections.abc import Callable
from typing import Any

import jax
import keras
import numpy as np

from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data.batches import dense, map_leaves
from keras_curriculum.data.fingerprints.on_device import DeviceArithmetic
from keras_curriculum.data.fingerprints.stored import StoredValues
from keras_curriculum.step import distribution
from keras_curriculum.step.backends.base import Backend, Inference
from keras_curriculum.step.backends.packing import Packer
from keras_curriculum.step.hooks.substitution import replaced


def _bits_of(floats: Tensor) -> Tensor:
    return jax.lax.bitcast_convert_type(floats, "int32")


def _laid_out(tensor: Tensor, *, by_row: bool) -> Tensor:
    """Under a distribution: split by row over the devices, or whole on each."""
    if not distribution.is_data_parallel() or (
        by_row and len(tensor) % distribution.count_devices()
    ):
        return tensor
    mesh = keras.distribution.distribution().device_mesh
    axes = [mesh.axis_names[0] if by_row else None, *[None] * (tensor.ndim - 1)]
    return keras.distribution.distribute_tensor(tensor, keras.distribution.TensorLayout(axes, mesh))


def _paired(model: keras.Model, values: Any) -> list[tuple[keras.Variable, Tensor]]:
    """Each variable with its value, from `(trainable, non-trainable, metrics)`."""
    variables = [
        *model.trainable_variables,
        *model.non_trainable_variables,
        *model.metrics_variables,
    ]
    return list(zip(variables, [value for group in values for value in group], strict=True))


def _without_optimizer(state: Any) -> Any:
    return list(state[0]), list(state[1]), list(state[3])


class JaxBackend(Backend):
    sees_loss_inputs = False
    outside_tracing = staticmethod(jax.ensure_compile_time_eval)
    _state: Any = None

    def make_train_function(self) -> Callable[..., Any]:
        model, train_step = self.model, self.model.train_step
        # A custom step may call the model in a loop of its own, from which no value can be kept.
        is_keras_step = type(model).train_step is keras.Model.train_step
        self.watcher = self.step.make_watcher(keeps_logits=is_keras_step, keeps_masks=True)
        self._packer = Packer(jax.lax.bitcast_convert_type, "int32")
        self._tables: list[Tensor] = []
        takes_filling_off = self.step.weigher is not None and distribution.is_data_parallel()

        def recording_step(state: Any, inputs: Any) -> Any:
            batch, planned, real_rows = inputs
            if real_rows is not None:  # Its length is known while tracing, which a number is not.
                batch = jax.tree.map(lambda leaf: leaf[: len(real_rows)], batch)
            variables = _paired(model, _without_optimizer(state))
            (logs, state), fields = self.step.run(
                lambda rows: train_step(state, rows), batch, planned, self, variables
            )
            table = _laid_out(self._packer.pack(fields), by_row=False) if fields else None
            return (logs, table), state

        with replaced(model, train_step=recording_step, steps_per_execution=1):
            model.make_train_function(force=True)
        compiled_step = model.train_function

        def one_step(state: Any, batch: Batch) -> Any:
            self._state, planned, real_rows = state, {}, None
            if self._planned or takes_filling_off:
                size = jax.tree.leaves(batch)[0].shape[0]
                if takes_filling_off and 0 < self.capacity - self._position < size:
                    size = self.capacity - self._position
                    real_rows = np.ones(size, bool)
                planned = self._next_planned(size)
            (logs, table), state = compiled_step(state, iter([(batch, planned, real_rows)]))
            if table is not None:
                self._tables.append(table)
            self._state = state
            return logs, state

        # Fused steps keep only their last logs, so Keras's uncompiled loop runs the compiled step.
        with replaced(model, train_step=one_step, run_eagerly=True):
            model.make_train_function(force=True)
        return model.train_function

    def collect(self) -> Fields:
        tables, self._tables = self._tables, []
        return self._packer.unpack(np.concatenate(jax.device_get(tables))) if tables else {}

    def fingerprints(self, x: Nest, y: Nest, short: bool) -> Tensor:
        def as_matrix(leaf: Any) -> Any:
            if type(leaf).__name__ != "BCOO" or leaf.indices.shape[1:] != (2,) or leaf.ndim != 2:
                return leaf
            return StoredValues(leaf.data, leaf.indices[:, 0], leaf.indices[:, 1], leaf.shape[0])

        return DeviceArithmetic(_bits_of).halves_of(*map_leaves(as_matrix, (x, y)), short=short)

    @staticmethod
    def local_part(batch: Batch) -> Batch:
        def local(leaf: Tensor) -> Tensor:
            return leaf if getattr(leaf, "is_fully_addressable", True) else leaf.addressable_data(0)

        return map_leaves(local, batch)

    def own_share(self, values: Nest, rows: Tensor) -> Nest:
        return map_leaves(lambda leaf: _laid_out(leaf[rows], by_row=True), values)

    @staticmethod
    def gradient(model: keras.Model, function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
        values = [(v, v.value) for v in (*model.variables, *model.metrics_variables)]

        def isolated(value: Tensor) -> Tensor:
            with keras.StatelessScope(values):  # What it assigns must not leave its trace.
                return function(value)

        return jax.grad(isolated)(at)

    def rescue_weights(self) -> None:
        # During `fit` the variables are empty, and each step uses up the state before it.
        if self._state is None or any(a.is_deleted() for a in jax.tree.leaves(self._state)):
            return
        model = self.model
        model.jax_state_sync()  # Or else `fit` would write the used-up state back on its way out.
        weights = (model.trainable_variables, model.non_trainable_variables)
        groups = (*weights, model.optimizer.variables, model.metrics_variables)
        for variables, values in zip(groups, self._state, strict=True):
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

    @classmethod
    def run_for_shapes(
        cls, model: keras.Model, function: Callable[[Batch], Any], batch: Batch
    ) -> None:
        # Running it would compile each operation by itself. The scope is outside the trace, as it
        # gives any new variables their first values when it ends.
        with keras.StatelessScope():
            jax.eval_shape(function, map_leaves(dense, batch))

    @classmethod
    def compile_inference(cls, model: keras.Model, function: Callable[[Batch], Any]) -> Inference:
        def stateless(values: Any, batch: Batch) -> Any:
            with keras.StatelessScope(_paired(model, values)):
                return function(batch)

        is_compiled = not model.compiled or (model.jit_compile and not model.run_eagerly)
        compiled = jax.jit(stateless) if is_compiled else stateless
        groups = (model.trainable_variables, model.non_trainable_variables)

        def infer(batch: Batch, step_result: Any = None) -> Any:
            if step_result is None:
                values = tuple(
                    [v.value for v in group] for group in (*groups, model.metrics_variables)
                )
            else:  # Inside an epoch the weights live in the step's state, and not in the model.
                values = _without_optimizer(step_result[1])
            return compiled(
                values, map_leaves(dense, batch) if is_compiled else cls.as_tensors(batch)
            )

        return infer


BACKEND = JaxBackend
