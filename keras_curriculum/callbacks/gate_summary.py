"""`GateSummary`: Highway gates in TensorBoard."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_curriculum.callbacks.base import Logs
from keras_curriculum.callbacks.scoring import as_backend, ensure_built
from keras_curriculum.data.examples import Examples, split
from keras_curriculum.data.source import spaced_rows
from keras_curriculum.errors import check_count
from keras_curriculum.files import PathLike
from keras_curriculum.layers.gates import layer_names, read_gates
from keras_curriculum.recording import distribution
from keras_curriculum.reporting.tensorboard import Board, histogram


class GateSummary(keras.callbacks.Callback):
    """After each epoch, writes each Highway layer's gate values on a fixed sample to TensorBoard.

    The tags are `gates/<layer>` (a histogram) and `gate_mean/<layer>`. Padding is left out.

    Args:
        data: Inputs, or anything that `Curriculum` takes. Several inputs go in a tuple of their
            own, as in `((x1, x2),)`.
        log_dir: The summaries go to its subfolder `gates`.
        num_examples: The size of the sample, which is evenly spaced over the data.
        **reading: `transform`, `batch_transform` and `padding`, as in `Curriculum`.
    """

    def __init__(
        self,
        data: Any,
        log_dir: PathLike,
        *,
        num_examples: int = 256,
        batch_size: int = 32,
        **reading: Any,
    ) -> None:
        super().__init__()
        self._examples = examples = Examples(data, batch_size, **reading)
        rows = spaced_rows(examples.num_examples, check_count("num_examples", num_examples))
        self._sample = [split(batch)[0] for batch in examples.read(rows, batch_size)]
        self._board = Board(log_dir, "gates")

    def on_train_begin(self, logs: Logs = None) -> None:
        distribution.check_model(self.model)
        ensure_built(self.model, self._examples)
        readings = read_gates(self.model, as_backend(self._sample[0]))
        self._names = layer_names(self.model, readings)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        gates: dict[str, list[np.ndarray]] = {}
        for x in self._sample:
            for reading in read_gates(self.model, as_backend(x)):
                name = self._names.get(id(reading.layer)) or reading.layer.name
                gates.setdefault(name, []).append(reading.gate[reading.keep].ravel())
        if not distribution.is_writer():
            return
        with self._board.at(epoch):
            for name, parts in gates.items():
                values = np.concatenate(parts)
                histogram(f"gates/{name}", values)
                tf.summary.scalar(f"gate_mean/{name}", values.mean())
