"""What `Curriculum` and `LossRecorder` share: the data, the record and TensorBoard."""

import contextlib
import copy
import os
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from keras_curriculum.callbacks.record_keeper import RecordKeeper
from keras_curriculum.data.examples import Examples
from keras_curriculum.dynamics import Dynamics
from keras_curriculum.errors import needing_tensorflow
from keras_curriculum.files import PathLike
from keras_curriculum.record.class_names import listed_names
from keras_curriculum.record.storage import Run
from keras_curriculum.step import distribution

Logs = dict[str, Any] | None


def describe_run(
    examples: Examples,
    class_names: Sequence[str] | None,
    seed: int | None = None,
    policy: str | None = None,
) -> Run:
    names = listed_names(examples.source.class_names if class_names is None else class_names)
    corrections = examples.preparation.corrections
    digest = corrections.digest if corrections else ""
    groups = examples.input_groups()
    return Run(examples.identity, names, seed, policy, digest, groups, examples.decisions)


class RecordingCallback(keras.callbacks.Callback):
    """Keeps the record through a `fit`.

    Attributes:
        trials: One record for each `fit` that ran with a copy of this callback, in their order.
            KerasTuner makes such a copy for each trial.
    """

    def __init__(
        self,
        examples: Examples,
        run: Run,
        log_dir: PathLike | None,
        save_dir: PathLike | None,
        board_name: str,
        settings: tuple[Any, Any],
    ) -> None:
        super().__init__()
        examples.refuse_text_labels()
        self._examples, self._settings = examples, settings
        self._folders = log_dir, save_dir, board_name
        self.trials: list[Dynamics] = []
        self._is_unused_copy = False
        self._open_record(run, log_dir, save_dir, board_name)

    def _open_record(
        self, run: Run, log_dir: PathLike | None, save_dir: PathLike | None, board_name: str
    ) -> None:
        self._keeper, self._board = RecordKeeper(run, save_dir), None
        self.dynamics.keep_examples(self._examples, *self._settings)
        if log_dir is not None and distribution.is_writer():
            with needing_tensorflow("`log_dir`"):
                from keras_curriculum.callbacks.tensorboard import DynamicsBoard
            self._board = DynamicsBoard(log_dir, board_name)

    @property
    def dynamics(self) -> Dynamics:
        """The record of all finished epochs."""
        return self._keeper.dynamics

    def __deepcopy__(self, memo: dict[int, Any]) -> "RecordingCallback":
        """A copy shares the data, and begins a record of its own when it is first used."""
        twin = copy.copy(self)
        twin._is_unused_copy = True
        return twin

    def _begin_trial(self) -> None:
        log_dir, save_dir, board_name = self._folders
        number = len(self.trials)
        while save_dir is not None and os.path.exists(os.path.join(save_dir, f"trial-{number}")):
            number += 1  # An earlier search has left its records there.
        name = f"trial-{number}"
        folder = None if save_dir is None else os.path.join(save_dir, name)
        self._open_record(self.dynamics.run, log_dir, folder, f"{board_name}/{name}")
        self.trials.append(self.dynamics)
        self._is_unused_copy = False

    def set_model(self, model: Any) -> None:
        distribution.check_model(model)
        super().set_model(model)

    def on_train_begin(self, logs: Logs = None) -> None:
        if self._is_unused_copy:
            self._begin_trial()
        self._examples.source.require_unchanged()
        self._is_first_epoch = True

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        # Only now is it known where `fit` starts, as `BackupAndRestore` may move that.
        if self._is_first_epoch:
            self._keeper.begin_fit(self.model, epoch)
            self._is_first_epoch = False

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self._board:
            self._board.write_epoch(self.dynamics, epoch)
        self._keeper.add_logs(logs or {})

    def _remove_patch(self) -> None:
        """Gives the model its own train function back."""

    @contextlib.contextmanager
    def _cleaning_up_after_errors(self) -> Iterator[None]:
        """`on_train_end` does not run after an exception."""
        try:
            yield
        except BaseException:
            self._remove_patch()
            self._keeper.end_fit()
            raise

    def on_train_end(self, logs: Logs = None) -> None:
        self._remove_patch()
        self._keeper.end_fit()
        if self._board and self.dynamics.epochs:
            self._board.write_findings(self.dynamics)
