"""`GateSummary`: Highway gates in TensorBoard."""

import copy
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from typing_extensions import Unpack

from keras_curriculum.aliases import Data, Tensor
from keras_curriculum.callbacks.base import Logs
from keras_curriculum.callbacks.tensorboard import Board, histogram
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.data.sources.base import spaced_rows
from keras_curriculum.errors import check_count
from keras_curriculum.files import PathLike
from keras_curriculum.highway.gate_reader import GateReader
from keras_curriculum.highway.gates import GateCall
from keras_curriculum.step import distribution
from keras_curriculum.step.inference import model_batches, rows_per_pass


class GateSummary(keras.callbacks.Callback):
    """After each epoch, writes each Highway layer's gate values on a fixed sample to TensorBoard.

    The tags are `gates/<layer>` (a histogram) and `gate_mean/<layer>`. Padding is left out.

    Args:
        data: Inputs, or anything that `Curriculum` takes. Several inputs go in a tuple of their
            own, as in `((x1, x2),)`.
        log_dir: The summaries go to its subfolder `gates`.
        num_examples: The size of the sample, which is evenly spaced over the data.
        batch_size: The examples in one forward pass.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        model.fit(x, y, epochs=10, callbacks=[kc.GateSummary(x, "logs")])
        ```
    """

    def __init__(
        self,
        data: Data,
        log_dir: PathLike,
        *,
        num_examples: int = 256,
        batch_size: int = 32,
        **reading: Unpack[Reading],
    ) -> None:
        super().__init__()
        self._examples = Examples(data, batch_size, **reading)
        self._rows = spaced_rows(
            self._examples.num_examples, check_count("num_examples", num_examples)
        )
        self._board = Board(log_dir, "gates")

    def __deepcopy__(self, memo: dict[int, Any]) -> "GateSummary":
        """KerasTuner copies callbacks, and neither the data nor an open file needs copying."""
        return copy.copy(self)

    def on_train_begin(self, logs: Logs = None) -> None:
        self._reader = GateReader(self.model, self._examples, _gates)
        size = rows_per_pass(self.model, self._examples)
        self._sample = list(model_batches(self.model, self._examples, self._rows, size))

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        distribution.check_model(self.model)  # On JAX, asking for the model updates its weights.
        readings = [self._reader(batch) for batch in self._sample]
        if not distribution.is_writer():
            return
        with self._board.at(epoch):
            for name in self._reader.layers:
                values = np.concatenate([ops.convert_to_numpy(gates[name]) for gates in readings])
                values = values[values >= 0]
                histogram(f"gates/{name}", values)
                tf.summary.scalar(f"gate_mean/{name}", values.mean())


def _gates(by_layer: dict[str, list[GateCall]], num_examples: int | None) -> dict[str, Tensor]:
    """Each layer's gate values in one row, with -1 for padding."""
    return {
        name: ops.concatenate(
            [ops.reshape(ops.where(c.keep > 0, c.gate, -1.0), (-1,)) for c in calls]
        )
        for name, calls in by_layer.items()
    }
