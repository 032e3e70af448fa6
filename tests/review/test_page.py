"""The review page, used in a real browser."""

import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import keras_curriculum as kc
from tests import references as ref
from tests.helpers import blobs, cross_entropy, linear_model, record
from tests.review.pages import (
    NAMES,
    as_read,
    decisions_shown,
    load,
    planted,
    press,
    save,
    shown_ids,
)

pytestmark = pytest.mark.usefixtures("without_plots")
SCRIPT = "</script><script>document.title='ran'</script>"
THREE = {"0": "→ cat", "1": "✓ kept", "2": "✕ dropped"}


def test_users_text_stays_text_on_the_page_and_in_its_file(open_page, tmp_path):
    ids = [SCRIPT, "=1+1", "'=x", "-y", "__proto__", '"><img src=x>', "$é_$\n;"]
    names = [SCRIPT, "=cmd()", r"$\bad$"]
    dynamics = kc.Dynamics.from_logits(ref.LOGITS, ref.LABELS, ids)
    texts = [f"<b>text {n}</b><!--" for n in range(7)]
    page = open_page(dynamics.report(tmp_path / "r.html", texts, names))
    assert page.title() == "What the model learned"
    assert (page.locator("script").count(), page.locator("#review img").count()) == (2, 0)
    first = page.locator(".card").first.inner_text()
    assert all(text in first for text in ("<b>text 1</b>", "=cmd()", "=1+1", SCRIPT))

    press(page, "a d ArrowLeft u a k")
    saved = save(page, tmp_path / "d.csv")
    assert set(saved["id"]) == {SCRIPT, "'=1+1", "''=x", "'-y", *ids[4:]}
    assert set(dynamics.label_issues(tmp_path / "d.csv")["decision"]) == {"keep"}
    press(page, "u")
    load(page, tmp_path / "d.csv")
    assert decisions_shown(page) == dict.fromkeys(ids, "✓ kept")


@pytest.mark.usefixtures("only_suspects")
def test_each_card_shows_its_own_image_and_trusted_ones_of_both_classes(open_page, tmp_path):
    images = np.repeat(np.arange(240, dtype="uint8"), 12).reshape(240, 2, 2, 3)
    dynamics = planted(240)
    path = dynamics.report(tmp_path / "r.html", images, NAMES, scores={"gates": range(240)})
    page = open_page(path)
    read_pixels = """images => images.map(image => {
        const context = new OffscreenCanvas(1, 1).getContext('2d');
        context.drawImage(image, 0, 0);
        return context.getImageData(0, 0, 1, 1).data[0];
    })"""
    assert page.eval_on_selector_all(".card img", read_pixels) == list(range(48))
    # Row 0 is labelled dog and looks like a cat. The surest right labels come from row 60 on.
    trusted = page.eval_on_selector_all("#detail .beside img", read_pixels)
    assert trusted == [61, 64, 67, 70, 60, 63, 66, 69]
    losses = page.get_attribute("#detail .chart", "aria-label")
    # log(e^4.5 + 2) and log(e^9 + 2), less the 0.001 that `planted` gives this label.
    assert losses == "Loss by epoch: 4.521, 8.999, 8.999"
    page.locator(".card img").nth(1).click()
    assert page.locator("#enlarged .large img").bounding_box()["height"] > 400
    press(page, "k Escape")
    assert decisions_shown(page) == {"1": "✓ kept"}
    page.get_by_role("button", name="Highest gates").click()
    assert shown_ids(page)[:2] == ["239", "238"]
    assert page.locator("h2").all_inner_texts() == ["Review", "Plots", "Next"]


def test_keys_and_mouse_decide_and_undo(open_page, tmp_path):
    page = open_page(planted().report(tmp_path / "r.html", class_names=NAMES))
    assert "flags the label of 60 of 300" in page.inner_text(".headline")
    press(page, "r k d l o w Enter")
    assert decisions_shown(page) == {**THREE, "3": "→ owl"}
    press(page, "u x ArrowRight ArrowRight x k")
    assert decisions_shown(page) == {**THREE, "3": "✓ kept", "5": "✓ kept"}
    page.click("#undo")
    page.locator(".card input").nth(7).click()
    page.locator(".card input").nth(9).click(modifiers=["Shift"])
    page.locator("#bulk").get_by_text("Relabel").click()
    page.locator(".card").nth(0).get_by_text("Drop").click()
    press(page, "c ArrowRight l o w Enter")  # Row 2 is labelled cat; row 1, cleared, is skipped.
    expected = {"0": "✕ dropped", "2": "→ owl", "7": "→ dog", "8": "→ owl", "9": "→ cat"}
    assert decisions_shown(page) == expected
    press(page, "l d o g Enter")  # Choosing the label that it has keeps it.
    press(page, "0 a d p")
    shown = decisions_shown(page)
    assert [shown[n] for n in "12345"] == ["✕ dropped", "→ owl", "✓ kept", "→ cat", "✕ dropped"]


