"""Each task's mistake is shown, corrected on the page and in a spreadsheet, and trained on."""

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import keras_curriculum as kc
from tests.helpers import record
from tests.review.pages import (
    decisions_held,
    decisions_shown,
    load,
    open_queue,
    press,
    save,
    shown_ids,
    simulated,
    trained_on,
)

pytestmark = pytest.mark.usefixtures("without_plots")
SIZE = 240


def knowing(layer, shape, loss, *weights):
    """A model that already predicts the truth, and does not move."""
    model = keras.Sequential([keras.Input(shape), layer])
    model.set_weights(weights)
    model.compile(keras.optimizers.SGD(0.0), loss)
    return model


def assert_trains_on(expected, model, data, path, **options):
    trained = record(model, data, decisions=path, **options)
    assert_allclose(trained.loss, record(model, (data[0], expected)).loss, atol=1e-5)


def test_a_token_is_marked_in_its_sentence(open_page, tmp_path):
    words, names = np.array(["", "play", "jazz", "by", "<ann>"]), ["O", "genre", "artist"]
    x = np.resize([[1, 2, 3, 4], [1, 4, 0, 0], [2, 3, 4, 0]], (SIZE, 4))
    true = np.array([0, 0, 1, 0, 2])[x]
    y = true.copy()
    y[6, 3] = 1
    layer = keras.layers.Embedding(5, 3, mask_zero=True)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model = knowing(layer, (4,), loss, 8 * np.eye(3)[[0, 0, 1, 0, 2]])
    dynamics = record(model, (x, y), epochs=3, class_names=names)
    sentences = [" ".join(row).strip() for row in words[x]]

    page = open_page(dynamics.report(tmp_path / "r.html", (sentences, y)))
    card = page.locator(".card").first
    assert shown_ids(page)[0] == "6" and card.locator("mark").inner_text() == "<ann>\ngenre"
    assert "looks like artist" in card.inner_text()
    press(page, "r")
    card.locator(".token").nth(1).click()
    press(page, "o Enter")
    assert decisions_shown(page) == {"6": "→ jazz: O, <ann>: artist"}
    saved = save(page, tmp_path / "d.csv")
    assert saved[["position", "label"]].to_numpy().tolist() == [["1", "O"], ["3", "artist"]]
    true[6, 1] = 0
    assert_trains_on(true, model, (x, y), tmp_path / "d.csv", class_names=names)

    dynamics.export_issues(tmp_path / "i.csv", data=sentences)
    first = pd.read_csv(tmp_path / "i.csv").iloc[0]
    assert first[["token", "given_label", "position"]].tolist() == ["<ann>", "genre", 3]
    dynamics.export_issues(tmp_path / "i.csv", decisions=tmp_path / "d.csv")
    assert_trains_on(true, model, (x, y), tmp_path / "i.csv", class_names=names)


