"""Policies are NumPy code, so these tests need no model."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum import policies
from keras_curriculum.policies.base import checked_plan
from keras_curriculum.policies.drawing import draw_paced, pool_size
from keras_curriculum.record.ids import Identity, make_index
from keras_curriculum.record.ordering import CACHED_ROWS, rising_order
from keras_curriculum.record.storage import Run
from tests import references as ref

RNG = np.random.default_rng(0)
NO_NAN = {"allow_nan": False}


def context_after(losses=(), size=None, labels=None, logs=(), epochs=100, batch_size=1, **options):
    """The context for the epoch that follows these rows of losses."""
    size = size or len(losses[0])
    dynamics = kc.Dynamics(Run(Identity(make_index(None, size))))
    for number, loss in enumerate(losses):
        builder = dynamics.next_epoch(dynamics.task)
        builder.add(np.arange(size), {"loss": np.asarray(loss, "float32")})
        dynamics.append(builder.build(np.ones(size, int), number))
        dynamics.epochs[-1].logs = logs[number] if logs else {}
    options.setdefault("epoch", len(losses))
    return policies.Context(
        dynamics, epochs=epochs, batch_size=batch_size, read_labels=lambda: labels, **options
    )


def pool(policy, context):
    return set(checked_plan(policy, context).rows.tolist())


@pytest.mark.parametrize(
    ("name", "size", "total", "full_at", "start", "steps", "sizes"), ref.WU_PACING
)
def test_pacing_agrees_with_wu(name, size, total, full_at, start, steps, sizes):
    pacing = getattr(kc.pacing, name)(start, full_at)
    assert_allclose([pool_size(pacing(step / total), size, 0) for step in steps], sizes, atol=1)


@pytest.mark.parametrize(
    ("size", "start", "growth", "length", "steps", "sizes"), ref.HACOHEN_PACING
)
def test_the_staircase_agrees_with_hacohen(size, start, growth, length, steps, sizes):
    pacing = kc.pacing.Staircase(start, growth, length / 700)
    assert_allclose([pool_size(pacing(step / 700), size, 0) for step in steps], sizes, atol=1)


def test_class_balance_agrees_with_wu_on_balanced_data():
    difficulty = np.argsort([0, 1, 2, 5, 3, 8, 4, 6, 7]).astype(float)
    order = policies.rank(difficulty, RNG, np.repeat([0, 1, 2], 3))
    assert np.sort(order.reshape(3, 3)).tolist() == [[0, 5, 8], [1, 3, 6], [2, 4, 7]]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(0, 99))
def test_every_beginning_of_a_balanced_order_has_the_data_s_proportions(labels, seed):
    labels, rng = np.array(labels), np.random.default_rng(seed)
    difficulty = rng.random(len(labels))
    order = policies.rank(difficulty, rng, labels)
    assert sorted(order) == list(range(len(labels)))
    for label in set(labels):
        own, share = labels[order] == label, np.mean(labels == label)
        assert (np.diff(difficulty[order][own]) > 0).all()
        assert_allclose(np.cumsum(own), share * np.arange(1, len(own) + 1), atol=1 + 5 * share)


@given(st.sampled_from([32, 64]).flatmap(lambda n: arrays(f"float{n}", 40, elements=NO_NAN)))
@example(1 + np.array([3, 1, 2, 1]) * 1e-12)
def test_sorting_agrees_with_numpy_s_stable_sort(keys):
    assert_array_equal(rising_order(keys), np.argsort(keys, kind="stable"))


def test_a_pool_beyond_the_cache_is_drawn_in_whole_passes_and_well_mixed():
    size = CACHED_ROWS + 7
    rows = 3 * np.arange(size)
    first, second, rest = np.split(policies.draw(rows, 2 * size + 99, RNG), [size, 2 * size])
    assert_array_equal(np.sort([first, second]), [rows, rows])
    assert len(set(rest)) == 99
    # Independent orders correlate with a standard error of 1 / sqrt(size), which is 0.001.
    orders = [rows, first, second, np.roll(first, 1), first % 2]
    assert_allclose(np.corrcoef(orders), np.eye(5), atol=0.005)


@given(st.lists(st.integers(3, 30), min_size=1, max_size=25), st.integers(0, 99))
def test_no_row_is_drawn_before_it_opens(sizes, seed):
    order = np.random.default_rng(seed).permutation(30)
    rows = draw_paced(order, sizes.__getitem__, 3 * len(sizes) - 1, 3, np.random.default_rng(seed))
    assert len(rows) == 3 * len(sizes) - 1
    for step, size in enumerate(sizes):
        assert set(rows[3 * step : 3 * step + 3]) <= set(order[:size])


@given(st.integers(1, 30), st.integers(30, 99))
def test_a_steady_pool_is_drawn_evenly(size, total):
    counts = np.bincount(draw_paced(np.arange(30), lambda _: size, total, 4, RNG), minlength=size)
    assert len(counts) == size and np.ptp(counts) <= 1


def test_a_growing_pool_repeats_no_row_while_another_waits():
    rows = draw_paced(np.arange(100), lambda step: 55 + 5 * step, 100, 10, RNG)
    assert sorted(rows) == list(range(100))


def test_the_three_orders():
    def opened(order, epoch=0):
        policy = policies.Paced(np.arange(100), lambda t: 0.1, order)
        return pool(policy, context_after([np.zeros(100)] * epoch, size=100))

    assert opened("easy_first") == set(range(10))
    assert opened("hard_first") == set(range(90, 100))
    assert opened("random") == opened("random", epoch=1) != opened("easy_first")


@pytest.mark.parametrize(
    "policy",
    [
        policies.Paced(np.arange(1000), lambda t: 0.05),
        policies.SelfPaced(pacing=lambda t: 0.05),
        policies.Stages(np.arange(1000), 5),
        policies.HardMining(0.05, 0),
        policies.LossDrop(0.05),
    ],
)
def test_a_rare_class_stays_in_every_pool(policy):
    labels = np.where(np.arange(1000) // 10 == 50, 2, np.arange(1000) % 2)
    context = context_after([np.zeros(1000), np.arange(1000)], labels=labels)
    assert 2 in labels[list(pool(policy, context))]


def test_self_paced_warms_up_then_follows_the_record():
    policy = policies.SelfPaced(pacing=lambda t: 0.5)
    assert pool(policy, context_after(size=4)) == {0, 1, 2, 3}
    assert pool(policy, context_after([[1, 2, 3, 4], [9, 1, 8, 2]])) == {1, 3}


def test_stages_open_on_schedule_within_an_epoch():
    policy = policies.Stages([5, 5, 7, 7, 9, 9, 9, 9], None, opens_at=[0.25, 0.5], cumulative=False)
    rows = checked_plan(policy, context_after(size=8, epochs=1)).rows
    assert [set(part) for part in np.split(rows, [2, 4])] == [{0, 1}, {2, 3}, {4, 5, 6, 7}]


def test_stages_open_on_mastery():
    policy = policies.Stages(np.arange(9), monitor="accuracy", threshold=0.9)
    for history, size in ([[0.5], 3], [[0.5, 0.95, 0.7], 6], [[0.9, 1, 1, 1], 9]):
        logs = [{"loss": 1, "accuracy": value} for value in history]
        assert pool(policy, context_after([np.zeros(9)] * len(logs), logs=logs)) == set(range(size))
    with pytest.raises(ValueError, match="monitor='accuracy'"):
        pool(policy, context_after([np.zeros(9)], logs=[{"loss": 1}]))


def test_loss_drop_hard_mining_and_approximate_rho():
    context = context_after([[5, 1, 5, 1, 5], [4, 2, 3, 1.5, 0]])
    assert pool(policies.LossDrop(), context) == {1, 3}
    assert pool(policies.HardMining(0.4, 0), context) == {0, 2}
    mixed = pool(policies.HardMining(0.4, 0.2), context)
    assert len(mixed) == 3 and {0, 2} < mixed
    assert pool(policies.ApproximateRhoLoss([4, 0, 3, 0, 0], keep=0.4), context) == {1, 3}


@pytest.mark.parametrize(("prune", "weights"), [(0.5, [2, 2]), (0.25, [4 / 3] * 3), (0.95, [])])
def test_infobatch_agrees_with_the_reference(prune, weights):
    context = context_after([[0.1, 0.2, 0.3, 0.4, 0.5, 1.0, 2.0, 3.5]])
    plan, kept = checked_plan(policies.InfoBatch(prune), context), 3 + len(weights)
    assert {5, 6, 7} <= set(plan.rows[:kept]) and len(set(plan.rows[:kept])) == kept
    assert_allclose(np.sort(plan.weights[:kept]), [1, 1, 1, *weights], rtol=1e-6)


@pytest.mark.parametrize(("epochs", "last_pruned"), [(8, 6), (10, 7), (90, 77), (200, 174)])
def test_infobatch_ends_on_all_data_at_weight_one(epochs, last_pruned):
    pruned, full = (
        checked_plan(policies.InfoBatch(), context_after([range(8)], epochs=epochs, epoch=epoch))
        for epoch in (last_pruned, last_pruned + 1)
    )
    assert pruned.weights.max() == 2 and (full.weights == 1).all()
    assert_array_equal(np.sort(full.rows), range(8))


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (policies.Plan(np.arange(3)), "`context.size` = 4"),
        (policies.Plan(np.arange(4) - 1), "from 0 to 3"),
        (policies.Plan(np.ones(4, bool)), "integer array"),
        (policies.Plan(np.arange(4), np.ones(4)), "weighted = True"),
    ],
)
def test_a_plan_that_cannot_be_followed_is_refused(plan, message):
    policy = type("Own", (policies.Policy,), {"plan": lambda self, context: plan})()
    with pytest.raises(ValueError, match=message):
        checked_plan(policy, context_after(size=4))
