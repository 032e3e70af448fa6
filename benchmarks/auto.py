"""`Auto` against shuffling and other policies, at the same number of steps."""

import argparse
from typing import Any

import numpy as np

from benchmarks import cells
from benchmarks.workloads import Workload


def measure(
    options: argparse.Namespace, name: str, noise: str, epochs: int, policy: str, seed: int
) -> cells.Cell:
    workload = Workload.load(options.data, name, noise, seed)
    with cells.stopwatch() as times:
        model = workload.fit_plain(epochs)
    correct = workload.correct(model)
    return {"accuracy": 100 * correct.mean(), **times}


if __name__ == "__main__":
    grid = cells.grid(name=["cifar"], noise=["worst"], epochs=[24,8], policy=["shuffle"], seed=cells.SEEDS)+cells.grid(name=["cifar"], noise=["clean"], epochs=[8], policy=["shuffle"], seed=cells.SEEDS)
    cells.run_cells("auto", grid, measure, cells.parser(__doc__).parse_args())
