"""The report in a real browser, the CSV export, the plots and the command line."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import keras_curriculum as kc
from keras_curriculum.cli import main
from tests import references as ref
from tests.helpers import blobs, fit, linear_model, record, run_python

SCRIPT = "<script>document.title='ran'</script>"
IDS = [SCRIPT, "=1+1", "+x", "-y", "@z", '"><img src=x>', "$é_$"]
NAMES = [SCRIPT, "=cmd()", r"$\bad$"]
DYNAMICS = kc.Dynamics.from_logits(ref.LOGITS, ref.LABELS, IDS)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield launched
        launched.close()


def open_page(browser, path):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


def test_users_text_stays_text_in_the_browser(browser, tmp_path):
    texts = [f"<b>text {n}</b>" for n in range(7)]
    page = open_page(browser, DYNAMICS.report(tmp_path / "r.html", texts, NAMES))
    assert page.title() == "What the model learned"
    assert page.locator("script").count() == 0
    first = page.locator(".card").first.inner_text()
    assert all(text in first for text in ("<b>text 1</b>", "=cmd()", "id =1+1"))
    assert f"id {SCRIPT}" in page.inner_text("body")


def test_each_card_shows_its_own_image(browser, tmp_path):
    images = np.repeat(np.arange(7, dtype="uint8") * 30, 12).reshape(7, 2, 2, 3)
    path = DYNAMICS.report(tmp_path / "r.html", (images, ref.LABELS), scores={"gates": range(7)})
    page = open_page(browser, path)
    read_pixel = """image => {
        const context = new OffscreenCanvas(1, 1).getContext('2d');
        context.drawImage(image, 0, 0);
        return context.getImageData(0, 0, 1, 1).data[0];
    }"""
    for card in page.locator(".card").all():
        row = IDS.index(card.locator(".id").inner_text().removeprefix("id "))
        assert card.locator("img").evaluate(read_pixel) == 30 * row
    assert page.locator("h2").all_inner_texts()[:2] == ["Plots", "Most suspect"]
    assert page.locator("figure").count() == 5


def test_a_regression_report_says_that_it_ranks_by_loss(tmp_path):
    x, y, _ = blobs(30)
    dynamics = record(linear_model(4, 1, loss="mse"), (x, y), policy="auto")
    text = dynamics.report(tmp_path / "r.html", pd.DataFrame(x)).read_text()
    assert "ranked by mean loss" in text and "left nothing out" in text
    with pytest.raises(ValueError, match="30 recorded examples"):
        dynamics.report(tmp_path / "r.html", x[:5])


def test_formulas_stay_text_in_the_csv(tmp_path):
    DYNAMICS.export_issues(tmp_path / "issues.csv", NAMES)
    with (tmp_path / "issues.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["id"] for row in rows} == {SCRIPT, "'=1+1", "'+x", "'-y", "'@z", *IDS[5:]}
    assert (rows[0]["given_label"], rows[0]["suggested_label"]) == ("'=cmd()", SCRIPT)
    assert float(rows[-1]["score"]) < 0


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


def test_the_command_line_reads_a_running_run_without_tensorflow(tmp_path):
    import keras

    def look(epoch, logs):
        if epoch == 3:
            code = (
                "import sys; from keras_curriculum.cli import main; "
                "assert main(['report', 'run']) == main(['issues', 'run', '--csv', 'i.csv']) == 0; "
                "assert not {'tensorflow', 'keras'} & set(sys.modules)"
            )
            outputs.append(run_python("-c", code, cwd=tmp_path))

    (x, y, true), outputs = blobs(200, wrong=0.1), []
    curriculum = kc.Curriculum((x, y), 10, save_dir=tmp_path / "run")
    fit(
        linear_model(4, 4, rate=0.3),
        curriculum,
        5,
        [keras.callbacks.LambdaCallback(on_epoch_begin=look)],
    )
    assert "Wrote report.html from 3 epochs" in outputs[0]
    top = pd.read_csv(tmp_path / "i.csv").head(10)
    assert (top["suggested_label"] == true[top["id"]]).all() and (y != true)[top["id"]].all()


def test_the_command_line_reports_errors_in_one_line(tmp_path, capsys):
    assert main(["issues", str(tmp_path)]) == 1
    assert "has no run.npz" in capsys.readouterr().err


def test_missing_tensorflow_gets_one_clear_message():
    code = (
        "import sys; sys.modules['tensorflow'] = None; import keras_curriculum as k; k.Curriculum"
    )
    assert "needs TensorFlow" in run_python("-c", code, status=1).splitlines()[-1]
