"""What `Curriculum` and `LossRecorder` share: the data, the record and TensorBoard."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_curriculum.callbacks.keeper import Keeper
from keras_curriculum.data.examples import Examples
from keras_curriculum.dynamics import Dynamics
from keras_curriculum.files import PathLike
from keras_curriculum.record.storage import Run
from keras_curriculum.recording import distribution
from keras_curriculum.reporting.naming import listed_names
from keras_curriculum.reporting.tensorboard import DynamicsBoard

Logs = dict[str, Any] | None


class Recorder(keras.callbacks.Callback):
    def __init__(
        self,
        examples: Examples,
        class_names: Sequence[str] | None,
        log_dir: PathLike | None,
        save_dir: PathLike | None,
        board_name: str,
        **run: Any,
    ) -> None:
        super().__init__()
        self._examples = examples
        names = examples.source.class_names if class_names is None else class_names
        self._keeper = Keeper(Run(examples.identity, listed_names(names), **run), save_dir)
        writes = log_dir is not None and distribution.is_writer()
        self._board = DynamicsBoard(log_dir, board_name) if log_dir and writes else None
        self._is_first_epoch = True

    @property
    def dynamics(self) -> Dynamics:
        """The record of all finished epochs."""
        return self._keeper.dynamics

    def set_model(self, model: Any) -> None:
        distribution.check_model(model)
        super().set_model(model)

    def on_train_begin(self, logs: Logs = None) -> None:
        self._examples.source.require_unchanged()
        self._is_first_epoch = True

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        # Only now is it known where `fit` starts, as `BackupAndRestore` may move that.
        if self._is_first_epoch:
            self._keeper.begin_fit(self.model, epoch, self.params["epochs"])
            self._is_first_epoch = False

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self._board:
            self._board.write_epoch(self.dynamics, epoch)
        self._keeper.add_logs(logs or {})

    def on_train_end(self, logs: Logs = None) -> None:
        if self._board and self.dynamics.epochs:
            self._board.write_findings(self.dynamics)
