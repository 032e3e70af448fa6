"""What reaches the training step is what was planned, or the user is told."""

import gc
import weakref

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from tests.helpers import (
    Fixed,
    classification,
    cross_entropy,
    fit,
    linear_model,
    needs_tf_data,
    numbered,
    record,
    tensorflow_only,
    witnessed_model,
)
from tests.references import LABELS, LOGITS

pytestmark = pytest.mark.core
X, Y = classification()


def test_growing_pools_hold_exactly_the_planned_rows():
    model, witness = witnessed_model()
    policy = kc.policies.Paced(np.arange(100), lambda t: [0.2, 0.6, 1.0][int(3 * t + 1e-9)])
    dynamics = record(model, numbered(100), 10, 3, policy)
    for epoch, (seen, size) in enumerate(
        zip(np.split(witness.rows(), 3), (20, 60, 100), strict=True)
    ):
        assert set(seen) == set(range(size))
        assert_array_equal(dynamics.counts[epoch], np.bincount(seen, minlength=100))
        assert_array_equal(dynamics.loss[epoch, :size], np.arange(size) ** 2)
        assert np.isnan(dynamics.loss[epoch, size:]).all()


@pytest.mark.parametrize("options", [{}, {"steps_per_epoch": 5}])
@needs_tf_data
def test_disjoint_halves_in_turn_with_deep_prefetch(options):
    model, witness = witnessed_model()
    halves = np.arange(40).reshape(2, 20)
    curriculum = kc.Curriculum(numbered(40), 8, Fixed(*halves))
    fit(model, curriculum, 4, dataset=curriculum.dataset.prefetch(100), **options)
    assert_array_equal(witness.rows(), np.tile(halves, (2, 2)).ravel())


@pytest.mark.parametrize("method", ["cache", "shuffle", "filter", "repeat"])
@needs_tf_data
def test_a_misplaced_method_fails_at_once(method):
    with pytest.raises(kc.RecordingError, match=f"`.{method}"):
        getattr(kc.Curriculum((X, Y), 32).dataset, method)()


@pytest.mark.parametrize(
    ("change", "options", "epochs_kept"),
    [
        (lambda d: d, {"steps_per_epoch": 3}, 0),
        (lambda d: d.take(3), {}, 0),
        (lambda d: d.repeat(), {}, 0),
        (lambda d: d.filter(lambda x, y: True), {}, 0),
        (lambda d: d.shuffle(9, seed=1), {}, 0),
        (lambda d: d.map(lambda x, y: (x[::-1], y[::-1])), {}, 0),
        (lambda d: d.cache(), {}, 2),
    ],
)
@needs_tf_data
def test_a_changed_pipeline_is_an_error_and_never_a_wrong_table(change, options, epochs_kept):
    model, curriculum = linear_model(), kc.Curriculum((X[:96], Y[:96]), 8)
    with pytest.raises(kc.RecordingError, match="belongs in"):
        fit(model, curriculum, 4, dataset=change(curriculum.dataset.prefetch(1)), **options)
    assert curriculum.dynamics.num_epochs <= epochs_kept
    for epoch in range(curriculum.dynamics.num_epochs):
        expected = cross_entropy(model, X[:96], Y[:96])
        assert_allclose(curriculum.dynamics.loss[epoch], expected, atol=1e-5)


def test_a_forgotten_callback_is_reported():
    curriculum = kc.Curriculum((X, Y), 32)
    with pytest.warns(kc.CurriculumWarning, match=r"callbacks=\[curriculum\]"):
        linear_model().fit(curriculum.dataset, shuffle=False, verbose=0)
    with pytest.raises(ValueError, match=r"callbacks=\[curriculum\]"):
        curriculum.dynamics.scores()


def test_other_data_with_as_many_steps_is_refused():
    with pytest.raises(kc.RecordingError, match="LossRecorder"):
        linear_model().fit(X, Y, batch_size=32, verbose=0, callbacks=[kc.Curriculum((X, Y), 32)])


def test_a_peek_and_an_unbuilt_model_leave_the_plan_as_it_is():
    def train(peek):
        curriculum = kc.Curriculum((X, Y), 32, kc.policies.Paced(X[:, 0]), seed=5)
        model = keras.Sequential([keras.layers.Dense(3, "softmax")])
        model.compile("sgd", "sparse_categorical_crossentropy")
        if peek:
            assert next(iter(curriculum.dataset))[0].shape == (32, 5)
        else:
            model.build((None, 5))
        return fit(model, curriculum, 2).counts

    assert_array_equal(train(peek=True), train(peek=False))


def test_scores_are_joined_by_id():
    model, witness = witnessed_model()
    ids = [f"id{n}" for n in range(20)]
    difficulty = pd.Series(np.arange(21), index=[*ids, "spare"]).sample(frac=1, random_state=0)
    record(model, numbered(20), 5, policy=kc.policies.Paced(difficulty, lambda t: 0.25), ids=ids)
    assert set(witness.rows()) == set(range(5))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros(100), r"103 examples.*\(100,\)"),
        (pd.Series(np.zeros(100)), "none for 3 of the 103"),
        (pd.Series(np.zeros(200)), "200 values from other data"),
        (np.where(np.arange(103) < 4, np.nan, 0), "4 of 103"),
    ],
)
def test_values_that_do_not_fit_are_refused_with_the_counts(values, message):
    with pytest.raises(ValueError, match=message):
        kc.Curriculum((X, Y), 8, kc.policies.RhoLoss(values))


