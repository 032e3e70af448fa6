"""`compare`: did a policy help? Paired seeds, equal steps, and shuffling as the control."""

import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd
from typing_extensions import Unpack

from keras_curriculum import policies as all_policies
from keras_curriculum.aliases import Data
from keras_curriculum.analysis import kept_runs, training
from keras_curriculum.analysis.comparison import CONTROL, Comparison
from keras_curriculum.callbacks.curriculum import Curriculum
from keras_curriculum.callbacks.training_data import training_part
from keras_curriculum.data import format_1
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.data.sources.detection import is_tf_dataset
from keras_curriculum.data.sources.stream import Stream
from keras_curriculum.errors import check_count
from keras_curriculum.files import PathLike
from keras_curriculum.metrics import higher_is_better
from keras_curriculum.policies import Policy, Shuffle
from keras_curriculum.review.decisions import DecisionsLike
from keras_curriculum.step.scorer import Scorer

Arm = Policy | str | Callable[[int], Policy]


def compare(
    build_model: training.BuildModel,
    data: Data,
    policies: Mapping[str, Arm] | Sequence[Arm],
    validation_data: Data,
    *,
    epochs: int = 10,
    batch_size: int = 32,
    seeds: int | Sequence[int] = 3,
    metric: str | None = None,
    mode: str = "auto",
    callbacks: training.Callbacks = (),
    class_weight: Mapping[int, float] | None = None,
    decisions: DecisionsLike | None = None,
    class_names: Sequence[str] | None = None,
    save_dir: PathLike | None = None,
    verbose: int = 1,
    **reading: Unpack[Reading],
) -> Comparison:
    """Trains each policy, and shuffling, from the same initial weights for the same steps.

    Args:
        build_model: Returns a new, compiled model. If it has an argument `total_steps`, it is
            given that, so that its learning-rate schedule can fit the budget.
        data: Anything that `Curriculum` takes.
        policies: A list, or a dict by name. An entry may also be a function from the seed to a
            policy; its time, such as that of training a holdout model, is then counted.
        validation_data: `(x, y)` or a batched data set, ready for the model, as in `fit`.
        epochs: The budget, in the steps of that many plain epochs.
        batch_size: As in `Curriculum`.
        seeds: How many, or which.
        metric: A compiled metric; by default the first, or else the loss.
        mode: "max" or "min": which way `metric` improves. "auto" goes by its name.
        callbacks: For `fit`, or a function that makes them. Each run gets its own copies, and is
            judged by the weights that they leave.
        class_weight: As in `Curriculum`.
        decisions: A reviewer's decisions. Shuffling and each policy then also run on the corrected
            data, under names such as "shuffle + decisions".
        class_names: The names that `decisions` uses.
        save_dir: Keeps each finished run, so that the same call later goes on where it stopped.
        verbose: 1 shows a progress bar.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        print(kc.compare(build_model, (x, y), ["auto"], (x_val, y_val), epochs=12))
        ```
    """
    seeds = range(check_count("seeds", seeds)) if isinstance(seeds, int) else seeds
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"`seeds` must be distinct, and at least one. Received: seeds={seeds}")
    higher_is_better(metric or "loss", mode)  # Fails now, and not after the first run.
    whole = Examples(data, batch_size, **reading)
    whole.prepare_for_training()
    arms = {name: (arm, whole) for name, arm in _named(policies).items()}
    if decisions is not None:
        corrected = training_part(whole, 0, decisions, class_names, None)
        arms |= {f"{name} + decisions": (arm, corrected) for name, (arm, _) in arms.items()}
    trainer = _Trainer(build_model, whole, validation_data, epochs, callbacks, class_weight)
    for arm, examples in arms.values():
        if isinstance(arm, Policy):  # Fails now, and not after the runs before it.
            trainer.curriculum(arm, examples, 0)
    bar = keras.utils.Progbar(len(arms) * len(seeds), verbose=verbose, unit_name="run")
    curves = []
    for seed in seeds:
        for name, (arm, examples) in arms.items():
            points = kept_runs.kept_run(
                save_dir,
                name,
                seed,
                trainer.setting(arm, examples, reading) if save_dir else None,
                functools.partial(format_1.comparison_settings, trainer, arm, reading),
                functools.partial(trainer.run, arm, examples, seed),
            )
            curve, metric = _with_metric(pd.DataFrame(points), metric)
            is_higher_better = higher_is_better(metric, mode)
            curves.append(curve.assign(policy=name, seed=seed))
            bar.add(1)
    return Comparison(pd.concat(curves, ignore_index=True), str(metric), is_higher_better)


