"""Inference passes that look at Highway gates."""

from collections.abc import Callable
from typing import Any

import keras

from keras_curriculum.aliases import Batch
from keras_curriculum.data.batches import split
from keras_curriculum.data.examples import Examples
from keras_curriculum.highway.gates import GateCall, gate_calls, layer_names
from keras_curriculum.highway.layers import HighwayBase
from keras_curriculum.step import backends
from keras_curriculum.step.backends.base import Inference
from keras_curriculum.step.inference import first_batch


class GateReader:
    """Calls `summarize` on the gates of each batch, by layer name, inside one compiled function.

    Attributes:
        layers: The Highway layers that the model calls, by name, in the order of the calls.
    """

    def __init__(
        self,
        model: keras.Model,
        examples: Examples,
        summarize: Callable[[dict[str, list[GateCall]], int | None], Any],
    ) -> None:
        self._model, self._summarize, self._backend = model, summarize, backends.current()
        self.layers: dict[str, HighwayBase] = {}
        self._backend.run_for_shapes(model, self._find_layers, first_batch(model, examples))
        self._compiled: Inference | None = self._backend.compile_inference(model, self._read)

    def _find_layers(self, batch: Batch) -> None:
        calls = gate_calls(self._model, split(batch)[0])
        self._names = layer_names(self._model, calls)
        self.layers = {self._names[id(call.layer)]: call.layer for call in calls}

    def _read(self, batch: Batch) -> Any:
        x = split(batch)[0]
        by_layer: dict[str, list[GateCall]] = {}
        for call in gate_calls(self._model, x):
            by_layer.setdefault(self._names[id(call.layer)], []).append(call)
        return self._summarize(by_layer, keras.tree.flatten(x)[0].shape[0])

    def __call__(self, batch: Batch) -> Any:
        inputs = (split(batch)[0],)
        if self._compiled is not None:
            try:
                return self._compiled(inputs)
            except (TypeError, ValueError):  # Gates inside a compiled loop cannot leave it.
                self._compiled = None
        return self._backend.run_eagerly(self._model, self._read, inputs)
