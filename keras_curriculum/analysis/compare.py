"""`compare`: did a policy help? Paired seeds, equal steps, and shuffling as the control."""

import dataclasses
import hashlib
import inspect
import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from keras_curriculum import policies as all_policies
from keras_curriculum.analysis import training
from keras_curriculum.analysis.comparison import CONTROL, Comparison
from keras_curriculum.callbacks.curriculum import Curriculum
from keras_curriculum.callbacks.scoring import make_scorer, score_rows
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.stream import Stream
from keras_curriculum.errors import StorageError, check_count
from keras_curriculum.files import PathLike, atomic_write
from keras_curriculum.policies import Policy, RhoLoss, Shuffle

Arm = Policy | str | Callable[[int], Policy]


def compare(
    build_model: training.BuildModel,
    data: Any,
    policies: Mapping[str, Arm] | Sequence[Arm],
    validation_data: Any,
    *,
    epochs: int = 10,
    batch_size: int = 32,
    seeds: int | Sequence[int] = 3,
    metric: str | None = None,
    class_weight: Mapping[int, float] | None = None,
    save_dir: PathLike | None = None,
    verbose: int = 1,
    **reading: Any,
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
        seeds: How many, or which.
        metric: A compiled metric; by default the first, or else the loss.
        save_dir: Keeps each finished run, so that the same call later goes on where it stopped.
        **reading: `ids`, `transform`, `batch_transform` and `padding`, as in `Curriculum`.
    """
    arms = _named(policies)
    seeds = range(check_count("seeds", seeds)) if isinstance(seeds, int) else seeds
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"`seeds` must be distinct, and at least one. Received: seeds={seeds}")
    examples = Examples(data, batch_size, **reading)
    runner = _Runner(build_model, examples, validation_data, epochs, class_weight)
    for arm in arms.values():
        if isinstance(arm, Policy):  # Fails now, and not after the runs before it.
            runner.curriculum(arm, 0)
    setting = [examples.identity.fingerprint, epochs, batch_size, class_weight, reading]
    bar = keras.utils.Progbar(len(arms) * len(seeds), verbose=verbose, unit_name="run")
    curves = []
    for seed in seeds:
        for name, arm in arms.items():
            key = (name, seed, [*setting, runner.description, arm])
            run = _kept(save_dir, *key, lambda arm=arm, seed=seed: runner.run(arm, seed))
            curve = pd.DataFrame(run).assign(policy=name, seed=seed).rename_axis("epoch")
            known = [column[4:] for column in curve if column.startswith("val_")]
            metric = metric or next((n for n in known if not n.endswith("loss")), "loss")
            metric = metric.removeprefix("val_")
            if metric not in known:
                raise ValueError(f"`metric` must be one of {known}. Received: metric={metric!r}")
            higher_is_better = training.higher_is_better(metric)
            curve["value"] = curve[f"val_{metric}"]
            curves.append(curve.drop(columns=[f"val_{n}" for n in known]).reset_index())
            bar.add(1)
    return Comparison(pd.concat(curves, ignore_index=True), str(metric), higher_is_better)


def _named(policies: Mapping[str, Arm] | Sequence[Arm]) -> dict[str, Any]:
    def resolved(arm: Any) -> Any:
        return arm if callable(arm) and not isinstance(arm, type) else all_policies.get(arm)

    arms: dict[str, Any] = {CONTROL: Shuffle()}
    if isinstance(policies, Mapping):
        arms.update({str(name): resolved(arm) for name, arm in policies.items()})
        if type(arms[CONTROL]) is not Shuffle:
            raise ValueError(f"The name {CONTROL!r} is the control's. Give that policy another.")
        return arms
    for given in [policies] if isinstance(policies, str | Policy) else policies:
        name = given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)
        if name != CONTROL:
            arms[f"{name} {len(arms)}" if name in arms else name] = resolved(given)
    return arms


class _Runner:
    def __init__(
        self,
        build_model: training.BuildModel,
        examples: Examples,
        validation_data: Any,
        epochs: int,
        class_weight: Mapping[int, float] | None,
    ) -> None:
        self._build_model, self._examples, self._class_weight = build_model, examples, class_weight
        self._epochs = check_count("epochs", epochs)
        self._steps = math.ceil(examples.num_examples / examples.batch_size)
        self._validation = Examples(_as_batched(validation_data), examples.batch_size)
        self._evaluated = training.validation_input(validation_data, 4 * examples.batch_size)
        with training.seeded(0):
            model = training.new_model(build_model, epochs * self._steps)
        shapes = [tuple(weight.shape) for weight in model.weights]
        optimizer = {k: v for k, v in model.optimizer.get_config().items() if k != "name"}
        self.description = [build_model, shapes, optimizer, self._validation.identity.fingerprint]

    def curriculum(self, policy: Policy, seed: int) -> Curriculum:
        # RHO-loss would end its epoch after one pass over the candidates, with fewer steps.
        steps = self._steps if isinstance(policy, RhoLoss) else None
        return Curriculum(
            self._examples,
            self._examples.batch_size,
            policy,
            class_weight=self._class_weight,
            steps_per_epoch=steps,
            seed=seed,
        )

    def run(self, arm: Any, seed: int) -> list[dict[str, float]]:
        started = time.perf_counter()
        with training.seeded(seed):
            policy = arm if isinstance(arm, Policy) else all_policies.get(arm(seed))
        curriculum = self.curriculum(policy, seed)
        curve: list[dict[str, float]] = []

        def validate(epoch: int, logs: Any) -> None:
            nonlocal started
            paused = time.perf_counter()
            values = model.evaluate(**self._evaluated, verbose=0, return_dict=True)
            curve.append(
                {
                    "steps": (epoch + 1) * self._steps,
                    "examples": curriculum.examples_forwarded,
                    "seconds": paused - started,
                    **{f"val_{name}": float(np.mean(value)) for name, value in values.items()},
                }
            )
            logs.update({f"val_{name}": value for name, value in values.items()})
            started += time.perf_counter() - paused  # Validation is no cost of the policy.

        with training.seeded(seed):
            model = training.new_model(self._build_model, self._epochs * self._steps)
            callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=validate), curriculum]
            options = {"epochs": self._epochs, "shuffle": False, "verbose": 0}
            model.fit(curriculum.dataset, callbacks=callbacks, **options)
        worst = self._worst_class_accuracy(model)
        return [{**point, "worst_class_accuracy": worst} for point in curve]

    def _worst_class_accuracy(self, model: keras.Model) -> float:
        rows = np.arange(self._validation.num_examples)
        values = score_rows(make_scorer(model, self._validation), self._validation, rows)
        if "label" not in values:
            return math.nan
        by_class = pd.Series(values["margin"] > 0).groupby(values["label"]).mean()
        return float(by_class[by_class.index >= 0].min())


def _as_batched(validation_data: Any) -> Any:
    is_stream = isinstance(validation_data, tf.data.Dataset)
    return Stream(validation_data, batched=True) if is_stream else validation_data


def _describe(value: Any) -> Any:
    """Enough of a setting, as JSON, to notice that it has changed."""
    if isinstance(value, pd.Series | pd.Index | np.ndarray):
        values = pd.Series(value) if isinstance(value, np.ndarray) else value
        return hashlib.sha256(pd.util.hash_pandas_object(values).to_numpy().tobytes()).hexdigest()
    if isinstance(value, Policy) or dataclasses.is_dataclass(value):
        return [type(value).__name__, vars(value)]
    if inspect.isfunction(value):
        constants = [c for c in value.__code__.co_consts if isinstance(c, int | float | str)]
        return [value.__name__, value.__code__.co_names, constants, value.__defaults__]
    return value.item() if isinstance(value, np.generic) else type(value).__name__


def _kept(
    folder: PathLike | None, name: str, seed: int, setting: Any, run: Callable[..., Any]
) -> list[dict[str, float]]:
    if folder is None:
        return run()
    digest = hashlib.sha256(json.dumps(setting, default=_describe).encode()).hexdigest()
    path = Path(folder) / f"{hashlib.sha256(name.encode()).hexdigest()[:12]}-seed-{seed}.json"
    if not path.exists():
        content = json.dumps({"policy": name, "setting": digest, "curve": run()})
        with atomic_write(path) as file:
            file.write(content.encode())
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise StorageError(f"{path} is damaged ({error}). Remove it to run it again.") from error
    if stored["setting"] != digest:
        raise StorageError(
            f"{path} holds a run of {name!r} with another model, data, budget or policy setting. "
            "It was left as it is. Choose another `save_dir`, or another name for the policy."
        )
    return stored["curve"]
