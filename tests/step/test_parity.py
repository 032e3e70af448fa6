"""We train and measure exactly what Keras would. PARITY_CASES=200 tries more combinations."""

import os

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers, ops
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import keras_curriculum as kc
from tests.helpers import Fixed, classification, cross_entropy, fit, linear_model, logits, record
from tests.step.cases import BATCH, SIZE, Case, DocstringError

pytestmark = pytest.mark.core
SEEDS = range(int(os.environ.get("PARITY_CASES", 18)))
X, Y = classification(20)


class FixedAtWeightOne(Fixed):
    weighted = True


@pytest.mark.parametrize("seed", SEEDS)
def test_shuffling_leaves_the_weights_that_plain_fit_leaves(seed):
    case = Case(seed)
    order = case.rng.permutation(SIZE)
    plain, ours = case.model(0.05), case.model(0.05)
    case.fit_plainly(plain, order, epochs=2)
    policy = case.pick(Fixed, FixedAtWeightOne)(order)
    data = case.contained(case.parts())
    data = kc.sources.Stream(data, batched=True) if case.container == "dataset" else data
    record(ours, data, BATCH, 2, policy, class_weight=case.class_weight)
    for own, expected in zip(ours.get_weights(), plain.get_weights(), strict=True):
        assert_allclose(own, expected, rtol=1e-4, atol=1e-5, err_msg=str(vars(case)))


@pytest.mark.parametrize("seed", [len(SEEDS) + seed for seed in SEEDS])
def test_each_recorded_loss_is_what_evaluate_gives_for_that_example(seed):
    case = Case(seed)
    model, data = case.model(0.0), case.contained(case.parts())
    data = kc.sources.Stream(data, batched=True) if case.container == "dataset" else data
    recorder = kc.LossRecorder(data, BATCH)
    case.fit_plainly(model, np.arange(SIZE), callbacks=[recorder])
    assert not recorder.dynamics.from_inference.any()
    measured = {
        "LossRecorder": recorder.dynamics.loss[0],
        "Curriculum": record(model, data, BATCH, class_weight=case.class_weight).loss[0],
        "inference": kc.teacher_scores(model, data, batch_size=BATCH),
    }
    expected = case.evaluated_one_by_one()
    for name, losses in measured.items():
        assert_allclose(losses, expected, rtol=1e-4, atol=1e-5, err_msg=f"{name}: {vars(case)}")


