"""Policies that choose each epoch's pool from the latest losses."""

import numpy as np

from keras_curriculum.errors import check_share
from keras_curriculum.policies.base import Context, Plan, Policy, Shuffle
from keras_curriculum.policies.drawing import draw, pool_size, rank
from keras_curriculum.record.ordering import shuffled


class HardestPool(Policy):
    """Trains on the `keep` share with the highest score, and scores the rest by inference."""

    warmup_epochs = 1
    keep: float | None
    balance_classes = False

    def plan(self, context: Context) -> Plan:
        pool = everything = np.arange(context.num_examples)
        if context.dynamics.num_epochs >= self.warmup_epochs:
            score = self._score(context)
            labels = context.labels if self.balance_classes else None
            order = rank(score, context.rng, labels, hard_first=True)
            share = self.keep or float(np.mean(score > 0))
            pool = self._pool(order, pool_size(share, len(order), context.batch_size), context)
        return Plan(draw(pool, context.size, context.rng), rescore=everything)

    def _score(self, context: Context) -> np.ndarray:
        raise NotImplementedError

    def _pool(self, order: np.ndarray, size: int, context: Context) -> np.ndarray:
        return order[:size]


class LossDrop(HardestPool):
    """Trains on the examples whose loss just rose (Tomar 2017), after two epochs on all.

    Args:
        keep: A fixed share to take, largest rise first. By default, as many as rose.
        balance_classes: Whether to take that share of each class.

    Example:
        >>> policy = LossDrop(keep=0.5)
    """

    warmup_epochs = 2

    def __init__(self, keep: float | None = None, *, balance_classes: bool = True) -> None:
        self.keep = None if keep is None else check_share("keep", keep)
        self.balance_classes = balance_classes

    def _score(self, context: Context) -> np.ndarray:
        return context.difficulty("loss_drop")


class HardMining(HardestPool):
    """Trains on the highest recent losses and a random share. It attracts wrong labels.

    Args:
        keep: The share of the data to take by loss.
        random_share: The share of the data to add at random from the rest.
        balance_classes: Whether to take the hardest of each class.

    Example:
        >>> policy = HardMining(keep=0.25, random_share=0.25)
    """

    def __init__(
        self, keep: float = 0.3, random_share: float = 0.2, *, balance_classes: bool = True
    ) -> None:
        self.keep = check_share("keep", keep)
        self.random_share = check_share("random_share", random_share, allow_zero=True)
        self.balance_classes = balance_classes

    def _score(self, context: Context) -> np.ndarray:
        return context.difficulty("last_loss")

    def _pool(self, order: np.ndarray, size: int, context: Context) -> np.ndarray:
        extra = shuffled(order[size:], context.rng)[: int(self.random_share * len(order))]
        return np.concatenate([order[:size], extra])


class InfoBatch(Policy):
    """Skips some well-learned examples and weights the others up to match (Qin et al. 2024).

    A pruned pass is shorter than an epoch, so further passes, each pruned afresh, fill it.

    Args:
        prune: The share to skip of the examples with a loss below the mean; at most 0.9 counts.
        until: The training progress after which all data is used at weight 1.

    Example:
        >>> policy = InfoBatch(prune=0.3)
    """

    weighted = True

    def __init__(self, prune: float = 0.5, until: float = 0.875) -> None:
        self.prune = check_share("prune", prune, allow_zero=True)
        self.until = check_share("until", until)

    def plan(self, context: Context) -> Plan:
        if not context.dynamics.num_epochs or context.progress(context.steps) > self.until + 1e-9:
            return Shuffle().plan(context)
        loss = context.difficulty("last_loss")
        finite = loss[np.isfinite(loss)]
        # The cap keeps rounding from putting every one of equal losses below their mean.
        learned = loss < (min(finite.mean(), finite.max()) if len(finite) else -np.inf)
        keep = max(0.1, 1 - self.prune)
        easy, rest = np.flatnonzero(learned), np.flatnonzero(~learned)
        passes: list[np.ndarray] = []
        while sum(map(len, passes)) < context.size:
            kept = shuffled(easy, context.rng)[: int(keep * len(easy))]
            passes.append(shuffled(np.concatenate([rest, kept]), context.rng))
        rows = np.concatenate(passes)[: context.size]
        return Plan(rows, np.where(learned[rows], 1 / keep, 1))
