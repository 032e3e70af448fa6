"""The review page: findings, then the queues to review, then plots. page/ has its sources."""

import base64
import hashlib
import html
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from keras_curriculum import plots
from keras_curriculum.aliases import Data
from keras_curriculum.errors import check_count
from keras_curriculum.files import PathLike, atomic_write
from keras_curriculum.record.record import Record
from keras_curriculum.record.scores import available
from keras_curriculum.review import findings, inputs, previews
from keras_curriculum.review.page import queues
from keras_curriculum.review.page.content import page_content
from keras_curriculum.review.page.likeness import Likeness
from keras_curriculum.review.review import Review

# The findings and queues need these for every example. The cards compute the rest for their own.
_SCORES_OF_ALL = ("mean_loss", "time_to_learn", "forgetting_events", "correctness")
# The task's own script follows these.
_SCRIPTS = ("elements", "task", "store", "reading", "files", "views", "picker", "queue", "review")


def write_report(
    review: Review,
    path: PathLike,
    data: Data,
    extra_scores: Mapping[str, Any],
    limit: int,
    likeness: Likeness | None = None,
) -> Path:
    record, limit = review.record, check_count("limit", limit)
    extra = {str(n): record.run.identity.align(v, str(n)) for n, v in extra_scores.items()}
    _ = review.issues  # First, so that its working memory does not come on top of the scores.
    scores = record.scores([name for name in available(record) if name in _SCORES_OF_ALL])
    for name, values in extra.items():
        scores[name] = values
    data = inputs.opened(record, data)
    conflicts = queues.conflicting_duplicates(review, data)
    offers_spot_check = _shows_whole_labels(review, data)
    own_queues = review.rules.queues(record, review.issues.reindex(record.ids))
    own_scores = {queue.score for queue in own_queues}
    others = [
        *([queues.spot_check(review)] if offers_spot_check else []),
        queues.duplicates(conflicts, limit),
        *own_queues,
        *(likeness.queues(review, limit) if likeness else []),
        *(q for q in queues.by_score(review, scores, extra) if q.score not in own_scores),
        *([queues.decided(review, limit)] if review.decisions else []),
    ]
    suspects = queues.suspects(review, limit)
    if offers_spot_check:
        suspects = queues.with_random(review, suspects)
    listed = [suspects, *(queue for queue in others if len(queue.rows))]

    sources = [_source(f"{name}.js") for name in _SCRIPTS]
    script = "\n".join(['"use strict";', *sources, review.rules.asset("page.js"), "start();"])
    content = page_content(review, data, listed, scores, likeness)
    template = jinja2.Environment(autoescape=True).from_string(_source("page.html"))
    page = template.render(
        summary=findings.summary(record),
        headline=findings.headline(review),
        findings=[
            *findings.about_true_share(review, offers_spot_check),
            *findings.about_decisions(review),
            *findings.about_labels(review),
            *findings.about_duplicates(conflicts),
            *review.rules.findings(record),
            *review.notes,
            *findings.about_policy(review),
            *findings.about_outputs(record),
            *findings.about_learning(review, scores),
        ],
        content=content,
        lacks_data=not any(card["preview"] or card.get("tokens") for card in content["examples"]),
        figures=_figures(record, review.issues, extra, review.class_names or None),
        suggest_auto=review.has_verdicts and "left_out" not in record.epochs[-1].logs,
        style=_source("page.css") + review.rules.asset("page.css"),
        script=script,
        # The page's security policy lets this script run, and no other.
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
    return Page(path)


class Page(type(Path())):  # type: ignore[misc]
    """The path of a report. A notebook shows the page itself."""

    def _repr_html_(self) -> str | None:
        if not self.is_file():
            return None
        page = html.escape(self.read_text("utf-8"))
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe srcdoc="{page}" title="Review" style="{style}"></iframe>'


def _source(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text("utf-8")


def _shows_whole_labels(review: Review, data: Data) -> bool:
    """The record has only an example's most suspect tag. The others come from `data=(x, y)`."""
    if not review.has_verdicts or review.labels is not None:
        return review.has_verdicts
    return inputs.fetch_targets(review.record, data, np.arange(1)) is not None


def _figures(
    record: Record,
    issues: pd.DataFrame,
    extra: Mapping[str, np.ndarray],
    class_names: Sequence[str] | None,
) -> list[tuple[str, str]]:
    rows = plots.sample_rows(record.num_examples)
    sample = record.take(rows)
    difficulties = {name: sample.difficulty(name) for name in available(sample)}
    table = pd.DataFrame({**difficulties, **{name: values[rows] for name, values in extra.items()}})
    figures = [
        (
            plots.loss_trajectories(record, list(issues.index[:3])),
            "The spread of the loss, and the three examples at the top of the ranking.",
        ),
        (
            plots.agreement(table.corr(method="spearman")),
            "How alike the scores rank the examples, with each turned so that higher is harder.",
        ),
    ]
    if "confidence" in difficulties:
        caption = "Each dot is an example. Wrong labels gather at the bottom."
        figures.insert(0, (plots.data_map(sample), caption))
        if record.values("counts", -1).any():
            caption = "A class that shrinks here is at risk of being forgotten."
            figures.append((plots.class_shares(record, class_names), caption))
    if record.num_epochs >= 3:
        caption = "A negative r means that a loss that has just fallen tends to rise again."
        figures.append((plots.loss_drop_cycle(sample), caption))
    return [(previews.data_uri(plots.to_png(ax)), caption) for ax, caption in figures]
