"""Runs a benchmark one cell at a time, and keeps each result so that it can resume."""

import argparse
import contextlib
import fnmatch
import gc
import itertools
import json
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

Cell = dict[str, Any]
SEEDS = (101, 102, 103)  # Tuning used seeds below 100.


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    add = result.add_argument
    add("--data", type=Path, default=Path("data"), help="folder with the data sets")
    add("--out", type=Path, default=Path("benchmarks/results"), help="folder for results")
    add("--only", nargs="*", default=["*"], help="patterns of cells to run; none: just report")
    add("--tuning", action="store_true", help="use seeds 1 to 3, and test on held-out rows")
    return result


def grid(**axes: Iterable[Any]) -> list[Cell]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def cell_name(cell: Cell) -> str:
    return "-".join(str(value) for value in cell.values())


def _commit() -> str:
    """Empty outside a checkout."""
    return subprocess.run(
        "git describe --always --dirty", shell=True, capture_output=True, text=True
    ).stdout.strip()


def run_cells(
    name: str, cells: list[Cell], measure: Callable[..., Cell], options: argparse.Namespace
) -> pd.DataFrame:
    """Calls `measure(options, **cell)` for the missing cells; returns all finished ones."""
    import keras

    folder = options.out / name
    if options.tuning:
        cells = [cell | {"seed": cell["seed"] - 100} if "seed" in cell else cell for cell in cells]
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for cell in cells:
        path = folder / f"{cell_name(cell)}.json"
        if not path.exists() and any(fnmatch.fnmatch(path.stem, p) for p in options.only):
            keras.utils.clear_session()
            gc.collect()
            keras.utils.set_random_seed(cell.get("seed", 0))
            result = json.dumps({**measure(options, **cell), "commit": _commit()}, default=float)
            path.write_text(result)
            print(path.stem, result[:200], flush=True)
        if path.exists():
            rows.append({**cell, **json.loads(path.read_text())})
            rows[-1].pop("commit", None)
    return pd.DataFrame(rows)


@contextlib.contextmanager
def stopwatch() -> Iterator[Cell]:
    """Gives a dict that holds the wall-clock and processor seconds once the block ends."""
    times: Cell = {}
    wall, processor = time.perf_counter(), time.process_time()
    yield times
    times.update(seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - processor)


def spread(values: pd.Series, digits: int = 1) -> str:
    """Mean and standard deviation over seeds."""
    mean = f"{values.mean():.{digits}f}"
    return mean if values.count() < 2 else f"{mean} ± {values.std():.{digits}f}"


def show(table: pd.DataFrame) -> None:
    print(
        table.reset_index().fillna("").to_markdown(index=False, disable_numparse=True), end="\n\n"
    )


def show_spread(results: pd.DataFrame, by: list[str], digits: dict[str, int]) -> None:
    """Prints one row per group, with the spread of each column in `digits`."""
    groups = results.groupby(by, sort=False)
    show(pd.DataFrame({name: groups[name].agg(spread, n) for name, n in digits.items()}))


def record_path(options: argparse.Namespace, name: str, *cell: Any) -> Path:
    """Where a cell keeps its record, so that a report can judge it anew without training."""
    return options.out / name / f"{'-'.join(map(str, cell))}.npz"
