"""Records with known mistakes, and the steps of a review in the browser."""

from dataclasses import replace

import numpy as np
import pandas as pd

import keras_curriculum as kc
from keras_curriculum import tasks
from keras_curriculum.callbacks.base import describe_run
from keras_curriculum.callbacks.training_data import training_part
from keras_curriculum.data.examples import Examples
from keras_curriculum.review.review import Review

NAMES = ["cat", "dog", "owl"]


def planted(size=300, num_wrong=60, classes=3, ids=None, fingerprint="abc", **run):
    """Row n is of class n % `classes`. The first `num_wrong` are labelled as the class after it.

    The lower the row, the surer the model, so the ranking begins 0, 1, 2.
    """
    true = np.arange(size) % classes
    labels = np.where(np.arange(size) < num_wrong, (true + 1) % classes, true)
    logits = np.eye(classes, dtype="float32")[true] * np.linspace(9, 6, size)[:, None]
    logits[np.arange(size), (true + 1) % classes] += 1e-3  # Every class has a rival of its own.
    dynamics = kc.Dynamics.from_logits([logits / 2, logits, logits], labels, ids)
    identity = replace(dynamics.run.identity, fingerprint=fingerprint)
    dynamics.run = replace(dynamics.run, identity=identity, **run)
    return dynamics


def trained_on(data, decisions=None, class_names=None, **reading):
    """The examples that a `Curriculum` would serve."""
    return training_part(Examples(data, 512, **reading), 0, decisions, class_names, None)


def simulated(data, outputs, task="classes", decisions=None, class_names=None, **reading):
    """The record of a run whose model gives `outputs` for the rows of `data`. It needs no `fit`."""
    examples, task = trained_on(data, decisions, class_names, **reading), tasks.named(task)
    y = np.concatenate([batch[1] for batch in examples.read_all()])
    outputs = np.asarray(outputs, "float32")[examples.in_source(slice(None))]
    y = y.reshape(outputs.shape if y.size == outputs.size else outputs.shape[:-1])
    values = task.measure(outputs, y, np.ones(y.shape, bool), np)
    loss = np.logaddexp(0, -values["margin"]) if "margin" in values else abs(outputs - y).mean(1)
    dynamics = kc.Dynamics(describe_run(examples, class_names))
    for number in range(3):
        builder = dynamics.next_epoch(task)
        builder.add(np.arange(len(y)), {"loss": loss, **values})
        dynamics.append(builder.build(np.ones(len(y), int), number))
    return dynamics


def as_read(dynamics, decisions, class_names=None):
    """By id: "keep", "drop", or a list of [position, label]."""
    review = Review(dynamics, class_names, decisions)
    return {
        str(review.whole_ids[row]): list(map(list, made.corrections)) or made.word
        for row, made in review.ledger.by_row.items()
        if made.word
    }


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def shown_ids(page):
    return page.eval_on_selector_all(".card", "cards => cards.map(card => card.dataset.id)")


def decisions_shown(page):
    script = "cards => cards.map(c => [c.dataset.id, c.querySelector('.decision').textContent])"
    return {name: text for name, text in page.eval_on_selector_all(".card", script) if text}


def decisions_held(page):
    """All that the page holds, in the form of `as_read`."""
    entries = page.evaluate("store.all().filter(entry => entry.decision && !entry.isStray)")
    return {entry["id"]: entry["corrections"] or entry["decision"] for entry in entries}


def open_queue(page, title):
    page.locator("#queues").get_by_text(title).click()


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
