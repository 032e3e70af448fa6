"""Verdicts on regression, tags and sequences, from made-up outputs with planted mistakes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum import tasks
from keras_curriculum.record.ids import Identity, make_index
from keras_curriculum.record.storage import Run
from tests.helpers import linear_model, record


def record_of(task, outputs_by_epoch, targets, counted=None):
    size = len(targets)
    counted = np.ones(targets.shape, bool) if counted is None else counted
    dynamics = kc.Dynamics(Run(Identity(make_index(None, size))))
    for number, outputs in enumerate(outputs_by_epoch):
        builder = dynamics.next_epoch(task)
        fields = task.measure(outputs, targets, counted, np)
        builder.add(np.arange(size), {"loss": np.ones(size), **fields})
        dynamics.append(builder.build(np.ones(size, int), number))
    return dynamics


def issues_of(*arguments):
    return record_of(*arguments).label_issues().sort_index()


def flagged(issues):
    return np.flatnonzero(issues["is_issue"]).tolist()


def test_a_far_target_is_flagged_and_the_prediction_suggested():
    predictions = np.arange(9.0)[:, None]
    targets = predictions + np.array([1, -1, 1, -1, 1, -1, 1, -1, 10])[:, None]
    issues = issues_of(tasks.Regression(), [predictions] * 2, targets)
    assert flagged(issues) == [8]
    assert issues.loc[8, ["given_label", "suggested_label"]].tolist() == [18, 8]


def test_each_output_has_its_own_units_and_memorizing_hides_nothing():
    rng = np.random.default_rng(0)
    units, truth = np.array([1e-3, 1e5]), rng.normal(size=(500, 2))
    targets = truth + rng.uniform(-0.2, 0.2, (500, 2))
    targets[3, 0] += 4
    targets[7, 1] -= 4
    epochs = [units * truth] * 3 + [units * (targets + rng.uniform(-0.1, 0.1, (500, 2)))] * 20
    issues = issues_of(tasks.Regression(), epochs, units * targets)
    assert flagged(issues) == [3, 7]
    assert issues["position"][[3, 7]].tolist() == [0, 1]
    assert_allclose(issues["suggested_label"][7], 1e5 * truth[7, 1], 1e-5)


def test_a_trifling_error_is_not_flagged_beside_exact_fits():
    targets = np.arange(100.0)[:, None]
    assert not flagged(issues_of(tasks.Regression(), [targets + 0.1 * (targets < 9)] * 2, targets))


@pytest.mark.core
@pytest.mark.parametrize("loss", ["mse", "mae", "huber"])
def test_regression_from_a_real_run(loss):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 5)).astype("float32")
    y = x.sum(axis=1) + rng.uniform(-0.5, 0.5, 400).astype("float32")
    y[[5, 50]] += 6, -6
    dynamics = record(linear_model(5, 1, rate=0.1, loss=loss), (x, y), epochs=8)
    assert flagged(dynamics.label_issues().sort_index()) == [5, 50]


def test_a_tag_is_missing_or_surplus():
    truth = np.eye(3)[np.arange(240) % 3]
    targets = truth.copy()
    targets[4, 2], targets[9, 0] = 1, 0
    issues = issues_of(tasks.MultiLabel(), [16 * truth - 8] * 3, targets)
    assert flagged(issues) == [4, 9]
    columns = ["position", "given_label", "suggested_label"]
    assert_array_equal(issues.loc[[4, 9], columns], [[2, 1, 0], [0, 0, 1]])


def test_a_rare_tag_is_not_punished_for_being_rare():
    rng = np.random.default_rng(0)
    targets = (rng.random((2000, 6)) < [0.4] * 5 + [0.01]).astype(float)
    logits = 12 * targets - 6
    logits[:, 5] = np.where(targets[:, 5], -5.5, -8)
    assert not flagged(issues_of(tasks.MultiLabel(), [logits] * 3, targets))


def test_an_unusual_number_of_tags_is_suspect():
    targets = np.eye(4)[np.arange(400) % 4]
    logits = 8 * targets - 4
    logits[:2, 3] = -3
    targets[0], targets[1] = (0, 0, 0, 1), (0, 1, 0, 1)  # The same doubtful tag, alone or second.
    logits[0, 0] = -4
    score = issues_of(tasks.MultiLabel(), [logits] * 3, targets)["score"]
    assert score[1] > score[0] + 3


def tagged(size=300, length=12, strength=12):
    rng = np.random.default_rng(0)
    tags = rng.integers(5, size=(size, length))
    return tags, strength * np.eye(5)[tags] + rng.normal(size=(size, length, 5))


def test_the_wrong_position_is_named_and_padding_is_left_out():
    tags, logits = tagged()
    targets, counted = tags.copy(), np.arange(12) < np.full((300, 1), 9)
    targets[:, 9:] = 0
    targets[6, 4] = (tags[6, 4] + 1) % 5
    memorized = [20 * np.eye(5)[targets]] * 20
    issues = issues_of(tasks.Sequences(), [logits] * 3 + memorized, targets, counted)
    assert flagged(issues) == [6]
    columns = ["position", "given_label", "suggested_label"]
    assert issues.loc[6, columns].tolist() == [4, targets[6, 4], tags[6, 4]]


def test_a_long_sentence_is_not_suspect_for_its_length():
    tags, logits = tagged(1000, 60, strength=5)
    is_long = np.arange(1000) % 2 == 0
    counted = np.arange(60) < np.where(is_long, 60, 5)[:, None]
    score = issues_of(tasks.Sequences(), [logits] * 2, tags, counted)["score"]
    assert is_long[score.nlargest(50).index].mean() <= 0.5


def test_a_tagger_that_errs_in_most_sentences_gives_no_verdict():
    tags, logits = tagged(strength=1)
    dynamics = record_of(tasks.Sequences(), [5 * logits] * 3, tags)
    assert not flagged(dynamics.label_issues())


def test_a_doubtful_tag_is_more_suspect_where_wrong_tags_are_common():
    tags, logits = tagged()
    logits[0, 0] = 4.5 * np.eye(5)[(tags[0, 0] + 1) % 5]
    noisy = tags.copy()
    noisy[100:160, 3] = (tags[100:160, 3] + 1) % 5
    alone, among_many = (issues_of(tasks.Sequences(), [logits] * 2, t) for t in (tags, noisy))
    assert among_many["score"][0] > alone["score"][0] + 2


@pytest.mark.parametrize("share", [0.002, 0.05, 0.25])
@pytest.mark.parametrize("distance", [30, 1e3, 1e6])
@pytest.mark.parametrize("outputs", [1, 2])
def test_blatant_targets_are_flagged_however_many_and_far(share, distance, outputs):
    rng = np.random.default_rng(0)
    truth, is_far = 3 * rng.normal(size=(2000, outputs)), rng.random(2000) < share
    targets = truth + rng.normal(size=truth.shape)
    targets[:, 0] += is_far * distance * rng.choice([-1, 1], 2000) * rng.uniform(1, 2, 2000)
    issues = issues_of(tasks.Regression(), [truth] * 3, targets)
    assert issues["is_issue"][is_far].all() and issues["is_issue"][~is_far].mean() < 0.003
