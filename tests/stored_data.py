"""The data behind `fixtures/version-1-runs` and `version-2-runs`, from commits 3a07cc2 and e438ba0.

Each run has two epochs of `Curriculum(data, 8)` on `helpers.linear_model()`.
"""

import os

import keras
import numpy as np
import pandas as pd
from PIL import Image

import keras_curriculum as kc
from tests.helpers import tf

X = (np.arange(120).reshape(24, 5) % 7 / 4).astype("float32")
Y = np.arange(24) % 3


class Indexed:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.y)

    def __getitem__(self, n):
        return self.x[n], self.y[n]


class Batched(keras.utils.PyDataset):
    def __init__(self, x, y):
        super().__init__()
        self.x, self.y = x, y

    def __len__(self):
        return -(-len(self.y) // 10)

    def __getitem__(self, n):
        return self.x[10 * n : 10 * n + 10], self.y[10 * n : 10 * n + 10]


def records(x, y):
    def parse(record):
        values = tf.reshape(tf.io.decode_raw(record, tf.float32), [6])
        return values[:5], tf.cast(values[5], tf.int32)

    with tf.io.TFRecordWriter("data.tfrecord") as writer:
        for row in np.column_stack([x, y]).astype("float32"):
            writer.write(row.tobytes())
    return kc.sources.TFRecords("data.tfrecord", parse), {}


def images(x, y):
    for n, (row, label) in enumerate(zip(x, y, strict=True)):
        os.makedirs(f"images/{label}", exist_ok=True)
        Image.fromarray((100 * row[None]).astype("uint8")).save(f"images/{label}/{n:03d}.png")
    folder = kc.sources.ImageFolder("images", color_mode="grayscale", image_size=(1, 5))
    return folder, {"transform": lambda image, label: (image[0, :, 0] / 100, label)}


# Each gives the data and its options. Files go to the working folder.
SOURCES = {
    "arrays": lambda x, y: ((x.astype("float64"), y, np.ones(len(y))), {}),
    "tables": lambda x, y: ((pd.DataFrame(x.astype("float64")), pd.Series(y)), {}),
    "dataset": lambda x, y: (tf.data.Dataset.from_tensor_slices((x, y)).batch(8), {}),
    "indexed": lambda x, y: (Indexed(x, y), {}),
    "py_dataset": lambda x, y: (Batched(x, y), {}),
    "records": records,
    "images": images,
}


def build_model():
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    return model


def compare(save_dir, policy):
    options = {"epochs": 1, "seeds": [0], "verbose": 0, "save_dir": save_dir, "padding": 0}
    return kc.compare(build_model, (X, Y), [policy], (X, Y), **options)


# The other tasks of version 2: inputs, targets, activation and loss.
OTHER_TASKS = {
    "regression": (X, X[:, :3] * 2, None, "mse"),
    "multi_label": (X, X[:, :3] > 0.7, "sigmoid", "binary_crossentropy"),
    "sequences": (
        X.reshape(12, 2, 5),
        Y.reshape(12, 2),
        "softmax",
        "sparse_categorical_crossentropy",
    ),
}


def other_task(name):
    x, y, activation, loss = OTHER_TASKS[name]
    model = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Dense(3, activation)])
    model.compile("sgd", loss)
    return model, (x, y.astype("float32"))
