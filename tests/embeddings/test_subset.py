"""`Dynamics.subset`."""

import numpy as np
import pytest

import keras_curriculum as kc
from tests.helpers import blobs, simulated_logits


def test_it_keeps_each_class_s_share_and_no_flagged_example():
    _, given, true = blobs(wrong=0.1)
    logits = [simulated_logits(true, 4, seed) for seed in range(3)]
    dynamics = kc.Dynamics.from_logits(logits, given, [f"row{n}" for n in range(600)])
    trusted = dynamics.label_issues().query("not is_issue").index
    assert len(trusted) < 560 and set(dynamics.subset(1)) == set(trusted)
    kept = dynamics.subset(0.25)
    assert len(kept) == 150 and kept.isin(trusted).all()
    counts, whole = (np.bincount(given[dynamics.ids.isin(some)]) for some in (kept, trusted))
    assert np.abs(counts - 150 * whole / whole.sum()).max() <= 1
    assert kept.equals(dynamics.subset(0.25)) and not kept.equals(dynamics.subset(0.25, seed=1))


def test_it_favours_what_the_model_was_unsure_of_and_keeps_a_rare_class():
    labels = np.array([0] * 999 + [1])
    margins = np.where(np.arange(1000) < 500, 0.5, 8) * (1 - 2 * labels)
    dynamics = kc.Dynamics.from_logits([np.column_stack([margins, 0 * margins])], labels)
    kept = dynamics.subset(0.1)
    assert (kept < 500).sum() >= 90 and 999 in kept
    with pytest.raises(ValueError, match=r"for 25% pass 0\.25"):
        dynamics.subset(25)
