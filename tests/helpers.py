"""Small models and data whose losses can be worked out by hand."""

import importlib
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import pytest
from scipy.special import log_softmax

import keras_curriculum as kc


class _NoTensorFlow:
    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        pytest.skip("needs TensorFlow", allow_module_level=True)


tf = importlib.import_module("tensorflow") if find_spec("tensorflow") else _NoTensorFlow()
ROOT = Path(__file__).parents[1]
needs_tf_data = pytest.mark.skipif(not find_spec("tensorflow"), reason="needs TensorFlow")
tensorflow_only = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="needs the TensorFlow backend"
)


def classification(size=103, features=5, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(size, features)).astype("float32"), rng.integers(classes, size=size)


def blobs(size=600, classes=4, wrong=0.0, seed=0):
    """Well-separated classes. Returns x, the given labels and the true ones."""
    rng = np.random.default_rng(seed)
    true = np.arange(size) % classes
    x = 3 * np.eye(classes)[true] + 0.6 * rng.normal(size=(size, classes))
    moved = (true + rng.integers(1, classes, size)) % classes
    return x.astype("float32"), np.where(rng.random(size) < wrong, moved, true), true


def simulated_logits(believed, classes, seed, strength=6):
    """What a model gives that believes in these classes."""
    logits = np.random.default_rng([seed, 1]).normal(size=(len(believed), classes))
    logits[np.arange(len(believed)), believed] += strength
    return logits


def linear_model(features=5, classes=3, rate=0.0, loss=None, activation=None, **options):
    """With the rate at 0 its weights stay, so every loss is known beforehand."""
    initializer = keras.initializers.RandomNormal(stddev=0.5, seed=1)
    dense = keras.layers.Dense(classes, activation, kernel_initializer=initializer)
    model = keras.Sequential([keras.Input((features,)), dense])
    loss = loss or keras.losses.SparseCategoricalCrossentropy(from_logits=activation is None)
    model.compile(keras.optimizers.SGD(rate), loss, **options)
    return model


def logits(model, x):
    kernel, bias = model.get_weights()[-2:]
    return np.asarray(x, "float64") @ kernel + bias


def cross_entropy(model, x, y):
    return -log_softmax(logits(model, x), axis=1)[np.arange(len(y)), y]


def fit(model, curriculum, epochs=1, callbacks=(), dataset=None, **options):
    dataset = curriculum.dataset if dataset is None else dataset
    callbacks = [*callbacks, curriculum]
    model.fit(dataset, epochs=epochs, shuffle=False, verbose=0, callbacks=callbacks, **options)
    return curriculum.dynamics


def record(model, data, batch_size=32, epochs=1, policy="shuffle", **options):
    return fit(model, kc.Curriculum(data, batch_size, policy, **options), epochs)


class Fixed(kc.policies.Policy):
    """Follows the plans that it is given, in turn."""

    def __init__(self, *plans):
        self.plans = plans

    def plan(self, context):
        return kc.policies.Plan(
            np.resize(self.plans[context.epoch % len(self.plans)], context.size)
        )


class Witness(keras.layers.Layer):
    """Notes the first feature of every row that it is trained on, apart from the recorder."""

    def __init__(self, capacity=2000):
        super().__init__()
        self.seen = self.add_weight(shape=(capacity,), initializer="zeros", trainable=False)
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)

    def call(self, x, training=False):
        if training:
            size = keras.ops.shape(x)[0]
            places = keras.ops.cast(self.count, "int32") + keras.ops.arange(size, dtype="int32")
            self.seen.assign(keras.ops.scatter_update(self.seen + 0, places[:, None], x[:, 0]))
            self.count.assign(self.count + keras.ops.cast(size, "float32"))
        return x

    def rows(self):
        return self.seen.numpy()[: int(self.count.numpy())].astype(int)


def witnessed_model(**options):
    """Its loss on `numbered` data is the square of the row number."""
    witness = Witness()
    dense = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), witness, dense])
    model.compile(keras.optimizers.SGD(0.0), "mse", **options)
    return model, witness


def numbered(size):
    return np.arange(size, dtype="float32")[:, None], np.zeros((size, 1), "float32")


def start_python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=cwd, env=environment, **pipes)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode == status, output[-4000:]
    return output


def run_python(*arguments, status=0, **options):
    return finish(start_python(*arguments, **options), status)
