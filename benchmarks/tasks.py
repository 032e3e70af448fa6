"""Wrong targets in regression, tagging and multi-label data: finding them, and training on them.

`label_issues()` from one run stands against cleanlab with its usual 5 folds of the same model.
"""

import argparse
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import layers
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import KFold

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.datasets import Split

BATCH_SIZE, MAX_WORDS, NO_TAG = 128, 20, -1


@dataclass(frozen=True)
class California:
    """House prices in standard deviations. Planted: 10% are moved by 1.5 to 5, up or down."""

    data: Split
    rate, loss, epochs = 3e-3, "mse", (10, 30, 100)

    @staticmethod
    def read(folder: Path) -> Split:
        table = pd.read_csv(folder / "california" / "housing.csv").sample(frac=1, random_state=0)
        counts = ["total_rooms", "total_bedrooms", "population", "households"]
        table[counts] = np.log(table[counts])
        kinds = pd.get_dummies(table.pop("ocean_proximity"))
        table = ((table - table.mean()) / table.std()).fillna(0)
        y = table.pop("median_house_value").to_numpy("float32")[:, None]
        x = pd.concat([table, kinds], axis=1).to_numpy("float32")
        return Split(x[:16512], y[:16512], y[:16512], x[16512:], y[16512:])

    def planted(self, rng: np.random.Generator) -> np.ndarray:
        y = self.data.y
        shift = rng.uniform(1.5, 5, y.shape) * rng.choice([-1, 1], y.shape)
        return (y + shift * (rng.random(y.shape) < 0.1)).astype("float32")

    def layers(self) -> list[keras.Layer]:
        return [layers.Dense(128, "relu"), layers.Dense(128, "relu"), layers.Dense(1)]

    def quality(self, outputs: np.ndarray) -> float:
        """The root of the mean squared error; lower is better."""
        return float(np.sqrt(np.mean((outputs - self.data.y_test) ** 2)))

    def by_cleanlab(self, outputs: np.ndarray) -> tuple[Any, Any]:
        from cleanlab.regression.rank import get_label_quality_scores

        return -get_label_quality_scores(self.data.y[:, 0], outputs[:, 0]), None


@dataclass(frozen=True)
class Snips:
    """Slot tags of the first 20 words. Planted: one tag in 20% of sentences becomes any other."""

    data: Split
    rate, epochs = 5e-3, (5, 20)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=NO_TAG)

    @staticmethod
    def read(folder: Path) -> Split:
        train, test = (pd.read_csv(folder / "snips" / f"{part}.csv") for part in ("train", "test"))

        def numbers(column: str, least_count: int, first: int, padding: int) -> list[np.ndarray]:
            counts = train[column].str.split().explode().value_counts()
            known = {
                w: first + n for n, w in enumerate(sorted(counts.index[counts >= least_count]))
            }
            rows = [
                [[known.get(w, first - 1) for w in line.split()] for line in part[column]]
                for part in (train, test)
            ]
            ends = {"padding": "post", "truncating": "post", "value": padding}
            return [keras.utils.pad_sequences(part, MAX_WORDS, **ends) for part in rows]

        (x, x_test), (y, y_test) = numbers("tokens", 2, 2, 0), numbers("tags", 1, 0, NO_TAG)
        return Split(x, y, y, x_test, y_test)

    def planted(self, rng: np.random.Generator) -> np.ndarray:
        y, num_tags = self.data.y.copy(), self.data.num_classes
        rows = np.flatnonzero(rng.random(len(y)) < 0.2)
        places = rows, rng.integers((y[rows] != NO_TAG).sum(axis=1))
        y[places] = (y[places] + rng.integers(1, num_tags, len(rows))) % num_tags
        return y

    def layers(self) -> list[keras.Layer]:
        return [
            layers.Embedding(int(self.data.x.max()) + 1, 32),
            layers.Conv1D(64, 5, padding="same", activation="relu"),
            layers.Conv1D(64, 5, padding="same", activation="relu"),
            layers.Dense(self.data.num_classes),
        ]

    def quality(self, outputs: np.ndarray) -> float:
        """The share of words that get the right tag."""
        return float((outputs.argmax(-1) == self.data.y_test)[self.data.y_test != NO_TAG].mean())

    def by_cleanlab(self, outputs: np.ndarray) -> tuple[Any, Any]:
        from cleanlab.token_classification import filter, rank

        labels = [tags[tags != NO_TAG].tolist() for tags in self.data.y]
        probabilities = [softmax(z[: len(t)], axis=1) for z, t in zip(outputs, labels, strict=True)]
        issues = filter.find_label_issues(labels, probabilities, n_jobs=1)
        flagged = np.isin(np.arange(len(labels)), [row for row, _ in issues])
        return -rank.get_label_quality_scores(labels, probabilities)[0], flagged


