"""Several devices and processes must give the record of a single device."""

import socket

import keras
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from tests.helpers import classification, finish, linear_model, run_python, start_python, tf

PROGRAM = "tests/programs/several_devices.py"


def assert_same_records(folder, reference):
    for name in ("self_paced", "rho"):
        ours, single = kc.Dynamics.load(folder / name), kc.Dynamics.load(reference / name)
        assert ours.num_epochs == 3
        assert_array_equal(ours.counts, single.counts)
        assert_allclose(ours.loss, single.loss, atol=1e-4)


def test_mirrored_strategy(tmp_path):
    for setup in ("single", "mirrored"):
        run_python(PROGRAM, tmp_path / setup, setup, KERAS_BACKEND="tensorflow")
    assert_same_records(tmp_path / "mirrored", tmp_path / "single")


def test_data_parallel_in_one_process_and_in_two(tmp_path):
    pytest.importorskip("jax")
    run_python(PROGRAM, tmp_path / "single", "single", KERAS_BACKEND="jax")
    run_python(
        PROGRAM, tmp_path / "devices", "devices", KERAS_BACKEND="jax", JAX_NUM_CPU_DEVICES="2"
    )
    assert_same_records(tmp_path / "devices", tmp_path / "single")

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    workers = [
        start_python(PROGRAM, tmp_path / f"worker{n}", "processes", port, n, KERAS_BACKEND="jax")
        for n in range(2)
    ]
    try:
        for worker in workers:
            finish(worker)
    finally:
        for worker in workers:
            worker.kill()
    assert_same_records(tmp_path / "worker0", tmp_path / "single")
    assert not (tmp_path / "worker1").exists()


def test_other_setups_are_refused_by_name(monkeypatch):
    with tf.distribute.experimental.CentralStorageStrategy().scope():
        model = linear_model()
    with pytest.raises(kc.RecordingError, match="CentralStorageStrategy"):
        kc.Curriculum(classification(), 8).set_model(model)

    model = linear_model()
    curriculum = kc.Curriculum(classification(), 8)
    monkeypatch.setattr(keras.distribution, "distribution", type("ModelParallel", (), {}))
    with pytest.raises(kc.RecordingError, match="ModelParallel"):
        curriculum.set_model(model)
