"""`Curriculum`: plans each epoch, serves it, and records it from the training pass."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_curriculum import policies
from keras_curriculum.callbacks.base import Logs, Recorder
from keras_curriculum.callbacks.scoring import ensure_built, score_rows
from keras_curriculum.data.blending import refuse_blending
from keras_curriculum.data.examples import Examples, Transform, split
from keras_curriculum.data.selector import Selector, Serving
from keras_curriculum.errors import RecordingError, check_batch_size, check_count
from keras_curriculum.files import PathLike
from keras_curriculum.policies.base import Context, checked_plan
from keras_curriculum.record.epoch import EpochBuilder
from keras_curriculum.recording import distribution
from keras_curriculum.recording.classes import may_classify
from keras_curriculum.recording.hook import Hook
from keras_curriculum.recording.meter import COLUMNS, Meter
from keras_curriculum.recording.tap import Choice, make_tap

_HOW_TO_CALL = (
    "Pass `curriculum.dataset` to `fit` as it is, without `steps_per_epoch`. `.map()` belongs in "
    "`transform`; `.cache()`, `.filter()` and `.take()` on the data that you give to `Curriculum`; "
    "`.shuffle()` and `.repeat()` are not needed. To keep your own input, or a `train_step` that "
    "changes the labels, record with `LossRecorder`."
)


class Curriculum(Recorder):
    """Records every example from the training pass itself, and plans each epoch.

    Example:

        curriculum = Curriculum((x, y), batch_size=128, policy="auto")
        model.fit(curriculum.dataset, epochs=12, shuffle=False, callbacks=[curriculum])
        curriculum.dynamics.label_issues()

    Args:
        data: `(x, y)` or `(x, y, sample_weight)` arrays, a `tf.data.Dataset`, a `PyDataset`, an
            indexable data set, or one of `sources`.
        batch_size: The examples that one step trains on.
        policy: "shuffle", which only records; "auto"; or one of `policies`.
        ids: A name for each example, or a function that reads it from an example. By default file
            paths, a pandas index, or else row numbers.
        transform: Decodes or augments one example inside tf.data, after selection. If it has
            arguments named `training` or `progress`, it is given those.
        batch_transform: The same for a whole batch, which is faster. It must keep rows apart.
        padding: The value, or one for each part of an example, that pads examples of different
            lengths to their batch's longest.
        class_weight: As in `fit`, where it cannot be combined with other weights.
        class_names: A name for each class, for TensorBoard and reports.
        loss: A per-example loss to record in place of the compiled one.
        output: The name or position of the output for class scores, if several classify.
        steps_per_epoch: By default, one pass over the data.
        seed: By default drawn from NumPy, so `keras.utils.set_random_seed` sets it.
        log_dir: Where to write for TensorBoard, in a subfolder `curriculum`.
        save_dir: Where to keep the record, epoch by epoch. A later process resumes from it.

    Attributes:
        dataset: The `tf.data.Dataset` to give to `fit`.
        steps_per_epoch: The steps in every epoch, for sizing a learning-rate schedule.
        examples_forwarded: The examples sent through the model so far, scoring included.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        policy: policies.Policy | str = "shuffle",
        *,
        ids: Any = None,
        transform: Transform | None = None,
        batch_transform: Transform | None = None,
        padding: Any = None,
        class_weight: Mapping[int, float] | None = None,
        class_names: Sequence[str] | None = None,
        loss: Any = None,
        output: str | int | None = None,
        steps_per_epoch: int | None = None,
        seed: int | None = None,
        log_dir: PathLike | None = None,
        save_dir: PathLike | None = None,
    ) -> None:
        check_batch_size(batch_size)
        self.policy = policies.get(policy)
        reading = {"transform": transform, "batch_transform": batch_transform, "padding": padding}
        is_open = isinstance(data, Examples)  # Several runs on the same data read it in once.
        examples = data if is_open else Examples(data, batch_size, ids=ids, **reading)
        drawn = distribution.shared_seed(int(np.random.randint(2**31)))
        first_seed = drawn if seed is None else check_count("seed", seed, minimum=0)
        name = type(self.policy).__name__
        super().__init__(
            examples, class_names, log_dir, save_dir, "curriculum", seed=first_seed, policy=name
        )
        # A resumed run keeps its stored seed, unless it is given one.
        self.seed = first_seed if seed is not None else self.dynamics.run.seed or 0
        self.dynamics.run = replace(self.dynamics.run, seed=self.seed)
        self._loss, self._output = loss, output
        self._cache: dict[Hashable, Any] = {}
        self._hook: Hook | None = None
        self.examples_forwarded = 0
        self._size_steps(batch_size, steps_per_epoch)
        self.policy.check(self._context(0, 1))
        refuse_blending(examples)
        examples.mix_well()
        self._selector = Selector(
            examples,
            self._rows_per_step,
            self._size,
            weighted=self.policy.weighted,
            class_weight=class_weight,
            seed=self.seed,
            pad=distribution.is_data_parallel(),
        )
        self.dataset = self._selector.dataset
        self.steps_per_epoch = self._selector.steps

    def _size_steps(self, batch_size: int, steps: int | None) -> None:
        self._devices = distribution.count_devices()
        if batch_size % self._devices:
            raise ValueError(
                f"`batch_size` must be a multiple of the {self._devices} devices. "
                f"Received: batch_size={batch_size}"
            )
        self._choice, self._rows_per_step = None, batch_size
        if isinstance(self.policy, policies.RhoLoss):
            per_device = round(batch_size / self.policy.keep / self._devices)
            self._rows_per_step = per_device * self._devices
            self._choice = Choice(batch_size, self._rows_per_step)
        self._size = self._examples.num_examples
        if steps is not None:
            self._size = check_count("steps_per_epoch", steps) * self._rows_per_step

    def _context(self, epoch: int, epochs: int) -> Context:
        size = (self._rows_per_step, self._size)
        return Context(self.dynamics, epoch, epochs, *size, self.seed, self._labels, self._cache)

    def _labels(self) -> np.ndarray | None:
        model, head = self.model, self._output
        if model is not None and not may_classify(self._loss or model.loss):
            return None
        y, names = split(self._examples.probe)[1], getattr(model, "output_names", None) or []
        if isinstance(y, tuple) and head in names:
            head = list(names).index(head)
        known = range(len(y)) if isinstance(y, tuple) else y if isinstance(y, dict) else ()
        return self._examples.labels(head if head in known else None)

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        steps = self.params.get("steps")
        # Keras loses the length when it splits a data set over processes.
        if steps != self.steps_per_epoch and not (steps is None and distribution.spans_processes()):
            raise RecordingError(
                f"`fit` is about to run {steps or 'an unknown number of'} steps per epoch, but "
                f"`curriculum.dataset` has {self.steps_per_epoch}. {_HOW_TO_CALL}"
            )
        if distribution.count_devices() != self._devices:
            raise RecordingError("Call `set_distribution` before you make the `Curriculum`.")
        if self._choice:
            ensure_built(self.model, self._examples)
        self._attach()

    def _attach(self) -> None:
        num_rows = max(self._selector.served_size, self.dynamics.num_examples)
        meter = Meter(self.model, self._loss, self._output, num_rows)
        tap = make_tap(meter, self._selector.served_size, self._choice)
        self._hook = Hook(tap, self._on_execution, self._detach)

    def _detach(self) -> None:
        self._hook = self._selector.serving = None

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        try:
            is_first = self._is_first_epoch
            super().on_epoch_begin(epoch, logs)
            self._begin_epoch(epoch, is_first)
        except BaseException:
            self._remove_hook()
            raise

    def _begin_epoch(self, epoch: int, is_first: bool) -> None:
        if is_first and self._hook is None:
            raise RecordingError("Pass only one `Curriculum` to `fit`.")
        if self._hook is None or not self._hook.is_in_place:  # A callback has compiled again.
            self._attach()
        assert self._hook is not None
        context = self._context(epoch, self.params["epochs"])
        self._plan = plan = checked_plan(self.policy, context)
        progress = (context.progress(0), context.progress(context.steps))
        serving = self._selector.prepare(plan.rows, plan.weights, progress, context.rng)
        distribution.require_same_plan(serving.rows)
        irreducible = None
        if isinstance(self.policy, policies.RhoLoss):
            irreducible = np.full(self._selector.served_size, np.inf, "float32")
            irreducible[: self._size] = self.policy.irreducible(context)[serving.rows]
        self._hook.tap.begin_epoch(irreducible)
        self._selector.serving = serving
        self._epoch, self._is_filed = epoch, False
        self._last_execution = math.ceil(self.steps_per_epoch / self.model.steps_per_execution)
        self._hook.executions = 0
        self._hook.notify_at = {self._last_execution, 1 if is_first else 0}

    def _on_execution(self, count: int, result: Any) -> None:
        # Filing at the last step puts the record ahead of every callback, a backup among them.
        if count == self._last_execution:
            self._file_epoch(result, expected=self._selector.served_size)
        else:
            self._checked_table(expected=None)

    def _checked_table(self, expected: int | None) -> tuple[np.ndarray, Serving]:
        serving = self._selector.serving
        assert self._hook is not None and serving is not None
        table = self._hook.tap.collect()
        signatures = table[:, COLUMNS.index("x_signature") : len(COLUMNS)]
        if expected not in (None, len(table)) or not serving.was_seen(signatures):
            raise RecordingError(
                f"The {len(table)} rows that reached the training step in epoch {self._epoch + 1} "
                f"are not the planned ones, so that epoch was not recorded. {_HOW_TO_CALL}"
            )
        return table[: self._size], serving

    def _file_epoch(self, step_result: Any, expected: int | None) -> None:
        assert self._hook is not None
        tap, plan = self._hook.tap, self._plan
        table, serving = self._checked_table(expected)
        rows = serving.rows[: len(table)]
        builder = EpochBuilder(self.dynamics.lasting)
        weights = {"weight": serving.weights[: len(rows)]} if plan.weights is not None else {}
        builder.add(rows, tap.meter.columns(table) | weights)
        if plan.rescore is not None:
            wanted = np.zeros_like(builder.observed)
            wanted[plan.rescore] = True
            if len(left_out := np.flatnonzero(wanted & ~builder.observed)):
                builder.add(left_out, score_rows(tap, self._examples, left_out, step_result))
                self.examples_forwarded += len(left_out)
        trained = rows[table[:, -1] > 0] if self._choice else rows
        self.examples_forwarded += len(rows) + (len(trained) if self._choice else 0)
        epoch = builder.build(
            np.bincount(trained, minlength=self.dynamics.num_examples),
            self._epoch,
            tap.meter.task,
            by_inference=self._choice is not None,
        )
        share = np.count_nonzero(epoch["counts"]) / self.dynamics.num_examples
        epoch.logs = {"data_share": float(share), **{k: float(v) for k, v in plan.logs.items()}}
        self._keeper.append(epoch)
        self._is_filed = True

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if not self._is_filed:
            try:
                stopped = self.model.stop_training
                self._file_epoch(None, expected=None if stopped else self._selector.served_size)
            except BaseException:
                self._remove_hook()
                raise
        if logs is not None and type(self.policy) is not policies.Shuffle:
            logs.update(self.dynamics.epochs[-1].logs)
        super().on_epoch_end(epoch, logs)

    def on_train_end(self, logs: Logs = None) -> None:
        self._remove_hook()
        super().on_train_end(logs)

    def _remove_hook(self) -> None:
        if self._hook is not None:
            self._hook.remove()
