"""The digests by which files of format 1 know their data.

They serve only to recognize that data when such a run is resumed or its scores are joined, so
they must not change.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Data
from keras_curriculum.data.batches import count_bytes
from keras_curriculum.data.sources import conversion
from keras_curriculum.data.sources.base import spaced_rows


def digest(arrays: Iterable[np.ndarray]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(str(array.shape).encode())
        hasher.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return hasher.hexdigest()[:32]


def of_arrays(data: Data) -> str:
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
    return digest([np.array(lengths), *sample, *narrow, *wide])


def of_stream(examples: Any) -> str:
    """`examples` is the unbatched data set, with the parts of varying shape serialized."""
    import tensorflow as tf

    def row_hashes(*block: Any) -> Any:
        leaves = [tf.cast(a, tf.uint8) if a.dtype == tf.bool else a for a in tf.nest.flatten(block)]
        parts = tf.concat([tf.fingerprint(leaf) for leaf in leaves], axis=1)
        return tf.bitcast(tf.fingerprint(parts), tf.int64)

    return digest([np.concatenate(list(examples.batch(64).map(row_hashes).as_numpy_iterator()))])
