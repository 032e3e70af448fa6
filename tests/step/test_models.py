"""Tasks and models other than a plain classifier."""

import keras
import numpy as np
import pytest
from keras import layers, ops
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax

import keras_curriculum as kc
from tests.helpers import (
    classification,
    cross_entropy,
    linear_model,
    logits,
    record,
    tensorflow_only,
    tf,
)

pytestmark = pytest.mark.core
X, Y = classification(40)
FROM_LOGITS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def frozen(model, loss, **options):
    model.compile(keras.optimizers.SGD(0.0), loss, **options)
    return model


def position_losses(z, y):
    return -np.take_along_axis(log_softmax(z, axis=-1), y[..., None], -1)[..., 0]


def test_regression_has_loss_scores_and_says_why_it_has_no_others():
    model = linear_model(classes=1, loss="mse")
    dynamics = record(model, (X, Y.astype("float32")))
    expected = (logits(model, X)[:, 0] - Y) ** 2
    assert_allclose(dynamics.scores()["mean_loss"], expected, atol=1e-4)
    assert "aum" not in dynamics.scores()
    with pytest.raises(ValueError, match="one class"):
        dynamics.scores(["aum"])
    issues = dynamics.label_issues()
    assert issues.index[0] == expected.argmax()
    assert "position" in issues and "mean_loss" not in issues


def test_multi_label():
    y = (X[:, :3] > 0).astype("float32")
    model = linear_model(activation="sigmoid", loss="binary_crossentropy")
    dynamics, p = record(model, (X, y)), expit(logits(model, X))
    assert_allclose(dynamics.loss[0], -np.log(np.where(y, p, 1 - p)).mean(axis=1), atol=1e-5)
    assert not dynamics.is_classifier


def test_segmentation_ignores_void_pixels_and_takes_class_weights():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(9, 4, 4, 2)).astype("float32"), rng.integers(3, size=(9, 4, 4))
    void = rng.random(y.shape) < 0.3
    void[5] = True
    loss = keras.losses.SparseCategoricalCrossentropy(True, ignore_class=255)
    model = frozen(keras.Sequential([keras.Input((4, 4, 2)), layers.Dense(3)]), loss)
    dynamics = record(model, (x, np.where(void, 255, y)), 9, class_weight={2: 5.0})
    losses = np.ma.array(position_losses(logits(model, x), y), mask=void)
    assert_allclose(dynamics.loss[0], losses.mean(axis=(1, 2)).filled(np.nan), atol=1e-5)
    weighted = (losses * np.where(y == 2, 5, 1)).mean()
    assert_allclose(model.history.history["loss"], [weighted], rtol=1e-4)


@pytest.mark.parametrize("length", [10, 50])
def test_padding_does_not_move_a_sentence_s_loss(length):
    rng = np.random.default_rng(0)
    used = np.arange(length) < np.array([3, 10, 7, 1, 5, 9])[:, None]
    tokens, tags = (np.zeros((6, length), "int32") for _ in range(2))
    tokens[used], tags[used] = rng.integers(1, 9, used.sum()), rng.integers(3, size=used.sum())
    stack = [layers.Embedding(9, 4, "normal", mask_zero=True), layers.Dense(3)]
    model = frozen(keras.Sequential([keras.Input((length,), dtype="int32"), *stack]), FROM_LOGITS)
    model.set_weights([rng.normal(size=weight.shape) for weight in model.get_weights()])
    # InfoBatch adds row weights, and its first epoch is a plain shuffle.
    curriculum_loss = record(model, (tokens, tags), 4, policy=kc.policies.InfoBatch()).loss[0]
    losses = position_losses(logits(model, model.get_weights()[0][tokens]), tags)
    expected = np.ma.array(losses, mask=~used).mean(axis=1)
    assert_allclose(curriculum_loss, expected, atol=1e-5)
    assert_allclose(kc.teacher_scores(model, (tokens, tags)), expected, atol=1e-5)


