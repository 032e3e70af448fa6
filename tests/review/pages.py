"""Records with known mistakes, and the steps of a review in the browser."""

from dataclasses import replace

import numpy as np
import pandas as pd

import keras_curriculum as kc

NAMES = ["cat", "dog", "owl"]


def planted(size=300, num_wrong=60, classes=3, ids=None, fingerprint="abc", **run):
    """Row n is of class n % `classes`. The first `num_wrong` are labelled as the class after it.

    The lower the row, the surer the model, so the ranking begins 0, 1, 2.
    """
    true = np.arange(size) % classes
    labels = np.where(np.arange(size) < num_wrong, (true + 1) % classes, true)
    logits = np.eye(classes, dtype="float32")[true] * np.linspace(9, 6, size)[:, None]
    dynamics = kc.Dynamics.from_logits([logits / 2, logits, logits], labels, ids)
    identity = replace(dynamics.run.identity, fingerprint=fingerprint)
    dynamics.run = replace(dynamics.run, identity=identity, **run)
    return dynamics


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def shown_ids(page):
    return page.eval_on_selector_all(".card", "cards => cards.map(card => card.dataset.id)")


def decisions_shown(page):
    script = "cards => cards.map(c => [c.dataset.id, c.querySelector('.decision').textContent])"
    return {name: text for name, text in page.eval_on_selector_all(".card", script) if text}


def save(page, path):
    with page.expect_download() as download:
        page.keyboard.press("s")
    assert download.value.suggested_filename == "decisions.csv"
    download.value.save_as(path)
    return pd.read_csv(path, dtype=str, na_filter=False)


def load(page, path):
    """Returns what the page says about the file."""
    page.evaluate("document.getElementById('notice').textContent = ''")
    page.set_input_files("#file", path)
    return page.wait_for_selector("#notice:not(:empty)").inner_text()
