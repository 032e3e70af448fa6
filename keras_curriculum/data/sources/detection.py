"""Finds the source for whatever the user passes as `data`."""

import sys
from collections.abc import Mapping
from typing import Any

import keras

from keras_curriculum.aliases import Data
from keras_curriculum.data.sources.arrays import Arrays
from keras_curriculum.data.sources.base import Source
from keras_curriculum.data.sources.items import Batches, Items


def is_tf_dataset(value: Any) -> bool:
    """Whoever holds one has imported TensorFlow, so arrays never need it."""
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(value, tf.data.Dataset)


def as_source(data: Data, batch_size: int) -> Source:
    if isinstance(data, Source):
        return data
    if is_tf_dataset(data):
        from keras_curriculum.data.sources.stream import Stream, looks_batched

        return Stream(data, batched=looks_batched(data, batch_size))
    if isinstance(data, keras.utils.PyDataset):
        return Batches(data)
    if isinstance(data, tuple | list):
        if isinstance(data, list) and data and isinstance(data[0], str):
            return Arrays(data)
        if 1 <= len(data) <= 3:
            return Arrays(tuple(data))
        raise ValueError(
            "`data` must be `(x, y)` or `(x, y, sample_weight)`; nest several inputs, as in "
            f"`((x1, x2), y)`. Received: {len(data)} parts"
        )
    if isinstance(data, Mapping) and any(map(is_tf_dataset, data.values())):
        raise ValueError(f"`data` holds the splits {list(data)}. Pass one, as in `data['train']`.")
    if isinstance(data, Mapping) or hasattr(data, "shape"):
        return Arrays(data)
    if hasattr(data, "__getitem__") and hasattr(data, "__len__") and not isinstance(data, str):
        return Items(data, len(data))
    raise ValueError(
        "`data` must be `(x, y)` arrays, a `tf.data.Dataset`, a `keras.utils.PyDataset`, an "
        "indexable data set, or one of `keras_curriculum.sources`. For a folder of images use "
        "`sources.ImageFolder`; for a generator, `tf.data.Dataset.from_generator`; for a PyTorch "
        f"`DataLoader`, its `.dataset`. Received: {type(data).__name__}"
    )
