"""Which task a model is taken to have."""

import functools

import keras
import numpy as np
import pytest
from keras import layers, losses, ops

import keras_curriculum as kc
from keras_curriculum.data.examples import Examples
from keras_curriculum.step.scorer import Scorer

pytestmark = pytest.mark.core
RNG = np.random.default_rng(0)
X, TOKENS = RNG.random((8, 3), "float32"), RNG.integers(1, 4, (8, 7))
Y, TAGS = np.arange(8) % 4, RNG.integers(2, size=(8, 4)).astype("float32")
SPARSE = losses.SparseCategoricalCrossentropy(from_logits=True)


def pulled_together(y, embedding):
    same = ops.cast(ops.equal(ops.reshape(y, (-1, 1)), ops.reshape(y, (1, -1))), "float32")
    return ops.mean(ops.square(ops.matmul(embedding, ops.transpose(embedding)) - same), axis=1)


def pinball(y, prediction):
    return ops.mean(ops.maximum(0.9 * (y - prediction), 0.1 * (prediction - y)), axis=-1)


def on_logits(y, z):
    return losses.binary_crossentropy(y, z, from_logits=True)


def unaligned(y, z):
    return ops.mean(z, axis=(1, 2)) - ops.mean(y, axis=1)


@pytest.mark.parametrize(
    ("x", "y", "units", "activation", "loss", "task"),
    [
        (
            X,
            Y,
            4,
            None,
            functools.partial(losses.sparse_categorical_crossentropy, from_logits=True),
            "classes",
        ),
        (X, 10 * Y, 4, None, pulled_together, "loss_only"),
        (X, X[:, :1], 1, None, pinball, "regression"),
        (X, X[:, :2], 2, "sigmoid", "mse", "regression"),
        (X, X, 3, None, "mse", "loss_only"),
        (X, TAGS, 4, "sigmoid", "binary_crossentropy", "multi_label"),
        (X, TAGS, 4, None, on_logits, "loss_only"),
        (X, X[::-1], 3, "sigmoid", "binary_crossentropy", "loss_only"),
        (TOKENS, TOKENS % 2, 4, None, SPARSE, "sequences"),
        (TOKENS, TOKENS % 2, 1, "sigmoid", "binary_crossentropy", "sequences"),
        (TOKENS[:, :-1], TOKENS[:, 1:], 4, None, SPARSE, "generated_text"),
        (TOKENS, TOKENS[:, :2], 4, "softmax", unaligned, "loss_only"),
    ],
)
def test_the_task_follows_from_the_head_and_what_its_loss_rewards(
    x, y, units, activation, loss, task
):
    embedding = [layers.Embedding(4, 2)] if x.dtype.kind == "i" else []
    model = keras.Sequential([*embedding, layers.Dense(units, activation)])
    if isinstance(loss, functools.partial):
        loss.__name__ = "partial"
    model.compile("sgd", loss)
    scorer = Scorer(model, Examples((x, y), 8))
    assert scorer.measurer.task.name == task
    assert np.isfinite(scorer.score()["loss"]).all()


@pytest.mark.skipif(keras.backend.backend() != "jax", reason="needs the JAX backend")
def test_nnx_is_refused_by_name(monkeypatch):
    from tests.helpers import linear_model, record

    model = linear_model(3, 4)
    monkeypatch.setattr(keras.config, "is_nnx_enabled", lambda: True)
    with pytest.raises(kc.RecordingError, match="NNX"):
        record(model, (X, Y))
