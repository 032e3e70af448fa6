"""What ordinary scripts do: early stopping, a second `fit`, a validation split, class balance."""

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from tests.helpers import blobs, classification, cross_entropy, fit, linear_model, record, tf

X, Y = classification(100)
DIFFICULTY = np.arange(100)


def paced(pacing):
    return kc.Curriculum((X, Y), 10, kc.policies.Paced(DIFFICULTY, pacing, balance_classes=False))


def hardest_row_by_epoch(dynamics):
    return [int(np.flatnonzero(counts).max()) for counts in dynamics.counts]


def logging(**curves):
    def log(epoch, logs):
        logs.update({name: values[epoch] for name, values in curves.items()})
        callback.model.stop_training = epoch + 1 == len(next(iter(curves.values())))

    callback = keras.callbacks.LambdaCallback(on_epoch_end=log)
    return callback


def test_a_pacing_with_a_length_follows_it_whatever_fit_and_validation_do():
    curriculum = paced(kc.pacing.Step(start=0.3, full_at=0.75, epochs=4))
    dynamics = fit(linear_model(), curriculum, 1000, [logging(val_loss=[1, 2, 3, 4])])
    assert hardest_row_by_epoch(dynamics) == [29, 29, 29, 99]


@pytest.mark.parametrize(
    ("curves", "opens_at"),
    [
        ({"val_loss": [5, 4, 4.5, 3, 2]}, 3),
        ({"val_loss": [5, 4, 3, 2, 1], "val_score": [0.1, 0.5, 0.5, 0.4, 0.6]}, 4),
    ],
)
def test_a_pacing_without_one_opens_the_rest_once_validation_stops_improving(curves, opens_at):
    dynamics = fit(linear_model(), paced(kc.pacing.Step(start=0.3)), 1000, [logging(**curves)])
    assert hardest_row_by_epoch(dynamics) == [29] * opens_at + [99] * (5 - opens_at)


def test_a_stop_with_data_unseen_is_reported():
    with pytest.warns(kc.CurriculumWarning, match="70% of the examples were never trained on"):
        fit(linear_model(), paced(kc.pacing.Step(start=0.3)), 1000, [logging(val_loss=[2, 1])])


def test_a_second_fit_goes_on_where_the_first_ended():
    model, curriculum = linear_model(), paced(kc.pacing.Step(start=0.3, full_at=0.5))
    fit(model, curriculum, 2)
    fit(model, curriculum, 2)
    assert hardest_row_by_epoch(fit(model, curriculum, 9, initial_epoch=4))[:5] == [29] + [99] * 4

    model, curriculum = linear_model(), paced(kc.pacing.Step(start=0.3, full_at=1, epochs=3))
    with pytest.warns(kc.CurriculumWarning):
        fit(model, curriculum, 50, [logging(val_loss=[1, 2])])
    assert hardest_row_by_epoch(fit(model, curriculum, 2)) == [29, 29, 29, 99]


@pytest.mark.core
@pytest.mark.parametrize("options", [{}, {"transform": lambda x, y, training: (x + training, y)}])
def test_validation_split_holds_out_the_rows_that_fit_would(options):
    plain, model = linear_model(), linear_model()
    plain.fit(X, Y, validation_split=0.255, verbose=0)
    policy = kc.policies.Paced(DIFFICULTY, lambda progress: 1)
    curriculum = kc.Curriculum((X, Y), 10, policy, validation_split=0.255, **options)
    dynamics = fit(model, curriculum, 2, validation_data=curriculum.validation_data)
    assert dynamics.ids.tolist() == list(range(74))
    assert_allclose(dynamics.logs["val_loss"], plain.history.history["val_loss"] * 2, rtol=1e-5)


def test_balanced_draws_classes_equally_or_in_given_shares():
    y = np.repeat([0, 1, 2], [80, 16, 4])
    for shares, expected in ((None, [40, 40, 40]), ({0: 3, 1: 0, 2: 1}, [90, 0, 30])):
        counts = record(
            linear_model(), (X, y), 12, 1, kc.policies.Balanced(shares), steps_per_epoch=10
        ).counts[0]
        assert_allclose(np.bincount(y, counts), expected, atol=6)
        assert np.ptp(counts[y == 2]) <= 1
    with pytest.raises(ValueError, match=r"exactly the classes.*\[0, 1, 2\]"):
        kc.Curriculum((X, y), 10, kc.policies.Balanced({0: 1, 1: 1}))


def decisions(**by_row):
    rows = [(int(row[1:]), *np.atleast_1d(np.array(made, object))) for row, made in by_row.items()]
    return (
        pd.DataFrame(rows)
        .set_index(0)
        .set_axis(["decision", "label", "position"][: len(max(rows, key=len)) - 1], axis=1)
        .rename_axis("id")
    )


