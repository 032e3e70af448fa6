"""Peak memory and time for an epoch of 4 GB of TFRecords, each arm in a process of its own."""

import argparse
import multiprocessing
import resource
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.workloads import compiled

FILES, RECORDS_PER_FILE, RECORD_BYTES, BATCH_SIZE = 16, 4200, 65536, 64


def write_files(folder: Path) -> list[str]:
    rng = np.random.default_rng(0)
    paths = [str(folder / f"{number:02d}.tfrecord") for number in range(FILES)]
    body = rng.bytes(RECORD_BYTES - 16)
    for path in paths:
        with tf.io.TFRecordWriter(path) as writer:
            for _ in range(RECORDS_PER_FILE):
                writer.write(rng.bytes(16) + body)
    return paths


def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    pixels = tf.reshape(tf.io.decode_raw(record, tf.uint8), (256, 256, 1))
    return pixels, tf.cast(pixels[0, 0, 0] // 64, tf.int32)


def train(arm: str, paths: list[str]) -> cells.Cell:
    stack = [keras.layers.Cropping2D((0, 120)), keras.layers.Rescaling(1 / 255)]
    model = compiled([*stack, keras.layers.Flatten(), keras.layers.Dense(4)], (256, 256, 1), 1e-3)
    with cells.stopwatch() as setup:
        stream, callbacks = tf.data.TFRecordDataset(paths).map(parse), []
        if arm == "plain":
            dataset = stream.batch(BATCH_SIZE).prefetch(2)
        else:
            data = stream if arm == "stream" else kc.sources.TFRecords(paths, parse)
            callbacks = [kc.Curriculum(data, BATCH_SIZE, kc.policies.InfoBatch(until=1))]
            dataset = callbacks[0].dataset
    with cells.stopwatch() as fit:
        model.fit(dataset, epochs=2, shuffle=False, verbose=0, callbacks=callbacks)
    return {
        "gigabytes": sum(Path(path).stat().st_size for path in paths) / 1e9,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        "setup_seconds": setup["seconds"],
        "epoch_seconds": fit["seconds"] / 2,
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths: list[str] = []

        def measure(options: argparse.Namespace, arm: str) -> cells.Cell:
            paths[:] = paths or write_files(Path(folder))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply(train, (arm, paths))

        grid = cells.grid(arm=["plain", "stream", "random_access"])
        results = cells.run_cells("streaming", grid, measure, cells.parser(__doc__).parse_args())
    cells.show(results.set_index("arm").round(1))


if __name__ == "__main__":
    main()
