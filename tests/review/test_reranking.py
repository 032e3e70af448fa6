"""The ranking learns from decisions, and only from what they do reveal."""

from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_curriculum as kc
from tests.helpers import simulated_logits

SIZE = 1200
BELIEVED = np.arange(SIZE) % 4
# The model disputes two kinds alike: class 0 labelled 1, and class 2 labelled 3.
IS_DISPUTED = (np.arange(SIZE) < 480) & (BELIEVED % 2 == 0)
LABELS = BELIEVED + IS_DISPUTED
DYNAMICS = kc.Dynamics.from_logits([simulated_logits(BELIEVED, 4, n) for n in range(3)], LABELS)
FIRST = DYNAMICS.label_issues()


def reviewed(rows, is_wrong):
    return pd.DataFrame(
        {"decision": np.where(is_wrong, "relabel", "keep"), "label": BELIEVED[rows]}, rows
    )


def test_the_kind_that_proved_wrong_comes_first():
    rows = FIRST.head(240).groupby("given_label").head(15).index
    for wrong_kind in (1, 3):
        issues = DYNAMICS.label_issues(reviewed(rows, LABELS[rows] == wrong_kind))
        remaining = IS_DISPUTED & (wrong_kind == LABELS)
        remaining[rows] = False
        assert remaining[issues.index[:80]].all()
        assert issues["score"].iloc[0] > 0 > issues["score"].iloc[-31]


def test_however_the_top_is_decided_the_suspects_stay_ahead_of_the_rest():
    rows = FIRST.index[:60]
    for share in (0, 0.8, 1):
        is_wrong = np.random.default_rng(0).random(60) < share
        assert (
            IS_DISPUTED[DYNAMICS.label_issues(reviewed(rows, is_wrong)).index[:100]].mean() > 0.95
        )


def test_the_outlook_needs_random_decisions_and_then_holds_the_truth():
    # The model has learned the wrong labels in class 1, so it cannot see those.
    is_wrong = IS_DISPUTED | ((BELIEVED == 1) & (np.arange(SIZE) % 3 == 0))

    def decided(rows):
        return pd.DataFrame({"decision": np.where(is_wrong[rows], "drop", "keep")}, rows)

    top = FIRST.index[:100]
    assert np.isnan(DYNAMICS.outlook(decided(top)).left)
    rows = top.union(DYNAMICS.spot_check().ids)
    outlook, left = DYNAMICS.outlook(decided(rows)), is_wrong.sum() - is_wrong[rows].sum()
    assert outlook.undecided == SIZE - len(rows)
    assert outlook.interval[0] < left < outlook.interval[1] < outlook.interval[0] + 0.15 * SIZE
    assert 80 < outlook.next_found <= 100
    assert DYNAMICS.outlook(decided(np.arange(SIZE))).left == 0


def test_a_review_that_was_trained_on_teaches_nothing_again():
    rows = FIRST.index[:30]
    decisions = reviewed(rows, LABELS[rows] == 1)
    labels = LABELS.copy()
    labels[rows[LABELS[rows] == 1]] = 0
    after = kc.Dynamics.from_logits([simulated_logits(BELIEVED, 4, n) for n in range(3)], labels)
    after.run = replace(after.run, corrections="some")
    assert after.label_issues(decisions).index[:-30].equals(after.label_issues().index.drop(rows))


@settings(max_examples=15)
@given(st.dictionaries(st.integers(0, SIZE - 1), st.sampled_from(["keep", "drop"]), max_size=30))
def test_decided_rows_go_last_and_none_is_lost(words):
    issues = DYNAMICS.label_issues(pd.Series(words, dtype=object).to_frame("decision"))
    undecided, decided = issues.iloc[: SIZE - len(words)], issues.iloc[SIZE - len(words) :]
    assert decided["decision"].to_dict() == words and not decided["is_issue"].any()
    assert undecided["score"].is_monotonic_decreasing
    assert issues["given_label"].sort_index().tolist() == LABELS.tolist()
