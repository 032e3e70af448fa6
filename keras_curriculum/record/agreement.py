"""Scores side by side: how far they agree, and their average over runs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from keras_curriculum.record.ids import Identity
from keras_curriculum.record.record import Record

Runs: TypeAlias = pd.DataFrame | Mapping[str, Any] | Sequence[Any]


def side_by_side(runs: Runs, score: str) -> pd.DataFrame:
    """One column per entry, joined by id. A `Record` contributes its `score`."""
    if isinstance(runs, Record):
        return runs.scores()
    if isinstance(runs, pd.DataFrame):
        return runs
    named = runs if isinstance(runs, Mapping) else {f"run {n}": run for n, run in enumerate(runs)}
    if not named:
        raise ValueError("Expected at least one score or run. Received none.")
    columns = {
        name: run.scores([score])[score] if isinstance(run, Record) else run
        for name, run in named.items()
    }
    identity = _identity_of(list(columns.values()))
    aligned = {name: identity.align(column, str(name)) for name, column in columns.items()}
    return identity.tag(pd.DataFrame(aligned, index=identity.ids))


def _identity_of(columns: list[Any]) -> Identity:
    """From the first column that came from a record, or else the first that has an index."""
    indexed = [column for column in columns if isinstance(column, pd.Series)]
    first = max(indexed, key=lambda column: bool(column.attrs), default=pd.Series(columns[0]))
    fingerprint, rows = first.attrs.get("fingerprint", ""), pd.RangeIndex(len(first), name="id")
    is_positional = fingerprint and first.index.sort_values().equals(rows)
    return Identity(rows if is_positional else first.index, fingerprint)


def agreement(runs: Runs, score: str = "learned_epoch") -> pd.DataFrame:
    """The Spearman rank correlation between every two scores, runs or architectures.

    Args:
        runs: A DataFrame of scores, or a list or dict of Series, arrays and `Record`.
        score: The score to take from each `Record`.

    >>> float(agreement({"a": [1, 2, 3], "b": [30, 20, 10]}).loc["a", "b"])
    -1.0
    """
    return side_by_side(runs, score).corr(method="spearman")


def average_scores(runs: Sequence[Record], names: Sequence[str] | None = None) -> pd.DataFrame:
    """Each score's mean over the runs that observed the example."""
    if not runs:
        raise ValueError("`runs` must hold at least one `Record`. Received none.")
    average = runs[0].scores(names)
    for name in average:
        average[name] = side_by_side(runs, str(name)).mean(axis=1)
    return average
