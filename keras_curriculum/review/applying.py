"""A corrected copy of arrays or pandas objects."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_curriculum.aliases import Data, Rows
from keras_curriculum.data.sources import conversion
from keras_curriculum.data.sources.arrays import Arrays
from keras_curriculum.record.class_names import listed_names
from keras_curriculum.record.ids import Identity, make_index
from keras_curriculum.review.decisions import Decisions, DecisionsLike, targets
from keras_curriculum.review.decisions.keys import Key, Origin, parse_key
from keras_curriculum.review.decisions.reading import read_ledger
from keras_curriculum.review.decisions.table import Sheet, legend_of, read_sheets


def apply_decisions(
    data: Data,
    decisions: DecisionsLike,
    ids: Iterable[Any] | None = None,
    class_names: Sequence[str] | None = None,
    *,
    output: str | int | None = None,
) -> Data:
    """A copy of `data` with the corrected labels, less the dropped rows. `data` stays as it is.

    Args:
        data: `(x, y)` or `(x, y, sample_weight)`: arrays, lists or pandas objects, or dicts of
            them. Labels that are class names stay names.
        decisions: A reviewer's CSV file or DataFrame, or a list of them.
        ids: A name for each example. By default a pandas index, or else row numbers.
        class_names: A name for each class, if `decisions` lacks them or they have changed.
        output: The key or position of the targets to correct, if `y` has several.

    Example:
        >>> made = pd.DataFrame({"decision": ["drop", "relabel"], "label": ["", 1]}, index=[0, 2])
        >>> apply_decisions((np.array([5, 6, 7]), np.array([0, 0, 0])), made)
        (array([6, 7]), array([0, 1]))
    """
    is_whole = isinstance(data, tuple) or (isinstance(data, list) and len(data) <= 3)
    parts = [part for part in (data if is_whole else [data]) if part is not None]
    containers: list[Any] = []

    def number(container: Any) -> int:
        containers.append(container)
        return len(containers) - 1

    numbered = conversion.map_containers(number, tuple(parts))
    if not all(isinstance(part, list) or hasattr(part, "shape") for part in containers):
        raise ValueError(
            "`data` must be arrays or pandas objects, as `(x, y)`. To train on other sources, pass "
            f"`decisions` to `Curriculum`. Received: a {type(data).__name__}"
        )
    sizes = {len(part) if isinstance(part, list) else part.shape[0] for part in containers}
    if len(sizes) != 1:
        raise ValueError(f"`data` must have one row per example. Received: lengths {sorted(sizes)}")
    index = make_index(_index_of(containers) if ids is None else ids, sizes.pop())
    target = targets.target_number(numbered[1] if len(parts) > 1 else None, output)
    place = None if target is None else keras.tree.flatten(numbered[1])[target]
    y = None if place is None else containers[place]
    made, labels = corrected_labels(tuple(parts), y, read_sheets(decisions), index, class_names)
    if place is not None:
        containers[place] = _like(y, labels)
    elif len(made.relabelled):
        raise targets.unknown_target(output)
    rows = np.setdiff1d(np.arange(len(index)), made.dropped)
    result = keras.tree.map_structure(lambda n: _take(containers[n], rows), numbered)
    return result if is_whole else result[0]


def corrected_labels(
    nest: tuple[Any, ...] | None,
    y: Any,
    sheets: Sequence[Sheet],
    ids: pd.Index,
    class_names: Sequence[str] | None,
) -> tuple[Decisions, Any]:
    """The decisions by row, and `y` as an array with the new labels.

    Args:
        nest: The whole data, if the model's inputs may be in it.
    """
    names, legend = listed_names(class_names), legend_of(sheets)
    given = None if y is None else conversion.as_array(y)
    numbers = given
    if is_text := given is not None and _is_text(given):
        names = names or (list(legend.names) if legend else None) or _names_in(y, sheets)
        numbers = _mapped(given, {name: number for number, name in enumerate(names)})
    vocabulary = targets.vocabulary_for(sheets, numbers, names)

    def labels_of(rows: Rows) -> np.ndarray:
        return (
            np.full(len(rows), np.nan) if numbers is None else targets.whole_labels(numbers[rows])
        )

    made = read_ledger(
        sheets, _origin(nest, numbers, sheets, ids), vocabulary, labels_of
    ).as_arrays()
    if numbers is None:
        return made, None
    new = targets.corrected(numbers, np.arange(len(ids)), made, targets.review_of(vocabulary))
    if is_text and names:
        rows, text = np.unique(made.relabelled), np.array(given, object)
        text[rows] = _mapped(new[rows], dict(enumerate(names)), object)
        return made, text
    return made, new


def _is_text(labels: np.ndarray) -> bool:
    values = np.concatenate(labels[:100]) if np.ndim(labels[0]) else labels[:100]
    return any(isinstance(value, str) for value in values)


def _names_in(y: Any, sheets: Sequence[Sheet]) -> list[str]:
    """Names whose order is unknown serve only for decisions that give names."""
    names = sorted(set(pd.Series(list(conversion.as_array(y))).explode().dropna()) - {""})
    for row in (row for sheet in sheets for row in sheet.rows):
        if str(row.label).strip() and str(row.label).strip().lower() not in map(str.lower, names):
            raise row.error(f"has the label {row.label!r}, but `y` has names. Pass `class_names`.")
    return names


def _mapped(labels: np.ndarray, mapping: Mapping[Any, Any], dtype: Any = "int64") -> np.ndarray:
    """Names as numbers, or the reverse. An unknown name is no label."""
    if labels.dtype == object and len(labels) and np.ndim(labels[0]) and labels.ndim == 1:
        return pd.Series([_mapped(np.asarray(row), mapping, dtype) for row in labels]).to_numpy()
    values = [mapping.get(label, -1) for label in labels.ravel().tolist()]
    return np.array(values, dtype).reshape(labels.shape)


def _origin(nest: Any, y: np.ndarray | None, sheets: Sequence[Sheet], ids: pd.Index) -> Origin:
    """The data may be the table from which the model's inputs and targets were made."""
    keys = {(parse_key(row.fingerprint) or Key())[:3] for sheet in sheets for row in sheet.rows}
    origin = Origin(Identity(ids))
    if nest is not None:
        with contextlib.suppress(ValueError):  # No model takes a table of mixed kinds.
            survey = Arrays(nest).survey
            origin = Origin(Identity(ids, survey.digest, marks=survey.marks))
    layouts = {layout for data, _, layout in keys if layout and data != origin.data}
    if y is None or y.dtype == object or not layouts or origin.layout in layouts:
        return origin
    for dtype in ("int64", "float32"):
        marks = Arrays((np.zeros(len(y)), np.nan_to_num(y).astype(dtype))).survey.marks
        if (by_labels := Origin(Identity(ids, marks=marks))).layout in layouts:
            return by_labels
    return origin


