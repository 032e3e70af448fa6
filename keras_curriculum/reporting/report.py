"""The HTML report: findings, then plots, then examples."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from keras_curriculum.files import PathLike, atomic_write
from keras_curriculum.record.record import Record
from keras_curriculum.record.scores import available
from keras_curriculum.reporting import findings, plots, previews
from keras_curriculum.reporting.naming import class_namer
from keras_curriculum.trust import label_issues

_EXAMPLES_PER_SECTION = 24


def write_report(
    dynamics: Record,
    path: PathLike,
    data: Any,
    class_names: Sequence[str] | None,
    extra_scores: Mapping[str, Any],
) -> Path:
    name_of = class_namer(dynamics, class_names)
    extra = {str(n): dynamics.run.identity.align(v, str(n)) for n, v in extra_scores.items()}
    issues = label_issues.table(dynamics)
    class_scores = ["correctness", "forgetting_events"] if dynamics.is_classifier else []
    scores = dynamics.scores(["mean_loss", *class_scores])
    sections = _sections(dynamics, issues, scores, extra, name_of)
    rows = np.unique([row for section in sections for row, _ in section["examples"]]).astype(int)
    shown = dict(
        zip(rows, map(previews.preview, previews.fetch(dynamics, data, rows)), strict=True)
    )
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = environment.get_template("report.html").render(
        dynamics=dynamics,
        measured=_how_measured(dynamics),
        headline=findings.headline(dynamics, issues),
        findings=[
            *findings.about_labels(issues, name_of),
            *findings.about_policy(dynamics),
            *findings.about_learning(dynamics, scores, name_of),
        ],
        figures=_figures(dynamics, issues, extra, class_names),
        sections=sections,
        previews=shown,
        label_of=lambda row: name_of(dynamics.labels[row]),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
    return Path(path)


def _how_measured(dynamics: Record) -> str:
    if all(epoch.by_inference for epoch in dynamics.epochs):
        return "Values come from inference passes."
    return "Values come from the training pass, or from inference for examples that were left out."


def _sections(
    dynamics: Record,
    issues: pd.DataFrame,
    scores: pd.DataFrame,
    extra: Mapping[str, np.ndarray],
    name_of: Callable[[int], str],
) -> list[dict[str, Any]]:
    def highest(title: str, about: str, values: Any, caption: str) -> dict[str, Any]:
        top = pd.Series(np.asarray(values)).dropna().nlargest(_EXAMPLES_PER_SECTION)
        examples = [(row, caption.format(value)) for row, value in top.items()]
        return {"title": title, "about": about, "examples": examples}

    loss = scores["mean_loss"]
    if not dynamics.is_classifier:
        sections = [highest("Hardest", "The highest mean loss.", loss, "mean loss {:.3g}")]
    else:
        top = issues.head(_EXAMPLES_PER_SECTION).dropna()
        suspects = [
            (row, f"looks like {name_of(suggested)}" if flagged else "not flagged")
            for row, suggested, flagged in zip(
                dynamics.ids.get_indexer(top.index),
                top["suggested_label"],
                top["is_issue"],
                strict=True,
            )
        ]
        trusted = ~issues["is_issue"].reindex(dynamics.ids)
        events = scores["forgetting_events"]
        sections = [
            {"title": "Most suspect", "about": "Check these labels first.", "examples": suspects},
            highest(
                "Hardest",
                "The highest mean loss among the labels that look right.",
                loss.where(trusted),
                "mean loss {:.3g}",
            ),
            highest(
                "Most forgotten",
                "Predicted right, and wrong the next time.",
                events.where(events > 0),
                "forgotten {:.0f}x",
            ),
        ]
    return sections + [highest(f"Highest {n}", "", values, "{:.3g}") for n, values in extra.items()]


def _figures(
    dynamics: Record,
    issues: pd.DataFrame,
    extra: Mapping[str, np.ndarray],
    class_names: Sequence[str] | None,
) -> list[tuple[str, str]]:
    rows = plots.sample_rows(dynamics.num_examples)
    sample = dynamics.take(rows)
    difficulties = {name: sample.difficulty(name) for name in available(sample)}
    table = pd.DataFrame({**difficulties, **{name: values[rows] for name, values in extra.items()}})
    figures = [
        (
            plots.loss_trajectories(dynamics, list(issues.index[:3])),
            "The spread of the loss, and the three examples at the top of the ranking.",
        ),
        (
            plots.agreement(table.corr(method="spearman")),
            "How alike the scores rank the examples, with each turned so that higher is harder.",
        ),
    ]
    if dynamics.is_classifier:
        caption = "Each dot is an example. Wrong labels gather at the bottom."
        figures.insert(0, (plots.data_map(sample), caption))
        if dynamics.values("counts", -1).any():
            caption = "A class that shrinks here is at risk of being forgotten."
            figures.append((plots.class_shares(dynamics, class_names), caption))
    if dynamics.num_epochs >= 3:
        caption = "A negative r means that a loss that has just fallen tends to rise again."
        figures.append((plots.loss_drop_cycle(sample), caption))
    return [(previews.png_uri(plots.to_png(ax)), caption) for ax, caption in figures]