@pytest.mark.parametrize("kind", ["arrays", "one_hot", "stream", "transform"])
def test_decisions_change_what_is_trained_on_and_nothing_else(kind, monkeypatch):
    monkeypatch.setattr("keras_curriculum.data.sources.stream.MEMORY_BYTES", 0)
    y, right = Y.copy(), Y.copy()
    right[[4, 50]] = (Y[[4, 50]] + 1) % 3
    made = decisions(
        r4=("relabel", "abc"[right[4]]),
        r50=("relabel", right[50]),
        r7="drop",
        r9="keep",
        r95="drop",
    )
    data = {"one_hot": (X, np.eye(3)[y]), "stream": tf.data.Dataset.from_tensor_slices((X, y))}.get(
        kind, (X, y)
    )
    options = {"transform": lambda x, y: (x, tf.one_hot(y, 3))} if kind == "transform" else {}
    is_one_hot = kind in ("one_hot", "transform")
    model = linear_model(loss=keras.losses.CategoricalCrossentropy(True) if is_one_hot else None)
    curriculum = kc.Curriculum(
        data, 8, decisions=made, class_names=list("abc"), validation_split=0.1, **options
    )
    dynamics, kept = (
        fit(model, curriculum, validation_data=curriculum.validation_data),
        np.delete(np.arange(90), 7),
    )
    assert_array_equal(dynamics.ids, kept)
    assert_array_equal(dynamics.labels, right[kept])
    assert_allclose(dynamics.loss[0], cross_entropy(model, X, right)[kept], atol=1e-5)
    assert_allclose(dynamics.logs["val_loss"], cross_entropy(model, X, Y)[90:].mean(), rtol=1e-5)
    assert_array_equal(y, Y)


def test_decisions_on_a_position_and_on_a_number():
    def served(y, **made):
        curriculum = kc.Curriculum((np.arange(2.0), y), 2, decisions=decisions(**made))
        x, y = next(curriculum.dataset.as_numpy_iterator())
        return y[np.argsort(x)].tolist()

    assert served(np.array([[1, 2, 0], [3, 0, 0]]), r0=("relabel", 4, 1)) == [[1, 4, 0], [3, 0, 0]]
    assert served(np.array([0.5, 9.0]), r1=("relabel", 1.25)) == [0.5, 1.25]
    with pytest.raises(ValueError, match="no `position`"):
        served(np.array([[1, 1, 0], [0, 1, 1]]), r0=("relabel", 1))
    with pytest.raises(kc.RecordingError, match="the label 5"):
        record(linear_model(), (X, Y), decisions=decisions(r3=("relabel", 5)))


def test_other_decisions_do_not_resume_a_run(tmp_path):
    record(linear_model(), (X, Y), decisions=decisions(r3=("relabel", 1)), save_dir=tmp_path)
    with pytest.raises(kc.StorageError, match="other decisions"):
        kc.Curriculum((X, Y), 8, decisions=decisions(r3=("relabel", 2)), save_dir=tmp_path)


def test_compare_says_whether_corrections_helped_and_takes_callbacks():
    x, _, true = blobs(120)
    y = np.where(true == 0, 1, true)
    made = pd.DataFrame(
        {"decision": "relabel", "label": 0}, pd.Index(np.flatnonzero(true == 0), name="id")
    )
    made.iloc[0, 0] = "drop"
    metric = keras.metrics.SparseCategoricalAccuracy("hits")
    options = {"epochs": 50, "seeds": 2, "verbose": 0, "decisions": made}
    stop = keras.callbacks.EarlyStopping("val_hits", min_delta=1, patience=2, mode="max")
    build = lambda: linear_model(4, 4, 0.5, metrics=[type(metric)("hits")])  # noqa: E731
    table = kc.compare(build, (x, y), [], (x, true), mode="max", callbacks=[stop], **options).table
    assert_allclose(table["final"][["shuffle", "shuffle + decisions"]], [0.75, 1], atol=0.02)
    assert table["steps"].tolist() == [12, 12]
    with pytest.raises(ValueError, match="mode='max'"):
        kc.compare(build, (x, y), [], (x, true), metric="hits")


def test_holdout_models_take_callbacks_and_class_weights():
    epochs = []
    x, y = np.zeros((40, 5), "float32"), np.arange(40) % 2

    def note():
        return [keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: epochs.append(logs))]

    build = lambda: linear_model(5, 2, 1.0)  # noqa: E731
    losses = kc.holdout_losses(
        build, (x, y), epochs=1, batch_size=20, class_weight={0: 1, 1: 0}, callbacks=note, verbose=0
    )
    # One step from 0 moves each bias by a quarter, since half of the rows pull by a half.
    assert_allclose(losses, np.log1p(np.exp(np.where(y, 0.5, -0.5))), rtol=1e-5)
    assert [logs["val_accuracy"] for logs in epochs] == [0.5, 0.5]