def _index_of(containers: list[Any]) -> pd.Index | None:
    tables = [part for part in containers if isinstance(part, pd.DataFrame | pd.Series)]
    named = [t.index for t in tables if not t.index.equals(pd.RangeIndex(len(t)))]
    if any(not index.equals(named[0]) for index in named):
        raise ValueError("The tables in `data` have different indexes. Align them, or pass `ids`.")
    return named[0] if named else None


def _like(original: Any, labels: np.ndarray) -> Any:
    """`labels` in the kind of container that `original` is."""
    if isinstance(original, pd.DataFrame):
        columns = [_like(original.iloc[:, n], labels[:, n]) for n in range(original.shape[1])]
        return pd.concat(columns, axis=1)
    if isinstance(original, pd.Series):
        new, dtype = pd.Series(labels, original.index, name=original.name), original.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            added = new[new.notna() & ~new.isin(dtype.categories)].unique()
            return new.astype(original.cat.add_categories(added).dtype)
        is_lossy = dtype.kind in "biu" and (new.dropna() % 1 != 0).any()
        return new if is_lossy else new.astype(dtype)
    if isinstance(original, list):
        pairs = zip(original, labels, strict=True)
        return [
            new if isinstance(old, np.ndarray) else np.asarray(new).tolist() for old, new in pairs
        ]
    return labels.astype(str) if np.asarray(original).dtype.kind == "U" else labels


def _take(container: Any, rows: Rows) -> Any:
    if isinstance(container, pd.DataFrame | pd.Series):
        return container.take(rows)
    if isinstance(container, list):
        return [container[row] for row in rows]
    return conversion.as_array(container)[rows]
