"""Uncompressed TFRecord files as a source with random access."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_curriculum.aliases import Rows
from keras_curriculum.data.fingerprints.survey import survey
from keras_curriculum.data.sources.base import Column, Source
from keras_curriculum.data.sources.stream_copy import read_spans
from keras_curriculum.data.tf_data import lazy_options
from keras_curriculum.files import PathLike

# A record is its length (8 bytes), a checksum (4), the content, and a checksum (4).
_HEADER, _FOOTER = 12, 4


class TFRecords(Source):
    """TFRecord files, of which only the selected records are read, in the planned order.

    It reads every file once at the start, to verify its checksums and to find its records.

    Args:
        files: Local, uncompressed files: a list, or a pattern such as "train-*.tfrecord", whose
            matches are sorted. Rows are numbered through the files in order.
        parse: Turns one serialized record into `(x, y)`, inside tf.data.

    Example:
        ```python
        records = kc.sources.TFRecords("train-*.tfrecord", parse)
        curriculum = kc.Curriculum(records, batch_size=64)
        ```
    """

    def __init__(
        self, files: PathLike | Sequence[PathLike], parse: Callable[[Any], Any] | None = None
    ) -> None:
        is_pattern = isinstance(files, str | os.PathLike)
        found: Any = sorted(glob.glob(str(files))) if is_pattern else files
        self._files = [Path(file).absolute() for file in found]
        total_bytes = sum(file.stat().st_size for file in self._files)
        if not total_bytes:
            raise ValueError(f"Found no records in {files}. Check the path.")
        self._starts: list[np.ndarray] = []
        self.survey = survey(block for file in self._files for block in self._verified(file))
        self._first_rows = np.cumsum([0, *(len(starts) - 1 for starts in self._starts)])
        self.num_examples = int(self._first_rows[-1])
        self.columns, self.decode = Column((), np.dtype(object)), parse
        self.bytes_per_example = total_bytes // self.num_examples

    def _verified(self, path: Path) -> Iterator[np.ndarray]:
        """Yields a file's records, and then notes where each begins and where the last ends."""
        with path.open("rb") as file:
            first_length = int.from_bytes(file.read(8), "little")
        records = tf.data.TFRecordDataset(str(path)).batch(
            min(4096, 1 + 2**22 // (first_length + 1))
        )
        lengths = [0]
        try:
            for block in records.prefetch(1).with_options(lazy_options()).as_numpy_iterator():
                lengths += [_HEADER + len(record) + _FOOTER for record in block]
                yield block
        except tf.errors.DataLossError:
            pass  # It ends the file early, which is reported below.
        if sum(lengths) != path.stat().st_size:
            raise ValueError(
                f"{path} is compressed, truncated, damaged or no TFRecord file: it cannot be read "
                f"past record {len(lengths) - 1}. Write it again; or, for compressed files, pass "
                "`tf.data.TFRecordDataset(files, compression_type=...)` as the data."
            )
        self._starts.append(np.cumsum(lengths))

    def fetch(self, rows: Rows) -> np.ndarray:
        records = np.empty(len(rows), object)
        numbers = np.searchsorted(self._first_rows, rows, side="right") - 1
        for number in np.unique(numbers):
            starts, is_here = self._starts[number], numbers == number
            here = rows[is_here] - self._first_rows[number]
            with self._files[number].open("rb", buffering=0) as file:
                found = read_spans(file, starts[here] + _HEADER, starts[here + 1] - _FOOTER)
            records[is_here] = np.array(found, object)
        return records
