"""Losses under models that never trained on the example."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_curriculum.analysis.training import BuildModel, new_model, seeded
from keras_curriculum.callbacks.curriculum import Curriculum
from keras_curriculum.callbacks.scoring import make_scorer, score_rows
from keras_curriculum.data.examples import Examples
from keras_curriculum.errors import check_choice, check_count
from keras_curriculum.policies import Context, Plan, Policy, draw

_VALIDATION_ROWS = 10_000


class _Only(Policy):
    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def plan(self, context: Context) -> Plan:
        return Plan(draw(self.rows, context.size, context.rng))


class _Trainer:
    """Trains fresh models on parts of the data, under one progress bar."""

    def __init__(self, build_model: BuildModel, epochs: int, runs: int, verbose: int) -> None:
        self._build_model, self._epochs = build_model, check_count("epochs", epochs)
        self._bar = keras.utils.Progbar(epochs * runs, verbose=verbose, unit_name="epoch")

    def score(
        self,
        training: Examples,
        training_rows: np.ndarray,
        scored: Examples,
        scored_rows: np.ndarray,
        seed: int,
    ) -> dict[str, np.ndarray]:
        """The values for `scored_rows` at the epoch with the lowest mean loss on them."""
        rng = np.random.default_rng(seed)
        validation_rows = np.sort(rng.permutation(scored_rows)[:_VALIDATION_ROWS])
        steps = math.ceil(len(training_rows) / training.batch_size)
        best: list[Any] = [math.inf, None]
        with seeded(seed):
            model = new_model(self._build_model, self._epochs * steps)
            scorer = make_scorer(model, scored)

            def keep_if_best(epoch: int, logs: Any) -> None:
                loss = float(np.nanmean(score_rows(scorer, scored, validation_rows)["loss"]))
                if loss < best[0]:
                    best[:] = loss, model.get_weights()
                self._bar.add(1, [("held-out loss", loss)])

            curriculum = Curriculum(
                training, training.batch_size, _Only(training_rows), steps_per_epoch=steps
            )
            callbacks = [curriculum, keras.callbacks.LambdaCallback(on_epoch_end=keep_if_best)]
            model.fit(
                curriculum.dataset,
                epochs=self._epochs,
                shuffle=False,
                verbose=0,
                callbacks=callbacks,
            )
        if best[1] is None:
            raise ValueError("The holdout model's loss was never finite. Lower its learning rate.")
        model.set_weights(best[1])
        return score_rows(scorer, scored, scored_rows)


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
    data: Any,
    holdout_data: Any = None,
    *,
    epochs: int = 10,
    batch_size: int = 32,
    seed: int = 0,
    verbose: int = 1,
    ids: Any = None,
    **reading: Any,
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
        **reading: `transform`, `batch_transform` and `padding`, as in `Curriculum`.
    """
    examples = Examples(data, batch_size, ids=ids, **reading)
    trainer = _Trainer(build_model, epochs, 2 if holdout_data is None else 1, verbose)
    if holdout_data is None:
        losses = _cross_fit(trainer, examples, 2, seed, lambda values: values["loss"])
    else:
        holdout = Examples(holdout_data, batch_size, **reading)
        if holdout.identity.fingerprint == examples.identity.fingerprint:
            raise ValueError("`holdout_data` is the same as `data`. Leave it out to cross-fit.")
        rows = np.arange(holdout.num_examples), np.arange(examples.num_examples)
        losses = trainer.score(holdout, rows[0], examples, rows[1], seed)["loss"]
    return examples.identity.series(losses, "irreducible_loss")


def c_scores(
    build_model: BuildModel,
    data: Any,
    *,
    folds: int = 3,
    repeats: int = 2,
    measure: str = "loss",
    epochs: int = 10,
    batch_size: int = 32,
    seed: int = 0,
    verbose: int = 1,
    **reading: Any,
) -> pd.Series:
    """The estimated c-score (Jiang et al. 2021), as a difficulty: higher is harder.

    It is the mean held-out `measure`, "loss" or "error", over `repeats` splits into `folds`. The
    other arguments are those of `holdout_losses`.
    """
    check_choice("measure", measure, ("loss", "error"))
    runs = check_count("folds", folds, minimum=2) * check_count("repeats", repeats)
    examples = Examples(data, batch_size, **reading)
    trainer = _Trainer(build_model, epochs, runs, verbose)

    def pick(values: dict[str, np.ndarray]) -> np.ndarray:
        if measure == "error" and "margin" not in values:
            raise ValueError("`measure='error'` needs a classifier. Use `measure='loss'`.")
        return values["loss"] if measure == "loss" else ~(values["margin"] > 0)

    splits = [_cross_fit(trainer, examples, folds, seed + n * folds, pick) for n in range(repeats)]
    return examples.identity.series(np.mean(splits, axis=0), "c_score")
