"""`LossRecorder`: recording that leaves `fit` as it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from typing_extensions import Unpack

from keras_curriculum.aliases import Batch, Data, Fields
from keras_curriculum.callbacks.base import Logs, RecordingCallback, describe_run
from keras_curriculum.callbacks.data_check import DataCheck
from keras_curriculum.callbacks.fit_rows import SPARE_ROWS, FitRows
from keras_curriculum.callbacks.row_matching import RowMatcher
from keras_curriculum.data import batches, fingerprints
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.files import PathLike
from keras_curriculum.record.epoch import Epoch
from keras_curriculum.step import distribution
from keras_curriculum.step.hooks.patch import TrainFunctionPatch
from keras_curriculum.step.scorer import Scorer

_DEFAULT_BATCH_SIZE = 32


class LossRecorder(RecordingCallback):
    """Records every example while `fit` runs on whatever input it already has.

    It recognizes the rows of `data` in `fit`'s batches by their exact content, and records them
    from the training pass. Identical rows share their values. Rows that never arrive as they are
    (held out, augmented or blended) are scored by inference after each epoch, and
    `dynamics.from_inference` marks them. With `save_dir`, list it before `BackupAndRestore`.

    Args:
        data: The examples, in an order that stays the same; anything that `Curriculum` takes.
        batch_size: For inference. By default that of `fit`, or else 32.
        inference: Whether to score all rows by inference, and leave the training step alone.
        check_data: Whether to refuse examples that are prepared otherwise than `fit`'s, as when
            the pipeline's scaling is missing from `transform`.
        class_names: A name for each class, for TensorBoard and reports.
        loss: A per-example loss to record in place of the compiled one.
        output: The name or position of the output whose labels to judge, if there are several.
        log_dir: Where to write for TensorBoard.
        save_dir: Where to keep the record, epoch by epoch. A later process resumes from it.
        name: Its subfolder in `log_dir`.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Attributes:
        dynamics: The record of all finished epochs.
        trials: One record for each trial of a KerasTuner search.

    Example:
        ```python
        recorder = kc.LossRecorder((x, y))
        model.fit(x, y, epochs=10, validation_split=0.1, callbacks=[recorder])
        recorder.dynamics.label_issues()
        ```
    """

    def __init__(
        self,
        data: Data,
        batch_size: int | None = None,
        *,
        inference: bool = False,
        check_data: bool = True,
        class_names: Sequence[str] | None = None,
        loss: Any = None,
        output: str | int | None = None,
        log_dir: PathLike | None = None,
        save_dir: PathLike | None = None,
        name: str = "recorder",
        **reading: Unpack[Reading],
    ) -> None:
        size = _DEFAULT_BATCH_SIZE if batch_size is None else batch_size
        examples = Examples(data, size, **reading)
        run = describe_run(examples, class_names)
        super().__init__(examples, run, log_dir, save_dir, name, (loss, output))
        self._batch_size, self._inference = batch_size, inference
        self._checks_data = check_data
        self._matcher: RowMatcher | None = None
        self._fit_rows: FitRows | None = None
        self._patch: TrainFunctionPatch | None = None

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self._make_scorer()
        self._scorer.refuse_missing_inputs()
        self._fit_rows = self._patch = None

    def _make_scorer(self) -> None:
        num_rows = self._examples.num_examples + SPARE_ROWS
        self._scorer = Scorer(self.model, self._examples, *self._settings, num_rows=num_rows)
        self._matcher = self._matcher or RowMatcher(self.model, self._examples)
        self._check = DataCheck(self._scorer, self._matcher)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        with self._cleaning_up_after_errors():
            super().on_epoch_begin(epoch, logs)
            if distribution.has_visible_step():
                self._attach()
            if self._fit_rows:
                self._fit_rows.begin_epoch(epoch)

    def _attach(self) -> None:
        """Measures in the step, unless it is not ours to watch: a `Curriculum` has it, for one."""
        if self._patch and self._patch.is_in_place:
            return
        if self._patch:  # A callback has compiled the model again.
            self._make_scorer()
        patch = TrainFunctionPatch.of_this_fit(self.model)
        if not self._inference and (patch is None or patch.owner is None):
            size = self._examples.num_examples
            patch = FitRows(self._scorer.measurer, self._settings, size).patch
        self._patch = patch = patch or TrainFunctionPatch(self.model)
        is_shared = isinstance(patch.owner, FitRows) and patch.owner.settings == self._settings
        self._fit_rows = patch.owner if is_shared and not self._inference else None
        if self._checks_data:
            patch.listeners.append(self._check_batch)

    def _check_batch(self, batch: Batch) -> bool:
        wants_more = self._check.note(batch)
        # Only a patch that records can save JAX's weights from an error inside the step.
        if not wants_more and self._patch and self._patch.owner:
            self._check.require_same_scale()
        return wants_more

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        with self._cleaning_up_after_errors():
            arrived = self._fit_rows.of_epoch() if self._fit_rows else {}
            distribution.check_model(self.model)  # On JAX, asking for it updates its weights.
            self._check.after_epoch(len(arrived.get("loss", ())))
            self._keeper.append(self._measure(epoch, arrived))
        super().on_epoch_end(epoch, logs)

    def _measure(self, epoch: int, arrived: Fields) -> Epoch:
        size, fit_rows = self._examples.num_examples, self._fit_rows
        first, counts = np.full(size, -1), np.zeros(size, int)
        if arrived and self._matcher:
            first, counts = self._matcher.match(fingerprints.joined(arrived.pop("fingerprint")))
        met, unmet = np.flatnonzero(first >= 0), np.flatnonzero(first < 0)
        trained: Fields = batches.take(arrived, first[met]) if len(met) else {}
        batch_size = self._batch_size or (fit_rows.batch_size if fit_rows else None)
        inferred = self._scorer.observe(unmet, batch_size=batch_size) if len(unmet) else {}
        trained, inferred = self._scorer.measurer.finish_together(trained, inferred)
        builder = self.dynamics.next_epoch(self._scorer.measurer.task)
        if trained:
            builder.add(met, trained)
        if inferred and "sample_weights" in arrived and "labels" in inferred:
            inferred["sample_weights"] = _class_weights(arrived, inferred["labels"])
        if inferred:
            builder.add(unmet, inferred)
        built = builder.build(counts, epoch, by_inference=not len(met), inferred=first < 0)
        built.progress = (epoch + 1) / self.params["epochs"]
        return built

    def _remove_patch(self) -> None:
        if self._patch:
            self._patch.remove()
        self._fit_rows = self._patch = None


def _class_weights(arrived: Fields, labels: np.ndarray) -> np.ndarray:
    """The mean weight that each label's class had in training, which tilts the predictions."""
    arrived_labels = arrived["targets" if "targets" in arrived else "labels"]
    by_class = pd.Series(arrived["sample_weights"]).groupby(arrived_labels).mean()
    return by_class.reindex(labels, fill_value=1).to_numpy("float32")
