"""Setups just beside the usual ones, which plain Keras handles."""

import sys
import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from tests.helpers import (
    blobs,
    classification,
    fit,
    linear_model,
    needs_tf_data,
    record,
    tensorflow_only,
    tf,
)

X, Y = classification(60)


@pytest.mark.core
@pytest.mark.parametrize("hook", ["on_epoch_begin", "on_train_batch_end"])
def test_train_on_batch_is_keras_s_own_after_ctrl_c_in_another_callback(hook):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    model, curriculum = linear_model(rate=0.1), kc.Curriculum((X, Y), 10, "auto")
    callbacks = [curriculum, keras.callbacks.LambdaCallback(**{hook: interrupt})]
    with pytest.raises(KeyboardInterrupt):
        model.fit(curriculum.dataset, shuffle=False, verbose=0, callbacks=callbacks)
    plain = linear_model(rate=0.1)
    plain.set_weights(model.get_weights())
    for _ in range(7):
        for each in (model, plain):
            each.train_on_batch(X[:10], Y[:10])
    assert_allclose(model.get_weights()[0], plain.get_weights()[0], atol=1e-6)
    assert record(model, (X, Y)).counts.all()


@needs_tf_data
@pytest.mark.parametrize("horizon", [(6,), (6, 1)])
@pytest.mark.parametrize("size", [128, 100])
def test_a_time_series_with_a_horizon_is_read_as_batches(horizon, size):
    series = np.arange(size + 23, dtype="float32")[:, None]
    targets = np.ones((size, *horizon), "float32")
    dataset = keras.utils.timeseries_dataset_from_array(series, targets, 24, batch_size=16)
    assert kc.LossRecorder(dataset).dynamics.num_examples == size


@needs_tf_data
def test_a_short_last_element_shows_that_the_elements_are_batches():
    dataset = tf.data.Dataset.from_tensor_slices((X, X[:, :2])).batch(7)
    assert kc.LossRecorder(dataset).dynamics.num_examples == 60


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64"])
def test_duplicates_are_equal_values_of_any_dtype(dtype):
    train = np.random.default_rng(0).integers(256, size=(30, 4)).astype("uint8")
    assert kc.duplicates(train, train[10:13].astype(dtype)).index.tolist() == [10, 11, 12]


def test_large_whole_numbers_that_round_to_one_float_are_no_duplicates():
    assert kc.duplicates(np.array([[2**40], [2**40 + 1], [2**40]])).index.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("own", "theirs", "conflicts"),
    [
        ([0, 1, 1, 0], [-1, -1], [False, False]),
        ([0, 1, 1, 0], [np.nan, 0.0], [False, True]),
        ([0, 1, 1, 0], [[1.0, 0.0], [1.0, 0.0]], [False, True]),
        ([-1, 1, 1, -1], [1, 1], [True, False]),
    ],
    ids=["withheld", "NaN", "one-hot", "signs"],
)
def test_only_two_real_labels_conflict(own, theirs, conflicts):
    leaks = kc.duplicates((X[:4], np.array(own)), (X[:2], np.array(theirs)))
    assert leaks["labels_conflict"].tolist() == conflicts


def test_a_nan_is_refused_though_an_earlier_one_was_dropped():
    x = X.copy()
    x[[7, 20], 3] = np.nan
    with pytest.raises(kc.RecordingError, match="Example 20 has a missing value"):
        record(linear_model(), (x, Y), decisions=pd.DataFrame({"decision": ["drop"]}, [7]))


@pytest.mark.core
def test_batch_effects_measures_one_whole_update_when_gradients_accumulate():
    plain, model = linear_model(rate=0.3), linear_model()
    model.compile(keras.optimizers.SGD(0.3, gradient_accumulation_steps=3), plain.loss)
    model.train_on_batch(X[:5], Y[:5])  # This gradient still waits.
    effects, expected = (kc.batch_effects(m, (X, Y), 10, num_batches=2) for m in (model, plain))
    assert_allclose(effects, expected, atol=1e-5)


def test_a_model_with_a_loss_asks_for_labels():
    with pytest.raises(ValueError, match="no labels"):
        kc.teacher_scores(linear_model(), X)


def test_a_script_with_two_phases_resumes_as_its_message_says(tmp_path):
    def script(keeps_backups, *extra):
        folder = tmp_path / str(keeps_backups)
        model, curriculum = linear_model(), kc.Curriculum((X, Y), 30, save_dir=folder / "record")
        for first, last, callbacks in ((0, 2, ()), (2, 5, extra)):
            backup = keras.callbacks.BackupAndRestore(
                str(folder / str(first)), delete_checkpoint=not keeps_backups
            )
            fit(model, curriculum, last, [backup, *callbacks], initial_epoch=first)
        return curriculum.dynamics

    crash = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: 1 / (4 - epoch))
    for keeps_backups in (False, True):
        with pytest.raises(ZeroDivisionError):
            script(keeps_backups, crash)
    with pytest.raises(kc.StorageError, match="delete_checkpoint=False"):
        script(False)
    assert_array_equal([epoch.fit_epoch for epoch in script(True).epochs], range(5))


@needs_tf_data
def test_a_preprocessor_that_lacks_tensorflow_text_is_named(monkeypatch):
    def preprocess_samples(x, y):
        return None.FastWordpieceTokenizer

    monkeypatch.setitem(sys.modules, "tensorflow_text", None)
    with pytest.raises(ImportError, match="tensorflow-text"):
        kc.Curriculum((X, Y), 8).dataset.map(preprocess_samples)


@tensorflow_only
@pytest.mark.parametrize("callback", ["recorder", "curriculum"])
def test_wide_sparse_rows_are_recorded_without_being_made_dense(callback):
    width, y = 2**20, Y % 2
    x = scipy.sparse.csr_matrix((X[:, 0], (np.arange(60), 997 * np.arange(60))), (60, width))
    dense = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((width,), sparse=True), dense])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    recorder, curriculum = kc.LossRecorder((x, y)), kc.Curriculum((x, y), 30)
    tracemalloc.start()
    if callback == "recorder":
        model.fit(x[:30], y[:30], batch_size=30, verbose=0, callbacks=[recorder])
    dynamics = recorder.dynamics if callback == "recorder" else fit(model, curriculum)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(dynamics.loss[0], (X[:, 0] - y) ** 2, rtol=1e-5)
    assert dynamics.counts[0, :30].all() and peak < 15 * 4 * width


def test_one_long_sequence_costs_no_memory_for_the_others():
    x = [np.ones(10_000 if n == 5 else 3, "int32") for n in range(2000)]
    tracemalloc.start()
    kc.LossRecorder((x, np.arange(2000) % 2), padding=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7  # Padded, the rows would take 80 MB.


def test_a_pipeline_with_a_file_cache_trains_and_is_let_go(tmp_path):
    """Its iterators lock the file, so each must be gone before the next one reads."""
    tf = pytest.importorskip("tensorflow")
    x, y, _ = blobs(64)
    dataset = tf.data.Dataset.from_tensor_slices((x, y)).cache(str(tmp_path / "cache")).batch(8)
    model, recorder = linear_model(4, 4), kc.LossRecorder((x, y))
    model.fit(dataset, epochs=3, shuffle=False, verbose=0, callbacks=[recorder])
    assert (recorder.dynamics.counts == 1).all() and len(list(dataset)) == 8
