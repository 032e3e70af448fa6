"""A pandas table with a rare class: first with class weights, then with balanced batches.

It is plain Keras but for the lines marked "kc".
"""

import argparse

import keras
import numpy as np
import pandas as pd
from keras import layers

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("target", help="the column to predict, which has two values")
parser.add_argument("--epochs", type=int, default=100, help="the most; training stops early")
options = parser.parse_args()

# The index survives shuffling, so the record's ids are the rows of the file.
table = pd.read_csv(options.csv).dropna(subset=options.target).sample(frac=1, random_state=0)
names = table[options.target].value_counts().index  # The rare class is the second.
y = (table[options.target] == names[1]).astype("int32")
x = pd.get_dummies(table.drop(columns=options.target)).astype("float32")
x = ((x - x.mean()) / x.std()).fillna(0)
class_weight = dict(enumerate(len(y) / (2 * np.bincount(y))))
print(f"{y.mean():.1%} of {len(y):,} rows are {names[1]!r}.")


def build_model():
    stack = [layers.Dense(64, "relu"), layers.Dropout(0.3), layers.Dense(1, "sigmoid")]
    model = keras.Sequential([keras.Input(x.shape[1:]), *stack])
    model.compile("adam", "binary_crossentropy", metrics=[keras.metrics.AUC(curve="PR", name="pr")])
    return model


def early_stopping():
    return keras.callbacks.EarlyStopping("val_pr", mode="max", patience=3)


print("With class weights")
recorder = kc.LossRecorder((x, y), class_names=names)  # kc
build_model().fit(
    x,
    y,
    batch_size=256,
    epochs=options.epochs,
    validation_split=0.2,
    class_weight=class_weight,
    callbacks=[early_stopping(), recorder],  # kc
)
print(recorder.dynamics.label_issues().head(10).to_string())
print("Review:", recorder.dynamics.report("runs/table.html", table.drop(columns=options.target)))

print("With both classes drawn equally often")
curriculum = kc.Curriculum((x, y), 256, kc.policies.Balanced(), validation_split=0.2)  # kc
build_model().fit(
    curriculum.dataset,  # kc
    epochs=options.epochs,
    validation_data=curriculum.validation_data,  # kc
    shuffle=False,
    callbacks=[early_stopping(), curriculum],  # kc
)
