"""Where `Auto` could do harm: under `EarlyStopping`, and on labels that are random by nature."""

import argparse

import keras
import numpy as np

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.workloads import Workload, compiled

POLICIES = ("shuffle", "auto")


def stop_early(
    options: argparse.Namespace, name: str, noise: str, monitor: str, policy: str, seed: int
) -> cells.Cell:
    """A constant rate, and a tenth of the data, as noisy as the rest, to validate on."""
    workload = Workload.load(options, name, noise, seed)
    data = workload.data.subset(np.random.default_rng(seed).permutation(len(workload.data.y)))
    curriculum = kc.Curriculum(
        (data.x, data.y), workload.batch_size, policy, validation_split=0.1, seed=seed
    )
    model = workload.build_model()
    stopping = keras.callbacks.EarlyStopping(monitor, patience=3, restore_best_weights=True)
    model.fit(
        curriculum.dataset,
        validation_data=curriculum.validation_data,
        epochs=100,
        shuffle=False,
        verbose=0,
        callbacks=[curriculum, stopping],
    )
    return {"accuracy": 100 * workload.correct(model).mean()}


def on_chance(options: argparse.Namespace, classes: int, policy: str, seed: int) -> cells.Cell:
    """Labels are drawn from the softmax of a few of the features, and the model overfits."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30_000, 20)).astype("float32")
    y = (1.5 * x[:, :classes] + rng.gumbel(size=(len(x), classes))).argmax(axis=1)
    stack = [keras.layers.Dense(128, "relu"), keras.layers.Dense(128, "relu")]
    model = compiled([*stack, keras.layers.Dense(classes)], (20,), 1e-3)
    curriculum = kc.Curriculum((x[:10_000], y[:10_000]), 64, policy, seed=seed)
    model.fit(curriculum.dataset, epochs=20, shuffle=False, verbose=0, callbacks=[curriculum])
    return {"log_loss": model.evaluate(x[10_000:], y[10_000:], batch_size=5000, verbose=0)[0]}


def main() -> None:
    options = cells.parser(__doc__).parse_args()
    grid = []
    for name, noise in (("banking", "uniform40"), ("letters", "uniform20"), ("features", "worst")):
        monitors = ["val_loss", "val_accuracy"]
        grid += cells.grid(
            name=[name], noise=[noise], monitor=monitors, policy=POLICIES, seed=cells.SEEDS
        )
    results = cells.run_cells("early_stopping", grid, stop_early, options)
    if len(results):
        cells.show_spread(results, ["name", "noise", "monitor", "policy"], {"accuracy": 1})
    grid = cells.grid(classes=[2, 10], policy=POLICIES, seed=cells.SEEDS)
    results = cells.run_cells("chance", grid, on_chance, options)
    if len(results):
        cells.show_spread(results, ["classes", "policy"], {"log_loss": 3})


if __name__ == "__main__":
    main()
