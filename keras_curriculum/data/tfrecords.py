"""Uncompressed TFRecord files as a source with random access."""

import array
import glob
import os
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_curriculum.data.source import RandomAccessSource, digest, spaced_rows
from keras_curriculum.files import PathLike

# A record is its length (8 bytes), a checksum (4), the content, and a checksum (4).
_HEADER, _FOOTER = 12, 4


def _index(path: Path) -> np.ndarray:
    """Where each record begins, and then where the file ends."""
    size = path.stat().st_size
    starts = array.array("q", [0])
    with path.open("rb", buffering=0) as file:
        while starts[-1] + _HEADER + _FOOTER <= size:
            file.seek(starts[-1])
            end = starts[-1] + _HEADER + struct.unpack("<Q", file.read(8))[0] + _FOOTER
            if end > size:
                break
            starts.append(end)
    if starts[-1] != size:
        raise ValueError(
            f"{path} is compressed, truncated or no TFRecord file: record {len(starts) - 1} does "
            "not fit in it. For compressed files, pass "
            "`tf.data.TFRecordDataset(files, compression_type=...)` as the data."
        )
    return np.array(starts)


class TFRecords(RandomAccessSource):
    """Reads only the selected records, in exactly the planned order. Checksums are not verified.

    Args:
        files: Local, uncompressed files: a list, or a pattern such as "train-*.tfrecord", whose
            matches are sorted. Rows are numbered through the files in order.
        parse: Turns one serialized record into `(x, y)`, inside tf.data.
    """

    def __init__(
        self, files: PathLike | Sequence[PathLike], parse: Callable[[Any], Any] | None = None
    ) -> None:
        is_pattern = isinstance(files, str | os.PathLike)
        found: Any = sorted(glob.glob(str(files))) if is_pattern else files
        self._files = [Path(file).absolute() for file in found]
        self._starts = [_index(file) for file in self._files]
        self._first_rows = np.cumsum([0, *(len(starts) - 1 for starts in self._starts)])
        self.num_examples = int(self._first_rows[-1])
        if not self.num_examples:
            raise ValueError(f"Found no records in {files}. Check the path.")
        self.decode = parse
        sample = self.fetch(spaced_rows(self.num_examples, 64))
        self.describe(None, sample)
        self.fingerprint = digest([*self._starts, *sample])

    def fetch(self, rows: np.ndarray) -> list[np.ndarray]:
        records = np.empty(len(rows), object)
        numbers = np.searchsorted(self._first_rows, rows, side="right") - 1
        for number in np.unique(numbers):
            starts = self._starts[number]
            with self._files[number].open("rb", buffering=0) as file:
                for position in np.flatnonzero(numbers == number):
                    record = rows[position] - self._first_rows[number]
                    file.seek(starts[record] + _HEADER)
                    length = starts[record + 1] - starts[record] - _HEADER - _FOOTER
                    records[position] = file.read(length)
        return [records]
