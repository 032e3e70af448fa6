"""Decides where a `fit` continues the record, and keeps the record in memory or on disk."""

import weakref
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import psutil

from keras_curriculum.dynamics import Dynamics
from keras_curriculum.errors import RecordingError, StorageError, warn
from keras_curriculum.files import PathLike
from keras_curriculum.record.epoch import Epoch
from keras_curriculum.record.folder import RunFolder
from keras_curriculum.record.storage import Run
from keras_curriculum.recording import distribution

_BYTES_PER_EXAMPLE_AND_EPOCH = 20


class Keeper:
    def __init__(self, run: Run, save_dir: PathLike | None) -> None:
        self.dynamics = Dynamics(run)
        self._folder = None if save_dir is None else RunFolder(save_dir)
        self._model: weakref.ref[Any] | None = None
        if self._folder and self._folder.holds_run():
            stored, epochs = self._folder.read()
            same_ids = stored.identity.ids.equals(run.identity.ids)
            if not same_ids or stored.identity.fingerprint != run.identity.fingerprint:
                raise StorageError(
                    f"{self._folder.path} holds a run on other data: {len(stored.identity.ids)} "
                    f"examples with other {'content' if same_ids else 'ids'} than these "
                    f"{len(run.identity.ids)}. It was left as it is. Choose another `save_dir`."
                )
            self.dynamics = Dynamics(replace(run, seed=stored.seed), epochs)
        if not distribution.is_writer():
            self._folder = None
        self._is_stored = save_dir is not None

    def begin_fit(self, model: Any, first_epoch: int, epochs: int) -> None:
        dynamics = self.dynamics
        needed = (epochs - first_epoch) * dynamics.num_examples * _BYTES_PER_EXAMPLE_AND_EPOCH
        if not self._is_stored and needed > (available := psutil.virtual_memory().available) / 2:
            raise RecordingError(
                f"The record of {dynamics.num_examples} examples over {epochs - first_epoch} "
                f"epochs needs {needed / 1e9:.1f} GB, more than half of the {available / 1e9:.1f} "
                "GB of free memory. Set `save_dir`, and it is kept on disk."
            )
        is_same_model = self._model is not None and self._model() is model
        if dynamics.epochs and not (first_epoch == 0 and is_same_model):
            self._rewind_to(first_epoch)
        if self._folder and not dynamics.epochs:
            self._folder.create(dynamics.run)
        self._model = weakref.ref(model)

    def _rewind_to(self, first_epoch: int) -> None:
        epochs, folder = self.dynamics.epochs, self._folder
        following = epochs[-1].fit_epoch + 1
        # A stored first epoch may be replayed: a run killed just then has no backup yet.
        if first_epoch == 0 and not (self._is_stored and len(epochs) == 1):
            place = f"in {folder.path} " if folder else ""
            raise StorageError(
                f"The record {place}holds {len(epochs)} epochs, and this `fit` starts another "
                f"model at epoch 0. To resume, load the weights and pass `initial_epoch="
                f"{following}`, or use `BackupAndRestore`. For a new run, make a new callback"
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
            self.dynamics.reset(epochs[:keep])
            warn(
                f"`fit` trains from epoch {first_epoch} again, so the last {len(epochs) - keep} "
                f"recorded epochs were {fate}."
            )

    def append(self, epoch: Epoch) -> None:
        dynamics = self.dynamics
        if self._folder:
            epoch = self._folder.append(epoch)
        dynamics.append(epoch)

    def add_logs(self, logs: Mapping[str, Any]) -> None:
        """Validation results come after the epoch was filed."""
        stored = self.dynamics.epochs[-1].logs
        stored.update({key: float(value) for key, value in logs.items() if isinstance(value, Real)})
        if self._folder:
            self._folder.write_logs(self.dynamics.num_epochs - 1, stored)
