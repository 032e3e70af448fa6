"""A quarter of the rows from `subset`, beside a random quarter and all, for the same steps."""

import argparse

import numpy as np

from benchmarks import cells
from benchmarks.workloads import Workload

# The workload, its noise, the number of rows, and the epochs on all of them.
CASES = {
    "fashion": ("fashion", "clean", 30_000, 10),
    "banking": ("banking", "clean", None, 10),
    "news": ("news", "clean", None, 3),
    "adult": ("adult", "clean", 16_000, 6),
}


def measure(options: argparse.Namespace, case: str, seed: int) -> cells.Cell:
    name, noise, size, epochs = CASES[case]
    whole = Workload.load(options, name, noise, seed).subset(slice(size))
    model, curriculum = whole.fit(epochs, "shuffle", seed)
    kept = curriculum.dynamics.subset(0.25, seed=seed).to_numpy()
    drawn = np.random.default_rng(seed).permutation(len(whole.data.y))[: len(kept)]
    result = {"all": 100 * whole.correct(model).mean()}
    for arm, rows in {"random": drawn, "subset": kept}.items():
        model = whole.subset(rows).fit(epochs, "shuffle", seed, whole.steps_per_epoch)[0]
        result[arm] = 100 * whole.correct(model).mean()
    return result | {"gain": result["subset"] - result["random"]}


if __name__ == "__main__":
    options = cells.parser(__doc__).parse_args()
    results = cells.run_cells("subsets", cells.grid(case=CASES, seed=cells.SEEDS), measure, options)
    cells.show_spread(results, ["case"], dict.fromkeys(["all", "random", "subset", "gain"], 1))
