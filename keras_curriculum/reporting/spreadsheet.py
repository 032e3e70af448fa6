"""The label issues for people: with class names, and as a CSV file."""

from collections.abc import Sequence

import pandas as pd

from keras_curriculum.files import PathLike, atomic_write
from keras_curriculum.record.record import Record
from keras_curriculum.reporting.naming import class_namer
from keras_curriculum.trust import label_issues

# A spreadsheet runs a cell that begins with one of these signs as a formula.
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"


def with_names(
    issues: pd.DataFrame, dynamics: Record, class_names: Sequence[str] | None = None
) -> pd.DataFrame:
    if not dynamics.is_classifier:
        return issues[["mean_loss"]]
    name_of = class_namer(dynamics, class_names)
    names = {
        label: name_of(label)
        for label in range(-1, 1 + int(issues.filter(like="label").max().max()))
    }
    return issues.assign(**{c: issues[c].map(names) for c in ("given_label", "suggested_label")})


def write_issues(
    dynamics: Record,
    path: PathLike,
    class_names: Sequence[str] | None = None,
    issues: pd.DataFrame | None = None,
) -> None:
    issues = label_issues.table(dynamics) if issues is None else issues
    table = with_names(issues, dynamics, class_names).reset_index()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].where(~table[name].str.match(_FORMULA), "'" + table[name])
    with atomic_write(path) as file:
        # Excel takes a file for UTF-8 only if it has the byte order mark.
        table.to_csv(
            file, index=False, encoding="utf-8-sig", float_format="%.6g", lineterminator="\r\n"
        )
