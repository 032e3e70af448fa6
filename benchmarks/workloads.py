"""The models and training settings that all benchmarks share."""

import argparse
import math
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import layers

import keras_curriculum as kc
from benchmarks import datasets

# Batch size, peak learning rate and the widths of the dense layers.
SETTINGS = {
    "fashion": (128, 1.5e-3, (512, 256)),
    "banking": (64, 1.5e-3, (256,)),
    "letters": (64, 3e-3, (256, 256)),
    "news": (64, 1.5e-3, (256,)),
    "adult": (128, 1e-3, (128, 64)),
    "features": (128, 1e-3, (256,)),
    "cifar": (125, 4e-3, ()),
    "music": (32, 1.5e-3, (256,)),
    "small_fashion": (64, 1.5e-3, (256,)),
    "small_fashion_dropout": (64, 1.5e-3, (256,)),
    "small_features": (128, 1e-3, (256,)),
}
# The data set, and how many of its first rows are used.
SMALL = {
    "small_fashion": ("fashion", 10_000),
    "small_fashion_dropout": ("fashion", 10_000),
    "small_features": ("features", 15_000),
}
DROPOUT = {"small_fashion_dropout": 0.3}


def convolutional_layers() -> list[keras.Layer]:
    def block(filters: int, size: int = 3, strides: int = 1) -> list[keras.Layer]:
        return [
            layers.Conv2D(filters, size, strides, padding="same", use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
        ]

    return [
        layers.RandomFlip("horizontal"),
        *block(32, size=2, strides=2),
        *block(48),
        layers.MaxPooling2D(),
        *block(96),
        layers.MaxPooling2D(),
        *block(128),
        layers.GlobalAveragePooling2D(),
    ]


def compiled(stack: list[keras.Layer], shape: tuple[int, ...], rate: Any) -> keras.Model:
    """Compiles a classifier whose last layer gives logits."""
    model = keras.Sequential([keras.Input(shape), *stack])
    model.compile(
        keras.optimizers.Adam(rate),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    return model


@dataclass(frozen=True)
class Workload:
    name: str
    data: datasets.Split

    @classmethod
    def load(
        cls, options: argparse.Namespace, name: str, noise: str = "clean", seed: int = 0
    ) -> "Workload":
        source, size = SMALL.get(name, (name, None))
        if source in ("cifar", "features"):
            data = getattr(datasets, source)(
                options.data, "original" if noise == "clean" else noise
            )
        else:
            data = getattr(datasets, source)(options.data).with_noise(noise, seed)
        if options.tuning:
            order = np.random.default_rng(0).permutation(np.arange(size or 0, len(data.y)))
            held_out, rest = np.split(order, [len(order) // 5])
            data = data.tested_on(held_out).subset(slice(size) if size else np.sort(rest))
        return cls(name, data.subset(slice(size)))

    def subset(self, rows: np.ndarray | slice) -> "Workload":
        return replace(self, data=self.data.subset(rows))

    @property
    def batch_size(self) -> int:
        return SETTINGS[self.name][0]

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.data.y) / self.batch_size)

    def build_model(self, total_steps: int | None = None) -> keras.Model:
        """The rate decays to zero over `total_steps`, or is constant without them."""
        _, rate, widths = SETTINGS[self.name]
        stack = [layers.Dense(width, activation="relu") for width in widths]
        stack += [layers.Dropout(DROPOUT[self.name])] if self.name in DROPOUT else []
        schedule = total_steps and keras.optimizers.schedules.CosineDecay(rate, total_steps)
        return compiled(
            [*(stack or convolutional_layers()), layers.Dense(self.data.num_classes)],
            self.data.x.shape[1:],
            schedule or rate,
        )

    def fit_plain(self, epochs: int) -> keras.Model:
        model = self.build_model(epochs * self.steps_per_epoch)
        model.fit(self.data.x, self.data.y, self.batch_size, epochs, verbose=0)
        return model

    def fit_generalized(self, epochs: int) -> keras.Model:
        """Plain `fit` with Keras's own loss for noisy labels (Zhang and Sabuncu 2018)."""
        logits = self.build_model(epochs * self.steps_per_epoch)
        # The floor keeps its gradient finite: at a probability of 0, long runs end in NaN.
        model = keras.Sequential([logits, layers.Softmax(), layers.Rescaling(1, offset=1e-7)])
        model.compile(logits.optimizer, keras.losses.CategoricalGeneralizedCrossEntropy(q=0.7))
        model.fit(self.data.x, self.data.y, self.batch_size, epochs, verbose=0)
        return model

    def fit(
        self, epochs: int, policy: Any, seed: int, steps: int | None = None, **options: Any
    ) -> tuple[Any, Any]:
        """Returns the trained model and its curriculum, which takes the `options`."""
        data, options = (self.data.x, self.data.y), options | {"steps_per_epoch": steps}
        curriculum = kc.Curriculum(data, self.batch_size, policy, seed=seed, **options)
        model = self.build_model(epochs * curriculum.steps_per_epoch)
        model.fit(
            curriculum.dataset, epochs=epochs, shuffle=False, verbose=0, callbacks=[curriculum]
        )
        return model, curriculum

    def correct(self, model: keras.Model) -> np.ndarray:
        """Whether the model is right, for each test example."""
        logits = model.predict(self.data.x_test, batch_size=500, verbose=0)
        return logits.argmax(axis=1) == self.data.y_test
