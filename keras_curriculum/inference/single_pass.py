"""Reads a data set's own batches once, as `predict` does. A source would first survey them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Data, Nest
from keras_curriculum.data import batches
from keras_curriculum.data.sources import conversion
from keras_curriculum.data.sources.detection import is_tf_dataset

_LOOKS = 5  # A few files in random order repeat an order by chance.


def own_inputs(data: Data) -> tuple[Iterator[Nest], int | None] | None:
    """The inputs of each batch of a batched data set, and the number of batches if it is known.

    None if it might not give the same rows again, or is of any other kind: a source must see to it.
    """
    if is_tf_dataset(data):
        import tensorflow as tf

        count = int(data.cardinality())
        if count in (0, tf.data.INFINITE_CARDINALITY):
            return None
        looks = [next(iter(data.take(1)), ()) for _ in range(_LOOKS)]
        reading = iter(data)
    elif isinstance(data, keras.utils.PyDataset) and not getattr(
        data, "use_multiprocessing", False
    ):
        if not (count := data.num_batches):
            return None
        looks = [_item(data, 0)]
        data.on_epoch_end()
        data.on_epoch_begin()
        looks.append(_item(data, 0))
        reading = _items(data)
    else:
        return None
    first, *others = ([batches.dense(a) for a in batches.leaves_of(look)] for look in looks)
    is_dense = bool(first) and all(leaf.ndim for leaf in first)
    if not is_dense or not all(all(map(np.array_equal, first, other)) for other in others):
        return None
    return (batches.split(batch)[0] for batch in reading), count if count > 0 else None


def _item(data: keras.utils.PyDataset, number: int) -> Nest:
    def as_array(value: Any) -> np.ndarray:
        return conversion.standardized(np.asarray(conversion.as_array(value)))

    return conversion.map_containers(as_array, data[number])


def _items(data: keras.utils.PyDataset) -> Iterator[Nest]:
    numbers, workers = range(data.num_batches), max(1, getattr(data, "workers", 1))
    with ThreadPoolExecutor(workers) as pool:
        groups = (numbers[start : start + 4 * workers] for start in numbers[:: 4 * workers])
        for group in batches.read_ahead(
            list(pool.map(lambda n: _item(data, n), g)) for g in groups
        ):
            yield from group
