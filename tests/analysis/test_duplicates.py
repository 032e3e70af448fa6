"""Identical inputs, conflicting labels and leaks, from any source."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_curriculum as kc
from tests.stored_data import SOURCES

examples = st.lists(
    st.tuples(st.sampled_from(["a", "b", "A", "a ", ""]), st.integers(0, 1)), min_size=1
)


@given(examples, examples)
def test_texts_are_grouped_as_a_dictionary_would_group_them(own, other):
    def labels_by_text(pairs):
        return {text: [label for t, label in pairs if t == text] for text, _ in pairs}

    data, other_data = (tuple(map(list, zip(*pairs, strict=True))) for pairs in (own, other))
    labels = labels_by_text(own)
    found = kc.duplicates(data)
    assert found["labels_conflict"].to_dict() == {
        n: len(set(labels[text])) > 1 for n, (text, _) in enumerate(own) if len(labels[text]) > 1
    }
    assert (found.groupby("group").apply(lambda g: len({own[n][0] for n in g.index})) == 1).all(
        axis=None
    )
    leaks = kc.duplicates(data, other_data)["other_ids"].to_dict()
    assert leaks == {
        n: [m for m, (t, _) in enumerate(other) if t == text]
        for n, (text, _) in enumerate(own)
        if text in other_data[0]
    }


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_groups(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).integers(8, size=(12, 5)).astype("float32") / 4
    y = np.repeat([0, 1, 2], 4)
    x[[1, 9]] = x[[0, 5]]
    data, options = SOURCES[kind](x, y)
    found = kc.duplicates(data, ids=range(12), batch_size=8, **options)
    assert found.reset_index().to_numpy().tolist() == [
        [0, 0, False],
        [1, 0, False],
        [5, 1, True],
        [9, 1, True],
    ]


def test_the_record_knows_them_and_inputs_alone_never_conflict():
    x, y = np.array([[1.0], [2], [1]]), np.array([0, 0, 1])
    assert kc.LossRecorder((x, y)).dynamics.run.input_groups.tolist() == [0, -1, 0]
    assert kc.duplicates((x, y), x[:1], other_ids=["z"])["other_ids"].tolist() == [["z"], ["z"]]
    assert not kc.duplicates(x)["labels_conflict"].any()
