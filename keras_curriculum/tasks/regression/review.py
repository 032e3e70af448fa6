"""Reviewing targets that are numbers. `position` is the output, if there are several."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from keras_curriculum.tasks.evidence import Recorded
from keras_curriculum.tasks.reviewing import Card, Namer, Reviewing, Shown

_DIGITS = 4


class TargetReview(Reviewing):
    label, position = "number", "number"
    flagged = "the target"

    def whole_labels(self, record: Recorded) -> np.ndarray | None:
        return None if record.values("position", -1).max() > 0 else record.values("target", -1)

    def suggestions(self, issues: pd.DataFrame) -> pd.Series:
        """Rounded for reading, so that what is shown is what is saved. Whole targets stay whole."""
        by_output = (issues["given_label"].fillna(0) % 1 == 0).groupby(issues["position"])
        predicted = issues["suggested_label"].astype("float64")
        # An error of 0.01 must not be rounded away, however large the target.
        error = (predicted - issues["given_label"]).abs() * 10 ** (_DIGITS - 2)
        size = np.fmin(predicted.abs(), error).clip(lower=1e-30)
        decimals = (_DIGITS - 1 - np.floor(np.log10(size))).clip(0, 20)
        scale = 10 ** decimals.mask(by_output.transform("all"), 0)
        return (predicted * scale).round() / scale

    def mistake(self, given: float, suggested: float, position: int, name_of: Namer) -> str:
        return f"target too {'high' if given > suggested else 'low'}"

    def cards(self, record: Recorded, examples: Iterable[Shown]) -> Iterable[Card]:
        for example in examples:
            if example.target is None:
                yield {}
            else:
                # Through text, so that the float32 nearest to 0.1 is shown as 0.1.
                labels = [
                    float(str(n + 0)) if np.isfinite(n) else None for n in example.target.flat
                ]
                yield {"labels": labels, "isWhole": example.target.dtype.kind != "f"}
