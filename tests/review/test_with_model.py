"""What `report(model=)` adds to the page, in a real browser."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_curriculum as kc
from tests.helpers import blobs, record
from tests.review.pages import decisions_held, open_queue, planted, press, save, shown_ids
from tests.tasks.test_generated_text import IS_RESPONSE, TEXTS, counting_model, sparse
from tests.tasks.test_masks import TRUE, knowing_model

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.mark.parametrize("source", ["with a model", "loaded", "without a model"])
def test_a_mask_lies_over_its_image_with_the_region_marked(source, open_page, tmp_path):
    x, y = np.eye(3, dtype="float32")[TRUE], TRUE.copy()
    y[7, 4:8, 12:] = (y[7, 4:8, 12:] + 1) % 3
    model = knowing_model(3, "softmax", "sparse_categorical_crossentropy")
    dynamics = record(model, (x, y), 20, 2, class_names=["sky", "road", "<car>"])
    options = {"data": (x, y)}
    if source == "with a model":
        options = {"model": model}
    elif source == "loaded":
        dynamics.save(tmp_path / "run.npz")
        dynamics, options["model"] = kc.Dynamics.load(tmp_path / "run.npz"), model
    page = open_page(dynamics.report(tmp_path / "page.html", **options))
    card = page.locator(".card").first
    captions = ["image", "mask", "prediction"][: 2 + ("model" in options)]
    assert shown_ids(page)[0] == "7" and card.locator("figcaption").all_inner_texts() == captions
    assert card.locator(".legend span").all_inner_texts() == ["sky", "road", "<car>"]
    image, region = (card.locator(name).first.bounding_box() for name in (".stack", ".region"))
    assert 12 / 16 < (region["x"] + region["width"] / 2 - image["x"]) / image["width"] < 1
    assert 4 / 12 < (region["y"] + region["height"] / 2 - image["y"]) / image["height"] < 8 / 12
    press(page, "d")
    save(page, tmp_path / "decisions.csv")
    assert 7 not in record(model, (x, y), decisions=tmp_path / "decisions.csv").ids


@pytest.mark.parametrize("has_model", [True, False])
def test_a_response_follows_its_prompt_with_the_span_marked(has_model, open_page, tmp_path):
    texts, words = TEXTS.copy(), [f"w{n}" for n in range(30)]
    texts[8] = [1, 2, 3, 4, 5, 6, 20, 11, 9, 10, 11]
    data, model = (
        (texts[:, :-1], np.where(IS_RESPONSE, texts[:, 1:], -1)),
        counting_model(sparse(-1)),
    )
    dynamics = record(model, data, 30, 2, class_names=words)
    page = open_page(
        dynamics.report(tmp_path / "page.html", data, model=model if has_model else None)
    )
    card = page.locator(".card").first
    assert "".join(card.locator(".prompt").all_text_contents()) == " w1 w2 w3 w4"
    assert card.locator("mark").all_text_contents() == ["w20", "w11", "w9"]
    assert card.locator(".word").count() == 7
    if has_model:  # The model gives the expected word a logit of 6, and the 29 others 0.
        assert card.locator("mark").first.get_attribute("title") == "loss 6.1"
    assert page.locator("#queues").get_by_text("Unfitting responses").count()


def test_one_key_accepts_every_suspect_tag(open_page, tmp_path):
    x = np.resize([[1, 2, 3, 4], [4, 3, 1, 0]], (80, 4))
    y = x % 3
    y[6, [1, 3]] = 0
    model = keras.Sequential([keras.Input((4,)), layers.Embedding(5, 3, mask_zero=True)])
    model.set_weights([8 * np.eye(3)[np.arange(5) % 3]])
    model.compile(keras.optimizers.SGD(0.0), sparse())
    page = open_page(record(model, (x, y), epochs=3).report(tmp_path / "page.html", model=model))
    assert page.locator(".card").first.locator("mark").count() == 2
    press(page, "r")
    assert decisions_held(page) == {"6": [[1, 2], [3, 1]]}


def test_an_audited_set_shows_its_leaks_beside_their_originals(open_page, tmp_path):
    x, y, _ = blobs(700, classes=16)
    model = keras.Sequential([keras.Input((16,)), layers.Dense(16, "softmax", False, "identity")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    train, (x_test, y_test) = (x[:500], y[:500]), (x[500:].copy(), y[500:])
    x_test[3], x_test[21] = x[55] + 1e-3, x_test[20] + 1e-3
    audited = kc.audit(model, (x_test, y_test), class_names=list("abcdefghijklmnop"), verbose=0)
    page = open_page(audited.report(tmp_path / "page.html", model=model, training_data=train))
    open_queue(page, "Leaks")
    assert shown_ids(page) == ["3"]
    nearest = page.locator("#detail .neighbours > div").first
    assert nearest.get_attribute("title") == "id 55" and nearest.locator("b").inner_text() == "h"
    open_queue(page, "Near duplicates")
    assert sorted(shown_ids(page)) == ["20", "21"]


def test_vectors_from_elsewhere_are_joined_by_id(open_page, tmp_path):
    ids = [f"n{row}" for row in range(300)]
    vectors = np.random.default_rng(0).normal(size=(300, 16)) + 3
    vectors[40], vectors[99] = vectors[250] + 1e-3, -vectors[99]
    given = kc.Embeddings(vectors[::-1], ids[::-1])
    page = open_page(planted(ids=ids).report(tmp_path / "page.html", embeddings=given))
    open_queue(page, "Near duplicates")
    assert sorted(shown_ids(page)) == ["n250", "n40"]
    open_queue(page, "Outliers")
    assert shown_ids(page)[0] == "n99"
    with pytest.raises(ValueError, match="`embeddings` must hold the 300"):
        planted().report(tmp_path / "page.html", embeddings=vectors[:10])
    with pytest.raises(ValueError, match="does not hold its examples"):
        planted().report(tmp_path / "page.html", model=keras.Sequential())


class OnDevice:
    """As a PyTorch tensor on a GPU, which NumPy cannot read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, index):
        return OnDevice(self.array[index])

    def __array__(self, *args, **kwargs):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def detach(self):
        return self

    cpu = detach

    def numpy(self):
        return self.array


def test_tensors_on_a_device_are_shown(tmp_path):
    images, dynamics = np.random.default_rng(0).random((300, 4, 4)), planted()
    pages = [
        dynamics.report(
            tmp_path / "page.html", wrap(images), scores={"own": wrap(images[:, 0, 0])}
        ).read_text("utf-8")
        for wrap in (OnDevice, np.asarray)
    ]
    assert pages[0] == pages[1]


def test_a_notebook_shows_the_page_and_a_summary(browser, tmp_path):
    dynamics = planted(ids=[f"<b>{n}" for n in range(300)])
    page = browser.new_page()
    page.set_content(dynamics._repr_html_() + dynamics.report(tmp_path / "page.html")._repr_html_())
    assert "300 examples, 3 epochs" in page.inner_text("p") and "<b>0" in page.inner_text("table")
    assert page.frame_locator("iframe").locator(".card").first.get_attribute("data-id") == "<b>0"
    page.close()
