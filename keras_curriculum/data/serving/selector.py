"""Serves the current plan to `fit`, and remembers what it sent."""

import importlib.util
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import keras
import numpy as np

from keras_curriculum.aliases import Batch, Rows
from keras_curriculum.data import batches
from keras_curriculum.data.batching.preparation import Pass
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.fingerprints.in_step import fingerprints_in_step
from keras_curriculum.errors import missing_tensorflow, needing_tensorflow, warn


@dataclass(frozen=True)
class Serving:
    """An epoch's rows in the order in which they are served.

    Attributes:
        progress: The share of training that is done at its start and at its end.
        is_drawn_by_python: Whether Python hands the step each batch, so that any iterator serves.
        is_sparse: Whether sparse inputs may then stay sparse.
    """

    rows: Rows
    progress: tuple[float, float]
    is_drawn_by_python: bool
    is_sparse: bool = False


class Selector:
    """Each pass over `dataset` asks for the plan when its first batch is drawn, and no sooner.

    Args:
        size: The rows in an epoch.
        fill_last_batch: For devices that must share every batch equally. The step takes the
            filling off again.

    Attributes:
        dataset: A `tf.data.Dataset`; or, where TensorFlow is not installed, a `PyDataset`.
    """

    def __init__(
        self, examples: Examples, batch_size: int, size: int, *, seed: int, fill_last_batch: bool
    ) -> None:
        self.examples, self.batch_size, self.size = examples, batch_size, size
        self._seed, self.fill_last_batch = seed, fill_last_batch
        self.steps = math.ceil(size / batch_size)
        self.needs_pipeline = examples.preparation.needs_tensorflow or fill_last_batch
        self.serve(None)
        self._known = examples.known_fingerprints(short=True)
        self._unplanned_passes = itertools.count()
        self.dataset = self._make_dataset()

    def _make_dataset(self) -> Any:
        if not self.needs_pipeline and importlib.util.find_spec("tensorflow") is None:
            return PlannedBatches(self)
        with needing_tensorflow("A `Curriculum` on several devices"):
            from keras_curriculum.data.serving.planned_dataset import planned_dataset
        return planned_dataset(self)

    def serve(self, serving: Serving | None) -> None:
        """None outside `fit`."""
        self.serving = serving
        # For each pass over the epoch, the short fingerprints that went out, block by block.
        self._sent: list[list[np.ndarray]] = []

    def has_sent(self, seen: np.ndarray) -> bool:
        """Other passes than `fit`'s may run, a peek for one, so any pass may match."""
        passes = [np.concatenate(list(blocks)) for blocks in list(self._sent) if blocks]
        return any(np.array_equal(seen, sent[: len(seen)]) for sent in passes)

    def arrange(self, rows: Rows, rng: np.random.Generator) -> np.ndarray | slice:
        """The order nearest to the plan's in which the source can give these rows."""
        return self.examples.source.arrange(self.examples.in_source(rows), rng)

    def open_pass(self, is_preprocessed: bool = False) -> Pass:
        if (serving := self.serving) is None:  # Outside `fit`, it is an ordinary shuffled data set.
            rng = np.random.default_rng([self._seed, next(self._unplanned_passes)])
            rows = np.resize(rng.permutation(self.examples.num_examples), self.size)
            return Pass(self.examples.in_source(rows[self.arrange(rows, rng)]))
        start, end = serving.progress
        one_pass = Pass(self.examples.in_source(serving.rows), (start, (end - start) / self.steps))
        sent: list[np.ndarray] = []
        if self._known is None or is_preprocessed:
            one_pass.on_sent = lambda x, y: sent.append(fingerprints_in_step(x, y, short=True))
        else:
            sent.append(self._known[serving.rows])
        self._sent.append(sent)
        return one_pass

    def note_last_batch(self) -> np.int64:
        """The result is only there because tf.data needs one."""
        if self.serving is None and self.steps > 1:
            warn(
                "`curriculum.dataset` was read to its end without its callback: it served a plain "
                "shuffle, and nothing was recorded. Pass `callbacks=[curriculum]` to `fit`."
            )
        return np.int64(0)

    def numpy_batches(self) -> Iterator[Batch]:
        """One pass straight from NumPy, unless it `needs_pipeline`."""
        is_sparse = self.serving is not None and self.serving.is_sparse
        preparation = self.examples.sparse_preparation() if is_sparse else self.examples.preparation
        blocks = preparation.blocks(self.open_pass(), self.batch_size)
        for step, batch in enumerate(batches.cut(batches.read_ahead(blocks), self.batch_size), 1):
            if step == self.steps:
                self.note_last_batch()
            yield batch


class PlannedBatches(keras.utils.PyDataset):
    """Gives the batches in the plan's order, whichever index `fit(shuffle=True)` asks for."""

    def __init__(self, selector: Selector) -> None:
        super().__init__()
        self._selector = selector
        self.on_epoch_begin()

    def __len__(self) -> int:
        return self._selector.steps

    def __iter__(self) -> Iterator[Batch]:
        return self._selector.numpy_batches()

    @property
    def dtype(self) -> NoReturn:
        """A KerasHub task asks for this, as it takes any `PyDataset` for an array."""
        raise missing_tensorflow("A `Curriculum` for a KerasHub task")

    def on_epoch_begin(self) -> None:
        self._batches: Iterator[Batch] = iter(())

    def __getitem__(self, index: int) -> Batch:
        if (batch := next(self._batches, None)) is None:
            self._batches = iter(self)
            return next(self._batches)
        return batch
