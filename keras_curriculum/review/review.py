"""What the page, the spreadsheet and the command line all show: a record and its decisions."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from keras_curriculum import tasks
from keras_curriculum.record.class_names import class_namer, listed_names
from keras_curriculum.record.record import Record
from keras_curriculum.review.decisions import DecisionsLike, decisions_about, spot_check
from keras_curriculum.review.decisions.cells import looks_like_another_number
from keras_curriculum.review.reranking import rerank
from keras_curriculum.trust import label_issues


class Review:
    """A record, the names of its classes or tags, and what has been decided about it so far."""

    def __init__(
        self,
        record: Record,
        class_names: Sequence[str] | None = None,
        decisions: DecisionsLike | None = None,
    ) -> None:
        record.require_epochs()
        self.record, self.task = record, record.task
        self.name_of = class_namer(record, class_names)
        self.class_names = listed_names(class_names) or record.run.class_names
        self.whole_ids = (record.run.identity.source or record.run.identity).ids
        self.decisions = None
        if decisions is not None:
            count = self.num_names if record.is_classifier else None
            self.decisions = decisions_about(
                record.run.identity, decisions, self.class_names, self.task, count
            )

    @property
    def has_labels(self) -> bool:
        return not isinstance(self.task, tasks.LossOnly)

    @property
    def named_columns(self) -> list[str]:
        """The columns of the issues whose numbers stand for classes or tags."""
        if isinstance(self.task, tasks.Classes | tasks.Sequences):
            return ["given_label", "suggested_label"]
        return ["position"] if isinstance(self.task, tasks.MultiLabel) else []

    @cached_property
    def num_names(self) -> int:
        """The number of classes or tags, as far as the record shows it."""
        if self.record.is_classifier:
            seen = [self.record.labels.max(), self.record.values("rival", -1).max()]
        else:
            seen = [self.verdicts[column].max() for column in self.named_columns]
        return max(len(self.class_names or []), 1 + int(max(seen, default=-1)))

    @cached_property
    def num_positions(self) -> int:
        """The number of steps, tags or outputs, as far as the record shows it."""
        return 1 + int(self.verdicts["position"].max()) if "position" in self.verdicts else 0

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """What the model alone says, most suspect first."""
        return label_issues.table(self.record)

    @cached_property
    def issues(self) -> pd.DataFrame:
        """The same, ranked again if there are decisions."""
        if self.decisions is None:
            return self.verdicts
        return rerank(self.record, self.verdicts, self.decisions)

    def spot_check(self, size: int = spot_check.SIZE, seed: int = 0) -> spot_check.SpotCheck:
        record = self.record
        is_labelled = record.labels >= 0 if record.is_classifier else np.ones(len(record.ids), bool)
        return spot_check.spot_check(record.run.identity, is_labelled, self.decisions, size, seed)

    def spelling(self, number: int) -> str:
        """How a decisions file gives a class or tag, so that a later run can read it.

        That run is likely to know the names that this one was given, and no others.
        """
        if self._writes_names and number < len(self.class_names or []):
            return self.name_of(number)
        return f"#{number}" if self._marks_numbers else str(number)

    @cached_property
    def _writes_names(self) -> bool:
        names = self.record.run.class_names or []
        return names == self.class_names and len(set(names)) == len(names) and all(names)

    @cached_property
    def _marks_numbers(self) -> bool:
        known = (self.class_names, self.record.run.class_names)
        return any(looks_like_another_number(names or []) for names in known)

    def decision_rows(self) -> list[tuple[int, str, int, float | None]]:
        """Each decision as a row of the whole data, a word, a position and a label."""
        if (made := self.decisions) is None:
            return []
        corrections = zip(made.relabelled, made.positions, made.labels, strict=True)
        return [
            *((int(row), "keep", -1, None) for row in made.kept),
            *((int(row), "relabel", int(at), float(label)) for row, at, label in corrections),
            *((int(row), "drop", -1, None) for row in made.dropped),
        ]
