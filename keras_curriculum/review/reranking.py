"""Ranks the undecided examples again, by what a reviewer's decisions reveal.

A model learns a mistake that is made consistently, so its own doubt is a poor guide there. But
the reviewer finds that one kind of suspect is mostly wrong and another mostly right. A logistic
regression on the decisions learns that. docs/review.md has the method and its results.
"""

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

from keras_curriculum import tasks
from keras_curriculum.record.record import Record
from keras_curriculum.review.decisions import Decisions
from keras_curriculum.trust import label_issues

# The prior of each weight is normal, with a variance of 1 and, for a kind, a mean of 0. So a few
# decisions change little. The results hardly depend on the two other means.
_PRIOR_INTERCEPT, _PRIOR_SLOPE = -3.0, 2.0
# What holds for all kinds must go to the intercept, or it would set the reviewed kinds apart.
_INTERCEPT_VARIANCE = 10
_NUM_FOLDS = 5


def rerank(record: Record, issues: pd.DataFrame, decisions: Decisions) -> pd.DataFrame:
    """`issues` with a column `decision`, the decided rows last, and the rest in a new order."""
    identity = record.run.identity
    rows = record.ids.get_indexer(issues.index)
    source_rows = rows if identity.source_rows is None else identity.source_rows[rows]
    words = decisions.by_row(identity.source_size)[source_rows]
    table = issues.assign(is_issue=issues["is_issue"] & (words == ""), decision=words)

    has_score = issues["score"].notna().to_numpy()
    # A run that trained on a correction says nothing about the label that was replaced.
    is_stale = _is_corrected_already(record, issues, source_rows, decisions)
    teaches = has_score & (words != "") & ~is_stale
    is_wrong = words[teaches] != "keep"
    # Of a review that the run has trained on, only the kept rows are left, which would mislead.
    was_trained_on = is_stale.any() or not np.isin(decisions.dropped, source_rows).all()
    if is_wrong.any() or (teaches.any() and not was_trained_on):
        has_classes = isinstance(record.task, tasks.Classes | tasks.Sequences)
        rivals = label_issues.rivals(record)[rows] if has_classes else None
        features = _features(record, issues, rivals)
        weights = _fit(features[teaches], is_wrong)
        log_odds = features @ weights
        table["score"] = np.where(has_score, log_odds, np.nan).astype("float32")
        if rivals is not None:
            is_bad_kind = features[:, 3:] @ weights[3:] > 0
            now_doubted = has_score & is_bad_kind & (log_odds > 0) & (rivals >= 0)
            table["suggested_label"] = table["suggested_label"].mask(now_doubted, rivals)
        order = np.argsort(-np.where(has_score, log_odds, np.nan), kind="stable")
        table, words = table.iloc[order], words[order]
    return identity.tag(table.iloc[np.argsort(words != "", kind="stable")])


def _is_corrected_already(
    record: Record, issues: pd.DataFrame, source_rows: np.ndarray, decisions: Decisions
) -> np.ndarray:
    is_relabelled = np.isin(source_rows, decisions.relabelled)
    if not record.is_classifier:
        return is_relabelled & bool(record.run.corrections)
    new_labels = np.full(record.run.identity.source_size, -1)
    new_labels[decisions.relabelled] = decisions.labels
    return is_relabelled & (new_labels[source_rows] == issues["given_label"].to_numpy())


def _kinds(record: Record, issues: pd.DataFrame, rivals: np.ndarray | None) -> list[np.ndarray]:
    """Ways to group the suspects, each as a number per example."""
    given = issues["given_label"].to_numpy()
    if rivals is not None:
        return [given, rivals, _pairs(given, rivals)]
    position = issues["position"].to_numpy() if "position" in issues else np.zeros(len(issues))
    if isinstance(record.task, tasks.MultiLabel):
        return [given, position, _pairs(position, given)]
    if isinstance(record.task, tasks.Regression):
        return [_pairs(position, given > issues["suggested_label"].to_numpy())]
    return []


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.astype("int64") << 32) + second.astype("int64")


def _features(record: Record, issues: pd.DataFrame, rivals: np.ndarray | None) -> sparse.csr_matrix:
    """A constant, the first ranking, the ranking by mean loss, and a column for each kind."""
    size = len(issues)
    by_loss = record.difficulty("mean_loss").loc[issues.index].rank(na_option="top")
    # As a normal quantile, a place in a ranking has the same scale for every task and model.
    places = [special.ndtri((rank - 0.5) / size) for rank in (np.arange(size, 0, -1), by_loss)]
    columns = [sparse.csr_matrix(np.stack([np.ones(size), *places], axis=1))]
    for kind in _kinds(record, issues, rivals):
        numbers, _ = pd.factorize(kind)
        columns.append(sparse.csr_matrix((np.ones(size), (np.arange(size), numbers))))
    return sparse.hstack(columns, format="csr")


def _fit(features: sparse.csr_matrix, is_wrong: np.ndarray) -> np.ndarray:
    """The weights. All but the first two stay 0 unless they help to predict held-out decisions."""
    used = np.union1d([0, 1], features.indices)  # Kinds that nobody has reviewed stay at 0.
    with_kinds, without = features[:, used], features[:, :2]
    gains = _held_out_losses(without, is_wrong) - _held_out_losses(with_kinds, is_wrong)
    may_be_luck = gains.mean() <= gains.std() / np.sqrt(len(gains))  # One standard error.
    if may_be_luck or is_wrong.all() or not is_wrong.any():
        used = used[:2]
    weights = np.zeros(features.shape[1])
    weights[used] = _logistic_regression(features[:, used], is_wrong)
    return weights


def _log_losses(log_odds: np.ndarray, is_wrong: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, log_odds) - is_wrong * log_odds


def _held_out_losses(features: sparse.csr_matrix, is_wrong: np.ndarray) -> np.ndarray:
    folds, log_odds = np.arange(len(is_wrong)) % _NUM_FOLDS, np.zeros(len(is_wrong))
    for fold in range(_NUM_FOLDS):
        weights = _logistic_regression(features[folds != fold], is_wrong[folds != fold])
        log_odds[folds == fold] = features[folds == fold] @ weights
    return _log_losses(log_odds, is_wrong)


def _logistic_regression(features: sparse.csr_matrix, is_wrong: np.ndarray) -> np.ndarray:
    prior, variances = np.zeros(features.shape[1]), np.ones(features.shape[1])
    prior[:2], variances[0] = (_PRIOR_INTERCEPT, _PRIOR_SLOPE), _INTERCEPT_VARIANCE

    def cost_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, shift = features @ weights, weights - prior
        cost = _log_losses(log_odds, is_wrong).sum() + shift @ (shift / variances) / 2
        return cost, features.T @ (special.expit(log_odds) - is_wrong) + shift / variances

    # However the top of the ranking was decided, its bottom never becomes the most suspect.
    bounds = [(None, None), (_PRIOR_SLOPE / 4, None)] + [(None, None)] * (len(prior) - 2)
    return optimize.minimize(cost_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
