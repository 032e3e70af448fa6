"""All that is particular to files of format 1: the digests by which they know data and settings.

They serve only to recognize what such files are about, so they must not change. They read the
sources' own attributes, so that no source needs to know of them.
"""

import dataclasses
import hashlib
import inspect
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Data
from keras_curriculum.data.batches import count_bytes
from keras_curriculum.data.sources import conversion
from keras_curriculum.data.sources.base import spaced_rows
from keras_curriculum.policies import Policy


def fingerprint(source: Any) -> str:
    """Sources are told by name, as importing some of them would import TensorFlow."""
    kinds = {kind.__name__ for kind in type(source).__mro__}
    if "StreamCopy" in kinds:
        return fingerprint(source._stream)
    if "Arrays" in kinds:
        return _of_arrays(source._data)
    if "ImageFolder" in kinds and source.targets is not None:
        return _of_arrays((source._paths, source.targets))
    if "TFRecords" in kinds:
        return _digest([*source._starts, source.fetch(spaced_rows(source.num_examples, 64))])
    if "Items" in kinds:
        items = map(keras.tree.flatten, source._read(spaced_rows(source._num_items, 8).tolist()))
        steady = [leaf for item in items for leaf in itertools.compress(item, source._is_steady)]
        return _digest([np.array(source._num_items), *steady])
    return _of_stream(source._examples) if "Stream" in kinds else ""


def _digest(arrays: Iterable[np.ndarray]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(str(array.shape).encode())
        hasher.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return hasher.hexdigest()[:32]


def _of_arrays(data: Data) -> str:
    arrays = conversion.map_containers(conversion.as_array, data)
    leaves = keras.tree.flatten(arrays)
    lengths = [leaf.shape[0] for leaf in leaves]

    def fetch(rows: np.ndarray) -> list[np.ndarray]:
        return [conversion.standardized(conversion.take_rows(leaf, rows)) for leaf in leaves]

    row_bytes = max(1, sum(map(count_bytes, fetch(np.arange(1)))))
    sample = fetch(spaced_rows(lengths[0], min(1024, 1 + 2**22 // row_bytes)))
    narrow = [np.asarray(leaf) for leaf in leaves if leaf.ndim == 1 and leaf.dtype != object]
    targets = keras.tree.flatten(arrays[1:2] if isinstance(arrays, tuple) else ())
    wide = [a for a in targets if isinstance(a, np.ndarray) and a.ndim == 2 and a.nbytes <= 2**27]
    return _digest([np.array(lengths), *sample, *narrow, *wide])


def _of_stream(examples: Any) -> str:
    """`examples` is the unbatched data set, with the parts of varying shape serialized."""
    import tensorflow as tf

    def row_hashes(*block: Any) -> Any:
        leaves = [tf.cast(a, tf.uint8) if a.dtype == tf.bool else a for a in tf.nest.flatten(block)]
        parts = tf.concat([tf.fingerprint(leaf) for leaf in leaves], axis=1)
        return tf.bitcast(tf.fingerprint(parts), tf.int64)

    return _digest([np.concatenate(list(examples.batch(64).map(row_hashes).as_numpy_iterator()))])


def comparison_settings(
    trainer: Any, arm: Any, reading: Mapping[str, Any], describe: Callable[[Any], Any]
) -> Iterator[str]:
    """What a kept run of `compare` may have noted. The reading options came in any order."""
    data, validation = (fingerprint(e.source) for e in (trainer.whole, trainer.validation))
    model = trainer.sample_model
    optimizer = {k: v for k, v in model.optimizer.get_config().items() if k != "name"}
    built = [trainer.build_model, [tuple(w.shape) for w in model.weights], optimizer, validation]
    fit = [trainer.epochs, trainer.whole.batch_size, trainer.class_weight]
    passed = [(name, value) for name, value in reading.items() if value is not None]
    for options in () if trainer.callbacks else itertools.permutations(passed):
        setting = [data, *fit, dict(options), built, arm]
        yield json.dumps(setting, default=lambda value: _describe(value, describe))


def _describe(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    """A part of such a setting, as JSON."""
    if isinstance(value, Policy) or dataclasses.is_dataclass(value):
        known = {k: v for k, v in vars(value).items() if (k, v is None) != ("epochs", True)}
        return [type(value).__name__, known]
    if inspect.isfunction(value):
        constants = [c for c in value.__code__.co_consts if isinstance(c, int | float | str)]
        return [value.__name__, value.__code__.co_names, constants, value.__defaults__]
    return otherwise(value)
