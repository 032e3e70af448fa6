"""`Record`: what happened to every example in every epoch."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from keras_curriculum import tasks
from keras_curriculum.errors import StorageError, check_labels
from keras_curriculum.files import PathLike
from keras_curriculum.host import on_host
from keras_curriculum.record import scores, storage
from keras_curriculum.record.epoch import Epoch, EpochBuilder
from keras_curriculum.record.folder import RunFolder
from keras_curriculum.record.ids import Identity, make_index
from keras_curriculum.tasks.fields import OF_EVERY_TASK

_LARGEST_LOGIT = 1e4  # It stands in for infinity, as in the log of a probability of 0.


class RunningSummary(Protocol):
    def add(self, record: "Record", epoch: int) -> None: ...


Summary = TypeVar("Summary", bound=RunningSummary)
Self = TypeVar("Self", bound="Record")


class Record:
    """A few numbers for every example in every epoch. Users meet it as `Dynamics`.

    Arrays are epochs by examples, in the source's order.
    """

    def __init__(self, run: storage.Run, epochs: Iterable[Epoch] = ()) -> None:
        self.run = run
        self.epochs = list(epochs)
        self._restart()

    def __repr__(self) -> str:
        return f"<Dynamics of {self.num_examples} examples over {self.num_epochs} epochs>"

    @property
    def ids(self) -> pd.Index:
        """The name of each example."""
        return self.run.identity.ids

    @property
    def num_examples(self) -> int:
        return len(self.ids)

    @property
    def num_epochs(self) -> int:
        return len(self.epochs)

    @property
    def task(self) -> tasks.Task:
        """What was measured besides the loss."""
        return tasks.named(self.epochs[-1].task) if self.epochs else tasks.LOSS_ONLY

    @property
    def is_classifier(self) -> bool:
        """Whether each example has one class, so that class scores apply."""
        return "labels" in self.task.fields

    @property
    def labels(self) -> np.ndarray:
        """Each example's given class; -1 if it has none or was never observed."""
        return self._so_far["labels"]

    @property
    def sample_weights(self) -> np.ndarray:
        """Each example's own sample weight times its class weight, as training saw them."""
        return self._so_far["sample_weights"]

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
        return self.history("inferred")

    @property
    def logs(self) -> pd.DataFrame:
        """The scalars that `fit` logged, one row per epoch."""
        return pd.DataFrame([epoch.logs for epoch in self.epochs]).rename_axis("epoch")

    def values(self, name: str, epoch: int) -> np.ndarray:
        """One epoch of a field.

        Args:
            name: `loss`, `counts`, `weight` (the plan's) or `inferred`; for classifiers also
                `correct`, `rival`, `margin`, `confidence` or `el2n`. docs/format.md lists those
                of other tasks.
            epoch: Counted from 0, or from the end if negative.

        Example:
            ```python
            last_losses = dynamics.values("loss", -1)
            ```
        """
        self.require_epochs()
        recorded = self.epochs[epoch]
        if name == "weight":
            if name not in recorded.arrays:
                return np.ones(self.num_examples, "float32")
            weights = recorded[name].astype("float32")
            weights[np.isnan(weights)] = 1
            return weights
        if name == "inferred":
            untrained = recorded.by_inference | (recorded["counts"] == 0)
            return recorded.arrays.get(name, untrained) & ~np.isnan(recorded["loss"])
        if name in self._so_far:
            return self._so_far[name]
        if name == "correct" and name in self.task.scored_values:
            margin = recorded["margin"]
            right = margin > 0
            if (tied := margin == 0).any():  # As in argmax, the lower class wins a tie.
                right |= tied & (self.labels < recorded["rival"])
            return np.where(np.isnan(margin), margin, right)
        if name not in recorded.arrays:
            raise ValueError(
                f"`name` must be a field of this record: one of {list(recorded.arrays)}. "
                f"{scores.NEEDS_CLASSES} Received: name={name!r}"
            )
        return recorded[name]

    def history(self, name: str) -> np.ndarray:
        """All epochs of `values(name)`.

        Args:
            name: A field, as in `values`.

        Example:
            ```python
            margins = dynamics.history("margin")  # Epochs by examples.
            ```
        """
        return np.stack([self.values(name, epoch) for epoch in self._select(None)])

    def take(self: Self, rows: Any) -> Self:
        """The record of some examples, given by distinct row numbers.

        Args:
            rows: Their places in this record.

        Example:
            ```python
            first_class = dynamics.take(np.flatnonzero(dynamics.labels == 0))
            ```
        """
        self.require_epochs()
        ids, groups = pd.Index(self.ids[rows].to_numpy(), name="id"), self.run.input_groups
        groups = None if groups is None else groups[rows]
        return type(self)(
            replace(self.run, identity=Identity(ids), input_groups=groups, decisions=None),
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

        Example:
            ```python
            dynamics.scores(["aum", "forgetting_events"]).nsmallest(10, "aum")
            ```
        """
        chosen = self._select(epochs)
        names = [names] if isinstance(names, str) else names or scores.available(self)
        table = scores.compute(self, names, chosen, loss_threshold)
        return self.run.identity.tag(pd.DataFrame(table, index=self.ids, copy=False))

    def difficulty(self, name: str, *, epochs: Iterable[int] | None = None) -> pd.Series:
        """A score with its sign set so that higher is harder, as policies take it.

        Args:
            name: A column of `scores()`.
            epochs: The epochs to use. By default, all.

        Example:
            ```python
            policy = kc.policies.Paced(dynamics.difficulty("aum"))
            ```
        """
        score = scores.compute(self, [name], self._select(epochs))[name]
        values = scores.as_difficulty(name, score)
        return self.run.identity.series(values, name)

    def save(self, path: PathLike) -> None:
        """Writes the record as one `.npz` file.

        Args:
            path: The file to write.

        Example:
            ```python
            dynamics.save("run.npz")
            ```
        """
        self.require_epochs()
        storage.write_file(path, self.run, self.epochs)

    @classmethod
    def load(cls: type[Self], path: PathLike) -> Self:
        """Opens a file from `save`, or a `save_dir`, whose epochs are then read on demand.

        Args:
            path: The file or the folder.

        Example:
            ```python
            dynamics = kc.Dynamics.load("run")
            ```
        """
        path = Path(path)
        if not path.exists():
            raise StorageError(f"{path} does not exist. Pass a run's `save_dir` or a saved file.")
        return cls(*(RunFolder(path).read() if path.is_dir() else storage.read_file(path)))

    @classmethod
    def from_logits(
        cls: type[Self], logits: Any, labels: Any, ids: Iterable[Any] | None = None
    ) -> Self:
        """Makes a record from logits shaped (epochs, examples, classes). NaN means unobserved.

        Args:
            logits: What any training loop has collected.
            labels: Each example's class; negative if it has none.
            ids: A name for each example. By default, row numbers.

        Example:
            ```python
            dynamics = kc.Dynamics.from_logits(np.stack(logits_by_epoch), y)
            ```
        """
        logits, labels = np.asarray(on_host(logits), "float64"), np.asarray(on_host(labels))
        if logits.ndim != 3 or labels.shape != logits.shape[1:2]:
            raise ValueError(
                "`logits` must be shaped (epochs, examples, classes) and `labels` (examples,). "
                f"Received: shapes {logits.shape} and {labels.shape}"
            )
        check_labels(labels, logits.shape[2])
        record = cls(storage.Run(Identity(make_index(ids, len(labels)))))
        task, labels = tasks.CLASSES, labels.astype("int32")
        for number, epoch_logits in enumerate(logits):
            rows = np.flatnonzero(~np.isnan(epoch_logits).any(axis=1))
            given, is_labelled = labels[rows].clip(0), labels[rows] >= 0
            seen = np.nan_to_num(epoch_logits[rows], neginf=-_LARGEST_LOGIT, posinf=_LARGEST_LOGIT)
            cross_entropy = logsumexp(seen, axis=1) - seen[np.arange(len(rows)), given]
            values = task.measure(seen, given, is_labelled, np)
            builder = record.next_epoch(task)
            builder.add(rows, {"loss": np.where(is_labelled, cross_entropy, np.nan), **values})
            record.append(builder.build(builder.observed.astype(int), number))
        return record

    def next_epoch(self, task: tasks.Task) -> EpochBuilder:
        return EpochBuilder(task, self.num_examples, self.num_epochs, self._so_far)

    def append(self, epoch: Epoch) -> None:
        """An epoch's running fields take the place of those that earlier epochs held in memory."""
        for name in _running_fields(epoch):
            self._so_far[name] = epoch[name]
            for earlier in self.epochs:
                if isinstance(earlier.arrays, dict):
                    earlier.arrays.pop(name, None)
        self.epochs.append(epoch)

    def rewind(self, num_epochs: int) -> None:
        """Running fields go back too if the epochs are on disk. In memory there is only one."""
        self.epochs, dropped = self.epochs[:num_epochs], self.epochs[num_epochs:]
        if self.epochs and isinstance(arrays := self.epochs[-1].arrays, dict):
            arrays.update({name: e[name] for e in dropped for name in _running_fields(e)})
        self._restart()

    def _restart(self) -> None:
        self._summaries: dict[Hashable, tuple[Any, int]] = {}
        holders = {name: epoch for epoch in self.epochs for name in _running_fields(epoch)}
        self._so_far = {
            "labels": np.full(self.num_examples, -1, "int16"),
            "sample_weights": OF_EVERY_TASK["sample_weights"].blank(self.num_examples),
            **{name: epoch[name] for name, epoch in holders.items()},
        }

    def running(
        self, make: Callable[..., Summary], *args: Hashable, epochs: int | None = None
    ) -> Summary:
        """Returns `make(self, *args)` after its `add(self, epoch)` was called for every epoch.

        It is kept, so that a policy pays for each epoch once. As it follows from the record
        alone, a resumed run rebuilds it, and policies need no state of their own.

        Args:
            make: A class with a method `add(dynamics, epoch)`.
            *args: Further arguments for it.
            epochs: Stop after so many, for a summary that reads another in its own `add`.

        Example:
            ```python
            summary = context.dynamics.running(MeanLossByClass)
            ```
        """
        key, end = (make, *args), self.num_epochs if epochs is None else epochs
        summary, seen = self._summaries.pop(key, (None, 0))
        if summary is None or seen > end:
            summary, seen = make(self, *args), 0
        for epoch in range(seen, end):
            summary.add(self, epoch)
        self._summaries[key] = summary, end
        return summary

    def require_epochs(self) -> None:
        if not self.epochs:
            raise ValueError(
                "No epoch has been recorded yet. Pass the callback to `fit`, as in "
                "`callbacks=[curriculum]`, and let at least one epoch finish. (KerasTuner trains "
                "with copies of a callback; their records are in its `.trials`.)"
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


def _running_fields(epoch: Epoch) -> list[str]:
    declared = {**OF_EVERY_TASK, **tasks.named(epoch.task).fields}
    return [name for name in epoch.arrays if name in declared and declared[name].running]
