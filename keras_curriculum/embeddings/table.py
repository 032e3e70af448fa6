"""`Embeddings`: one vector per example, with ids."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from keras_curriculum.embeddings import near_duplicates, outliers, search
from keras_curriculum.errors import check_count
from keras_curriculum.host import on_host
from keras_curriculum.record.ids import make_index


class Embeddings:
    """One vector for each example. `embed` makes them from a Keras model; any others serve too.

    Its tables are indexed by id, in the order of the examples.

    Args:
        vectors: Numbers shaped (examples, width).
        ids: A name for each example. By default a DataFrame's index, or else row numbers.

    Attributes:
        vectors: As a `float32` array.
        ids: As a pandas index.

    Example:
        >>> vectors = np.random.default_rng(0).normal(size=(500, 32))
        >>> vectors[7] = vectors[3] + 0.01
        >>> Embeddings(vectors).near_duplicates().query("is_duplicate")["nearest"].to_dict()
        {3: 7, 7: 3}
    """

    def __init__(self, vectors: Any, ids: Iterable[Any] | None = None) -> None:
        if ids is None and isinstance(vectors, pd.DataFrame):
            ids = vectors.index
        vectors = vectors.toarray() if scipy.sparse.issparse(vectors) else vectors
        try:
            self.vectors = np.ascontiguousarray(on_host(vectors), "float32")
        except (TypeError, ValueError) as error:
            raise ValueError(f"`vectors` must be a table of numbers: {error}") from None
        if self.vectors.ndim != 2 or not self.vectors.size:
            raise ValueError(
                "`vectors` must be shaped (examples, width), with at least one of each. Pool or "
                f"flatten any other axes. Received: shape {self.vectors.shape}"
            )
        is_numbered = isinstance(ids, pd.RangeIndex) and ids.equals(pd.RangeIndex(len(self)))
        self.ids = make_index(None if is_numbered else ids, len(self))
        faulty = self.ids[~np.isfinite(self.vectors).all(axis=1)]
        if len(faulty):
            raise ValueError(
                f"The vectors of {len(faulty)} examples hold NaN or infinity, such as those of "
                f"{faulty[:3].tolist()}. Fill in or drop missing inputs, and check that the "
                "model's training has not diverged."
            )

    def __len__(self) -> int:
        return len(self.vectors)

    def __repr__(self) -> str:
        return f"<Embeddings of {len(self)} examples, {self.vectors.shape[1]} wide>"

    def near_duplicates(self, other: "Embeddings | None" = None) -> pd.DataFrame:
        """Each example's likeliest original, and whether it is a copy of that.

        Args:
            other: Where to look, such as the training set for leaks. By default, in the same data.

        Returns:
            The columns `nearest` (an id), `distance` and `is_duplicate`. The distance is a share
            of that to the next neighbours: 0 for an exact copy, and near 1 for no copy. The cut
            is fitted to the data in which it looks.

        Example:
            ```python
            leaks = test.near_duplicates(train).query("is_duplicate").sort_values("distance")
            ```
        """
        other = self._checked(other)
        theirs = None if other is self else other.vectors
        rows, distance, cut = near_duplicates.find(self.vectors, theirs)
        columns = {"nearest": other.ids[rows], "distance": distance, "is_duplicate": distance < cut}
        return pd.DataFrame(columns, self.ids)

    def outliers(self) -> pd.DataFrame:
        """Examples that are unlike the rest, be they alone or in a clump, such as blank scans.

        Returns:
            The columns `score` (higher is stranger) and `is_outlier`, whose cut is fitted.

        Example:
            ```python
            train.outliers().nlargest(20, "score")
            ```
        """
        score, cut = outliers.find(self.vectors)
        return pd.DataFrame({"score": score, "is_outlier": score > cut}, self.ids)

    def neighbours(self, other: "Embeddings | None" = None, k: int = 5) -> pd.DataFrame:
        """The examples that the model finds most alike.

        Args:
            other: Where to look, such as the training set. By default, in the same data.
            k: How many for each example; fewer if there are no more.

        Returns:
            `k` rows for each example, nearest first, with the columns `rank` (from 1), `nearest`
            (an id) and `distance`: one minus the cosine. Vectors of up to three values also
            differ by their length.

        Example:
            ```python
            test.neighbours(train).loc["cat/17.jpg"]
            ```
        """
        other = self._checked(other)
        k = min(check_count("k", k), len(other) - (other is self))
        lift = search.lift_for(other.vectors, 1e-9)
        index = search.Search(search.directions(other.vectors, lift), len(self))
        if other is self:
            rows, distances = index.nearest_others(slice(None), k)
        else:
            rows, distances = index.nearest(search.directions(self.vectors, lift), k)
        ranks, nearest = np.tile(np.arange(1, k + 1), len(self)), other.ids[rows.ravel()]
        columns = {"rank": ranks, "nearest": nearest, "distance": distances.ravel()}
        return pd.DataFrame(columns, self.ids.repeat(k))

    def _checked(self, other: Any) -> "Embeddings":
        other = self if other is None else other
        if not isinstance(other, Embeddings):
            raise ValueError(
                "`other` must be `Embeddings`, as from `embed(model, x)` or `Embeddings(vectors)`. "
                f"Received: {type(other).__name__}"
            )
        if other.vectors.shape[1] != self.vectors.shape[1]:
            raise ValueError(
                f"These vectors have the width {self.vectors.shape[1]}, and those of `other` "
                f"{other.vectors.shape[1]}. Make both with the same model and layer."
            )
        if other is self and len(self) == 1:
            raise ValueError("One example has no neighbour. Pass `other`, to look there.")
        return other
