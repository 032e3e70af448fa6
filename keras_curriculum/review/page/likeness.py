"""What the examples' vectors add to the page: three queues, and each example's neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from keras_curriculum.aliases import Data, Rows
from keras_curriculum.embeddings.table import Embeddings
from keras_curriculum.review import inputs, previews
from keras_curriculum.review.review import Review
from keras_curriculum.tasks.reviewing import Card, Queue

_NEIGHBOURS, _SIDE, _LEAST_OUTLIERS = 4, 72, 48


@dataclass
class Likeness:
    """The vectors of a record's examples, in its order; and those of a training set, if it has one.

    Attributes:
        training_examples: That set as `Examples`, to show its members.
    """

    own: Embeddings
    training: Embeddings | None = None
    training_examples: Any = None

    def queues(self, review: Review, limit: int) -> list[Queue]:
        copies, outliers = self.own.near_duplicates(), self.own.outliers()
        nearest, rows = self.own.ids.get_indexer(copies["nearest"]), _closest_first(copies)
        links = sparse.coo_array((np.ones(len(rows)), (rows, nearest[rows])), (len(copies),) * 2)
        groups = sparse.csgraph.connected_components(links, directed=False)[1]
        rows = pd.unique(np.column_stack([rows, nearest[rows]]).ravel())
        rows = rows[np.argsort(pd.factorize(groups[rows])[0], kind="stable")]
        num_outliers = int(outliers["is_outlier"].sum())
        strangest = np.argsort(-outliers["score"].to_numpy(), kind="stable")
        review.notes.append(
            f"{len(rows):,} examples have a near duplicate, and {num_outliers:,} are outliers."
        )
        standing = f"The first {num_outliers:,}" if num_outliers else "None"
        found = [
            Queue(
                "Near duplicates",
                "Examples that the model can hardly tell apart. Keep one of each group of copies.",
                rows[:limit],
                groups=groups[rows[:limit]],
            ),
            Queue(
                "Outliers",
                f"The examples least like the rest. {standing} stand out as outliers.",
                strangest[: min(max(num_outliers, _LEAST_OUTLIERS), limit)],
            ),
        ]
        if self.training is None:
            return found
        self._leaks = self.own.near_duplicates(self.training)
        leaks = _closest_first(self._leaks)
        review.notes.append(f"{len(leaks):,} examples have a near duplicate in the training data.")
        about = "These have a near duplicate in the training data. It is their first neighbour."
        return [Queue("Leaks", about, leaks[:limit]), *found]

    def neighbours(
        self, review: Review, data: Data, rows: Rows
    ) -> tuple[list[list[int]], list[Card]]:
        """For each of `rows`, its neighbours as places in the second result, which shows them."""
        pool, asked = self.training or self.own, Embeddings(self.own.vectors[rows])
        table = asked.neighbours(pool, _NEIGHBOURS + 1)
        nearest = pool.ids.get_indexer(table["nearest"]).reshape(len(rows), -1).tolist()
        for row, near in zip(rows, nearest, strict=True):
            if self.training is None:
                near[:] = [other for other in near if other != row]
            elif self._leaks["is_duplicate"].iat[row]:
                near[:] = dict.fromkeys([pool.ids.get_loc(self._leaks["nearest"].iat[row]), *near])
            del near[_NEIGHBOURS:]
        needed = np.unique(np.concatenate(nearest)).astype(int)
        places = [np.searchsorted(needed, near).tolist() for near in nearest]
        return places, self._shown(review, data, needed, pool.ids[needed])

    def _shown(self, review: Review, data: Data, rows: Rows, ids: pd.Index) -> list[Card]:
        examples, name_of = self.training_examples, review.name_of
        values: Any = [name if previews.is_image_file(name) else None for name in ids]
        labels = None
        if self.training is None:
            values, labels = inputs.fetch(review.record, data, rows), review.labels
        elif examples is not None:
            values, labels = map(inputs.first_input, examples.read(rows, 1)), examples.labels()
        say: Callable[[Any], str] = (
            (lambda n: name_of(int(n))) if review.rules.named_columns else "{:.4g}".format
        )
        return [
            {
                "preview": previews.preview(
                    review.rules.readable_input(value, review.word_of), _SIDE
                ),
                "id": str(name),
                "label": "" if labels is None or np.isnan(labels[row]) else say(labels[row]),
            }
            for row, name, value in zip(rows, ids, values, strict=True)
        ]


def _closest_first(copies: pd.DataFrame) -> Rows:
    rows = np.flatnonzero(copies["is_duplicate"])
    return rows[np.argsort(copies["distance"].to_numpy()[rows], kind="stable")]


def in_order_of(review: Review, embeddings: Any) -> Embeddings:
    """The vectors of the record's examples. Those without ids of their own go by their order."""
    given = embeddings if isinstance(embeddings, Embeddings) else Embeddings(embeddings)
    record = review.record
    if isinstance(given.ids, pd.RangeIndex):
        rows = inputs.places(record, len(given), np.arange(record.num_examples), "embeddings")
    else:
        rows = record.run.identity.align(pd.Series(np.arange(len(given)), given.ids), "embeddings")
    return Embeddings(given.vectors[rows.astype(int)], record.ids)
