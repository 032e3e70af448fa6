"""Reviewing labels, with the true labels standing in for the reviewer.

It counts the wrong labels that each order of review finds, trains on the corrections, and checks
the spot check's interval.
"""

import argparse

import keras
import numpy as np
import pandas as pd

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.label_issues import by_cleanlab
from benchmarks.workloads import Workload

ROUND = 100
BUDGETS = (500, 1000, 3000)
NOISE = {"news": "clean", "features": "random1"}
RANKING_EPOCHS = 8
BEST_EPOCHS = {"news": 1, "features": 5}  # Shuffling's best budget on the labels as given.
NUM_CHECKS = 2000


def decide(rows: np.ndarray, given: np.ndarray, true: np.ndarray) -> pd.DataFrame:
    words = np.where(given[rows] == true[rows], "keep", "relabel")
    return pd.DataFrame({"decision": words, "label": true[rows]}, index=rows)


def order_of_review(workload: Workload, order: str, seed: int) -> np.ndarray:
    given, true = workload.data.y, workload.data.y_true
    if order == "random":
        return np.random.default_rng(seed).permutation(len(given))
    if order == "cleanlab":
        return np.argsort(-by_cleanlab(workload, BEST_EPOCHS[workload.name], seed)[0])
    dynamics = workload.fit(RANKING_EPOCHS, "shuffle", seed)[1].dynamics
    rows = dynamics.label_issues().index.to_numpy()
    if order == "first":
        return rows
    rows = rows[:ROUND]
    while len(rows) < max(BUDGETS):
        issues = dynamics.label_issues(decisions=decide(rows, given, true))
        rows = np.concatenate([rows, issues.index[:ROUND]])
    return rows


def accuracy_after(workload: Workload, decisions: pd.DataFrame, seed: int) -> float:
    data, epochs = (workload.data.x, workload.data.y), BEST_EPOCHS[workload.name]
    curriculum = kc.Curriculum(data, workload.batch_size, decisions=decisions, seed=seed)
    keras.utils.set_random_seed(seed)
    model = workload.build_model(epochs * curriculum.steps_per_epoch)
    model.fit(curriculum.dataset, epochs=epochs, shuffle=False, verbose=0, callbacks=[curriculum])
    return 100 * workload.correct(model).mean()


def measure_review(options: argparse.Namespace, name: str, order: str, seed: int) -> cells.Cell:
    workload = Workload.load(options, name, NOISE[name], seed)
    rows, result = order_of_review(workload, order, seed), {}
    for budget in (0, *BUDGETS) if order == "first" else BUDGETS:
        decisions = decide(rows[:budget], workload.data.y, workload.data.y_true)
        result[f"found_{budget}"] = int((decisions["decision"] == "relabel").sum())
        result[f"accuracy_{budget}"] = accuracy_after(workload, decisions, seed)
    return result


def measure_coverage(_: argparse.Namespace, percent: int, size: int) -> cells.Cell:
    """The share of random checks whose interval holds the truth, among 10,000 labels."""
    true = np.zeros(10_000, int)
    given = (np.arange(len(true)) < len(true) * percent / 100).astype(int)
    dynamics = kc.Dynamics.from_logits(np.zeros((1, len(true), 2)), given)
    intervals = []
    for seed in range(NUM_CHECKS):
        sample = dynamics.spot_check(size=size, seed=seed).ids.to_numpy()
        check = dynamics.spot_check(decide(sample, given, true), size=size, seed=seed)
        intervals.append(check.interval)
    low, high = 100 * np.transpose(intervals)
    covered = (low <= percent) & (percent <= high)
    return {"covered": 100 * covered.mean(), "width": (high - low).mean()}


def main() -> None:
    options = cells.parser(__doc__).parse_args()
    orders = ["first", "reranked", "cleanlab", "random"]
    grid = cells.grid(name=list(NOISE), order=orders, seed=cells.SEEDS)
    results = cells.run_cells("review", grid, measure_review, options)
    if len(results):
        found = {f"found_{budget}": 0 for budget in BUDGETS}
        accuracy = {name: 1 for name in sorted(results, key=len) if name.startswith("accuracy")}
        cells.show_spread(results, ["name", "order"], found | accuracy)
    grid = cells.grid(percent=[2, 9, 20, 40], size=[20, 50, 100])
    coverage = cells.run_cells("spot_check", grid, measure_coverage, options)
    if len(coverage):
        cells.show(coverage.pivot(index="percent", columns="size", values="covered").round(1))


if __name__ == "__main__":
    main()
