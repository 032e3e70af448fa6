"""Each part of the model of trust, on made-up logits in which only that part can help."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_curriculum as kc
from keras_curriculum.trust.model import Trust
from tests.helpers import blobs, simulated_logits


def issues_of(logits, labels):
    return kc.Dynamics.from_logits(logits, labels).label_issues().sort_index()


@pytest.mark.parametrize("size, classes, strength", [(60, 2, 8), (300, 3, 9), (100_000, 10, 12)])
def test_one_blatant_mistake_is_flagged_and_nothing_else(size, classes, strength):
    true = np.arange(size) % classes
    logits = simulated_logits(true, classes, 0, strength)
    issues = issues_of([logits] * 3, np.r_[1, true[1:]])
    assert np.flatnonzero(issues["is_issue"]).tolist() == [0]
    assert issues["suggested_label"][0] == 0


def test_a_model_that_hedges_under_noise_is_read_sharply():
    _, y, true = blobs(5000, classes=10, wrong=0.4)
    hedging = simulated_logits(true, 10, 0, strength=10) / 10  # Margins of only about 1.
    assert (issues_of([hedging] * 3, y)["is_issue"] == (y != true)).mean() > 0.98


def test_a_common_kind_of_mistake_is_more_suspect_than_a_rare_one():
    true = np.arange(6000) % 3
    y = np.where((true == 0) & (np.arange(6000) % 5 == 0), 1, true)
    y[[3, 6]] = 1, 2
    logits = simulated_logits(true, 3, 0)
    logits[[3, 6]] = 1, 0, 0
    score = issues_of([logits] * 3, y)["score"]
    assert score[3] > score[6] + 3


def test_a_rare_class_is_not_suspect_for_its_low_odds():
    _, y, true = blobs(6000, classes=3, wrong=0.3)
    logits = np.pad(simulated_logits(true, 3, 0), ((0, 0), (0, 1)), constant_values=-9)
    y[:20], logits[:20] = 3, (1.5, -5, -5, 0)  # The odds of its size alone would be 1 to 100.
    logits[:8, 3] = 3
    assert not issues_of([logits] * 3, y)["is_issue"][:20].any()


def test_a_class_that_the_model_has_not_learned_is_not_judged():
    y = np.arange(3000) % 10
    assert not issues_of([simulated_logits(y % 9, 10, 0)] * 3, y)["is_issue"].any()


def test_a_tilt_of_the_classes_hardly_moves_the_verdicts():
    _, y, true = blobs(2000, classes=2, wrong=0.1)
    logits = simulated_logits(true, 2, 0, strength=3)
    plain, tilted = (issues_of([logits + np.log([1, weight])] * 3, y) for weight in (1, 20))
    assert (plain["is_issue"] == tilted["is_issue"]).mean() > 0.99


@pytest.mark.parametrize("bad_epoch", [0, 3])
def test_an_untrained_or_blown_up_epoch_has_no_say(bad_epoch):
    _, y, true = blobs(2000, classes=10, wrong=0.2)
    logits = [simulated_logits(true, 10, seed) for seed in range(5)]
    logits[bad_epoch] = 30 * simulated_logits(true, 10, 9, strength=0)
    assert (issues_of(logits, y)["is_issue"] == (y != true)).mean() > 0.99


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(2, 5), st.sampled_from([0, 1, 1e3]))
def test_any_record_gives_a_score_for_just_the_rows_that_were_observed(seed, size, classes, scale):
    rng = np.random.default_rng(seed)
    logits, y = scale * rng.normal(size=(3, size, classes)), rng.integers(-1, classes, size)
    logits[rng.random((3, size)) < 0.3] = np.nan
    dynamics = kc.Dynamics.from_logits(logits, y)
    issues = dynamics.label_issues().sort_index()
    observed = (y >= 0) & ~np.isnan(logits[..., 0]).all(axis=0)
    assert np.isfinite(issues["score"]).tolist() == observed.tolist()
    assert (issues["score"][issues["is_issue"]] > 0).all()
    assert dynamics.running(Trust).can_judge or not issues["is_issue"].any()
    plan = kc.policies.Auto().plan(kc.policies.Context(dynamics, 3, 9))
    assert plan.weights is None or np.isfinite(plan.weights).all()
