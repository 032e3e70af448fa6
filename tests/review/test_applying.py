"""Corrected copies of arrays, tables and image folders."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import keras_curriculum as kc
from keras_curriculum.cli import main
from tests.helpers import needs_tf_data
from tests.review.pages import NAMES, simulated, trained_on
from tests.review.test_following import answer, run, table


def made(*rows):
    return pd.DataFrame(rows, columns=["id", "decision", "label", "position"])


def test_the_copy_has_the_same_kinds_and_the_original_stays():
    decisions = made(("b", "drop", "", ""), ("c", "relabel", "owl", ""))
    x = pd.DataFrame({"town": list("xyz"), "age": [1, 2, 3]}, list("abc"))
    for y, expected in [
        (pd.Series([0, 1, 1], x.index, "int8"), pd.Series([0, 2], list("ac"), "int8")),
        (pd.Series(["cat", "dog", "dog"], x.index), pd.Series(["cat", "owl"], list("ac"))),
    ]:
        before = y.copy()
        new_x, new_y, weights = kc.apply_decisions((x, y, [5, 6, 7]), decisions, class_names=NAMES)
        pd.testing.assert_series_equal(new_y, expected)
        assert new_x.equals(x.drop("b")) and weights == [5, 7] and y.equals(before)
    y = {"kind": np.eye(3, dtype="float32")[[0, 1, 1]], "size": np.arange(3)}
    inputs, new = kc.apply_decisions(
        ({"x": np.arange(3)}, y), decisions, "abc", NAMES, output="kind"
    )
    assert_array_equal(new["kind"], [[1, 0, 0], [0, 0, 1]])
    assert inputs["x"].tolist() == new["size"].tolist() == [0, 2] and y["kind"][2, 1] == 1
    with pytest.raises(ValueError, match="`output=`"):
        kc.apply_decisions((np.arange(3), y), decisions, "abc", NAMES)


def test_positions_in_lists_and_tables():
    tags = [["O", "O", "name"], ["O"]]
    _, y = kc.apply_decisions((["a b c", "d"], tags), made((0, "relabel", "name", 1)))
    assert y == [["O", "name", "name"], ["O"]] and tags[0][1] == "O"
    outputs = pd.DataFrame({"rooms": [1, 2], "price": [0.5, 9.0]})
    _, y = kc.apply_decisions((np.arange(2), outputs), made((1, "relabel", 1.25, 1)))
    pd.testing.assert_frame_equal(y, outputs.assign(price=[0.5, 1.25]))


@pytest.fixture
def reviewed(tmp_path, monkeypatch):
    """The user's table has text and class names, from which the model's arrays were made."""
    monkeypatch.chdir(tmp_path)
    frame = table()
    frame.loc[2, "y"] = 0
    run(frame, None, NAMES).export_issues("d.csv")
    answer("d.csv", {1: "drop", 2: "owl"})
    raw = pd.DataFrame({"code": [f"{n:03}" for n in range(60)], "pet": np.array(NAMES)[frame["y"]]})
    expected = raw.drop(1)
    expected.loc[2, "pet"] = "owl"
    return raw, expected


def test_the_table_that_the_arrays_were_made_from(reviewed):
    raw, expected = reviewed
    x, y = kc.apply_decisions((raw[["code"]], raw["pet"].astype("category")), "d.csv")
    assert (
        x["code"].tolist() == expected["code"].tolist() and y.tolist() == expected["pet"].tolist()
    )


def test_a_table_file_changes_only_where_it_was_corrected(reviewed, tmp_path, capsys):
    raw, expected = reviewed
    raw.to_csv("train.csv", sep=";", index=False)
    raw.to_json("train.jsonl", orient="records", lines=True)
    command = "apply train.{0} --decisions d.csv --label-column pet -o {1}.{0}"
    for kind in ("csv", "jsonl"):
        assert main(command.format(kind, "new").split()) == 0
    assert (tmp_path / "new.csv").read_text() == expected.to_csv(sep=";", index=False)
    lines = (tmp_path / "new.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == expected.to_dict("records")
    assert "1 relabelled, 1 dropped" in capsys.readouterr().out

    assert main(command.format("csv", "train").split()) == 1
    assert "exists" in capsys.readouterr().err
    raw.sort_values("pet").to_csv("train.csv", index=False)
    assert main(command.format("csv", "sorted").split()) == 1
    assert "other data" in capsys.readouterr().err and not (tmp_path / "sorted.csv").exists()


def test_a_column_for_each_tag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.tsv").write_text("key\tjoy\tfear\n7\tTRUE\tTRUE\n9\tFALSE\tTRUE\n")
    made((9, "relabel", 1, "joy")).to_csv("d.csv", index=False)
    options = "--id-column key --label-column joy fear --class-names joy fear -o new.tsv"
    assert main(f"apply t.tsv --decisions d.csv {options}".split()) == 0
    assert (tmp_path / "new.tsv").read_text() == "key\tjoy\tfear\n7\tTRUE\tTRUE\n9\tTRUE\tTRUE\n"


@needs_tf_data
def test_an_image_folder_that_has_moved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in range(6):
        (folder := tmp_path / "photos" / NAMES[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), n).save(folder / f"{n // 2}.png")
    source = kc.sources.ImageFolder("photos", image_size=2)
    simulated(source, np.eye(2)[source.targets]).export_issues("d.csv")
    answer("d.csv", {"photos/cat/1.png": "dog", "photos/dog/2.png": "drop"})
    (tmp_path / "photos").rename(moved := tmp_path / "moved")
    (moved / "dog/2.png").rename(moved / "dog/00.png")

    assert trained_on(kc.sources.ImageFolder(moved), "d.csv").labels().tolist() == [0, 1, 0, 1, 1]
    assert main(["apply", "moved", "--decisions", "d.csv", "-o", "new"]) == 0
    copy = (tmp_path / "new").glob("*/*")
    shades = {f"{p.parent.name}/{p.stem}": Image.open(p).getpixel((0, 0)) for p in copy}
    assert shades == {"cat/0": 0, "cat/2": 4, "dog/0": 1, "dog/1": 3, "dog/cat_1": 2}
    assert len(list(moved.glob("*/*"))) == 6
