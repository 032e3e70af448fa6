"""Verdicts rest on the predictions and the positions that the loss used, and on nothing else."""

import itertools
import os

import keras
import numpy as np
import pytest
from keras import layers, losses, ops
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import keras_curriculum as kc
from tests.helpers import classification, cross_entropy, linear_model, logits, record

pytestmark = pytest.mark.core
SIZE, WIDTH, CLASSES, SKIPPED = 12, 4, 4, 0
KINDS = ("classes", "sequences", "multi_label", "regression")
WAYS = ("in the loss", "in a loss for the batch", "in compute_loss", "by weights")
CASES = list(itertools.product(KINDS, WAYS)) * int(os.environ.get("THIRD_LAW_ROUNDS", 1))


def by_position(kind, y, output):
    if kind == "regression":
        return ops.square(y - output)
    if kind == "multi_label":
        return losses.binary_crossentropy(ops.minimum(y, 1)[..., None], output[..., None])
    return losses.sparse_categorical_crossentropy(y, output)


class Unreduced(losses.Loss):
    def __init__(self, kind):
        super().__init__(reduction=None)
        self.kind = kind

    def call(self, y, output):
        return by_position(self.kind, y, output)


class Distracted(keras.Model):
    """Calls itself again, on other rows."""

    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        other = ops.mean(self(ops.flip(x, 0) * 3))
        return self.own_loss(x, y, y_pred, sample_weight) + 0 * other

    def own_loss(self, *arguments):
        return super().compute_loss(*arguments)


class Skipping(Distracted):
    def own_loss(self, x, y, y_pred, sample_weight):
        return ops.mean(self.loss(y, y_pred) * ops.cast(self.is_used(y), "float32"))


def make_case(kind, way, rng):
    """A model that does not learn, its data, and the positions that its loss uses."""
    shape = (SIZE,) if kind == "classes" else (SIZE, WIDTH)
    x = rng.normal(size=(SIZE, WIDTH, 3) if kind == "sequences" else (SIZE, 3)).astype("float32")
    used = rng.random((SIZE, 1) if way == "by weights" and kind in KINDS[2:] else shape) < 0.7
    used[:2] = np.array([True, False]).reshape(2, *[1] * (used.ndim - 1))
    weights, used = used.astype("float32"), np.broadcast_to(used, shape)
    if kind == "regression":
        y = np.where(used, 2 + rng.random(shape), SKIPPED)
    elif kind == "multi_label":
        y = np.where(used, rng.integers(2, size=shape), 1 if way == "by weights" else 2)
    else:
        y = np.where(used, rng.integers(1, CLASSES, shape), SKIPPED)

    def is_used(y):
        return y < 2 if kind == "multi_label" else y > SKIPPED

    def masked(y, output):
        y = ops.reshape(y, (-1,)) if kind == "classes" else y
        mask = ops.cast(is_used(y), "float32")
        values = by_position(kind, y, output) * mask
        if way == "in the loss":
            return values if kind in KINDS[:2] else ops.mean(values, axis=-1)
        return ops.sum(values) / ops.maximum(ops.sum(mask), 1.0)

    inputs = keras.Input(x.shape[1:])
    activation = {"regression": None, "multi_label": "sigmoid"}.get(kind, "softmax")
    model_class = Skipping if way == "in compute_loss" else rng.choice([keras.Model, Distracted])
    model = model_class(inputs, layers.Dense(CLASSES, activation)(inputs))
    model.is_used = is_used
    builtin = {"regression": "mse", "multi_label": "binary_crossentropy"}
    loss = {
        "in compute_loss": Unreduced(kind),
        "by weights": builtin.get(kind, "sparse_categorical_crossentropy"),
    }.get(way, masked)
    model.compile(keras.optimizers.SGD(0.0), loss)
    data = x, y.astype("float32"), weights.reshape(SIZE) if weights.size == SIZE else weights
    return model, data if way == "by weights" else data[:2], used


def expected_fields(kind, scores, y, used):
    """By hand, one example at a time: the value of the position that stands out most."""
    for row_scores, labels, is_used in zip(scores, y, used, strict=True):
        if kind == "regression":
            yield set(labels[is_used].round(4))
        elif kind == "multi_label":
            yield min(np.where(labels == 1, row_scores, -row_scores)[is_used], default=np.nan)
        else:
            steps = zip(np.atleast_2d(row_scores), np.ravel(labels).astype(int), strict=True)
            margins = np.array([z[label] - np.delete(z, label).max() for z, label in steps])
            yield min(margins[np.ravel(is_used)], default=np.nan)


