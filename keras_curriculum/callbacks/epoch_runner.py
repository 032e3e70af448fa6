"""Runs the epochs of one `fit`: serves each plan, checks what was trained, and measures it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_curriculum.aliases import Fields
from keras_curriculum.data import batches, fingerprints
from keras_curriculum.data.serving.selector import Selector, Serving
from keras_curriculum.errors import RecordingError
from keras_curriculum.policies.base import Context, Plan, Targets
from keras_curriculum.record.epoch import Epoch
from keras_curriculum.step import backends, distribution
from keras_curriculum.step.hooks.patch import TrainFunctionPatch
from keras_curriculum.step.inference import takes_sparse_inputs
from keras_curriculum.step.recorded_step import RecordedStep, Selection
from keras_curriculum.step.scorer import Scorer
from keras_curriculum.step.targets import can_take_targets

HOW_TO_CALL = (
    "Pass `curriculum.dataset` to `fit` as it is, without `steps_per_epoch`, and leave the data "
    "unchanged once `Curriculum` has it. `.map()` belongs in `transform`; `.cache()`, `.filter()` "
    "and `.take()` on the data that you give to `Curriculum`; `.shuffle()` and `.repeat()` are not "
    "needed. (A model with a preprocessor needs the data set without even `.prefetch()`.) To keep "
    "your own input, or a `train_step` that changes the labels, record with `LossRecorder`."
)


class EpochRunner:
    """Making one puts our train function on the model, and `remove` takes it off.

    Args:
        on_epoch: Is given each finished epoch, and how many examples it sent through the model.
    """

    def __init__(
        self,
        scorer: Scorer,
        selector: Selector,
        selection: Selection | None,
        on_epoch: Callable[[Epoch, int], None],
        on_removal: Callable[[], None],
    ) -> None:
        self.scorer, self._selector, self._on_epoch = scorer, selector, on_epoch
        self._selects = selection is not None
        step = RecordedStep(scorer.measurer, scorer.weigher, selection, short_fingerprints=True)
        self._backend = backend = backends.current()(step, selector.size)
        self._has_checked = self.is_mid_epoch = False
        self.patch = TrainFunctionPatch(
            scorer.model, backend, self, self._after_execution, on_removal
        )

    def begin_epoch(self, plan: Plan, context: Context) -> None:
        order = self._selector.arrange(plan.rows, context.rng)
        progress = context.progress(0), context.progress(context.steps)
        how = (
            self._backend.runs_from_python,
            takes_sparse_inputs(self.scorer.model) and not self._selects,
        )
        self._serving = Serving(plan.rows[order], progress, *how)
        distribution.require_same_plan(self._serving.rows)
        planned = {name: values[order] for name, values in plan.values.items()}
        if plan.weights is not None:
            planned["weight"] = plan.weights[order]
        if isinstance(plan.targets, Targets) and can_take_targets(self.scorer.measurer):
            planned["target_classes"] = plan.targets.classes[order].astype("float32")
            planned["target_shares"] = plan.targets.shares[order]
        self._backend.begin_epoch(planned)
        self._selector.serve(self._serving)
        self._plan, self._context, self._weights = plan, context, planned.get("weight", np.ones(0))
        self._observed: list[Fields] = []
        self._executions_left = math.ceil(
            self._selector.steps / self.scorer.model.steps_per_execution
        )
        self.is_mid_epoch = True

    def _after_execution(self, result: Any) -> None:
        self._executions_left -= 1
        # Filing at the last step puts the record ahead of every callback, a backup among them.
        if self._executions_left == 0:
            self.finish_epoch(result)
        elif not self._has_checked:  # A wrong setup should fail now, and not after an epoch.
            self._has_checked = True
            self.scorer.measurer.finish(self._checked_fields(is_whole=False)[0])

    def _checked_fields(self, *, is_whole: bool) -> tuple[Fields, np.ndarray | None]:
        """The fields of the epoch so far, and which rows a step rule chose."""
        if collected := self._backend.collect():
            self._observed.append(collected)
        fields = dict(batches.concatenate(self._observed)) if self._observed else {}
        seen = fingerprints.joined(fields.pop("fingerprint", np.zeros((0, 1), "int32")))
        is_short = is_whole and len(seen) < self._selector.size
        if is_short or not len(seen) or not self._selector.has_sent(seen):
            raise RecordingError(
                f"The {len(seen)} rows that reached the training step in epoch "
                f"{self._context.epoch + 1} are not the planned ones, so that epoch was not "
                f"recorded. {HOW_TO_CALL}"
            )
        return fields, fields.pop("trained", None)

    def finish_epoch(self, step_result: Any = None, *, is_whole: bool = True) -> None:
        fields, is_chosen = self._checked_fields(is_whole=is_whole)
        self._observed, self.is_mid_epoch = [], False
        record, measurer = self._context.dynamics, self.scorer.measurer
        rows = self._serving.rows[: len(fields["loss"])]
        trained = rows if is_chosen is None else rows[is_chosen]
        left_out = self._left_out(rows)
        builder = record.next_epoch(measurer.task)
        rescored = self.scorer.observe(left_out, step_result) if len(left_out) else {}
        seen, rescored = measurer.finish_together(fields, rescored)
        if (self._weights != 1).any():
            seen["weight"] = self._weights[: len(rows)]
        builder.add(rows, seen)
        if rescored:
            builder.add(left_out, rescored)
        counts = np.bincount(trained, minlength=record.num_examples)
        epoch = builder.build(counts, self._context.epoch, by_inference=self._selects)
        epoch.progress = self._context.progress(math.ceil(len(rows) / self._context.batch_size))
        logs = {"data_share": np.count_nonzero(counts) / record.num_examples, **self._plan.logs}
        epoch.logs = {name: float(value) for name, value in logs.items()}
        self._on_epoch(epoch, len(rows) + len(left_out) + self._selects * len(trained))

    def _left_out(self, observed: np.ndarray) -> np.ndarray:
        """The rows that the plan wants scored, and that training did not measure."""
        if self._plan.rescore is None:
            return observed[:0]
        is_wanted = np.zeros(self._context.num_examples, bool)
        is_wanted[self._plan.rescore] = True
        is_wanted[observed] = False
        return np.flatnonzero(is_wanted)
