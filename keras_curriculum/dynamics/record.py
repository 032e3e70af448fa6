"""`Dynamics`: what happened to every example in every epoch."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from keras_curriculum.dynamics import label_issues, scores, storage
from keras_curriculum.dynamics.epoch import (
    CLASS_VALUES,
    Epoch,
    EpochBuilder,
    values_from_logits,
)
from keras_curriculum.dynamics.ids import Identity, make_index
from keras_curriculum.errors import StorageError, check_choice
from keras_curriculum.files import PathLike


class RunningSummary(Protocol):
    def add(self, dynamics: "Dynamics", epoch: int) -> None: ...


Summary = TypeVar("Summary", bound=RunningSummary)
_VALUES = ("loss", "counts", "correct", "rival", *CLASS_VALUES)


class Dynamics:
    """The record of a run: a few numbers for every example in every epoch.

    Take it from `Curriculum.dynamics`, `LossRecorder.dynamics` or `Dynamics.load`. Arrays are
    epochs by examples, in the source's order.

    Attributes:
        labels: Each example's given class; -1 if it has none or was never observed.

    >>> dynamics = Dynamics.from_logits([[[2, 0], [2, 0]], [[3, 0], [1, 0]]], labels=[0, 1])
    >>> dynamics.scores()["aum"].tolist()
    [2.5, -1.5]
    """

    def __init__(self, run: storage.Run, epochs: Iterable[Epoch] = ()) -> None:
        self.run = run
        self.reset(epochs)

    def __repr__(self) -> str:
        return f"<Dynamics of {self.num_examples} examples over {self.num_epochs} epochs>"

    @property
    def ids(self) -> pd.Index:
        return self.run.identity.ids

    @property
    def num_examples(self) -> int:
        return len(self.ids)

    @property
    def num_epochs(self) -> int:
        return len(self.epochs)

    @property
    def is_classifier(self) -> bool:
        """Whether each example has one class, so that class scores apply."""
        return bool(self.epochs) and "margin" in self.epochs[-1].arrays

    @property
    def loss(self) -> np.ndarray:
        """NaN where an example was not observed; infinite where its loss was not a number."""
        return self.history("loss")

    @property
    def counts(self) -> np.ndarray:
        """How often each example was trained on."""
        return self.history("counts")

    @property
    def from_inference(self) -> np.ndarray:
        """True where the values come from an inference pass and not from the training pass."""
        whole_epoch = np.array([epoch.by_inference for epoch in self.epochs])[:, None]
        return ~np.isnan(self.loss) & (whole_epoch | (self.counts == 0))

    @property
    def logs(self) -> pd.DataFrame:
        """The scalars that `fit` logged, one row per epoch."""
        return pd.DataFrame([epoch.logs for epoch in self.epochs]).rename_axis("epoch")

    def values(self, name: str, epoch: int) -> np.ndarray:
        """One epoch of loss, counts, correct, rival, margin, confidence or el2n."""
        check_choice("name", name, _VALUES)
        self.require_epochs()
        if name == "correct":
            margin = self.values("margin", epoch)
            right = margin > 0
            if (tied := margin == 0).any():  # As in argmax, the lower class wins a tie.
                right |= tied & (self.labels < self.values("rival", epoch))
            return np.where(np.isnan(margin), margin, right)
        if name not in self.epochs[epoch].arrays:
            raise ValueError(
                f"This score needs `{name}`, which is recorded only for models that give each "
                "example one class (binary or multi-class). Use a loss score, such as "
                "'mean_loss'. If the model has several classifying heads, choose one with "
                "`Curriculum(..., output=name)`."
            )
        return self.epochs[epoch][name]

    def history(self, name: str) -> np.ndarray:
        """All epochs of `values(name)`."""
        return np.stack([self.values(name, epoch) for epoch in self._select(None)])

    def take(self, rows: Any) -> "Dynamics":
        """The record of some examples, given by distinct row numbers."""
        self.require_epochs()
        ids = pd.Index(self.ids[rows].to_numpy(), name="id")
        return Dynamics(
            replace(self.run, identity=Identity(ids)),
            [replace(e, arrays={name: e[name][rows] for name in e.arrays}) for e in self.epochs],
        )

    def scores(
        self,
        names: Sequence[str] | None = None,
        *,
        epochs: Iterable[int] | None = None,
        loss_threshold: float | None = None,
    ) -> pd.DataFrame:
        """Difficulty scores, indexed by id; NaN for an example that was never observed.

        Args:
            names: The scores to compute. By default, all that the record allows.
            epochs: The epochs to use, such as `range(2)`. By default, all.
            loss_threshold: The loss below which `time_to_learn` counts an example as learned.
                By default ln 2 for classifiers, and else the first epoch's median loss.
        """
        chosen = self._select(epochs)
        names = [names] if isinstance(names, str) else names or scores.available(self)
        table = {n: scores.compute(self, n, chosen, loss_threshold).result() for n in names}
        return self.run.identity.tag(pd.DataFrame(table, index=self.ids, copy=False))

    def difficulty(self, name: str, *, epochs: Iterable[int] | None = None) -> pd.Series:
        """A score with its sign set so that higher is harder, as policies take it."""
        values = scores.compute(self, name, self._select(epochs)).difficulty()
        return self.run.identity.series(values, name)

    def label_issues(self) -> pd.DataFrame:
        """Every example, most suspect first, indexed by id.

        The columns are `given_label`, `suggested_label`, `score` (higher is more suspect) and
        `is_issue`. For a model that is no classifier, the score is the mean loss, which stands
        in a column `mean_loss` as well, and there is no verdict.
        """
        self.require_epochs()
        return label_issues.table(self)

    def export_issues(self, path: PathLike, class_names: Sequence[str] | None = None) -> None:
        """Writes `label_issues()` as a CSV file that is safe to open in a spreadsheet."""
        from keras_curriculum.reporting.spreadsheet import write_issues

        write_issues(self, path, class_names)

    def report(
        self,
        path: PathLike,
        data: Any = None,
        class_names: Sequence[str] | None = None,
        scores: Mapping[str, Any] | None = None,
    ) -> Path:
        """Writes one HTML page that needs no network, and returns its path.

        Args:
            path: The file to write.
            data: Images, texts or image paths in the source's order; or the `Curriculum`'s `data`;
                or a function from an id to one of these. They are shown beside the findings.
            class_names: A name for each class.
            scores: Further difficulties by name, such as gate scores, to compare with the rest.
        """
        from keras_curriculum.reporting.report import write_report

        self.require_epochs()
        return write_report(self, path, data, class_names, scores or {})

    def save(self, path: PathLike) -> None:
        """Writes the record as one `.npz` file."""
        self.require_epochs()
        storage.write_file(path, self.run, self.epochs)

    @classmethod
    def load(cls, path: PathLike) -> "Dynamics":
        """Opens a file from `save`, or a `save_dir`, whose epochs are then read on demand."""
        path = Path(path)
        if not path.exists():
            raise StorageError(f"{path} does not exist. Pass a run's `save_dir` or a saved file.")
        return cls(*(storage.RunFolder(path).read() if path.is_dir() else storage.read_file(path)))

    @classmethod
    def from_logits(cls, logits: Any, labels: Any, ids: Iterable[Any] | None = None) -> "Dynamics":
        """Makes a record from logits shaped (epochs, examples, classes). NaN means unobserved."""
        logits, labels = np.asarray(logits, "float64"), np.asarray(labels)
        if logits.ndim != 3 or labels.shape != logits.shape[1:2]:
            raise ValueError(
                "`logits` must be shaped (epochs, examples, classes) and `labels` (examples,). "
                f"Received: shapes {logits.shape} and {labels.shape}"
            )
        dynamics = cls(storage.Run(Identity(make_index(ids, len(labels)))))
        for number, epoch_logits in enumerate(logits):
            rows = np.flatnonzero(~np.isnan(epoch_logits).any(axis=1))
            builder = EpochBuilder(dynamics.labels)
            builder.add(rows, values_from_logits(epoch_logits[rows], labels[rows]))
            dynamics.append(builder.build(rows, number))
        return dynamics

    def append(self, epoch: Epoch) -> None:
        self.epochs.append(epoch)
        if "labels" in epoch.arrays:
            self.labels = epoch["labels"]

    def reset(self, epochs: Iterable[Epoch]) -> None:
        self.epochs = list(epochs)
        self._summaries: dict[Hashable, tuple[Any, int]] = {}
        latest = next((e for e in reversed(self.epochs) if "labels" in e.arrays), None)
        self.labels = latest["labels"] if latest else np.full(self.num_examples, -1, "int16")

    def running(self, make: Callable[..., Summary], *args: Hashable) -> Summary:
        """Returns `make(self, *args)` after its `add(self, epoch)` was called for every epoch.

        It is kept, so that a policy pays for each epoch once. As it follows from the record
        alone, a resumed run rebuilds it, and policies need no state of their own.
        """
        key = (make, *args)
        summary, seen = self._summaries.pop(key, None) or (make(self, *args), 0)
        for epoch in range(seen, self.num_epochs):
            summary.add(self, epoch)
        self._summaries[key] = summary, self.num_epochs
        return summary

    def require_epochs(self) -> None:
        if not self.epochs:
            raise ValueError(
                "No epoch has been recorded yet. Train with `model.fit(curriculum.dataset, "
                "shuffle=False, callbacks=[curriculum])`, and let at least one epoch finish."
            )

    def _select(self, epochs: Iterable[int] | None) -> list[int]:
        self.require_epochs()
        chosen = list(range(self.num_epochs) if epochs is None else epochs)
        if not chosen or not all(-self.num_epochs <= epoch < self.num_epochs for epoch in chosen):
            raise ValueError(
                f"`epochs` must be among the {self.num_epochs} recorded, counted from 0. "
                f"Received: epochs={chosen}"
            )
        return sorted({epoch % self.num_epochs for epoch in chosen})
