"""A record never shows another run's values, and nothing overwrites a finished run."""

import io
import json
import shutil
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import keras_curriculum as kc
from tests import stored_data
from tests.helpers import ROOT, classification, fit, linear_model, record, run_python
from tests.stored_data import SOURCES

X, Y = classification(30)
RELEASED = [ROOT / f"tests/fixtures/version-{version}-runs" for version in (1, 2)]
of_each_release = pytest.mark.parametrize("stored_runs", RELEASED, ids=["1", "2"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.*z")}


@pytest.mark.parametrize("second_data", [(X, Y), classification(30, seed=1)])
def test_a_callback_that_was_made_before_another_trained_is_refused(second_data, tmp_path):
    second = kc.Curriculum(second_data, 8, save_dir=tmp_path)
    record(linear_model(), (X, Y), epochs=2, save_dir=tmp_path)
    before, model = contents(tmp_path), linear_model()
    with pytest.raises(kc.StorageError, match="another run has written"):
        fit(model, second)
    assert contents(tmp_path) == before and int(model.optimizer.iterations.numpy()) == 0


def test_a_finished_run_of_one_epoch_is_not_taken_for_a_killed_one(tmp_path):
    record(linear_model(), (X, Y), save_dir=tmp_path)
    with pytest.raises(kc.StorageError, match="another `save_dir`"):
        record(linear_model(), (X, Y), save_dir=tmp_path)


def test_a_second_process_is_kept_out_while_the_first_trains(tmp_path):
    import keras

    code = (
        "import sys; from keras_curriculum.record.folder import RunFolder; "
        "RunFolder(sys.argv[1]).lock()"
    )
    outputs = []
    try_it = lambda *_: outputs.append(run_python("-c", code, tmp_path, status=1))  # noqa: E731
    curriculum = kc.Curriculum((X, Y), 8, save_dir=tmp_path)
    fit(linear_model(), curriculum, 1, [keras.callbacks.LambdaCallback(on_epoch_end=try_it)])
    assert "Another process is training" in outputs[0]
    run_python("-c", code, tmp_path)


def test_a_record_whose_folder_was_reused_says_so(tmp_path):
    first = record(linear_model(), (X, Y), save_dir=tmp_path / "run")
    opened = kc.Dynamics.load(tmp_path / "run")
    shutil.rmtree(tmp_path / "run")
    record(linear_model(rate=0.5), (X, Y), 8, save_dir=tmp_path / "run")
    for stale in (first, opened):
        with pytest.raises(kc.StorageError, match="removed or replaced"):
            stale.scores()


@pytest.mark.parametrize("kind", SOURCES)
def test_resuming_notices_one_changed_input_or_label(kind, tmp_path, monkeypatch):
    def open_run(x, y):
        shutil.rmtree("images", ignore_errors=True)
        data, options = SOURCES[kind](x, y)
        return kc.Curriculum(data, 64, save_dir="run", **options)

    monkeypatch.chdir(tmp_path)
    x, y = np.tile(stored_data.X, (6, 1)), np.tile(stored_data.Y, 6)
    fit(linear_model(), open_run(x, y))
    is_changed = np.arange(len(y)) == 101
    for changed in ((x + is_changed[:, None] / np.float32(4), y), (x, (y + is_changed) % 3)):
        with pytest.raises(kc.StorageError, match="other data"):
            open_run(*changed)
    assert open_run(x, y).dynamics.num_epochs == 1


@pytest.mark.parametrize("kind", SOURCES)
@of_each_release
def test_older_runs_resume_on_their_data_and_on_no_other(stored_runs, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(stored_runs / kind, "run")
    data, options = SOURCES[kind](stored_data.X, stored_data.Y)
    fit(
        linear_model(),
        kc.Curriculum(data, 8, "auto", save_dir="run", **options),
        3,
        initial_epoch=2,
    )
    resumed, stored = kc.Dynamics.load("run"), kc.Dynamics.load(stored_runs / kind)
    assert_array_equal(resumed.loss[:2], stored.loss)
    assert resumed.num_epochs == 3 and len(resumed.label_issues()) == 24
    data, options = SOURCES[kind](stored_data.X, stored_data.Y[::-1])
    with pytest.raises(kc.StorageError, match="other data"):
        kc.Curriculum(data, 8, save_dir="run", **options)


@pytest.mark.parametrize("task", stored_data.OTHER_TASKS)
def test_the_other_tasks_of_version_2_are_judged_and_resume(task, tmp_path):
    folder, (model, data) = (
        shutil.copytree(RELEASED[1] / task, tmp_path / "run"),
        stored_data.other_task(task),
    )
    stored = kc.Dynamics.load(RELEASED[1] / task)
    resumed = fit(model, kc.Curriculum(data, 8, "auto", save_dir=folder), 4, initial_epoch=2)
    assert_array_equal(resumed.loss[:2], stored.loss)
    for dynamics in (stored, resumed):
        assert dynamics.task.name == task and dynamics.label_issues()["score"].notna().all()


def test_a_model_of_version_2_loads():
    model = keras.saving.load_model(RELEASED[1] / "model.keras")
    gate = expit(2 - 2)  # Kernels of ones, on two inputs of 1, and the gate's bias.
    assert_allclose(model.predict(np.ones((1, 2)), verbose=0), gate * 2 + (1 - gate) * 1)


@of_each_release
def test_older_scores_and_comparisons_are_still_recognized(stored_runs, tmp_path):
    policy = kc.policies.Paced(kc.load_scores(stored_runs / "scores.npz"))
    assert kc.Curriculum(SOURCES["tables"](stored_data.X, stored_data.Y)[0], 8, policy).dataset
    with pytest.raises(ValueError, match="other data"):
        kc.Curriculum(SOURCES["tables"](stored_data.X + 1, stored_data.Y)[0], 8, policy)

    folder = shutil.copytree(stored_runs / "comparison", tmp_path / "comparison")
    stored = [json.loads(path.read_text())["curve"][0]["val_loss"] for path in folder.iterdir()]
    finals = stored_data.compare(folder, kc.policies.Paced(stored_data.X[:, 0])).table["final"]
    assert_allclose(sorted(finals), sorted(stored))
    with pytest.raises(kc.StorageError, match="another model, data"):
        stored_data.compare(folder, kc.policies.Paced(stored_data.X[:, 1]))


ORDER = np.random.default_rng(0).permutation(30)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(ORDER / 3),
        pd.CategoricalIndex(ORDER),
        pd.date_range("2020-03-01", periods=30, freq="D", tz="UTC")[ORDER],
        pd.period_range("2020-01", periods=30, freq="M")[ORDER],
        pd.to_timedelta(ORDER, "s"),
        pd.RangeIndex(60, 0, -2),
    ],
    ids=lambda index: type(index).__name__,
)
def test_a_pandas_index_becomes_the_ids_and_survives_storage(index, tmp_path):
    labels = pd.Series(Y, index)
    record(linear_model(), (pd.DataFrame(X, index), labels), save_dir=tmp_path / "run")
    dynamics = kc.Dynamics.load(tmp_path / "run")
    issues = dynamics.label_issues()
    assert_array_equal(labels.loc[issues.index], issues["given_label"])
    dynamics.export_issues(tmp_path / "issues.csv")
    assert "30 examples" in dynamics.report(tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("index", "other"),
    [
        (pd.MultiIndex.from_arrays([ORDER, ORDER]), None),
        (pd.Index(["a", "b"] * 15), None),
        (pd.Index(ORDER), pd.Index(ORDER[::-1])),
    ],
)
def test_an_index_that_names_no_example_is_refused(index, other):
    data = pd.DataFrame(X, index), pd.Series(Y, index if other is None else other)
    with pytest.raises(ValueError, match="ids="):
        kc.LossRecorder(data)
    assert kc.LossRecorder(data, ids=range(30)).dynamics.num_examples == 30


def test_an_array_that_claims_a_huge_shape_is_refused_by_name(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(header, claim)
    old = zipfile.ZipFile(ROOT / "tests/fixtures/version-1.npz")
    with old, zipfile.ZipFile(tmp_path / "huge.npz", "w") as new:
        for name in old.namelist():
            new.writestr(name, header.getvalue() if name.endswith("/loss.npy") else old.read(name))
    with pytest.raises(kc.StorageError, match=r"huge\.npz"):
        kc.Dynamics.load(tmp_path / "huge.npz")
