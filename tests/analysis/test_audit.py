"""`audit`: with labels, without them, and from predictions."""

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import keras_curriculum as kc
from tests.helpers import blobs, classification, cross_entropy, linear_model, logits

pytestmark = pytest.mark.core
X, Y = classification()


def audit(*arguments, **options):
    return kc.audit(*arguments, verbose=0, **options)


def flagged(dynamics):
    return set(dynamics.label_issues().query("is_issue").index)


def test_a_test_set_gets_verdicts_a_page_and_decisions(tmp_path):
    x, given, true = blobs(wrong=0.05)
    model = linear_model(4, 4)
    model.set_weights([3 * np.eye(4), np.zeros(4)])
    dynamics = audit(model, (x, given), class_names=list("abcd"))
    assert_allclose(dynamics.loss, [cross_entropy(model, x, given)], atol=1e-4)
    assert dynamics.from_inference.all() and not dynamics.counts.any()
    wrong = set(np.flatnonzero(given != true))
    assert len(flagged(dynamics) ^ wrong) <= len(wrong) // 5
    dynamics.save(tmp_path / "test.npz")
    loaded = kc.Dynamics.load(tmp_path / "test.npz")
    decided = pd.DataFrame({"decision": ["drop"]}, index=[min(wrong)])
    assert loaded.label_issues(decided).index[-1] == min(wrong)
    assert "600 examples" in loaded.report(tmp_path / "test.html", data=x).read_text("utf-8")


@pytest.mark.parametrize("activation", [None, "softmax"])
def test_inputs_without_labels_are_ranked_by_the_gap_between_two_classes(activation, tmp_path):
    model = linear_model(activation=activation)
    dynamics, chances = audit(model, X), softmax(logits(model, X), axis=1)
    issues, ranked = dynamics.label_issues(), np.sort(chances)
    assert_array_equal(issues.index, np.argsort(ranked[:, -1] - ranked[:, -2]))
    assert_array_equal(issues["suggested_label"].sort_index(), chances.argmax(axis=1))
    assert (issues["given_label"] == -1).all() and not issues["is_issue"].any()
    assert "103 examples" in dynamics.report(tmp_path / "new.html", data=X).read_text("utf-8")


def test_inputs_get_their_labels_in_a_spreadsheet(tmp_path):
    model, path = linear_model(), tmp_path / "new.csv"
    dynamics = audit(model, X, class_names=list("abc"))
    dynamics.export_issues(path)
    table = pd.read_csv(path, keep_default_na=False)
    predicted = logits(model, X).argmax(axis=1)[table["id"]]
    assert table["suggested_label"].tolist() == ["abc"[n] for n in predicted]
    table.loc[0, ["decision", "label"]] = "relabel", "c"
    table.to_csv(path, index=False)
    y = kc.apply_decisions((X, np.full(len(X), -1)), path)[1]
    assert y[table["id"][0]] == 2 and (y == -1).sum() == len(X) - 1


@pytest.mark.parametrize("units", [1, 3])
def test_without_labels_the_most_doubtful_yes_or_no_counts(units):
    model = linear_model(classes=units, loss=keras.losses.BinaryCrossentropy(from_logits=True))
    gap = np.abs(2 * expit(logits(model, X)) - 1).min(axis=1)
    assert_allclose(audit(model, X).loss[0], 1 - gap, atol=1e-5)


def test_without_labels_padding_is_left_out():
    table = keras.layers.Embedding(3, 2, mask_zero=True)
    model = keras.Sequential(
        [keras.Input((3,), dtype="int32"), table, keras.layers.Activation("softmax")]
    )
    table.set_weights([np.log([[0.5, 0.5], [0.9, 0.1], [0.3, 0.7]])])
    assert_allclose(audit(model, np.array([[1, 0, 0], [1, 2, 0]])).loss[0], [0.2, 0.4], atol=1e-5)


def test_a_regression_cannot_be_unsure():
    with pytest.raises(ValueError, match="Without labels"):
        audit(linear_model(classes=1, loss="mse", activation="sigmoid"), X)


def test_probabilities_logits_one_hot_and_named_labels_agree():
    x, given, true = blobs(wrong=0.05)
    chances, names = softmax(3 * x.astype("float64"), axis=1), np.array(list("dcba"))
    expected = -np.log(chances[np.arange(600), given])
    for predictions, labels in [
        (3 * x, given),
        (chances, np.eye(4)[given]),
        (pd.DataFrame(chances, columns=names), names[given].tolist()),
    ]:
        dynamics = audit(predictions, labels)
        assert_allclose(dynamics.loss[0], expected, atol=1e-4)
        assert len(flagged(dynamics) ^ set(np.flatnonzero(given != true))) <= 6
    assert dynamics.run.class_names == list("dcba")


def test_one_column_of_chances_is_two_classes_and_several_are_tags():
    dynamics = audit([0.0, 0.25, 1.0, 0.25], [0, 1, 0, 0])
    assert dynamics.labels.tolist() == [0, 1, 0, 0] and dynamics.run.input_groups is None
    assert_allclose(dynamics.loss[0], -np.log([0.99, 0.25, 0.01, 0.75]), rtol=1e-4)
    tags = audit([[0.9, 0.8, 0.1], [0.9, 0.2, 0.99]], [[1, 1, 0], [1, 0, 0]])
    assert tags.label_issues()["position"].iloc[0] == 2


def test_a_regression_s_predictions_keep_the_table_s_index():
    rng = np.random.default_rng(0)
    predictions = rng.normal(100, 30, 500)
    targets = pd.Series(predictions + rng.normal(0, 2, 500), rng.permutation(500))
    targets.iloc[:5] *= 10
    dynamics = audit(predictions, targets)
    assert flagged(dynamics) == set(targets.index[:5])
    suggested = dynamics.label_issues().loc[targets.index[:5], "suggested_label"]
    assert_allclose(suggested, predictions[:5], rtol=0.02)


@pytest.mark.parametrize(
    ("predictions", "labels", "message"),
    [
        ([[0.5, 0.5]] * 3, [0, 1], "labels alone"),
        ([[0.5, 0.5]] * 3, (np.zeros((3, 4)), np.zeros(3)), "labels alone"),
        ([[0.5, 0.5], [np.nan, 0.5]], [0, 1], "prediction of example 1 is missing"),
        ([[0.5, 0.5]] * 2, ["cat", "dog"], "class_names"),
        ([[0.5, 0.5]] * 2, [1, 2], "the label 2"),
        ([0, 2, 1], [0, 1, 2], "predict_proba"),
        (pd.Series([0.1, 0.9], ["a", "b"]), pd.Series([1, 0], ["b", "a"]), "different indexes"),
    ],
)
def test_predictions_that_cannot_be_judged(predictions, labels, message):
    with pytest.raises(ValueError, match=message):
        audit(predictions, labels)
