"""Tomar and Greff (2017): penalize the gates, then remove those that stay shut."""

import argparse
import functools
import tempfile
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import keras_curriculum as kc
from benchmarks import cells, datasets
from benchmarks.studies import common
from benchmarks.workloads import compiled

# Width, Highway layers, epochs, peak learning rate, and the share of weights to keep.
SETTINGS = {"dense": (128, 40, 5, 1.5e-3, 0.1), "conv": (48, 8, 4, 4e-3, 0.15)}
GATE_PENALTY, L2 = 0.03, 1e-4


def network(kind: str, width: int, middle: list[keras.Layer]) -> list[keras.Layer]:
    if kind == "dense":
        return [layers.Dense(width, "relu"), *middle, layers.Dense(10)]
    stem = [layers.Conv2D(32, 2, 2, activation="relu"), layers.MaxPooling2D()]
    stem += [layers.Conv2D(width, 3, padding="same", activation="relu"), layers.MaxPooling2D()]
    return [*stem, *middle, layers.Flatten(), layers.Dense(10)]


def plain_of_size(kind: str, width: int, shape: tuple[int, ...], size: int) -> list[keras.Layer]:
    """The same ends with one plain layer between, as wide as that many weights allow."""

    def stack(width: int) -> list[keras.Layer]:
        if kind == "dense":
            return network(kind, width, [layers.Dense(width, "relu")])
        return network(kind, width, [layers.Conv2D(width, 3, padding="same", activation="relu")])

    low, high = 1, 4 * width
    while high - low > 1:
        middle = (low + high) // 2
        fits = keras.Sequential([keras.Input(shape), *stack(middle)]).count_params() <= size
        low, high = (middle, high) if fits else (low, middle)
    return stack(low)


def file_size(model: keras.Model) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.keras")
        return path.stat().st_size


def speed_up(original: keras.Model, pruned: keras.Model, x: np.ndarray) -> float:
    def seconds(model: keras.Model) -> float:
        started = time.perf_counter()
        model.predict_on_batch(x[:500])
        return time.perf_counter() - started

    return float(np.median([seconds(original) / seconds(pruned) for _ in range(21)]))


def measure(study: common.Study, options: argparse.Namespace, kind: str, seed: int) -> cells.Cell:
    width, depth, epochs, rate, kept = study.scale(SETTINGS[kind], (16, 2, 1, 1e-2, 0.95))
    data = study.fashion(60_000) if kind == "dense" else datasets.cifar(options.data)
    steps, shape = epochs * -(-len(data.y) // common.BATCH_SIZE), data.x.shape[1:]

    def trained(make_stack: Any) -> keras.Model:
        keras.utils.set_random_seed(seed)
        model = compiled(make_stack(), shape, common.cosine(rate, steps))
        model.fit(data.x, data.y, common.BATCH_SIZE, epochs, verbose=0)
        return model

    def highway(penalty: float, l2: float) -> list[keras.Layer]:
        layer = kc.layers.Highway if kind == "dense" else kc.layers.HighwayConv2D
        options = {
            "gate_penalty": penalty,
            "kernel_regularizer": keras.regularizers.L2(l2) if l2 else None,
        }
        return network(kind, width, [layer(gate_bias=-3, **options) for _ in range(depth)])

    def accuracy(model: keras.Model) -> float:
        return 100 * model.evaluate(*data.test, batch_size=500, verbose=0)[1]

    unpenalized, l2_only = trained(lambda: highway(0, 0)), trained(lambda: highway(0, L2))
    penalized = trained(lambda: highway(GATE_PENALTY, L2))
    size = int(kept * penalized.count_params())
    pruned, report = kc.prune_highway(
        penalized, data.x[:2000], max_weights=size, return_report=True
    )
    control = trained(lambda: plain_of_size(kind, width, shape, pruned.count_params()))
    return {
        "unpenalized": accuracy(unpenalized),
        "l2_only": accuracy(l2_only),
        "penalized": accuracy(penalized),
        "pruned": accuracy(pruned),
        "plain_control": accuracy(control),
        "fewer_weights": 100 * (1 - report.weights_after / report.weights_before),
        "smaller_file": 100 * (1 - file_size(pruned) / file_size(unpenalized)),
        "layers_left": int((report.layers["kept"] > 0).sum()),
        "speed_up": speed_up(unpenalized, pruned, data.x_test),
    }


if __name__ == "__main__":
    study = common.Study.from_command_line("pruning", __doc__)
    grid = cells.grid(kind=["dense"], seed=study.seeds)
    grid += study.scale(cells.grid(kind=["conv"], seed=study.seeds[:1]), [])
    results = cells.run_cells(study.name, grid, functools.partial(measure, study), study.options)
    cells.show_spread(results, ["kind"], dict.fromkeys(results.columns[2:], 1))
