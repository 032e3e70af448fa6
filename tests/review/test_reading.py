"""Decisions come back the same from any spreadsheet, or get an error that names the row."""

import csv
import functools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_curriculum.review.decisions.table import guarded
from tests.review.pages import NAMES, as_read, planted, simulated, trained_on
from tests.review.vectors import SETTINGS, VECTORS


@functools.cache
def setting(name):
    task, ids, names = SETTINGS[name]
    size = len(ids) if ids else 30
    classes = np.arange(size) % 3
    y, outputs = {
        "classes": (classes, np.eye(3)[classes]),
        "sequences": (np.tile(classes[:, None], 4), np.eye(3)[np.tile(classes[:, None], 4)]),
        "multi_label": (1 - np.eye(3)[classes], 1 - 2 * np.eye(3)[classes]),
        "regression": (classes + 0.5, classes[:, None]),
    }[task]
    data = np.arange(size, dtype="float32"), y
    return data, simulated(data, outputs, task, None, names, ids=ids)


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


@pytest.mark.parametrize(("name", "text", "expected"), VECTORS)
def test_python_reads_the_vectors(tmp_path, name, text, expected):
    (path := tmp_path / "d.csv").write_bytes(as_bytes(text))
    (data, dynamics), (_, ids, names) = setting(name), SETTINGS[name]
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            as_read(dynamics, path)
        return
    assert as_read(dynamics, path) == expected
    # Training has no model yet to tell it the task, and must read the same.
    made = trained_on(data, path, names, ids=ids).decisions
    corrections = zip(dynamics.ids[made.relabelled], made.positions, made.labels, strict=True)
    lists = {n: pairs for n, pairs in expected.items() if isinstance(pairs, list)}
    assert {(str(n), *pair) for n, *pair in corrections} == {
        (n, *pair) for n, pairs in lists.items() for pair in pairs
    }
    assert len(made.reviewed) == len(expected)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_page_reads_the_vectors(open_page, without_plots, tmp_path, name):
    page = open_page(setting(name)[1].report(tmp_path / "r.html"))
    script = """bytes => {
        try {
            const entries = decisionsFromCsv(new TextDecoder().decode(new Uint8Array(bytes)), 7);
            const made = entries.filter(entry => entry.decision);
            return Object.fromEntries(made.map(e => [e.id, e.corrections[0] ? e.corrections : e.decision]));
        } catch (error) { return error.message; }
    }"""  # noqa: E501
    for text, expected in (vector[1:] for vector in VECTORS if vector[0] == name):
        found = page.evaluate(script, list(as_bytes(text)))
        assert re.search(expected, str(found)) if isinstance(expected, str) else found == expected


@given(st.lists(st.text("'=+-@ \t\r\n\",;aé1", min_size=1), min_size=1, max_size=6, unique=True))
def test_any_id_survives_a_file(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(
            [("id", "decision", "label"), *((guarded(i), "relabel", n) for n, i in enumerate(ids))]
        )
    found = as_read(planted(len(ids), 0, 6, ids), path, list("abcdef"))
    assert found == {name: [[-1, n]] for n, name in enumerate(ids)}


@pytest.mark.parametrize("cell", ["1.23457E+18", "1234567890123450000", "1.000", '"1,000"'])
def test_a_mangled_number_is_never_matched(tmp_path, cell):
    (path := tmp_path / "d.csv").write_text(f"id,decision\n{cell},drop")
    dynamics = planted(4, ids=[1, 1000, 1234567890123456789, 1234570000000000000])
    with pytest.raises(ValueError, match=r"Row 2 .*spreadsheet may have changed"):
        as_read(dynamics, path)


@pytest.mark.parametrize(
    ("ids", "cell"),
    [
        ([2**70, 2**70 + 1], str(2**70 + 1)),
        ([2**63, 2**63 + 1], str(2**63 + 1)),
        ([5, -3], "-3.0"),
        ([0.5, 1.5], "1.5"),
        (pd.date_range("2020-01-01", periods=2), "2020-01-02"),
        (pd.date_range("2020-01-01", periods=2), "2020-01-02 00:00:00"),
        (["/data/cat/1.png", "/data/dog/1.png"], "/data/./dog/1.png"),
    ],
)
def test_ids_of_any_type(tmp_path, ids, cell):
    dynamics, path = planted(2, ids=ids), tmp_path / "d.csv"
    path.write_text(f"id,decision\n{cell},drop")
    for decisions in (path, pd.DataFrame({"decision": ["drop"]}, dynamics.ids[1:])):
        assert as_read(dynamics, decisions) == {str(dynamics.ids[1]): "drop"}


def test_a_dataframe_may_have_gaps_and_an_id_column():
    frame = pd.DataFrame(
        {"id": [7, 3, 5], "decision": ["relabel", None, "keep"], "label": [0, np.nan, np.nan]}
    )
    for table in (frame, frame.set_index("id"), frame.convert_dtypes()):
        assert as_read(planted(), table, NAMES) == {"7": [[-1, 0]], "5": "keep"}
    with pytest.raises(ValueError, match="a name or a number"):
        as_read(planted(), frame.assign(label=[1, None, None]), ["1", "2", "3"])


def test_a_tag_needs_its_position_even_where_the_row_looks_one_hot():
    y = np.array([[1, 1, 0], [0, 0, 1]], "float32")
    with pytest.raises(ValueError, match="no `position`"):
        trained_on((y, y), pd.DataFrame({"decision": ["relabel"], "label": [1]}, [1]))
