"""Small helpers for tf.data."""

import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

# Our pipelines have no Python control flow on tensors, and converting them would take seconds.
without_autograph = tf.autograph.experimental.do_not_convert


def call_python(method: Callable[..., Any], args: Sequence[Any], dtypes: Any) -> Any:
    """`tf.numpy_function` for a bound method.

    TensorFlow keeps such functions until the process ends, so a strong reference would keep the
    data of every finished run in memory.
    """
    reference = weakref.WeakMethod(method)

    def call(*values: Any) -> Any:
        if (target := reference()) is None:
            raise RuntimeError("Keep the `Curriculum` in a variable while its dataset is in use.")
        return target(*values)

    return tf.numpy_function(call, list(args), dtypes)


@without_autograph
def map_whole(dataset: tf.data.Dataset, function: Callable[[Any], Any]) -> tf.data.Dataset:
    """tf.data unpacks a tuple into arguments; this hands `function` the element in one piece."""
    is_tuple = type(dataset.element_spec) is tuple
    return dataset.map((lambda *parts: function(parts)) if is_tuple else function)


def lazy_options() -> tf.data.Options:
    """Nothing is read until it is asked for, and order is kept."""
    options = tf.data.Options()
    options.deterministic = True
    options.experimental_warm_start = False
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False  # It reads ahead.
    options.autotune.enabled = False  # A pass can end with seconds of waiting for the tuner.
    return options


def with_own_threads(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """For a data set that is read from inside another, which may hold all the shared threads."""
    options = tf.data.Options()
    options.threading.private_threadpool_size = max(2, os.cpu_count() or 1)
    return dataset.with_options(options)


def as_tensor(leaf: Any) -> Any:
    """A NumPy array or a SciPy matrix as TensorFlow's; anything else as it is."""
    if scipy.sparse.issparse(leaf):
        entries = leaf.tocoo()
        return tf.SparseTensor(
            np.column_stack([entries.row, entries.col]), entries.data, leaf.shape
        )
    return tf.convert_to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf


def densified(leaf: Any) -> tf.Tensor:
    """A ragged or sparse tensor filled up with zeros; any other as it is."""
    if isinstance(leaf, tf.SparseTensor):
        return tf.sparse.to_dense(tf.sparse.reorder(leaf))
    return leaf.to_tensor() if isinstance(leaf, tf.RaggedTensor) else leaf