def _with_metric(curve: pd.DataFrame, metric: str | None) -> tuple[pd.DataFrame, str]:
    """The curve with that metric as its `value`, and the metric's name."""
    known = [column.removeprefix("val_") for column in curve if column.startswith("val_")]
    metric = training.choose_metric(metric, known)
    others = curve.drop(columns=[f"val_{name}" for name in known])
    return others.assign(value=curve[f"val_{metric}"]).rename_axis("epoch").reset_index(), metric


def _named(policies: Mapping[str, Arm] | Sequence[Arm]) -> dict[str, Any]:
    def resolved(arm: Any) -> Any:
        return arm if callable(arm) and not isinstance(arm, type) else all_policies.get(arm)

    arms: dict[str, Any] = {CONTROL: Shuffle()}
    if isinstance(policies, Mapping):
        arms.update({str(name): resolved(arm) for name, arm in policies.items()})
        if getattr(arms[CONTROL], "selects", True):
            raise ValueError(f"The name {CONTROL!r} is the control's. Give that policy another.")
        return arms
    for given in [policies] if isinstance(policies, str | Policy) else policies:
        name = given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)
        if name != CONTROL:
            arms[f"{name} {len(arms)}" if name in arms else name] = resolved(given)
    return arms


@dataclass
class _Trainer:
    """Runs one arm with one seed."""

    build_model: training.BuildModel
    whole: Examples
    validation_data: Data
    epochs: int
    callbacks: training.Callbacks
    class_weight: Mapping[int, float] | None

    def __post_init__(self) -> None:
        size, data = self.whole.batch_size, self.validation_data
        self._steps = math.ceil(self.whole.num_examples / size)
        self.validation = Examples(
            Stream(data, batched=True) if is_tf_dataset(data) else data, size
        )
        self._evaluated = training.validation_input(data, size)
        with training.seeded(0):
            self.sample_model = self._new_model()

    def _new_model(self) -> keras.Model:
        return training.new_model(
            self.build_model, check_count("epochs", self.epochs) * self._steps
        )

    def setting(self, arm: Any, examples: Examples, reading: Mapping[str, Any]) -> Any:
        corrections = examples.preparation.corrections
        data = [examples.identity.fingerprint, examples.ids, corrections and corrections.digest]
        model = [self.build_model, kept_runs.describe_model(self.sample_model)]
        fit = [self.epochs, examples.batch_size, self.class_weight, self.callbacks]
        options = {name: reading.get(name) for name in Reading.__annotations__}
        return [data, options, self.validation.identity.fingerprint, model, fit, arm]

    def curriculum(self, policy: Policy, examples: Examples, seed: int) -> Curriculum:
        # One pass would have fewer steps if a step rule selects, or if rows were dropped.
        is_shorter = policy.step_rule is not None or examples.num_examples < self.whole.num_examples
        curriculum = Curriculum(
            examples,
            examples.batch_size,
            policy,
            class_weight=self.class_weight,
            steps_per_epoch=self._steps if is_shorter else None,
            seed=seed,
        )
        return curriculum if self.callbacks else curriculum.with_fixed_budget()

    def _evaluate(self, model: keras.Model) -> dict[str, float]:
        values = model.evaluate(**self._evaluated, verbose=0, return_dict=True)
        return {f"val_{name}": float(np.mean(value)) for name, value in values.items()}

    def run(self, arm: Any, examples: Examples, seed: int) -> kept_runs.Curve:
        started = time.perf_counter()
        with training.seeded(seed):
            policy = arm if isinstance(arm, Policy) else all_policies.get(arm(seed))
        curriculum = self.curriculum(policy, examples, seed)
        curve: kept_runs.Curve = []

        def validate(epoch: int, logs: Any) -> None:
            nonlocal started
            paused = time.perf_counter()
            logs.update(values := self._evaluate(model))
            spent = {"examples": curriculum.examples_forwarded, "seconds": paused - started}
            curve.append({"steps": (epoch + 1) * self._steps, **spent, **values})
            started += time.perf_counter() - paused  # Validation is no cost of the policy.

        with training.seeded(seed):
            model = self._new_model()
            training.fit(model, curriculum, self.epochs, validate, self.callbacks)
        if self.callbacks:  # One may have restored earlier weights.
            curve[-1] |= self._evaluate(model)
        worst = self._worst_class_accuracy(model)
        return [{**point, "worst_class_accuracy": worst} for point in curve]

    def _worst_class_accuracy(self, model: keras.Model) -> float:
        scorer = Scorer(model, self.validation)
        if scorer.measurer.class_target is None:
            return math.nan
        values = scorer.score()
        has_label = ~np.isnan(values["margin"])
        by_class = pd.Series(values["margin"][has_label] > 0).groupby(values["labels"][has_label])
        return float(by_class.mean().min())
