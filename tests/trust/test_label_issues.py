"""Verdicts on labels, against noise that the tests planted."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import keras_curriculum as kc
from tests.helpers import blobs, linear_model, record, simulated_logits


def flagged(dynamics):
    return dynamics.label_issues()["is_issue"].sort_index().to_numpy()


def test_planted_labels_are_flagged_and_corrected():
    x, y, true = blobs(600, wrong=0.2)
    issues = record(linear_model(4, 4, rate=0.3), (x, y), epochs=5).label_issues()
    assert issues["score"].is_monotonic_decreasing
    issues = issues.sort_index()
    assert (issues["given_label"] == y).all()
    assert f1_score(y != true, issues["is_issue"]) > 0.97
    assert (issues["suggested_label"] == true).mean() > 0.99


def test_clean_labels_are_left_alone():
    x, y, _ = blobs(600)
    assert flagged(record(linear_model(4, 4, rate=0.3), (x, y), epochs=5)).sum() <= 1


def test_a_weak_model_gives_no_verdict_and_says_so(tmp_path):
    true = np.arange(5000) % 10
    logits = [simulated_logits(true, 10, seed, strength=1.5) for seed in range(3)]
    dynamics = kc.Dynamics.from_logits(logits, true)
    assert not flagged(dynamics).any()
    assert "errs too often" in dynamics.report(tmp_path / "report.html").read_text()


def test_one_sigmoid_unit():
    x, y, true = blobs(600, classes=2, wrong=0.1)
    model = linear_model(2, 1, 0.3, "binary_crossentropy", "sigmoid")
    assert f1_score(y != true, flagged(record(model, (x, y), epochs=5))) > 0.9


@pytest.mark.parametrize("late_epochs", [0, 5, 60])
def test_memorizing_epochs_do_not_erase_the_verdict(late_epochs):
    _, y, true = blobs(2000, classes=10, wrong=0.2)
    early = [simulated_logits(true, 10, seed) for seed in range(3)]
    late = [simulated_logits(y, 10, seed, strength=12) for seed in range(late_epochs)]
    assert f1_score(y != true, flagged(kc.Dynamics.from_logits(early + late, y))) > 0.97


def test_a_rare_clean_class_does_not_fill_the_list():
    """Scenario 18. The rare class overlaps a common one, so the model mostly gets it wrong."""
    x, y, true = blobs(2000, wrong=0.1)
    rare = np.arange(0, 2000, 100)
    x[rare] += [-0.7, 0, 0, 1.2]
    y[rare] = true[rare] = 4
    stack = [keras.Input((4,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(5, "softmax")]
    model = keras.Sequential(stack)
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    dynamics = record(model, (x, y), epochs=6, policy="auto")
    assert dynamics.scores()["correctness"][rare].mean() < 0.5
    assert flagged(dynamics)[rare].sum() <= 2
    assert flagged(dynamics)[y != true].mean() > 0.9
    assert (dynamics.values("weight", -1)[rare] > 0.5).sum() >= 16


@given(st.integers(0, 10**6))
def test_the_order_of_the_rows_changes_nothing(seed):
    _, y, true = blobs(60, wrong=0.2, seed=seed)
    logits = np.array([simulated_logits(true, 4, seed + n, strength=3) for n in range(3)])
    order = np.random.default_rng(seed).permutation(60)
    plain = kc.Dynamics.from_logits(logits, y).label_issues()
    moved = kc.Dynamics.from_logits(logits[:, order], y[order], ids=order).label_issues()
    assert plain.index.tolist() == moved.index.tolist()
    assert plain["is_issue"].tolist() == moved["is_issue"].tolist()


def test_an_unobserved_example_comes_last_and_is_not_flagged():
    _, y, true = blobs(100, wrong=0.2)
    logits = np.array([simulated_logits(true, 4, seed) for seed in range(3)])
    logits[:, 7] = np.nan
    issues = kc.Dynamics.from_logits(logits, y).label_issues()
    assert issues.index[-1] == 7 and np.isnan(issues["score"][7]) and not issues["is_issue"][7]
