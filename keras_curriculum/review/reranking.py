"""Ranks the undecided examples again, by what a reviewer's decisions reveal."""

import numpy as np
import pandas as pd

from keras_curriculum.record.record import Record
from keras_curriculum.review.decisions import Decisions
from keras_curriculum.trust.lessons import Lessons, is_drawn_at_random
from keras_curriculum.trust.model import Trust, has_verdicts


def is_open(issues: pd.DataFrame) -> pd.Series:
    """Which rows of a ranking have a score and no decision."""
    return issues["score"].notna() & (issues.get("decision", "") == "")


def words_by_row(record: Record, decisions: Decisions) -> pd.Categorical:
    """The decision about each of the record's rows; "" if there is none."""
    codes = np.zeros(record.run.identity.source_size, "int8")
    codes[decisions.kept], codes[decisions.relabelled], codes[decisions.dropped] = 1, 2, 3
    rows = record.run.identity.in_whole(np.arange(record.num_examples))
    return pd.Categorical.from_codes(codes[rows], ["", "keep", "relabel", "drop"])


def lessons_of(record: Record, decisions: Decisions, trained: Decisions) -> Lessons | None:
    """None if no decision is about a label as this run judged it.

    The run has no evidence on a label that it had corrected or dropped. Of such a review only the
    kept rows are left, which would mislead, so none of it counts.
    """
    words, losses = words_by_row(record, decisions), record.difficulty("mean_loss").to_numpy()
    if has_verdicts(record):
        trust = record.running(Trust)
        score, kinds = trust.score, record.task.kinds_of_mistake(trust.case)
    else:
        score, kinds = np.where(np.isnan(losses), np.float32(np.nan), np.float32(-3)), []
    rows = np.flatnonzero((words != "") & ~np.isnan(score))
    if len(trained.relabelled) or len(trained.dropped):
        rows = rows[~np.isin(record.run.identity.in_whole(rows), trained.reviewed)]
    if not len(rows):
        return None
    ranking = score if has_verdicts(record) else losses
    num_random = int(is_drawn_at_random(record, decisions, rows).sum())
    return Lessons(score, [ranking, losses], kinds, rows, words[rows] != "keep", num_random)


def rerank(
    record: Record, issues: pd.DataFrame, decisions: Decisions, lessons: Lessons | None
) -> pd.DataFrame:
    """`issues` with a column `decision`, the decided rows last, and the rest in a new order."""
    rows = record.ids.get_indexer(issues.index)
    words = words_by_row(record, decisions)[rows]
    is_decided, order = words != "", np.arange(len(rows))
    table = issues.assign(is_issue=issues["is_issue"] & ~is_decided, decision=np.asarray(words))
    if lessons is not None:
        table["score"] = score = lessons.score[rows]
        order = np.argsort(-score, kind="stable")
        if has_verdicts(record) and (rivals := record.running(Trust).case.suggested) is not None:
            table["suggested_label"] = table["suggested_label"].mask(score > 0, rivals[rows])
    return record.run.identity.tag(table.iloc[order[np.argsort(is_decided[order], kind="stable")]])
