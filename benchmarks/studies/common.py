"""The small Fashion-MNIST setting that the studies share."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import layers

import keras_curriculum as kc
from benchmarks import cells, datasets
from benchmarks.workloads import compiled

BATCH_SIZE = 128


def cosine(rate: float, total_steps: int) -> Any:
    return keras.optimizers.schedules.CosineDecay(rate, total_steps)


@dataclass
class Study:
    """With `--tiny`, scikit-learn's digits stand in, with one seed and the fewest epochs."""

    name: str
    options: argparse.Namespace

    @classmethod
    def from_command_line(cls, name: str, description: str | None) -> "Study":
        parser = cells.parser(description)
        parser.add_argument("--tiny", action="store_true", help="only check that it runs")
        options = parser.parse_args()
        options.out = options.out / "tiny" if options.tiny else options.out
        (options.out / name).mkdir(parents=True, exist_ok=True)
        return cls(name, options)

    def scale(self, full: Any, tiny: Any) -> Any:
        return tiny if self.options.tiny else full

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.scale(cells.SEEDS, cells.SEEDS[:1])

    @property
    def seeds_to_compare(self) -> tuple[int, ...]:
        """An agreement between seeds takes two, even in a tiny run."""
        return self.scale(cells.SEEDS, cells.SEEDS[:2])

    def fashion(self, size: int = 10_000) -> datasets.Split:
        if self.options.tiny:
            return datasets.digits().subset(slice(400))
        return datasets.fashion(self.options.data).subset(slice(size))

    def compare(
        self,
        part: str,
        build_model: Callable[..., keras.Model],
        data: datasets.Split,
        policies: Mapping[str, Any],
        epochs: int,
        **options: Any,
    ) -> Any:
        return kc.compare(
            build_model,
            (data.x, data.y),
            policies,
            data.test,
            epochs=self.scale(epochs, min(epochs, 3)),
            batch_size=BATCH_SIZE,
            seeds=self.seeds,
            save_dir=self.options.out / self.name / part,
            verbose=0,
            **options,
        )

    def save_plot(self, name: str, ax: Any) -> None:
        ax.figure.savefig(self.options.out / self.name / f"{name}.png", dpi=100)


def dense_builder(data: datasets.Split, widths: tuple[int, ...] = (128,)) -> Any:
    def build_model(total_steps: int) -> keras.Model:
        stack = [*(layers.Dense(width, "relu") for width in widths), layers.Dense(data.num_classes)]
        return compiled(stack, data.x.shape[1:], cosine(3e-3, total_steps))

    return build_model


def train(
    build_model: Any, data: datasets.Split, epochs: int, seed: int, callbacks: Any = ()
) -> tuple[keras.Model, kc.Dynamics]:
    """One recorded run under shuffling."""
    keras.utils.set_random_seed(seed)
    curriculum = kc.Curriculum((data.x, data.y), BATCH_SIZE, seed=seed)
    model = build_model(epochs * curriculum.steps_per_epoch)
    callbacks = [curriculum, *callbacks]
    model.fit(curriculum.dataset, epochs=epochs, shuffle=False, verbose=0, callbacks=callbacks)
    return model, curriculum.dynamics


def mean_between(matrix: pd.DataFrame, first: list[Any], second: list[Any]) -> float:
    """The mean agreement of two groups of runs, without that of a run with itself."""
    return float(np.mean([matrix.loc[a, b] for a in first for b in second if a != b] or np.nan))


def show_comparison(title: str, comparison: Any, scale: float = 100) -> None:
    table, digits = comparison.table, 1 if scale == 100 else 3

    def column(name: str) -> list[str]:
        pairs = zip(scale * table[name], scale * table[f"{name}_interval"], strict=True)
        return [f"{value:.{digits}f} ± {interval:.{digits}f}" for value, interval in pairs]

    print(title, end="\n\n")
    columns = {comparison.metric: column("final"), "gain": column("gain")}
    cost = (table["examples"] / table.loc["shuffle", "examples"]).round(2)
    cells.show(pd.DataFrame({**columns, "forwarded": cost, "verdict": table["verdict"]}))
