"""`Embeddings`, on vectors whose copies, outliers and neighbours are known."""

import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from keras_curriculum import Embeddings
from keras_curriculum.embeddings import search

DIGITS = load_digits().data


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def classes(*sizes):
    return np.concatenate([3 * normal(32, seed=n) + normal(n, 32, seed=n + 1) for n in sizes])


def test_neighbours_are_those_of_the_cosine_distance():
    train, test = normal(200, 8), normal(30, 8, seed=1)
    table = Embeddings(test).neighbours(Embeddings(train, np.arange(200) + 1000), k=3)
    distances = cdist(test, train, "cosine")
    assert_array_equal(table["nearest"], 1000 + np.argsort(distances)[:, :3].ravel())
    assert_allclose(table["distance"], np.sort(distances)[:, :3].ravel(), atol=1e-5)
    assert table.loc[7, "rank"].tolist() == [1, 2, 3]


def test_narrow_vectors_differ_by_their_length():
    table = Embeddings([[1], [2], [10], [13]], list("abcd")).neighbours(k=9)
    assert table.loc["a", "nearest"].tolist() == ["b", "c", "d"]


@pytest.mark.parametrize("vectors", [DIGITS, normal(1000, 256), normal(40, 512), classes(900, 99)])
def test_leaks_are_found_at_any_dimension_and_others_are_left(vectors):
    train, test = vectors[::2], vectors[1::2].copy()
    test[:10] = 1.1 * train[:10] + 0.05 * train.std(axis=0) * normal(*train[:10].shape, seed=2)
    table = Embeddings(test).near_duplicates(Embeddings(train))
    assert table["is_duplicate"][:10].all() and table["nearest"][:10].tolist() == list(range(10))
    assert table["is_duplicate"][10:].mean() < (0.04 if vectors is DIGITS else 0.01)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("originals", "copies"), [(1, 200), (100, 2), (100, 10), (30, 50)])
def test_clumps_of_copies_are_found_and_spoil_no_other_verdict(originals, copies, noise):
    clumps = normal(originals, 32).repeat(copies, axis=0)
    clumps += noise * normal(*clumps.shape, seed=1)
    table = Embeddings(np.concatenate([clumps, normal(500, 32, seed=2)])).near_duplicates()
    assert table["is_duplicate"][: len(clumps)].all()
    assert_array_equal(table["nearest"][: len(clumps)] // copies, np.arange(len(clumps)) // copies)
    assert table["is_duplicate"][len(clumps) :].mean() < 0.02


@pytest.mark.parametrize(
    "junk",
    [
        np.zeros((20, 64)),
        np.zeros((300, 64)),
        16 + normal(20, 64) / 4,
        np.random.default_rng(0).uniform(0, 16, (1, 64)) + 2 * normal(20, 64),
        100 * DIGITS[:1],
    ],
    ids=["blank", "many blank", "nearly blank", "foreign", "wrong unit"],
)
def test_outliers_alone_and_in_clumps(junk):
    is_outlier = Embeddings(np.concatenate([DIGITS, junk])).outliers()["is_outlier"]
    assert is_outlier[len(DIGITS) :].all() and is_outlier[: len(DIGITS)].mean() < 0.01


@pytest.mark.parametrize("vectors", [DIGITS, DIGITS[:500].repeat(3, 0), classes(1500, 1000, 90)])
def test_clean_data_and_a_rare_class_have_few_outliers(vectors):
    assert Embeddings(vectors).outliers()["is_outlier"].mean() < 0.01


@given(
    arrays("int8", st.tuples(st.integers(2, 40), st.integers(1, 6)), elements=st.integers(-2, 2))
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tiny_sets_with_zeros_and_ties(vectors):
    embeddings, rows = Embeddings(vectors), np.arange(len(vectors))
    table, neighbours = embeddings.near_duplicates(), embeddings.neighbours()
    has_twin = pd.DataFrame(vectors).duplicated(keep=False).to_numpy()
    assert (table["nearest"] != rows).all() and (neighbours["nearest"] != neighbours.index).all()
    assert table["is_duplicate"][has_twin].all() and np.isfinite(table["distance"]).all()
    assert_array_equal(vectors[table["nearest"][has_twin]], vectors[has_twin])
    assert embeddings.near_duplicates(Embeddings(vectors))["is_duplicate"].all()
    assert np.isfinite(embeddings.outliers()["score"]).all()


def test_an_index_finds_the_pairs_of_the_exact_search(monkeypatch):
    pytest.importorskip("faiss")
    embeddings = Embeddings(np.concatenate([DIGITS, DIGITS[:100] + normal(100, 64) / 4]))
    exact = embeddings.near_duplicates().query("is_duplicate")["nearest"]
    monkeypatch.setattr(search, "MAX_EXACT_PAIRS", 1000)
    found = embeddings.near_duplicates().query("is_duplicate")["nearest"]
    assert len(set(exact.items()) & set(found.items())) >= 0.95 * len(exact) >= 150
    assert embeddings.neighbours(k=600)["nearest"].loc[0].nunique() == 600  # Beyond its cells.


def test_clear_errors(monkeypatch):
    with pytest.raises(ValueError, match=r"NaN.*\['b'\]"):
        Embeddings(pd.DataFrame([[1, 2], [np.nan, 1]], ["a", "b"]))
    with pytest.raises(ValueError, match=r"width 3.*4"):
        Embeddings(normal(5, 3)).near_duplicates(Embeddings(normal(5, 4)))
    with pytest.raises(ValueError, match=r"shaped \(examples, width\)"):
        Embeddings(normal(5, 3, 2))
    with pytest.raises(ValueError, match="must be `Embeddings`"):
        Embeddings(normal(5, 3)).neighbours(normal(5, 3))
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.setattr(search, "MAX_EXACT_PAIRS", 10)
    with pytest.raises(ImportError, match="faiss-cpu"):
        Embeddings(normal(5, 3)).near_duplicates()