def test_a_tag_is_missing_or_surplus(open_page, tmp_path):
    names = ["joy", "fear", "pride"]
    true = np.resize([[1, 0, 0], [0, 1, 1], [1, 0, 1], [0, 1, 0]], (SIZE, 3)).astype("float32")
    x, y = 2 * true, true.copy()
    y[4, 1], y[9, 2] = 1, 0
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model = knowing(keras.layers.Dense(3), (3,), loss, 8 * np.eye(3), np.full(3, -8))
    dynamics = record(model, (x, y), epochs=3, class_names=names)

    page = open_page(dynamics.report(tmp_path / "r.html", (x, y)))
    surplus, missing = (page.inner_text(f".card[data-id='{row}']") for row in (4, 9))
    assert "tagged joy, fear" in surplus and "fear looks surplus" in surplus
    assert "pride looks missing" in missing
    press(page, "r r")
    save(page, tmp_path / "d.csv")
    assert_trains_on(true, model, (x, y), tmp_path / "d.csv", class_names=names)
    press(page, "u u")
    load(page, tmp_path / "d.csv")
    assert decisions_shown(page) == {"4": "→ remove fear", "9": "→ add pride"}

    dynamics.export_issues(tmp_path / "i.csv")
    table = pd.read_csv(tmp_path / "i.csv").head(2)
    table.assign(decision="relabel", label=table["suggested_label"]).to_csv(tmp_path / "i.csv")
    assert_trains_on(true, model, (x, y), tmp_path / "i.csv", class_names=names)


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_target_stands_beside_its_prediction(open_page, tmp_path, outputs):
    x = np.arange(SIZE * outputs, dtype="float32").reshape(outputs, SIZE).T % SIZE
    y = x + np.random.default_rng(0).uniform(-1, 1, x.shape).astype("float32")
    y[7, -1] = 1234.5
    model = knowing(
        keras.layers.Dense(outputs), (outputs,), "mae", np.eye(outputs), np.zeros(outputs)
    )
    dynamics = record(model, (x, y), epochs=3)

    page = open_page(dynamics.report(tmp_path / "r.html", pd.DataFrame(x)))
    assert "flags the target of 1 of 240" in page.inner_text(".headline")
    card = page.inner_text(".card")
    assert "1234.5" in card and "predicted 7" in card and ("output 1" in card) == (outputs > 1)
    press(page, "l - 2 . 5 Enter")
    save(page, tmp_path / "d.csv")
    expected = y.copy()
    expected[7, -1] = -2.5
    assert_trains_on(expected, model, (x, y), tmp_path / "d.csv")
    assert dynamics.label_issues(tmp_path / "d.csv").index[-1] == 7


def test_without_labels_examples_are_kept_or_dropped(open_page, tmp_path):
    x = np.arange(SIZE * 16, dtype="float32").reshape(SIZE, 4, 4, 1)
    model = knowing(
        keras.layers.Conv2D(1, 1), (4, 4, 1), "mae", np.zeros((1, 1, 1, 1)), np.zeros(1)
    )
    dynamics = record(model, (x, x))
    page = open_page(dynamics.report(tmp_path / "r.html", x))
    assert "ranked by mean loss" in page.inner_text(".headline")
    press(page, "r l d")
    assert decisions_shown(page) == {"239": "✕ dropped"}
    save(page, tmp_path / "d.csv")
    dynamics.export_issues(tmp_path / "i.csv", decisions=tmp_path / "d.csv")
    assert record(model, (x, x), decisions=tmp_path / "i.csv").ids.tolist() == list(range(239))


def test_duplicates_with_other_targets_are_found_in_any_task(tmp_path):
    x = np.arange(SIZE, dtype="float32")[:, None]
    y = x.copy()
    x[[1, 3]] = x[[0, 2]]
    y[3] = y[2]
    model = knowing(keras.layers.Dense(1), (1,), "mae", np.eye(1), np.zeros(1))
    recorder = kc.LossRecorder((x, y))
    model.fit(x, y, verbose=0, callbacks=[recorder])
    for data in (None, (x, y)):
        page = recorder.dynamics.report(tmp_path / "r.html", data).read_text("utf-8")
        assert "2 examples have an exact duplicate with another label, in 1 group." in page


def served(data, path, **reading):
    return np.concatenate([y for _, y in trained_on(data, path, **reading).read_all()])


