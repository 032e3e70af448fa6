"""The rows that a `Curriculum` trains on, and those that it holds out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_curriculum.aliases import Batch, Rows
from keras_curriculum.data import batches
from keras_curriculum.data.batching.preparation import Pass
from keras_curriculum.data.examples import Examples
from keras_curriculum.record.class_names import listed_names
from keras_curriculum.review.decisions import DecisionsLike, targets
from keras_curriculum.review.decisions.corrections import Corrections
from keras_curriculum.review.decisions.keys import Origin
from keras_curriculum.review.decisions.reading import read_ledger
from keras_curriculum.review.decisions.table import read_sheets

_MAX_VALIDATION_BYTES = 2**30


def _count_training_rows(size: int, validation_split: float) -> int:
    count = math.floor(size * (1.0 - validation_split))  # As Keras rounds it.
    if validation_split and not 0 < count < size:
        raise ValueError(
            f"`validation_split` must leave some of the {size} examples on each side; for 10% "
            f"pass 0.1. Received: validation_split={validation_split!r}"
        )
    return count


def training_part(
    whole: Examples,
    validation_split: float,
    decisions: DecisionsLike | None,
    class_names: Sequence[str] | None,
    output: str | int | None,
) -> Examples:
    """The split comes first, so that no decision moves an example across it."""
    rows = np.arange(_count_training_rows(whole.num_examples, validation_split))
    if decisions is None:
        return whole.part(rows) if validation_split else whole
    names = listed_names(whole.source.class_names if class_names is None else class_names)
    sheets, target = (
        read_sheets(decisions),
        targets.target_number(batches.split(whole.probe)[1], output),
    )
    sample = None if target is None else _some_targets(whole, target)
    vocabulary = targets.vocabulary_for(sheets, sample, names)

    def labels_of(rows: Rows) -> np.ndarray:
        if target is None:
            return np.full(len(rows), np.nan)
        return targets.whole_labels(_read_targets(whole, target, rows))

    decided = read_ledger(sheets, Origin(whole.identity), vocabulary, labels_of).as_arrays()
    rows = np.setdiff1d(rows, decided.dropped)
    if not len(rows):
        raise ValueError("`decisions` drops every example that would be trained on.")
    if not len(decided.relabelled):
        return whole.part(rows, None, decided)
    if target is None:
        raise targets.unknown_target(output)
    review = targets.review_of(vocabulary)
    distinct, back = np.unique(decided.relabelled, return_inverse=True)
    before = _read_targets(whole, target, distinct)
    originals = [
        review.label_at(before[n], at) for n, at in zip(back, decided.positions, strict=True)
    ]
    decided = replace(decided, originals=np.array(originals))
    return whole.part(rows, Corrections(decided, review, target), decided)


def _target_in(batch: Batch, target: int) -> np.ndarray:
    return batches.dense(batches.leaves_of(batches.split(batch)[1])[target])


def _some_targets(whole: Examples, target: int) -> np.ndarray:
    at_hand = whole.targets_at_hand(target)
    return _target_in(whole.probe, target) if at_hand is None else at_hand


def _read_targets(whole: Examples, target: int, rows: Rows) -> list[np.ndarray]:
    blocks = (_target_in(batch, target) for batch in whole.read(rows, whole.batch_size))
    return [np.atleast_1d(one) for block in blocks for one in block]


def validation_part(whole: Examples, validation_split: float) -> Any:
    """The held-out rows for `fit`: as arrays if they need no transform, and else as a data set."""
    if not validation_split:
        return None
    rows = np.arange(_count_training_rows(whole.num_examples, validation_split), whole.num_examples)
    is_small = len(rows) * whole.source.bytes_per_example <= _MAX_VALIDATION_BYTES
    preparation = whole.preparation
    if is_small and not (preparation.needs_tensorflow or preparation.lengths_vary):
        return batches.concatenate(list(preparation.blocks(Pass(rows), whole.batch_size)))
    steps = math.ceil(len(rows) / whole.batch_size)
    return whole.pipeline.dataset(lambda: Pass(rows), whole.batch_size, training=False, steps=steps)
