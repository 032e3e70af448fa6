"""Checkpoints, exceptions, second fits, killed processes and full disks."""

import errno
import os
import signal
import types
import zipfile

import keras
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from tests.helpers import (
    blobs,
    classification,
    cross_entropy,
    fit,
    linear_model,
    record,
    run_python,
)

X, Y = classification()


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_checkpoint_loads_without_this_package(tmp_path):
    path = tmp_path / "model.keras"
    fit(linear_model(), kc.Curriculum((X, Y), 32), 2, [keras.callbacks.ModelCheckpoint(path)])
    plain = linear_model()
    plain.fit(X, Y, verbose=0)
    plain.save(tmp_path / "plain.keras")
    with zipfile.ZipFile(path) as ours, zipfile.ZipFile(tmp_path / "plain.keras") as theirs:
        assert b"curriculum" not in ours.read("config.json")
        assert len(ours.read("model.weights.h5")) == len(theirs.read("model.weights.h5"))
    code = "import sys; sys.modules['keras_curriculum'] = None; import keras; "
    assert "18" in run_python(
        "-c", code + f"print(keras.saving.load_model('{path}').count_params())"
    )


@pytest.mark.core
def test_ctrl_c_leaves_a_clean_model_and_the_finished_epochs(tmp_path):
    def interrupt(batch, logs):
        if curriculum.dynamics.num_epochs == 2 and batch == 1:
            raise KeyboardInterrupt

    model, curriculum = linear_model(rate=0.1), kc.Curriculum((X, Y), 32)
    with pytest.raises(KeyboardInterrupt):
        fit(model, curriculum, 5, [keras.callbacks.LambdaCallback(on_train_batch_begin=interrupt)])
    assert not {"train_step", "compute_loss", "compute_metrics"} & set(vars(model))
    model.save(tmp_path / "model.keras")
    twin = keras.saving.load_model(tmp_path / "model.keras")
    for one in (model, twin):
        one.fit(X, Y, batch_size=7, epochs=2, shuffle=False, verbose=0)
    assert_allclose(model.evaluate(X, Y, verbose=0), twin.evaluate(X, Y, verbose=0), rtol=1e-6)
    assert curriculum.dynamics.num_epochs == 2
    assert fit(model, curriculum, 4, initial_epoch=2).num_epochs == 4


@pytest.mark.core
def test_a_second_fit_appends_and_another_model_is_refused():
    model, curriculum = linear_model(rate=0.1), kc.Curriculum((X, Y), 32)
    first = fit(model, curriculum, 2).loss
    model.compile("adam", model.loss)
    assert fit(model, curriculum, 3).num_epochs == 5
    assert_array_equal(curriculum.dynamics.loss[:2], first)
    with pytest.raises(kc.StorageError, match="make a new callback"):
        fit(linear_model(), curriculum)


