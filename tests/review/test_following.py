"""A decision follows the example that the reviewer saw, or is refused by name."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import keras_curriculum as kc
from tests.review.pages import NAMES, as_read, simulated, trained_on

FIXTURES = Path(__file__).parents[1] / "fixtures" / "version-2-review"


def table(size=60, seed=0):
    """`key` tells the examples apart, and is their input."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"key": rng.random(size).astype("float32"), "y": rng.integers(3, size=size)}
    )


def run(frame, decisions=None, names=None, **reading):
    data = frame[["key"]], frame["y"]
    return simulated(data, 5 * np.eye(3)[frame["y"]], "classes", decisions, names, **reading)


def answer(path, answers):
    """Fills in the exported sheet. `answers` has "keep", "drop" or a label by id."""
    sheet = pd.read_csv(path, dtype=str, na_filter=False)
    # Decisions whose examples are gone keep the ids that they had in other data.
    is_current = sheet["fingerprint"].str.startswith(sheet["fingerprint"][0][:26])
    for name, word in answers.items():
        is_word = word in ("keep", "drop")
        cells = [word, ""] if is_word else ["relabel", str(word)]
        sheet.loc[is_current & (sheet["id"] == str(name)), ["decision", "label"]] = cells
    sheet.to_csv(path, index=False)


def served(frame, path, names=None, scale=1, **reading):
    """The label that training gives each key."""
    examples = trained_on((scale * frame[["key"]], frame["y"]), path, names, **reading)
    y = np.concatenate([batch[1] for batch in examples.read_all()]).ravel()
    return dict(zip(frame["key"].to_numpy()[examples.in_source(slice(None))], y, strict=True))


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("seed", range(6))
def test_random_rounds_of_reviewing_retraining_and_changing_the_data(tmp_path, seed):
    rng, frame, path = np.random.default_rng(seed), table(seed=seed), tmp_path / "sheet.csv"
    names, meant, gone = [None, ["1", "2", "3"], NAMES][seed % 3], {}, frame[:0]
    for turn in range(6):
        so_far = path if path.exists() else None
        trains_on_them = rng.random() < 0.5
        dynamics = run(frame, so_far if trains_on_them else None, names)
        dynamics.export_issues(path, decisions=so_far)
        answers = {}
        for name in rng.choice(dynamics.ids, 6, replace=False):
            word = meant[frame.at[name, "key"]] = ["keep", "drop", 0, 1, 2][rng.integers(5)]
            answers[name] = names[word] if names and isinstance(word, int) else word
        answer(path, answers)

        deleted = frame.sample(4, random_state=rng)
        new = table(5, [seed, turn + 1])
        # Deleted rows come back a round later, and their decisions must still be there.
        frame, gone = pd.concat([frame.drop(deleted.index), gone, new], ignore_index=True), deleted
        frame = frame.sample(frac=1, random_state=rng)
        indexes = [frame.index, pd.RangeIndex(len(frame)), [f"row {n}" for n in range(len(frame))]]
        frame.index = indexes[rng.integers(3)]
        labels = {key: meant.get(key, "keep") for key in frame["key"].to_numpy()}
        expected = {
            key: given if word == "keep" else word
            for (key, word), given in zip(labels.items(), frame["y"], strict=True)
            if word != "drop"
        }
        assert served(frame, path) == expected
        x, y = kc.apply_decisions((frame[["key"]], frame["y"]), path)
        assert dict(zip(x["key"].to_numpy(), y, strict=True)) == expected


@pytest.fixture
def reviewed(tmp_path):
    def review(frame, answers, names=None, **reading):
        run(frame, None, names, **reading).export_issues(tmp_path / "sheet.csv")
        answer(tmp_path / "sheet.csv", answers)
        return tmp_path / "sheet.csv"

    return review


