"""What every backend offers."""

import contextlib
from collections.abc import Callable
from typing import Any, Protocol

import keras
import numpy as np
from keras import ops

from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data.batches import dense, map_leaves


class Inference(Protocol):
    def __call__(self, batch: Batch, step_result: Any = None) -> Any:
        """`step_result` is what the train function has just returned, if `fit` is in an epoch."""


class Backend:
    """Makes a train function that is Keras's own around a `RecordedStep`.

    It carries the plan's values in and the fields out. They stay on the device until `collect`.

    Args:
        capacity: The most rows that will pass between two calls of `collect`.

    Attributes:
        sees_loss_inputs: Whether what the step gives to `compute_loss` can be used after it.
        runs_from_python: Whether Python hands the step each batch.
    """

    sees_loss_inputs = runs_from_python = True
    watcher: Any

    def __init__(self, step: Any, capacity: int) -> None:
        self.step, self.model, self.capacity = step, step.measurer.model, capacity
        self._planned: Fields = {}
        self._position = 0

    def make_train_function(self) -> Callable[..., Any]:
        raise NotImplementedError

    def begin_epoch(self, planned: Fields) -> None:
        """`planned` has named values for each position of the plan."""
        self._planned, self._position = planned, 0

    def collect(self) -> Fields:
        """The fields of the rows since the last call, as NumPy arrays. Empty if there were none."""
        raise NotImplementedError

    @staticmethod
    def local_part(batch: Batch) -> Batch:
        """Some rows of a batch that may be spread over devices."""
        return batch

    def fingerprints(self, x: Nest, y: Nest, short: bool) -> Tensor:
        raise NotImplementedError

    def close(self) -> None:
        """Lets go of what it holds of `fit`'s."""

    def rescue_weights(self) -> None:
        """Leaves the model usable when an error ends `fit` from inside the train function."""

    def from_all_devices(self, values: Nest) -> tuple[Nest, Any]:
        """The rows of the whole batch, and where this device's own rows begin among them."""
        return values, 0

    def own_share(self, values: Nest, rows: Tensor) -> Nest:
        """This device's part of some rows of the whole batch."""
        return map_leaves(lambda leaf: ops.take(leaf, rows, axis=0), values)

    def without_gradients(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def _next_planned(self, size: int) -> Fields:
        """For backends that take their steps one by one in Python."""
        start, self._position = self._position, self._position + size
        if not self._planned:
            return {}
        positions = np.arange(start, self._position)
        return {name: a.take(positions, 0, mode="clip") for name, a in self._planned.items()}

    @staticmethod
    def outside_tracing() -> contextlib.AbstractContextManager[Any]:
        """Inside it, operations on constants give their values at once."""
        return contextlib.nullcontext()

    @staticmethod
    def gradient(model: keras.Model, function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
        """Of a function that gives one number, and may use the model's variables."""
        raise NotImplementedError

    @staticmethod
    def as_tensors(batch: Batch) -> Batch:
        """A batch of NumPy or tf.data as the backend's tensors."""
        return map_leaves(lambda leaf: ops.convert_to_tensor(np.array(dense(leaf))), batch)

    @classmethod
    def run_eagerly(cls, model: keras.Model, function: Callable[[Batch], Any], batch: Batch) -> Any:
        """Calls a function of the model and a batch, and leaves the model's state alone."""
        with keras.StatelessScope():
            return function(cls.as_tensors(batch))

    @classmethod
    def run_for_shapes(
        cls, model: keras.Model, function: Callable[[Batch], Any], batch: Batch
    ) -> None:
        """The same in the cheapest way, for a function that looks at no values."""
        cls.run_eagerly(model, function, batch)

    @classmethod
    def compile_inference(cls, model: keras.Model, function: Callable[[Batch], Any]) -> Inference:
        """The same, compiled as the model's own `evaluate` is."""
        return lambda batch, step_result=None: cls.run_eagerly(model, function, batch)
