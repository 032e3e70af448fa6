"""What the three backends' taps share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_curriculum.recording.losses import INFINITY
from keras_curriculum.recording.meter import Meter, masks_of, unpack


@dataclass(frozen=True)
class Choice:
    """RHO-loss: of every `candidates` rows, the step trains on `keep`."""

    keep: int
    candidates: int

    def count(self, num_rows: Any) -> Any:
        return (num_rows * self.keep + self.candidates - 1) // self.candidates

    def best(self, table: Any, irreducible: Any) -> Any:
        """The positions with the highest reducible loss, highest first."""
        reducible = table[:, 0] - irreducible
        reducible = ops.where(ops.isnan(reducible), -INFINITY, reducible)
        return ops.top_k(reducible, self.count(ops.shape(table)[0]))[1]


def with_chosen(table: Any, positions: Any, flags: Any = None) -> Any:
    """Adds a last column that is 1 for the rows that are trained on."""
    flags = ops.ones_like(positions, dtype="float32") if flags is None else flags
    chosen = ops.scatter(ops.expand_dims(positions, 1), flags, (ops.shape(table)[0],))
    return ops.concatenate([table, ops.expand_dims(chosen, 1)], axis=1)


def measure_by_inference(meter: Meter, batch: Any, *, signed: bool = False) -> Any:
    """A forward pass with the model's own variables, which leaves them unchanged."""
    x, y, _ = unpack(batch)
    with keras.StatelessScope():
        y_pred = meter.model(x, training=False)
    return meter.table(x, y, y_pred, masks_of(y_pred), sent=(x, y) if signed else None)


class Tap:
    """Gives a train function that is Keras's own, and keeps a table row for each example.

    The rows stay on the device until `collect`.
    """

    def __init__(self, meter: Meter, capacity: int, choice: Choice | None) -> None:
        self.meter, self.model = meter, meter.model
        self.capacity, self.choice = capacity, choice
        self._tables: list[Any] = []
        self._irreducible: Any = None
        self._cursor: Any = 0

    def make_train_function(self) -> Callable[..., Any]:
        raise NotImplementedError

    def begin_epoch(self, irreducible: np.ndarray | None) -> None:
        """`irreducible` has a value for each position of the plan."""
        self._tables, self._cursor, self._irreducible = [], 0, irreducible

    def collect(self) -> np.ndarray:
        raise NotImplementedError

    def rescue_weights(self) -> None:
        """Leaves the model usable when an error ends `fit` from inside the train function."""

    def score(self, batch: Any, step_result: Any = None) -> Any:
        """The table for a batch of tf.data tensors, by inference under the current weights.

        `step_result` is what the train function has just returned, if `fit` is inside an epoch.
        """
        raise NotImplementedError

    def _next_irreducible(self, batch: Any) -> np.ndarray:
        size = keras.tree.flatten(batch)[0].shape[0]
        positions = np.arange(self._cursor, self._cursor + size)
        self._cursor += size
        return self._irreducible.take(positions, mode="clip")


def make_tap(meter: Meter, capacity: int = 0, choice: Choice | None = None) -> Tap:
    backend = keras.backend.backend()
    if backend == "tensorflow":
        from keras_curriculum.recording.tensorflow_tap import TensorFlowTap

        return TensorFlowTap(meter, capacity, choice)
    if backend == "jax":
        from keras_curriculum.recording.jax_tap import JaxTap

        return JaxTap(meter, capacity, choice)
    if backend == "torch":
        from keras_curriculum.recording.torch_tap import TorchTap

        return TorchTap(meter, capacity, choice)
    raise ValueError(f"The '{backend}' backend cannot train. Use tensorflow, jax or torch.")
