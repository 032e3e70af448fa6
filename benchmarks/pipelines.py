"""The tf.data pipeline that baselines use."""

import numpy as np
import tensorflow as tf


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Spares a baseline the waits for tf.data's tuner, which our own pipeline is spared."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def good_pipeline(x: np.ndarray, y: np.ndarray, batch_size: int) -> tf.data.Dataset:
    """Shuffles row numbers and gathers whole batches."""
    x, y = tf.constant(x), tf.constant(y)
    rows = tf.data.Dataset.range(len(y)).shuffle(len(y)).batch(batch_size)
    return untuned(rows.map(lambda batch: (tf.gather(x, batch), tf.gather(y, batch))).prefetch(2))
