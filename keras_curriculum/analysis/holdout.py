"""Losses under models that never trained on the example."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd
from typing_extensions import Unpack

from keras_curriculum.aliases import Data, Fields, Rows
from keras_curriculum.analysis import training
from keras_curriculum.analysis.training import BuildModel, Callbacks
from keras_curriculum.callbacks.curriculum import Curriculum
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.errors import check_choice, check_count
from keras_curriculum.policies import Context, Plan, Policy, draw
from keras_curriculum.step.scorer import Scorer

_VALIDATION_ROWS = 10_000


class _Only(Policy):
    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def plan(self, context: Context) -> Plan:
        return Plan(draw(self.rows, context.size, context.rng))


class _Trainer:
    """Trains fresh models on parts of the data, under one progress bar."""

    def __init__(
        self,
        build_model: BuildModel,
        epochs: int,
        runs: int,
        callbacks: Callbacks,
        class_weight: Mapping[int, float] | None,
        verbose: int,
    ) -> None:
        self._build_model, self._epochs = build_model, check_count("epochs", epochs)
        self._callbacks, self._class_weight = callbacks, class_weight
        self._bar = keras.utils.Progbar(epochs * runs, verbose=verbose, unit_name="epoch")

    def score(
        self, trained: Examples, trained_rows: Rows, scored: Examples, scored_rows: Rows, seed: int
    ) -> Fields:
        """The values for `scored_rows` at the epoch with the lowest mean loss on them."""
        rng = np.random.default_rng(seed)
        validation_rows = np.sort(rng.permutation(scored_rows)[:_VALIDATION_ROWS])
        steps = math.ceil(len(trained_rows) / trained.batch_size)
        lowest_loss, best_weights = math.inf, None

        def validate(epoch: int, logs: Any) -> None:
            nonlocal lowest_loss, best_weights
            values = scorer.score(validation_rows)
            logs["val_loss"] = loss = float(np.nanmean(values["loss"]))
            if "labels" in values:
                logs["val_accuracy"] = float(np.nanmean(_is_right(values)))
            if loss < lowest_loss:
                lowest_loss, best_weights = loss, model.get_weights()
            self._bar.add(1, [("held-out loss", loss)])

        with training.seeded(seed):
            model = training.new_model(self._build_model, self._epochs * steps)
            scorer = Scorer(model, scored)
            options: Any = {"steps_per_epoch": steps, "class_weight": self._class_weight}
            curriculum = Curriculum(trained, trained.batch_size, _Only(trained_rows), **options)
            training.fit(model, curriculum, self._epochs, validate, self._callbacks)
        if skipped := self._epochs - curriculum.dynamics.num_epochs:
            self._bar.add(skipped)
        if best_weights is None:
            raise ValueError("The holdout model's loss was never finite. Lower its learning rate.")
        model.set_weights(best_weights)
        return scorer.score(scored_rows)


def _is_right(values: Fields) -> np.ndarray:
    """1 or 0; NaN for an example without a label."""
    return np.where(np.isnan(values["loss"]), np.nan, values["margin"] > 0)


def _cross_fit(
    trainer: _Trainer, examples: Examples, folds: int, seed: int, pick: Callable[..., np.ndarray]
) -> np.ndarray:
    size = examples.num_examples
    if size < folds:
        raise ValueError(f"Cannot split {size} examples into {folds} folds.")
    order, labels = np.random.default_rng(seed).permutation(size), examples.labels()
    if labels is not None:  # Dealing the rows out class by class splits each class evenly.
        order = order[np.argsort(labels[order], kind="stable")]
    result = np.empty(size, "float32")
    for fold in range(folds):
        held_out = np.sort(order[fold::folds])
        rest = np.setdiff1d(order, held_out, assume_unique=True)
        result[held_out] = pick(trainer.score(examples, rest, examples, held_out, seed + fold))
    return result


def holdout_losses(
    build_model: BuildModel,
    data: Data,
    holdout_data: Data = None,
    *,
    epochs: int = 10,
    batch_size: int = 32,
    seed: int = 0,
    verbose: int = 1,
    callbacks: Callbacks = (),
    class_weight: Mapping[int, float] | None = None,
    **reading: Unpack[Reading],
) -> pd.Series:
    """The irreducible loss of each example, for `RhoLoss`. Keep it with `save_scores`.

    Each holdout model is taken at the epoch with its lowest loss on the examples that it is to
    score, and scores them in inference mode, with `training=False` given to the transforms.

    Args:
        build_model: Returns a new, compiled model, which may be smaller than the target. If it
            has an argument `total_steps`, it is given that.
        data: The examples to score; anything that `Curriculum` takes.
        holdout_data: Other examples to train on. Without them, each class of `data` is split in
            two, and each half's model scores the other half.
        epochs: The most that each model trains.
        batch_size: As in `Curriculum`.
        seed: For the splits and the models.
        verbose: 1 shows a progress bar.
        callbacks: For `fit`, or a function that makes them. Each model gets its own copies. The
            logs have `val_loss`, and for a classifier `val_accuracy`, of the examples to score.
        class_weight: As in `Curriculum`. It does not enter the scores.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        kc.save_scores(kc.holdout_losses(build_model, (x, y), epochs=5), "holdout.npz")
        ```
    """
    examples = Examples(data, batch_size, **reading)
    trainer = _Trainer(
        build_model, epochs, 2 if holdout_data is None else 1, callbacks, class_weight, verbose
    )
    if holdout_data is None:
        losses = _cross_fit(trainer, examples, 2, seed, lambda values: values["loss"])
    else:
        reading["ids"] = None
        holdout = Examples(holdout_data, batch_size, **reading)
        if holdout.identity.fingerprint == examples.identity.fingerprint:
            raise ValueError("`holdout_data` is the same as `data`. Leave it out to cross-fit.")
        rows = np.arange(holdout.num_examples), np.arange(examples.num_examples)
        losses = trainer.score(holdout, rows[0], examples, rows[1], seed)["loss"]
    return examples.identity.series(losses, "irreducible_loss")


def c_scores(
    build_model: BuildModel,
    data: Data,
    *,
    folds: int = 3,
    repeats: int = 2,
    measure: str = "loss",
    epochs: int = 10,
    batch_size: int = 32,
    seed: int = 0,
    verbose: int = 1,
    callbacks: Callbacks = (),
    class_weight: Mapping[int, float] | None = None,
    **reading: Unpack[Reading],
) -> pd.Series:
    """The estimated c-score (Jiang et al. 2021), as a difficulty: higher is harder.

    Args:
        build_model: As in `holdout_losses`.
        data: Anything that `Curriculum` takes.
        folds: The parts into which the data is split, each scored by a model of the others.
        repeats: How many such splits to average.
        measure: The held-out "loss", or the "error".
        epochs: The most that each model trains.
        batch_size: As in `Curriculum`.
        seed: For the splits and the models.
        verbose: 1 shows a progress bar.
        callbacks: For `fit`, or a function that makes them. Each model gets its own copies. The
            logs have `val_loss`, and for a classifier `val_accuracy`, of the examples to score.
        class_weight: As in `Curriculum`. It does not enter the scores.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        policy = kc.policies.Paced(kc.c_scores(build_model, (x, y), folds=4, repeats=1))
        ```
    """
    check_choice("measure", measure, ("loss", "error"))
    runs = check_count("folds", folds, minimum=2) * check_count("repeats", repeats)
    examples = Examples(data, batch_size, **reading)
    trainer = _Trainer(build_model, epochs, runs, callbacks, class_weight, verbose)

    def pick(values: Fields) -> np.ndarray:
        if measure == "error" and "labels" not in values:
            raise ValueError("`measure='error'` needs a classifier. Use `measure='loss'`.")
        return values["loss"] if measure == "loss" else 1 - _is_right(values)

    splits = [_cross_fit(trainer, examples, folds, seed + n * folds, pick) for n in range(repeats)]
    return examples.identity.series(np.mean(splits, axis=0), "c_score")
