"""Detects a `batch_transform` that blends or reorders rows, as MixUp and CutMix do."""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_curriculum.data.batches import split
from keras_curriculum.data.examples import Examples
from keras_curriculum.errors import RecordingError

_TRIALS = 32  # Some transforms act on only a share of the batches.


def refuse_blending(examples: Examples) -> None:
    if _blends(examples):
        raise RecordingError(
            "`batch_transform` makes a row depend on the others in its batch (as MixUp, CutMix or "
            "shuffling do), so its loss would belong to no single example. Keep your own pipeline "
            "for `fit`, and record with `LossRecorder`, which scores unblended examples. If it "
            "only normalizes each example, pass it as `transform`."
        )


def _blends(examples: Examples) -> bool:
    rows = examples.source.probe_rows(16)
    size, pipeline = len(rows), examples.pipeline
    batch = next(pipeline.read(rows, size, for_blending=True))
    batch = tf.nest.map_structure(
        lambda a: tf.constant(a) if isinstance(a, np.ndarray) else a, batch
    )
    transform = pipeline.batch_function(pipeline.stacked_spec(size), training=True)

    def outputs(inputs: Any) -> list[Any]:
        return [transform(inputs, tf.constant(t, tf.float32)) for t in np.linspace(0, 1, _TRIALS)]

    def dense(nest: Any) -> list[np.ndarray]:
        return [leaf.numpy() for leaf in tf.nest.flatten(nest) if isinstance(leaf, tf.Tensor)]

    def spoil_first_row(leaf: tf.Tensor) -> tf.Tensor:
        return tf.concat([leaf[:1] * np.nan, leaf[1:]], 0) if leaf.dtype.is_floating else leaf

    def count_nans(results: list[Any]) -> int:
        floats = [leaf for leaf in dense(results) if leaf.dtype.kind == "f"]
        return sum(int(np.isnan(leaf[1:]).sum()) for leaf in floats)

    plain = outputs(batch)
    if not count_nans(plain):
        try:
            if count_nans(outputs(tf.nest.map_structure(spoil_first_row, batch))):
                return True
        except tf.errors.InvalidArgumentError:
            pass  # The transform rejects NaN; the labels must tell.

    # A row's label must be the same whether it stands among other rows or among its own copies.
    for row in {0, size - 1, size // 2}:
        copies = tf.nest.map_structure(lambda leaf, r=row: tf.gather(leaf, [r] * size), batch)
        for alone, together in zip(outputs(copies), plain, strict=True):
            for own, mixed in zip(dense(split(alone)[1]), dense(split(together)[1]), strict=True):
                comparable = own.dtype != object and own.shape == mixed.shape and own.ndim <= 2
                is_fixed = comparable and np.allclose(own, own[0], atol=1e-5, equal_nan=True)
                if is_fixed and not np.allclose(mixed[row], own[0], atol=1e-5, equal_nan=True):
                    return True
    return False
