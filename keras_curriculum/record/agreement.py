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
    records = [run for run in named.values() if isinstance(run, Record)]
    # A record that is still in use can recognize its data in files of an older format.
    live = [run.run.identity for run in records if run.run.identity.other_fingerprint]
    identity = live[0] if live else _identity_of(list(columns.values()))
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

    Example:
        >>> float(agreement({"a": [1, 2, 3], "b": [30, 20, 10]}).loc["a", "b"])
        -1.0
    """
    return side_by_side(runs, score).corr(method="spearman")


def average_scores(runs: Sequence[Record], names: Sequence[str] | None = None) -> pd.DataFrame:
    """Each score's mean, by id, over the runs that observed the example.

    Args:
        runs: Records of the same data, or of overlapping parts of it, such as the folds of a
            cross-validation. Parts need `ids`, since each has its own row numbers.
        names: The scores. By default, all that the first record allows.

    Example:
        >>> first = Record.from_logits([[[2, 0], [4, 0]]], [0, 0], ids=["a", "b"])
        >>> second = Record.from_logits([[[6, 0], [1, 0]]], [0, 0], ids=["b", "c"])
        >>> average_scores([first, second], ["aum"])["aum"].to_dict()
        {'a': 2.0, 'b': 5.0, 'c': 1.0}
    """
    if not runs:
        raise ValueError("`runs` must hold at least one `Dynamics`. Received none.")
    identities = [run.run.identity for run in runs]
    names = list(runs[0].scores(names))
    numbered = [identity for identity in identities if identity.is_positional]
    if not all(_has_same_content(numbered[0], identity) for identity in numbered):
        raise ValueError(
            "The runs are on other data than each other, and row numbers cannot join them. Give "
            "each callback `ids`; for a fold, its row numbers in the whole data."
        )
    if numbered and len(numbered) < len(runs):
        # This refuses row numbers beside a shuffled index of the same numbers.
        side_by_side([run for run in runs if set(run.ids) == set(numbered[0].ids)], names[0])
    average = pd.concat([run.scores(names) for run in runs]).groupby(level=0, sort=False).mean()
    named = next((identity for identity in identities if not identity.is_positional), None)
    return (named or numbered[0]).tag(average)


def _has_same_content(first: Identity, second: Identity) -> bool:
    is_same = first.has_content(second.fingerprint) or second.has_content(first.fingerprint)
    return is_same and first.source_size == second.source_size
