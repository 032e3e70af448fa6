"""Nothing removes a decision but the reviewer: not a report, a file or another tab."""

import json

import numpy as np
import pytest

import keras_curriculum as kc
from tests.review.pages import (
    NAMES,
    as_read,
    decisions_held,
    decisions_shown,
    load,
    open_queue,
    planted,
    press,
    save,
    shown_ids,
)
from tests.review.test_following import FIXTURES, answer, run, served, table

pytestmark = pytest.mark.usefixtures("without_plots")


def go_to(page, name):
    page.evaluate("id => moveTo(view.listed.findIndex(example => example.id === id))", name)


@pytest.mark.parametrize("seed", range(2))
def test_random_steps_on_the_page(open_page, tmp_path, seed):
    rng, frame = np.random.default_rng(seed), table(8, seed)
    dynamics, files, meant, history = run(frame, None, NAMES), [], {}, []
    page = open_page(dynamics.report(tmp_path / "r.html"))
    for turn in range(30):
        step = rng.choice(["decide", "undo", "save", "load", "report"], p=[0.5, 0.1, 0.2, 0.1, 0.1])
        some_file = files[rng.integers(len(files))] if files else None
        if step == "decide":
            name, key = rng.choice(shown_ids(page)), rng.choice(list("dc012"))
            go_to(page, name)
            press(page, key)
            is_given = key == str(frame["y"][int(name)])
            word = {"d": "drop", "c": None}.get(
                key, "keep" if is_given else [[-1, "012".find(key)]]
            )
            if word != meant.get(name):
                history.append(dict(meant))
            meant = {n: made for n, made in {**meant, name: word}.items() if made}
        elif step == "undo" and history:
            press(page, "u")
            meant = history.pop()
        elif step == "save":
            save(page, path := tmp_path / f"{turn}.csv")
            files.append(path)
            assert as_read(dynamics, path) == as_read(dynamics, files[::-1]) == meant
        elif step == "load" and some_file:
            load(page, some_file)
            meant, history = {**as_read(run(frame, None, NAMES), some_file), **meant}, []
        elif step == "report":  # With any older file, and perhaps after training on it.
            dynamics = run(frame, some_file if rng.random() < 0.5 else None, NAMES)
            page.close()
            page, history = open_page(dynamics.report(tmp_path / "r.html", decisions=some_file)), []
        assert decisions_held(page) == meant, (turn, step)


def test_a_report_with_an_older_file_or_a_refused_download_loses_nothing(open_page, tmp_path):
    dynamics = planted()
    page = open_page(dynamics.report(tmp_path / "r.html"))
    press(page, "k " * 3)
    save(page, tmp_path / "first.csv")
    press(page, "d " * 4 + "s")  # Whether this file arrives, the page cannot know.
    assert "Saved" not in page.inner_text("#notice")
    page = open_page(dynamics.report(tmp_path / "r.html", decisions=tmp_path / "first.csv"))
    assert page.inner_text("#tally") == "3 kept, 0 relabelled, 4 dropped"


def test_a_colleague_s_file_merges_and_disagreements_are_settled(open_page, tmp_path):
    dynamics, start, theirs, mine = planted(), *(tmp_path / f"{n}.csv" for n in "stm")
    page = open_page(dynamics.report(tmp_path / "r.html"))
    press(page, "k k")
    save(page, start)
    press(page, "ArrowRight ArrowRight d")
    save(page, theirs)
    page.evaluate("localStorage.clear()")  # From here on it is another person's browser.
    page.close()
    page = open_page(dynamics.report(tmp_path / "r.html", decisions=start))
    open_queue(page, "Decided earlier")
    go_to(page, "0")
    press(page, "d")
    save(page, mine)
    assert "1 differ" in load(page, theirs)
    merged = {"0": "drop", "1": "keep", "4": "drop"}
    assert decisions_held(page) == as_read(dynamics, [mine, theirs]) == merged

    page = open_page(dynamics.report(tmp_path / "r.html", decisions=mine))
    assert decisions_held(page) == merged and page.inner_text("#unsaved") == "1 not saved"
    open_queue(page, "Disagreements (1)")
    assert shown_ids(page) == ["0"]
    page.locator(".card").get_by_text("Take the older").click()
    assert decisions_held(page)["0"] == "keep" and "Disagreements (0)" in page.inner_text("#queues")