@pytest.mark.parametrize("precision", ["float32", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("head", ["logits", "softmax", "softmax_layer", "sigmoid"])
def test_equivalent_heads_give_the_same_margins_at_every_precision(head, precision):
    gaps, y = np.array([0.5, -3, 20, -20, 40, -40], "float32"), np.array([1, 1, 1, 1, 0, 0])
    activation = head if head in ("softmax", "sigmoid") else None
    dense = layers.Dense(1 if head == "sigmoid" else 2, activation, use_bias=False, dtype=precision)
    extra = [layers.Softmax(dtype=precision)] if head == "softmax_layer" else []
    model = keras.Sequential([keras.Input((1,)), keras.Sequential([dense, *extra])])
    model.set_weights([np.array([[1.0]] if head == "sigmoid" else [[0.0, 1.0]])])
    sparse = keras.losses.SparseCategoricalCrossentropy(from_logits=head == "logits")
    model.compile(keras.optimizers.SGD(0.0), "binary_crossentropy" if head == "sigmoid" else sparse)
    margins = (2 * y - 1) * gaps
    dynamics = record(model, (gaps[:, None], y))
    assert_allclose(dynamics.values("margin", 0), margins, rtol=1e-6)
    assert_allclose(dynamics.values("confidence", 0), expit(margins), rtol=1e-5)


def test_a_probability_that_rounds_to_zero_overstates_no_margin():
    dense = layers.Dense(2, "softmax", False, "identity", dtype="mixed_float16")
    model = keras.Sequential(
        [keras.Input((2,)), dense, layers.Lambda(lambda p: p * 1, dtype="float16")]
    )
    model.compile(keras.optimizers.SGD(0.0), "sparse_categorical_crossentropy")
    margin = record(model, (np.array([[40.0, 0]]), np.array([1]))).values("margin", 0)
    assert_allclose(margin, np.log(2.0**-24), rtol=1e-5)


def test_loss_weights_that_change_during_the_run_are_followed():
    inputs = keras.Input((5,))
    model = keras.Model(inputs, [layers.Dense(1, kernel_initializer="zeros")(inputs) for _ in "ab"])
    # JAX's step reads only the variables that the model holds.
    holder = type("Holder", (keras.Model,), {"call": lambda self, x: self.inner(x)})()
    holder.inner, weight = model, holder.add_weight(shape=(), initializer="ones", trainable=False)
    holder.compile(keras.optimizers.SGD(0.0), ["mse", "mse"], loss_weights=[1.0, weight])

    class Raise(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.model.non_trainable_weights[0].assign(5.0)

    curriculum = kc.Curriculum((X, (np.ones(20), np.full(20, 2.0))), 8)
    assert_allclose(fit(holder, curriculum, 2, [Raise()]).loss, [[1 + 4] * 20, [1 + 5 * 4] * 20])
    assert_allclose(holder.history.history["loss"], [5, 21])


def test_a_series_stays_a_column_behind_a_transform():
    model = linear_model(classes=1, loss=DocstringError())
    y = pd.Series(X[:, 0])
    dynamics = record(model, (X, y), batch_transform=lambda x, y: (x, y))
    assert_allclose(dynamics.loss[0], (logits(model, X)[:, 0] - y) ** 2, rtol=1e-4)


def test_one_weight_per_example_serves_a_loss_over_positions():
    x, y, weights = X.reshape(10, 2, 5), Y.reshape(10, 2), np.arange(10.0)
    model = keras.Sequential([keras.Input((2, 5)), layers.Dense(3)])
    model.compile(keras.optimizers.SGD(0.0), linear_model().loss)
    by_row = cross_entropy(model, X, Y).reshape(10, 2).mean(axis=1)
    dynamics = record(model, (x, y, weights), 10)
    assert_allclose(dynamics.loss[0], by_row, rtol=1e-5)
    assert_allclose(model.history.history["loss"], [np.mean(by_row * weights)], rtol=1e-5)
    assert_array_equal(dynamics.sample_weights, weights)


def test_a_row_at_the_plan_s_weight_of_zero_is_recorded_with_its_padding_left_out():
    class Weightless(kc.policies.Policy):
        weighted = True

        def plan(self, context):
            return kc.policies.Plan(np.arange(10), np.arange(10) % 2)

    model = keras.Sequential([keras.Input((2, 5)), layers.Dense(3)])
    model.compile(keras.optimizers.SGD(0.0), linear_model().loss)
    data = X.reshape(10, 2, 5), Y.reshape(10, 2), np.tile([1.0, 0.0], (10, 1))
    dynamics = record(model, data, 5, policy=Weightless())
    assert_allclose(dynamics.loss[0], cross_entropy(model, X, Y)[::2], rtol=1e-5)
    assert_array_equal(dynamics.values("weight", 0), np.arange(10) % 2)


@pytest.mark.parametrize("form", ["one_hot", "ignored"])
def test_a_row_without_a_label_is_missing(form):
    has_label = np.arange(20) % 4 > 0
    y = np.eye(3)[Y] * has_label[:, None] if form == "one_hot" else np.where(has_label, Y, 255)
    sparse = keras.losses.SparseCategoricalCrossentropy(ignore_class=255)
    model = linear_model(
        activation="softmax", loss="categorical_crossentropy" if form == "one_hot" else sparse
    )
    dynamics = record(model, (X, y), 19, class_weight={0: 2.0})  # The last batch has one row.
    assert_allclose(dynamics.loss[0], np.where(has_label, cross_entropy(model, X, Y), np.nan), 1e-4)
    assert_array_equal(dynamics.labels, np.where(has_label, Y, -1))
    assert not dynamics.label_issues()["is_issue"].sort_index()[~has_label].any()


def test_a_label_beyond_the_outputs_is_named():
    y = np.where(np.arange(20) == 13, 7, Y)
    for attempt in (
        lambda: record(linear_model(), (X, y)),
        lambda: linear_model().fit(X, y, verbose=0, callbacks=[kc.LossRecorder((X, y))]),
        lambda: kc.teacher_scores(linear_model(), (X, y)),
        lambda: kc.Dynamics.from_logits(np.zeros((1, 20, 3)), y),
        lambda: record(linear_model(5, 1, 0.0, "binary_crossentropy", "sigmoid"), (X, y // 7 * 7)),
    ):
        with pytest.raises(kc.RecordingError, match="the label 7"):
            attempt()
    tagger = keras.Sequential([keras.Input((2, 5)), layers.Dense(3)])
    tagger.compile("sgd", linear_model().loss)
    with pytest.raises(kc.RecordingError, match="the label 7"):
        record(tagger, (X.reshape(10, 2, 5), y.reshape(10, 2)))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(3, kernel_regularizer="l2")

    def call(self, x):
        return self.dense(x)


@pytest.mark.parametrize("extra", [0, 1])
def test_a_compute_loss_that_changes_its_arguments_or_adds_a_term_is_followed(extra):
    class Own(Subclassed):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            loss = super().compute_loss(x, 2 - y, y_pred, sample_weight)
            return loss + ops.mean(ops.square(x)) if extra else loss

    model = Own()
    model.compile(keras.optimizers.SGD(0.0), "mse")
    y = np.eye(3, dtype="float32")[Y]
    dynamics = record(model, (X, y), 8)
    expected = np.mean((logits(model, X) - (2 - y)) ** 2, axis=1) + extra * np.mean(X**2, axis=1)
    assert_allclose(dynamics.loss[0], expected, rtol=1e-4)


def test_inference_goes_through_a_custom_test_step_and_leaves_no_trace():
    class Own(Subclassed):
        def test_step(self, *arguments):
            *state, (x, y) = arguments
            return super().test_step(*state, (x / 2, y))

    model = Own()
    model.compile("sgd", linear_model().loss, metrics=["accuracy"])
    model.evaluate(X, Y, verbose=0)
    before = [np.array(v.numpy()) for v in model.metrics_variables]
    assert_allclose(kc.teacher_scores(model, (X, Y)), cross_entropy(model, X / 2, Y), rtol=1e-4)
    for variable, value in zip(model.metrics_variables, before, strict=True):
        assert_array_equal(variable.numpy(), value)


def test_inference_takes_no_more_rows_at_once_than_the_batch_size():
    sizes = []

    class Noting(layers.Layer):
        def call(self, x):
            sizes.append(x.shape[0] or 0)
            return x

    model = keras.Sequential([keras.Input((5,)), Noting(), layers.Dense(3)])
    model.compile("sgd", linear_model().loss, run_eagerly=True)
    sizes.clear()
    record(model, (X, Y), 3, 2, kc.policies.SelfPaced(pacing=lambda t: 0.3))
    assert max(sizes) == 3


def test_a_step_that_takes_no_weights_is_told_of_them():
    class Own(Subclassed):
        def train_step(self, *arguments):
            *state, (x, y) = arguments
            return super().train_step(*state, (x, y))

    model = Own()
    model.compile("sgd", linear_model().loss)
    with pytest.raises(kc.RecordingError, match="unpack_x_y_sample_weight"):
        record(model, (X, Y), policy=kc.policies.InfoBatch())
