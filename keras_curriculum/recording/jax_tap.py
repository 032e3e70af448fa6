"""On JAX the step returns its rows among its logs, and they are taken out before Keras looks."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from keras_curriculum.recording.capture import Capture, replaced
from keras_curriculum.recording.meter import masks_of, unpack
from keras_curriculum.recording.tap import Choice, Tap, with_chosen


def _laid_out(tensor: jax.Array, *, by_row: bool) -> jax.Array:
    """Under a distribution: split by row over the devices, or whole on each."""
    distribution = keras.distribution.distribution()
    if distribution is None:
        return tensor
    mesh = distribution.device_mesh
    axes = [mesh.axis_names[0] if by_row else None, *[None] * (tensor.ndim - 1)]
    return keras.distribution.distribute_tensor(tensor, keras.distribution.TensorLayout(axes, mesh))


class JaxTap(Tap):
    _state: Any = None

    def make_train_function(self) -> Callable[..., Any]:
        model, choice, train_step = self.model, self.choice, self.model.train_step
        capture = Capture(self.meter, from_loss=False)

        def tapped_step(state: Any, inputs: Any) -> Any:
            batch, irreducible = inputs
            if choice:
                table, batch = self._choose(choice, state, batch, irreducible)
                logs, state = train_step(state, batch)
            else:
                with capture.watching():
                    logs, state = train_step(state, batch)
                    table = capture.table(batch)
            return (logs, _laid_out(table, by_row=False)), state

        with replaced(model, train_step=tapped_step, steps_per_execution=1):
            model.make_train_function(force=True)
        compiled_step = model.train_function

        def one_step(state: Any, batch: Any) -> Any:
            self._state = state
            irreducible = self._next_irreducible(batch) if choice else None
            (logs, table), state = compiled_step(state, iter([(batch, irreducible)]))
            self._tables.append(table)
            self._state = state
            return logs, state

        # Fused steps keep only their last logs, so Keras's uncompiled loop runs the compiled step.
        with replaced(model, train_step=one_step, run_eagerly=True):
            model.make_train_function(force=True)
        return model.train_function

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

    def _measure(self, variables: Any, batch: Any, signed: bool = False) -> jax.Array:
        x, y, _ = unpack(batch)
        trainable, non_trainable = variables
        mapping = zip(
            [*self.model.trainable_variables, *self.model.non_trainable_variables],
            [*trainable, *non_trainable],
            strict=True,
        )
        with keras.StatelessScope(list(mapping)):
            y_pred = self.model(x, training=False)
            return self.meter.table(x, y, y_pred, masks_of(y_pred), sent=(x, y) if signed else None)

    def _choose(self, choice: Choice, state: Any, batch: Any, irreducible: Any) -> tuple[Any, Any]:
        table = self._measure(state[:2], batch, signed=True)
        best = choice.best(table, irreducible)
        batch = jax.tree.map(lambda leaf: _laid_out(leaf[best], by_row=True), batch)
        if keras.distribution.distribution() is None:
            return with_chosen(table, best), batch
        # A padded batch keeps its share of the real rows only, weighted as a short batch would be.
        real = jnp.isfinite(irreducible).sum()
        active = jnp.arange(len(best)) < choice.count(real)
        scale = active * (len(best) / choice.count(real)) * (real / len(table))
        x, y, weight = batch
        weight = jax.tree.map(lambda w: w * scale.reshape(-1, *[1] * (w.ndim - 1)), weight)
        return with_chosen(table, best, active.astype("float32")), (x, y, weight)

    def collect(self) -> np.ndarray:
        tables = jax.device_get(self._tables)
        return np.concatenate(tables) if tables else np.zeros((0, self.meter.width), "float32")

    @cached_property
    def _score(self) -> Callable[..., Any]:
        compiled = self.model.jit_compile and not self.model.run_eagerly
        return jax.jit(self._measure) if compiled else self._measure

    def score(self, batch: Any, step_result: Any = None) -> Any:
        if step_result is None:
            groups = (self.model.trainable_variables, self.model.non_trainable_variables)
            variables: Any = tuple([variable.value for variable in group] for group in groups)
        else:  # Inside an epoch the weights live in the step's state, and not in the model.
            variables = tuple(map(list, step_result[1][:2]))
        return self._score(variables, keras.tree.map_structure(np.asarray, batch))
