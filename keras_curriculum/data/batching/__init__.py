"""From a source's rows to batches for the model: padding, transforms and tf.data."""
