"""Each example and study runs from start to end, on tiny data."""

import gzip
import json
import re
import runpy
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.helpers import ROOT, run_python

pytestmark = pytest.mark.program
SEEDED = """
import runpy, sys, keras
keras.utils.set_random_seed(0)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def run_example(name, folder, *arguments, **environment):
    script = ROOT / "examples" / f"{name}.py"
    return run_python("-c", SEEDED, script, *arguments, "--epochs", 3, cwd=folder, **environment)


def examples_on(page):
    """The examples that a review page holds, and its class names."""
    content = json.loads(re.search('"application/json">(.*)</script>', page.read_text("utf-8"))[1])
    assert content["examples"]
    return content["examples"], content["names"]


@pytest.fixture
def images(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(40):
        (folder := tmp_path / "images" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(255, size=(9, 7, 3), dtype="uint8")).save(folder / f"{n}.jpg")
    return "images"


@pytest.fixture
def texts(tmp_path):
    table = {"text": ["lost my card", "top up failed"] * 32, "category": ["card", "top_up"] * 32}
    pd.DataFrame(table).to_csv(tmp_path / "train.csv", index=False)
    return "train.csv"


def assert_shows_each_file_under_its_class(page, count):
    examples, names = examples_on(page)
    assert len(examples) == count
    assert all(
        e["preview"]["images"] and Path(e["id"]).parent.name == names[int(e["given"])]
        for e in examples
    )


def assert_shows_each_text_under_its_class(page):
    examples, names = examples_on(page)
    shown = {(example["preview"]["text"], names[int(example["given"])]) for example in examples}
    assert shown == {("lost my card", "card"), ("top up failed", "top_up")}


def test_image_folder(tmp_path, images):
    assert ".jpg" in run_example("image_folder", tmp_path, images)
    assert_shows_each_file_under_its_class(tmp_path / "runs/images/report.html", 40)


def test_transfer_learning(tmp_path, images):
    models = pytest.importorskip("keras_hub").models
    backbone = models.ResNetBackbone([64], [3], [64], [1], [1], block_type="basic_block")
    backbone.save_to_preset(str(tmp_path / "tiny"))
    run_example("transfer_learning", tmp_path, images, "--preset", "./tiny", "--size", 16)
    assert_shows_each_file_under_its_class(tmp_path / "runs/transfer.html", 32)
    assert "32 examples, 6 epochs" in (tmp_path / "runs/transfer.html").read_text("utf-8")


def test_text(tmp_path, texts):
    run_example("text", tmp_path, texts)
    assert set(pd.read_csv(tmp_path / "runs/text-issues.csv")["given_label"]) == {"card", "top_up"}
    assert_shows_each_text_under_its_class(tmp_path / "runs/text.html")


def test_keras_hub_text(tmp_path, texts):
    models = pytest.importorskip("keras_hub").models
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "lost", "my", "card", "top", "up"]
    models.BertTokenizer(words).save_to_preset(str(tmp_path / "tiny"))
    models.BertBackbone(len(words), 1, 1, 8, 8).save_to_preset(str(tmp_path / "tiny"))
    run_example("keras_hub_text", tmp_path, texts, "--preset", "./tiny", "--length", 8)
    assert_shows_each_text_under_its_class(tmp_path / "runs/hub.html")


def test_imbalanced_table(tmp_path):
    rows = np.arange(200)
    outcome = np.where(rows % 10 == 0, "fraud", "fine")
    table = pd.DataFrame({"row": rows, "town": ["a", "b"] * 100, "outcome": outcome})
    table.assign(amount=np.where(rows % 7, rows, np.nan)).to_csv(tmp_path / "t.csv", index=False)
    assert "equally often" in run_example("imbalanced_table", tmp_path, "t.csv", "outcome")
    examples, names = examples_on(tmp_path / "runs/table.html")
    for example in examples:
        assert dict(example["preview"]["fields"])["row"] == example["id"]
        assert names[int(example["given"])] == outcome[int(example["id"])]


def test_token_tagging(tmp_path):
    rows = [("play some jazz", "O O genre"), ("call ann", "O name")] * 200
    table = pd.DataFrame([("call ann now", "O genre O"), *rows], columns=["tokens", "tags"])
    table.to_csv(tmp_path / "t.csv", index=False)
    assert "'ann' is genre" in run_example("token_tagging", tmp_path, "t.csv")
    first = examples_on(tmp_path / "runs/tagging.html")[0][0]
    assert (first["preview"]["tokens"], first["position"]) == (["call", "ann", "now"], 1)


def drop_the_top_and_run_again(name, folder, sheet, *arguments):
    table = pd.read_csv(folder / sheet, dtype=str)
    table.loc[:1, "decision"] = "drop"
    table.to_csv(folder / "decisions.csv", index=False)
    return run_example(name, folder, *arguments, "--decisions", "decisions.csv")


def test_segmentation(tmp_path):
    rng = np.random.default_rng(0)
    for kind in ("images", "masks"):
        (tmp_path / kind).mkdir()
    for n in range(48):
        mask = rng.integers(2, size=(3, 4), dtype="uint8").repeat(24, axis=0).repeat(24, axis=1)
        Image.fromarray(200 * mask).save(tmp_path / "images" / f"{n}.jpg")
        Image.fromarray(1 - mask if n == 5 else mask).save(tmp_path / "masks" / f"{n}.png")
    run_example("segmentation", tmp_path, ".")
    examples = examples_on(tmp_path / "runs/masks.html")[0]
    assert [name for name, _ in examples[0]["layers"]] == ["mask", "prediction"]
    assert pd.read_csv(tmp_path / "runs/masks.csv")["id"][0] == "5.jpg"
    assert "on 46 masks" in drop_the_top_and_run_again(
        "segmentation", tmp_path, "runs/masks.csv", "."
    )


def test_language_model(tmp_path):
    pairs = [(f"food {n % 7}", f"we serve {n % 7} here") for n in range(400)]
    pairs[9] = ("food 2", "we serve purple monkey dishwasher 2 here")
    pd.DataFrame(pairs, columns=["prompt", "response"]).to_csv(tmp_path / "t.csv", index=False)
    arguments = "t.csv", "--length", 12
    output = run_example("language_model", tmp_path, *arguments)
    assert "spans:\n'purple monkey dishwasher'" in output
    again = drop_the_top_and_run_again("language_model", tmp_path, "runs/responses.csv", *arguments)
    assert "on 398 pairs" in again


def test_highway(tmp_path):
    output = run_example("highway", tmp_path, "--depth", 2)
    for policy in ("paced", "rho_loss"):
        assert float(re.search(f"{policy}: validation accuracy (.*)%", output)[1]) > 30
        events = (tmp_path / "runs/highway" / policy).rglob("events.*")
        assert any(b"highway_1" in path.read_bytes() for path in events)


def test_the_notebook_is_the_tour_and_runs(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    from_the_tour = runpy.run_path(ROOT / ".ci" / "make_notebook.py")["tour_notebook"]()
    assert notebook.cells == from_the_tour.cells, "Run `make notebook`."
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    nbclient.execute(notebook, cwd=tmp_path, timeout=400)
    assert list(tmp_path.glob("*.html"))


def test_tfrecords(tmp_path):
    assert "digit-" in run_example("tfrecords", tmp_path)


def test_tfds_from_local_files(tmp_path):
    rng = np.random.default_rng(0)
    for prefix in ("train", "t10k"):
        images = struct.pack(">4I", 2051, 200, 28, 28) + rng.bytes(200 * 784)
        labels = struct.pack(">2I", 2049, 200) + bytes(n % 10 for n in range(200))
        for kind, content in (("images-idx3", images), ("labels-idx1", labels)):
            (tmp_path / f"{prefix}-{kind}-ubyte.gz").write_bytes(gzip.compress(content))
    run_example("fashion_tfds", tmp_path, "--idx-dir", tmp_path, TFDS_DATA_DIR=str(tmp_path / "t"))
    assert "200 examples" in (tmp_path / "runs/fashion.html").read_text()


@pytest.mark.parametrize(
    ("study", "last_words"),
    [
        ("wu", "dense with conv"),
        ("tomar", "all, unbalanced"),
        ("bengio", "rare inputs hidden"),
        ("grading", "teacher, staircase"),
        ("pruning", "fewer_weights"),
        ("gates", "plain, He"),
    ],
)
def test_study(study, last_words, tmp_path):
    output = run_python("-m", f"benchmarks.studies.{study}", "--tiny", "--out", tmp_path)
    assert last_words in output
    # One seed gives no interval, so only the means count.
    assert not re.search(r"(?<!± )\b(nan|inf)\b", output, re.IGNORECASE), output
