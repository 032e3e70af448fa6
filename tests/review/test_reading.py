"""Decisions come back the same from any spreadsheet, or get an error that names the row."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_curriculum import tasks
from keras_curriculum.record.ids import Identity, make_index
from keras_curriculum.review.decisions import decisions_about, read_decisions
from keras_curriculum.review.decisions.table import guarded

IDS = pd.Index(["a.jpg", "=b", "é", "007", "d, e"])
NAMES = ["cat", "Dog", "-owl"]
NUMBERS = pd.RangeIndex(2000)


@pytest.fixture
def read(tmp_path):
    def from_text(text, ids=IDS, names=NAMES, task="classes", encoding="utf-8", **options):
        (path := tmp_path / "d.csv").write_bytes(text.encode(encoding))
        return plain(read_decisions(path, ids, names, task and tasks.named(task), **options))

    return from_text


def plain(found):
    corrections = zip(found.relabelled, found.positions, found.labels, strict=True)
    return found.kept.tolist(), found.dropped.tolist(), [tuple(c) for c in corrections]


@pytest.mark.parametrize(
    "text",
    [
        "id,decision,label\na.jpg,keep,\n'=b,relabel,'-owl\né,drop,\n\"d, e\",relabel,1\n007,,\n",
        "\ufeffID;Decision;Label\r\na.jpg;KEEP;\r\n;;\r\n=b;Relabel;-OWL\r\né;Drop\r\n"
        "d, e;relabel;dog",
        "sep=;\nReview\n\nnote;label; id ;decision\n;cat;a.jpg; keep \n;2,0;'=b;relabel\n"
        ';;é;drop\n"two\nlines";#1;d, e;relabel\n',
        "id\tdecision\tlabel\ra.jpg\tkeep\r=b\trelabel\t2.0\rid\tdecision\tlabel\ré\tdrop\r"
        "d, e\trelabel\tDog\re\u0301\tdrop\r",
    ],
)
@pytest.mark.parametrize("task", ["classes", None])
def test_every_spreadsheet_s_form_gives_the_same(read, text, task):
    assert read(text, task=task) == ([0], [2], [(1, -1, 2), (4, -1, 1)])


@given(st.lists(st.text("'=+-@ \t\r\n\",;aé1", min_size=1), min_size=1, max_size=6, unique=True))
def test_any_id_survives_a_file(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(
            [("id", "decision", "label"), *((guarded(i), "relabel", n) for n, i in enumerate(ids))]
        )
    found = read_decisions(path, pd.Index(ids), None, tasks.Classes())
    assert found.relabelled.tolist() == found.labels.tolist() == list(range(len(ids)))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("\nx.jpg,keep,\ny.jpg,keep,", r"Row 3 of .*'x.jpg'.* no example.* 1 more"),
        ("7,drop,", r"Row 2 .*spreadsheet may have changed"),
        ("04-Mar,drop,", r"Row 2 .*spreadsheet may have changed"),
        ("é,relabel,dgo", r"Row 2 .*unknown class 'dgo'.*'Dog'"),
        ("é,relabel,3", r"Row 2 .*from 0 to 2"),
        ("é,relabel,1.5", r"Row 2 .*unknown class"),
        ("é,relabel,", r"Row 2 .*no `label`"),
        ("é,,cat", r"Row 2 .*no decision"),
        ("é,delete,", r"Row 2 .*keep, relabel or drop"),
        ("é,keep,\na.jpg,keep,\né,drop,", r"Row 4 .*contradicts row 2"),
        ("é,relabel,cat\né,relabel,Dog", r"Row 3 .*contradicts row 2"),
        ("é,relabel,1,5", r"Row 2 .*4 cells"),
        ('é,keep,"unclosed\na.jpg,drop,', r"Row 2 .*quote"),
    ],
)
def test_an_error_names_the_row(read, rows, message):
    with pytest.raises(ValueError, match=message):
        read("id,decision,label\n" + rows)


def test_other_encodings_do_no_harm_or_are_named(read):
    assert read("id,text,decision\na.jpg,café,drop", encoding="cp1252") == ([], [0], [])
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(ValueError, match="CSV UTF-8"):
            read("id,decision\né,drop", encoding=encoding)


@pytest.mark.parametrize("cell", ["1.23457E+18", "1234567890123450000", "1.000", '"1,000"'])
def test_a_mangled_number_is_never_matched(read, cell):
    ids = pd.Index([1, 1000, 1234567890123456789, 1234570000000000000])
    with pytest.raises(ValueError, match=r"Row 2 .*spreadsheet may have changed"):
        read(f"id,decision\n{cell},drop", ids)


@pytest.mark.parametrize(
    ("ids", "cell"),
    [
        ([2**70, 2**70 + 1], str(2**70 + 1)),
        ([2**63, 2**63 + 1], str(2**63 + 1)),
        ([5, -3], "-3.0"),
        ([0.5, 1.5], "1.5"),
        (pd.date_range("2020-01-01", periods=2), "2020-01-02"),
        (pd.date_range("2020-01-01", periods=2), "2020-01-02 00:00:00"),
    ],
)
def test_ids_of_any_type(read, ids, cell):
    ids = make_index(ids, 2)
    assert read(f"id,decision\n{cell},drop", ids)[1] == [1]
    frame = pd.DataFrame({"decision": ["drop"]}, ids[1:])
    assert read_decisions(frame, ids, None, None).dropped.tolist() == [1]


def test_a_dataframe_may_have_gaps_and_an_id_column():
    frame = pd.DataFrame(
        {"id": [7, 3, 5], "decision": ["relabel", None, "keep"], "label": [2, np.nan, np.nan]}
    )
    for table in (frame, frame.set_index("id"), frame.convert_dtypes()):
        assert plain(read_decisions(table, NUMBERS, NAMES, None)) == ([5], [], [(7, -1, 2)])


def test_names_that_are_numbers_are_never_guessed(read):
    stars = ["1", "2", "3"]
    assert read("id,decision,label\n0,relabel,1\n1,relabel,#1", NUMBERS, stars)[2] == [
        (0, -1, 0),
        (1, -1, 1),
    ]
    frame = pd.DataFrame({"decision": ["relabel"], "label": [1]})
    with pytest.raises(ValueError, match="a name or a number"):
        read_decisions(frame, NUMBERS, stars, None)
    with pytest.raises(ValueError, match="pass `class_names`"):
        read("id,decision,label\n0,relabel,cat", NUMBERS, None, None)


@pytest.mark.parametrize("task", ["regression", None])
def test_regression_targets(read, task):
    text = "id;decision;label\n0;relabel;-1,25\n1;relabel;2,500\n2;relabel;1.5E+03"
    assert [label for *_, label in read(text, NUMBERS, None, task)[2]] == [-1.25, 2.5, 1500]
    for text in ('id,decision,label\n0,relabel,"2,500"', "id;decision;label\n0;relabel;2.500"):
        with pytest.raises(ValueError, match="thousands separator"):
            read(text, NUMBERS, None, task)


def test_positions(read):
    header = "id,decision,label,position\n"
    steps = header + "4,relabel,dog,3\n4,keep,,1\n4,relabel,cat,0\n5,keep,,2\n6,drop,,2"
    tags = header + "4,relabel,1,dog\n4,relabel,FALSE,cat"
    for task in ("sequences", None):
        assert read(steps, NUMBERS, task=task) == ([5], [6], [(4, 0, 0), (4, 3, 1)])
    for task in ("multi_label", None):
        assert read(tags, NUMBERS, task=task)[2] == [(4, 0, 0), (4, 1, 1)]
    for rows, task, message in [
        ("4,relabel,dog,", "sequences", "no `position`"),
        ("4,relabel,dog,1\n4,drop,,2", "sequences", "contradicts row 2"),
        ("4,relabel,2,cat", "multi_label", "1 adds the tag"),
        ("4,relabel,dog,1", "classes", "just one label"),
        ("4,relabel,1,", "loss_only", "Keep or drop"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(header + rows, NUMBERS, task=task)


def test_row_numbers_from_other_data_are_refused(read):
    text = "id,decision,fingerprint\n7,drop,data-abc"
    assert read(text, NUMBERS, fingerprint="abc")[1] == [7]
    assert read(text, pd.Index([9, 7]), fingerprint="xyz")[1] == [1]
    with pytest.raises(ValueError, match="other data"):
        read(text, NUMBERS, fingerprint="xyz")


def test_a_review_of_a_format_1_record_fits_its_data_and_counts_in_the_whole():
    frame = pd.DataFrame({"decision": ["drop"], "fingerprint": ["data-old"]}, [7])
    part = Identity(NUMBERS, "new", other_fingerprint=lambda: "old").subset(np.array([3, 9]))
    assert decisions_about(part, frame, None, None).dropped.tolist() == [7]
