"""Tells which of the recorder's examples a row of `fit` is, by its exact content."""

import keras
import numpy as np

from keras_curriculum.data import batches, fingerprints
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.fingerprints.in_step import fingerprints_in_step
from keras_curriculum.step.inference import has_preprocessor, model_batches


class RowMatcher:
    """Identical examples form a group, since nothing can tell them apart."""

    def __init__(self, model: keras.Model, examples: Examples) -> None:
        known = None if has_preprocessor(model) else examples.known_fingerprints()
        if known is None:
            rows = np.arange(examples.num_examples)
            parts = map(batches.split, model_batches(model, examples, rows, examples.batch_size))
            known = np.concatenate([fingerprints_in_step(x, y) for x, y, _ in parts])
        order = np.argsort(known, kind="stable")
        self._distinct, starts, self._sizes = np.unique(known[order], True, return_counts=True)
        self._group = np.empty(len(known), "int32")
        self._group[order] = np.repeat(np.arange(len(starts)), self._sizes)
        self._place_in_group = np.empty(len(known), "int32")
        self._place_in_group[order] = np.arange(len(known)) - np.repeat(starts, self._sizes)

    def count_known(self, arrived: np.ndarray) -> int:
        """How many different examples are among these rows."""
        return int(np.count_nonzero(fingerprints.find(self._distinct, np.unique(arrived)) >= 0))

    def match(self, arrived: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each example: where it first arrived, or -1; and how often it was trained on.

        A group's arrivals are shared out evenly, and its earlier examples get what remains.
        """
        order = np.argsort(arrived, kind="stable")  # Sorted values are far faster to look up.
        groups = fingerprints.find(self._distinct, arrived[order])
        order, groups = order[groups >= 0], groups[groups >= 0]
        first = np.full(len(self._distinct), -1)
        first[groups[::-1]] = order[::-1]
        arrivals = np.bincount(groups, minlength=len(self._distinct))
        each, rest = (part[self._group] for part in np.divmod(arrivals, self._sizes))
        return first[self._group], each + (self._place_in_group < rest)