@pytest.mark.parametrize(("padding", "truncating"), [("pre", "pre"), ("post", "pre")])
def test_tokens_line_up_however_they_were_padded(open_page, tmp_path, padding, truncating):
    rng, words = np.random.default_rng(0), np.array(["", "play", "jazz", "by", "ann"])
    tokens = [[1, 2, 3, 4], [3, 3, 1, 2, 3, 4, 1]]
    tokens += [rng.integers(1, 5, rng.integers(2, 8)) for _ in range(40)]
    x = keras.utils.pad_sequences(tokens, 5, padding=padding, truncating=truncating)
    true, start = np.array([0, 0, 1, 0, 2])[x], int(padding == "pre")
    y, ids = true.copy(), [f"{n:03}" for n in range(len(x))]
    y[0, start + 3] = y[1, 3] = 1
    sentences, stars = [" ".join(words[row]) for row in tokens], ["1", "2", "3"]
    dynamics = simulated((x, y), 8 * np.eye(3)[true], "sequences", None, stars, ids=ids)
    page = open_page(dynamics.report(tmp_path / "r.html", (sentences, y)))
    assert set(shown_ids(page)[:2]) == {"000", "001"}
    short, long = (page.locator(f".card[data-id='{name}']") for name in ids[:2])
    assert short.locator("mark").inner_text() == long.locator("mark").inner_text() == "ann\n2"
    assert long.locator(".cut").count() == 2

    short.locator(".token").first.click()
    press(page, "2 Enter l 3 Enter l ArrowLeft 3 Enter l ArrowLeft 1 Enter k")
    assert decisions_held(page) == {"000": [[start, 1], [start + 3, 2]]}
    save(page, path := tmp_path / "d.csv")
    y_after = served((x[::-1], y[::-1]), path)[::-1]
    assert y_after[0, start : start + 4].tolist() == [1, 1, 0, 2]

    open_queue(page, "Spot check")
    assert page.locator(".workspace mark, #detail h3").count() == 0
    after = simulated((x, y), 8 * np.eye(3)[true], "sequences", path, stars, ids=ids)
    page = open_page(after.report(tmp_path / "r.html", (sentences, y)))
    open_queue(page, "Decided earlier")
    assert page.locator(".card small").all_inner_texts() == ["2", "2", "1", "3"]


def test_tags_with_numbers_for_names_are_added_and_removed_again(open_page, tmp_path):
    true = np.resize([[1, 0, 0], [0, 1, 1], [1, 0, 1], [0, 1, 0]], (40, 3))
    x, y, ids = np.arange(40.0), true.copy(), np.arange(40) * 7 + 100
    y[4, 1] = 1
    dynamics = simulated((x, y), 16 * true - 8, "multi_label", None, ["1", "2", "3"], ids=ids)
    page = open_page(dynamics.report(tmp_path / "r.html", (x, y)))
    press(page, "l 3 Enter")
    assert decisions_shown(page) == {"128": "→ add 3"}
    press(page, "l 3 Enter")
    assert decisions_shown(page) == {"128": "✓ kept"}
    press(page, "r")
    assert decisions_shown(page) == {"128": "→ remove 2"}
    save(page, tmp_path / "d.csv")
    assert (served((x, y), tmp_path / "d.csv") == true).all()


def test_whole_targets_stay_whole_and_typed_ones_exact(open_page, tmp_path):
    x = np.arange(40.0)
    y = pd.DataFrame({"price": 566812 + 1000 * np.arange(40), "rooms": np.arange(40) % 5})
    predicted = y + np.array([0.4, 0.1])
    y.loc[0, "price"] = 9_000_000
    page = open_page(simulated((x, y), predicted, "regression").report(tmp_path / "r.html", (x, y)))
    card = page.locator(".card[data-id='0']")
    assert "price: 9000000\nrooms: 0\nprice: predicted 566812" in card.inner_text()
    card.locator(".given").click()
    assert "Spot check" in page.inner_text("#queues")
    press(page, "r ArrowLeft l ArrowRight 2 , 5 Enter")
    assert "whole numbers" in page.inner_text("#picker")
    press(page, "Backspace Backspace Enter")
    save(page, tmp_path / "d.csv")
    assert served((x, y), tmp_path / "d.csv")[0].tolist() == [566812, 2]

    dynamics = simulated((x, x + 0.1), x[:, None], "regression")
    dynamics.epochs[-1].logs.update(price_loss=1, rooms_loss=1)
    page = open_page(dynamics.report(tmp_path / "r.html"))
    assert "`output=`" in page.inner_text(".findings")
    given = str(page.evaluate("currentExample().given"))
    for typed in (given, "2,5", "\u22121.2", "1234.56", "250,000"):
        press(page, "l")
        page.fill("#picker-text", typed)
        press(page, "Enter")
    assert page.locator("#picker-choices button").all_inner_texts() == [
        "Set to 250000",
        "Set to 250",
    ]
    assert list(decisions_shown(page).values()) == ["✓ kept", "→ 2.5", "→ -1.2", "→ 1234.56"]
