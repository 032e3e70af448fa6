"""`Dynamics.subset`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_curriculum as kc
from tests.helpers import blobs, classification, linear_model, simulated_logits


def test_it_keeps_no_flagged_example():
    _, labels, true = blobs(wrong=0.1)
    logits = [simulated_logits(true, 4, seed) for seed in range(3)]
    dynamics = kc.Dynamics.from_logits(logits, labels, [f"row{n}" for n in range(600)])
    trusted = dynamics.label_issues().query("not is_issue").index
    assert len(trusted) < 560 and set(dynamics.subset(1)) == set(trusted)
    kept = dynamics.subset(0.25)
    assert len(kept) == 150 and kept.isin(trusted).all()
    assert kept.equals(dynamics.subset(0.25)) and not kept.equals(dynamics.subset(0.25, seed=1))


def test_it_favours_what_the_model_was_unsure_of_and_keeps_a_rare_class():
    labels = np.array([0] * 999 + [1])
    margins = np.where(np.arange(1000) < 500, 0.5, 8) * (1 - 2 * labels)
    dynamics = kc.Dynamics.from_logits([np.column_stack([margins, 0 * margins])], labels)
    kept = dynamics.subset(0.1)
    assert (kept < 500).sum() >= 90 and 999 in kept
    with pytest.raises(ValueError, match=r"for 25% pass 0\.25"):
        dynamics.subset(25)


def test_a_class_that_is_easy_or_was_never_learned_keeps_about_half_of_its_share():
    labels = np.repeat([0, 1, 2], [800, 100, 100])
    logits = np.array([[1, 0, 0], [0, 20, 0], [0.1, 0, 0]])[labels]
    kept = kc.Dynamics.from_logits([logits] * 3, labels).subset(0.2)
    assert np.bincount(labels[kept], minlength=3).min() >= 9


@given(st.integers(1, 60), st.floats(0.001, 1), st.sampled_from([0, 1, 50]))
def test_the_ids_are_distinct_and_as_many_as_asked(size, share, strength):
    labels = np.arange(size) % 3
    logits = simulated_logits(labels, 3, size, strength)
    logits[1::7] = np.nan
    dynamics = kc.Dynamics.from_logits([logits], labels)
    room = (~dynamics.label_issues()["is_issue"]).sum()
    assert dynamics.subset(share).nunique() == min(room, max(1, round(share * size)))


def test_exact_copies_are_left_out_first_also_in_a_regression():
    x = classification(50)[0].repeat(4, axis=0)
    dynamics = kc.audit(linear_model(classes=1, loss="mse"), (x, x[:, 0]), verbose=0)
    assert len(set(dynamics.subset(0.2) // 4)) == 40
