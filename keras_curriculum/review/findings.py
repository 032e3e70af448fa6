"""What a record shows, in plain sentences."""

import numpy as np
import pandas as pd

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
    """Says what was measured. A flagged label may be right, and another one wrong."""
    record = review.record
    if not review.has_verdicts:
        return f"The examples are ranked {review.rules.ranking}."
    if not can_judge(record):
        return (
            "The model errs too often to tell wrong labels from its own mistakes, so none is "
            "flagged. Train longer, or use a stronger model."
        )
    if found := int(review.verdicts["is_issue"].sum()):
        text = f"The model flags {review.rules.flagged} of {_count(found, record)}."
    else:
        text = "The model flags no example."
    is_audit = record.epochs[-1].by_inference and record.num_epochs == 1
    if record.num_epochs < FEW_EPOCHS and not is_audit:
        text += f" A verdict needs at least {FEW_EPOCHS} epochs, so this one is provisional."
    return text


def about_true_share(review: Review, offers_spot_check: bool = True) -> list[str]:
    if not review.has_verdicts:
        return []
    check = review.usual_check
    found = [f"Your spot check: {check}"] * (check.checked >= check.minimum)
    if review.lessons and offers_spot_check:
        found.append(str(review.outlook))
    if found:
        return found
    caution = (
        "The share of wrong labels may be higher than the flagged share, as a model learns "
        "mistakes that are made consistently."
    )
    return [f"{caution} {check}" if offers_spot_check else caution]


def about_labels(review: Review) -> list[str]:
    kinds = review.mistakes[review.mistakes != ""].value_counts().head(3)
    listed = "; ".join(f"{kind} ({count:,})" for kind, count in kinds.items())
    still = "" if review.decisions is None else " and still undecided"
    return [f"Most often flagged{still}: {listed}."] if listed else []


def about_decisions(review: Review) -> list[str]:
    run, findings = review.record.run, []
    if run.corrections:
        findings.append("This run trained on corrected labels, and those are the ones shown.")
    if run.corrections and review.decisions is None:
        findings.append("Write this report with that file as `decisions`, or they will be lost.")
    if strays := review.ledger.strays:
        findings.append(
            f"{len(strays):,} decisions do not apply, as their example is gone or has another "
            "label now. They stay in the file."
        )
    return findings


def about_outputs(record: Record) -> list[str]:
    losses = [n for n in record.epochs[-1].logs if n.endswith("_loss") and not n.startswith("val_")]
    if len(losses) < 2:
        return []
    names = ", ".join(name.removesuffix("_loss") for name in losses)
    return [
        f"The model has several outputs ({names}). The callback's `output=` says which to judge."
    ]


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
    if "correctness" in scores:
        correctness = scores["correctness"]
        always, never = (int((correctness == value).sum()) for value in (1, 0))
        forgotten = int((scores["forgetting_events"] > 0).sum())
        if record.num_epochs == 1:
            findings.append(f"{_count(always, record)} were predicted as labelled.")
        else:
            findings += [
                f"{_count(always, record)} were always predicted as labelled; {never:,} never.",
                f"{_count(forgotten, record)} were learned and then forgotten at least once.",
            ]
        by_class = correctness.groupby(record.labels).mean().drop(-1, errors="ignore").dropna()
        if len(by_class) > 1:
            findings.append(
                f"The model finds “{name_of(by_class.idxmin())}” hardest, and predicts it for "
                f"{by_class.min():.0%} of the examples labelled so. For the easiest, "
                f"“{name_of(by_class.idxmax())}”, that is {by_class.max():.0%}."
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


def about_policy(review: Review) -> list[str]:
    logs = review.record.epochs[-1].logs
    if "left_out" in logs and not review.has_verdicts:
        return ["The policy cannot judge this task's labels, so it left nothing out."]
    if "left_out" in logs:
        return [f"In the last epoch, the policy left out {logs['left_out']:.1%} of the labels."]
    if logs.get("data_share", 1) < 1:
        return [f"The last epoch trained on {logs['data_share']:.0%} of the examples."]
    return []
