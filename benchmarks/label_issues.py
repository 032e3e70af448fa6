"""Finding wrong labels: `label_issues()` from one run, against cleanlab with 4 folds.

Our runs keep their records, and the table judges those anew.
"""

import argparse
from typing import Any

import keras
import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.workloads import Workload

EPOCHS = {
    **{("small_fashion", noise): 12 for noise in ("clean", "uniform02", "uniform10", "taught")},
    ("small_fashion_dropout", "uniform05"): 20,
    **{("small_features", noise): 5 for noise in ("clean", "aggregate", "random1", "worst")},
    **{("features", noise): 5 for noise in ("aggregate", "random1", "worst")},
    **{("banking", noise): 6 for noise in ("clean", "uniform05", "uniform20", "uniform40")},
    ("news", "clean"): 8,
    ("music", "clean"): 20,
    ("shirts", "uniform05"): 12,
}
TILTS = ("class_weight", "balanced", "focal")
SHIRT = 6


def load(options: argparse.Namespace, name: str, noise: str, seed: int) -> Workload:
    """`shirts` is Small Fashion with two classes: shirts, a tenth of it, and all the rest."""
    if name != "shirts":
        return Workload.load(options, name, noise, seed)
    data = Workload.load(options, "small_fashion").data
    y = (data.y == SHIRT).astype("int32")
    two_classes = type(data)(data.x, y, y, data.x_test, data.y_test == SHIRT)
    return Workload("small_fashion", two_classes.with_noise(noise, seed))


def by_cleanlab(workload: Workload, epochs: int, seed: int) -> tuple[Any, Any]:
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    x, y = workload.data.x, workload.data.y
    probabilities = np.zeros((len(y), workload.data.num_classes))
    for train, held_out in StratifiedKFold(4, shuffle=True, random_state=seed).split(x, y):
        model = workload.subset(train).fit_plain(epochs)
        probabilities[held_out] = softmax(model.predict(x[held_out], 500, verbose=0), axis=1)
    flagged = find_label_issues(y, probabilities, n_jobs=1)
    return -get_label_quality_scores(y, probabilities), flagged


def record(workload: Workload, epochs: int, arm: str, seed: int) -> kc.Dynamics:
    x, y = workload.data.x, workload.data.y
    if arm == "focal":
        model = workload.build_model(epochs * workload.steps_per_epoch)
        model.compile(model.optimizer, keras.losses.CategoricalFocalCrossentropy(from_logits=True))
        recorder = kc.LossRecorder((x, one_hot := keras.utils.to_categorical(y)))
        model.fit(x, one_hot, workload.batch_size, epochs, verbose=0, callbacks=[recorder])
        return recorder.dynamics
    weights = dict(enumerate(len(y) / np.bincount(y) / (y.max() + 1)))
    options = {"class_weight": weights} if arm == "class_weight" else {}
    policy = kc.policies.Balanced() if arm == "balanced" else "shuffle"
    return workload.fit(epochs, policy, seed, **options)[1].dynamics


def quality(wrong: np.ndarray, score: Any, flagged: Any) -> cells.Cell:
    if not wrong.any():
        return {"flagged": 100 * flagged.mean()}
    return {
        "wrong": 100 * wrong.mean(),
        "flagged": 100 * flagged.mean(),
        "precision": wrong[flagged].mean() if flagged.any() else np.nan,
        "f1": f1_score(wrong, flagged),
        "average_precision": average_precision_score(wrong, np.nan_to_num(score, nan=-1e9)),
    }


def measure(options: argparse.Namespace, name: str, noise: str, arm: str, seed: int) -> cells.Cell:
    workload, epochs = load(options, name, noise, seed), EPOCHS[name, noise]
    wrong = workload.data.y != workload.data.y_true
    with cells.stopwatch() as times:
        if arm == "cleanlab":
            result = quality(wrong, *by_cleanlab(workload, epochs, seed))
        else:
            dynamics = record(workload, epochs, arm, seed)
            dynamics.label_issues()
    if arm != "cleanlab":
        dynamics.save(cells.record_path(options, "label_issues", name, noise, arm, seed))
        result = {"wrong_rows": np.flatnonzero(wrong).tolist()}
    return {**times, **result}


def judged(options: argparse.Namespace, row: cells.Cell) -> cells.Cell:
    if row["arm"] == "cleanlab":
        return row
    cell = (row[key] for key in ("name", "noise", "arm", "seed"))
    issues = kc.Dynamics.load(cells.record_path(options, "label_issues", *cell)).label_issues()
    wrong = issues.index.isin(row["wrong_rows"])
    return row | quality(wrong, issues["score"], issues["is_issue"].to_numpy())


def main() -> None:
    options, grid = cells.parser(__doc__).parse_args(), []
    for name, noise in EPOCHS:
        arms = ["shuffle", *(TILTS if name == "shirts" else ["cleanlab"])]
        grid += cells.grid(name=[name], noise=[noise], arm=arms, seed=cells.SEEDS)
    results = cells.run_cells("label_issues", grid, measure, options)
    results = pd.DataFrame([judged(options, row) for row in results.to_dict("records")])
    digits = {"wrong": 1, "flagged": 1, "precision": 2, "f1": 2, "average_precision": 3}
    cells.show_spread(results, ["name", "noise", "arm"], digits | {"cpu_seconds": 0})


if __name__ == "__main__":
    main()
