"""`embed` beside `predict`, and near duplicates among many vectors."""

import argparse
import resource
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from PIL import Image

import keras_curriculum as kc
from benchmarks import cells
from keras_curriculum.embeddings import search

WIDTH, NUM_CHECKED = 128, 5000


def many_vectors(size: int) -> np.ndarray:
    """A thousand classes that overlap. The last 2% are copies, with noise of 5% to 50%."""
    rng, vectors = np.random.default_rng(101), np.empty((size, WIDTH), "float32")
    centres, spread = rng.normal(size=(1000, WIDTH)), np.arange(1, WIDTH + 1) ** -0.5
    for part in np.array_split(vectors, 100):
        part[:] = spread * (rng.choice(centres, len(part)) + rng.normal(size=part.shape))
    count = size // 50
    noise = rng.uniform(0.05, 0.5, (count, 1)) * rng.normal(size=(count, WIDTH))
    vectors[-count:] = vectors[:count] + spread * noise
    return vectors


def near_duplicates(options: argparse.Namespace, size: int) -> cells.Cell:
    """The exact search is of a sample, half of which is copies, as all would take hours."""
    imported = psutil.Process().memory_info().rss  # Keras, which the search does not need.
    vectors = many_vectors(size)
    with cells.stopwatch() as times:
        table = kc.Embeddings(vectors).near_duplicates()
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    memory = {"peak_gigabytes": peak / 1e9, "imports_gigabytes": imported / 1e9}
    rows = np.arange(-NUM_CHECKED // 2, NUM_CHECKED // 2) + size - size // 50
    others = kc.Embeddings(np.delete(vectors, rows, axis=0), np.delete(np.arange(size), rows))
    assert len(rows) * size <= search.MAX_EXACT_PAIRS
    exact = kc.Embeddings(vectors[rows], rows).near_duplicates(others).query("is_duplicate")
    found = table.loc[exact.index]
    recall = (found["is_duplicate"] & (found["nearest"] == exact["nearest"])).mean()
    return {**times, **memory, "exact_pairs": len(exact), "recall": recall}


def _sources(name: str, x: np.ndarray, folder: Path) -> tuple[Any, Any]:
    """What `predict` gets, and a function that gives the same to `embed`."""
    import keras
    import tensorflow as tf

    if name == "arrays":
        return x, lambda: x
    if name == "tf.data":
        dataset = tf.data.Dataset.from_tensor_slices(x).batch(32)
        return dataset, lambda: dataset
    if name == "PyDataset":

        class Batches(keras.utils.PyDataset):
            num_batches = len(x) // 32

            def __getitem__(self, number: int) -> tuple[np.ndarray]:
                return (np.sqrt(x[32 * number :][:32]),)

        return Batches(), Batches
    (folder / "0").mkdir()
    for number, image in enumerate(x):
        Image.fromarray((255 * image).astype("uint8")).save(folder / "0" / f"{number}.jpg")
    loading = {"image_size": x.shape[1:3], "labels": None}
    dataset = keras.utils.image_dataset_from_directory(folder, shuffle=False, **loading)
    if name == "decoding tf.data":
        return dataset, lambda: dataset
    return dataset, lambda: kc.sources.ImageFolder(folder, image_size=x.shape[1:3])


def embed(options: argparse.Namespace, model: str, source: str) -> cells.Cell:
    """Ratios to `predict`, on its first call, which traces the model, and on later ones."""
    from keras import layers

    from benchmarks import workloads

    shape = (50_000, 784) if model == "dense" else (4000, 64, 64, 3)
    x = np.random.default_rng(0).random(shape, "float32")
    stack = [layers.Dense(256, "relu")] if model == "dense" else workloads.convolutional_layers()
    network, turns = workloads.compiled([*stack, layers.Dense(10)], shape[1:], 0.0), []
    with tempfile.TemporaryDirectory() as folder:
        plain, ours = _sources(source, x, Path(folder))
        for _ in range(3):
            network.make_predict_function(force=True)
            with cells.stopwatch() as first:
                network.predict(plain, verbose=0)
            with cells.stopwatch() as own:
                kc.embed(network, ours(), verbose=0)
            with cells.stopwatch() as later:
                network.predict(plain, verbose=0)
            baselines = {"first": first, "later": later}
            turns.append({f"{n}_{u}": own[u] / b[u] for n, b in baselines.items() for u in own})
    return pd.DataFrame(turns).median().to_dict()


if __name__ == "__main__":
    options = cells.parser(__doc__).parse_args()
    grid = cells.grid(size=[200_000, 1_000_000])  # Run one alone for its memory: `--only 1000000`.
    cells.show(cells.run_cells("many_vectors", grid, near_duplicates, options).round(3))
    grid = cells.grid(model=["dense", "conv"], source=["arrays", "tf.data", "PyDataset"])
    grid += cells.grid(model=["conv"], source=["folder", "decoding tf.data"])
    cells.show(cells.run_cells("embed", grid, embed, options).round(2))
