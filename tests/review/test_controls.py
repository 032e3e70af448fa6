"""A key or a click acts once and on what is in view, and the reviewer can see and reach all."""

import numpy as np
import pandas as pd
import pytest

from tests.review.pages import (
    NAMES,
    decisions_held,
    decisions_shown,
    open_queue,
    planted,
    press,
    save,
    shown_ids,
    simulated,
)

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.mark.usefixtures("only_suspects")
def test_keys_act_on_what_is_in_view(open_page, tmp_path):
    page = open_page(planted().report(tmp_path / "r.html", limit=50))
    assert "To see the examples, pass them" in page.inner_text("#review")
    press(page, "ArrowDown ArrowUp x ArrowRight Enter d Escape")  # Arrows work from the start.
    press(page, "x n d")
    assert decisions_held(page) == {"1": "drop", "48": "drop"}
    press(page, "k d d")
    assert "finished" in page.inner_text("#end") and decisions_held(page)["49"] == "keep"
    press(page, "a r")
    assert decisions_shown(page) == {"48": "✕ dropped", "49": "✓ kept"}
    press(page, "p")
    page.set_viewport_size({"width": 400, "height": 500})
    page.evaluate("scrollTo(0, 1e5)")
    press(page, "d")
    assert len(decisions_held(page)) == 3
    bar, card = (page.locator(name).bounding_box() for name in ("#bar", ".current"))
    assert bar["y"] + bar["height"] <= card["y"] < 500


@pytest.mark.usefixtures("only_suspects")
def test_a_double_click_decides_once(open_page, tmp_path):
    page = open_page(planted().report(tmp_path / "r.html", class_names=NAMES))
    page.locator(".card").nth(47).get_by_text("Drop").dblclick()
    page.locator(".card").nth(40).get_by_text("Other").click()
    page.locator("#picker").get_by_role("button", name="cat").dblclick()
    press(page, "Enter")
    page.locator("#enlarged").get_by_text("Drop", exact=True).dblclick()
    assert decisions_held(page) == {"47": "drop", "40": [[-1, 0]], "41": "drop"}


def test_the_picker_lists_all_shows_the_example_and_keeps_the_place(open_page, tmp_path):
    names = [f"class_{n}" for n in range(76)] + ["top_up"]
    texts = [f"text {n}" for n in range(300)]
    page = open_page(planted(classes=77).report(tmp_path / "r.html", texts, names))
    page.locator(".card").nth(4).get_by_text("Other").click()
    assert page.locator("#picker-choices button").count() == 77
    assert "text 4" in page.inner_text("#picker") and "text 4" in page.inner_text("#detail")
    press(page, "Enter Escape l t o p Space u p Enter")
    assert decisions_held(page) == {"4": [[-1, 76]]}


def test_filters_give_the_keys_back_and_count_as_the_findings_do(open_page, tmp_path):
    page = open_page(planted().report(tmp_path / "r.html", class_names=NAMES))
    assert "dog → cat (20)" in page.inner_text(".findings")
    assert "dog → cat (20)" in page.inner_text("#mistake")
    page.focus("#status")
    page.select_option("#status", "none")
    press(page, "d k")
    assert decisions_held(page) == {"0": "drop", "1": "keep"}
    page.fill("#search", "labelled owl")
    assert shown_ids(page)[:2] == ["4", "7"]
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 25, 31)"
    assert "area under the margin" in page.inner_text("#meanings")


def test_the_spot_check_s_figure_is_python_s_and_stays_in_view(open_page, tmp_path):
    dynamics = planted()
    page = open_page(dynamics.report(tmp_path / "r.html"))
    open_queue(page, "Spot check")
    press(page, "d " * 5 + "k " * 35)
    save(page, tmp_path / "d.csv")
    assert page.inner_text("#estimate") == str(dynamics.spot_check(tmp_path / "d.csv"))
    assert "5 of 40" in page.inner_text("#estimate")
    assert page.locator("#estimate").bounding_box()["y"] > 0
    press(page, "ArrowRight k")
    page.get_by_text("skipped: go there").click()
    assert page.get_attribute(".current", "data-id") == shown_ids(page)[40]


def test_a_group_of_duplicates_is_marked_until_it_is_settled(open_page, tmp_path):
    x, y = np.arange(40.0), np.arange(40) % 3
    x[[1, 11]] = x[[0, 10]]
    dynamics = simulated((x, y), 3 * np.eye(3)[y] + 4 * np.eye(3)[1] * (x == 0)[:, None])
    page = open_page(dynamics.report(tmp_path / "r.html"))
    open_queue(page, "Conflicting duplicates")
    assert shown_ids(page) == ["10", "11", "0", "1"]
    assert page.locator(".card").nth(2).bounding_box()["x"] < 100  # A group begins a row.
    press(page, "k k r k")
    conflicting, settled = page.locator(".group").all_inner_texts()
    assert "settled" in settled and "still differ" in conflicting
    assert page.locator(".card [name=relabel]:enabled").count() == 2  # One of each pair.
    save(page, tmp_path / "d.csv")
    again = dynamics.report(tmp_path / "r.html", decisions=tmp_path / "d.csv").read_text("utf-8")
    assert "2 examples have an exact duplicate with another label, in 1 group." in again


def test_nothing_of_a_row_vanishes_without_a_word(open_page, tmp_path):
    image = np.zeros((300, 4, 4))
    row = {"left": image, "right": image, "n" * 200: np.arange(300), "all": np.ones((300, 30))}
    row |= pd.DataFrame(np.zeros((300, 250))).to_dict("series")
    page = open_page(planted().report(tmp_path / "r.html", row, limit=2))
    card = page.locator(".card").first
    assert card.locator("img").count() == 2 and "54 more columns" in card.inner_text()
    assert card.locator("dd").first.bounding_box()["width"] > 100
    assert card.locator("dd").nth(1).inner_text().count("1") == 30


def test_each_page_of_suspects_ends_with_random_examples_that_no_bulk_key_decides(
    open_page, tmp_path
):
    dynamics = planted(600, 100)
    page = open_page(dynamics.report(tmp_path / "report.html", class_names=NAMES))
    sample = [str(row) for row in dynamics.spot_check().ids if row >= 100]
    assert shown_ids(page) == [*map(str, range(36)), *sample[:12]]
    assert page.locator(".card").nth(36).locator(".note").count() == 0
    press(page, "a r")
    assert set(decisions_held(page)) == set(map(str, range(36)))
    press(page, "a k a r a k")
    save(page, tmp_path / "decisions.csv")
    assert dynamics.outlook(tmp_path / "decisions.csv").undecided == 600 - 96
