"""The spot check's estimate is unbiased, and its interval holds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from keras_curriculum.record.ids import Identity
from keras_curriculum.review.decisions import Decisions
from keras_curriculum.review.decisions.spot_check import spot_check, wilson_interval

SIZE = 5000
WHOLE, LABELLED = Identity(pd.RangeIndex(SIZE)), np.ones(SIZE, bool)


def decide(rows, is_wrong):
    rows, none = np.asarray(rows), np.zeros(0, int)
    return Decisions(rows[~is_wrong[rows]], rows[is_wrong[rows]], none, none, none)


@pytest.mark.parametrize(("wrong", "checked"), [(0, 20), (3, 47), (20, 100), (100, 100)])
def test_the_interval_is_wilson_s(wrong, checked):
    expected = stats.binomtest(wrong, checked).proportion_ci(method="wilson")
    assert_allclose(wilson_interval(wrong, checked), expected, atol=1e-6)


def test_reviewing_suspects_as_well_does_not_bias_it():
    is_wrong = np.arange(SIZE) < 1000
    checks = []
    for seed in range(400):
        sample = spot_check(WHOLE, LABELLED, None, seed=seed).ids
        decisions = decide(np.union1d(sample[:50], np.arange(500)), is_wrong)
        checks.append(spot_check(WHOLE, LABELLED, decisions, seed=seed))
    assert abs(np.mean([check.share for check in checks]) - 0.2) < 0.01
    assert 0.92 < np.mean([low <= 0.2 <= high for low, high in (c.interval for c in checks)]) < 0.98
    assert np.isnan(spot_check(WHOLE, LABELLED, decide(np.arange(500), is_wrong)).share)


def test_a_run_without_the_dropped_rows_gives_the_same_estimate():
    is_wrong = np.arange(SIZE) % 4 == 0
    decisions = decide(spot_check(WHOLE, LABELLED, None).ids, is_wrong)
    rest = np.setdiff1d(np.arange(SIZE), decisions.dropped)
    later = spot_check(WHOLE.subset(rest), LABELLED[rest], decisions)
    assert (later.checked, later.wrong) == (100, len(decisions.dropped))


def test_the_rows_drawn_at_random_are_the_decided_start_of_the_usual_check():
    order = np.random.default_rng(0).permutation(1000)
    drawn, suspects = np.delete(order[:40], 7), order[[60, 90, 500]]
    decisions = Decisions(np.sort(np.r_[drawn, suspects]), *np.zeros((4, 0), int))
    assert decisions.drawn_at_random(1000).tolist() == drawn.tolist()
