"""Writes to TensorBoard beside Keras's own `train` and `validation`, with the same steps."""

import contextlib
import os
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from tensorboard.plugins.histogram import metadata

from keras_curriculum.files import PathLike
from keras_curriculum.record.class_names import class_namer
from keras_curriculum.record.record import Record
from keras_curriculum.review import spreadsheet
from keras_curriculum.review.review import Review

_MAX_CLASS_CURVES = 100
_NUM_BUCKETS = 30
_SHARE_OF_TIME = 0.05  # That ranking the suspects may take. Short epochs are skipped for it.


class Board:
    def __init__(self, log_dir: PathLike, name: str) -> None:
        self._path = os.path.join(log_dir, name)
        self._writer = None

    @contextlib.contextmanager
    def at(self, step: int) -> Iterator[None]:
        self._writer = writer = self._writer or tf.summary.create_file_writer(self._path)
        with writer.as_default(step=step), tf.summary.record_if(True):
            yield
        writer.flush()


def histogram(tag: str, values: np.ndarray) -> None:
    """As `tf.summary.histogram`, which is slow and needs memory for every value times bucket."""
    values = values[np.isfinite(values)].astype("float64")
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    edges = np.linspace(low, high, _NUM_BUCKETS + 1)  # Equal values get buckets of no width.
    buckets = np.stack([edges[:-1], edges[1:], np.histogram(values, edges)[0]], axis=1)
    tf.summary.write(tag, buckets, metadata=metadata.create_summary_metadata(None, None))


def _as_text(value: object) -> str:
    """TensorBoard renders Markdown, so every sign becomes an entity."""
    return "".join(c if c.isalnum() else f"&#{ord(c)};" for c in str(value))


class DynamicsBoard(Board):
    _suspects_due, _suspects_step = 0.0, -1

    def write_epoch(self, dynamics: Record, step: int) -> None:
        # The first epochs change the ranking most.
        if (started := time.monotonic()) >= self._suspects_due or dynamics.num_epochs <= 3:
            self._write_suspects(dynamics, step)
            self._suspects_due = started + (time.monotonic() - started) / _SHARE_OF_TIME
        counts, labels = dynamics.values("counts", -1), dynamics.labels
        with self.at(step):
            histogram("examples/loss", dynamics.values("loss", -1))
            for name, value in dynamics.epochs[-1].logs.items():
                tf.summary.scalar(f"curriculum/{name}", value)
            if labels.max() < 0 or not counts.any():
                return
            shares = np.bincount(labels + 1, counts)[1:] / counts.sum()
            if len(shares) > _MAX_CLASS_CURVES:
                histogram("class_share", shares)
                return
            name_of = class_namer(dynamics)
            for label, share in enumerate(shares):
                tf.summary.scalar(f"class_share/{name_of(label)}", share)

    def _write_suspects(self, dynamics: Record, step: int) -> None:
        self._suspects_step = step
        review = Review(dynamics)
        suspects = spreadsheet.readable(review, review.issues.head(20)).reset_index()
        for name in suspects.iloc[:, 1:].select_dtypes("floating"):
            suspects[name] = suspects[name].map("{:.4g}".format)
        cells = [[_as_text(value) for value in row] for row in suspects.to_numpy(object)]
        lines = [list(suspects.columns), ["---"] * suspects.shape[1], *cells]
        with self.at(step):
            tf.summary.text("top_suspects", "\n".join(" | ".join(line) for line in lines))

    def write_findings(self, dynamics: Record) -> None:
        step = dynamics.epochs[-1].fit_epoch
        if step != self._suspects_step:
            self._write_suspects(dynamics, step)
        if "confidence" in dynamics.task.scored_values:
            from keras_curriculum import plots  # Matplotlib is slow to import.

            with self.at(step):
                tf.summary.image(
                    "data_map", tf.io.decode_png(plots.to_png(plots.data_map(dynamics)))[None]
                )
