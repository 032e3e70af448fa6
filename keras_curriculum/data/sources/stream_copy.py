"""A stream's examples with random access: in memory if they are few, or in a temporary file."""

import shutil
import tempfile
import threading
import weakref
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data import batches
from keras_curriculum.data.sources.base import Column, Source
from keras_curriculum.errors import StorageError


class StreamCopy(Source):
    """Answers as the stream does, but reads from `arrays`, which need only take rows by `[]`."""

    def __init__(self, stream: Source, arrays: Nest) -> None:
        self._stream, self._arrays = stream, arrays
        self.num_examples, self.columns = stream.num_examples, stream.columns
        self.bytes_per_example, self.survey = stream.bytes_per_example, stream.survey
        self.decode, self.class_names = stream.decode, stream.class_names
        self.targets = stream.targets

    def fetch(self, rows: Rows) -> Nest:
        return batches.take(self._arrays, rows)

    def default_ids(self) -> Any:
        return self._stream.default_ids()


class _FileColumn:
    """One column in a file that vanishes with this object."""

    def __init__(self, column: Column) -> None:
        self._column, self._lock = column, threading.Lock()
        self._file = tempfile.TemporaryFile(prefix="keras-curriculum-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lengths: list[np.ndarray] = []

    def append(self, values: np.ndarray) -> None:
        if values.dtype == object:
            self._file.write(b"".join(values.flat))
            self._lengths.append(np.array([len(text) for text in values.flat]))
        else:
            self._file.write(values.tobytes())

    def finish(self) -> None:
        self._file.flush()
        self._text_starts = np.cumsum(np.concatenate([[0], *self._lengths]))

    def __getitem__(self, rows: Rows) -> np.ndarray:
        shape: Any = self._column.shape
        dtype, count = self._column.dtype, int(np.prod(shape))
        if dtype.kind == "O":
            texts = (rows[:, None] * count + np.arange(count)).ravel()
            begins, ends = self._text_starts[texts], self._text_starts[texts + 1]
            return np.array(self._read(begins, ends), object).reshape(-1, *shape)
        size = count * dtype.itemsize
        content = b"".join(self._read(rows * size, (rows + 1) * size))
        return np.frombuffer(content, dtype).reshape(len(rows), *shape)

    def _read(self, begins: np.ndarray, ends: np.ndarray) -> list[bytes]:
        with self._lock:
            return read_spans(self._file.raw, begins, ends)


def read_spans(file: Any, begins: np.ndarray, ends: np.ndarray) -> list[bytes]:
    spans = []
    for begin, end in zip(begins.tolist(), ends.tolist(), strict=True):
        file.seek(begin)
        spans.append(file.read(end - begin))
    return spans


def spool(stream: Source) -> Source:
    """Copies a stream to temporary files, if it fits there."""
    needed, folder = stream.num_examples * stream.bytes_per_example, tempfile.gettempdir()
    if needed > (free := shutil.disk_usage(folder).free):
        raise StorageError(
            f"The data set is sorted by class, so it must be copied to be mixed. That needs "
            f"{needed / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB free. Set TMPDIR to a "
            "larger disk, store the data in a mixed order, or pass `sources.TFRecords` or "
            "`sources.ImageFolder`, which need no copy."
        )
    if keras.config.is_interactive_logging_enabled():
        print(f"The data set is sorted by class. Copying {needed / 1e9:.1f} GB to {folder}:")
    bar = keras.utils.Progbar(stream.num_examples, unit_name="example", interval=0.5)
    files = keras.tree.map_structure(_FileColumn, stream.columns)
    for block in stream.blocks(np.arange(stream.num_examples), 1):
        keras.tree.map_structure(_FileColumn.append, files, block)
        bar.add(batches.count_rows(block))
    keras.tree.map_structure(_FileColumn.finish, files)
    return StreamCopy(stream, files)
