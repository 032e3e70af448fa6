"""Decides where a `fit` continues the record, and keeps the record in memory or on disk."""

import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import psutil

from keras_curriculum.dynamics import Dynamics
from keras_curriculum.errors import StorageError, warn
from keras_curriculum.files import PathLike
from keras_curriculum.record.epoch import Epoch
from keras_curriculum.record.folder import RunFolder
from keras_curriculum.record.storage import Run
from keras_curriculum.step import distribution


class RecordKeeper:
    """Making one opens the run that `save_dir` holds, if it is on the same data."""

    def __init__(self, run: Run, save_dir: PathLike | None) -> None:
        self.dynamics = Dynamics(run)
        self._folder = None if save_dir is None else RunFolder(save_dir)
        self._model: weakref.ref[Any] | None = None
        self._bytes_in_memory = 0
        self._overflow: RunFolder | None = None
        if self._folder and self._folder.holds_run():
            stored, epochs = self._folder.read()
            if difference := _difference(stored, run):
                raise StorageError(
                    f"{self._folder.path} holds a run on other data: {len(stored.identity.ids)} "
                    f"examples with other {difference} than these {len(run.identity.ids)}. It was "
                    "left as it is. Choose another `save_dir`."
                )
            self.dynamics = Dynamics(replace(run, seed=stored.seed), epochs)
        if not distribution.is_writer():
            self._folder = None
        self._is_stored = save_dir is not None

    def begin_fit(self, model: Any, first_epoch: int) -> None:
        dynamics = self.dynamics
        if self._folder:
            self._folder.lock()
        is_same_model = self._model is not None and self._model() is model
        if dynamics.epochs and not (first_epoch == 0 and is_same_model):
            self._rewind_to(first_epoch)
        if self._folder and not dynamics.epochs:
            self._folder.create(dynamics.run)
        self._model = weakref.ref(model)

    def end_fit(self) -> None:
        if self._folder:
            self._folder.unlock()

    def _rewind_to(self, first_epoch: int) -> None:
        epochs, folder = self.dynamics.epochs, self._folder
        following = epochs[-1].fit_epoch + 1
        # A stored first epoch may be replayed: a run killed just then has no backup yet.
        may_replay = self._is_stored and len(epochs) == 1 and epochs[0].progress != 1
        if first_epoch == 0 and not may_replay:
            place = f"in {folder.path} " if folder else ""
            raise StorageError(
                f"The record {place}holds {len(epochs)} epochs, and this `fit` starts another "
                f"model at epoch 0. To resume, load the weights and pass `initial_epoch="
                f"{following}`, or use `BackupAndRestore`, with `delete_checkpoint=False` if "
                "another `fit` follows. For a new run, make a new callback"
                + (" with another `save_dir`." if self._is_stored else ".")
            )
        if first_epoch > following and first_epoch != len(epochs):
            warn(
                f"`fit` starts at epoch {first_epoch}, but the record ends before epoch "
                f"{following}. It goes on without the epochs in between."
            )
        keep = len(epochs)
        while keep and first_epoch <= epochs[keep - 1].fit_epoch == following - 1:
            keep, following = keep - 1, following - 1
        if keep < len(epochs):
            fate = f"moved to {folder.set_aside(keep)}" if folder else "replaced"
            self.dynamics.rewind(keep)
            warn(
                f"`fit` trains from epoch {first_epoch} again, so the last {len(epochs) - keep} "
                f"recorded epochs were {fate}."
            )

    def append(self, epoch: Epoch) -> None:
        folder = self._folder or self._overflow_for(epoch)
        self.dynamics.append(folder.append(epoch) if folder else epoch)

    def _overflow_for(self, epoch: Epoch) -> RunFolder | None:
        """A temporary folder, once the record has grown larger than the memory that is left."""
        self._bytes_in_memory += sum(array.nbytes for array in epoch.arrays.values())
        if self._overflow is None and self._bytes_in_memory > psutil.virtual_memory().available:
            scratch = tempfile.TemporaryDirectory(prefix="keras-curriculum-")
            weakref.finalize(self.dynamics, scratch.cleanup)
            self._overflow = RunFolder(scratch.name)
        return self._overflow

    def add_logs(self, logs: Mapping[str, Any]) -> None:
        """Validation results come after the epoch was filed."""
        stored = self.dynamics.epochs[-1].logs
        stored.update({key: float(value) for key, value in logs.items() if isinstance(value, Real)})
        if self._folder:
            self._folder.write_logs(self.dynamics.num_epochs - 1, stored)


def _difference(stored: Run, run: Run) -> str:
    """What keeps a stored run from being resumed on this data; empty if nothing does."""
    if not stored.identity.ids.equals(run.identity.ids):
        return "ids"
    if not run.identity.has_content(stored.identity.fingerprint):
        return "content"
    return "decisions" if stored.corrections != run.corrections else ""
