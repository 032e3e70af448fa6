"""Finds a backend's cases, and lets the arms of one take turns."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import cells

# Reading data and planning are the same on every backend, so the others repeat only these.
ON_OTHER_BACKENDS = ("arrays", "fashion_workload", "small_whole_run")


def cases_of(backend: str) -> type:
    """Imported late, as JAX and PyTorch may be timed where TensorFlow is not installed."""
    if backend == "tensorflow":
        from benchmarks.cost.tensorflow_cases import TensorFlowCases

        return TensorFlowCases
    from benchmarks.cost.cases import Cases

    return Cases


def names_of(backend: str) -> Sequence[str]:
    if backend != "tensorflow":
        return ON_OTHER_BACKENDS
    return [name for name in dir(cases_of(backend)) if name[0] != "_"]


def take_turns(data_folder: Path, backend: str, case: str, rounds: int) -> cells.Cell:
    with tempfile.TemporaryDirectory() as scratch:
        arms = getattr(cases_of(backend)(data_folder, Path(scratch)), case)()
        seconds: dict[str, list[float]] = {name: [] for name in arms}
        for turn in range(1 + rounds):
            for name in list(arms)[:: -1 if turn % 2 else 1]:
                seconds[name].append(arms[name]())
    return {"seconds": seconds}
