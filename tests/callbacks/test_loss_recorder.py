"""`LossRecorder` recognizes rows in `fit`'s own batches, and never guesses."""

import copy

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import keras_curriculum as kc
from tests.helpers import (
    classification,
    cross_entropy,
    fit,
    linear_model,
    run_python,
    tensorflow_only,
    tf,
)

X, Y = classification()


def slices(parts):
    return tf.data.Dataset.from_tensor_slices(parts)


class Shuffling(keras.utils.PyDataset):
    order = np.arange(103)

    def __len__(self):
        return 11

    def __getitem__(self, n):
        return X[self.order[10 * n : 10 * n + 10]], Y[self.order[10 * n : 10 * n + 10]]

    def on_epoch_end(self):
        self.order = np.random.permutation(103)


def recorded(model, data, *inputs, epochs=2, **options):
    recorder = kc.LossRecorder(data)
    model.fit(*inputs, epochs=epochs, verbose=0, callbacks=[recorder], **options)
    return recorder.dynamics


@pytest.mark.core
@pytest.mark.parametrize(
    "inputs",
    [
        lambda: (X, Y),
        lambda: (pd.DataFrame(X.astype("float64")), pd.Series(Y)),
        lambda: (scipy.sparse.csr_matrix(X), Y),
        lambda: (slices((X, Y)).shuffle(103).batch(16).prefetch(3),),
        lambda: (slices((X, Y)).filter(lambda *_: True).shuffle(9).batch(16),),
        lambda: (Shuffling(),),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(shuffle|ran out of data)")
def test_every_row_is_recorded_from_the_training_pass(inputs):
    model = linear_model()
    dynamics = recorded(model, (X, Y), *inputs(), class_weight={0: 1.0, 1: 3.0, 2: 1.0})
    assert_allclose(dynamics.loss, [cross_entropy(model, X, Y)] * 2, atol=1e-5)
    assert_array_equal(dynamics.counts, np.ones((2, 103)))
    assert_array_equal(dynamics.sample_weights, np.where(Y == 1, 3, 1))
    assert not dynamics.from_inference.any()


@pytest.mark.core
def test_the_loss_is_the_one_before_the_update_and_training_is_unchanged():
    plain, model = linear_model(rate=1.0), linear_model(rate=1.0)
    before = cross_entropy(model, X, Y)
    plain.fit(X, Y, batch_size=103, verbose=0)
    dynamics = recorded(model, (X, Y), X, Y, batch_size=103, epochs=1)
    assert_allclose(dynamics.loss[0], before, atol=1e-5)
    assert_allclose(model.get_weights()[0], plain.get_weights()[0], atol=1e-6)
    assert not hasattr(model.train_function, "patch")


@pytest.mark.core
def test_held_out_and_nearly_equal_rows_are_scored_by_inference():
    x, y = X.copy(), Y.copy()
    x[3, 4], y[5] = np.nextafter(x[3, 4], 9), (y[5] + 1) % 3
    model = linear_model(steps_per_execution=2)
    dynamics = recorded(
        model, (X, Y), x, y, validation_split=0.2, class_weight={0: 1.0, 1: 3.0, 2: 1.0}
    )
    assert_array_equal(dynamics.sample_weights, np.where(Y == 1, 3, 1))
    is_met = (np.arange(103) < 82) & ~np.isin(np.arange(103), [3, 5])
    assert_array_equal(dynamics.counts, [is_met] * 2)
    assert_array_equal(dynamics.from_inference, [~is_met] * 2)
    assert_allclose(dynamics.loss, [cross_entropy(model, X, Y)] * 2, atol=1e-5)


def test_identical_rows_share_their_values_and_their_arrivals(tmp_path):
    rows = np.array([0, 1, 0, 2, 1, 0])
    dropout = keras.Sequential([keras.Input((5,)), keras.layers.Dropout(0.5), linear_model()])
    dropout.compile("sgd", linear_model().loss)
    trained = [0, 0, 0, 0, 1, 2, 2]
    recorded(dropout, (X[rows], Y[rows]), X[trained], Y[trained], epochs=1).save(tmp_path / "r.npz")
    dynamics = kc.Dynamics.load(tmp_path / "r.npz")
    assert dynamics.counts[0].tolist() == [2, 1, 1, 2, 0, 1]
    assert len(set(dynamics.loss[0, rows == 0])) == len(set(dynamics.loss[0, rows == 1])) == 1
    assert not dynamics.from_inference.any()


@pytest.mark.parametrize(
    "options", [{}, pytest.param({"jit_compile": True}, marks=tensorflow_only)]
)
def test_an_epoch_far_longer_than_the_data_counts_every_arrival(options, monkeypatch):
    monkeypatch.setattr("keras_curriculum.callbacks.fit_rows.SPARE_ROWS", 40)
    repeated = slices((X[:10], Y[:10])).repeat().batch(5)
    dynamics = recorded(
        linear_model(**options), (X[:10], Y[:10]), repeated, steps_per_epoch=60, shuffle=False
    )
    assert_array_equal(dynamics.counts, np.full((2, 10), 30))


def test_recorders_work_beside_each_other_and_beside_a_curriculum():
    model, held_out = linear_model(), classification(30, seed=5)
    validation, training = kc.LossRecorder(held_out), kc.LossRecorder((X, Y))
    other_loss = kc.LossRecorder((X, Y), loss=lambda y, z: keras.ops.max(z, axis=1))
    model.fit(X, Y, verbose=0, callbacks=[validation, training, other_loss])
    assert validation.dynamics.from_inference.all() and training.dynamics.counts.all()
    assert_allclose(validation.dynamics.loss[0], cross_entropy(model, *held_out), atol=1e-5)
    assert_allclose(other_loss.dynamics.loss[0], model.predict(X, verbose=0).max(axis=1), atol=1e-5)
    assert fit(model, kc.Curriculum((X, Y), 32), callbacks=[training]).counts.all()
    assert training.dynamics.from_inference[1].all()


def test_it_names_the_files_of_keras_s_own_shuffled_folder(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(12):
        (tmp_path / "ab"[n % 2]).mkdir(exist_ok=True)
        pixels = rng.integers(255, size=(5 + n, 7, 3), dtype="uint8")
        Image.fromarray(pixels).save(tmp_path / "ab"[n % 2] / f"{n}.jpg")
    stack = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(2)]
    model = keras.Sequential(stack)
    model.compile(keras.optimizers.SGD(0.0), linear_model().loss)
    shuffled = keras.utils.image_dataset_from_directory(tmp_path, image_size=(4, 4), batch_size=5)
    dynamics = recorded(
        model, kc.sources.ImageFolder(tmp_path, image_size=4), shuffled, shuffle=False
    )
    ordered = keras.utils.image_dataset_from_directory(tmp_path, image_size=(4, 4), shuffle=False)
    images, labels = next(ordered.as_numpy_iterator())
    expected = pd.Series(
        cross_entropy(model, images.reshape(12, -1) / 255, labels), ordered.file_paths
    )
    assert_allclose(dynamics.scores()["mean_loss"][expected.index], expected, atol=1e-5)
    assert dynamics.counts.all()


def test_sequences_are_recognized_however_far_fit_pads_them():
    sentences = [list(range(1, n + 2)) for n in range(9)]
    stack = [keras.layers.Embedding(10, 5, mask_zero=True), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([*stack, keras.layers.Dense(3)])
    model.compile("sgd", linear_model().loss)
    recorder = kc.LossRecorder((sentences, Y[:9]), padding=0)
    padded = keras.utils.pad_sequences(sentences, 20, padding="post")
    model.fit(padded, Y[:9], verbose=0, callbacks=[recorder])
    assert recorder.dynamics.counts.all()


def test_each_trial_of_a_tuner_has_its_own_record(tmp_path):
    keras_tuner = pytest.importorskip("keras_tuner")

    def build(choices):
        model = linear_model()
        model.set_weights([np.zeros((5, 3)), np.array([choices.Choice("bias", [0.0, 9.0]), 0, 0])])
        return model

    recorder = kc.LossRecorder((X, Y), save_dir=tmp_path / "records", log_dir=tmp_path / "logs")
    curriculum = kc.Curriculum((X, Y), 32, "auto")
    for callback, inputs in ((recorder, (X, Y)), (curriculum, (curriculum.dataset,))):
        tuner = keras_tuner.GridSearch(build, "loss", directory=tmp_path, overwrite=True)
        tuner.search(*inputs, epochs=2, shuffle=False, verbose=0, callbacks=[callback])
        assert [trial.loss.shape for trial in callback.trials] == [(2, 103)] * 2
        assert_allclose(callback.trials[0].loss, np.log(3), rtol=1e-5)
        assert_allclose(callback.trials[1].loss[0, Y > 0], 9, atol=1e-3)
    assert kc.Dynamics.load(tmp_path / "records/trial-1").num_epochs == 2
    assert copy.deepcopy(recorder).trials is recorder.trials


def test_scores_are_averaged_by_id_over_folds_that_overlap():
    table, runs, by_hand = pd.DataFrame(X[:30]), [], np.full((3, 30), np.nan)
    for fold in range(3):
        rows = np.flatnonzero(np.arange(30) // 10 != fold)
        model = linear_model()
        model.set_weights([weight * (fold + 1) for weight in model.get_weights()])
        runs.append(
            recorded(model, (table.iloc[rows], Y[rows]), table.iloc[rows], Y[rows], epochs=1)
        )
        by_hand[fold, rows] = cross_entropy(model, X[rows], Y[rows])
    average = kc.average_scores(runs)["mean_loss"].sort_index()
    assert_allclose(average, np.nanmean(by_hand, axis=0), rtol=1e-4)
    unnamed = [recorded(linear_model(), (X[n : n + 9], Y[:9]), X, Y, epochs=1) for n in (0, 1)]
    with pytest.raises(ValueError, match="Give each callback `ids`"):
        kc.average_scores(unnamed)


def test_arrays_need_no_tensorflow_on_jax():
    pytest.importorskip("jax")
    code = """
import sys; sys.modules["tensorflow"] = None
import keras, numpy as np, keras_curriculum as kc
x, y = np.eye(4, dtype="float32"), np.arange(4) % 2
model = keras.Sequential([keras.Input((4,)), kc.layers.Highway(), keras.layers.Dense(2, "softmax")])
model.compile("sgd", "sparse_categorical_crossentropy")
recorder = kc.LossRecorder((x, y))
model.fit(x, y, verbose=0, callbacks=[recorder])
kc.prune_highway(model, x, verbose=0)
sizes = map(len, (kc.teacher_scores(model, (x, y)), kc.gate_scores(model, x), kc.duplicates(x)))
print("result", recorder.dynamics.counts.sum(), *sizes)
"""
    assert "result 4 4 4 0" in run_python("-c", code, KERAS_BACKEND="jax")
