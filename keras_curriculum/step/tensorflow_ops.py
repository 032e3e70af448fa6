"""`keras.ops` for TensorFlow, with whole numbers as `int64`.

On a GPU and without XLA, TensorFlow computes with `int32` on the host, so every such operation
would wait for a copy from the device. `keras.ops` gives indices as `int32`.
"""

from typing import Any

import keras
import tensorflow as tf

from keras_curriculum.aliases import Tensor


def __getattr__(name: str) -> Any:
    return getattr(keras.ops, name)


def _wide(dtype: Any) -> Any:
    return tf.int64 if dtype == "int32" else dtype


def cast(values: Tensor, dtype: Any) -> Tensor:
    return tf.cast(values, _wide(dtype))


def arange(*bounds: Any, dtype: Any = "int32") -> Tensor:
    return tf.range(*(tf.cast(bound, _wide(dtype)) for bound in bounds))


def argmax(values: Tensor, axis: int) -> Tensor:
    return tf.argmax(values, axis)


def argmin(values: Tensor, axis: int) -> Tensor:
    return tf.argmin(values, axis)


def count_nonzero(values: Tensor, axis: Any) -> Tensor:
    return tf.math.count_nonzero(values, axis)


def top_k(values: Tensor, k: Any) -> tuple[Tensor, Tensor]:
    highest, places = tf.math.top_k(values, k)
    return highest, tf.cast(places, tf.int64)


def where(condition: Tensor, first: Any, second: Any) -> Tensor:
    if isinstance(first, int) and isinstance(second, int):
        first, second = tf.constant(first, tf.int64), tf.constant(second, tf.int64)
    return keras.ops.where(condition, first, second)


def take_along_axis(values: Tensor, places: Tensor, axis: int) -> Tensor:
    """One gather, for places that are not negative and have size 1 on any later axis."""
    axis %= len(values.shape)
    later = list(range(axis + 1, len(places.shape)))
    places = tf.squeeze(places, later) if later else places
    return tf.gather(values, places, axis=axis, batch_dims=axis)


def vectorized_map(function: Any, leaves: list[Tensor]) -> Tensor:
    """For a function that gives floats. TensorFlow 2.18 crashes on a vectorized dense layer."""
    if not tf.__version__.startswith("2.18."):
        return keras.ops.vectorized_map(function, leaves)
    return tf.map_fn(
        lambda row: tf.cast(function(row), tf.float32), leaves, fn_output_signature=tf.float32
    )
