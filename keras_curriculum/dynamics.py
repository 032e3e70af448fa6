"""`Dynamics`: the record, with the methods that judge it and report on it."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from typing_extensions import Unpack

from keras_curriculum.aliases import Data
from keras_curriculum.data.reading import Reading
from keras_curriculum.embeddings.subset import worth_keeping
from keras_curriculum.errors import check_count, check_share
from keras_curriculum.files import PathLike
from keras_curriculum.record.record import Record
from keras_curriculum.review import findings, spreadsheet
from keras_curriculum.review.decisions import DecisionsLike
from keras_curriculum.review.decisions.spot_check import SIZE, SpotCheck
from keras_curriculum.review.outlook import Outlook
from keras_curriculum.review.review import Review


class Dynamics(Record):
    """The record of a run: a few numbers for every example in every epoch.

    Take it from `LossRecorder.dynamics`, `Curriculum.dynamics` or `Dynamics.load`. Arrays are
    epochs by examples, in the source's order.

    Example:
        >>> dynamics = Dynamics.from_logits([[[2, 0], [2, 0]], [[3, 0], [1, 0]]], labels=[0, 1])
        >>> dynamics.scores()["aum"].tolist()
        [2.5, -1.5]
    """

    _origin: tuple[Any, tuple[Any, Any]] | None = None

    def label_issues(
        self, decisions: DecisionsLike | None = None, class_names: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Every example, most suspect first, indexed by id.

        Args:
            decisions: A review so far, as a CSV path, a DataFrame or a list of them. It is
                merged with any that the run trained on. Decided examples move to the end and
                are no longer issues. The rest are ranked by what the decisions reveal, and
                `score` becomes the log-odds that a reviewer would change the label.
            class_names: A name for each class, if `decisions` uses names that the run lacks.

        Returns:
            The columns `given_label`, `suggested_label`, `score` (higher is more suspect) and
            `is_issue`; `position` if an example has several labels, or `row` and `column` for
            masks; and `decision` if there are decisions.
            Where only the loss is recorded, the score is the mean loss,
            which stands in a column `mean_loss` as well, and there is no verdict.

        Example:
            >>> dynamics = Dynamics.from_logits([[[3, 0], [0, 2], [6, 0]]], labels=[1, 1, 0])
            >>> dynamics.label_issues().index.tolist()
            [0, 1, 2]
            >>> decided = pd.DataFrame({"decision": ["drop"]}, index=[0])
            >>> dynamics.label_issues(decided).index.tolist()
            [1, 2, 0]
        """
        return Review(self, class_names, decisions).issues

    def subset(self, share: float, *, seed: int = 0) -> pd.Index:
        """The ids of the examples most worth keeping, in the order of the data.

        It leaves out those that are flagged. With one class per example, it favours those that the
        model got right without being sure, and no class loses much more than half of its share.

        Args:
            share: Of all examples. There are fewer if too few are not flagged.
            seed: For the draw.

        Example:
            ```python
            kept = dynamics.subset(0.25)
            model.fit(x[kept], y[kept], epochs=4 * epochs)  # For the same number of steps.
            ```
        """
        return self.ids[worth_keeping(self, check_share("share", share), seed)]

    def spot_check(
        self,
        decisions: DecisionsLike | None = None,
        class_names: Sequence[str] | None = None,
        *,
        size: int = SIZE,
        seed: int = 0,
    ) -> SpotCheck:
        """A random sample to review, and from its decisions the share of wrong labels.

        Args:
            decisions: A review so far, as a CSV path or a DataFrame.
            class_names: A name for each class, if `decisions` uses names that the run lacks.
            size: The number of examples. A larger sample begins with the smaller one.
            seed: Chooses the sample. The review page and the exported CSV use the default.

        Example:
            >>> dynamics = Dynamics.from_logits([[[1, 0]] * 500], labels=[0] * 500)
            >>> sample = dynamics.spot_check().ids
            >>> decided = pd.DataFrame({"decision": ["drop"] * 5 + ["keep"] * 95}, index=sample)
            >>> print(dynamics.spot_check(decided))
            5 of 100 random labels were wrong, so about 5% of all are (95% interval: 2% to 11%).
        """
        return Review(self, class_names, decisions).spot_check(check_count("size", size), seed)

    def outlook(
        self, decisions: DecisionsLike, class_names: Sequence[str] | None = None
    ) -> Outlook:
        """How many wrong labels a review has left, and what its next 100 decisions should find.

        Args:
            decisions: The review so far. It takes about 20 random examples, such as the page
                mixes into its suspects.
            class_names: A name for each class, if `decisions` uses names that the run lacks.

        Example:
            ```python
            print(dynamics.outlook("decisions.csv"))
            ```
        """
        return Review(self, class_names, decisions).outlook

    def export_issues(
        self,
        path: PathLike,
        class_names: Sequence[str] | None = None,
        *,
        data: Data = None,
        decisions: DecisionsLike | None = None,
    ) -> None:
        """Writes `label_issues()` as a CSV file to review in a spreadsheet.

        Fill in its columns `decision` and `label`, and pass the file as `decisions`.

        Args:
            path: The file to write. One whose decisions or notes would be lost is refused.
            class_names: A name for each class or tag.
            data: Texts or a table to write beside the ids, in any form that `report` takes.
            decisions: A review so far. The file carries it on.

        Example:
            ```python
            dynamics.export_issues("issues.csv", ["negative", "positive"], data=texts)
            ```
        """
        spreadsheet.write_issues(Review(self, class_names, decisions), path, data)

    def report(
        self,
        path: PathLike,
        data: Data = None,
        class_names: Sequence[str] | None = None,
        scores: Mapping[str, Any] | None = None,
        *,
        decisions: DecisionsLike | None = None,
        limit: int = 2000,
        model: Any = None,
        embeddings: Any = None,
        training_data: Data = None,
        **reading: Unpack[Reading],
    ) -> Path:
        """Writes the review page, one HTML file that needs no network, and returns its path.

        Args:
            path: The file to write.
            data: What to show of each example: images, texts, tokens, image paths or a table,
                in the source's order; or the callback's `data`; or a function from an id to one
                of these. With `(x, y)`, all the tags of an example are shown.
            class_names: A name for each class or tag.
            scores: Further difficulties by name, such as gate scores, to compare with the rest.
            decisions: A review so far, as a CSV path or a DataFrame. The page carries it on.
            limit: The most suspects that the page holds.
            model: The trained model, for what the record cannot hold: predicted masks, each token's
                loss or tag, neighbours, near duplicates and outliers. It runs on the examples that
                the callback or `audit` got; for a loaded record, on `data`.
            embeddings: Vectors from elsewhere, for the last three. A pair also has those of the
                training set.
            training_data: For an audited set, what the model was trained on: its leaks get a queue,
                and the neighbours are taken from there.
            **reading: How to read `training_data`, and a loaded record's `data`; see `Reading`.

        Example:
            ```python
            dynamics.report("review.html", data=images, class_names=["cat", "dog"])
            dynamics.report("review.html", data=images, decisions="decisions.csv")
            ```
        """
        from keras_curriculum.review.page import with_model
        from keras_curriculum.review.page.report import write_report

        review = Review(self, class_names, decisions)
        if model is not None:
            from keras_curriculum.inference.model_view import ModelView

            examples, settings = self._origin or (
                with_model.examples_of(self, data, model, reading),
                (),
            )
            review.model_view = ModelView(model, examples, settings)
            data = examples if data is None else data
        likeness = with_model.likeness_of(review, embeddings, training_data, reading)
        return write_report(review, path, data, scores or {}, limit, likeness)

    def keep_examples(self, examples: Any, loss: Any, output: Any) -> None:
        """Lets `report` run a model on the examples as they were recorded."""
        self._origin = examples, (loss, output)

    def _repr_html_(self) -> str | None:
        """A short summary, for a notebook."""
        if not self.epochs:
            return None
        review = Review(self)
        top = spreadsheet.readable(review, review.issues.head(5))
        sentences = f"{findings.summary(self)} {findings.headline(review)}"
        return f"<p>{html.escape(sentences)}</p>{top.to_html(float_format='{:.3g}'.format)}"
