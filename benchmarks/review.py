"""Reviewing labels, with the true labels standing in for the reviewer.

It counts the wrong labels that a review finds, checks the estimate of those that are left, and
trains on the decisions.
"""

import argparse

import keras
import numpy as np
import pandas as pd

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.workloads import Workload

ROUND, FIRST_EPOCHS, NUM_CHECKS = 25, 8, 2000
WORKLOADS = {
    "news": ("news", "clean"),
    "taught": ("small_fashion", "taught"),
    "music": ("music", "clean"),
    "scattered": ("small_fashion", "uniform05"),
    "features": ("small_features", "random1"),
}
FINE_TUNING_EPOCHS, FINE_TUNING_RATE = 5, 5e-4


def decide(rows: np.ndarray, given: np.ndarray, true: np.ndarray) -> pd.DataFrame:
    words = np.where(given[rows] == true[rows], "keep", "relabel")
    return pd.DataFrame({"decision": words, "label": true[rows]}, index=rows)


def first_run(options: argparse.Namespace, name: str, seed: int) -> tuple[Workload, kc.Dynamics]:
    workload = Workload.load(options, *WORKLOADS[name], seed)
    path = cells.record_path(options, "first_runs", name, seed)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        workload.fit(FIRST_EPOCHS, "shuffle", seed)[1].dynamics.save(path)
    return workload, kc.Dynamics.load(path)


def reviewed_rows(dynamics: kc.Dynamics, top: int, random: int) -> np.ndarray:
    """The top suspects of the first ranking, and the start of the spot check."""
    sample = dynamics.spot_check().ids[:random]
    return np.union1d(dynamics.label_issues().index[:top], sample).astype(int)


def measure_finding(options: argparse.Namespace, name: str, seed: int) -> cells.Cell:
    workload, dynamics = first_run(options, name, seed)
    given, true = workload.data.y, workload.data.y_true
    wrong, first = given != true, dynamics.label_issues().index.to_numpy()
    rows = first[:ROUND]
    while len(rows) < 200:
        rows = np.r_[rows, dynamics.label_issues(decide(rows, given, true)).index[:ROUND]]

    checked = reviewed_rows(dynamics, 100, 100)
    outlook = dynamics.outlook(decisions := decide(checked, given, true))
    left = wrong.sum() - wrong[checked].sum()
    return {
        "found_first": wrong[first[:200]].sum(),
        "found_in_rounds": wrong[rows].sum(),
        "left": 100 * left / len(wrong),
        "left_error": 100 * abs(outlook.left - left) / len(wrong),
        "covered": outlook.interval[0] <= left <= outlook.interval[1],
        "next_expected": outlook.next_found,
        "next_found": wrong[dynamics.label_issues(decisions).index[:100]].sum(),
    }


def measure_training(
    options: argparse.Namespace, name: str, top: int, random: int, epochs: int, arm: str, seed: int
) -> cells.Cell:
    workload, dynamics = first_run(options, name, seed)
    data, rows = workload.data, reviewed_rows(dynamics, top, random)
    keras.utils.set_random_seed(seed)
    model, _ = workload.fit(epochs, arm, seed, decisions=decide(rows, data.y, data.y_true))
    result = {"accuracy": 100 * workload.correct(model).mean()}
    if arm == "shuffle":  # A sceptic would go on to train on the reviewed rows alone.
        model.compile(keras.optimizers.Adam(FINE_TUNING_RATE), model.loss)
        model.fit(data.x[rows], data.y_true[rows], 32, FINE_TUNING_EPOCHS, verbose=0)
        result["fine_tuned"] = 100 * workload.correct(model).mean()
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
    results = cells.run_cells(
        "finding", cells.grid(name=WORKLOADS, seed=cells.SEEDS), measure_finding, options
    )
    if len(results):
        cells.show_spread(results, ["name"], dict.fromkeys(results.columns[2:], 1))
    arms = {"arm": ["shuffle", "auto"], "seed": cells.SEEDS}
    grid = [
        *cells.grid(name=WORKLOADS, top=[100], random=[100], epochs=[12], **arms),
        *cells.grid(name=["news"], top=[200], random=[100], epochs=[2, 4], **arms),
    ]
    results = cells.run_cells("teaching", grid, measure_training, options)
    if len(results):
        digits = {name: 1 for name in ("accuracy", "fine_tuned") if name in results}
        cells.show_spread(results, ["name", "top", "random", "epochs", "arm"], digits)
    grid = cells.grid(percent=[2, 9, 20, 40], size=[20, 50, 100])
    coverage = cells.run_cells("spot_check", grid, measure_coverage, options)
    if len(coverage):
        cells.show(coverage.pivot(index="percent", columns="size", values="covered").round(1))


if __name__ == "__main__":
    main()
