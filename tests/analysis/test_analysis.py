"""Holdout losses, model scores, comparisons and batch effects."""

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import keras_curriculum as kc
from keras_curriculum.analysis.comparison import Comparison
from tests.helpers import Fixed, blobs, classification, cross_entropy, linear_model, logits

X, Y, TRUE = blobs(200, wrong=0.15)
VALIDATION = blobs(100, seed=1)[:2]


def build_model():
    return linear_model(4, 4, rate=0.3, metrics=["accuracy"])


@pytest.mark.parametrize("holdout", [None, blobs(100, seed=2)[:2]])
def test_holdout_losses_single_out_wrong_labels_and_can_be_reused(holdout, tmp_path, capsys):
    ids = [f"{n:03d}" for n in range(200)]
    losses = kc.holdout_losses(build_model, (X, Y), holdout, epochs=4, batch_size=10, ids=ids)
    assert losses[Y != TRUE].min() > losses[Y == TRUE].quantile(0.95)
    assert "held-out loss" in capsys.readouterr().out
    kc.save_scores(losses, tmp_path / "losses.npz")
    pd.testing.assert_series_equal(
        kc.load_scores(tmp_path / "losses.npz"), losses, check_dtype=False
    )


def test_a_holdout_model_never_trains_on_what_it_scores():
    # Each example has a feature of its own, so a model that has seen it fits its label.
    x, y = np.eye(40, dtype="float32"), np.arange(40) % 2

    def memorizer():
        model = linear_model(40, 2, rate=5.0)
        model.set_weights([np.zeros((40, 2)), np.zeros(2)])
        model.layers[0].bias.trainable = False
        return model

    assert_allclose(kc.holdout_losses(memorizer, (x, y), epochs=3, verbose=0), np.log(2), rtol=1e-5)
    scores = kc.c_scores(memorizer, (x, y), folds=3, repeats=1, epochs=1, verbose=0)
    assert_allclose(scores, np.log(2), rtol=1e-5)


def test_the_holdout_model_is_taken_at_its_best_epoch():
    opposite = (X, (TRUE + 1) % 4)  # Every epoch on these makes the model worse on the true labels.
    first, fifth = (
        kc.holdout_losses(build_model, (X, TRUE), opposite, epochs=n, verbose=0) for n in (1, 5)
    )
    assert_allclose(first, fifth)


@pytest.mark.core
def test_teacher_and_gradient_scores_match_their_formulas():
    (x, y), model = classification(20), linear_model()
    assert_allclose(kc.teacher_scores(model, (x, y)), cross_entropy(model, x, y), atol=1e-5)
    error = np.linalg.norm(softmax(logits(model, x), axis=1) - np.eye(3)[y], axis=1)
    expected = error * np.sqrt(1 + np.sum(x**2, axis=1))
    assert_allclose(kc.grand_scores(model, (x, y), batch_size=8), expected, rtol=1e-4)


@pytest.mark.core
def test_batch_effects_match_a_step_by_hand():
    (x, y), model = classification(30), linear_model(rate=0.5)
    effects = kc.batch_effects(model, (x, y), 10)
    batches, (kernel, bias) = effects.attrs["batches"], model.get_weights()
    for i, rows in enumerate(batches):
        error = (softmax(logits(model, x[rows]), axis=1) - np.eye(3)[y[rows]]) / 10
        stepped = linear_model()
        stepped.set_weights([kernel - 0.5 * x[rows].T @ error, bias - 0.5 * error.sum(axis=0)])
        change = cross_entropy(stepped, x, y) - cross_entropy(model, x, y)
        assert_allclose(effects.loc[i], [change[other].mean() for other in batches], atol=1e-5)


@pytest.mark.core
def test_batch_effects_leave_model_and_optimizer_as_they_were():
    stack = [keras.layers.BatchNormalization(), keras.layers.Dropout(0.5), keras.layers.Dense(4)]
    model = keras.Sequential([keras.Input((4,)), *stack])
    model.compile("adam", linear_model().loss)
    model.fit(X, Y, verbose=0)
    variables = [*model.variables, *model.optimizer.variables]
    before = [np.array(variable.numpy()) for variable in variables]
    assert kc.batch_effects(model, (X, Y), num_batches=3).shape == (3, 3)
    for variable, value in zip(variables, before, strict=True):
        assert_array_equal(variable.numpy(), value)


def test_compare_tells_equal_from_worse_at_equal_budgets():
    budgets = []

    def scheduled(total_steps):
        budgets.append(total_steps)
        return build_model()

    policies = {
        "twin": kc.policies.Shuffle(),
        "one class": Fixed(np.flatnonzero(Y == 0)),
        "rho": lambda seed: kc.policies.RhoLoss(np.zeros(200), keep=0.5),
    }
    result = kc.compare(scheduled, (X, Y), policies, VALIDATION, epochs=2, batch_size=20, verbose=0)
    table = result.table
    assert table["verdict"].tolist()[:3] == ["control", "no clear difference", "worse"]
    assert table.loc["twin", "gain"] == 0
    assert set(budgets) == set(table["steps"]) == {20}
    assert table["examples"].tolist() == [400, 400, 400, 1200]
    assert (
        table.loc["one class", "worst_class_accuracy"]
        < 0.5
        < table.loc["twin", "worst_class_accuracy"]
    )
    assert "no clear difference" in str(result)
    assert len(result.plot().lines) == 4


def test_an_interrupted_comparison_keeps_its_finished_runs(tmp_path):
    calls = []

    def flaky(seed):
        calls.append(seed)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return kc.policies.InfoBatch()

    options = {"seeds": 2, "save_dir": tmp_path, "verbose": 0}
    with pytest.raises(KeyboardInterrupt):
        kc.compare(build_model, (X, Y), [flaky], VALIDATION, epochs=1, **options)
    result = kc.compare(build_model, (X, Y), [flaky], VALIDATION, epochs=1, **options)
    assert calls == [0, 1, 1] and len(result.runs) == 4
    with pytest.raises(kc.StorageError, match="another model, data, budget"):
        kc.compare(build_model, (X, Y), [flaky], VALIDATION, epochs=2, **options)


def losses_compared(control, other):
    points = [
        {"policy": name, "seed": seed, "epoch": epoch, "steps": 5 * (epoch + 1), "value": value}
        for name, values in {"shuffle": control, "other": other}.items()
        for seed, final in enumerate(values)
        for epoch, value in enumerate([final + 1, final])
    ]
    curves = pd.DataFrame(points).assign(seconds=1.0, examples=1, worst_class_accuracy=0.5)
    return Comparison(curves, "loss", higher_is_better=False).table.loc["other"]


def test_statistics_against_a_hand_calculation():
    # Gains of 1, 2 and 3 have a standard error of 1 / sqrt(3), and t(0.975, 2) is 4.3027.
    other = losses_compared([10, 20, 30], [9, 18, 27])
    assert_allclose([other["gain"], other["gain_interval"]], [2, 4.3027 / np.sqrt(3)], rtol=1e-4)
    assert other["verdict"] == "no clear difference" and other["steps_to_control_best"] == 5


@pytest.mark.parametrize(
    ("control", "other", "expected"),
    [
        ([10, 20, 30], [8, 17.9, 27.8], "better"),
        ([10, 20, 30], [12, 22.1, 32.2], "worse"),
        ([10], [5], "no clear difference"),
        ([10, 20], [9, 19], "no clear difference"),  # A tie of two gains proves nothing.
        ([10, 10], [5, 5], "better"),
    ],
)
def test_verdicts(control, other, expected):
    assert losses_compared(control, other)["verdict"] == expected
