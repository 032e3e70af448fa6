"""The stored format: round trips, the version-1 fixtures, and damaged files."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum.callbacks.record_keeper import RecordKeeper
from keras_curriculum.record import archives
from tests import references as ref

FIXTURES = Path(__file__).parents[1] / "fixtures"
IDS = ["a", "007", "é", "=1+1", "<b>", "x/y.png", "g"]


@pytest.mark.core
@pytest.mark.parametrize("name", ["version-1.npz", "version-1-folder"])
def test_version_1_opens_whole(name):
    dynamics = kc.Dynamics.load(FIXTURES / name)
    assert dynamics.ids.tolist() == IDS
    assert dynamics.run.class_names == ["cat", "dog", "owl"]
    assert_array_equal(dynamics.labels, ref.LABELS)
    assert_array_equal(dynamics.counts, np.ones((4, 7)))
    assert_allclose(dynamics.loss[1, :3], [0.06588391, 3.60641408, 2.23954487], atol=1e-6)
    assert_allclose(dynamics.history("el2n"), ref.EL2N, atol=1e-6)
    assert_allclose(dynamics.scores()["aum"], ref.AUM, atol=1e-6)
    assert_allclose(dynamics.scores()["confidence"], ref.CONFIDENCE, atol=1e-6)
    assert_allclose(4 * dynamics.scores()["correctness"], ref.TIMES_CORRECT)
    assert dynamics.logs["val_loss"].tolist() == [4, 3, 2, 1]


def test_version_1_scores_and_models_open():
    import keras

    assert kc.load_scores(FIXTURES / "version-1-scores.npz").to_dict() == dict(
        zip(IDS, ref.AUM, strict=True)
    )
    model = keras.saving.load_model(FIXTURES / "version-1.keras")
    # All weights are 0, so each of the three layers halves the values that have a gate.
    assert_allclose(model.predict(np.ones((1, 2, 2, 2)), verbose=0), [[[0.125, 0.25]] * 4])


distinct = {"min_size": 7, "max_size": 7, "unique": True}


@given(st.lists(st.text(), **distinct) | st.lists(st.integers(-(2**62), 2**62), **distinct))
def test_any_ids_survive(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("ids") / "record.npz"
    kc.Dynamics.from_logits(ref.LOGITS, ref.LABELS, ids).save(path)
    assert kc.Dynamics.load(path).ids.tolist() == ids


@given(st.floats(0, 0.999))
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path_factory, share):
    content = (FIXTURES / "version-1.npz").read_bytes()
    path = tmp_path_factory.mktemp("cut") / "cut.npz"
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(kc.StorageError, match=r"cut\.npz"):
        kc.Dynamics.load(path)


def test_a_newer_format_and_other_files_are_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archives, "FORMAT_VERSION", 4)
        kc.Dynamics.from_logits(ref.LOGITS, ref.LABELS).save(tmp_path / "new.npz")
    np.savez(tmp_path / "other.npz", x=np.arange(3))
    for path, message in [
        (tmp_path / "new.npz", "version 4.*Upgrade"),
        (tmp_path / "other.npz", "not from keras_curriculum"),
        (tmp_path / "absent", "does not exist"),
        (FIXTURES / "version-1-scores.npz", "dynamics were expected"),
        (FIXTURES / "version-1-folder/run.npz", "Pass its folder"),
    ]:
        with pytest.raises(kc.StorageError, match=message):
            kc.Dynamics.load(path)


def test_the_record_takes_at_most_24_bytes_per_example_and_epoch(tmp_path):
    rng = np.random.default_rng(0)
    dynamics = kc.Dynamics.from_logits(
        rng.normal(size=(2, 3000, 1000)), rng.integers(1000, size=3000)
    )
    dynamics.save(tmp_path / "record.npz")
    assert (tmp_path / "record.npz").stat().st_size <= 24 * 2 * 3000


@pytest.mark.core
def test_a_version_1_model_keeps_its_gate_penalty():
    import keras

    model = keras.saving.load_model(FIXTURES / "version-1-penalty.keras", compile=False)
    model.compile(loss="mse")
    # All weights are 0, so every gate is half open, and the output is half of the input.
    assert_allclose(model.evaluate(np.ones((1, 2)), np.full((1, 2), 0.5), verbose=0), 0.5 * 0.5)


def test_a_large_record_reads_the_same_every_time_and_in_pieces(tmp_path):
    """It is large enough to be mapped from its file, and to be judged in several chunks."""
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=1_200_000)
    labels = np.where(np.arange(len(true)) % 20 == 0, 1 - true, true)
    logits = 9 * np.eye(2, dtype="float32")[true] + rng.random((2, len(true), 2), "float32")
    dynamics = kc.Dynamics.from_logits(logits, labels)
    keeper = RecordKeeper(dynamics.run, tmp_path)
    keeper.begin_fit(dynamics, 0)
    for epoch in dynamics.epochs:
        keeper.append(epoch)
    keeper.end_fit()
    loaded, margins = kc.Dynamics.load(tmp_path), np.diff(logits[1])[:, 0]
    for _ in range(3):
        read = loaded.values("margin", 1)
        np.testing.assert_allclose(read, np.where(labels, margins, -margins), atol=1e-5)
        read[:] = 0  # That must not reach the file.
    assert (loaded.label_issues()["is_issue"].sort_index() == (labels != true)).all()
