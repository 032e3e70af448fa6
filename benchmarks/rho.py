"""RHO-loss on Fashion-MNIST in its paper's protocol, with tuned shuffling beside it.

Odd rows train the holdout model and even rows the target, at a constant rate and 32 rows a step.
The goal is uniform training's best test accuracy, and both arms are tested every 94 steps.
"""

import argparse
import time
from typing import Any

import keras
import pandas as pd

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.pipelines import good_pipeline
from benchmarks.workloads import Workload

UNIFORM_EPOCHS, HOLDOUT_EPOCHS, RHO_EPOCHS, STEPS_BETWEEN_TESTS = 20, 12, 50, 94


class Curve(keras.callbacks.Callback):
    """Test accuracy by step and second, with the clock stopped while it is measured."""

    def __init__(self, workload: Workload, goal: float = 2.0) -> None:
        super().__init__()
        self.test, self.goal, self.steps = workload.data.test, goal, 0
        self.points: list[cells.Cell] = []
        self.started = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.steps += 1
        if self.steps % STEPS_BETWEEN_TESTS:
            return
        paused = time.perf_counter()
        accuracy = (self.model.predict_on_batch(self.test[0]).argmax(1) == self.test[1]).mean()
        seconds = paused - self.started
        self.points.append({"accuracy": accuracy, "steps": self.steps, "seconds": seconds})
        self.model.stop_training = bool(accuracy >= self.goal)
        self.started += time.perf_counter() - paused

    def best(self) -> cells.Cell:
        return max(self.points, key=lambda point: point["accuracy"])


def measure(options: argparse.Namespace, seed: int) -> cells.Cell:
    everything = Workload.load(options, "fashion")
    target, holdout = everything.subset(slice(0, None, 2)), everything.subset(slice(1, None, 2))
    data = (target.data.x, target.data.y)
    with cells.stopwatch() as holdout_time:
        irreducible = kc.holdout_losses(
            holdout.build_model,
            data,
            (holdout.data.x, holdout.data.y),
            epochs=HOLDOUT_EPOCHS,
            batch_size=holdout.batch_size,
            seed=seed + 1000,
            verbose=0,
        )
    keras.utils.set_random_seed(seed)
    batches = good_pipeline(target.data.x, target.data.y, 32)
    model, uniform = target.build_model(), Curve(target)
    model.fit(batches, epochs=UNIFORM_EPOCHS, shuffle=False, verbose=0, callbacks=[uniform])
    goal = uniform.best()

    keras.utils.set_random_seed(seed)
    model, rho = target.build_model(), Curve(target, goal["accuracy"])
    curriculum = kc.Curriculum(data, 32, kc.policies.RhoLoss(irreducible, keep=0.1), seed=seed)
    callbacks = [curriculum, rho]
    model.fit(curriculum.dataset, epochs=RHO_EPOCHS, shuffle=False, verbose=0, callbacks=callbacks)
    reached = rho.best() if rho.best()["accuracy"] >= goal["accuracy"] else {}

    keras.utils.set_random_seed(seed)
    with cells.stopwatch() as tuned_time:
        tuned = everything.fit_plain(3)
    return {
        "goal": 100 * goal["accuracy"],
        "uniform_steps": goal["steps"],
        "uniform_seconds": goal["seconds"],
        "rho_steps": reached.get("steps"),
        "rho_seconds": reached.get("seconds"),
        "holdout_seconds": holdout_time["seconds"],
        "tuned_accuracy": 100 * everything.correct(tuned).mean(),
        "tuned_seconds": tuned_time["seconds"],
    }


def main() -> None:
    options = cells.parser(__doc__).parse_args()
    results = cells.run_cells("rho", cells.grid(seed=cells.SEEDS), measure, options)
    table: pd.DataFrame = results.set_index("seed").astype(float)
    for unit in ("steps", "seconds"):
        table[f"times_fewer_{unit}"] = table[f"uniform_{unit}"] / table[f"rho_{unit}"]
    table.loc["median"] = table.median()
    cells.show(table.round(1).T)


if __name__ == "__main__":
    main()
