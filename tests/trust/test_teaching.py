"""`Auto` trains the unreviewed rows on what a review implies, and only on what it does imply."""

import keras
import numpy as np
import pandas as pd
import pytest

import keras_curriculum as kc
from tests.helpers import fit

SIZE = 3000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(2 * SIZE, 6)).astype("float32")
TRUE = X[:, :3].argmax(axis=1)
# The labellers favour class 1, and a model learns that habit from them.
GIVEN = (X[:, :3] + [0, 1, 0] + 0.3 * RNG.normal(size=(2 * SIZE, 3))).argmax(axis=1)[:SIZE]


def decided(rows, given=GIVEN):
    words = np.where(given[rows] == TRUE[rows], "keep", "relabel")
    return pd.DataFrame({"decision": words, "label": TRUE[rows]}, rows)


def train(policy, decisions=None, epochs=6, given=GIVEN, loss="sparse_categorical_crossentropy"):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(3, "softmax")])
    model.compile(keras.optimizers.Adam(5e-3), loss)
    curriculum = kc.Curriculum((X[:SIZE], given), 32, policy, decisions=decisions)
    dynamics = fit(model, curriculum, epochs)
    return dynamics, np.mean(model.predict(X[SIZE:], 512, verbose=0).argmax(1) == TRUE[SIZE:])


@pytest.fixture(scope="module")
def first():
    return train("shuffle")[0]


@pytest.mark.core
def test_a_short_review_corrects_a_habit_in_all_the_data(first):
    decisions = decided(first.label_issues().index[:40].union(first.spot_check().ids))
    (dynamics, taught), (_, corrected) = train("auto", decisions), train("shuffle", decisions)
    assert corrected < 0.8 and taught > corrected + 0.08
    wrong = np.mean(TRUE[:SIZE] != GIVEN)
    assert dynamics.epochs[-1].logs["estimated_noise"] == pytest.approx(wrong, abs=0.08)
    assert (dynamics.labels[decisions.index] == decisions["label"]).all()


def test_suspects_alone_do_not_speak_for_the_rest(first):
    decisions = decided(first.label_issues().index[:60])
    assert not any(epoch.logs["retargeted"] for epoch in train("auto", decisions)[0].epochs)


def test_a_review_of_scattered_mistakes_teaches_nothing_that_the_run_does_not_show():
    given = np.where(np.arange(SIZE) % 10 == 0, (TRUE[:SIZE] + 1) % 3, TRUE[:SIZE])
    dynamics, _ = train("auto", decided(np.arange(300), given), given=given)
    assert not any(epoch.logs["retargeted"] for epoch in dynamics.epochs)


@pytest.mark.parametrize("epochs, epoch, is_undone", [(1, 0, False), (2, 0, True), (9, 4, False)])
def test_the_later_half_of_any_run_trains_on_the_corrections(epochs, epoch, is_undone):
    curriculum = kc.Curriculum((X[:SIZE], GIVEN), 32, "auto", decisions=decided(np.arange(100)))
    context = kc.policies.Context(curriculum.dynamics, epoch, epochs, read_labels=lambda: GIVEN)
    assert (kc.policies.Auto().plan(context).targets is not None) == is_undone


def test_a_loss_that_takes_no_targets_is_not_said_to_be_taught():
    def own_loss(y, p):
        return keras.losses.sparse_categorical_crossentropy(y, p)

    dynamics, _ = train("auto", decided(np.arange(200)), epochs=3, loss=own_loss)
    assert not any(epoch.logs["retargeted"] for epoch in dynamics.epochs)
    assert dynamics.history("weight").max() < 5
