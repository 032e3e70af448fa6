"""What a review teaches about the labels that nobody has looked at.

A model learns a mistake that is made consistently, so the run alone cannot show it. But the
reviewer finds one kind of suspect mostly wrong and another mostly right. A Bayesian logistic
regression learns that, and it starts from the run's own odds.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from keras_curriculum.aliases import Rows
from keras_curriculum.record.decisions import Decisions
from keras_curriculum.record.record import Record
from keras_curriculum.tasks.evidence import sample_rows

# The prior of each weight is normal: on a constant, on the run's odds, and on the place in its
# ranking; then on the place in each other ranking, and on each kind.
_PRIOR_MEANS, _PRIOR_SCALES = (0.0, 0.75, 0.5), (2.0, 0.5, 1.0)
_OTHER_SCALE, _CHOSEN_SCALE = 0.7, 1.5
_SURE_ODDS = (-8, 8)  # Beyond these, the run's odds say only which comes first.
_MOST_KINDS = 300
LEAST_RANDOM = 18
_SAMPLE_SIZE, _NUM_DRAWS = 20_000, 400


class Lessons:
    """Fits at once.

    Args:
        score: The run's log odds that each label is wrong; NaN without evidence.
        rankings: Numbers by which labels may be suspect, the run's own ranking first.
        kinds: Ways to group the examples, as in `Task.kinds_of_mistake`.
        rows, is_wrong: The reviewed examples that have a score, and what was found.
        num_random: How many of them are known to be drawn at random.
        is_chosen: Those that another run chose as suspects. They are wrong more often than the
            rows that look like them here, and the fit allows for that.

    Attributes:
        score: The log odds that a reviewer would change each label.
        covers_the_rest: Whether enough rows were random. Suspects say little about the others.
    """

    def __init__(
        self,
        score: np.ndarray,
        rankings: Sequence[np.ndarray],
        kinds: Sequence[np.ndarray],
        rows: Rows,
        is_wrong: np.ndarray,
        num_random: int,
        is_chosen: np.ndarray | bool = False,
    ) -> None:
        self.rows, odds = rows, score.clip(*_SURE_ODDS)
        places = [_normal_scores(values) for values in rankings]
        self._numbers = np.nan_to_num(np.stack([np.ones_like(odds), odds, *places], axis=1))
        self._kinds = _reviewed_kinds(kinds, rows, len(score))
        num_random = max(num_random, count_random(rankings[0], rows[~is_wrong]))
        self.covers_the_rest = num_random >= LEAST_RANDOM
        found, chosen = is_wrong * 1.0, np.broadcast_to(is_chosen, len(rows))
        if not self.covers_the_rest:
            # Made-up random decisions that agree with the run keep the lessons near the suspects.
            others = np.setdiff1d(sample_rows(len(score), LEAST_RANDOM), rows)
            others = others[~np.isnan(score[others])]
            rows, found = np.r_[rows, others], np.r_[found, special.expit(score[others])]
            chosen = np.pad(chosen, (0, len(others)))
        features = np.c_[self._numbers[rows], self._kinds[rows].toarray(), chosen]
        more = features.shape[1] - len(_PRIOR_MEANS)
        scales = np.r_[_PRIOR_SCALES, [_OTHER_SCALE] * (more - 1), _CHOSEN_SCALE]
        self._fit = _Fit(features, found, np.r_[_PRIOR_MEANS, np.zeros(more)], scales)
        self.score = np.where(np.isnan(score), np.nan, self._log_odds(self._fit.weights))

    def _log_odds(self, weights: np.ndarray, rows: Rows | slice = slice(None)) -> np.ndarray:
        on_numbers, on_kinds = np.split(weights[:-1].astype("float32"), [self._numbers.shape[1]])
        return self._numbers[rows] @ on_numbers + self._kinds[rows] @ on_kinds

    def wrong_among(self, rows: Rows) -> tuple[float, float, float]:
        """How many of these labels are wrong: the expected number and its 95% interval."""
        if not len(rows):
            return 0, 0, 0
        rng, some = np.random.default_rng(0), rows[sample_rows(len(rows), _SAMPLE_SIZE)]
        shares = special.expit(self._log_odds(self._fit.draws(rng), some)).mean(axis=0)
        chances = special.expit(self.score[some])
        luck = np.sqrt(len(rows) * np.mean(chances * (1 - chances))) * rng.normal(size=_NUM_DRAWS)
        # The draws overstate a small share, so they give only the width.
        likely = special.logit((shares + luck / len(rows)).clip(1e-4, 1 - 1e-4))
        centre, half = special.logit(chances.mean(dtype=float)), 1.96 * likely.std()
        expected, low, high = len(rows) * special.expit([centre, centre - half, centre + half])
        return float(expected), float(low), float(high)


def is_drawn_at_random(record: Record, decisions: Decisions, rows: Rows) -> np.ndarray:
    """Which of these reviewed rows of the record came from the usual spot check."""
    identity = record.run.identity
    return np.isin(identity.in_whole(rows), decisions.drawn_at_random(identity.source_size))


def count_random(ranking: np.ndarray, kept: Rows) -> int:
    """About how many rows were drawn at random: nothing else leads to the least suspect third."""
    return 3 * int(np.count_nonzero(ranking[kept] <= np.nanquantile(ranking, 1 / 3)))


class _Fit:
    """A logistic regression with normal priors, by Newton's method and Laplace's approximation."""

    def __init__(self, x: np.ndarray, y: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> None:
        def cost(weights: np.ndarray) -> float:
            log_odds = x @ weights
            fit = np.logaddexp(0, log_odds).sum() - y @ log_odds
            return fit + np.square((weights - mean) / scale).sum() / 2

        weights = mean
        for _ in range(50):
            chances = special.expit(x @ weights)
            curvature = (x.T * (chances * (1 - chances))) @ x + np.diag(scale**-2.0)
            self._root = linalg.cholesky(curvature)
            slope = x.T @ (chances - y) + (weights - mean) / scale**2
            step = linalg.cho_solve((self._root, False), slope)
            if slope @ step < 1e-6:
                break
            weights = min((weights - step / 2**n for n in range(8)), key=cost)
        self.weights = weights

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        """Likely weights, one set in each column."""
        noise = rng.normal(size=(len(self.weights), _NUM_DRAWS))
        return self.weights[:, None] + linalg.solve_triangular(self._root, noise)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """As a normal quantile, a place in a ranking has the same scale for every task and model."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ordered, scores = values[order], np.zeros(len(values), "float32")
    ranks = sum(np.searchsorted(ordered, ordered, side) for side in ("left", "right")) / 2
    scores[order] = special.ndtri(ranks / len(order))
    return scores


def _reviewed_kinds(kinds: Sequence[np.ndarray], rows: Rows, size: int) -> sparse.csr_array:
    """A column for each kind that was reviewed more than once: 1 for it, -1 for its opposite."""
    blocks = [sparse.csr_array((size, 0), dtype="float32")]
    for kind in map(np.atleast_2d, kinds):
        counts = pd.Series(kind[:, rows].ravel()).value_counts().head(_MOST_KINDS // len(kinds))
        names = counts.index[counts > 1]
        columns = names.get_indexer(kind.ravel())
        known = np.flatnonzero(columns >= 0)
        cells = np.where(known < size, 1, -1).astype("float32"), (known % size, columns[known])
        blocks.append(sparse.csr_array(cells, (size, len(names))))
    return sparse.csr_array(sparse.hstack(blocks, format="csr"))
