"""What the page, the spreadsheet and the command line all show: a record and its decisions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Data, Rows
from keras_curriculum.record.class_names import class_namer, listed_names
from keras_curriculum.record.record import Record
from keras_curriculum.review import inputs, previews
from keras_curriculum.review.decisions import Decisions, DecisionsLike, spot_check, targets
from keras_curriculum.review.decisions.cells import NUMBER_OR_DATE, looks_like_another_number
from keras_curriculum.review.decisions.entries import Vocabulary
from keras_curriculum.review.decisions.keys import Key, Origin
from keras_curriculum.review.decisions.reading import Ledger, by_row, read_ledger
from keras_curriculum.review.decisions.table import Legend, legend_of, read_sheets
from keras_curriculum.review.outlook import Outlook, outlook
from keras_curriculum.review.reranking import is_open, lessons_of, rerank
from keras_curriculum.tasks.reviewing import WHOLE, Shown
from keras_curriculum.trust import label_issues
from keras_curriculum.trust.lessons import Lessons


class Review:
    """A record, the names of its classes or tags, and what has been decided about it so far.

    Attributes:
        rules: The task's part in the review.
        ledger: What the run trained on, merged with `decisions`.
        decisions: The same as arrays; None if there is no review yet.
        model_view: A report's `inference.ModelView`, if it was given a model.
        notes: Further findings for the page.
    """

    model_view: Any = None

    def __init__(
        self,
        record: Record,
        class_names: Sequence[str] | None = None,
        decisions: DecisionsLike | None = None,
    ) -> None:
        record.require_epochs()
        self.notes: list[str] = []
        self.record, self.task, self.rules = record, record.task, record.task.review
        self.origin = Origin(record.run.identity)
        self.whole_ids = self.origin.whole.ids
        self.name_of = class_namer(record, class_names)
        self.class_names = listed_names(class_names) or record.run.class_names or []
        sheets = [] if decisions is None else read_sheets(decisions)
        legend = legend_of(sheets)
        if not self.class_names and legend and len(legend.names) > max(record.labels.max(), 0):
            self.class_names, self.name_of = list(legend.names), class_namer(record, legend.names)
        remembered = record.run.decisions
        self.ledger = Ledger(by_row(remembered) if remembered else {}, [])
        if sheets:
            self.ledger = read_ledger(
                sheets, self.origin, self.vocabulary, self.labels_in_data, self.ledger.by_row
            )
        self.decisions = self.ledger.as_arrays() if sheets or remembered else None

    @property
    def has_verdicts(self) -> bool:
        return "mean_loss" not in self.verdicts

    @cached_property
    def labels(self) -> np.ndarray | None:
        """Each example's one label as the run trained on it; None if it has several, or none."""
        return self.rules.whole_labels(self.record)

    @property
    def vocabulary(self) -> Vocabulary:
        count = self.num_names if "labels" in self.task.fields else None
        has_several = bool(self.rules.position) and self.labels is None
        return Vocabulary(self.task, self.class_names, count, has_several)

    def in_whole(self, rows: Rows) -> Rows:
        """The record's rows as the user's whole data counts them."""
        return self.record.run.identity.in_whole(rows)

    def labels_in_data(self, whole_rows: Rows) -> np.ndarray:
        """The one label of each of these rows before any correction; NaN if it is not known."""
        labels = np.full(len(self.whole_ids), np.nan)
        if self.labels is not None:
            labels[self.in_whole(np.arange(len(self.labels)))] = self.labels
            if trained := self.record.run.decisions:
                labels[trained.relabelled] = trained.originals
        return labels[whole_rows]

    @cached_property
    def trained(self) -> Decisions:
        """The decisions that the run trained on. A record of format 2 only says that it did."""
        run = self.record.run
        if run.decisions is None and run.corrections and self.decisions:
            return replace(self.decisions, originals=np.full(len(self.decisions.labels), np.nan))
        return run.decisions or Ledger({}, []).as_arrays()

    @cached_property
    def num_names(self) -> int:
        """The number of classes or tags, as far as the record shows it."""
        if {"labels", "rival"} <= set(self.task.fields):
            seen = [self.record.labels.max(), self.record.values("rival", -1).max()]
        else:
            seen = [self.verdicts[column].max() for column in self.rules.named_columns]
        return max(len(self.class_names), 1 + int(max(seen, default=-1)))

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """What the model alone says, most suspect first."""
        return label_issues.table(self.record)

    @cached_property
    def issues(self) -> pd.DataFrame:
        """The same, ranked again if there are decisions."""
        if self.decisions is None:
            return self.verdicts
        return rerank(self.record, self.verdicts, self.decisions, self.lessons)

    @cached_property
    def lessons(self) -> Lessons | None:
        if self.decisions is None:
            return None
        return lessons_of(self.record, self.decisions, self.trained)

    @cached_property
    def outlook(self) -> Outlook:
        undecided = self.issues.index[is_open(self.issues)]
        return outlook(self.record.ids.get_indexer(undecided), self.lessons)

    @cached_property
    def suggestions(self) -> pd.Series:
        return self.rules.suggestions(self.issues)

    @cached_property
    def mistakes(self) -> pd.Series:
        """The kind of each flagged label that is still undecided, by id."""
        flagged = self.issues[self.issues["is_issue"]]
        positions = flagged.get("position", [WHOLE] * len(flagged))
        kinds = zip(flagged["given_label"], flagged["suggested_label"], positions, strict=True)
        words = [self.rules.mistake(*kind, self.name_of) for kind in kinds]
        return pd.Series(words, flagged.index, object)

    @cached_property
    def usual_check(self) -> spot_check.SpotCheck:
        """The spot check of the page and the spreadsheet."""
        return self.spot_check(spot_check.SIZE, 0)

    def spot_check(self, size: int, seed: int) -> spot_check.SpotCheck:
        record = self.record
        has_classes = "labels" in self.task.fields
        is_labelled = record.labels >= 0 if has_classes else np.ones(len(record.ids), bool)
        return spot_check.spot_check(record.run.identity, is_labelled, self.decisions, size, seed)

    def targets(self, data: Data, rows: Rows, decisions: Decisions) -> list[np.ndarray] | None:
        """The targets that `data` has for rising rows of the record, with these corrections."""
        found = inputs.fetch_targets(self.record, data, rows)
        if found is None:
            return None
        whole_rows = self.in_whole(rows)
        for n in np.flatnonzero(np.isin(whole_rows, decisions.relabelled)):
            one, row = found[n][None], whole_rows[n : n + 1]
            found[n] = targets.corrected(one, row, decisions, self.rules)[0]
        return found

    @cached_property
    def word_of(self) -> Callable[[int], str]:
        """As `name_of`, or else by the vocabulary of the report's model."""
        words = None if self.class_names or not self.model_view else self.model_view.vocabulary()
        return class_namer(self.record, words) if words else self.name_of

    def shown(self, data: Data, rows: Rows, sides: Sequence[int] | None = None) -> Iterator[Shown]:
        """Rising rows of the record, one at a time. `sides` asks for previews of these sizes."""
        ids = self.record.ids[rows]
        issues, own_targets = self.issues.loc[ids], self.targets(data, rows, self.trained)
        given, suggested = issues["given_label"].to_numpy(), self.suggestions.loc[ids].to_numpy()
        positions = np.asarray(issues.get("position", [WHOLE] * len(rows)), int).tolist()
        places = issues.select_dtypes("integer").to_dict("records") if sides else [{}] * len(rows)
        outputs: Any = itertools.repeat((None, None))
        name_of = self.name_of
        if self.model_view and self.rules.shows_outputs and sides:
            outputs = self.model_view.outputs(rows, self.task)
            name_of = self.word_of
        for n, (value, output) in enumerate(
            zip(inputs.fetch(self.record, data, rows), outputs, strict=False)
        ):
            preview = dict(previews.preview(value, sides[n])) if sides else {}
            target = own_targets[n] if own_targets else None
            about = given[n], suggested[n], positions[n], value, target, preview, places[n]
            yield Shown(int(rows[n]), *about, name_of, *output)

    @cached_property
    def legend(self) -> Legend:
        names = tuple(self.class_names) if self.rules.named_columns else ()
        return Legend(self.task.name, names).fitting()

    def keys(self, whole_rows: Rows) -> list[Key]:
        return [key._replace(spelling=self.key_spelling) for key in self.origin.keys(whole_rows)]

    @cached_property
    def key_spelling(self) -> str:
        return "n" if looks_like_another_number(self.legend.names) else ""

    def spelling(self, number: int) -> str:
        """How a file gives a class or tag: by name, if that will come back from a spreadsheet."""
        if not self.class_names or self.name_of(number) == str(number):
            return f"#{number}" if self.key_spelling else str(number)
        name = self.name_of(number)
        is_safe = name.strip() and not name.startswith("#") and not NUMBER_OR_DATE.fullmatch(name)
        return name if is_safe and name in self._distinct_names else f"#{number}"

    @cached_property
    def _distinct_names(self) -> set[str]:
        return set(pd.Series(self.legend.names, dtype=object).drop_duplicates(keep=False))
