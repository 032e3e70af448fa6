"""The table of suspect labels."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keras_curriculum.trust.trust import Trust

if TYPE_CHECKING:
    from keras_curriculum.record.record import Record


def table(dynamics: "Record") -> pd.DataFrame:
    labels, extra = dynamics.labels.astype("int32"), {}
    if dynamics.is_classifier:
        trust = dynamics.running(Trust)
        score = trust.suspicion()
        is_issue = trust.verdicts(score)
        suggested = np.where(score > 0, trust.rival, labels)
    else:
        score = extra["mean_loss"] = dynamics.difficulty("mean_loss").to_numpy()
        is_issue, suggested = np.zeros(len(score), bool), labels
    columns = {"given_label": labels, "suggested_label": suggested, "score": score}
    order = np.argsort(-score, kind="stable")  # NaN, for no evidence, goes last.
    columns = {name: a[order] for name, a in {**columns, "is_issue": is_issue, **extra}.items()}
    return dynamics.run.identity.tag(pd.DataFrame(columns, index=dynamics.ids[order], copy=False))
