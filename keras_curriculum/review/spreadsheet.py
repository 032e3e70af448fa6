"""The label issues as a table for people, and as a CSV file to review in a spreadsheet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from keras_curriculum import tasks
from keras_curriculum.aliases import Data
from keras_curriculum.files import PathLike, atomic_write
from keras_curriculum.review import inputs, previews
from keras_curriculum.review.decisions.table import decided_ids, guarded, short_fingerprint
from keras_curriculum.review.review import Review

# The decisions reader would take a column of the user's data with such a name for its own.
_RESERVED = {"id", "decision", "label", "position", "fingerprint", "spot_check"}


def readable(review: Review, issues: pd.DataFrame, data: Data = None) -> pd.DataFrame:
    """Some or all of the issues, with names for numbers, and the examples' texts or columns."""
    table = issues.drop(columns="decision", errors="ignore")
    if not review.has_labels:
        table = table[["mean_loss"]]
    for column in review.named_columns:
        names = {number: review.name_of(number) for number in table[column].unique()}
        table = table.assign(**{column: table[column].map(names)})
    if data is None:
        return table
    rows = np.sort(review.record.ids.get_indexer(table.index))
    ids, values = review.record.ids[rows], inputs.fetch(review.record, data, rows)
    if has_tokens := isinstance(review.task, tasks.Sequences):
        values = list(values)
    shown = pd.DataFrame([_cells(value) for value in values], ids)
    if has_tokens:
        tokens = map(_token, values, issues["position"].loc[ids])
        shown.insert(0, "token", list(tokens), allow_duplicates=True)
    taken = _RESERVED | set(table)
    shown.columns = [f"data_{n}" if n.strip().lower() in taken else n for n in shown.columns]
    return pd.concat([table, shown.loc[table.index]], axis=1)


def _cells(value: Any) -> dict[str, Any]:
    """Numbers stay numbers, so that a spreadsheet can sort them. Pixels are left out."""
    parts = value if isinstance(value, Mapping) else {"text": value}
    return {
        str(name): part if isinstance(part, int | float | np.number) else previews.as_text(part)
        for name, part in parts.items()
        if getattr(part, "ndim", 0) < 2 and not isinstance(part, Image.Image)
    }


def _token(value: Any, position: int) -> str:
    tokens = previews.as_tokens(value) or []
    return tokens[position] if 0 <= position < len(tokens) else ""


def write_issues(review: Review, path: PathLike, data: Data = None) -> None:
    carried_on = {str(review.whole_ids[row]) for row, *_ in review.decision_rows()}
    if decided_ids(Path(path)) - carried_on:
        raise ValueError(
            f"{path} holds decisions, which writing it again would lose. Pass it as `decisions` "
            "to carry them on, or choose another path."
        )
    table = _with_decisions(review, readable(review, review.issues, data))
    if review.has_labels:
        sample = review.spot_check().ids
        places = pd.Series(range(1, len(sample) + 1), sample, dtype="Int64")
        table["spot_check"] = places.reindex(table.index).array
    if review.record.run.identity.is_positional:
        table["fingerprint"] = short_fingerprint(review.record.run.identity.fingerprint)
    if table.index.inferred_type not in ("integer", "string"):  # They must not be rounded.
        table.index = table.index.map(str)
    table = table.rename_axis("id").reset_index().rename(columns=guarded)
    for number, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = [
                guarded(c) if isinstance(c, str) else c for c in table.iloc[:, number].tolist()
            ]
            table.isetitem(number, np.array(cells, object))
    with atomic_write(path) as file:
        # Excel takes a file for UTF-8 only if it has the byte order mark.
        table.to_csv(
            file, index=False, encoding="utf-8-sig", float_format="%.7g", lineterminator="\r\n"
        )


def _with_decisions(review: Review, table: pd.DataFrame) -> pd.DataFrame:
    """Adds `decision` and `label`, with a row for each decision, even on an omitted example."""
    made = review.decision_rows()
    if not made:
        return table.assign(decision="", label="")
    ids = review.whole_ids[[row for row, *_ in made]]
    decided = table.astype(object).reindex(ids)
    decided["decision"] = [word for _, word, _, _ in made]
    decided["label"] = [_spelled(review, "given_label", label) for *_, label in made]
    if any(position >= 0 for _, _, position, _ in made) or "position" in table:
        decided["position"] = [
            _spelled(review, "position", at if at >= 0 else None) for *_, at, _ in made
        ]
    undecided = table[~table.index.isin(ids)].astype(object).assign(decision="", label="")
    return pd.concat([undecided, decided]).infer_objects()


def _spelled(review: Review, column: str, number: float | None) -> Any:
    if number is None:
        return ""
    if column in review.named_columns:
        return review.spelling(int(number))
    return int(number) if float(number).is_integer() else number
