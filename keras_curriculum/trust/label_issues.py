"""The table of suspect labels."""

import numpy as np
import pandas as pd

from keras_curriculum.record.record import Record
from keras_curriculum.trust.model import Trust, has_verdicts


def table(record: Record) -> pd.DataFrame:
    """Every example, most suspect first."""
    columns = _verdicts(record) if has_verdicts(record) else _losses(record)
    order = np.argsort(-columns["score"], kind="stable")  # NaN, for no evidence, goes last.
    ordered = {name: column[order] for name, column in columns.items()}
    return record.run.identity.tag(pd.DataFrame(ordered, index=record.ids[order], copy=False))


def can_judge(record: Record) -> bool:
    """False if nothing is flagged because the task has no verdicts or the model is too weak."""
    return has_verdicts(record) and record.running(Trust).can_judge


def _verdicts(record: Record) -> dict[str, np.ndarray]:
    trust = record.running(Trust)
    case, score = trust.case, trust.score
    unnamed = np.full(len(score), -1, "int32")
    given = record.labels if record.is_classifier else unnamed if case.given is None else case.given
    suggested = given if case.suggested is None else case.suggested
    columns = {
        "given_label": given,
        "suggested_label": np.where((score > 0) | (case.suspicion > 0), suggested, given),
        "score": score,
        "is_issue": trust.verdicts,
        **case.places,
    }
    return {name: a.astype("int32") if a.dtype.kind == "i" else a for name, a in columns.items()}


def _losses(record: Record) -> dict[str, np.ndarray]:
    labels, loss = record.labels.astype("int32"), record.difficulty("mean_loss").to_numpy()
    return {
        "given_label": labels,
        "suggested_label": record.values("rival", -1) if "rival" in record.task.fields else labels,
        "score": loss,
        "is_issue": np.zeros(len(loss), bool),
        "mean_loss": loss,
    }
