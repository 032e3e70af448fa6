"""The exported CSV as a place to review, and the command line."""

import csv
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import keras_curriculum as kc
from keras_curriculum.cli import main
from tests import references as ref
from tests.helpers import blobs, fit, linear_model, run_python
from tests.review.pages import NAMES, planted


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_formulas_stay_text(tmp_path):
    ids = ["<b>", "=1+1", "+x", "-y", "@z", '">', "$é_$"]
    table = pd.DataFrame({"=sum": ["=A1"] * 7, "label": -1.5})
    dynamics = kc.Dynamics.from_logits(ref.LOGITS, ref.LABELS, ids)
    dynamics.export_issues(tmp_path / "i.csv", ["<i>", "=cmd()", "c"], data=table)
    rows = read(tmp_path / "i.csv")
    assert {row["id"] for row in rows} == {"<b>", "'=1+1", "'+x", "'-y", "'@z", *ids[5:]}
    cells = [rows[0][n] for n in ("given_label", "suggested_label", "'=sum", "data_label", "label")]
    assert cells == ["'=cmd()", "<i>", "'=A1", "-1.5", ""]


@pytest.mark.parametrize(
    "ids",
    [
        None,
        [2**70 + n for n in range(300)],
        1 / np.arange(1, 301),
        pd.date_range("2020-01-01", periods=300, freq="12h"),
    ],
)
def test_a_review_in_the_exported_file_goes_back_in_and_is_carried_on(tmp_path, ids):
    dynamics, path = planted(ids=ids), tmp_path / "i.csv"
    dynamics.export_issues(path, NAMES, data=[f"text {n}" for n in range(300)])
    table = pd.read_csv(path, dtype=str, na_filter=False)
    assert table["text"][:2].tolist() == ["text 0", "text 1"]
    assert sorted(table["spot_check"][table["spot_check"] != ""].astype(int)) == [*range(1, 101)]
    table.loc[:2, ["decision", "label"]] = [["relabel", "Cat"], ["keep", ""], ["drop", ""]]
    table.to_csv(path, sep=";", index=False)
    with pytest.raises(ValueError, match="holds decisions"):
        dynamics.export_issues(path)
    dynamics.export_issues(path, NAMES, decisions=path)
    last = dynamics.label_issues(path).tail(4)["decision"]
    assert last[last != ""].to_dict() == dict(
        zip(dynamics.ids[:3], ["relabel", "keep", "drop"], strict=True)
    )
    assert [row["label"] for row in read(path)[-3:]] == ["", "", "cat"]


def test_a_run_on_part_of_the_data_takes_the_whole_and_the_same_decisions(tmp_path):
    whole, rows = planted(), np.arange(2, 280)
    part = whole.take(rows)
    part.run = replace(part.run, identity=whole.run.identity.subset(rows))
    decided = pd.DataFrame({"decision": ["drop", "drop", "keep"]}, [0, 1, 2])
    texts = [f"text {n}" for n in range(300)]
    for data in (texts, texts[2:280], pd.Series(texts)):
        part.export_issues(tmp_path / "i.csv", data=data, decisions=decided)
        written = read(tmp_path / "i.csv")
        assert all(row["text"] == f"text {row['id']}" for row in written[:277])
        assert {row["id"] for row in written if row["decision"]} == {"0", "1", "2"}
    assert '"text 3"' in part.report(tmp_path / "r.html", texts, decisions=decided).read_text()
    with pytest.raises(ValueError, match="278 recorded examples, or all 300"):
        part.report(tmp_path / "r.html", texts[:5])


def test_every_kind_of_table_gives_the_same_cells(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    columns = {"age": np.arange(300), "town": np.array([f"t{n}" for n in range(300)])}
    for data in (columns, (columns, None), pd.DataFrame(columns), arrow.table(columns)):
        planted().export_issues(tmp_path / "i.csv", data=data)
        assert [read(tmp_path / "i.csv")[1][name] for name in columns] == ["1", "t1"]


def test_the_command_line_shows_a_data_file(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(ids=[f"{n:03}" for n in range(300)]).save("run.npz")
    table = pd.DataFrame({"key": [f"{n:03}" for n in range(300)], "secret": "s3"})
    table["body"] = "text " + table["key"]
    table.iloc[::-1].to_csv("data.csv", sep=";", index=False)
    table.to_json("data.jsonl", orient="records", lines=True)
    pd.DataFrame({"id": ["000"], "decision": ["keep"]}).to_csv("d.csv", index=False)
    for options in ("--data data.csv --id-column key", "--data data.jsonl"):
        options += " --columns body --decisions d.csv"
        assert main(f"issues run.npz --top 1 {options}".split()) == 0
        printed = capsys.readouterr().out
        assert re.search(r"^(\d{3}) .*text \1", printed, re.M) and "s3" not in printed
    assert main(f"report run.npz --limit 5 {options}".split()) == 0
    assert "first 5 of 59" in (tmp_path / "report.html").read_text()

    for arguments, message in [
        ("issues elsewhere", "does not exist"),
        ("issues run.npz --data data.csv --columns text", "no column 'text'"),
        ("issues run.npz --data data.csv --id-column body", "lacks 300 of the record's ids"),
        ("issues run.npz --data data.csv --csv data.csv", "one of the inputs"),
        ("issues run.npz --data d.csv", "300 recorded examples"),
        ("issues run.npz --decisions none.csv", "there is none"),
    ]:
        assert main(arguments.split()) == 1
        assert message in capsys.readouterr().err


def test_the_command_line_reads_a_running_run_without_tensorflow(tmp_path):
    import keras

    def look(epoch, logs):
        if epoch == 3:
            code = (
                "import sys; from keras_curriculum.cli import main; "
                "assert main(['report', 'run']) == main(['issues', 'run', '--csv', 'i.csv']) == 0; "
                "assert not {'tensorflow', 'keras'} & set(sys.modules)"
            )
            outputs.append(run_python("-c", code, cwd=tmp_path))

    (x, y, true), outputs = blobs(200, wrong=0.1), []
    curriculum = kc.Curriculum((x, y), 10, save_dir=tmp_path / "run")
    fit(
        linear_model(4, 4, rate=0.3),
        curriculum,
        5,
        [keras.callbacks.LambdaCallback(on_epoch_begin=look)],
    )
    assert "Wrote report.html from 3 epochs" in outputs[0]
    top = pd.read_csv(tmp_path / "i.csv").head(10)
    assert (top["suggested_label"] == true[top["id"]]).all() and (y != true)[top["id"]].all()
