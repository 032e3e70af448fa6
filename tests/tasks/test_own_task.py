"""A task that is added in one place goes from `fit` through verdicts and the page to training."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_curriculum as kc
from keras_curriculum import tasks
from keras_curriculum.tasks.evidence import Evidence
from keras_curriculum.tasks.fields import NUMBER
from keras_curriculum.tasks.reviewing import Reviewing
from tests.helpers import record
from tests.review.conftest import browser, open_page, without_plots  # noqa: F401
from tests.review.pages import press, save, shown_ids


class AngleReview(Reviewing):
    label, flagged = "number", "the angle"


class Angles(tasks.Task):
    """Targets in degrees, where 359 is close to 0."""

    name, review = "angles", AngleReview()
    fields = dict.fromkeys(("angle", "predicted"), NUMBER)

    def recognizes(self, output):
        return output.shape == (1,) and not output.loss_name

    def read(self, output):
        return output.as_numbers()

    def measure(self, outputs, targets, counted, ops):
        return {"angle": targets[:, 0], "predicted": outputs[:, 0]}

    @staticmethod
    def evidence(record, epoch):
        angle, predicted = record.values("angle", epoch), record.values("predicted", epoch)
        return Evidence(abs((angle - predicted + 180) % 360 - 180), angle, predicted)


@pytest.mark.usefixtures("without_plots")
def test_from_fit_to_training_on_a_decision(monkeypatch, open_page, tmp_path):  # noqa: F811
    monkeypatch.setattr(tasks, "ALL", [Angles(), *tasks.ALL])
    x = np.arange(0, 360, 2, dtype="float32")[:, None]
    y = (x + np.random.default_rng(0).normal(0, 2, x.shape) - 3) % 360  # The first wrap around.
    y[50] = 170
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(keras.optimizers.SGD(0.0), lambda a, b: 1 - keras.ops.cos((a - b) / 57.3)[:, 0])
    record(model, (x, y), epochs=3, save_dir=tmp_path / "run")

    dynamics = kc.Dynamics.load(tmp_path / "run")
    assert dynamics.label_issues().query("is_issue").index.tolist() == [50]
    page = open_page(dynamics.report(tmp_path / "page.html", (x, y)))
    assert "flags the angle of 1 of 180" in page.inner_text(".headline")
    assert shown_ids(page)[0] == "50"
    press(page, "r")
    save(page, tmp_path / "decisions.csv")

    y_expected = np.where(np.arange(180) == 50, 100, y[:, 0])
    corrected = record(model, (x, y), decisions=tmp_path / "decisions.csv")
    assert_allclose(corrected.values("angle", 0), y_expected, rtol=1e-6)