def test_the_page_and_python_agree_on_which_rows_were_edited(open_page, tmp_path):
    dynamics, path = planted(class_names=NAMES), tmp_path / "d.csv"
    page = open_page(dynamics.report(tmp_path / "r.html"))
    press(page, "r r")
    save(page, path)
    press(page, "ArrowLeft ArrowLeft d d")
    save(page, later := tmp_path / "later.csv")
    answer(path, {0: "owl"})
    load(page, path)
    assert decisions_held(page) == as_read(dynamics, [path, later]) == {"0": [[-1, 2]], "1": "drop"}


def test_undo_leaves_another_tab_s_later_decision(open_page, tmp_path):
    path = planted().report(tmp_path / "r.html")
    first, second = open_page(path), open_page(path)
    press(first, "k")
    second.wait_for_selector(".card[data-decision='keep']")
    press(second, "d")
    first.wait_for_selector(".card[data-decision='drop']")
    press(first, "u")
    assert decisions_held(first) == decisions_held(second) == {"0": "drop"}


def test_keep_means_the_corrected_label_on_the_card(open_page, tmp_path):
    frame, path = table(8).assign(y=0), tmp_path / "d.csv"
    run(frame, None, NAMES).export_issues(path)
    answer(path, {5: "owl"})
    page = open_page(run(frame, path, NAMES).report(tmp_path / "r.html"))
    open_queue(page, "Decided earlier")
    assert "labelled owl (corrected)" in page.inner_text(".card")
    for keys, label in [("d ArrowLeft k", 2), ("ArrowLeft 0", 0)]:
        press(page, keys)
        save(page, path)
        assert served(frame, path)[frame["key"][5]] == label
        assert decisions_shown(page) == {"5": f"→ {NAMES[label]}"}


def test_a_file_on_an_earlier_form_of_the_data_loads_and_is_carried_on(open_page, tmp_path):
    frame, path = table(8), tmp_path / "d.csv"
    run(frame).export_issues(path)
    answer(path, {0: "drop", 1: "drop"})
    changed = frame[:0:-1].reset_index(drop=True)
    page = open_page(run(changed).report(tmp_path / "r.html"))
    assert "1 were made on an earlier form" in load(page, path)
    assert decisions_held(page) == {"6": "drop"}
    save(page, path)
    assert as_read(run(frame), path) == {"0": "drop", "1": "drop"}


def test_what_a_page_of_release_0_2_left_in_the_browser(open_page, tmp_path):
    stored = json.loads((FIXTURES / "storage.json").read_text())
    expected = {"0": [[-1, 0]], "1": "drop", "2": "drop", "3": "keep"}
    dynamics = kc.Dynamics.load(FIXTURES / "run.npz")
    other_page = open_page(planted().report(tmp_path / "other.html"))
    other_page.evaluate("old => { Object.assign(localStorage, old) }", stored)
    page = open_page(dynamics.report(tmp_path / "r.html", decisions=FIXTURES / "decisions.csv"))
    assert decisions_held(page) == expected and page.inner_text("#unsaved") == "2 not saved"
    go_to(page, "3")
    press(page, "d")
    assert decisions_held(page)["3"] == "drop"
    page = open_page(run(table(), None, NAMES).report(tmp_path / "r.html"))
    save(page, tmp_path / "d.csv")
    assert as_read(dynamics, tmp_path / "d.csv") == {**expected, "3": "drop"}
