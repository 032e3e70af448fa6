"""The user's data with its ids and transforms: any rows in, batches for the model out."""

import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from typing_extensions import Unpack

from keras_curriculum.aliases import Batch, Data, Nest, Rows
from keras_curriculum.data import batches, fingerprints, format_1
from keras_curriculum.data.batching.preparation import Corrections, Pass, Preparation
from keras_curriculum.data.fingerprints.survey import Survey
from keras_curriculum.data.labels import class_labels
from keras_curriculum.data.reading import Reading
from keras_curriculum.data.sources.base import Source
from keras_curriculum.data.sources.detection import as_source
from keras_curriculum.errors import check_batch_size, needing_tensorflow
from keras_curriculum.record.decisions import Decisions
from keras_curriculum.record.ids import Identity, make_index

if TYPE_CHECKING:
    from keras_curriculum.data.batching.pipeline import Pipeline

_PROBED_ROWS = 16


class Examples:
    """Examples by row number, counted from 0 also if they are only a part of their source.

    Attributes:
        probe: One real batch, so that a faulty transform fails at once and not inside `fit`.
        decisions: The review that made this part of the source, if one did.
    """

    decisions: Decisions | None = None

    def __init__(
        self,
        data: Data,
        batch_size: int,
        **reading: Unpack[Reading],
    ) -> None:
        for name in reading.keys() - Reading.__annotations__.keys():
            raise TypeError(f"Got an unexpected keyword argument {name!r}.")
        options: dict[str, Any] = dict(reading)
        ids = options.pop("ids", None)
        self.batch_size = check_batch_size(batch_size)
        source = as_source(data, batch_size).for_reading()
        self.preparation = Preparation(source, **options)
        self.num_examples = source.num_examples
        self._source_rows: Rows | None = None
        self._labels: dict[int | None, np.ndarray | None] = {}
        if callable(ids):
            names = Examples(source, batch_size, transform=ids).read_all(4096)
            ids = np.concatenate(list(map(batches.dense, names)))
        self._source_ids = make_index(
            source.default_ids() if ids is None else ids, source.num_examples
        )
        self._probed_rows = source.probe_rows(_PROBED_ROWS)
        self.probe = self._read_probe()

    @property
    def source(self) -> Source:
        return self.preparation.source

    @cached_property
    def pipeline(self) -> "Pipeline":
        with needing_tensorflow("A transform, or a large or padded `validation_split`,"):
            from keras_curriculum.data.batching.pipeline import Pipeline
        return Pipeline(self.preparation)

    @cached_property
    def identity(self) -> Identity:
        older = functools.cache(functools.partial(format_1.fingerprint, self.source))
        digest, marks = self.source.survey.digest, self.source.survey.marks
        whole = Identity(self._source_ids, digest, other_fingerprint=older, marks=marks)
        return whole if self._source_rows is None else whole.subset(self._source_rows)

    @property
    def ids(self) -> Any:
        return self._source_ids[self.in_source(slice(None))]

    def in_source(self, rows: Any) -> Any:
        """The source's numbers for these rows."""
        return rows if self._source_rows is None else self._source_rows[rows]

    def part(
        self, rows: Rows, corrections: Corrections | None = None, decisions: Decisions | None = None
    ) -> "Examples":
        """Some of the source's rows, in rising order, and perhaps with other labels."""
        part = copy.copy(self)
        part._prepare_by(replace(self.preparation, corrections=corrections))
        vars(part).pop("identity", None)
        part._source_rows = None if len(rows) == self.source.num_examples else rows
        part.num_examples, part._labels, part.decisions = len(rows), {}, decisions
        if corrections is not None:  # A label that does not fit fails now, and not inside `fit`.
            for _ in part.read_source(np.unique(corrections.rows), self.batch_size):
                pass
        return part

    def prepare_for_training(self) -> None:
        """Moves to a source that can mix the examples well, if this one cannot."""
        source = self.source.for_training(self.labels)
        if source is not self.source:
            self._prepare_by(replace(self.preparation, source=source))

    def sparse_preparation(self) -> Preparation:
        """One that leaves sparse inputs as SciPy matrices, unless a transform needs them dense."""
        if self.preparation.needs_tensorflow:
            return self.preparation
        return replace(self.preparation, source=self.source.with_sparse_inputs())

    def _prepare_by(self, preparation: Preparation) -> None:
        self.preparation = preparation
        vars(self).pop("pipeline", None)

    def _read_probe(self) -> Batch:
        size = len(self._probed_rows)
        probe = next(self.read_source(self._probed_rows, size))
        batches.split(probe)
        for leaf in batches.leaves_of(probe):
            if not len(leaf.shape) or leaf.shape[0] != size:
                raise ValueError(
                    "`batch_transform` must return one row for each row that it gets. Received: "
                    f"shape {leaf.shape} for {size} rows"
                )
        return probe

    def read_source(
        self, source_rows: Rows, batch_size: int, *, sparse: bool = False
    ) -> Iterator[Batch]:
        if self.preparation.needs_tensorflow:
            return self.pipeline.read(source_rows, batch_size)
        preparation = self.sparse_preparation() if sparse else self.preparation
        return batches.cut(preparation.blocks(Pass(source_rows), batch_size), batch_size)

    def read(self, rows: Rows, batch_size: int, *, sparse: bool = False) -> Iterator[Batch]:
        """Batches for inference, of rows in rising order: NumPy, unless ragged or sparse."""
        return self.read_source(self.in_source(rows), batch_size, sparse=sparse)

    def read_all(self, batch_size: int | None = None) -> Iterator[Batch]:
        return self.read(np.arange(self.num_examples), batch_size or self.batch_size)

    @property
    def survey_as_served(self) -> Survey | None:
        """The source's survey, if the batches are exactly what it saw."""
        is_as_read = self.source.is_surveyed_as_read and self.preparation.keeps_fingerprints
        return self.source.survey if is_as_read else None

    def known_fingerprints(self, *, short: bool = False) -> np.ndarray | None:
        """Those that the step will compute, if they are known without reading the rows again."""
        survey = self.survey_as_served
        if survey is None or survey.has_wide_integers:
            return None
        return (survey.short if short else survey.rows)[self.in_source(slice(None))]

    def input_groups(self) -> np.ndarray | None:
        """A number that rows with identical inputs share, as far as the source shows them."""
        inputs = fingerprints.joined(self.source.survey.inputs)[self.in_source(slice(None))]
        # Inputs that vary at random are not surveyed, and would all read as 0.
        return fingerprints.shared_groups(inputs) if inputs.any() else None

    def targets_at_hand(self, target: int, reading: Callable[[Any], Any] = np.ravel) -> Any:
        """One of the flattened targets for all examples, or None if that would take a pass.

        The source's own serve if no transform changes them, as far as `reading` can tell.
        """
        known, served = (batches.leaves_of(y) for y in (self.source.targets, self._probed_targets))
        if len(known) != len(served):
            return None
        values = known[target]
        if not isinstance(values, np.ndarray) or values.dtype == object:
            return None
        own, expected = reading(values[self._probed_rows]), reading(batches.dense(served[target]))
        if (
            own is None
            or own.shape != expected.shape
            or not np.allclose(own, expected, 1e-6, 0, True)
        ):
            return None
        corrections = self.preparation.corrections
        if corrections is not None and corrections.target == target:
            values = corrections.apply_to_leaf(np.arange(len(values)), values)
        return values[self.in_source(slice(None))]

    @property
    def _probed_targets(self) -> Nest:
        return batches.split(self.probe)[1]

    def labels(self, target: int | None = None) -> np.ndarray | None:
        """Each example's class, or None. `target` picks among several flattened targets."""
        if target not in self._labels:
            self._labels[target] = self._find_labels(target)
        return self._labels[target]

    def _find_labels(self, target: int | None) -> np.ndarray | None:
        probed = map(batches.dense, batches.leaves_of(self._probed_targets))
        found = [n for n, y in enumerate(probed) if class_labels(y) is not None]
        if target not in found and (target is not None or len(found) != 1):
            return None
        target = found[0] if target is None else target
        if (at_hand := self.targets_at_hand(target, class_labels)) is not None:
            labels = class_labels(at_hand)
        else:  # All examples must be read once.
            targets = (batches.leaves_of(batches.split(b)[1])[target] for b in self.read_all())
            parts: list[Any] = [class_labels(batches.dense(y)) for y in targets]
            labels = None if any(part is None for part in parts) else np.concatenate(parts)
        if labels is None or np.count_nonzero(np.bincount(labels + 1)) > max(2, len(labels) // 2):
            return None  # Whole numbers that hardly repeat are amounts, not classes.
        return labels

    def refuse_text_labels(self) -> None:
        for leaf in map(batches.dense, batches.leaves_of(self._probed_targets)):
            if leaf.dtype == object:
                label = keras.tree.flatten(leaf.tolist())[0]
                raise ValueError(
                    f"The labels are text, such as {label!r} in row 0, but a loss needs numbers. "
                    "Number them, as in `y, names = pandas.factorize(labels, sort=True)`, and "
                    "pass `class_names=names`."
                )
