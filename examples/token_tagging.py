"""Tags each token of a sentence, from a CSV file with space-separated `tokens` and `tags`.

It is plain Keras but for the lines marked "kc". The report marks every suspect token.
"""

import argparse

import keras
import pandas as pd
from keras import layers

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("--epochs", type=int, default=6)
options = parser.parse_args()

table = pd.read_csv(options.csv, usecols=["tokens", "tags"], dtype=str, na_filter=False)
sentences, tags = table["tokens"].str.split(), table["tags"].str.split()
words, names = (sorted(set(column.explode().dropna())) for column in (sentences, tags))


def encode(sequences, vocabulary, first):
    numbers = {item: number for number, item in enumerate(vocabulary, first)}
    encoded = [[numbers[item] for item in sequence] for sequence in sequences]
    return keras.utils.pad_sequences(encoded, padding="post", value=first - 1)


# Padding is word 0 and tag -1, which the loss ignores.
x, y = encode(sentences, words, first=1), encode(tags, names, first=0)

model = keras.Sequential(
    [
        keras.Input(x.shape[1:], dtype="int32"),
        layers.Embedding(1 + len(words), 64),
        layers.Bidirectional(layers.LSTM(64, return_sequences=True)),
        layers.Dense(len(names), "softmax"),
    ]
)
loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=-1)
model.compile(keras.optimizers.Adam(5e-3), loss)

recorder = kc.LossRecorder((x, y), class_names=names)  # kc
model.fit(x, y, batch_size=64, epochs=options.epochs, callbacks=[recorder])  # kc

top = recorder.dynamics.label_issues().head(10)
for row, position, given, suggested in zip(
    top.index, top["position"], top["given_label"], top["suggested_label"], strict=True
):
    word = sentences[row][position]
    print(f"{table['tokens'][row]}\n    {word!r} is {names[given]}; perhaps {names[suggested]}")
print("Review:", recorder.dynamics.report("runs/tagging.html", data=(sentences, y), model=model))