@pytest.mark.usefixtures("only_suspects")
def test_filters_search_sorting_and_pages(open_page, tmp_path):
    texts = [f"Text {'odd' if n % 2 else 'even'}" for n in range(300)]
    page = open_page(planted().report(tmp_path / "r.html", texts, NAMES, limit=50))
    assert "first 50 of 60 flagged" in page.inner_text("#about")
    press(page, "n")
    assert shown_ids(page) == ["48", "49"]
    page.select_option("#class", "owl")
    assert shown_ids(page) == [str(n) for n in range(1, 50, 3)]
    press(page, "/ O D D Enter k")  # Typing decides nothing, and Enter returns to the cards.
    assert shown_ids(page) == [str(n) for n in range(1, 50, 6)]
    page.select_option("#status", "keep")
    assert shown_ids(page) == ["1"]
    page.get_by_role("button", name="Suspects").click()
    page.select_option("#mistake", "dog → cat")
    page.select_option("#sort", label="highest aum")
    assert shown_ids(page) == [str(n) for n in range(48, -1, -3)]


def test_decisions_survive_a_reload_and_stay_with_their_data(open_page, tmp_path):
    page = open_page(planted().report(tmp_path / "r.html", class_names=NAMES))
    page.click(".card .given")
    press(page, "r k d")
    warnings = []
    page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
    page.reload()
    assert decisions_shown(page) == THREE and warnings == ["beforeunload"]
    assert page.inner_text("#unsaved") == "3 not saved"
    assert page.get_attribute(".current", "data-id") == "3"
    save(page, tmp_path / "d.csv")
    page.reload()
    assert page.inner_text("#unsaved") == "" and len(warnings) == 1

    other = open_page(planted(fingerprint="xyz").report(tmp_path / "other.html"))
    assert not decisions_shown(other)
    assert "other data" in load(other, tmp_path / "d.csv") and not decisions_shown(other)

    press(open_page(tmp_path / "r.html"), "k")  # A second tab does not undo the first one's work.
    page.wait_for_selector(".card[data-id='3'][data-decision='keep']")


def test_a_new_report_carries_on_the_file_and_unsaved_work(open_page, tmp_path):
    dynamics = planted(class_names=NAMES)
    page = open_page(dynamics.report(tmp_path / "r.html"))
    press(page, "r k d")
    saved = save(page, tmp_path / "d.csv")
    assert saved["label"].tolist() == ["cat", "", ""]
    press(page, "d")
    edited = saved.set_index("id").drop("1")
    edited.loc["299"] = ["relabel", "cat", "", "", "", "", ""]
    page = open_page(dynamics.report(tmp_path / "r2.html", decisions=edited, limit=2))
    assert (
        decisions_shown(page) == {"1": "✓ kept", "3": "✕ dropped"}
        and page.inner_text("#unsaved") == "1 not saved"
    )
    again = save(page, tmp_path / "d2.csv").set_index("id")
    assert (again["decision"] + again["label"]).to_dict() == {
        "0": "relabelcat",
        "1": "keep",
        "2": "drop",
        "3": "drop",
        "299": "relabelcat",
    }


def test_keeping_a_corrected_label_keeps_the_correction(open_page, tmp_path):
    decided = pd.DataFrame({"decision": "relabel", "label": [1]}, [100])
    path = planted(corrections="some").report(tmp_path / "r.html", None, NAMES, decisions=decided)
    page = open_page(path)
    page.get_by_role("button", name="Decided earlier").click()
    press(page, "k")
    assert "labelled dog" in page.inner_text(".card") and decisions_shown(page) == {"100": "→ dog"}


def test_a_review_survives_a_reload_and_is_trained_on(open_page, tmp_path):
    x, y, true = blobs(200, wrong=0.1)
    recorder = kc.LossRecorder((x, y), class_names=list("abcd"))
    linear_model(4, 4, rate=0.3).fit(x, y, epochs=5, verbose=0, callbacks=[recorder])
    page = open_page(recorder.dynamics.report(tmp_path / "r.html", x))
    *relabelled, dropped = map(int, shown_ids(page)[:11])
    press(page, "r " * 10)
    page.reload()
    press(page, "d")
    save(page, tmp_path / "d.csv")

    options = {"class_names": list("abcd"), "decisions": tmp_path / "d.csv"}
    after = record(model := linear_model(4, 4), (x, y), **options)
    expected = y.copy()
    expected[relabelled] = true[relabelled]
    assert (expected != y).sum() == 10 and after.ids.tolist() == [
        n for n in range(200) if n != dropped
    ]
    assert_allclose(after.loss[0], cross_entropy(model, x, expected)[after.ids], atol=1e-4)
    page = open_page(after.report(tmp_path / "r2.html", x, decisions=tmp_path / "d.csv"))
    assert page.inner_text("#tally") == "0 kept, 10 relabelled, 1 dropped"


