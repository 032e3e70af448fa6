"""Scores against the reference implementations, and with unobserved epochs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum import tasks
from keras_curriculum.record.epoch import EpochBuilder
from tests import references as ref
from tests.helpers import classification, linear_model, record

NAN = np.nan


def from_margins(margins):
    """A record of examples (rows) over epochs (columns), all of class 0."""
    margins = np.asarray(margins, "float64").T
    logits = np.stack([margins, np.zeros_like(margins)], axis=-1)
    return kc.Dynamics.from_logits(logits, np.zeros(margins.shape[1], int))


@given(st.lists(st.lists(st.tuples(st.integers(0, 5), st.integers(-1, 2)), min_size=1), max_size=3))
def test_the_first_observation_of_a_row_counts_with_all_its_values(passes):
    builder, first, count = EpochBuilder(tasks.CLASSES, 6, 0, {}), {}, 0
    for observations in passes:
        rows, labels = np.array(observations).T
        numbers = count + np.arange(len(rows), dtype="float32")
        count += len(rows)
        losses = np.where(labels < 0, np.nan, numbers)
        builder.add(rows, {"loss": losses, "margin": -numbers, "labels": labels})
        for row, loss, label in zip(rows, losses, labels, strict=True):
            first.setdefault(row, (loss, -loss, label))
    arrays = builder.build(np.zeros(6, int), 0).arrays
    expected = np.array([first.get(row, (np.nan, np.nan, -1)) for row in range(6)]).T
    for name, unseen, values in zip(
        ("loss", "margin", "labels"), (np.nan, np.nan, -1), expected, strict=True
    ):
        np.testing.assert_array_equal(arrays.get(name, unseen), values)


def test_cartography_aum_and_el2n():
    dynamics = kc.Dynamics.from_logits(ref.LOGITS, ref.LABELS)
    scores = dynamics.scores()
    assert_allclose(scores["confidence"], ref.CONFIDENCE, atol=1e-6)
    assert_allclose(scores["variability"], ref.VARIABILITY, atol=1e-6)
    assert_allclose(4 * scores["correctness"], ref.TIMES_CORRECT)
    assert_allclose(scores["aum"], ref.AUM, atol=1e-6)
    assert_allclose(scores["el2n"], ref.EL2N[1], atol=1e-6)
    assert_allclose(dynamics.history("el2n"), ref.EL2N, atol=1e-6)
    assert_allclose(dynamics.scores(epochs=range(2))["confidence"], ref.EARLY_CONFIDENCE, atol=1e-6)
    assert_allclose(dynamics.scores(epochs=[1, 2, 3])["aum"], ref.AUM_AFTER_FIRST_EPOCH, atol=1e-6)


def test_forgetting():
    scores = from_margins(2 * np.array(ref.CORRECT) - 1).scores()
    assert_array_equal(scores["forgetting_events"], ref.FORGETTING_EVENTS)
    assert_array_equal(scores["learned_epoch"], ref.LEARNED_EPOCH)
    assert_array_equal(scores["forgetting_score"], ref.FORGETTING_SCORE)


def test_unobserved_epochs_are_skipped_and_never_read_as_easy():
    dynamics = from_margins([[1, NAN, -1, NAN], [NAN, -2, NAN, 4], [NAN] * 4, [0, 0, -3, 3]])
    scores = dynamics.scores()
    assert scores.loc[2].isna().all()
    assert_array_equal(scores["forgetting_events"], [1, 0, NAN, 1])
    assert_array_equal(scores["learned_epoch"], [4, 3, NAN, 3])
    assert_array_equal(scores["aum"], [0, 1, NAN, 0])
    assert_allclose(scores["loss_drop"], [NAN, NAN, NAN, 3], rtol=1e-6)
    assert_allclose(scores["last_loss"][:2], np.log1p(np.exp([1, -4])), rtol=1e-6)
    assert_allclose(scores["early_loss"][:2], np.log1p(np.exp([-1, 2])), rtol=1e-6)
    assert_array_equal(dynamics.scores(loss_threshold=0.1)["time_to_learn"], [4, 3, NAN, 3])
    assert_array_equal(scores["time_to_learn"][:2], [0, 3])


@given(arrays("float64", (4, 6), elements=st.sampled_from([-3.0, -0.5, 1.0, 2.0, NAN])))
def test_scores_equal_those_of_the_observations_alone(margins):
    scores = from_margins([*margins, np.ones(6)]).scores()
    for row, values in enumerate(margins):
        if len(seen := values[~np.isnan(values)]):
            p = 1 / (1 + np.exp(-seen))
            expected = [seen.mean(), p.mean(), p.std(), np.sum((seen[:-1] > 0) & (seen[1:] < 0))]
            names = ["aum", "confidence", "variability", "forgetting_events"]
            assert_allclose(scores.loc[row, names], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["aum", "confidence", "correctness", "mean_loss", "learned_epoch"])
def test_every_difficulty_runs_one_way(name):
    easy, hard = from_margins([[3, 4], [-1, -2]]).difficulty(name)
    assert hard > easy


def test_agreement_and_averages_join_by_id():
    first = pd.Series([1, 2, 3, 4], index=list("abcd"))
    second = pd.Series([30, 40, 20, 10], index=list("dcba"))
    # One swapped pair among four: 1 - 6 * 2 / (4 * 15).
    assert_allclose(kc.agreement({"x": first, "y": second}).loc["x", "y"], 0.8)
    runs = [from_margins([[1, 3], [2, 2]]), from_margins([[5, 7], [NAN, NAN]])]
    assert kc.average_scores(runs)["aum"].tolist() == [4, 2]
    with pytest.raises(ValueError, match="none for 1 of the 4"):
        kc.agreement([first, second[:3]])


def test_row_numbers_are_not_joined_to_a_shuffled_index(tmp_path):
    x, y = classification(30)
    table = pd.DataFrame(x, index=np.random.default_rng(0).permutation(30))
    by_index, by_row = (record(linear_model(), (inputs, y)) for inputs in (table, x))
    for first, second in ((by_index, by_row), (by_row, by_index)):
        kc.save_scores(second.difficulty("mean_loss"), tmp_path / "scores.npz")
        for other in (second, kc.load_scores(tmp_path / "scores.npz")):
            with pytest.raises(ValueError, match="shuffled pandas index"):
                kc.agreement([first, other], "mean_loss")
    for run in (by_index, by_row):
        ranked = run.difficulty("mean_loss").sort_values()
        for runs in ([ranked, run], [run, ranked]):
            assert kc.agreement(runs, "mean_loss").iloc[0, 1] == pytest.approx(1)


def test_a_running_summary_never_knows_more_epochs_than_were_asked_for():
    class Seen:
        def __init__(self, dynamics):
            self.epochs = []

        def add(self, dynamics, epoch):
            self.epochs.append(epoch)

    dynamics = kc.Dynamics.from_logits(np.zeros((4, 3, 2)), [0, 1, 0])
    assert dynamics.running(Seen).epochs == [0, 1, 2, 3]
    early = dynamics.running(Seen, epochs=2)
    assert early.epochs == [0, 1]
    assert dynamics.running(Seen) is early and early.epochs == [0, 1, 2, 3]
