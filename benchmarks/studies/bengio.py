"""Bengio et al. (2009): simple shapes before varied ones, and a growing vocabulary."""

import re
from collections import Counter
from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import layers
from PIL import Image, ImageDraw

import keras_curriculum as kc
from benchmarks import datasets
from benchmarks.studies import common
from benchmarks.workloads import compiled

SIDE, CONTEXT, VOCABULARY = 20, 4, 1000


def draw_shape(label: int, is_basic: bool, rng: np.random.Generator) -> np.ndarray:
    """A triangle, rectangle or ellipse. A basic one is regular, and varies less."""
    corners = (3, 4, 24)[label]
    angles = 2 * np.pi * (np.arange(corners) + 0.5) / corners
    stretch = 1.0 if is_basic else rng.uniform(0.55, 1)
    points = np.cos(angles) + 1j * stretch * np.sin(angles)
    radius = rng.uniform(0.36 if is_basic else 0.3, 0.42)
    center = 0.5 + 0.5j + (0.5 - radius) * complex(*rng.uniform(-1, 1, 2))
    points = 4 * SIDE * (center + radius * points * np.exp(2j * np.pi * rng.random()))
    image = Image.new("L", (4 * SIDE, 4 * SIDE))
    shade = 255 if is_basic else int(rng.integers(128, 256))
    ImageDraw.Draw(image).polygon([(point.real, point.imag) for point in points], fill=shade)
    return np.asarray(image.reduce(4), "float32").ravel() / 255


def shapes(study: common.Study) -> None:
    rng, size = np.random.default_rng(0), study.scale(5000, 200)
    is_basic, y = np.arange(3 * size) < size, np.arange(3 * size) % 3
    x = np.stack([draw_shape(*pair, rng) for pair in zip(y, is_basic, strict=True)])
    train, test = slice(2 * size), slice(2 * size, None)
    data, varied = datasets.Split(x[train], y[train], y[train], x[test], y[test]), ~is_basic[train]
    policies = {
        "basic, then varied": kc.policies.Stages(varied, None, cumulative=False),
        "varied only": kc.policies.Paced(~varied, lambda t: 0.5, balance_classes=False),
    }
    build_model = common.dense_builder(data, (128, 128, 128))
    comparison = study.compare("shapes", build_model, data, policies, 20)
    common.show_comparison("Shapes, tested on varied ones", comparison)


def word_windows(study: common.Study) -> datasets.Split:
    """Words are numbered by frequency; 0 stands for a rare word and for the start of a text."""
    if study.options.tiny:
        texts = [[f"w{n % 7} w{n % 11} w{n % 13} w{n % 3}" for n in range(99)]] * 2
    else:
        banking = datasets.banking_text(study.options.data)
        texts = [banking.x[::3], banking.x_test[::6]]
    train, test = ([re.findall(r"[\w']+", text.lower()) for text in part] for part in texts)
    common_words = Counter(word for text in train for word in text).most_common(VOCABULARY - 1)
    numbers = {word: number for number, (word, _) in enumerate(common_words, start=1)}

    def windows(part: list[list[str]]) -> np.ndarray:
        padded = ([0] * CONTEXT + [numbers.get(word, 0) for word in text] for text in part)
        rows = [text[n : n + CONTEXT + 1] for text in padded for n in range(len(text) - CONTEXT)]
        return np.array(rows, "int32")

    rows, test_rows = windows(train), windows(test)
    return datasets.Split(
        rows[:, :-1], rows[:, -1], rows[:, -1], test_rows[:, :-1], test_rows[:, -1]
    )


def vocabulary(study: common.Study) -> None:
    data = word_windows(study)

    def build_model(total_steps: int) -> keras.Model:
        stack = [layers.Embedding(VOCABULARY, 32), layers.Flatten(), layers.Dense(64, "tanh")]
        rate = common.cosine(5e-3, total_steps)
        return compiled([*stack, layers.Dense(VOCABULARY)], (CONTEXT,), rate)

    def hide_rare_words(x: tf.Tensor, y: tf.Tensor, progress: tf.Tensor) -> tuple:
        known = tf.cast(VOCABULARY * (0.1 + 1.2 * progress), tf.int32)
        return tf.where(x < known, x, 0), y

    stages = np.maximum(data.x.max(axis=1), data.y) // (VOCABULARY // 4)
    policies = {"windows of known words": kc.policies.Stages(stages, None)}
    staged = study.compare("stages", build_model, data, policies, 4, metric="loss")
    options = {"metric": "loss", "batch_transform": hide_rare_words}
    hidden = study.compare("inputs", build_model, data, {}, 4, **options)
    curves = pd.concat([staged.curves, hidden.curves.assign(policy="rare inputs hidden")])
    comparison = replace(staged, curves=curves.reset_index(drop=True))
    common.show_comparison("Next word", comparison, scale=1)


if __name__ == "__main__":
    study = common.Study.from_command_line("bengio", __doc__)
    shapes(study)
    vocabulary(study)
