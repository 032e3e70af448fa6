"""Leaks, planted copies and outliers, with cleanlab's Datalab on the same vectors."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import keras_curriculum as kc
from benchmarks import cells, datasets
from benchmarks.embeddings import planted


def datalab(vectors: np.ndarray, issue: str) -> Any:
    from cleanlab import Datalab

    lab = Datalab({"row": np.arange(len(vectors))}, verbosity=0)
    lab.find_issues(features=vectors, issue_types={issue: {}})
    return lab.get_issues(issue)


def leaks(options: argparse.Namespace, tool: str) -> cells.Cell:
    split, folder = datasets.features(options.data), options.data / "cifar10n"
    files = [str(path.relative_to(folder)) for path in sorted(folder.glob("test/*/*.jpg"))]
    is_listed = np.isin(files, pd.read_csv(folder / "leaks.csv")["test"])
    with cells.stopwatch() as times:
        if tool == "ours":
            table = kc.Embeddings(split.x_test).near_duplicates(kc.Embeddings(split.x))
            distance, flagged = table["distance"], table["is_duplicate"]
        else:  # It takes one set, so it gets both, and may also flag a copy within the test set.
            table = datalab(np.concatenate([split.x_test, split.x]), "near_duplicate")[: len(files)]
            distance, flagged = table["near_duplicate_score"], table["is_near_duplicate_issue"]
    return {
        "average_precision": average_precision_score(is_listed, -distance),
        "flagged": flagged.sum(),
        "found": is_listed[flagged].sum(),
        "precision": is_listed[flagged].mean(),
        **times,
    }


def copies_and_junk(options: argparse.Namespace, name: str, seed: int) -> cells.Cell:
    made = planted.make(options.data, name, seed)
    clean, result = kc.Embeddings(made.clean), {}
    for number, vectors in enumerate(made.copies.values(), 1):
        table = kc.Embeddings(vectors).near_duplicates(clean)
        is_found = table["is_duplicate"] & (table["nearest"] == table.index)
        result[f"edit_{number}_found"] = 100 * is_found.mean()
    vectors = np.concatenate([made.clean, *made.junk.values()])
    is_junk, table = np.arange(len(vectors)) >= len(clean), kc.Embeddings(vectors).outliers()
    theirs = -datalab(vectors, "outlier")["outlier_score"]
    return result | {
        "clean_duplicates": 100 * clean.near_duplicates()["is_duplicate"].mean(),
        "junk_precision": average_precision_score(is_junk, table["score"]),
        "cleanlab_precision": average_precision_score(is_junk, theirs),
        "junk_flagged": table["is_outlier"][is_junk].sum(),
        "clean_outliers": 100 * clean.outliers()["is_outlier"].mean(),
    }


if __name__ == "__main__":
    options = cells.parser(__doc__).parse_args()
    results = cells.run_cells("leaks", cells.grid(tool=["ours", "cleanlab"]), leaks, options)
    cells.show(results.round(3))
    grid = cells.grid(name=planted.NAMES, seed=cells.SEEDS)
    results = cells.run_cells("planted", grid, copies_and_junk, options)
    digits = {name: 2 if "precision" in name else 1 for name in results.columns[2:]}
    if digits:
        cells.show_spread(results, ["name"], digits)
