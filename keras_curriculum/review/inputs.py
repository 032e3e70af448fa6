"""Finds recorded examples in whatever form the user's data has."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Data, Rows
from keras_curriculum.host import on_host
from keras_curriculum.record.record import Record
from keras_curriculum.review.previews import is_image_file


def fetch(record: Record, data: Data, rows: Rows) -> Iterable[Any]:
    """The inputs of `rows`, which are in rising order. A row of a table is a dict.

    They are read one at a time, since thousands of large images would not fit in memory.
    """
    if data is None:  # Ids that are image paths can show themselves.
        return [name if is_image_file(name) else None for name in record.ids[rows]]
    if callable(data):
        return (on_host(data(name)) for name in record.ids[rows])
    inputs = _parts(record, data)[0]
    if isinstance(inputs, tuple) or _is_list_of_arrays(record, inputs):
        inputs = {f"input {number}": part for number, part in enumerate(inputs)}
    if isinstance(inputs, Mapping):
        columns = [fetch(record, part, rows) for part in inputs.values()]
        return (dict(zip(inputs, values, strict=True)) for values in zip(*columns, strict=True))
    if _is_indexable(inputs):
        return _take(record, inputs, rows)
    return (first_input(batch) for batch in _batches_of_one(record, data, rows))


def opened(record: Record, data: Data) -> Data:
    """A source as `Examples`, so that it is surveyed once; any other form as it is."""
    if data is None or callable(data) or hasattr(data, "read_source"):
        return data
    inputs = _parts(record, data)[0]
    if isinstance(inputs, tuple | Mapping) or _is_indexable(inputs):
        return data

    from keras_curriculum.data.examples import Examples  # It imports Keras.

    return Examples(data, 32)


def first_input(batch: Any) -> Any:
    """Of a batch of one example."""
    while isinstance(batch, tuple | Mapping):
        batch = batch[0] if isinstance(batch, tuple) else batch[min(batch)]
    return batch.toarray()[0] if hasattr(batch, "toarray") else batch[0]


def _batches_of_one(record: Record, data: Data, rows: Rows) -> Iterable[Any]:
    examples = opened(record, data)
    return examples.read(places(record, examples.num_examples, rows), 1)


def fetch_targets(record: Record, data: Data, rows: Rows) -> list[np.ndarray] | None:
    """The targets of `rows`, if the examples of `data` have one `y` of numbers."""
    targets, probe = _targets(record, data), getattr(data, "probe", None)
    values: Iterable[Any]
    if isinstance(probe, tuple) and len(probe) > 1 and np.ndim(probe[1]) > 1 and len(rows):
        values = (batch[1][0] for batch in _batches_of_one(record, data, rows))
    elif _is_indexable(targets) and not _is_list_of_arrays(record, targets):
        values = _take(record, targets, rows)
    else:
        return None
    found = [np.atleast_1d(list(v.values()) if isinstance(v, Mapping) else v) for v in values]
    return found if all(target.dtype.kind in "biuf" for target in found) else None


def target_names(record: Record, data: Data) -> list[str]:
    return [str(name) for name in getattr(_targets(record, data), "columns", [])]


def _targets(record: Record, data: Data) -> Any:
    targets = (*_parts(record, data), None)[1]
    if isinstance(targets, Mapping) and len(targets) == 1:
        return next(iter(targets.values()))
    return targets


def _parts(record: Record, data: Data) -> tuple[Any, ...]:
    """`x`, and `y` and the weights if they are there."""
    return tuple(data) if isinstance(data, tuple) or _is_list_of_arrays(record, data) else (data,)


def _is_indexable(values: Any) -> bool:
    return isinstance(values, list) or hasattr(values, "shape") or hasattr(values, "to_pylist")


def _is_list_of_arrays(record: Record, values: Any) -> bool:
    """True of `[x, y]` or `[input_1, input_2]`; False of a list with an item per example."""
    sizes = (record.num_examples, record.run.identity.source_size)
    if not isinstance(values, list) or not values or len(values) in sizes:
        return False
    return all(
        hasattr(part, "shape") and part.shape[:1] and part.shape[0] in sizes for part in values
    )


def _take(record: Record, values: Any, rows: Rows) -> Iterable[Any]:
    size = values.shape[0] if hasattr(values, "shape") else len(values)
    if isinstance(values, pd.DataFrame | pd.Series):
        has_our_ids = values.index.is_unique and not record.run.identity.is_positional
        if has_our_ids and record.ids.isin(values.index).all():
            table = values.loc[record.ids[rows]]
        else:
            table = values.iloc[places(record, size, rows)]
        return table.tolist() if table.ndim == 1 else table.to_dict("records")
    found = places(record, size, rows)
    if hasattr(values, "to_pylist"):  # Arrow
        return values.take(found).to_pylist()
    if hasattr(values, "to_dicts"):  # Polars
        return values[found].to_dicts()
    return (on_host(values[place]) for place in found.tolist())


def places(record: Record, size: int, rows: Rows, name: str = "data") -> Rows:
    """Where the record's rows are in data that may still have the held-out and dropped ones."""
    identity = record.run.identity
    if size == record.num_examples:
        return rows
    if size == identity.source_size and identity.source_rows is not None:
        return identity.source_rows[rows]
    whole = f", or all {identity.source_size} of the data" if identity.source else ""
    raise ValueError(
        f"`{name}` must hold the {record.num_examples} recorded examples{whole}, in the same "
        f"order. Received: {size} examples"
    )
