"""The rows that a `Curriculum` trains on, and those that it holds out."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_curriculum.aliases import Nest
from keras_curriculum.data import batches
from keras_curriculum.data.batching.preparation import Pass
from keras_curriculum.data.examples import Examples
from keras_curriculum.record.class_names import listed_names
from keras_curriculum.review.decisions import DecisionsLike, decisions_about
from keras_curriculum.review.decisions.corrections import Corrections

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
    decided = decisions_about(whole.identity, decisions, names, None)
    rows = np.setdiff1d(rows, decided.dropped)
    if not len(rows):
        raise ValueError("`decisions` drops every example that would be trained on.")
    order = np.lexsort((decided.positions, decided.relabelled))
    if not len(order):
        return whole.part(rows)
    changes = decided.relabelled[order], decided.labels[order], decided.positions[order]
    target = _target_of(batches.split(whole.probe)[1], output)
    return whole.part(rows, Corrections(*changes, target))


def _target_of(y: Nest, output: str | int | None) -> int:
    count = len(batches.leaves_of(y))
    if count == 1:
        return 0
    if isinstance(y, Mapping) and output in y:
        return sorted(y).index(output)
    if isinstance(y, tuple) and output in range(count):
        return int(output)  # type: ignore[arg-type]
    raise ValueError(
        f"`decisions` changes labels, but the examples have {count} targets. Say which with "
        f"`output=`: its key, or its position. Received: output={output!r}"
    )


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
