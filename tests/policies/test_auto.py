"""`Auto` leaves out wrong labels and only those, and dwells on what is not learned."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum.policies.base import checked_plan
from keras_curriculum.policies.drawing import draw_at_rates
from tests.helpers import blobs, fit, linear_model, record, simulated_logits


def plan_after(logits, labels, epochs=6, **options):
    context = kc.policies.Context(kc.Dynamics.from_logits(logits, labels), len(logits), epochs)
    return checked_plan(kc.policies.Auto(**options), context)


@given(st.lists(st.floats(0, 9), min_size=1, max_size=30).filter(any), st.integers(1, 200))
def test_each_count_is_within_one_of_its_expectation(rates, size):
    rates = np.array(rates)
    rows = draw_at_rates(rates, size, np.random.default_rng(size))
    counts = np.bincount(rows, minlength=len(rates))
    assert len(rows) == size and not counts[rates == 0].any()
    assert np.abs(counts - rates / rates.sum() * size).max() <= 1


def test_need_sets_counts_and_weights():
    # Errors 0 and 0.47, plus 0.03: their mean is 0.265, so 0.25 + 0.75 e / 0.265 gives these.
    easy, hard = 0.334906, 1.665094
    logits = np.repeat([[30, 0], [np.log(0.53 / 0.47), 0]], 1000, axis=0)
    plan = plan_after([logits], np.zeros(2000, int))
    is_hard = plan.rows >= 1000
    assert_allclose(is_hard.mean(), hard / 2, atol=0.01)
    assert_allclose(
        plan.weights[~is_hard][0] / plan.weights[is_hard][0], (hard / easy) ** 0.5, 1e-4
    )
    assert_allclose(plan.weights.mean(), 1, 1e-5)
    assert plan.logs == {"estimated_noise": 0, "left_out": 0}


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_it_leaves_out_what_label_issues_flags(classes):
    _, y, true = blobs(6000, classes, wrong=0.2)
    logits = [simulated_logits(true, classes, seed, strength=9) for seed in range(2)]
    plan = plan_after(logits, y)
    issues = kc.Dynamics.from_logits(logits, y).label_issues()
    assert_array_equal(plan.rescore, np.sort(issues.index[issues["is_issue"]]))
    assert not np.isin(plan.rows, plan.rescore).any()
    assert (y != true)[plan.rows].mean() < 0.03
    assert_allclose(list(plan.logs.values()), 0.2, atol=0.03)
    assert len(plan_after(logits, y, leave_out=False).rescore or []) == 0


@pytest.mark.parametrize("epochs", [2, 7, 8])
def test_a_narrow_verdict_counts_in_full_only_after_eight_epochs(epochs):
    _, y, true = blobs(6000, 10, wrong=0.3)
    logits = [simulated_logits(true, 10, 0, strength=2.5)] * epochs
    plan = plan_after(logits, y, epochs=2 * epochs)
    issues = kc.Dynamics.from_logits(logits, y).label_issues()
    flagged, contradicted = issues["is_issue"].sum(), (logits[0].argmax(axis=1) != y).sum()
    assert flagged < 0.8 * contradicted
    expected = flagged if epochs == 8 else flagged**2 / contradicted
    assert len(plan.rescore) == pytest.approx(expected, abs=1)
    assert_array_equal(plan.rescore, np.sort(issues.index[: len(plan.rescore)]))


def test_a_weak_model_s_errors_are_not_taken_for_noise():
    true = np.arange(5000) % 10
    logits = [simulated_logits(true, 10, seed, strength=1.5) for seed in range(4)]
    assert (logits[-1].argmax(axis=1) != true).mean() > 0.4
    assert plan_after(logits, true).logs["left_out"] == 0


def test_classes_keep_their_shares():
    true = np.arange(4000) % 4
    y = np.where((true > 0) & (np.arange(4000) % 5 == 0), 0, true)  # 1,600 zeros, 800 of the rest.
    plan = plan_after([simulated_logits(true, 4, n) for n in range(2)], y, focus=False)
    assert plan.logs["left_out"] == pytest.approx(0.15, abs=0.01)
    assert_allclose(np.bincount(y[plan.rows]), [1600, 800, 800, 800], rtol=0.03)


@pytest.mark.core
def test_wrong_labels_are_left_out_scored_and_never_altered():
    x, y, true = blobs(400, wrong=0.3)
    given_labels, planted, model = y.copy(), (y != true).mean(), linear_model(4, 4, rate=0.3)
    dynamics = fit(model, kc.Curriculum((x, y), 20, "auto"), epochs=6)
    assert (dynamics.counts[:2] == 1).all()
    assert (dynamics.counts[-1][y != true] == 0).mean() > 0.95
    assert dynamics.from_inference[-1][y != true].mean() > 0.95
    assert model.history.history["estimated_noise"][-1] == pytest.approx(planted, abs=0.03)
    assert model.history.history["left_out"][-1] == pytest.approx(planted, abs=0.02)
    assert_array_equal(y, given_labels)
    assert_array_equal(dynamics.labels, given_labels)


def test_it_keeps_a_long_run_from_memorizing():
    x, y, true = blobs(1300, classes=10, wrong=0.3)
    x = np.hstack([x, np.random.default_rng(1).normal(size=(1300, 30)).astype("float32") / 2])

    def accuracy(policy):
        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [keras.layers.Dense(256, "relu"), keras.layers.Dense(10, "softmax")]
        )
        model.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
        record(model, (x[:800], y[:800]), epochs=30, policy=policy)
        return (model.predict(x[800:], verbose=0).argmax(axis=1) == true[800:]).mean()

    assert accuracy("auto") > 0.93 > 0.85 > accuracy("shuffle")


def test_regression_draws_by_loss_and_leaves_nothing_out():
    x, y = np.zeros((300, 5), "float32"), np.repeat([0.1, 1, 10], 100)
    dynamics = record(linear_model(5, 1, loss="mse"), (x, y), epochs=3, policy="auto")
    low, middle, high = dynamics.counts[1:].reshape(2, 3, 100).mean(axis=(0, 2))
    assert 0.25 < low < middle < high < 4
    assert (dynamics.logs["left_out"] == 0).all()