@pytest.mark.core
def test_early_stopping_and_a_stop_inside_an_epoch():
    stop = keras.callbacks.EarlyStopping("loss", min_delta=9, restore_best_weights=True)
    assert fit(linear_model(), kc.Curriculum((X, Y), 32), 9, [stop]).num_epochs == 2

    class Halt(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = batch == 1

    dynamics = fit(linear_model(), kc.Curriculum((X, Y), 32), 9, [Halt()])
    assert dynamics.counts.sum() == np.isfinite(dynamics.loss).sum() == 64


def test_a_killed_process_loses_no_finished_epoch(tmp_path):
    program = "tests/programs/killed_run.py"
    run_python(program, tmp_path / "unbroken", "never")
    for point, kept in [
        ("step-1", 1),
        ("saving-2", 2),
        ("before_backup-3", 4),
        ("after_backup-4", 5),
    ]:
        run_python(program, tmp_path / "broken", point, status=-signal.SIGKILL)
        assert kc.Dynamics.load(tmp_path / "broken/record").num_epochs == kept
    run_python(program, tmp_path / "broken", "never")
    unbroken, broken = (kc.Dynamics.load(tmp_path / n / "record") for n in ("unbroken", "broken"))
    assert (unbroken.history("weight") != 1).any()
    assert_array_equal(broken.history("weight"), unbroken.history("weight"))
    assert_array_equal(broken.counts, unbroken.counts)
    assert_array_equal(broken.loss, unbroken.loss)


BLOBS = blobs(120, wrong=0.2)[:2]
DIFFICULTY = BLOBS[0][:, 0]
P = kc.policies


@pytest.mark.parametrize(
    "policy",
    [
        P.Auto(),
        P.Paced(DIFFICULTY),
        P.SelfPaced("aum"),
        P.Stages(DIFFICULTY, monitor="loss", threshold=1.0),
        P.LossDrop(),
        P.HardMining(),
        P.InfoBatch(),
        P.RhoLoss(DIFFICULTY, keep=0.5),
        P.ApproximateRhoLoss(DIFFICULTY),
    ],
    ids=lambda policy: type(policy).__name__,
)
@pytest.mark.filterwarnings("ignore:Training stopped before the pacing")
def test_every_policy_resumes_from_initial_epoch(policy, tmp_path):
    def stop(epoch, logs):
        model.stop_training = epoch == 2

    model = linear_model(4, 4, rate=0.5)
    first = kc.Curriculum(BLOBS, 20, policy, save_dir=tmp_path)
    fit(model, first, 6, [keras.callbacks.LambdaCallback(on_epoch_end=stop)])
    resumed = fit(model, kc.Curriculum(BLOBS, 20, policy, save_dir=tmp_path), 6, initial_epoch=3)
    unbroken = record(linear_model(4, 4, rate=0.5), BLOBS, 20, 6, policy, seed=first.seed)
    assert_array_equal(resumed.counts, unbroken.counts)
    assert_array_equal(resumed.loss, unbroken.loss)


def test_a_stored_run_is_never_overwritten(tmp_path):
    model = linear_model()
    record(model, (X, Y), epochs=3, save_dir=tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(kc.StorageError, match="other data"):
        kc.Curriculum((X, Y[::-1]), 32, save_dir=tmp_path)
    with pytest.raises(kc.StorageError, match="initial_epoch=3"):
        record(linear_model(), (X, Y), save_dir=tmp_path)
    assert snapshot(tmp_path) == before
    with pytest.warns(kc.CurriculumWarning, match="replaced-1"):
        fit(model, kc.Curriculum((X, Y), 32, save_dir=tmp_path), 2, initial_epoch=1)
    assert set(before.values()) <= set(snapshot(tmp_path).values())
    assert kc.Dynamics.load(tmp_path).num_epochs == 2


def test_a_truncated_epoch_is_refused_by_name_and_left(tmp_path):
    record(linear_model(), (X, Y), epochs=2, save_dir=tmp_path)
    os.truncate(tmp_path / "epoch-00001.npz", 900)
    before = snapshot(tmp_path)
    with pytest.raises(kc.StorageError, match=r"epoch-00001\.npz is truncated"):
        kc.Curriculum((X, Y), 32, save_dir=tmp_path)
    assert snapshot(tmp_path) == before


def test_a_full_disk_destroys_nothing_and_an_epoch_rewrites_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    model, curriculum = linear_model(), kc.Curriculum((X, Y), 32, save_dir=tmp_path)
    fit(model, curriculum, 2)
    before, written = snapshot(tmp_path), {p: p.stat().st_mtime_ns for p in tmp_path.iterdir()}
    with monkeypatch.context() as patch, pytest.raises(kc.StorageError, match="No space left"):
        patch.setattr(os, "fsync", full)
        fit(model, curriculum, 3, initial_epoch=2)
    assert snapshot(tmp_path) == before
    assert fit(model, curriculum, 3, initial_epoch=2).num_epochs == 3
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_a_record_that_outgrows_the_memory_goes_on_in_temporary_files(monkeypatch):
    # An epoch takes 103 * 20 bytes, so two fit.
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=5000))
    model = linear_model()
    dynamics = record(model, (X, Y), epochs=4)
    assert [isinstance(epoch.arrays, dict) for epoch in dynamics.epochs] == [True] * 2 + [False] * 2
    assert_allclose(dynamics.loss, [cross_entropy(model, X, Y)] * 4, atol=1e-5)
