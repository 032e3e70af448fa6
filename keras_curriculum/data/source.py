"""What every source of examples offers: stable row numbers, and reading by them."""

import hashlib
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

BLOCK_BYTES = 4 * 2**20
WINDOW_BYTES = 48 * 2**20
_MAX_SWEEPS = 4

# Our pipelines have no Python control flow on tensors, and converting them would take seconds.
without_autograph = tf.autograph.experimental.do_not_convert


def call_python(method: Callable[..., Any], args: Sequence[Any], dtypes: Any) -> Any:
    """`tf.numpy_function` for a bound method.

    TensorFlow keeps such functions until the process ends, so a strong reference would keep the
    data of every finished run in memory.
    """
    reference = weakref.WeakMethod(method)

    def call(*values: Any) -> Any:
        if (target := reference()) is None:
            raise RuntimeError("Keep the `Curriculum` in a variable while its dataset is in use.")
        return target(*values)

    return tf.numpy_function(call, list(args), dtypes)


def digest(arrays: Iterable[np.ndarray]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(str(array.shape).encode())
        hasher.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return hasher.hexdigest()[:32]


def count_bytes(array: np.ndarray) -> int:
    return sum(len(text) + 48 for text in array.flat) if array.dtype == object else array.nbytes


def spaced_rows(num_examples: int, count: int) -> np.ndarray:
    return np.linspace(0, num_examples - 1, min(count, num_examples)).astype("int64")


def count_sweeps(num_rows: Any, num_distinct: Any, minimum: Callable[..., Any] = min) -> Any:
    """A plan that repeats rows is read in several sweeps, so that the repeats stay apart."""
    return minimum(_MAX_SWEEPS, (2 * num_rows + num_distinct) // (2 * num_distinct))


def arrange_in_windows(places: np.ndarray, window: int) -> np.ndarray:
    """Orders a plan for a reader that moves forward through `places` and holds one window.

    Within a window the plan keeps its own order.
    """
    if len(places) <= window:
        return np.arange(len(places))
    length = -(-len(places) // count_sweeps(len(places), np.count_nonzero(np.bincount(places))))
    parts = []
    for start in range(0, len(places), length):
        by_place = start + np.argsort(places[start : start + length], kind="stable")
        parts += [np.sort(by_place[n : n + window]) for n in range(0, len(by_place), window)]
    return np.concatenate(parts)


class Source:
    """Examples that keep their row numbers.

    Attributes:
        spec: One example as it is read, before `decode`.
        decode: Turns what was read into the user's example, inside tf.data.
        targets: The labels of all examples, where the source has them at hand.
    """

    num_examples: int
    spec: Any
    fingerprint: str
    bytes_per_example: int
    decode: Callable[[Any], Any] | None = None
    targets: Any = None
    ids: Any = None
    class_names: list[str] | None = None

    def require_unchanged(self) -> None:
        """Raises if the user has edited the labels in place."""

    def arrange(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray | slice:
        """The order nearest to the plan's in which these rows can be read, as an index."""
        return slice(None)

    def read(self, rows: tf.Tensor, batch_size: int) -> tf.data.Dataset:
        """Yields arranged rows in their order, stacked in blocks of any size."""
        raise NotImplementedError


class RandomAccessSource(Source):
    """Reads from Python, many batches at a time, and only the rows that are asked for."""

    def fetch(self, rows: np.ndarray) -> list[np.ndarray]:
        """One array for each leaf of `spec`."""
        raise NotImplementedError

    def block_size(self, batch_size: int) -> int:
        return batch_size * max(1, min(256, BLOCK_BYTES // (self.bytes_per_example * batch_size)))

    def read(self, rows: tf.Tensor, batch_size: int) -> tf.data.Dataset:
        block = self.block_size(batch_size)
        specs = tf.nest.flatten(self.spec)

        def read_block(start: tf.Tensor) -> Any:
            leaves = call_python(
                self._fetch_tuple, [rows[start : start + block]], [spec.dtype for spec in specs]
            )
            for leaf, spec in zip(tf.nest.flatten(leaves), specs, strict=True):
                leaf.set_shape([None, *spec.shape])
            return tf.nest.pack_sequence_as(self.spec, tf.nest.flatten(leaves))

        return tf.data.Dataset.range(0, tf.size(rows, tf.int64), block).map(read_block)

    def _fetch_tuple(self, rows: np.ndarray) -> Any:
        leaves = self.fetch(rows)
        return leaves if len(leaves) > 1 else leaves[0]

    def describe(self, structure: Any, sample: list[np.ndarray]) -> None:
        """Sets `spec` and `bytes_per_example` from some fetched rows."""
        specs = [
            tf.TensorSpec(leaf.shape[1:], tf.string if leaf.dtype == object else leaf.dtype)
            for leaf in sample
        ]
        self.spec = tf.nest.pack_sequence_as(structure, specs)
        self.bytes_per_example = max(1, sum(map(count_bytes, sample)) // len(sample[0]))
