"""`Auto` takes the weight off wrong labels and only those, and only once they do harm."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import keras_curriculum as kc
from keras_curriculum.policies.base import checked_plan
from keras_curriculum.policies.drawing import draw_at_rates
from tests.helpers import blobs, fit, linear_model, record, simulated_logits


def recorded(logits, labels):
    """These epochs, each with the weights that `Auto` planned for it."""
    dynamics = kc.Dynamics.from_logits(logits, labels)
    epochs, so_far = dynamics.epochs, kc.Dynamics(dynamics.run)
    for epoch in epochs:
        epoch.arrays["labels"] = dynamics.labels
        plan = checked_plan(kc.policies.Auto(focus=False), kc.policies.Context(so_far))
        epoch.arrays["weight"] = weights_by_row(plan)
        so_far.append(epoch)
    return so_far


def plan_after(logits, labels, epochs=6, **options):
    context = kc.policies.Context(recorded(logits, labels), len(logits), epochs)
    return checked_plan(kc.policies.Auto(**options), context)


def weights_by_row(plan):
    return plan.weights[np.argsort(plan.rows)]


def dense(targets, classes):
    named = (np.eye(classes)[targets.classes] * targets.shares[..., None]).sum(axis=1)
    return named + (1 - named.sum(axis=1, keepdims=True)) / classes


def first_trained(size):
    return weights_by_row(plan_after(np.zeros((0, size, 2)), np.zeros(size, int))) > 0


def pulled_to_labels(true, labels, classes, pulls, witnesses_too=False, strength=9):
    """Epochs in which the model has moved towards each label, by its weights in those before."""
    logits, memorized = [simulated_logits(true, classes, 0, strength)], np.zeros(len(true))
    weights = first_trained(len(true))
    for pull in pulls:
        memorized += pull * (witnesses_too | (weights > 0))
        weights = weights_by_row(plan_after(logits, labels))
        logits.append(logits[0] + np.eye(classes)[labels] * memorized[:, None])
    return logits


@given(st.lists(st.floats(0, 9), min_size=1, max_size=30).filter(any), st.integers(1, 200))
def test_each_count_is_within_one_of_its_expectation(rates, size):
    rates = np.array(rates)
    rows = draw_at_rates(rates, size, np.random.default_rng(size))
    counts = np.bincount(rows, minlength=len(rates))
    assert len(rows) == size and not counts[rates == 0].any()
    assert np.abs(counts - rates / rates.sum() * size).max() <= 1


def test_focus_draws_by_error_and_corrects_half_of_the_bias():
    # Errors 0 and 0.47 have the mean 0.235, so 0.25 + 0.75 e / 0.235 gives these rates.
    easy, hard = 0.25, 1.75
    y = np.arange(2000) % 2
    logits = np.eye(2)[y] * np.repeat([30, np.log(0.53 / 0.47)], 1000)[:, None]
    plan = plan_after([logits] * 2, y)
    is_hard = plan.rows >= 1000
    assert_allclose(is_hard.mean(), hard / 2, atol=0.025)
    ratio = plan.weights[~is_hard][0] / plan.weights[is_hard][0]
    assert_allclose([ratio, plan.weights.mean()], [(hard / easy) ** 0.5, 1], 1e-4)
    assert plan.logs == pytest.approx({"estimated_noise": 0, "left_out": 0}, abs=1e-4)
    assert (plan_after([logits] * 2, y, focus=False).weights == 1).all()
    assert (plan_after([logits] * 8, y).weights == 1).all()


def test_no_focus_for_a_model_that_memorizes_at_once():
    true = np.arange(4000) % 4
    logits = simulated_logits(true, 4, 0, strength=3)
    trained = np.eye(4)[true] * first_trained(4000)[:, None]
    assert (plan_after([logits, logits], true).weights != 1).any()
    assert (plan_after([logits, logits + 2 * trained], true).weights == 1).all()


def test_unlabelled_rows_are_drawn_as_under_shuffling():
    true = np.arange(4000) % 4
    y = np.where(np.arange(4000) < 2000, -1, true)
    plan = plan_after([simulated_logits(true, 4, 0, strength=4)] * 2, y)
    assert len(np.unique(plan.rows)) < 3500
    assert (plan.rows < 2000).mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_once_the_model_memorizes_labels_are_weighted_by_their_score(classes):
    _, y, true = blobs(6000, classes, wrong=0.2)
    logits = pulled_to_labels(true, y, classes, [0, 0, 2])
    plan, issues = plan_after(logits, y), recorded(logits, y).label_issues()
    assert_array_equal(np.sort(plan.rows), np.arange(6000))
    assert plan.rescore is None
    trust = (expit(-issues["score"] - 0.5) * (issues["score"] < -0.5)).sort_index()
    assert_allclose(weights_by_row(plan), trust / trust.mean(), atol=1e-5)
    assert np.average(y != true, weights=weights_by_row(plan)) < 0.01
    assert_allclose(list(plan.logs.values()), 0.2, atol=0.03)
    assert (plan_after(logits, y, leave_out=False).weights == 1).all()
    assert_array_equal(plan_after(logits, y, epochs=1000).weights, plan.weights)


@pytest.mark.parametrize("pulls", [[0, 0, 0], [0, 0, 1, 1]])
def test_doubted_labels_stay_while_they_are_not_memorized(pulls):
    """In the second case they are a pattern that is learned late: the witnesses gain too."""
    _, y, true = blobs(6400, 4, wrong=0.2)
    plan = plan_after(pulled_to_labels(true, y, 4, pulls, witnesses_too=True), y)
    assert plan.logs["estimated_noise"] > 0.15 and plan.logs["left_out"] == 0
    is_held_out = weights_by_row(plan) == 0  # 5 times the root of the 1,280 doubted.
    assert is_held_out.sum() == pytest.approx(179, abs=5) and (y != true)[is_held_out].mean() > 0.95


def test_the_first_witnesses_sit_out_one_epoch_and_can_show_memorizing_at_once():
    _, y, true = blobs(6400, 4, wrong=0.2)
    first = kc.policies.Context(kc.Dynamics.from_logits(np.zeros((0, 6400, 4)), y))
    assert (kc.policies.Auto().plan(first).weights == 0).sum() == 400  # 5 times the root of 6,400.
    logits = pulled_to_labels(true, y, 4, [1], strength=np.linspace(6, 12, 6400))
    assert (plan_after(logits[:1], y).weights == 1).all()
    assert plan_after(logits, y).logs["left_out"] > 0.15


def test_a_slight_lead_over_the_first_witnesses_is_a_model_that_still_learns():
    _, y, true = blobs(6400, 4, wrong=0.2)
    logits = pulled_to_labels(true, y, 4, [0.6], strength=np.linspace(6, 12, 6400))
    assert plan_after(logits, y).logs["left_out"] == 0


def test_two_epochs_are_smoothed_by_the_mistakes_that_were_made():
    true = np.arange(12_000) % 3
    y = np.where((true == 0) & (np.arange(12_000) % 10 < 3), 1, true)
    logits = pulled_to_labels(true, y, 3, [0, 0, 2, 0, 0])
    plans = [plan_after(logits[:epochs], y) for epochs in (3, 4, 5, 6)]
    assert plans[0].targets is None and plans[3].targets is None
    table = np.array([[0.7, 0.3, 0], [0, 1, 0], [0, 0, 1]])
    for plan in plans[1:3]:
        assert_allclose(dense(plan.targets, 3), table[y[plan.rows]], atol=0.06)


def test_early_stopping_on_a_noisy_loss_keeps_the_gain():
    x, y, true = blobs(6000, classes=10, wrong=0.4)
    x = np.hstack([x, np.random.default_rng(1).normal(size=(6000, 200)).astype("float32") / 2])

    def accuracy(policy):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.layers.Dense(128, "relu"), keras.layers.Dense(10)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(3e-3), loss)
        stopping = keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True)
        curriculum = kc.Curriculum((x[:4000], y[:4000]), 64, policy)
        fit(model, curriculum, 100, [stopping], validation_data=(x[4000:], y[4000:]))
        return (model.predict(x[4000:], verbose=0).argmax(axis=1) == true[4000:]).mean()

    assert 1 - accuracy("auto") < 0.75 * (1 - accuracy("shuffle"))


def test_doubted_labels_stay_while_the_lead_over_the_witnesses_is_slight():
    _, y, true = blobs(6400, 4, wrong=0.2)
    assert plan_after(pulled_to_labels(true, y, 4, [0, 0, 0.2]), y).logs["left_out"] == 0


def test_doubted_labels_stay_while_most_of_the_gain_carries_over():
    _, y, true = blobs(6400, 4, wrong=0.2)
    shared = [amount * np.eye(4)[y] for amount in (0, 0, 0, 4)]
    logits = np.add(pulled_to_labels(true, y, 4, [0, 0, 2]), shared)
    assert plan_after(logits, y).logs["left_out"] == 0


@pytest.mark.parametrize("classes, spread", [(2, 0.4), (2, 0.7), (2, 1.5), (5, 1.5)])
def test_labels_that_are_random_by_nature_are_shuffled(classes, spread):
    rng = np.random.default_rng(0)
    logits = spread * rng.normal(size=(10000, classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    memorized = logits + 0.5 * np.eye(classes)[y] * first_trained(10000)[:, None]
    plan = plan_after([logits, logits, memorized], y)
    assert (plan.weights == 1).all() and len(np.unique(plan.rows)) == 10000


@pytest.mark.core
def test_a_label_at_weight_zero_is_scored_by_the_training_pass_and_never_altered():
    x, y, true = blobs(600, wrong=0.3)
    x = np.hstack([x, np.eye(600, dtype="float32") * 2])  # Room to memorize.
    given_labels, planted, model = y.copy(), (y != true).mean(), linear_model(604, 4, rate=0.5)
    dynamics = fit(model, kc.Curriculum((x, y), 20, "auto"), epochs=10)
    assert (dynamics.counts == 1).all() and not dynamics.from_inference.any()
    assert (dynamics.values("weight", -1)[y != true] < 0.1).mean() > 0.9
    assert model.history.history["left_out"][-1] == pytest.approx(planted, abs=0.03)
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

    assert accuracy("auto") > 0.9 > 0.85 > accuracy("shuffle")


@pytest.mark.parametrize("signs, is_left_out", [((-1, 1), True), ((1,), False)])
def test_regression_drops_far_targets_unless_they_may_be_a_long_tail(signs, is_left_out):
    rng = np.random.default_rng(0)
    x, is_far = rng.normal(size=(1000, 5)).astype("float32"), np.arange(1000) % 12 == 0
    y = x.sum(axis=1) + 0.3 * rng.normal(size=1000) + is_far * rng.choice(signs, 1000) * 9
    model = linear_model(5, 1, rate=0.02, loss="mse")
    dynamics = record(model, (x, y.astype("float32")), epochs=8, policy="auto")
    weights = dynamics.values("weight", -1)
    assert_array_equal(weights < 0.5, is_far & is_left_out)
