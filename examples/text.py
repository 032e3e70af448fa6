"""Text classification with `TextVectorization`, from a CSV file with `text` and `category`."""

import argparse

import keras
import pandas as pd
from keras import layers

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("--epochs", type=int, default=8)
options = parser.parse_args()

table = pd.read_csv(options.csv, usecols=["text", "category"], dtype=str).dropna()
labels, names = pd.factorize(table["category"], sort=True)
vectorize = layers.TextVectorization(max_tokens=5000, output_mode="tf_idf")
vectorize.adapt(table["text"].tolist())

model = keras.Sequential([layers.Dense(256, "relu"), layers.Dense(len(names), "softmax")])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

# On TensorFlow, `vectorize` may be the model's first layer instead. Here it suits every backend.
curriculum = kc.Curriculum(
    (table["text"], labels),
    batch_size=64,
    policy="auto",
    batch_transform=lambda text, label: (vectorize(text), label),
    class_names=names,
)
model.fit(curriculum.dataset, epochs=options.epochs, shuffle=False, callbacks=[curriculum])

print(curriculum.dynamics.label_issues().join(table["text"]).head(10).to_string())
curriculum.dynamics.export_issues("runs/text-issues.csv")
print("Report:", curriculum.dynamics.report("runs/text.html", data=table["text"]))
