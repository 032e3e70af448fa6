"""A plan's `smoothing` trains on soft targets, and leaves the record as it was."""

import keras
import numpy as np
import pytest
from keras import losses
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

import keras_curriculum as kc
from tests.helpers import classification, linear_model, logits, record

TABLES = {
    2: np.array([[0.9, 0.1], [0.3, 0.7]]),
    3: np.array([[0.6, 0.4, 0.0], [0.1, 0.8, 0.1], [0.0, 0.0, 1.0]]),
}


class Smoothed(kc.policies.Shuffle):
    def __init__(self, *tables):
        self.tables = tables

    def plan(self, context):
        return kc.policies.Plan(np.arange(context.size), smoothing=self.tables[context.epoch])


@pytest.mark.core
@pytest.mark.parametrize(
    "units, activation, loss",
    [
        (3, None, losses.SparseCategoricalCrossentropy(from_logits=True)),
        (3, "softmax", "categorical_crossentropy"),
        (1, None, losses.BinaryCrossentropy(from_logits=True)),
        (1, "sigmoid", "binary_crossentropy"),
    ],
)
def test_each_step_follows_the_gradient_of_its_epoch_s_targets(units, activation, loss):
    classes = max(units, 2)
    x, y = classification(20, classes=classes)
    tables = [None, TABLES[classes], None]
    model = linear_model(5, units, 0.5, loss, activation)
    weights = np.array([1.0, 2.0, 1.0])[y]
    expected, kernel, bias = [], *model.get_weights()
    for table in tables:
        scores = np.pad(x @ kernel + bias, [(0, 0), (classes - units, 0)])
        expected.append(-log_softmax(scores, axis=1)[np.arange(20), y])
        targets = (np.eye(classes) if table is None else table)[y]
        slope = ((softmax(scores, axis=1) - targets) * weights[:, None])[:, -units:] / 20
        kernel, bias = kernel - 0.5 * x.T @ slope, bias - 0.5 * slope.sum(axis=0)

    given = np.eye(3)[y] if loss == "categorical_crossentropy" else y
    dynamics = record(model, (x, given), 20, 3, Smoothed(*tables), class_weight={1: 2})
    assert_allclose(logits(model, x), x @ kernel + bias, atol=1e-4)
    assert_allclose(dynamics.loss, expected, atol=1e-4)
    assert_array_equal(dynamics.labels, y)


def test_only_the_judged_output_is_smoothed():
    x, y = classification(20)

    def trained(table):
        keras.utils.set_random_seed(0)
        inputs = keras.Input((5,))
        heads = {"kind": keras.layers.Dense(3, "softmax"), "size": keras.layers.Dense(1)}
        model = keras.Model(inputs, {name: head(inputs) for name, head in heads.items()})
        model.compile("sgd", {"kind": "sparse_categorical_crossentropy", "size": "mse"})
        record(model, (x, {"kind": y, "size": x[:, :1]}), 20, 1, Smoothed(table))
        return {name: head.get_weights()[0] for name, head in heads.items()}

    plain, smoothed = trained(None), trained(TABLES[3])
    assert_allclose(smoothed["size"], plain["size"], atol=1e-6)
    assert not np.allclose(smoothed["kind"], plain["kind"], atol=1e-4)


def test_another_loss_trains_on_the_given_labels():
    x, y = classification(20)
    plain, model = (linear_model(rate=0.5, loss="categorical_hinge") for _ in range(2))
    plain.fit(x, np.eye(3)[y], batch_size=20, verbose=0)
    record(model, (x, np.eye(3)[y]), 20, 1, Smoothed(TABLES[3]))
    assert_allclose(logits(model, x), logits(plain, x), atol=1e-5)


def test_a_table_that_holds_no_probabilities_is_refused():
    with pytest.raises(ValueError, match="rows of probabilities"):
        record(linear_model(), classification(20), 20, 1, Smoothed(np.ones((3, 3))))
