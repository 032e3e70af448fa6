"""On PyTorch the train function runs in Python, so the rows are measured around the steps."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import torch

from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data import fingerprints
from keras_curriculum.data.batches import count_rows, leaves_of, map_leaves
from keras_curriculum.data.fingerprints.on_device import DeviceArithmetic
from keras_curriculum.step.backends.base import Backend
from keras_curriculum.step.measuring.losses import LossInputs
from keras_curriculum.step.recorded_step import Seen

_MOST_WAITING_VALUES = 2**21


def _tensors_of(seen: Seen) -> Nest:
    inputs = seen.inputs
    return seen.x, seen.y, seen.weights, seen.logits, inputs.y, inputs.y_pred, inputs.sample_weight


def _with_tensors(seen: Seen, tensors: Nest) -> Seen:
    x, y, weights, logits, y_true, y_pred, sample_weight = tensors
    return Seen(x, y, weights, LossInputs(x, y_true, y_pred, sample_weight, training=True), logits)


def _copied(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()


def _joined(*tensors: Tensor) -> Tensor:
    return None if tensors[0] is None else torch.cat(tensors)


class TorchBackend(Backend):
    def make_train_function(self) -> Callable[..., Any]:
        # Only the watcher is inside Keras's function, so `torch.compile` keeps its graph whole.
        plain = self.model.train_function
        is_compiled = bool(self.model.jit_compile)
        self.watcher = self.step.make_watcher(keeps_masks=is_compiled, detaches=is_compiled)
        self._observed: list[Fields] = []
        self._waiting: list[Seen] = []
        self._waiting_shapes: list[Any] = []

        def train_function(batches: list[Batch]) -> Any:
            logs = {}
            for batch in batches:
                planned = (
                    self.as_tensors(self._next_planned(count_rows(batch))) if self._planned else {}
                )
                logs = self._step(lambda rows: plain([rows]), batch, planned)
            return logs

        return train_function

    def _step(self, train: Callable[[Batch], Any], batch: Batch, planned: Fields) -> Any:
        """Each operation costs Python's time, so small steps wait to be measured together."""
        if self.step.selection:
            logs, fields = self.step.run(train, batch, planned, self)
            self._keep(fields)
            return logs
        logs, seen = self.step.watch(train, batch, planned, self)
        if seen is None:
            return logs
        tensors = leaves_of(_tensors_of(seen))
        size = sum(tensor.numel() for tensor in tensors)
        may_wait = self.step.measurer.can_measure_later and size < _MOST_WAITING_VALUES / 4
        shapes = [(tensor.shape[1:], tensor.dtype) for tensor in tensors]
        if shapes != self._waiting_shapes or (len(self._waiting) + 1) * size > _MOST_WAITING_VALUES:
            self._measure_waiting()
        if may_wait and all(tensor.layout == torch.strided for tensor in tensors):
            # Copies, as a generator may fill the same array again.
            self._waiting.append(_with_tensors(seen, map_leaves(_copied, _tensors_of(seen))))
            self._waiting_shapes = shapes
        else:
            self._measure_waiting()
            self._keep(self.step.measure(seen, self))
        return logs

    def _measure_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting:
            joined = keras.tree.map_structure(_joined, *map(_tensors_of, waiting))
            self._keep(self.step.measure(_with_tensors(waiting[0], joined), self))

    def _keep(self, fields: Fields) -> None:
        self._observed.append({name: values.detach() for name, values in fields.items()})

    def collect(self) -> Fields:
        self._measure_waiting()
        observed, self._observed = self._observed, []
        names = observed[0] if observed else ()
        return {name: torch.cat([part[name] for part in observed]).cpu().numpy() for name in names}

    def fingerprints(self, x: Nest, y: Nest, short: bool) -> Tensor:
        parts = [[leaf.detach().to_dense() for leaf in leaves_of(part)] for part in (x, y)]
        if any(not leaf.is_cpu or leaf.dtype == torch.bfloat16 for part in parts for leaf in part):
            arithmetic = DeviceArithmetic(lambda floats: floats.view(torch.int32))
            return arithmetic.halves_of(*parts, short=short)
        arrays = ([leaf.numpy() for leaf in part] for part in parts)
        return torch.from_numpy(fingerprints.halves_of(*arrays, short=short))

    @staticmethod
    def gradient(model: keras.Model, function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
        with torch.enable_grad():
            total = function(at := at.detach().requires_grad_())
            found = (
                torch.autograd.grad(total, at, allow_unused=True) if total.requires_grad else [None]
            )
        return torch.zeros_like(at) if found[0] is None else found[0]

    def without_gradients(self) -> contextlib.AbstractContextManager[Any]:
        return torch.no_grad()

    @classmethod
    def run_eagerly(cls, model: keras.Model, function: Callable[[Batch], Any], batch: Batch) -> Any:
        with torch.no_grad():
            return super().run_eagerly(model, function, batch)


BACKEND = TorchBackend
