"""The models and training settings that all benchmarks share."""

import argparse
import math
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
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
}


def flip(x: tf.Tensor, y: tf.Tensor, training: bool = True) -> tuple[tf.Tensor, tf.Tensor]:
    if not training:
        return x, y
    flipped = tf.random.uniform([tf.shape(x)[0], 1, 1, 1]) < 0.5
    return tf.where(flipped, tf.reverse(x, [2]), x), y


class FusedBatchNormalization(layers.BatchNormalization):
    """The same arithmetic in one TensorFlow kernel."""

    def call(self, x: tf.Tensor, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        moving = (self.moving_mean, self.moving_variance)
        weights = [
            weight.value for weight in (self.gamma, self.beta, *(() if training else moving))
        ]
        y, *moments = tf.compat.v1.nn.fused_batch_norm(
            x, *weights, epsilon=self.epsilon, is_training=bool(training)
        )
        for average, moment in zip(moving if training else (), moments, strict=False):
            average.assign(self.momentum * average + (1 - self.momentum) * moment)
        return y


def convolutional_layers(fast: bool) -> list[keras.Layer]:
    """`fast` halves the time on a processor with bfloat16 instructions."""
    normalization = FusedBatchNormalization if fast else layers.BatchNormalization
    dtype = "mixed_bfloat16" if fast else None

    def block(filters: int, size: int = 3, strides: int = 1) -> list[keras.Layer]:
        return [
            layers.Conv2D(filters, size, strides, padding="same", use_bias=False, dtype=dtype),
            normalization(momentum=0.9, dtype=dtype),
            layers.ReLU(dtype=dtype),
        ]

    return [
        *block(32, size=2, strides=2),
        *block(48),
        layers.MaxPooling2D(dtype=dtype),
        *block(96),
        layers.MaxPooling2D(dtype=dtype),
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


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Spares a baseline the waits for tf.data's tuner, which our own pipeline is spared."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


@dataclass(frozen=True)
class Workload:
    name: str
    data: datasets.Split
    fast: bool = False

    @classmethod
    def load(
        cls, options: argparse.Namespace, name: str, noise: str = "clean", seed: int = 0
    ) -> "Workload":
        if name in ("cifar", "features"):
            labels = "original" if noise == "clean" else noise
            return cls(name, getattr(datasets, name)(options.data, labels), options.fast)
        return cls(name, getattr(datasets, name)(options.data).with_noise(noise, seed))

    def subset(self, rows: np.ndarray | slice) -> "Workload":
        return replace(self, data=self.data.subset(rows))

    @property
    def batch_size(self) -> int:
        return SETTINGS[self.name][0]

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.data.y) / self.batch_size)

    @property
    def augment(self) -> Any:
        return flip if self.name == "cifar" else None

    def build_model(self, total_steps: int | None = None) -> keras.Model:
        """The rate decays to zero over `total_steps`, or is constant without them."""
        _, rate, widths = SETTINGS[self.name]
        stack = [layers.Dense(width, activation="relu") for width in widths]
        schedule = total_steps and keras.optimizers.schedules.CosineDecay(rate, total_steps)
        return compiled(
            [*(stack or convolutional_layers(self.fast)), layers.Dense(self.data.num_classes)],
            self.data.x.shape[1:],
            schedule or rate,
        )

    def plain_dataset(self, batch_size: int = 0) -> tf.data.Dataset:
        """A good tf.data pipeline: shuffles row numbers and gathers whole batches."""
        x, y = tf.constant(self.data.x), tf.constant(self.data.y)
        rows = tf.data.Dataset.range(len(y)).shuffle(len(y)).batch(batch_size or self.batch_size)
        dataset = rows.map(lambda batch: (tf.gather(x, batch), tf.gather(y, batch)))
        return untuned((dataset.map(self.augment) if self.augment else dataset).prefetch(2))

    def fit_plain(self, epochs: int) -> keras.Model:
        model = self.build_model(epochs * self.steps_per_epoch)
        model.fit(self.plain_dataset(), epochs=epochs, shuffle=False, verbose=0)
        return model

    def fit_generalized(self, epochs: int) -> keras.Model:
        """Plain `fit` with Keras's own loss for noisy labels (Zhang and Sabuncu 2018)."""
        logits = self.build_model(epochs * self.steps_per_epoch)
        model = keras.Sequential([logits, layers.Softmax()])
        model.compile(logits.optimizer, keras.losses.CategoricalGeneralizedCrossEntropy(q=0.7))
        model.fit(self.plain_dataset(), epochs=epochs, shuffle=False, verbose=0)
        return model

    def fit(self, epochs: int, policy: Any, seed: int, steps: int | None = None) -> tuple[Any, Any]:
        """Returns the trained model and its curriculum."""
        data = (self.data.x, self.data.y)
        curriculum = kc.Curriculum(
            data,
            self.batch_size,
            policy,
            batch_transform=self.augment,
            steps_per_epoch=steps,
            seed=seed,
        )
        model = self.build_model(epochs * curriculum.steps_per_epoch)
        model.fit(
            curriculum.dataset, epochs=epochs, shuffle=False, verbose=0, callbacks=[curriculum]
        )
        return model, curriculum

    def correct(self, model: keras.Model) -> np.ndarray:
        """Whether the model is right, for each test example."""
        logits = model.predict(self.data.x_test, batch_size=500, verbose=0)
        return logits.argmax(axis=1) == self.data.y_test