def test_scores_from_other_data_of_the_same_size_are_refused():
    other = record(linear_model(), classification(seed=8)).scores()["mean_loss"]
    with pytest.raises(ValueError, match="other data"):
        kc.Curriculum((X, Y), 8, kc.policies.Paced(other))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kc.Curriculum((X[:0], Y[:0]), 8), "at least one example"),
        (lambda: kc.Curriculum((X, Y[:5]), 8), r"\[103, 5\]"),
        (lambda: kc.Curriculum((X[:3], Y[:3]), 8, ids=["a", "b", "a"]), r"unique.*\['a'\]"),
        (lambda: kc.Curriculum((X, Y), 0), "batch_size=0"),
        (lambda: kc.Curriculum((X, Y), 8, "best"), "policy='best'"),
        (lambda: kc.policies.RhoLoss(Y, keep=10), r"for 10% pass 0\.1\. Received: keep=10"),
        (lambda: kc.policies.Paced(Y, lambda t: 20), r"for 20% pass 0\.2"),
        (lambda: kc.Curriculum((X, Y), 8, transform=lambda x: x), "`transform` gets one example"),
    ],
)
def test_bad_arguments_name_the_value_and_the_cure(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_fewer_rows_than_a_batch():
    model = linear_model()
    dynamics = record(model, (X[:5], Y[:5]), 32, policy=kc.policies.Paced(X[:5, 0]))
    assert_allclose(dynamics.loss[0], cross_entropy(model, X[:5], Y[:5]), atol=1e-5)


def test_transforms_get_the_progress_of_their_step():
    model, witness = witnessed_model()

    def show_progress(x, y, progress):
        return 0 * x + 80 * progress + 0.5, y

    for option in ("transform", "batch_transform"):
        record(model, numbered(8), 2, epochs=2, **{option: show_progress})
    assert_array_equal(witness.rows(), np.tile(np.repeat(np.arange(0, 80, 10), 2), 2))


def test_left_out_rows_are_scored_without_augmentation():
    def augment(x, y, training):
        return (x + 0.5 if training else x), y

    policy = kc.policies.SelfPaced(pacing=lambda t: 0.5)
    dynamics = record(witnessed_model()[0], numbered(20), 5, 2, policy, transform=augment)
    rows = np.arange(20)
    assert_array_equal(dynamics.from_inference[1], rows >= 10)
    assert_allclose(dynamics.loss[1], np.where(rows < 10, rows + 0.5, rows) ** 2)


@pytest.mark.parametrize(
    "options", [{}, pytest.param({"jit_compile": True}, marks=tensorflow_only)]
)
def test_rho_selects_as_the_reference_does(options):
    model = linear_model(features=3, **options)
    model.set_weights([np.eye(3), np.zeros(3)])
    policy = kc.policies.RhoLoss([0.05, 4.0, 0.3, 0.2, 1.5, 0.1, 0.9], keep=3 / 7)
    dynamics = record(model, (LOGITS[1], LABELS), 3, policy=policy)
    assert set(np.flatnonzero(dynamics.counts[0])) == {2, 5, 3}
    expected = [0.06588391, 3.60641408, 2.23954487, 0.93906987, 0.8619948, 0.8619948, 0.93906987]
    assert_allclose(dynamics.loss[0], expected, atol=1e-6)


@pytest.mark.parametrize("steps_per_execution", [1, 2])
def test_rho_chooses_under_the_weights_of_each_step(steps_per_execution):
    irreducible, order = np.random.default_rng(1).random(103), np.arange(103)[::-1]

    class InOrder(kc.policies.RhoLoss):
        def plan(self, context):
            return kc.policies.Plan(order)

    model = linear_model(rate=1.0, steps_per_execution=steps_per_execution)
    by_hand, chosen = linear_model(rate=1.0), []
    for rows in np.split(order, range(20, 103, 20)):
        reducible = cross_entropy(by_hand, X[rows], Y[rows]) - irreducible[rows]
        best = rows[np.argsort(-reducible)[: -(-len(rows) // 4)]]
        by_hand.train_on_batch(X[best], Y[best])
        chosen += best.tolist()
    dynamics = record(model, (X, Y), 5, policy=InOrder(irreducible, keep=0.25))
    assert set(np.flatnonzero(dynamics.counts[0])) == set(chosen)
    assert_allclose(model.get_weights()[0], by_hand.get_weights()[0], atol=1e-5)


def test_rho_scoring_changes_no_state():
    model, witness = witnessed_model()
    record(model, numbered(40), 4, policy=kc.policies.RhoLoss(np.zeros(40), keep=0.1))
    assert sorted(witness.rows()) == [36, 37, 38, 39]


@tensorflow_only
def test_a_finished_run_does_not_keep_its_data_alive():
    x = X.copy()
    reference = weakref.ref(x)
    record(linear_model(), (x, Y))
    del x
    gc.collect()
    assert reference() is None


def test_arrays_are_served_without_the_tuner_that_stalls_epochs():
    dataset = kc.Curriculum(numbered(8), 4, transform=lambda x, y: (x, y)).dataset
    assert dataset.options().autotune.enabled is False
