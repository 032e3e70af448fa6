"""Handwritten digits with wrong labels: a Highway network under four policies. Runs offline."""

import argparse
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=24)
parser.add_argument("--out", type=Path, default=Path("runs") / time.strftime("%Y%m%d-%H%M%S"))
options = parser.parse_args()

digits = load_digits()
x, x_test, y_true, y_test = train_test_split(
    digits.images / 16, digits.target, test_size=500, random_state=0
)
rng = np.random.default_rng(0)
flipped = rng.random(len(x)) < 0.25
y = np.where(flipped, (y_true + rng.integers(1, 10, len(x))) % 10, y_true)
print(f"{len(x)} digits, of which {flipped.sum()} were given a wrong label.\n")


def build_model(total_steps):
    highway = [kc.layers.Highway(name=f"highway_{n}") for n in range(4)]
    stack = [keras.layers.Flatten(), keras.layers.Dense(96, "relu"), *highway]
    model = keras.Sequential([keras.Input((8, 8)), *stack, keras.layers.Dense(10, "softmax")])
    rate = keras.optimizers.schedules.CosineDecay(4e-3, total_steps)
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["acc"])
    return model


print("Training two holdout models, for pacing and RHO-loss:")
holdout = kc.holdout_losses(build_model, (x, y), epochs=min(10, options.epochs))
policies = {
    "auto": "auto",
    "shuffle": "shuffle",
    "paced": kc.policies.Paced(holdout, kc.pacing.Linear(start=0.4, full_at=1.0)),
    "rho_loss": kc.policies.RhoLoss(holdout, keep=0.25),
}
results, records = {}, {}
for name, policy in policies.items():
    print(f"Training with {name}...")
    keras.utils.set_random_seed(0)
    log_dir = options.out / name
    curriculum = kc.Curriculum((x, y), batch_size=32, policy=policy, log_dir=log_dir)
    steps = options.epochs * curriculum.steps_per_epoch
    model = build_model(steps)
    callbacks = [curriculum, kc.GateSummary(x, log_dir, batch_size=256)]
    model.fit(
        curriculum.dataset, epochs=options.epochs, shuffle=False, verbose=0, callbacks=callbacks
    )
    records[name] = curriculum.dynamics
    trained = curriculum.dynamics.counts * curriculum.dynamics.history("weight")
    results[name] = {
        "test accuracy": f"{model.evaluate(x_test, y_test, batch_size=500, verbose=0)[1]:.1%}",
        "steps": steps,
        "trained on wrong labels": f"{trained[:, flipped].sum() / trained.sum():.1%}",
    }
print("", pd.DataFrame(results).T.to_string(), sep="\n")

dynamics = records["auto"]
issues = dynamics.label_issues().join(dynamics.scores(["mean_loss"]))
issues["true_label"] = y_true[issues.index]
print("\nThe highest losses:", issues.nlargest(8, "mean_loss").round(2).to_string(), sep="\n")
flagged = issues.index[issues["is_issue"]]
print(f"\nFlagged {len(flagged)} labels, and {flipped[flagged].sum()} of them were really wrong.")
print(f"Gates and losses: tensorboard --logdir {options.out}")
print(f"Report: {dynamics.report(options.out / 'report.html', data=x)}")
