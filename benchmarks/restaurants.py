"""Junk in E2E's responses: inserted words, responses that miss their prompt, and a canned one."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from keras import layers
from sklearn.metrics import average_precision_score

import keras_curriculum as kc
from benchmarks import cells
from keras_curriculum.tasks.generated_text.review import repeated_responses

EPOCHS, BATCH_SIZE, RATE, WIDTH, LENGTH = 6, 32, 3e-3, 64, 64
PAD, BETWEEN, END = 0, 1, 2
CANNED = "i am sorry , but i have no information about this place ."


@dataclass(frozen=True)
class Restaurants:
    """`y` is -1 on the prompt and the padding. `inserted` is the step of the first planted word."""

    x: np.ndarray
    y: np.ndarray
    words: list[str]
    inserted: np.ndarray
    is_canned: np.ndarray
    is_mismatch: np.ndarray


def restaurants(
    folder: Path, seed: int, junk: str = "inserted", share: float = 0.05
) -> Restaurants:
    table, rng = pd.read_csv(folder / "e2e" / "pairs.csv"), np.random.default_rng(seed)
    is_planted = rng.random(len(table)) < (share if junk != "none" else 0)
    prompts = [re.findall(r"\w+", text.lower()) for text in table["prompt"]]
    texts = table["response"].mask(is_planted & (junk == "canned"), CANNED)
    responses = [re.findall(r"\w+|[^\w\s]", text.lower()) for text in texts]
    words = ["", "→", "¶", *sorted({word for text in prompts + responses for word in text})]
    numbers = {word: number for number, word in enumerate(words)}
    tokens = np.zeros((len(table), LENGTH + 1), "int32")
    y, inserted = np.full((len(table), LENGTH), -1, "int32"), np.full(len(table), -1)
    for row, (prompt, response) in enumerate(zip(prompts, responses, strict=True)):
        answer = [numbers[word] for word in response]
        if is_planted[row] and junk == "inserted":
            place = rng.integers(min(len(answer), LENGTH - len(prompt) - 3) + 1)
            answer[place:place] = rng.integers(END + 1, len(words), 3)
            inserted[row] = len(prompt) + place
        text = [*(numbers[word] for word in prompt), BETWEEN, *answer, END][: LENGTH + 1]
        tokens[row, : len(text)] = text
        y[row, len(prompt) : len(text) - 1] = text[len(prompt) + 1 :]
    is_canned = is_planted & (junk == "canned")
    return Restaurants(
        tokens[:, :-1], y, words, inserted, is_canned, table["mismatch"].to_numpy(bool)
    )


class Positions(layers.Layer):
    def build(self, shape):
        self.table = self.add_weight(shape=shape[1:], initializer="random_normal")

    def call(self, x):
        return x + self.table


def transformer(vocabulary: int, size: int, epochs: int = EPOCHS) -> keras.Model:
    inputs = keras.Input((LENGTH,), dtype="int32")
    x = Positions()(layers.Embedding(vocabulary, WIDTH)(inputs))
    for _ in range(2):
        normal = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(2, WIDTH // 2)(normal, normal, use_causal_mask=True)
        x += layers.Dense(WIDTH)(layers.Dense(2 * WIDTH, "relu")(layers.LayerNormalization()(x)))
    model = keras.Model(inputs, layers.Dense(vocabulary)(layers.LayerNormalization()(x)))
    rate = keras.optimizers.schedules.CosineDecay(RATE, epochs * -(-size // BATCH_SIZE))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
    model.compile(keras.optimizers.Adam(rate), loss)
    return model


def measure(options: argparse.Namespace, junk: str, seed: int) -> cells.Cell:
    data = restaurants(options.data, seed, junk)
    recorder = kc.LossRecorder((data.x, data.y))
    model = transformer(len(data.words), len(data.x))
    model.fit(data.x, data.y, BATCH_SIZE, EPOCHS, verbose=0, callbacks=[recorder])
    recorder.dynamics.save(cells.record_path(options, "restaurants", junk, seed))
    return {}


def judged(options: argparse.Namespace, junk: str, seed: int) -> cells.Cell:
    data = restaurants(options.data, seed, junk)
    dynamics = kc.Dynamics.load(cells.record_path(options, "restaurants", junk, seed))
    issues, loss = dynamics.label_issues().sort_index(), dynamics.difficulty("mean_loss")
    is_inserted, is_real = data.inserted >= 0, (data.inserted < 0) & ~data.is_canned
    result = {
        "flagged %": 100 * issues["is_issue"].mean(),
        "AP on mismatch": average_precision_score(data.is_mismatch[is_real], loss[is_real]),
    }
    if junk == "canned":
        repeated = repeated_responses(dynamics)
        commonest = repeated.index[repeated == repeated.iloc[0]]
        is_listed = np.isin(np.arange(len(loss)), commonest)
        found = (is_listed & data.is_canned).sum() / (is_listed | data.is_canned).sum()
        return result | {"canned found": found}
    offset = (issues["position"] - data.inserted)[is_inserted]
    return result | {
        "AP": average_precision_score(is_inserted, issues["score"]),
        "AP of the mean loss": average_precision_score(is_inserted, loss),
        "precision": is_inserted[issues["is_issue"]].mean(),
        "placed": offset.between(0, 2).mean(),
    }


if __name__ == "__main__":
    grid = cells.grid(junk=["inserted", "canned"], seed=cells.SEEDS)
    options = cells.parser(__doc__).parse_args()
    done = cells.run_cells("restaurants", grid, measure, options).to_dict("records")
    results = pd.DataFrame([cell | judged(options, **cell) for cell in done])
    shown = [name for name in results if name not in ("junk", "seed")]
    cells.show_spread(results, ["junk"], dict.fromkeys(shown, 3))