@pytest.mark.parametrize("seed", range(len(CASES)), ids=lambda n: f"{n} {' '.join(CASES[n])}")
def test_the_record_holds_only_what_the_loss_used(seed):
    rng, (kind, way) = np.random.default_rng(seed), CASES[seed]
    model, data, used = make_case(kind, way, rng)
    if rng.random() < 0.5:
        dynamics = record(model, data, 6)
    else:
        recorder = kc.LossRecorder(data, inference=bool(rng.random() < 0.4))
        fitted = dict(zip(("x", "y", "sample_weight"), data, strict=False))
        model.fit(**fitted, batch_size=6, verbose=0, callbacks=[recorder])
        dynamics = recorder.dynamics
    assert dynamics.task.name == kind
    expected = list(expected_fields(kind, logits(model, data[0]), data[1], used))
    if kind == "regression":
        for target, allowed in zip(dynamics.values("target", 0), expected, strict=True):
            assert target.round(4) in allowed if allowed else np.isnan(target)
    else:
        assert_allclose(dynamics.values("margin", 0), expected, atol=1e-4)
    is_skipped = ~used.reshape(SIZE, -1).any(axis=1)
    assert_array_equal(dynamics.label_issues()["score"].sort_index().isna(), is_skipped)


X, Y = classification(20)


def functional(model_class, loss=None, activation="softmax", **options):
    inputs = keras.Input((5,))
    model = model_class(inputs, layers.Dense(3, activation, **options)(inputs))
    model.compile(keras.optimizers.SGD(0.0), loss)
    return model


def test_predictions_that_compute_loss_changes_are_read_as_the_loss_gets_them():
    class Tempered(keras.Model):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            return super().compute_loss(x, y, y_pred / 4, sample_weight) + ops.var(x)

    model = functional(Tempered, linear_model().loss, None)
    margins = list(expected_fields("classes", logits(model, X) / 4, Y, np.ones(20, bool)))
    assert_allclose(record(model, (X, Y), 8).values("margin", 0), margins, atol=1e-5)


@pytest.mark.parametrize(
    "by_error",
    [
        lambda error: ops.minimum(ops.square(error), 1.0),
        lambda error: ops.relu(ops.abs(error) - 0.5),
    ],
    ids=["gives up on large errors", "forgives small ones"],
)
def test_a_flat_part_of_the_loss_is_not_taken_for_a_skipped_target(by_error):
    model = linear_model(5, 1, loss=lambda y, output: ops.mean(by_error(y - output), -1))
    y = np.append(X[:19, :1], [[40]], axis=0).astype("float32")
    assert_array_equal(record(model, (X, y)).values("target", 0), y[:, 0])


class Penalizing(layers.Layer):
    def call(self, x):
        self.add_loss(ops.mean(ops.square(x)))
        return x


def test_a_compute_loss_may_read_the_model_s_losses():
    class Own(keras.Model):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            added, decay = self.losses
            fit = ops.mean(losses.sparse_categorical_crossentropy(y, y_pred))
            return fit + added + ops.sum(ops.stack([decay]))

    inputs = keras.Input((5,))
    model = Own(inputs, layers.Dense(3, "softmax", kernel_regularizer="l2")(Penalizing()(inputs)))
    model.compile(keras.optimizers.SGD(0.0))
    assert_allclose(record(model, (X, Y), 8).loss[0], cross_entropy(model, X, Y), rtol=1e-4)
    assert_allclose(kc.teacher_scores(model, (X, Y)), cross_entropy(model, X, Y), rtol=1e-4)


def test_dice_over_the_whole_batch_is_recorded_for_each_example_alone():
    x, y = X.reshape(5, 2, 2, 5), (Y.reshape(5, 2, 2, 1) > 0).astype("float32")
    model = keras.Sequential([keras.Input((2, 2, 5)), layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(0.0), losses.Dice())
    p, axes = expit(logits(model, x)), (1, 2, 3)
    expected = 1 - 2 * (p * y).sum(axes) / (p.sum(axes) + y.sum(axes))
    assert_allclose(record(model, (x, y), 3).loss[0], expected, atol=1e-5)