@pytest.mark.parametrize("form", [dict, list])
def test_two_heads_follow_their_weights_and_one_can_be_chosen(form):
    inputs = {"a": keras.Input((2,), name="a"), "b": keras.Input((3,), name="b")}
    joined = layers.Concatenate()([inputs["a"], inputs["b"]])
    outputs = {n: layers.Dense(size, name=n)(joined) for n, size in (("kind", 3), ("even", 2))}
    model = keras.Model(inputs, outputs if form is dict else list(outputs.values()))
    losses = {"kind": FROM_LOGITS, "even": FROM_LOGITS}
    frozen(model, losses, loss_weights={"kind": 2.0, "even": 0.25})
    x, y = {"a": X[:, :2], "b": X[:, 2:]}, {"kind": Y, "even": Y % 2}
    by_head = {n: position_losses(X @ model.get_layer(n).get_weights()[0], y[n]) for n in y}
    data = (x, y if form is dict else list(y.values()))
    dynamics = record(model, data, output="even")
    assert_allclose(dynamics.loss[0], 2 * by_head["kind"] + 0.25 * by_head["even"], atol=1e-5)
    assert_allclose(dynamics.loss.mean(), model.history.history["loss"][0], rtol=1e-5)
    assert_allclose(dynamics.scores()["confidence"], np.exp(-by_head["even"]), atol=1e-5)
    assert not record(model, data).is_classifier
    with pytest.raises(kc.RecordingError, match="output='odd'"):
        record(model, data, output="odd")


@tensorflow_only
def test_string_inputs():
    texts = ["good film", "bad film", "très good", "bad bad"] * 5
    y = np.arange(20) % 2
    vectorize = layers.TextVectorization(output_mode="count")
    vectorize.adapt(texts)
    stack = [keras.Input((), dtype="string"), vectorize, layers.Dense(2)]
    model = frozen(keras.Sequential(stack), FROM_LOGITS)
    expected = cross_entropy(model, vectorize(texts), y)
    for policy in ("shuffle", kc.policies.RhoLoss(np.zeros(20), keep=0.5)):
        assert_allclose(record(model, (texts, y), 4, policy=policy).loss[0], expected, atol=1e-5)


def test_autoencoder():
    model = linear_model(classes=5, loss="mse")
    dynamics = record(model, X, transform=lambda x: (x, x))
    assert_allclose(dynamics.loss[0], np.mean((logits(model, X) - X) ** 2, axis=1), rtol=1e-4)


class Linear(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(3)

    def call(self, x):
        return self.dense(x)


def test_own_compute_loss_without_a_compiled_loss():
    class Own(Linear):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            return ops.mean(ops.square(y_pred - x[:, :3]))

    model = frozen(Own(), None)
    dynamics = record(model, (X, Y))
    assert_allclose(dynamics.loss[0], np.mean((logits(model, X) - X[:, :3]) ** 2, 1), rtol=1e-4)


def test_own_train_step_still_runs():
    class Own(Linear):
        def train_step(self, *arguments):
            ran.append(True)
            return super().train_step(*arguments)

    ran = []
    model = frozen(Own(), FROM_LOGITS)
    assert_allclose(record(model, (X, Y)).loss[0], cross_entropy(model, X, Y), atol=1e-5)
    assert ran


@tensorflow_only
def test_hand_written_train_steps_are_recorded_or_sent_to_loss_recorder():
    class Own(Linear):
        def train_step(self, data):
            x, y = data
            with tf.GradientTape() as tape:
                loss = loss_of(self, y, self(x))
            self.optimizer.apply(
                tape.gradient(loss, self.trainable_weights), self.trainable_weights
            )
            return {"loss": loss}

    loss_of = lambda model, y, z: model.compute_loss(y=y, y_pred=z)  # noqa: E731
    model = frozen(Own(), FROM_LOGITS)
    assert_allclose(record(model, (X, Y)).loss[0], cross_entropy(model, X, Y), atol=1e-5)

    loss_of = lambda model, y, z: FROM_LOGITS(y, z)  # noqa: E731
    model = frozen(Own(), None)
    with pytest.raises(kc.RecordingError, match="LossRecorder"):
        record(model, (X, Y))
    recorder = kc.LossRecorder((X, Y), loss=FROM_LOGITS)
    model.fit(X, Y, verbose=0, callbacks=[recorder])
    assert_allclose(recorder.dynamics.loss[0], cross_entropy(model, X, Y), atol=1e-5)


def test_a_keras_2_model_is_refused():
    legacy = type("Sequential", (), {"__module__": "tf_keras.src.engine.sequential"})()
    with pytest.raises(ValueError, match="Keras 2"):
        kc.Curriculum((X, Y), 8).set_model(legacy)
