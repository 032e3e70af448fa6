"""What a record shows, in plain sentences."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from keras_curriculum.record.record import Record
from keras_curriculum.trust.trust import Trust

FEW_EPOCHS = 3


def _count(part: int, dynamics: Record) -> str:
    return f"{part:,} of {dynamics.num_examples:,} examples ({part / dynamics.num_examples:.1%})"


def headline(dynamics: Record, issues: pd.DataFrame) -> str:
    if not dynamics.is_classifier:
        return (
            "The examples are ranked by mean loss. This task has no single class per example, so "
            "there is no verdict on its labels."
        )
    if not dynamics.running(Trust).can_judge:
        return (
            "The model errs too often to tell wrong labels from its own mistakes, so none is "
            "flagged. Train longer, or use a stronger model."
        )
    found = int(issues["is_issue"].sum())
    text = f"{_count(found, dynamics)} look mislabelled." if found else "No label looks wrong."
    if dynamics.num_epochs < FEW_EPOCHS:
        text += f" A verdict needs at least {FEW_EPOCHS} epochs, so this one is provisional."
    return text


def about_labels(issues: pd.DataFrame, name_of: Callable[[int], str]) -> list[str]:
    flagged = issues[issues["is_issue"]]
    if flagged.empty:
        return []
    pairs = flagged.value_counts(["given_label", "suggested_label"]).head(3)
    listed = "; ".join(
        f"labelled “{name_of(given)}” but looks like “{name_of(suggested)}” ({count:,})"
        for (given, suggested), count in zip(pairs.index, pairs, strict=True)
    )
    return [
        f"The most common suspicions: {listed}.",
        "Review from the top. Further down, more of the flagged examples are merely hard.",
    ]


def about_learning(
    dynamics: Record, scores: pd.DataFrame, name_of: Callable[[int], str]
) -> list[str]:
    findings = []
    if dynamics.is_classifier:
        correctness = scores["correctness"]
        always, never = (int((correctness == value).sum()) for value in (1, 0))
        forgotten = int((scores["forgetting_events"] > 0).sum())
        findings += [
            f"{_count(always, dynamics)} were right every time; {never:,} never were.",
            f"{_count(forgotten, dynamics)} were learned and then forgotten at least once.",
        ]
        by_class = correctness.groupby(dynamics.labels).mean().drop(-1, errors="ignore").dropna()
        if len(by_class) > 1:
            findings.append(
                f"The hardest class is “{name_of(by_class.idxmin())}”, right {by_class.min():.0%} "
                f"of the time; the easiest is “{name_of(by_class.idxmax())}”, {by_class.max():.0%}."
            )
    losses = scores["mean_loss"].to_numpy()
    finite = losses[np.isfinite(losses)]
    if len(finite) >= 10 and finite.min() >= 0 and finite.sum() > 0:
        top = np.partition(finite, -(len(finite) // 10))[-(len(finite) // 10) :]
        findings.append(f"The hardest tenth carries {top.sum() / finite.sum():.0%} of the loss.")
    if unseen := int(np.isnan(losses).sum()):
        findings.append(f"{_count(unseen, dynamics)} were never observed, and have no scores.")
    if diverged := int(np.isinf(losses).sum()):
        findings.append(f"{_count(diverged, dynamics)} had a loss that was not a number.")
    return findings


def about_policy(dynamics: Record) -> list[str]:
    logs, policy = dynamics.epochs[-1].logs, dynamics.run.policy
    if "estimated_noise" in logs and not dynamics.is_classifier:
        return ["Auto cannot judge this task's labels, so it left nothing out."]
    if "estimated_noise" in logs:
        return [
            f"Going into the last epoch, Auto estimated {logs['estimated_noise']:.1%} wrong labels "
            f"and left {logs['left_out']:.1%} of the examples out."
        ]
    if policy not in (None, "Shuffle") and "data_share" in logs:
        return [f"In the last epoch, {policy} trained on {logs['data_share']:.0%} of the examples."]
    return []
