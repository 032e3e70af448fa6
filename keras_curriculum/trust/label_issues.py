"""The table of suspect labels."""

import numpy as np
import pandas as pd

from keras_curriculum import tasks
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


def rivals(record: Record) -> np.ndarray:
    """By row, what the model would put in the label's place, also where it agrees with it."""
    return record.running(Trust).case.rival


def _verdicts(record: Record) -> dict[str, np.ndarray]:
    trust = record.running(Trust)
    case, score = trust.case, -trust.log_odds
    given = record.labels.astype("int32") if record.is_classifier else case.given
    prefers_rival = (score > 0) | (case.margin < 0) | isinstance(record.task, tasks.Regression)
    return {
        "given_label": given,
        "suggested_label": np.where(prefers_rival, case.rival, given),
        "score": score,
        "is_issue": trust.verdicts,
        **({} if case.position is None else {"position": case.position}),
    }


def _losses(record: Record) -> dict[str, np.ndarray]:
    labels, loss = record.labels.astype("int32"), record.difficulty("mean_loss").to_numpy()
    return {
        "given_label": labels,
        "suggested_label": record.values("rival", -1) if "rival" in record.task.fields else labels,
        "score": loss,
        "is_issue": np.zeros(len(loss), bool),
        "mean_loss": loss,
    }
