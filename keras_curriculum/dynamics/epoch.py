"""One epoch of the record, and how raw observations become one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

CLASS_VALUES = ("margin", "confidence", "el2n")


@dataclass
class Epoch:
    """Arrays with one value per example, and what else is known about the epoch.

    `labels` is among the arrays only in an epoch that learned of a new label.
    """

    arrays: Mapping[str, np.ndarray]
    fit_epoch: int
    by_inference: bool = False
    logs: dict[str, float] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]


def compact(values: np.ndarray) -> np.ndarray:
    """Whole numbers in two bytes where they fit. Signed, so that differences do not wrap."""
    return values.astype("int16" if values.max(initial=0) < 2**15 else "int32")


class EpochBuilder:
    """Files observations under their rows. The first observation of a row counts."""

    def __init__(self, labels: np.ndarray) -> None:
        self._known_labels = labels
        self._labels = labels.astype("int32")
        self._loss = np.full(len(labels), np.nan, "float32")
        self._class_values: dict[str, np.ndarray] = {}
        self.observed = np.zeros(len(labels), bool)

    def add(self, rows: np.ndarray, values: Mapping[str, np.ndarray]) -> None:
        positions = np.arange(len(rows), dtype="int32")
        first = np.where(self.observed, np.int32(-1), np.int32(len(rows)))
        np.minimum.at(first, rows, positions)
        is_new = first.take(rows) == positions
        new, chosen = _where(is_new, rows)
        self.observed[new] = True
        self._loss[new] = values["loss"][chosen]
        if "label" not in values:
            return
        if not self._class_values:
            self._class_values = {name: np.full_like(self._loss, np.nan) for name in CLASS_VALUES}
            self._class_values["rival"] = np.full(len(self._loss), -1, "int32")
        if not (is_labelled := values["label"] >= 0).all():
            new, chosen = _where(is_new & is_labelled, rows)
        for name, array in {"label": self._labels, **self._class_values}.items():
            array[new] = values[name][chosen].astype(array.dtype)

    def build(self, trained_rows: np.ndarray, fit_epoch: int, by_inference: bool = False) -> Epoch:
        counts = np.bincount(trained_rows, minlength=len(self._loss))
        arrays = {"loss": self._loss, "counts": compact(counts), **self._class_values}
        if self._class_values:
            arrays["rival"] = compact(arrays["rival"])
        if not np.array_equal(self._labels, self._known_labels):
            arrays["labels"] = compact(self._labels)
        return Epoch(arrays, fit_epoch, by_inference)


def _where(mask: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """The rows under the mask, and an index that picks them faster than the mask would."""
    index = slice(None) if mask.all() else np.flatnonzero(mask)
    return rows[index], index


def values_from_logits(logits: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """What the training step records, with cross-entropy as the loss."""
    z = logits.T.copy()  # NumPy is slow to reduce along a short last axis.
    given = labels.astype("intp").clip(0, len(z) - 1), np.arange(len(labels))
    with np.errstate(invalid="ignore", divide="ignore"):  # A model that has diverged.
        z -= z.max(axis=0)
        own, p = z[given], np.exp(z)
        total = p.sum(axis=0)
        p /= total
        confidence = p[given]
        p[given], z[given] = confidence - 1, -np.inf
        return {
            "loss": np.log(total) - own,
            "label": labels,
            "margin": own - z.max(axis=0),
            "confidence": confidence,
            "el2n": np.linalg.norm(p, axis=0),
            "rival": z.argmax(axis=0),
        }
