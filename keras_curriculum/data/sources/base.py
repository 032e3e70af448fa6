"""What every source of examples offers: stable row numbers, and reading by them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data.batches import count_bytes, count_rows, leaves_of
from keras_curriculum.data.fingerprints.survey import Survey, survey

BLOCK_BYTES = 4 * 2**20
_MAX_BATCHES_PER_BLOCK = 256


@dataclass(frozen=True)
class Column:
    """One array of an example. Text has the dtype `object`, and None is a length that varies."""

    shape: tuple[int | None, ...]
    dtype: np.dtype

    @property
    def varies(self) -> bool:
        return None in self.shape

    def widened(self, shape: tuple[int | None, ...]) -> "Column":
        """The column that also admits examples of this shape."""
        if len(shape) != len(self.shape):
            raise ValueError(
                f"Examples must have the same number of axes, but {shape} follows {self.shape}."
            )
        sizes = zip(self.shape, shape, strict=True)
        return Column(tuple(own if own == other else None for own, other in sizes), self.dtype)


def spaced_rows(num_examples: int, count: int) -> Rows:
    return np.linspace(0, num_examples - 1, min(count, num_examples)).astype("int64")


def bytes_per_row(block: Nest) -> int:
    return max(1, sum(map(count_bytes, leaves_of(block))) // count_rows(block))


def columns_of(block: Nest) -> Nest:
    return keras.tree.map_structure(lambda leaf: Column(leaf.shape[1:], leaf.dtype), block)


class Source:
    """Examples that keep their row numbers. A new source needs `fetch`, or else `blocks`.

    Attributes:
        columns: One example as it is read, as a nest of `Column`.
        decode: Turns what was read into the user's example, inside tf.data.
        targets: The labels of all examples, where the source has them at hand.
        from_series: For each column, whether it was a pandas Series, to which `fit` adds an axis.
        is_surveyed_as_read: Whether `survey` is of exactly what every later reading gives.
    """

    num_examples: int
    columns: Nest
    bytes_per_example: int
    decode: Callable[[Any], Any] | None = None
    targets: Nest = None
    from_series: Nest = None

    class_names: list[str] | None = None
    is_surveyed_as_read = True

    def fetch(self, rows: Rows) -> Nest:
        """These rows, as NumPy arrays nested like `columns`."""
        raise NotImplementedError

    def blocks(self, rows: Rows, batch_size: int) -> Iterator[Nest]:
        """Arranged or rising rows in their order, many batches at a time."""
        batches = BLOCK_BYTES // (self.bytes_per_example * batch_size)
        size = batch_size * max(1, min(_MAX_BATCHES_PER_BLOCK, batches))
        for start in range(0, len(rows), size):
            yield self.fetch(rows[start : start + size])

    def training_blocks(
        self, rows: Rows, batch_size: int, is_checked_later: bool
    ) -> Iterator[Nest]:
        """`blocks` for an epoch, after which another is likely to come.

        Args:
            is_checked_later: Whether the step will compare these very rows with the survey.
        """
        return self.blocks(rows, batch_size)

    def default_ids(self) -> Any:
        """The names that the data itself gives its examples; None for row numbers."""
        return None

    def arrange(self, rows: Rows, rng: np.random.Generator) -> np.ndarray | slice:
        """The order nearest to the plan's in which these rows can be read, as an index."""
        return slice(None)

    def probe_rows(self, count: int) -> Rows:
        """A few rows that are cheap to read."""
        return spaced_rows(self.num_examples, count)

    def for_reading(self) -> "Source":
        """The same examples, from the source that reads them best."""
        return self

    def with_sparse_inputs(self) -> "Source":
        """The same examples, with any sparse inputs left as SciPy matrices."""
        return self

    def for_training(self, read_labels: Callable[[], np.ndarray | None]) -> "Source":
        """The same examples, from a source that can mix them well."""
        return self

    def require_unchanged(self) -> None:
        """Raises if the user has edited the labels in place."""

    def describe_nan(self, row: int) -> str:
        """Where in this row's inputs a NaN stands, for an error message."""
        return "its inputs"

    @cached_property
    def survey(self) -> Survey:
        source = self.with_sparse_inputs()
        batch_size = max(1, min(64, BLOCK_BYTES // source.bytes_per_example))
        return survey(source.blocks(np.arange(self.num_examples), batch_size))