def test_other_data_is_refused_and_other_preprocessing_is_not(reviewed):
    frame = table()
    path = reviewed(frame, {3: "drop", 4: 2 - frame["y"][4] // 2})
    assert served(frame, path, scale=255) == served(frame, path)
    assert len(served(frame, path)) == 59
    with pytest.raises(ValueError, match=r"Row .* other data"):
        served(table(seed=1), path)


def test_labels_in_a_pattern_are_no_proof_of_the_same_data(reviewed):
    frame = table().assign(y=np.arange(60) % 3)
    path = reviewed(frame, {3: "drop"})
    with pytest.raises(ValueError, match="other data"):
        served(table(seed=1).assign(y=frame["y"]), path)


def test_names_outlast_other_preprocessing_and_sorting_but_not_other_labels(reviewed):
    frame = table().rename(index="n{}".format)
    path = reviewed(frame, {"n3": "drop", "n4": "keep", "n5": "keep", "n6": "keep"})
    assert set(frame["key"]) - set(served(frame[::-1], path, scale=2)) == {frame["key"]["n3"]}
    with pytest.raises(ValueError, match="other data"):
        served(frame.assign(y=(frame["y"] + 1) % 3), path, scale=2)


def test_what_is_gone_or_was_relabelled_since_is_named_and_skipped(reviewed):
    frame = table().assign(y=0)
    path = reviewed(frame, {1: "drop", 2: 1, 3: 1, 4: 1})
    frame.loc[[2, 3], "y"] = 2, 1
    with pytest.warns(kc.CurriculumWarning) as caught:
        labels = served(frame.drop(1).reset_index(drop=True), path)
    assert [labels[frame["key"][n]] for n in (2, 3, 4)] == [2, 1, 1] and len(labels) == 59
    gone, changed = (str(warning.message) for warning in caught)
    assert gone.endswith("twin: 1") and changed.endswith("since the review: 2")


@pytest.mark.parametrize("ids", [None, list("abcdef")])
def test_identical_inputs_keep_their_own_decisions(reviewed, ids):
    frame = pd.DataFrame({"key": [1.0, 1, 1, 2, 2, 3], "y": [0, 0, 1, 2, 2, 0]}, ids)
    words = ["drop", "keep", 2, "keep", "drop", "keep"]
    path = reviewed(frame, dict(zip(frame.index, words, strict=True)))

    def pairs(changed):
        changed = changed if ids else changed.reset_index(drop=True)
        x, y = kc.apply_decisions((changed[["key"]], changed["y"]), path)
        return sorted(zip(x["key"], y, strict=True))

    expected = [(1, 0), (1, 2), (2, 2), (3, 0)]
    assert pairs(frame[::-1]) == expected
    with pytest.warns(kc.CurriculumWarning, match="Skipped"):  # No drop passes to the twin.
        assert pairs(frame.iloc[[5, 3, 2, 1]]) == expected


def test_a_name_follows_its_class_when_one_is_added(reviewed):
    frame = table().assign(y=0)
    path = reviewed(frame, {1: "dog", 2: "keep"}, NAMES)
    labels = served(frame.assign(y=1), path, ["ant", *NAMES])
    assert [labels[frame["key"][n]] for n in (1, 2)] == [2, 1]


def test_an_id_that_a_spreadsheet_changed_is_mended_and_an_edited_one_refused(reviewed):
    frame = table().rename(index="{:05}".format)
    path = reviewed(frame, {"00030": "drop"})
    text = path.read_text()
    path.write_text(text.replace("\n00030,", "\n30,"))
    assert as_read(run(frame), path) == {"00030": "drop"}
    path.write_text(text.replace("\n00030,", "\n00031,"))
    with pytest.raises(ValueError, match="`fingerprint` of another example"):
        served(frame, path)


def test_a_table_from_label_issues_does_not_pass_to_row_numbers():
    frame = table().sample(frac=1, random_state=0)
    made = run(frame).label_issues().head(2).assign(decision="drop")
    assert len(served(frame, made)) == 58
    with pytest.raises(ValueError, match="other data"):
        served(frame.reset_index(drop=True), made)


def test_inputs_that_vary_at_random_are_known_by_ids_and_labels(tmp_path):
    class Augmented:
        def __init__(self, y):
            self.y = y

        def __len__(self):
            return len(self.y)

        def __getitem__(self, n):
            return np.random.default_rng().random(2).astype("float32"), self.y[n]

    y, path = table()["y"].to_numpy(), tmp_path / "sheet.csv"
    simulated(Augmented(y), np.eye(3)[y]).export_issues(path)
    answer(path, {7: "drop"})
    assert trained_on(Augmented(y), path).decisions.dropped.tolist() == [7]
    with pytest.raises(ValueError, match="other data"):
        trained_on(Augmented(y[::-1]), path)


def test_a_run_remembers_its_decisions_and_the_labels_before(reviewed, tmp_path):
    frame = table()
    sample = run(frame).spot_check().ids
    frame.loc[sample[:15], "y"] = 0
    path = reviewed(
        frame, {n: "drop" if k < 9 else 2 if k < 15 else "keep" for k, n in enumerate(sample)}
    )
    run(frame, path).save(tmp_path / "run.npz")
    dynamics = kc.Dynamics.load(tmp_path / "run.npz")
    assert dynamics.spot_check().share == 15 / 60
    assert dynamics.run.decisions.originals.tolist() == [0] * 6
    dynamics.export_issues(tmp_path / "next.csv")
    assert as_read(run(frame), tmp_path / "next.csv") == as_read(run(frame), path)


def test_an_export_keeps_notes_and_refuses_to_lose_answers(reviewed, tmp_path):
    frame = table()
    dynamics, path = run(frame), reviewed(frame, {1: "drop"})
    shutil.copy(path, first := tmp_path / "first.csv")
    sheet = pd.read_csv(path, dtype=str, na_filter=False)
    sheet.assign(notes=sheet["id"].map({"1": "blurred", "2": "ask"})).to_csv(path, index=False)
    dynamics.export_issues(path, decisions=path)
    assert pd.read_csv(path, index_col="id")["notes"].dropna().to_dict() == {1: "blurred", 2: "ask"}

    answer(path, {1: "keep"})
    filled = path.read_bytes()
    for content in (filled, filled + b'9,"keep', filled.decode().encode("utf-16"), b"my,data"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"holds decisions|may hold decisions"):
            dynamics.export_issues(path, decisions=first)
        assert path.read_bytes() == content


def test_a_row_that_was_edited_is_as_new_as_its_file_and_the_others_are_not(reviewed, tmp_path):
    frame, other = table().assign(y=0), tmp_path / "other.csv"
    dynamics, path = run(frame, None, NAMES), reviewed(frame, {1: "dog", 2: "dog", 3: "dog"}, NAMES)
    os.utime(path, (10, 10))
    dynamics.export_issues(path, decisions=path)
    shutil.copy(path, other)
    answer(other, {1: "drop", 2: "drop", 3: "drop"})
    os.utime(other, (20, 20))
    dynamics.export_issues(other, decisions=other)
    answer(path, {1: "owl"})
    path.write_text(re.sub(r"(\n3,.*)relabel,dog", r"\1,", path.read_text()))
    assert as_read(dynamics, [path, other]) == {"1": [[-1, 2]], "2": "drop"}
    with pytest.raises(ValueError, match="holds decisions"):
        dynamics.export_issues(path, decisions=other)


def test_another_example_under_the_same_number_or_file_name_gets_no_decision(reviewed):
    frame = table()
    path = reviewed(frame, dict.fromkeys(range(3), "drop"))
    frame.iloc[0, 0] = 7
    with pytest.warns(kc.CurriculumWarning, match="Skipped 1 "):
        assert 7 in served(frame, path)
    path.unlink()
    path = reviewed(frame.rename(index="train/cat/{}.png".format), {"train/cat/0.png": "keep"})
    with pytest.raises(ValueError, match="other data"):
        served(table(seed=1).rename(index="test/cat/{}.png".format).assign(y=1), path)


def test_files_of_release_0_2_still_read(tmp_path):
    """Commit e438ba0 wrote them for `table()`, and for the run that then trained on the page's."""
    frame, expected = table(), {"0": [[-1, 0]], "1": "keep", "2": "drop"}
    old, corrected = (kc.Dynamics.load(FIXTURES / name) for name in ("run.npz", "corrected.npz"))
    for path in (FIXTURES / "decisions.csv", FIXTURES / "issues.csv"):
        for dynamics in (old, corrected, run(frame, None, NAMES)):
            assert as_read(dynamics, path) == expected
        assert served(frame, path, NAMES)[frame["key"][0]] == 0
        with pytest.raises(ValueError, match="other data"):
            served(frame[::-1].reset_index(drop=True), path, NAMES)
    for dynamics in (old, corrected):  # They have no marks, so their data must be as it was.
        dynamics.export_issues(new := tmp_path / "new.csv", decisions=FIXTURES / "decisions.csv")
        assert as_read(run(frame), new) == expected
    made = trained_on((frame[["key"]], frame["y"]), FIXTURES / "decisions.csv", NAMES)
    assert made.preparation.corrections.digest == corrected.run.corrections  # So it can resume.
