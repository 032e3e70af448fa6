"""Finds spoilt masks in a folder with `images/` and `masks/`, whose files have the same stems.

Run it, review runs/masks.html, and run it again with `--decisions` to train without those dropped.
It is plain Keras but for the lines marked "kc".
"""

import argparse
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--void", type=int, default=255, help="the class of unlabelled pixels")
parser.add_argument("--class-names", nargs="+", help="in the order of their numbers")
parser.add_argument("--decisions", help="the file that the review page has saved")
parser.add_argument("--epochs", type=int, default=12)
options = parser.parse_args()

SIZE = (96, 72)
images = sorted((options.folder / "images").iterdir())
masks = [options.folder / "masks" / f"{path.stem}.png" for path in images]
x = np.stack([Image.open(path).convert("RGB").resize(SIZE) for path in images])
y = np.stack([Image.open(path).resize(SIZE, Image.Resampling.NEAREST) for path in masks])

inputs = keras.Input(x.shape[1:])
fine = layers.Conv2D(16, 3, padding="same", activation="relu")(
    layers.Rescaling(1 / 128, -1)(inputs)
)
coarse = layers.MaxPooling2D(4)(fine)
for rate in (1, 2):
    coarse = layers.Conv2D(48, 3, padding="same", dilation_rate=rate, activation="relu")(coarse)
both = layers.Concatenate()([fine, layers.UpSampling2D(4, interpolation="bilinear")(coarse)])
num_classes = int(y[y != options.void].max()) + 1
model = keras.Model(inputs, layers.Conv2D(num_classes, 1, activation="softmax")(both))
loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=options.void)
model.compile(keras.optimizers.Adam(5e-3), loss)

names = [path.name for path in images]
curriculum = kc.Curriculum((x, y), 8, ids=names, decisions=options.decisions)  # kc
model.fit(curriculum.dataset, epochs=options.epochs, shuffle=False, callbacks=[curriculum])  # kc

dynamics = curriculum.dynamics
print(f"Trained on {dynamics.num_examples} masks. The most suspect:")
print(dynamics.label_issues().head(10).to_string())
dynamics.export_issues("runs/masks.csv")
print("Review:", dynamics.report("runs/masks.html", (x, y), options.class_names, model=model))