def test_loading_a_spreadsheet_s_file(open_page, tmp_path):
    page, file = open_page(planted().report(tmp_path / "r.html", None, NAMES)), tmp_path / "d.csv"
    press(page, "d")
    file.write_text(
        '\ufeffID;Decision;Label\r\n0;Relabel;CAT\r\n;;\r\n"1";keep;\r\n2;drop', "utf-8"
    )
    assert "1 differ" in load(page, file) and decisions_shown(page) == THREE
    file.write_text("id,decision,label\n5,keep,\n6,relabel,fox")
    assert "Row 3 has the unknown class" in load(page, file) and decisions_shown(page) == THREE
    press(page, "u")
    assert decisions_shown(page) == {"0": "✕ dropped"}


def test_names_that_are_numbers_come_back_as_the_same_class(open_page, tmp_path):
    dynamics, stars = planted(), ["1", "2", "3"]
    page = open_page(dynamics.report(tmp_path / "r.html", class_names=stars))
    press(page, "ArrowRight r")
    assert decisions_shown(page) == {"1": "→ 2"}
    save(page, tmp_path / "d.csv")
    for names in (None, stars):
        assert as_read(dynamics, tmp_path / "d.csv", names) == {"1": [[-1, 1]]}


def test_the_page_says_when_it_cannot_store(open_page, tmp_path):
    refuse = "Storage.prototype.setItem = () => { throw new Error('full') }"
    page = open_page(planted().report(tmp_path / "r.html"), refuse)
    press(page, "k")
    assert page.is_visible("#no-storage") and len(save(page, tmp_path / "d.csv")) == 1


def test_the_spot_check_is_blind_and_agrees_with_python(open_page, tmp_path):
    dynamics = planted()
    page = open_page(dynamics.report(tmp_path / "r.html"))
    page.get_by_role("button", name="Spot check").click()
    assert "looks like" not in page.inner_text(".workspace")
    press(page, "d d d d " + "k " * 15)
    assert "So far: 19" in page.inner_text("#estimate")
    press(page, "k ArrowRight d")  # What follows a gap does not count.
    expected = (
        "4 of 20 random labels were wrong, so about 20% of all are (95% interval: 8% to 42%)."
    )
    assert page.inner_text("#estimate span") == expected
    save(page, tmp_path / "d.csv")
    assert str(dynamics.spot_check(tmp_path / "d.csv")) == expected
    assert (
        expected in dynamics.report(tmp_path / "r.html", decisions=tmp_path / "d.csv").read_text()
    )


def test_conflicting_duplicates_stand_side_by_side(open_page, tmp_path):
    groups = np.full(300, -1)
    groups[[100, 200]], groups[[101, 104]], groups[[150, 151, 153]] = 0, 1, 2
    page = open_page(planted(input_groups=groups).report(tmp_path / "r.html"))
    assert "5 examples have an exact duplicate with another label, in 2 groups" in page.content()
    page.get_by_role("button", name="Conflicting duplicates").click()
    assert shown_ids(page) == ["100", "200", "150", "151", "153"]


@pytest.mark.usefixtures("only_suspects")
def test_2000_thumbnails_and_1000_classes_in_a_narrow_window(open_page, tmp_path):
    size = 8000
    images = np.random.default_rng(0).integers(256, size=(size, 16, 16, 3), dtype="uint8")
    names = [f"a class with the long name {n}" for n in range(1000)]
    ids = [f"images/train/some/deep/folder/{n}.jpg" for n in range(size)]
    page = open_page(planted(size, 2000, 1000, ids).report(tmp_path / "r.html", images, names))
    page.set_viewport_size({"width": 360, "height": 700})
    assert "of 2,000" in page.inner_text("#place")
    start = time.perf_counter()
    press(page, "ArrowLeft " + "r " * 10 + "l 9 9 7 Enter a")
    page.get_by_text("Select all 1,989").click()
    assert decisions_shown(page)[ids[10]] == f"→ {names[997]}"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    press(page, "k")
    assert time.perf_counter() - start < 10  # It takes about one second.
    assert page.inner_text("#tally").startswith("1,989 kept, 11 relabelled")


def test_a_table_s_row_is_shown_by_its_id(open_page, tmp_path):
    ids = [f"row {n}" for n in range(300)]
    table = pd.DataFrame({"age": range(300), "share": 0.25, "town": "Oslo"}, ids).iloc[::-1]
    page = open_page(planted(ids=ids).report(tmp_path / "r.html", table))
    assert page.locator(".card").nth(2).locator("dd").all_inner_texts() == ["2", "0.25", "Oslo"]
