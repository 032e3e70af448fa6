"""Data sets with copies and junk planted in them, and models that turn them into vectors."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance
from sklearn.feature_extraction.text import TfidfVectorizer

import keras_curriculum as kc
from benchmarks import datasets
from benchmarks.workloads import Workload

SIZE, NUM_COPIES, NUM_JUNK = 4000, 100, 20
NAMES = ("features", "features_hidden", "cifar", "fashion", "news", "banking")


def re_encoded(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70)
    return Image.open(file)


IMAGE_EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "re-encoded": re_encoded,
    "resized": lambda image: image.resize([n * 3 // 4 for n in image.size]).resize(image.size),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
}
# Each takes the words and a random place among them.
TEXT_EDITS: dict[str, Callable[[list[str], int], list[str]]] = {
    "word dropped": lambda words, n: words[:n] + words[n + 1 :],
    "word added": lambda words, n: [*words[:n], "really", *words[n:]],
    "typo": lambda words, n: [*words[:n], words[n][:-1] + "x", *words[n + 1 :]],
}


@dataclass
class Planted:
    """Vectors. The copies of each kind are of the first `NUM_COPIES` rows of `clean`."""

    clean: np.ndarray
    copies: dict[str, np.ndarray]
    junk: dict[str, np.ndarray]


def _trained(name: str, split: datasets.Split, x: np.ndarray, y: np.ndarray) -> Any:
    model = Workload(name, replace(split, x=x, y=y)).fit_plain(6)
    return lambda inputs: kc.embed(model, inputs, batch_size=200, verbose=0).vectors


def _resnet(clean: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    from benchmarks import features

    weights = features.load_file(features.hf_hub_download(features.MODEL, "model.safetensors"))
    sample = features.embed(clean[:1000], weights)
    return lambda x: (features.embed(x, weights) - sample.mean(0)) / (sample.std(0) + 1e-6)


def _images(folder: Path, name: str, rng: np.random.Generator) -> Planted:
    fashion, cifar = datasets.fashion(folder), datasets.cifar_pixels(folder)
    fashion = replace(fashion, x=np.rint((fashion.x + 0.286) * 255).reshape(-1, 28, 28))
    split, other = (fashion, cifar) if name == "fashion" else (cifar, fashion)
    rows = rng.choice(len(split.y), SIZE, replace=False)
    clean, y = split.x[rows].astype("uint8"), split.y[rows]
    originals = list(map(Image.fromarray, clean[:NUM_COPIES]))
    parts = {kind: np.stack(list(map(edit, originals))) for kind, edit in IMAGE_EDITS.items()}
    foreign = map(Image.fromarray, rng.choice(other.x, NUM_JUNK).astype("uint8"))
    like = originals[0]
    parts["foreign"] = np.stack([image.convert(like.mode).resize(like.size) for image in foreign])
    # Blank scans are white, grey or black, and a little noisy.
    shades = rng.uniform(0, 255, (NUM_JUNK, *[1] * (clean.ndim - 1)))
    parts["blank"] = rng.normal(shades, 2, parts["foreign"].shape).clip(0, 255).astype("uint8")
    prepare = {
        "fashion": lambda x: (x.reshape(-1, 784) / 255 - 0.286).astype("float32"),
        "cifar": lambda x: (x.astype("float32") - 120) / 64,
    }.get(name) or _resnet(clean)
    x = prepare(clean)
    embed = np.asarray if name == "features" else _trained(name.split("_")[0], split, x, y)
    return _sorted_out(embed(x), {kind: embed(prepare(part)) for kind, part in parts.items()})


def _texts(folder: Path, name: str, rng: np.random.Generator) -> Planted:
    news = pd.read_csv(folder / "noisyag" / "train.csv")
    banking = datasets.banking_text(folder)
    news = replace(banking, x=news["text"].to_numpy(), y=news["true"].to_numpy("int32"))
    split, other = (banking, news) if name == "banking" else (news, banking)
    rows = rng.choice(len(split.y), SIZE, replace=False)
    clean, y = split.x[rows], split.y[rows]
    originals = [text.split() for text in clean[:NUM_COPIES]]
    parts = {
        kind: [" ".join(edit(words, rng.integers(len(words)))) for words in originals]
        for kind, edit in TEXT_EDITS.items()
    }
    parts |= {"foreign": list(rng.choice(other.x, NUM_JUNK)), "blank": [""] * NUM_JUNK}
    tfidf = TfidfVectorizer(min_df=2, max_features=3000, dtype=np.float32).fit(clean)

    def prepare(texts: Any) -> np.ndarray:
        return 3 * tfidf.transform(texts).toarray()

    embed = _trained(name, replace(split, y_true=split.y), prepare(clean), y)
    return _sorted_out(embed(prepare(clean)), {k: embed(prepare(p)) for k, p in parts.items()})


def _sorted_out(clean: np.ndarray, parts: dict[str, np.ndarray]) -> Planted:
    junk = {kind: parts.pop(kind) for kind in ("blank", "foreign")}
    return Planted(clean, parts, junk)


def make(folder: Path, name: str, seed: int) -> Planted:
    """The model is trained on the clean rows, for six epochs. `features` has no trained part."""
    build = _texts if name in ("news", "banking") else _images
    return build(folder, name, np.random.default_rng(seed))
