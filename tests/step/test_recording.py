"""Each recorded value against a hand calculation."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

import keras_curriculum as kc
from tests.helpers import (
    Fixed,
    classification,
    cross_entropy,
    fit,
    linear_model,
    logits,
    numbered,
    record,
    tensorflow_only,
    tf,
    witnessed_model,
)

pytestmark = pytest.mark.core
X, Y = classification()
ONE_HOT = np.eye(3, dtype="float32")[Y]


def test_every_loss_is_filed_under_its_example_and_validation_stays_out():
    model = linear_model()
    validation = classification(50, seed=9)
    dynamics = fit(model, kc.Curriculum((X, Y), 32), epochs=2, validation_data=validation)
    assert_allclose(dynamics.loss, [cross_entropy(model, X, Y)] * 2, atol=1e-5)
    assert_array_equal(dynamics.counts, np.ones((2, 103)))
    assert_array_equal(dynamics.labels, Y)
    assert not dynamics.from_inference.any()
    assert dynamics.logs["val_loss"].notna().all()


@pytest.fixture(params=["after the epoch", "in the step"])
def either_way_of_scoring(request, monkeypatch):
    if request.param == "in the step":
        monkeypatch.setattr("keras_curriculum.step.measuring.measurer._MAX_KEPT_OUTPUTS", 0)


@pytest.mark.usefixtures("either_way_of_scoring")
def test_class_values_match_their_definitions():
    model = linear_model()
    dynamics, z = record(model, (X, Y)), logits(model, X)
    others = np.where(ONE_HOT > 0, -np.inf, z)
    expected = {
        "margin": z[ONE_HOT > 0] - others.max(axis=1),
        "rival": others.argmax(axis=1),
        "confidence": softmax(z, axis=1)[ONE_HOT > 0],
        "el2n": np.linalg.norm(softmax(z, axis=1) - ONE_HOT, axis=1),
        "correct": z.argmax(axis=1) == Y,
    }
    for name, values in expected.items():
        assert_allclose(dynamics.values(name, 0), values, atol=1e-5, err_msg=name)


def test_a_layer_that_misstates_its_width_is_recorded_by_what_it_gives():
    inner = linear_model()
    model = keras.Sequential([inner, keras.layers.Lambda(lambda z: z, output_shape=(2,))])
    model.compile(keras.optimizers.SGD(0.0), inner.loss)
    assert model.output_shape == (None, 2)
    recorded = record(model, (X, Y)).values("confidence", 0)
    assert_allclose(recorded, softmax(logits(inner, X), axis=1)[ONE_HOT > 0], atol=1e-5)


def test_recording_changes_neither_weights_nor_metrics():
    order = np.random.default_rng(0).permutation(103)

    def build():
        keras.utils.set_random_seed(3)
        stack = [keras.layers.Dense(8), keras.layers.BatchNormalization()]
        stack += [keras.layers.Dropout(0.5, seed=1), keras.layers.Dense(3, "softmax")]
        model = keras.Sequential([keras.Input((5,)), *stack])
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    plain, recorded = build(), build()
    plain.fit(X[order], Y[order], batch_size=32, epochs=2, shuffle=False, verbose=0)
    record(recorded, (X, Y), epochs=2, policy=Fixed(order))
    for ours, theirs in zip(recorded.get_weights(), plain.get_weights(), strict=True):
        assert_allclose(ours, theirs, atol=1e-5)
    for name, values in plain.history.history.items():
        assert_allclose(recorded.history.history[name], values, rtol=1e-5)


def test_one_forward_pass_per_step_and_no_retracing():
    calls = []

    class Counting(keras.layers.Layer):
        def call(self, x):
            calls.append(1)
            return x

    def count_calls(**options):
        model = keras.Sequential([keras.Input((5,)), Counting(), keras.layers.Dense(3, "softmax")])
        model.compile("sgd", "sparse_categorical_crossentropy", **options)
        counts = []
        note = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: counts.append(len(calls)))
        fit(model, kc.Curriculum((X, Y), 32), epochs=3, callbacks=[note])
        return np.diff(counts).tolist()

    assert count_calls(run_eagerly=True) == [4, 4]
    if keras.backend.backend() != "torch":
        assert count_calls() == [0, 0]


def test_weights_and_regularizers_apply_once_and_stay_out_of_the_record():
    row_weights = np.where(np.arange(103) % 2, 10.0, 0.0)
    dense = keras.layers.Dense(3, kernel_regularizer=keras.regularizers.L2(0.5))
    model = keras.Sequential([keras.Input((5,)), dense])
    model.compile(keras.optimizers.SGD(0.0), keras.losses.SparseCategoricalCrossentropy(True))
    dynamics = record(model, (X, Y, row_weights), class_weight={1: 3.0})
    losses = cross_entropy(model, X, Y)
    assert_allclose(dynamics.loss[0], losses, atol=1e-5)
    penalty = 0.5 * np.sum(model.get_weights()[0] ** 2)
    trained = np.mean(losses * row_weights * np.where(Y == 1, 3, 1)) + penalty
    assert_allclose(model.history.history["loss"], [trained], rtol=1e-5)


def cubed_error(y_true, y_pred):
    return keras.ops.sum(keras.ops.abs(y_true - y_pred) ** 3, axis=-1)


class Scaled(keras.losses.Loss):
    def call(self, y_true, y_pred):
        return 7 * keras.ops.abs(y_true - y_pred)


@pytest.mark.parametrize(
    ("loss", "by_hand"),
    [
        ("mse", lambda z: np.mean((ONE_HOT - z) ** 2, axis=1)),
        (["mae"], lambda z: np.mean(abs(ONE_HOT - z), axis=1)),
        (cubed_error, lambda z: np.sum(abs(ONE_HOT - z) ** 3, axis=1)),
        (Scaled(reduction="sum"), lambda z: 7 * np.mean(abs(ONE_HOT - z), axis=1)),
        (
            keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.3),
            lambda z: -np.sum((0.7 * ONE_HOT + 0.1) * log_softmax(z, axis=1), axis=1),
        ),
    ],
)
def test_the_loss_is_recorded_as_compiled(loss, by_hand):
    model = linear_model(loss=loss)
    assert_allclose(record(model, (X, ONE_HOT)).loss[0], by_hand(logits(model, X)), rtol=1e-4)


def test_a_loss_that_needs_other_rows_is_refused_and_another_can_be_recorded():
    model = linear_model(loss=lambda y, p: keras.ops.mean(keras.ops.var(y - p, axis=0)))
    with pytest.raises(kc.RecordingError, match="one value per example"):
        record(model, (X, ONE_HOT))
    expected = np.mean((ONE_HOT - logits(model, X)) ** 2, axis=1)
    assert_allclose(record(model, (X, ONE_HOT), loss="mse").loss[0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("units", "activation", "loss", "shape"),
    [
        (2, None, keras.losses.SparseCategoricalCrossentropy(True), "column"),
        (2, "softmax", "sparse_categorical_crossentropy", "flat"),
        (2, "softmax", "categorical_crossentropy", "one_hot"),
        (2, "softmax", lambda y, p: -keras.ops.log(keras.ops.sum(y * p, axis=1)), "one_hot"),
        (1, "sigmoid", "binary_crossentropy", "flat"),
        (1, None, keras.losses.BinaryCrossentropy(from_logits=True), "column"),
    ],
)
@pytest.mark.usefixtures("either_way_of_scoring")
def test_equivalent_models_give_the_same_scores(units, activation, loss, shape):
    y, w = Y % 2, np.linspace(-1, 1, 5)
    model = linear_model(classes=units, activation=activation, loss=loss)
    model.set_weights([np.stack([0 * w, w], axis=1)[:, -units:], np.zeros(units)])
    labels = {"flat": y, "column": y[:, None], "one_hot": np.eye(2)[y]}[shape]
    scores = record(model, (X, labels)).scores()
    margin = (2 * y - 1) * (X @ w)
    confidence = 1 / (1 + np.exp(-margin))
    assert_allclose(scores["aum"], margin, atol=1e-4)
    assert_allclose(scores["confidence"], confidence, atol=1e-5)
    assert_allclose(scores["mean_loss"], -np.log(confidence), atol=1e-4)
    assert_allclose(scores["el2n"], np.sqrt(2) * (1 - confidence), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"run_eagerly": True},
        {"steps_per_execution": 4},
        pytest.param({"jit_compile": True, "steps_per_execution": 4}, marks=tensorflow_only),
    ],
)
def test_every_way_of_compiling_records_every_row(options):
    model = linear_model(**options)
    dynamics = record(model, (X, Y), batch_size=11, epochs=2)
    assert_allclose(dynamics.loss, [cross_entropy(model, X, Y)] * 2, atol=1e-5)


def test_mixed_precision_and_gradient_accumulation_record_float32():
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = linear_model()
        model.compile(keras.optimizers.SGD(0.0, gradient_accumulation_steps=2), model.loss)
        dynamics = record(model, (X, Y))
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert dynamics.loss.dtype == "float32"
    assert_allclose(dynamics.loss[0], cross_entropy(model, X, Y), atol=0.02)


def test_nan_and_unselected_rows_never_read_as_easy():
    x, y = numbered(8)
    y[3] = np.nan
    model, _ = witnessed_model()
    dynamics = record(model, (x, y), 8, policy=Fixed([0, 1, 2, 3, 4, 5, 6, 6]))
    assert_array_equal(dynamics.loss[0], [0, 1, 4, np.inf, 16, 25, 36, np.nan])
    order = kc.policies.rank(dynamics.difficulty("last_loss").to_numpy(), np.random.default_rng(0))
    assert set(order[-2:]) == {3, 7}


def test_a_repeated_row_keeps_its_first_loss_and_counts_every_draw():
    model = linear_model(rate=1.0)
    before = cross_entropy(model, X[:3], Y[:3])
    dynamics = record(model, (X[:3], Y[:3]), 1, policy=Fixed([2, 2, 2]))
    assert_array_equal(dynamics.counts, [[0, 0, 3]])
    assert_allclose(dynamics.loss[0], [np.nan, np.nan, before[2]], atol=1e-5)


def test_loss_recorder_scores_by_inference_and_leaves_fit_alone():
    model = linear_model(rate=0.1)
    recorder = kc.LossRecorder((X, Y), 16, inference=True, ids=[f"row {n}" for n in range(103)])
    model.fit(X, Y, epochs=2, verbose=0, callbacks=[recorder])
    assert_allclose(recorder.dynamics.loss[-1], cross_entropy(model, X, Y), atol=1e-5)
    assert recorder.dynamics.from_inference.all()
    assert recorder.dynamics.scores().index[5] == "row 5"


def mix_up(x, y):
    share = tf.random.uniform(())
    return share * x + (1 - share) * x[::-1], share * y + (1 - share) * y[::-1]


@pytest.mark.parametrize(
    "blend",
    [
        mix_up,
        lambda x, y: (tf.concat([x[:, :2], tf.roll(x, 1, 0)[:, 2:]], axis=1), y),
        lambda x, y: (x, 0.5 * (y + tf.roll(y, 1, 0))),
        lambda x, y: (x[::-1], y[::-1]),
    ],
)
def test_blended_rows_are_refused(blend):
    with pytest.raises(kc.RecordingError, match="LossRecorder"):
        kc.Curriculum((X, ONE_HOT), 32, batch_transform=blend)
