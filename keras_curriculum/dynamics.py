"""`Dynamics`: the record, with the methods that judge it and report on it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from keras_curriculum.files import PathLike
from keras_curriculum.record.record import Record
from keras_curriculum.trust import label_issues


class Dynamics(Record):
    """The record of a run: a few numbers for every example in every epoch.

    Take it from `LossRecorder.dynamics`, `Curriculum.dynamics` or `Dynamics.load`. Arrays are
    epochs by examples, in the source's order.

    Example:
        >>> dynamics = Dynamics.from_logits([[[2, 0], [2, 0]], [[3, 0], [1, 0]]], labels=[0, 1])
        >>> dynamics.scores()["aum"].tolist()
        [2.5, -1.5]
    """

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
