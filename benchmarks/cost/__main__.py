"""What every feature costs: arms take turns, and the median ratio to the faster baseline is quoted.

Each cell has a process of its own, so that one command covers the three backends.
"""

import argparse
import multiprocessing
import os
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import cells
from benchmarks.cost.turns import names_of, take_turns


def measure(options: argparse.Namespace, backend: str, case: str) -> cells.Cell:
    os.environ["KERAS_BACKEND"] = backend
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(take_turns, (options.data.absolute(), backend, case, options.rounds))


def ratios(backend: str, case: str, seconds: dict[str, list[float]]) -> Iterator[cells.Cell]:
    """The first turn holds the set-up and the compilation, so it is quoted apart."""
    baselines = [name for name in seconds if name.startswith("plain")]
    fastest = min(baselines, key=lambda name: np.median(seconds[name][1:]))
    for name in (name for name in seconds if name not in baselines):
        by_round = np.divide(seconds[name][1:], seconds[fastest][1:])
        yield {
            "backend": backend,
            "case": case,
            "arm": name,
            "against": fastest,
            "its seconds": f"{np.median(seconds[fastest][1:]):.2f}",
            "ratio": f"{np.median(by_round):.2f}",
            "quartiles": "{:.2f}-{:.2f}".format(*np.quantile(by_round, [0.25, 0.75])),
            "first turn, s": f"{seconds[name][0]:.1f} against {seconds[fastest][0]:.1f}",
        }


def main() -> None:
    parser = cells.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--backends", nargs="+", default=["tensorflow", "jax", "torch"])
    options = parser.parse_args()
    grid = [c for b in options.backends for c in cells.grid(backend=[b], case=names_of(b))]
    results = cells.run_cells("cost", grid, measure, options)
    rows = [
        r for c in results.to_dict("records") for r in ratios(c["backend"], c["case"], c["seconds"])
    ]
    cells.show(pd.DataFrame(rows).set_index("backend"))


if __name__ == "__main__":
    main()
