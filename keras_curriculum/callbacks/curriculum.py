"""`Curriculum`: plans each epoch, serves it, and records it from the training pass."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from typing_extensions import Unpack

from keras_curriculum import policies
from keras_curriculum.aliases import Data
from keras_curriculum.callbacks.base import Logs, RecordingCallback, describe_run
from keras_curriculum.callbacks.epoch_runner import HOW_TO_CALL, EpochRunner
from keras_curriculum.callbacks.training_data import training_part, validation_part
from keras_curriculum.data.batches import split
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.data.serving.selector import Selector
from keras_curriculum.errors import RecordingError, check_batch_size, check_count, warn
from keras_curriculum.files import PathLike
from keras_curriculum.policies.base import Context, Plan, checked_plan
from keras_curriculum.record.epoch import Epoch
from keras_curriculum.review.decisions import DecisionsLike
from keras_curriculum.step import distribution
from keras_curriculum.step.hooks.patch import TrainFunctionPatch
from keras_curriculum.step.recorded_step import Selection
from keras_curriculum.step.scorer import Scorer
from keras_curriculum.step.targets import can_take_targets
from keras_curriculum.step.weights import checked_class_weight


class Curriculum(RecordingCallback):
    """Chooses what each epoch trains on, and records every example from the training pass.

    Args:
        data: `(x, y)` or `(x, y, sample_weight)` arrays, a `tf.data.Dataset`, a `PyDataset`, an
            indexable data set, or one of `sources`.
        batch_size: The examples that one step trains on.
        policy: "shuffle", which only records; "auto"; or one of `policies`.
        validation_split: The share of the rows to hold out, from the end, as `fit` would.
        decisions: A reviewer's CSV file or DataFrame. Training uses its corrected labels and
            leaves out its dropped rows. Your data and the held-out rows stay as they are.
        class_weight: As in `fit`, but it may be combined with other weights.
        class_names: A name for each class, for TensorBoard, reports and `decisions`.
        loss: A per-example loss to record in place of the compiled one.
        output: The name or position of the output whose labels to judge, if there are several.
        steps_per_epoch: By default, one pass over the data.
        seed: By default drawn from NumPy, so `keras.utils.set_random_seed` sets it.
        log_dir: Where to write for TensorBoard, in a subfolder `curriculum`.
        save_dir: Where to keep the record, epoch by epoch. A later process resumes from it.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Attributes:
        dataset: The `tf.data.Dataset` to give to `fit`; a `PyDataset` if TensorFlow is absent.
        dynamics: The record of all finished epochs.
        trials: One record for each trial of a KerasTuner search.
        validation_data: The rows that `validation_split` held out, for `fit`; or else None.
        steps_per_epoch: The steps in every epoch, for sizing a learning-rate schedule.
        examples_forwarded: The examples sent through the model so far, scoring included.

    Example:
        ```python
        curriculum = kc.Curriculum((x, y), batch_size=128, policy="auto")
        model.fit(curriculum.dataset, epochs=12, shuffle=False, callbacks=[curriculum])
        curriculum.dynamics.label_issues()
        ```
    """

    def __init__(
        self,
        data: Data,
        batch_size: int,
        policy: policies.Policy | str = "shuffle",
        *,
        validation_split: float = 0.0,
        decisions: DecisionsLike | None = None,
        class_weight: Mapping[int, float] | None = None,
        class_names: Sequence[str] | None = None,
        loss: Any = None,
        output: str | int | None = None,
        steps_per_epoch: int | None = None,
        seed: int | None = None,
        log_dir: PathLike | None = None,
        save_dir: PathLike | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        check_batch_size(batch_size)
        self.policy = policies.get(policy)
        is_open = isinstance(data, Examples)  # Several runs on the same data read it in once.
        whole = data if is_open else Examples(data, batch_size, **reading)
        whole.prepare_for_training()
        examples = training_part(whole, validation_split, decisions, class_names, output)
        self.validation_data = validation_part(whole, validation_split)
        self._scoring = {
            "loss": loss,
            "output": output,
            "class_weight": checked_class_weight(class_weight, split(examples.probe)[1]),
        }
        drawn = distribution.shared_seed(int(np.random.randint(2**31)))
        first_seed = drawn if seed is None else check_count("seed", seed, minimum=0)
        run = describe_run(examples, class_names, first_seed, type(self.policy).__name__)
        super().__init__(examples, run, log_dir, save_dir, "curriculum", (loss, output))
        # A resumed run keeps its stored seed, unless it is given one.
        self.seed = first_seed if seed is not None else self.dynamics.run.seed or 0
        self.dynamics.run = replace(self.dynamics.run, seed=self.seed)
        self._runner: EpochRunner | None = None
        self._plan = Plan(np.zeros(0, "int64"))
        self._cache: dict[Hashable, Any] = {}
        self.examples_forwarded, self._may_stop_early = 0, True
        self._selector, self._selection = self._make_selector(batch_size, steps_per_epoch)
        self.dataset, self.steps_per_epoch = self._selector.dataset, self._selector.steps
        self.policy.check(self._context(0, 1))
        if examples.preparation.batch_transform is not None:
            from keras_curriculum.data.serving.blending import (
                refuse_blending,  # It needs TensorFlow.
            )

            refuse_blending(examples)

    def with_fixed_budget(self) -> "Curriculum":
        """Declares that `fit` will run all its `epochs`, so that no pacing jumps ahead.

        Example:
            ```python
            curriculum = kc.Curriculum((x, y), 32, kc.policies.SelfPaced()).with_fixed_budget()
            ```
        """
        self._may_stop_early = False
        return self

    def _make_selector(
        self, batch_size: int, steps: int | None
    ) -> tuple[Selector, Selection | None]:
        self._devices = distribution.count_devices()
        if batch_size % self._devices:
            raise ValueError(
                f"`batch_size` must be a multiple of the {self._devices} devices. "
                f"Received: batch_size={batch_size}"
            )
        selection, rows_per_step = None, batch_size
        if (rule := self.policy.step_rule) is not None:
            rows_per_step = round(batch_size / rule.keep / self._devices) * self._devices
            selection = Selection(rule, batch_size, rows_per_step)
        size = self._examples.num_examples
        if steps is not None:
            size = check_count("steps_per_epoch", steps) * rows_per_step
        fill = distribution.is_data_parallel()
        return Selector(
            self._examples, rows_per_step, size, seed=self.seed, fill_last_batch=fill
        ), selection

    def _context(self, epoch: int, epochs: int) -> Context:
        return Context(
            self.dynamics,
            epoch,
            epochs,
            batch_size=self._selector.batch_size,
            size=self._selector.size,
            seed=self.seed,
            read_labels=(self._runner.scorer if self._runner else self._examples).labels,
            cache=self._cache,
            may_stop_early=self._may_stop_early,
            takes_targets=not self._runner or can_take_targets(self._runner.scorer.measurer),
        )

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        steps = self.params.get("steps")
        # Keras loses the length when it splits a data set over processes.
        if steps != self.steps_per_epoch and not (steps is None and distribution.spans_processes()):
            raise RecordingError(
                f"`fit` is about to run {steps or 'an unknown number of'} steps per epoch, but "
                f"`curriculum.dataset` has {self.steps_per_epoch}. {HOW_TO_CALL}"
            )
        if distribution.count_devices() != self._devices:
            raise RecordingError("Call `set_distribution` before you make the `Curriculum`.")
        if (other := TrainFunctionPatch.of_this_fit(self.model)) is not None:
            other.remove()
            raise RecordingError("Pass only one `Curriculum` to `fit`.")
        distribution.require_visible_step()
        self._attach()

    def _attach(self) -> None:
        scorer = Scorer(
            self.model, self._examples, **self._scoring, num_rows=self._selector.size, may_wait=True
        )
        scorer.refuse_missing_inputs()
        if self._runner:
            self._runner.patch.remove()
        self._runner = EpochRunner(
            scorer, self._selector, self._selection, self._file, self._detach
        )

    def _detach(self) -> None:
        self._runner = None
        self._selector.serve(None)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        with self._cleaning_up_after_errors():
            super().on_epoch_begin(epoch, logs)
            if not (self._runner and self._runner.patch.is_in_place):  # A callback compiled again.
                self._attach()
            assert self._runner is not None
            context = self._context(epoch, self.params["epochs"])
            self._plan = checked_plan(self.policy, context)
            self._runner.begin_epoch(self._plan, context)

    def _file(self, epoch: Epoch, forwarded: int) -> None:
        self._keeper.append(epoch)
        self.examples_forwarded += forwarded

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self._runner and self._runner.is_mid_epoch:
            with self._cleaning_up_after_errors():
                self._runner.finish_epoch(is_whole=not self.model.stop_training)
        if logs is not None:
            logs.update(self.dynamics.epochs[-1].logs if self.policy.selects else self._plan.logs)
        super().on_epoch_end(epoch, logs)

    def on_train_end(self, logs: Logs = None) -> None:
        super().on_train_end(logs)
        if self.model.stop_training and self.dynamics.epochs and self._plan.is_still_opening:
            self._tell_of_unseen_examples()

    def _remove_patch(self) -> None:
        if self._runner:
            self._runner.patch.remove()

    def _tell_of_unseen_examples(self) -> None:
        dynamics = self.dynamics
        is_unseen = np.ones(dynamics.num_examples, bool)
        for epoch in range(dynamics.num_epochs):
            is_unseen &= dynamics.values("counts", epoch) == 0
        if is_unseen.any():
            warn(
                f"Training stopped before the pacing had opened all data: {is_unseen.mean():.0%} "
                "of the examples were never trained on. Give the pacing a shorter length, as in "
                "`pacing.Linear(epochs=5)`, or `EarlyStopping` more `patience`."
            )