@dataclass(frozen=True)
class GoEmotions:
    """28 tags. Planted: in 10% of comments a tag is removed or added, each as often."""

    data: Split
    rate, epochs = 3e-3, (4, 16)
    loss = keras.losses.BinaryCrossentropy(from_logits=True)

    @staticmethod
    def read(folder: Path) -> Split:
        parts = [pd.read_csv(folder / "goemotions" / f"{part}.csv") for part in ("train", "test")]
        tfidf = TfidfVectorizer(max_features=1500, dtype=np.float32).fit(parts[0]["text"])
        x, x_test = (3 * tfidf.transform(part["text"]).toarray() for part in parts)
        tags = [str(tag) for tag in range(28)]
        y, y_test = (
            part["labels"].str.get_dummies(",")[tags].to_numpy("float32") for part in parts
        )
        return Split(x, y, y, x_test, y_test)

    def planted(self, rng: np.random.Generator) -> np.ndarray:
        y = self.data.y.copy()
        rows = np.flatnonzero(rng.random(len(y)) < 0.1)
        eligible = y[rows] == rng.integers(2, size=(len(rows), 1))
        places = rows, np.argmax(rng.random(eligible.shape) * eligible, axis=1)
        y[places] = 1 - y[places]
        return y

    def layers(self) -> list[keras.Layer]:
        return [layers.Dense(96, "relu"), layers.Dense(28)]

    def quality(self, outputs: np.ndarray) -> float:
        """The mean over the tags of the average precision."""
        return float(average_precision_score(self.data.y_test, outputs))

    def by_cleanlab(self, outputs: np.ndarray) -> tuple[Any, Any]:
        from cleanlab.multilabel_classification import filter, rank

        labels, probabilities = [np.flatnonzero(t).tolist() for t in self.data.y], expit(outputs)
        flagged = filter.find_label_issues(labels, probabilities, n_jobs=1)
        return -rank.get_label_quality_scores(labels, probabilities), flagged


Case = California | Snips | GoEmotions
CASES: dict[str, type[Case]] = {"california": California, "snips": Snips, "goemotions": GoEmotions}


def load(folder: Path, name: str, noise: str, seed: int) -> Case:
    case = CASES[name](CASES[name].read(folder))
    y = case.data.y if noise == "clean" else case.planted(np.random.default_rng(seed))
    return replace(case, data=replace(case.data, y=y))


def build_model(case: Case, total_steps: int) -> keras.Model:
    model = keras.Sequential([keras.Input(case.data.x.shape[1:]), *case.layers()])
    schedule = keras.optimizers.schedules.CosineDecay(case.rate, total_steps)
    model.compile(keras.optimizers.Adam(schedule), case.loss)
    return model


def held_out_outputs(case: Case, epochs: int, seed: int) -> np.ndarray:
    x, y = case.data.x, case.data.y
    folds, outputs = list(KFold(5, shuffle=True, random_state=seed).split(x)), []
    for train, held_out in folds:
        model = build_model(case, epochs * math.ceil(len(train) / BATCH_SIZE))
        model.fit(x[train], y[train], BATCH_SIZE, epochs, verbose=0)
        outputs.append(model.predict(x[held_out], 500, verbose=0))
    return np.concatenate(outputs)[np.argsort(np.concatenate([rows for _, rows in folds]))]


def train(case: Case, epochs: int, arm: str, seed: int) -> tuple[keras.Model, kc.Dynamics]:
    data, steps = case.data, math.ceil(len(case.data.y) / BATCH_SIZE)
    if arm == "oracle":
        data, arm = data.subset((data.y == data.y_true).all(axis=1)), "shuffle"
    curriculum = kc.Curriculum((data.x, data.y), BATCH_SIZE, arm, steps_per_epoch=steps, seed=seed)
    model = build_model(case, epochs * steps)
    model.fit(curriculum.dataset, epochs=epochs, shuffle=False, verbose=0, callbacks=[curriculum])
    return model, curriculum.dynamics


def measure(
    options: argparse.Namespace, name: str, noise: str, epochs: int, arm: str, seed: int
) -> cells.Cell:
    case, result = load(options.data, name, noise, seed), {}
    changed = case.data.y != case.data.y_true
    wrong = changed.any(axis=1)
    with cells.stopwatch() as times:
        if arm == "cleanlab":
            score, flagged = case.by_cleanlab(held_out_outputs(case, epochs, seed))
        else:
            model, dynamics = train(case, epochs, arm, seed)
            issues = dynamics.label_issues().sort_index()
            score, flagged = issues["score"], issues["is_issue"]
    if arm != "cleanlab":
        result["quality"] = case.quality(model.predict(case.data.x_test, 500, verbose=0))
    if arm == "oracle":
        return result
    if flagged is not None:
        result["flagged"] = 100 * flagged.mean()
    if wrong.any():
        result["average_precision"] = average_precision_score(wrong, score)
        result["precision"] = np.nan if flagged is None else wrong[flagged].mean()
        result["f1"] = np.nan if flagged is None else f1_score(wrong, flagged)
    if wrong.any() and arm != "cleanlab":
        result["right_position"] = 100 * changed[wrong, issues["position"][wrong]].mean()
        result["by_mean_loss"] = average_precision_score(wrong, dynamics.difficulty("mean_loss"))
    return {**result, **times}


def main() -> None:
    grid = []
    for name, case in CASES.items():
        axes: dict[str, Any] = {"name": [name], "noise": ["planted"], "epochs": case.epochs}
        grid += cells.grid(**axes, arm=["shuffle", "auto", "oracle", "cleanlab"], seed=cells.SEEDS)
        grid += cells.grid(**axes | {"noise": ["clean"]}, arm=["shuffle", "auto"], seed=cells.SEEDS)
    results = cells.run_cells("tasks", grid, measure, cells.parser(__doc__).parse_args())
    digits = {"quality": 4, "average_precision": 3, "by_mean_loss": 3, "precision": 2, "f1": 3}
    digits |= {"right_position": 1, "flagged": 1, "cpu_seconds": 0}
    present = {column: n for column, n in digits.items() if column in results}
    cells.show_spread(results, ["name", "noise", "epochs", "arm"], present)


if __name__ == "__main__":
    main()
