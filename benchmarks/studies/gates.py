"""Highway gates: do they open for noise, do they measure difficulty, do they allow depth?"""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import layers
from scipy.stats import spearmanr

import keras_curriculum as kc
from benchmarks import cells, datasets
from benchmarks.studies import common
from benchmarks.workloads import compiled

NOISE_LEVELS = (0.0, 0.2, 0.4, 0.6)


def builder(data: datasets.Split, make_layer: Any, depth: int, width: int = 50) -> Any:
    def build_model(total_steps: int) -> keras.Model:
        stack = [layers.Dense(width, "relu"), *(make_layer() for _ in range(depth))]
        return compiled(
            [*stack, layers.Dense(10)], data.x.shape[1:], common.cosine(3e-3, total_steps)
        )

    return build_model


def with_noise(x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    levels = rng.choice(NOISE_LEVELS, len(x))
    return (x + levels[:, None] * rng.normal(size=x.shape)).astype("float32"), levels


def noise_and_agreement(study: common.Study) -> None:
    data, rng, rows, scores = study.fashion(20_000), np.random.default_rng(0), [], {}
    noisy, (x_test, levels) = with_noise(data.x, rng)[0], with_noise(data.x_test, rng)
    build_model = builder(data, kc.layers.Highway, depth=6)
    for seed in study.seeds_to_compare:
        for trained_on, split in (("noisy", replace(data, x=noisy)), ("clean", data)):
            model, dynamics = common.train(build_model, split, study.scale(10, 40), seed)
            by_layer = kc.gate_scores(model, x_test, by_layer=True, batch_size=2000)
            total = by_layer.sum(axis=1)
            means = {f"noise {k}": v for k, v in (total.groupby(levels).mean() / 300).items()}
            rows.append({"trained on": trained_on, **means, "rho": spearmanr(levels, total)[0]})
            study.save_plot(f"gates-{trained_on}", kc.plots.gate_activity(by_layer, levels))
        scores[f"gate {seed}"] = kc.gate_scores(model, (data.x, data.y), batch_size=2000)
        scores[f"time {seed}"] = dynamics.difficulty("time_to_learn")
    results = pd.DataFrame(rows)
    print("Mean gate value by the test image's noise, and the rank correlation", end="\n\n")
    cells.show_spread(results, ["trained on"], dict.fromkeys(results.columns[1:], 3))
    matrix = kc.agreement(scores)
    groups = {kind: [n for n in scores if n.startswith(kind)] for kind in ("gate", "time")}
    for first, second in (("gate", "gate"), ("time", "time"), ("gate", "time")):
        value = common.mean_between(matrix, groups[first], groups[second])
        print(f"Agreement of {first} with {second}: {value:.2f}")


def depth(study: common.Study) -> None:
    data, rows = study.fashion(20_000), []
    kinds = {
        "Highway": kc.layers.Highway,
        "plain, Glorot": lambda: layers.Dense(50, "relu"),
        "plain, He": lambda: layers.Dense(50, "relu", kernel_initializer="he_normal"),
    }
    for name, make_layer in kinds.items():
        for seed in study.seeds:
            build_model = builder(data, make_layer, depth=study.scale(50, 2))
            model, _ = common.train(build_model, data, study.scale(4, 1), seed)
            accuracy = model.evaluate(*data.test, batch_size=2000, verbose=0)[1]
            rows.append({"50 layers": name, "accuracy": 100 * accuracy})
    print()
    cells.show_spread(pd.DataFrame(rows), ["50 layers"], {"accuracy": 1})


if __name__ == "__main__":
    study = common.Study.from_command_line("gates", __doc__)
    noise_and_agreement(study)
    depth(study)
