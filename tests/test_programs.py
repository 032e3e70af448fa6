"""Each example and study runs from start to end, on tiny data."""

import gzip
import re
import struct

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


def test_image_folder(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(40):
        (folder := tmp_path / "images" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(255, size=(9, 7, 3), dtype="uint8")).save(folder / f"{n}.jpg")
    assert ".jpg" in run_example("image_folder", tmp_path, "images")
    assert (tmp_path / "runs/images/report.html").read_text().count("<img") > 24


def test_text(tmp_path):
    texts = {"text": ["lost my card", "top up failed"] * 50, "category": ["card", "top_up"] * 50}
    pd.DataFrame(texts).to_csv(tmp_path / "train.csv", index=False)
    run_example("text", tmp_path, "train.csv")
    assert set(pd.read_csv(tmp_path / "runs/text-issues.csv")["given_label"]) == {"card", "top_up"}
    # Either class may be the harder one, and fill the page alone.
    page = (tmp_path / "runs/text.html").read_text()
    shown = set(re.findall(r'"text">(.*)</div>\s*<div>labelled <b>(.*)</b>', page))
    assert shown and shown <= {("lost my card", "card"), ("top up failed", "top_up")}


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
    assert last_words in run_python(
        "-m", f"benchmarks.studies.{study}", "--tiny", "--out", tmp_path
    )
