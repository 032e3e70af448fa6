"""On PyTorch the train function runs in Python, so the rows are measured around each step."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import torch

from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data import fingerprints
from keras_curriculum.data.batches import count_rows, leaves_of
from keras_curriculum.data.fingerprints.on_device import DeviceArithmetic
from keras_curriculum.step.backends.base import Backend


class TorchBackend(Backend):
    def make_train_function(self) -> Callable[..., Any]:
        # Only the watcher is inside Keras's function, so `torch.compile` keeps its graph whole.
        plain = self.model.train_function
        is_compiled = bool(self.model.jit_compile)
        self.watcher = self.step.make_watcher(keeps_masks=is_compiled, detaches=is_compiled)
        self._observed: list[Fields] = []

        def train_function(batches: list[Batch]) -> Any:
            logs = {}
            for batch in batches:
                planned = (
                    self.as_tensors(self._next_planned(count_rows(batch))) if self._planned else {}
                )
                logs, fields = self.step.run(lambda rows: plain([rows]), batch, planned, self)
                if fields:
                    self._observed.append({name: a.detach() for name, a in fields.items()})
            return logs

        return train_function

    def collect(self) -> Fields:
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
