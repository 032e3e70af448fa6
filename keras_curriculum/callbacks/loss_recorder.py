"""`LossRecorder`: recording that leaves `fit`'s input alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_curriculum.callbacks.base import Logs, Recorder
from keras_curriculum.callbacks.scoring import make_scorer, score_rows
from keras_curriculum.data.examples import Examples, Transform
from keras_curriculum.files import PathLike
from keras_curriculum.record.epoch import EpochBuilder


class LossRecorder(Recorder):
    """Scores any data, a validation set too, in an inference pass after each epoch.

    It does not know what `fit` trained on, so the record's `counts` are 0. With `save_dir`, list
    it before `BackupAndRestore`. The arguments are those of `Curriculum`, and `name` is its folder
    in `log_dir`.

    Example:

        recorder = LossRecorder((x, y))
        model.fit(x, y, epochs=10, callbacks=[recorder])
        recorder.dynamics.scores()
    """

    def __init__(
        self,
        data: Any,
        batch_size: int = 32,
        *,
        ids: Any = None,
        transform: Transform | None = None,
        batch_transform: Transform | None = None,
        padding: Any = None,
        class_names: Sequence[str] | None = None,
        loss: Any = None,
        output: str | int | None = None,
        log_dir: PathLike | None = None,
        save_dir: PathLike | None = None,
        name: str = "recorder",
    ) -> None:
        examples = Examples(
            data,
            batch_size,
            ids=ids,
            transform=transform,
            batch_transform=batch_transform,
            padding=padding,
        )
        super().__init__(examples, class_names, log_dir, save_dir, name)
        self._loss, self._output = loss, output

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self._scorer = make_scorer(self.model, self._examples, self._loss, self._output)
        # A loss that cannot be recorded should fail now, and not after an epoch.
        score_rows(self._scorer, self._examples, np.arange(1))

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        rows = np.arange(self.dynamics.num_examples)
        builder = EpochBuilder(self.dynamics.lasting)
        builder.add(rows, score_rows(self._scorer, self._examples, rows))
        self._keeper.append(
            builder.build(0 * rows, epoch, self._scorer.meter.task, by_inference=True)
        )
        super().on_epoch_end(epoch, logs)
