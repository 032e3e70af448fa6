"""Masks: which models have them, the worst region, and the verdicts."""

import keras
import numpy as np
import pytest
from keras import layers, losses
from numpy.testing import assert_allclose

import keras_curriculum as kc
from tests.helpers import record

pytestmark = pytest.mark.core
RNG = np.random.default_rng(0)
SIZE, HEIGHT, WIDTH = 40, 12, 16
TRUE = RNG.integers(3, size=(SIZE, 3, 4)).repeat(4, axis=1).repeat(4, axis=2)


def knowing_model(classes, activation, loss, shape=(HEIGHT, WIDTH)):
    """Its input is the true mask, one-hot, and it prefers the true class by a logit of 4."""
    dense = layers.Dense(classes if classes > 2 else 1, activation, use_bias=False)
    model = keras.Sequential([keras.Input((*shape, classes)), dense])
    model.set_weights([4 * np.eye(classes) if classes > 2 else np.array([[-4.0], [4.0]])])
    model.compile(keras.optimizers.SGD(0.0), loss)
    return model


def own_dice(y, chances):
    known = keras.ops.cast(y < 255, "float32")
    return 1 - 2 * keras.ops.sum(known * y * chances) / keras.ops.sum(known * (y + chances))


@pytest.mark.parametrize(
    ("classes", "activation", "loss", "form"),
    [
        (3, None, losses.SparseCategoricalCrossentropy(True, ignore_class=255), "void"),
        (3, "softmax", "categorical_crossentropy", "one-hot"),
        (3, "softmax", losses.Dice(), "one-hot"),
        (2, "sigmoid", "binary_crossentropy", "plain"),
        (2, "sigmoid", losses.Dice(axis=(1, 2, 3)), "plain"),
        (2, "sigmoid", own_dice, "void"),
    ],
)
def test_the_worst_region_is_found_with_its_two_classes(classes, activation, loss, form):
    true = TRUE % classes
    true[7, 4:8, 8:12], true[7, 0, 0] = 1, 0
    y = true.copy()
    y[7, 4:8, 8:12], y[7, 0, 0] = 0, 1
    if form == "void":
        y[:, 9:] = 255
    y = np.eye(classes)[y] if form == "one-hot" else y[..., None]
    x = np.eye(classes, dtype="float32")[true]
    dynamics = record(knowing_model(classes, activation, loss), (x, y.astype("float32")), 16, 2)
    assert dynamics.task.name == "masks"
    expected = np.zeros((SIZE, 3))
    expected[7, :2] = np.array([16, 1]) * 4 / (HEIGHT * WIDTH)
    assert_allclose(dynamics.values("excess", 0), expected, atol=1e-5)
    issues = dynamics.label_issues()
    top = issues.iloc[0]
    assert issues.index[issues["is_issue"]].tolist() == [7]
    assert (top["given_label"], top["suggested_label"]) == (0, 1)
    assert 4 <= top["row"] < 8 and 8 <= top["column"] < 12


def test_a_pair_that_the_model_always_confuses_counts_less():
    true = np.zeros((SIZE, HEIGHT, WIDTH), int)
    y = true.copy()
    y[:, :3] = 1  # In every image.
    y[3, :4], y[5, 8:10] = 1, 2
    model = knowing_model(3, None, losses.SparseCategoricalCrossentropy(True), (None, None))
    dynamics = record(model, (np.eye(3, dtype="float32")[true], y), 20, 2)
    top = dynamics.label_issues().iloc[0]
    assert (top.name, top["given_label"]) == (5, 2)


def test_an_autoencoder_of_images_has_no_masks():
    model = keras.Sequential([keras.Input((4, 4, 1)), layers.Dense(1, "sigmoid")])
    model.compile("sgd", "binary_crossentropy")
    x = RNG.random((8, 4, 4, 1), "float32")
    for data in ((x + 0.1, x), (x.round(), x.round())):
        assert kc.audit(model, data, verbose=0).task.name == "loss_only"


def test_auto_estimates_how_many_masks_are_inverted():
    y = (TRUE % 2)[..., None].astype("float32")
    x, y[:10] = np.eye(2, dtype="float32")[TRUE % 2], 1 - y[:10]
    dynamics = record(knowing_model(2, "sigmoid", "binary_crossentropy"), (x, y), 20, 3, "auto")
    assert dynamics.label_issues()["is_issue"].sort_index().tolist() == [True] * 10 + [False] * 30
    assert_allclose(dynamics.logs["estimated_noise"].iloc[-1], 0.25, atol=0.03)
