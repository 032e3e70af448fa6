"""Finds junk among the responses of a CSV file with `prompt` and `response`.

Run it, review runs/responses.html, and run it again with `--decisions` to train without those
dropped. It is plain Keras but for the lines marked "kc".
"""

import argparse

import keras
import numpy as np
import pandas as pd
from keras import layers

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("--length", type=int, default=64, help="the most words in a pair")
parser.add_argument("--decisions", help="the file that the review page has saved")
parser.add_argument("--epochs", type=int, default=4)
options = parser.parse_args()

table = pd.read_csv(options.csv, usecols=["prompt", "response"], dtype=str, na_filter=False)
prompts = (table["prompt"] + " →").str.lower().str.findall(r"\w+|→")
texts = prompts + (table["response"] + " ¶").str.lower().str.findall(r"\w+|[^\w\s]")
words = ["", *sorted(set(texts.explode()))]
numbers = {word: number for number, word in enumerate(words)}
encoded = [[numbers[word] for word in text] for text in texts]
tokens = keras.utils.pad_sequences(encoded, options.length + 1, padding="post", truncating="post")

# Each step predicts the next word. The loss ignores the prompt and the padding.
x, y = tokens[:, :-1], tokens[:, 1:]
is_prompt = np.arange(1, options.length + 1) < prompts.str.len().to_numpy()[:, None]
y = np.where(is_prompt | (y == 0), -1, y)

stack = [layers.Embedding(len(words), 64), layers.GRU(96, return_sequences=True)]
model = keras.Sequential(
    [keras.Input(x.shape[1:], dtype="int32"), *stack, layers.Dense(len(words))]
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
model.compile(keras.optimizers.Adam(5e-3), loss)

curriculum = kc.Curriculum((x, y), 32, class_names=words, decisions=options.decisions)  # kc
model.fit(curriculum.dataset, epochs=options.epochs, shuffle=False, callbacks=[curriculum])  # kc

dynamics = curriculum.dynamics
print(f"Trained on {dynamics.num_examples} pairs. The worst spans:")
for row, step in dynamics.label_issues()["position"].head(10).items():
    print(f"{' '.join(texts[row][step : step + 3])!r} in: {table['response'][row]}")
dynamics.export_issues("runs/responses.csv", data=table)
print("Review:", dynamics.report("runs/responses.html", model=model))
