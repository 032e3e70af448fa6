"""`duplicates`: identical inputs, conflicting labels, and leaks into another split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from typing_extensions import Unpack

from keras_curriculum.aliases import Batch, Data, Nest
from keras_curriculum.data import batches, fingerprints
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.fingerprints.floats import as_float32
from keras_curriculum.data.fingerprints.stored import StoredValues
from keras_curriculum.data.reading import Reading


def duplicates(
    data: Data,
    other: Data = None,
    *,
    other_ids: Any = None,
    batch_size: int = 32,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """Finds examples with identical inputs, in one pass and without a model.

    Inputs are compared by value, whatever their dtype: after decoding and transforms, with floats
    as `float32`, and less any zeros at their end. A near match is no match.

    Args:
        data: Inputs, or anything that `Curriculum` takes.
        other: Another split, such as the validation data. The result then holds the examples of
            `data` whose input is also in `other`.
        other_ids: The `ids` of `other`. The other options hold for both splits.
        batch_size: The examples that are read at once.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Returns:
        One row per example, indexed by id. Those with the same input share a `group`, and
        `labels_conflict` says whether the group's labels differ, less any of -1.
        With `other`, the column
        `other_ids` lists the examples there that have this input.

    Example:
        >>> x, y = np.array([[1], [2], [1], [3], [3]]), np.array([0, 0, 1, 1, 1])
        >>> duplicates((x, y)).reset_index().to_numpy().tolist()
        [[0, 0, True], [2, 0, True], [3, 1, False], [4, 1, False]]
    """
    own = _contents(Examples(data, batch_size, **reading))
    if other is None:
        found = everyone = own[own.duplicated("input", keep=False)]
    else:
        theirs = _contents(Examples(other, batch_size, **{**reading, "ids": other_ids}))
        found = own[own["input"].isin(theirs["input"])]
        theirs = theirs[theirs["input"].isin(found["input"])]
        everyone = pd.concat([found, theirs], ignore_index=True)
    num_labels = everyone.groupby("input")["label"].nunique()
    table = pd.DataFrame({"group": pd.factorize(found["input"])[0]}, found.index)
    table["labels_conflict"] = num_labels.reindex(found["input"]).to_numpy() > 1
    if other is not None:
        names = theirs.index.to_series().groupby(theirs["input"].to_numpy()).agg(list)
        table["other_ids"] = names.reindex(found["input"]).to_numpy()
    return table.sort_values("group", kind="stable")


def _contents(examples: Examples) -> pd.DataFrame:
    """The fingerprint of each example's input, and of its label if it has one."""
    blocks: Iterator[Batch]
    if examples.preparation.needs_tensorflow:
        blocks = (batches.map_leaves(batches.dense, batch) for batch in examples.read_all())
    else:  # Unpadded, so that an example does not depend on the others in its batch.
        blocks = examples.source.with_sparse_inputs().blocks(
            np.arange(examples.num_examples), examples.batch_size
        )
    inputs, labels = [], []
    for x, y, _ in map(batches.split, blocks):
        inputs.append(_by_value(x))
        labels += [] if y is None else [_by_value(y)]
    table = pd.DataFrame({"input": np.concatenate(inputs), "label": pd.NA}, examples.ids)
    if labels:
        table["label"] = _label_values(np.concatenate(labels), examples)
    return table


def _label_values(by_value: np.ndarray, examples: Examples) -> pd.arrays.IntegerArray:
    """One-hot and sparse classes compare alike. A withheld label, -1 or NaN, is missing."""
    unlabelled, nan, zero, one = _by_value(np.array([-1, np.nan, 0, 1]))
    is_missing, classes = by_value == nan, examples.labels()
    is_two_signs = set(by_value.tolist()) == {unlabelled, one}
    if classes is not None and not is_two_signs:
        is_missing |= (classes < 0) & np.isin(by_value, (unlabelled, zero))
        by_value = np.where(classes < 0, by_value, _by_value(classes))
    return pd.arrays.IntegerArray(by_value, is_missing)


def _by_value(part: Nest) -> np.ndarray:
    """Fingerprints that equal values share, whatever their dtypes."""
    leaves = list(map(fingerprints.as_numbers, batches.leaves_of(part)))
    floats, rests = ([_changed(leaf, change) for leaf in leaves] for change in (_rounded, _rest))
    return fingerprints.joined(fingerprints.halves_of(floats, rests))


def _changed(leaf: Any, change: Callable[[np.ndarray], np.ndarray]) -> Any:
    is_stored = isinstance(leaf, StoredValues)
    return replace(leaf, values=change(leaf.values)) if is_stored else change(leaf)


def _rounded(values: np.ndarray) -> np.ndarray:
    return as_float32(values) + np.float32(0)  # The sum turns -0 into 0.


def _rest(values: np.ndarray) -> np.ndarray:
    """The whole numbers that a float cannot hold. Zeros add nothing to a fingerprint."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 4:
        return np.zeros(len(values), "int32")
    return np.where(abs(_rounded(values)) < 2**24, 0, values)
