"""What a record shows, in plain sentences."""

import numpy as np
import pandas as pd

from keras_curriculum import tasks
from keras_curriculum.record.record import Record
from keras_curriculum.review.review import Review
from keras_curriculum.trust.label_issues import can_judge

FEW_EPOCHS = 3


def _count(part: int, record: Record) -> str:
    return f"{part:,} of {record.num_examples:,} examples ({part / record.num_examples:.1%})"


def summary(record: Record) -> str:
    epochs = f"{record.num_epochs} epoch{'s' if record.num_epochs > 1 else ''}"
    if all(epoch.by_inference for epoch in record.epochs):
        measured = "inference passes"
    else:
        measured = "the training pass, or from inference for examples that it did not meet"
    return f"{record.num_examples:,} examples, {epochs}. Values come from {measured}."


def headline(review: Review) -> str:
    """Says what was measured. A disputed label may be right, and an undisputed one wrong."""
    record = review.record
    if not review.has_labels:
        return (
            "The examples are ranked by mean loss. Only the loss is recorded for this task, so "
            "there is no verdict on its labels."
        )
    if not can_judge(record):
        return (
            "The model errs too often to tell wrong labels from its own mistakes, so none is "
            "flagged. Train longer, or use a stronger model."
        )
    wording = {"classes": ("the", "label"), "regression": ("the", "target")}
    article, noun = wording.get(review.task.name, ("a", "tag"))
    if found := int(review.verdicts["is_issue"].sum()):
        text = f"The model disputes {article} {noun} of {_count(found, record)}."
    else:
        text = f"The model disputes no {noun}."
    if record.num_epochs < FEW_EPOCHS:
        text += f" A verdict needs at least {FEW_EPOCHS} epochs, so this one is provisional."
    return text


def about_true_share(review: Review, offers_spot_check: bool = True) -> list[str]:
    if not review.has_labels:
        return []
    check = review.spot_check()
    if check.checked >= check.minimum:
        return [f"Your spot check: {check}"]
    caution = (
        "That is not the share of wrong labels: a model learns mistakes that are made "
        "consistently, and disputes some labels that are merely hard."
    )
    return [f"{caution} {check}" if offers_spot_check else caution]


def about_labels(review: Review) -> list[str]:
    disputed, name_of = review.verdicts[review.verdicts["is_issue"]], review.name_of
    if disputed.empty or not review.named_columns:
        return []
    if isinstance(review.task, tasks.MultiLabel):
        kinds = disputed.value_counts(["position", "given_label"]).head(3)
        words = [f"“{name_of(tag)}” {'surplus' if has else 'missing'}" for tag, has in kinds.index]
    else:
        kinds = disputed.value_counts(["given_label", "suggested_label"]).head(3)
        words = [f"labelled “{name_of(a)}” but looks like “{name_of(b)}”" for a, b in kinds.index]
    listed = "; ".join(f"{word} ({count:,})" for word, count in zip(words, kinds, strict=True))
    return [f"The most common disputes: {listed}."]


def about_decisions(review: Review) -> list[str]:
    if not review.record.run.corrections:
        return []
    text = "This run trained on corrected labels, and those are the ones shown."
    if review.decisions is None:
        text += " Load that decisions file before you save, so that the new one includes it."
    return [text]


def about_duplicates(groups: pd.Series) -> list[str]:
    if groups.empty:
        return []
    return [
        f"{len(groups):,} examples have an exact duplicate with another label, in "
        f"{groups.nunique():,} group{'s' if groups.nunique() > 1 else ''}."
    ]


def about_learning(review: Review, scores: pd.DataFrame) -> list[str]:
    record, name_of = review.record, review.name_of
    findings = []
    if record.is_classifier:
        correctness = scores["correctness"]
        always, never = (int((correctness == value).sum()) for value in (1, 0))
        forgotten = int((scores["forgetting_events"] > 0).sum())
        findings += [
            f"{_count(always, record)} were right every time; {never:,} never were.",
            f"{_count(forgotten, record)} were learned and then forgotten at least once.",
        ]
        by_class = correctness.groupby(record.labels).mean().drop(-1, errors="ignore").dropna()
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
        findings.append(f"{_count(unseen, record)} were never observed, and have no scores.")
    if diverged := int(np.isinf(losses).sum()):
        findings.append(f"{_count(diverged, record)} had a loss that was not a number.")
    return findings


def about_policy(record: Record) -> list[str]:
    logs = record.epochs[-1].logs
    if "left_out" in logs and isinstance(record.task, tasks.LossOnly):
        return ["The policy cannot judge this task's labels, so it left nothing out."]
    if "left_out" in logs:
        return [f"In the last epoch, the policy left out {logs['left_out']:.1%} of the labels."]
    if logs.get("data_share", 1) < 1:
        return [f"The last epoch trained on {logs['data_share']:.0%} of the examples."]
    return []
