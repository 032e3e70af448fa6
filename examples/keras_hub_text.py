"""Fine-tunes a small pretrained BERT on a CSV file with `text` and `category`. Needs keras-hub.

It is plain Keras but for the lines marked "kc". The task's own preprocessor reads the raw strings.
"""

import argparse

import keras
import keras_hub
import pandas as pd

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("--preset", default="hf://sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--length", type=int, default=48, help="the most tokens in a text")
parser.add_argument("--epochs", type=int, default=3)
options = parser.parse_args()

table = pd.read_csv(options.csv, usecols=["text", "category"], dtype=str).dropna()
texts = table["text"].tolist()
labels, names = pd.factorize(table["category"], sort=True)

classifier = keras_hub.models.TextClassifier.from_preset(options.preset, num_classes=len(names))
classifier.preprocessor.sequence_length = options.length
classifier.compile(optimizer=keras.optimizers.Adam(1e-4))

recorder = kc.LossRecorder((texts, labels), ids=table.index, class_names=names)  # kc
classifier.fit(texts, labels, batch_size=32, epochs=options.epochs, callbacks=[recorder])  # kc

print(recorder.dynamics.label_issues().join(table["text"]).head(10).to_string())
print("Review:", recorder.dynamics.report("runs/hub.html", data=texts))
