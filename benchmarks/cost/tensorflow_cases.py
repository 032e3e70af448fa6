"""The cases that need TensorFlow."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

import keras_curriculum as kc
from benchmarks.cost.arms import Arm, plain, planned
from benchmarks.cost.cases import BATCH, Arms, Cases, dense
from benchmarks.pipelines import good_pipeline, untuned


class TensorFlowCases(Cases):
    def batch_transform(self) -> Arms:
        def dimmed(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return x * tf.random.uniform((tf.shape(x)[0], 1), 0.9, 1.1), y

        pipeline = good_pipeline(*self._fashion, BATCH).map(dimmed).prefetch(2)
        return {
            "plain tf.data": plain(self._small(), pipeline, shuffle=False),
            "Curriculum": planned(
                self._small(), lambda: kc.Curriculum(self._fashion, BATCH, batch_transform=dimmed)
            ),
        }

    def stream(self) -> Arms:
        stream = untuned(tf.data.Dataset.from_tensor_slices(self._fashion))
        shuffled = stream.shuffle(16_000).batch(BATCH).prefetch(2)  # As well mixed as our windows.
        return {
            "plain": plain(self._small(), stream.batch(BATCH).prefetch(2), shuffle=False),
            "plain, shuffled": plain(self._small(), shuffled, shuffle=False),
            "Curriculum": planned(self._small(), lambda: kc.Curriculum(stream, BATCH)),
            "InfoBatch": planned(
                self._small(), lambda: kc.Curriculum(stream, BATCH, kc.policies.InfoBatch())
            ),
            "Auto": planned(self._small(), lambda: kc.Curriculum(stream, BATCH, "auto")),
        }

    def tfrecords(self) -> Arms:
        path = str(self.scratch / "fashion.tfrecord")
        with tf.io.TFRecordWriter(path) as writer:
            for row in np.column_stack(self._fashion).astype("float32"):
                writer.write(row.tobytes())

        def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            values = tf.ensure_shape(tf.io.decode_raw(record, tf.float32), [785])
            return values[:784], tf.cast(values[784], tf.int32)

        pipeline = untuned(
            tf.data.TFRecordDataset(path).shuffle(16_000).map(parse, 2).batch(BATCH).prefetch(2)
        )
        return {
            "plain": plain(self._small(), pipeline, shuffle=False),
            "Curriculum": planned(
                self._small(), lambda: kc.Curriculum(kc.sources.TFRecords(path, parse), BATCH)
            ),
        }

    def image_folder(self) -> Arms:
        """Photos of 128 pixels, read at 32. Half the steps on half the images skip the rest."""
        for n, (row, label) in enumerate(
            zip(*(part[:8000] for part in self._fashion), strict=True)
        ):
            (folder := self.scratch / "images" / str(label)).mkdir(parents=True, exist_ok=True)
            image = Image.fromarray((255 * (row + 0.286)).astype("uint8").reshape(28, 28))
            image.resize((128, 128)).convert("RGB").save(folder / f"{n}.jpg")
        options: Any = {"directory": folder.parent, "image_size": (32, 32), "verbose": False}
        shuffled = keras.utils.image_dataset_from_directory(batch_size=BATCH, **options)
        half = kc.policies.Paced(np.arange(8000), lambda progress: 0.5)

        def curriculum(*policy: Any, **steps: int) -> Arm:
            make = lambda: kc.Curriculum(kc.sources.ImageFolder(**options), BATCH, *policy, **steps)  # noqa: E731
            return planned(dense((32, 32, 3)), make)

        return {
            "plain": plain(dense((32, 32, 3)), shuffled, shuffle=False),
            "Curriculum": curriculum(),
            "half of the rows": curriculum(half, steps_per_epoch=4000 // BATCH),
            "LossRecorder": plain(
                dense((32, 32, 3)),
                shuffled,
                shuffle=False,
                extra=lambda: [kc.LossRecorder(kc.sources.ImageFolder(**options))],
            ),
        }

    def gate_summary(self) -> Arms:
        x, y = (part[:20_000] for part in self._fashion)
        return {
            "plain": plain(self._highway(), good_pipeline(x, y, BATCH), shuffle=False),
            "GateSummary": plain(
                self._highway(),
                good_pipeline(x, y, BATCH),
                shuffle=False,
                extra=lambda: [kc.GateSummary(x, self.scratch)],
            ),
        }
