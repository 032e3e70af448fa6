"""The plots, and the package without TensorFlow."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import keras_curriculum as kc
from tests import references as ref
from tests.helpers import run_python

DYNAMICS = kc.Dynamics.from_logits(ref.LOGITS, ref.LABELS, ["a", "=1+1", "$c_$", *"defg"])


def test_plots_show_the_record_s_values():
    points = kc.plots.data_map(DYNAMICS).collections[0].get_offsets()
    assert_allclose(points, np.transpose([ref.VARIABILITY, ref.CONFIDENCE]), atol=1e-6)
    bars = kc.plots.class_shares(DYNAMICS).containers
    assert_allclose([bar[0].get_height() for bar in bars], [2 / 7, 3 / 7, 2 / 7])
    learned = kc.plots.learned_epochs([DYNAMICS, DYNAMICS]).images[0].get_array()
    assert learned[:, 1].tolist() == [0, 0, 0, 1, 4, 4, 4]
    assert_allclose(
        kc.plots.loss_trajectories(DYNAMICS, ["=1+1"]).lines[1].get_ydata()[1], 3.606414, 1e-6
    )
    gates = pd.DataFrame({"first": [1, 3, 5], "second": [2, 2, 8]})
    lines = kc.plots.gate_activity(gates, ["a", "a", "b"]).lines
    assert [line.get_ydata().tolist() for line in lines] == [[2, 2], [5, 8]]
    assert kc.plots.batch_effects(gates - 9).images[0].get_clim() == (-8, 8)


def test_missing_tensorflow_gets_one_clear_message():
    code = (
        "import sys; sys.modules['tensorflow'] = None; import keras_curriculum as k; k.Curriculum"
    )
    assert "needs TensorFlow" in run_python("-c", code, status=1).splitlines()[-1]


def test_jax_trains_by_a_policy_without_tensorflow():
    pytest.importorskip("jax")
    code = """
import sys
sys.modules["tensorflow"] = None
import numpy as np
import keras_curriculum as kc
from tests.helpers import Fixed, numbered, witnessed_model

plans = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3], [2, 7, 1, 8, 2, 8, 1, 8, 2, 8]
model, witness = witnessed_model()
curriculum = kc.Curriculum(numbered(10), 4, Fixed(*plans))
model.fit(curriculum.dataset, epochs=2, verbose=0, callbacks=[curriculum])  # It asks at random.
assert witness.rows().tolist() == [*plans[0], *plans[1]]
assert curriculum.dynamics.loss[1, 7] == 49
kc.Curriculum(numbered(10), 4, transform=lambda x, y: (x, y))
"""
    last_line = run_python("-c", code, status=1, KERAS_BACKEND="jax").splitlines()[-1]
    assert last_line.startswith("ImportError: A transform")


def test_the_report_s_plots_load(open_page, tmp_path):
    page = open_page(DYNAMICS.report(tmp_path / "r.html", None, ["<b>", "=cmd()", r"$\bad$"]))
    widths = page.eval_on_selector_all("figure img", "images => images.map(i => i.naturalWidth)")
    assert len(widths) == 5 and min(widths) > 0
    page.locator("figure img").first.click()
    assert page.locator("#plot img").bounding_box()["width"] > 900
