"""TFRecord files whose records carry their own names. It writes scikit-learn's digits first."""

import argparse
from pathlib import Path

import keras
import tensorflow as tf
from sklearn.datasets import load_digits

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=10)
options = parser.parse_args()

folder = Path("runs/records")
folder.mkdir(parents=True, exist_ok=True)
x, y = load_digits(return_X_y=True)
for shard in range(3):
    with tf.io.TFRecordWriter(str(folder / f"digits-{shard}.tfrecord")) as writer:
        for row in range(shard, len(y), 3):
            example = tf.train.Example()
            example.features.feature["name"].bytes_list.value.append(f"digit-{row}".encode())
            example.features.feature["pixels"].float_list.value.extend(x[row] / 16)
            example.features.feature["label"].int64_list.value.append(y[row])
            writer.write(example.SerializeToString())

FEATURES = {
    "name": tf.io.FixedLenFeature([], tf.string),
    "pixels": tf.io.FixedLenFeature([64], tf.float32),
    "label": tf.io.FixedLenFeature([], tf.int64),
}
records = kc.sources.TFRecords(
    folder / "digits-*.tfrecord", lambda record: tf.io.parse_single_example(record, FEATURES)
)

model = keras.Sequential([keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

curriculum = kc.Curriculum(
    records,
    batch_size=32,
    ids=lambda example: example["name"],
    transform=lambda example: (example["pixels"], example["label"]),
)
model.fit(curriculum.dataset, epochs=options.epochs, shuffle=False, callbacks=[curriculum])
print(curriculum.dynamics.scores(["mean_loss", "forgetting_events"]).nlargest(10, "mean_loss"))
