"""Planning, filing and reading a record of up to 50 million examples and 1,000 classes.

No model runs: made-up values, 20% of them like those of wrong labels, stand in for the step's.
Each cell has a process of its own, so that its peak memory can be read.
"""

import argparse
import multiprocessing
import resource
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import keras_curriculum as kc
from benchmarks import cells
from keras_curriculum import tasks
from keras_curriculum.callbacks.record_keeper import RecordKeeper
from keras_curriculum.policies.base import checked_plan
from keras_curriculum.record.ids import Identity, make_index
from keras_curriculum.record.storage import Run

CLASSES, EPOCHS, BATCH_SIZE = 1000, 20, 256
POLICIES = {
    "shuffle": lambda score: kc.policies.Shuffle(),
    "auto_noisy": lambda score: kc.policies.Auto(),
    "auto_clean": lambda score: kc.policies.Auto(),
    "balanced": lambda score: kc.policies.Balanced(),
    "paced": kc.policies.Paced,
    "self_paced": lambda score: kc.policies.SelfPaced(),
    "stages": kc.policies.Stages,
    "loss_drop": lambda score: kc.policies.LossDrop(),
    "hard_mining": lambda score: kc.policies.HardMining(),
    "infobatch": lambda score: kc.policies.InfoBatch(),
    "approximate_rho": kc.policies.ApproximateRhoLoss,
}


def observe(rows: np.ndarray, noisy: bool, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The fields that the steps would leave."""
    margin = 4 + 2 * rng.standard_normal(len(rows), "float32")
    margin = np.where(noisy & (rows % 4999 < 1000), -margin, margin)
    confidence, label = 1 / (1 + np.exp(-margin)), (rows % CLASSES).astype("int32")
    values = {"loss": -np.log(confidence), "margin": margin, "confidence": confidence}
    return values | {"el2n": 1 - confidence, "labels": label, "rival": (label + 1) % CLASSES}


def write(size: int, task: str, folder: Path, epochs: int) -> cells.Cell:
    rng = np.random.default_rng(0)
    policy, cache = POLICIES[task](rng.random(size)), {}
    keeper = RecordKeeper(Run(Identity(make_index(None, size))), folder)
    keeper.begin_fit(policy, 0)
    fingerprints, seconds, megabytes = rng.integers(2**63, size=size), [], []
    for epoch in range(epochs):
        with cells.stopwatch() as planning:
            labels = {"read_labels": lambda: np.arange(size) % CLASSES, "cache": cache}
            context = kc.policies.Context(keeper.dynamics, epoch, epochs, BATCH_SIZE, **labels)
            plan = checked_plan(policy, context)
        passes = [plan.rows]
        if plan.rescore is not None:
            passes.append(plan.rescore[np.bincount(plan.rows, minlength=size)[plan.rescore] == 0])
        observed = [observe(rows, task != "auto_clean", rng) for rows in passes]
        if plan.weights is not None:
            observed[0]["weight"] = plan.weights
        seen = fingerprints[plan.rows]
        with cells.stopwatch() as filing:
            assert np.array_equal(seen, fingerprints[plan.rows])
            builder = keeper.dynamics.next_epoch(tasks.CLASSES)
            for rows, fields in zip(passes, observed, strict=True):
                builder.add(rows, fields)
            built = builder.build(np.bincount(plan.rows, minlength=size), epoch)
            built.logs = plan.logs
            keeper.append(built)
        seconds.append(planning["seconds"] + filing["seconds"])
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    stored = sum(path.stat().st_size for path in folder.iterdir())
    return {
        "seconds": max(seconds),
        "bytes": stored / size / epochs,
        "growth_megabytes": megabytes[-1] - megabytes[3],
    }


def read(task: str, folder: Path) -> cells.Cell:
    with cells.stopwatch() as times:
        dynamics = kc.Dynamics.load(folder)
        result = getattr(dynamics, task)(*[folder.parent / "report.html"] * (task == "report"))
    size = {"page_megabytes": result.stat().st_size / 1e6} if task == "report" else {}
    return {"seconds": times["seconds"], **size}


def with_peak(function: Any, *arguments: Any) -> cells.Cell:
    result = function(*arguments)
    return {**result, "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3}


def in_own_process(*arguments: Any) -> cells.Cell:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(with_peak, arguments)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:

        def measure(options: argparse.Namespace, size: int, task: str) -> cells.Cell:
            long_run, epochs = Path(scratch) / str(size), EPOCHS if size <= 10**7 else 5
            if task == "auto_noisy":
                return in_own_process(write, size, task, long_run, epochs)
            if task in POLICIES:
                with tempfile.TemporaryDirectory() as folder:
                    return in_own_process(write, size, task, Path(folder), 4)
            if not long_run.exists():
                in_own_process(write, size, "auto_noisy", long_run, epochs)
            return in_own_process(read, task, long_run)

        tasks = [*POLICIES, "scores", "label_issues", "report"]
        grid = cells.grid(size=[10**5, 10**6, 10**7], task=tasks)
        grid += cells.grid(size=[5 * 10**7], task=["shuffle", "auto_noisy", "label_issues"])
        results = cells.run_cells("scale", grid, measure, cells.parser(__doc__).parse_args())
    for column in results.columns[2:]:
        print(column, end="\n\n")
        cells.show(results.pivot_table(column, "task", "size", sort=False).round(2))


if __name__ == "__main__":
    main()
