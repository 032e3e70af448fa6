"""Sources that give a `Curriculum` faster or surer access than a plain `tf.data.Dataset`."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from keras_curriculum.data.arrays import Arrays
from keras_curriculum.data.image_folder import ImageFolder
from keras_curriculum.data.items import Batches, Items
from keras_curriculum.data.source import Source
from keras_curriculum.data.stream import Stream, looks_batched
from keras_curriculum.data.tfrecords import TFRecords

__all__ = ["ImageFolder", "Stream", "TFRecords"]


def as_source(data: Any, batch_size: int) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, tf.data.Dataset):
        return Stream(data, batched=looks_batched(data, batch_size))
    if isinstance(data, keras.utils.PyDataset):
        return Batches(data)
    if isinstance(data, tuple | list):
        if not 1 <= len(data) <= 3:
            raise ValueError(
                "`data` must be `(x, y)` or `(x, y, sample_weight)`; nest several inputs, as in "
                f"`((x1, x2), y)`. Received: {len(data)} parts"
            )
        return Arrays(tuple(data))
    if isinstance(data, Mapping) and any(isinstance(d, tf.data.Dataset) for d in data.values()):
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
