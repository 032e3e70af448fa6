"""A deep Highway network on handwritten digits: paced, then with RHO-loss. Runs offline.

It is plain Keras but for the lines marked "kc". TensorBoard shows the gates of every layer.
"""

import argparse

import keras
from keras import layers
from sklearn.datasets import load_digits

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--depth", type=int, default=10)
parser.add_argument("--epochs", type=int, default=20)
options = parser.parse_args()

x, y = load_digits(return_X_y=True)
x, y, validation = x[:1400] / 16, y[:1400], (x[1400:] / 16, y[1400:])


def build_model():
    highway = [kc.layers.Highway(name=f"highway_{n}") for n in range(options.depth)]  # kc
    stack = [layers.Dense(50, "relu"), *highway, layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input((64,)), *stack])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


# Each example's loss under a model that has not seen it: a difficulty for both policies.
holdout = kc.holdout_losses(build_model, (x, y), epochs=options.epochs)  # kc
policies = {
    "paced": kc.policies.Paced(holdout, kc.pacing.Linear(start=0.3, full_at=0.6)),
    "rho_loss": kc.policies.RhoLoss(holdout, keep=0.25),
}

for name, policy in policies.items():
    log_dir = f"runs/highway/{name}"
    curriculum = kc.Curriculum((x, y), 32, policy, log_dir=log_dir)  # kc
    history = build_model().fit(
        curriculum.dataset,  # kc
        epochs=options.epochs,
        validation_data=validation,
        shuffle=False,
        verbose=2,
        callbacks=[
            keras.callbacks.TensorBoard(log_dir),
            curriculum,
            kc.GateSummary(x, log_dir),
        ],  # kc
    )
    print(f"{name}: validation accuracy {history.history['val_accuracy'][-1]:.1%}")

print("See the gates and losses with: tensorboard --logdir runs/highway")
