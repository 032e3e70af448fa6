"""Reads the public data sets from the folder that docs/benchmarks.md describes."""

import functools
import gzip
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

FASHION_PAIRS = np.array([6, 3, 4, 0, 2, 7, 2, 9, 8, 5])


@dataclass(frozen=True)
class Split:
    """Training examples with given (`y`) and true labels, and a clean test set."""

    x: np.ndarray
    y: np.ndarray
    y_true: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray

    @property
    def num_classes(self) -> int:
        return int(self.y_true.max()) + 1

    @property
    def test(self) -> tuple[np.ndarray, np.ndarray]:
        return self.x_test, self.y_test

    def subset(self, rows: np.ndarray | slice) -> "Split":
        return replace(self, x=self.x[rows], y=self.y[rows], y_true=self.y_true[rows])

    def tested_on(self, rows: np.ndarray | slice) -> "Split":
        return replace(self, x_test=self.x[rows], y_test=self.y_true[rows])

    def with_noise(self, noise: str, seed: int) -> "Split":
        """Applies `clean`, `uniform<percent>`, `pair<percent>` or `taught`."""
        if noise == "clean":
            return self
        rng = np.random.default_rng(seed)
        if noise == "taught":  # As when a weak model labels the data.
            seen = len(self.y) - 1 - rng.choice(len(self.y) // 2, 100, replace=False)
            teacher = LogisticRegression(max_iter=300).fit(self.x[seen], self.y[seen])
            return replace(self, y=teacher.predict(self.x).astype("int32"))
        wrong = rng.random(len(self.y)) < int(noise[-2:]) / 100
        if noise.startswith("pair"):
            moved = FASHION_PAIRS[self.y]
        else:
            moved = (self.y + rng.integers(1, self.num_classes, len(self.y))) % self.num_classes
        return replace(self, y=np.where(wrong, moved, self.y).astype("int32"))


@functools.cache
def fashion(folder: Path) -> Split:
    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((folder / "fashion-mnist" / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, "uint8", offset=header)

    x, x_test = (
        read(f"{part}-images-idx3", 16).reshape(-1, 784).astype("float32") / 255 - 0.286
        for part in ("train", "t10k")
    )
    y, y_test = (read(f"{part}-labels-idx1", 8).astype("int32") for part in ("train", "t10k"))
    return Split(x, y, y, x_test, y_test)


def banking_text(folder: Path) -> Split:
    train, test = (pd.read_csv(folder / "banking77" / f"{part}.csv") for part in ("train", "test"))
    classes = np.unique(train["category"])
    y, y_test = (np.searchsorted(classes, t["category"]).astype("int32") for t in (train, test))
    return Split(train["text"].to_numpy(), y, y, test["text"].to_numpy(), y_test)


@functools.cache
def banking(folder: Path) -> Split:
    text = banking_text(folder)
    tfidf = TfidfVectorizer(min_df=2, dtype=np.float32).fit(text.x)
    x, x_test = (3 * tfidf.transform(part).toarray() for part in (text.x, text.x_test))
    return replace(text, x=x, x_test=x_test)


@functools.cache
def news(folder: Path) -> Split:
    train, test = (pd.read_csv(folder / "noisyag" / f"{part}.csv") for part in ("train", "test"))
    tfidf = TfidfVectorizer(min_df=2, max_features=3000, dtype=np.float32).fit(train["text"])
    x, x_test = (3 * tfidf.transform(part["text"]).toarray() for part in (train, test))
    y, y_true, y_test = (c.to_numpy("int32") for c in (train["noisy"], train["true"], test["true"]))
    return Split(x, y, y_true, x_test, y_test)


@functools.cache
def music(folder: Path) -> Split:
    train, test = (pd.read_csv(folder / "music" / f"{part}.csv") for part in ("train", "test"))
    x, x_test = (part.filter(like="feature").to_numpy("float32") for part in (train, test))
    mean, std, classes = x.mean(axis=0), x.std(axis=0), np.unique(train["true"])
    columns = train["noisy"], train["true"], test["true"]
    y, y_true, y_test = (np.searchsorted(classes, column).astype("int32") for column in columns)
    return Split((x - mean) / std, y, y_true, (x_test - mean) / std, y_test)


@functools.cache
def adult(folder: Path) -> Split:
    train, test = (pd.read_csv(folder / "adult" / f"{part}.csv") for part in ("train", "test"))
    table, size = pd.concat([train, test]), len(train)
    y = table.pop("income").str.startswith(">").to_numpy("int32")
    numbers = table.select_dtypes("number").columns
    table[numbers] = (table[numbers] - train[numbers].mean()) / train[numbers].std()
    x = pd.get_dummies(table).to_numpy("float32")
    return Split(x[:size], y[:size], y[:size], x[size:], y[size:])


@functools.cache
def cifar_pixels(folder: Path) -> Split:
    def read(files: list[Path]) -> np.ndarray:
        return np.stack([np.asarray(Image.open(file)) for file in files])

    table = pd.read_csv(folder / "cifar10n" / "labels.csv")
    test_files = sorted(folder.glob("cifar10n/test/*/*.jpg"))
    y_test = np.unique([file.parent.name for file in test_files], return_inverse=True)[1]
    y = table["original"].to_numpy("int32")
    x = read([folder / "cifar10n" / name for name in table["file"]])
    return Split(x, y, y, read(test_files), y_test.astype("int32"))


def _cifar_labels(folder: Path, labels: str) -> np.ndarray:
    return pd.read_csv(folder / "cifar10n" / "labels.csv")[labels].to_numpy("int32")


def cifar(folder: Path, labels: str = "original") -> Split:
    pixels = cifar_pixels(folder)
    x, x_test = ((part.astype("float32") - 120) / 64 for part in (pixels.x, pixels.x_test))
    return replace(pixels, x=x, x_test=x_test, y=_cifar_labels(folder, labels))


def features(folder: Path, labels: str = "original") -> Split:
    """Reads what `python -m benchmarks.features` has built."""
    with np.load(folder / "cifar10n" / "features.npz") as built:
        y, y_true = _cifar_labels(folder, labels), _cifar_labels(folder, "original")
        return Split(built["x"], y, y_true, built["x_test"], built["y_test"])


@functools.cache
def letters(folder: Path) -> Split:
    table = pd.read_csv(folder / "letters" / "letter-recognition.data", header=None)
    y = np.unique(table.pop(0), return_inverse=True)[1].astype("int32")
    x = ((table - table.mean()) / table.std()).to_numpy("float32")
    return Split(x[:16000], y[:16000], y[:16000], x[16000:], y[16000:])


def digits() -> Split:
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    x, y = (x[order] / 16).astype("float32"), y[order].astype("int32")
    return Split(x[:1297], y[:1297], y[:1297], x[1297:], y[1297:])
